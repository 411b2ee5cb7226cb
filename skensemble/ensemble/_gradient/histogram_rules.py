"""From the parameters of histogram boosting to the engine's rules."""

import math
from dataclasses import replace
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skensemble._compat import check_monotonic_cst
from skensemble._engine import Rules, Target
from skensemble._input.schema import Schema
from skensemble._losses import Loss, PerOutput
from skensemble.ensemble._gradient.rounds import max_leaf_value
from skensemble.tree._rules import make_rules

# As in scikit-learn and LightGBM, rows whose class is all but certain get no leaf of their own.
_MIN_CLASS_HESSIAN = 1e-3
_IN_THE_UNIT_OF_WEIGHTS = {
    "l1": "l1_regularization",
    "l2": "l2_regularization",
    "min_gain": "min_split_gain",
    "min_child_weight": "min_child_weight",
}


def histogram_rules(booster: Any, loss: Loss, weight_exponent: int) -> Rules:
    """Return the rules of an estimator whose weights were multiplied by `2 ** weight_exponent`."""
    schema = booster.schema_
    if isinstance(loss, PerOutput):
        loss = loss.losses[0]
    elif booster.monotonic_cst is not None and booster.n_trees_per_iteration_ > 1:
        raise ValueError(
            "monotonic constraints are not supported for multiclass classification: set "
            "monotonic_cst=None."
        )
    limits = make_rules(
        booster,
        schema,
        Target("squared_error", np.zeros((0, 1))),  # No limit here is a share of the rows.
        None,
        max_features=math.ceil(booster.max_features * schema.n_features),
        monotonic_cst=check_monotonic_cst(booster, booster.monotonic_cst),
    )
    with np.errstate(over="ignore"):
        weighted: Any = {
            rule: float(np.ldexp(float(getattr(booster, name)), weight_exponent))
            for rule, name in _IN_THE_UNIT_OF_WEIGHTS.items()
        }
    return replace(
        limits,
        **weighted,
        min_hessian=_MIN_CLASS_HESSIAN if is_classifier(booster) else 0.0,
        max_step=max_leaf_value(loss, booster.learning_rate),
        interactions=_interaction_groups(booster.interaction_cst, schema),
    )


def _interaction_groups(interaction_cst: Any, schema: Schema) -> np.ndarray | None:
    """Return a mask (n_groups, n_features) of the features that may share a branch."""
    if interaction_cst is None:
        return None
    n_features = schema.n_features
    if isinstance(interaction_cst, str):
        size = 2 if interaction_cst == "pairwise" else 1
        interaction_cst = list(combinations(range(n_features), size))
    if any(isinstance(group, str) for group in interaction_cst):
        raise ValueError(f"interaction_cst must hold lists of names, got {interaction_cst!r}.")
    try:
        groups = [list(group) for group in interaction_cst]
    except TypeError:
        raise ValueError(
            "Interaction constraints must be a sequence of tuples or lists, got "
            f"interaction_cst={interaction_cst!r}."
        ) from None
    mask = np.zeros((len(groups) + 1, n_features), dtype=bool)
    position = {name: j for j, name in enumerate(() if schema.names is None else schema.names)}
    for row, given in zip(mask, groups, strict=False):
        if unknown := [j for j in given if isinstance(j, str) and j not in position]:
            raise ValueError(f"interaction_cst has names that no column of X has: {unknown}.")
        group = [position[j] if isinstance(j, str) else j for j in given]
        if not all(isinstance(j, Integral) and 0 <= int(j) < n_features for j in group):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] "
                f"= [0, {n_features - 1}], specifying the position of features, but "
                f"interaction_cst has the group {group!r}."
            )
        row[np.array(group, dtype=np.intp)] = True
    mask[-1] = ~mask.any(axis=0)  # The features that no group lists form one of their own.
    return mask[mask.any(axis=1)]


def check_derivatives(
    loss: Loss, y: np.ndarray, raw: np.ndarray, weight: np.ndarray | None
) -> None:
    """Try a user's loss once, so that a mistake in it is named before it spoils the trees."""
    if isinstance(loss, PerOutput):
        (loss, y), raw = next(loss.parts(y)), raw[0]
    loss = loss.adapt(y, raw, weight)
    name = f"loss={type(loss).__name__}"
    if np.shape(loss.value(y, raw)) != y.shape:
        raise ValueError(f"{name}: value must return one number a row, with shape {y.shape}.")
    gradient, hessian = loss.derivatives(y, raw)
    for array in (gradient,) if hessian is None else (gradient, hessian):
        if np.shape(array) != raw.shape or not np.isfinite(array).all():
            raise ValueError(f"{name}: derivatives must be finite arrays of shape {raw.shape}.")
    if hessian is not None and (hessian.min() < 0 or not hessian.any()):
        raise ValueError(
            f"{name}: the hessian must not be negative, nor zero everywhere. Return None in its "
            "place for plain gradient steps."
        )
