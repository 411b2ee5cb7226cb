"""From the parameters of histogram boosting to the engine's rules."""

import math
from dataclasses import replace
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skensemble._common.compat import check_monotonic_cst
from skensemble._engine import Rules
from skensemble.ensemble._rounds import max_leaf_value
from skensemble.tree._members import make_rules
from skensemble.tree._parameters import TreeParameters

# As in scikit-learn and LightGBM, rows whose class is all but certain get no leaf of their own.
_MIN_CLASS_HESSIAN = 1e-3


def histogram_rules(model: Any, weight_exponent: int) -> Rules:
    """Return the rules of `model`, whose weights were multiplied by `2 ** weight_exponent`."""
    schema = model._schema
    if model.monotonic_cst is not None and model.n_trees_per_iteration_ > 1:
        raise ValueError(
            "monotonic constraints are not supported for multiclass classification: set "
            "monotonic_cst=None."
        )
    tree = TreeParameters(
        max_depth=model.max_depth,
        min_samples_leaf=model.min_samples_leaf,
        max_features=math.ceil(model.max_features * schema.n_features),
        max_leaf_nodes=model.max_leaf_nodes,
        monotonic_cst=check_monotonic_cst(model, model.monotonic_cst),
    )
    with np.errstate(over="ignore"):
        l2 = float(np.ldexp(float(model.l2_regularization), weight_exponent))
    return replace(
        make_rules(tree, schema, n_rows=0),  # No limit here is a share of the rows.
        l2=l2,
        min_hessian=_MIN_CLASS_HESSIAN if is_classifier(model) else 0.0,
        max_step=max_leaf_value(model._loss, model.learning_rate),
        interactions=_interaction_groups(model.interaction_cst, schema.n_features),
    )


def _interaction_groups(interaction_cst: Any, n_features: int) -> np.ndarray | None:
    """Return a mask (n_groups, n_features) of the features that may share a branch."""
    if interaction_cst is None:
        return None
    if isinstance(interaction_cst, str):
        size = 2 if interaction_cst == "pairwise" else 1
        interaction_cst = combinations(range(n_features), size)
    try:
        groups = [list(group) for group in interaction_cst]
    except TypeError:
        raise ValueError(
            "Interaction constraints must be a sequence of tuples or lists, got "
            f"interaction_cst={interaction_cst!r}."
        ) from None
    mask = np.zeros((len(groups) + 1, n_features), dtype=bool)
    for row, group in zip(mask, groups, strict=False):
        if not all(isinstance(j, Integral) and 0 <= int(j) < n_features for j in group):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] "
                f"= [0, {n_features - 1}], specifying the position of features, but "
                f"interaction_cst has the group {group!r}."
            )
        row[np.array(group, dtype=np.intp)] = True
    mask[-1] = ~mask.any(axis=0)  # The features that no group lists form one of their own.
    return mask[mask.any(axis=1)]
