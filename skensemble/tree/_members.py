"""From a tree's parameters to the engine's rules, and from engine trees to fitted estimators.

Single trees and every ensemble of trees go through these two steps.
"""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from skensemble._common.schema import Schema
from skensemble._engine import Rules, Tree
from skensemble.tree._unseen import following_rare_levels, with_new_levels

_ENGINE_CRITERIA = {"log_loss": "entropy", "friedman_mse": "squared_error"}


def engine_criterion(name: str) -> str:
    """The engine's name for a criterion that has several."""
    return _ENGINE_CRITERIA.get(name, name)


def make_rules(
    params: Any, schema: Schema, n_rows: int, n_outputs: int = 1, n_classes: int | None = None
) -> Rules:
    """Resolve the shares and names among the attributes of `params`, which are a tree's.

    `n_rows` counts the rows of positive weight, and `n_classes` the classes, if any.
    """
    min_leaf = _rows(params.min_samples_leaf, n_rows)
    return Rules(
        max_depth=None if params.max_depth is None else int(params.max_depth),
        min_samples_split=max(_rows(params.min_samples_split, n_rows), 2 * min_leaf),
        min_samples_leaf=min_leaf,
        min_weight_fraction_leaf=float(params.min_weight_fraction_leaf),
        max_features=min(count_features(params.max_features, schema.n_features), schema.n_features),
        max_leaf_nodes=None if params.max_leaf_nodes is None else int(params.max_leaf_nodes),
        min_impurity_decrease=float(params.min_impurity_decrease),
        ccp_alpha=float(params.ccp_alpha),
        monotonic=_monotonic(getattr(params, "monotonic_cst", None), schema, n_outputs, n_classes),
    )


def count_features(max_features: Any, n_features: int) -> int:
    """The number of features that a value of `max_features` stands for."""
    if max_features is None:
        return n_features
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return max(1, int(max_features * n_features))


def _rows(count_or_share: Any, n_rows: int) -> int:
    if isinstance(count_or_share, Integral):
        return int(count_or_share)
    return math.ceil(count_or_share * n_rows)


def _monotonic(
    constraints: Any, schema: Schema, n_outputs: int, n_classes: int | None
) -> np.ndarray | None:
    if constraints is None:
        return None
    if n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if n_classes is not None and n_classes > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification."
        )
    signs = np.asarray(constraints)
    if signs.shape != (schema.n_features,):
        raise ValueError(
            f"monotonic_cst has shape {len(signs) if signs.ndim == 1 else signs.shape} but the "
            f"input data X has {schema.n_features} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, got {signs.tolist()}."
        )
    signs = signs.astype(np.int8)
    if signs[schema.n_levels > 0].any():
        raise ValueError(
            "Categorical features cannot have monotonic constraints: set monotonic_cst to 0 there."
        )
    return signs if signs.any() else None


def describe_fit(
    estimator: Any, schema: Schema, classes: list[np.ndarray] | None, n_outputs: int
) -> None:
    """Set all of a tree estimator's fitted attributes but the tree itself."""
    schema.publish(estimator)
    estimator.max_features_ = count_features(estimator.max_features, schema.n_features)
    estimator.n_outputs_ = n_outputs
    if classes is not None:
        n_classes = np.array([len(labels) for labels in classes], dtype=np.intp)
        estimator.classes_ = classes[0] if n_outputs == 1 else classes
        estimator.n_classes_ = n_classes[0] if n_outputs == 1 else n_classes


def make_members(
    template: Any,
    trees: Iterable[Tree],
    seeds: Iterable[int],
    schema: Schema,
    *,
    classes: list[np.ndarray] | None = None,
    n_outputs: int = 1,
) -> list[Any]:
    """Fitted copies of the tree estimator `template`, one around each tree.

    Nothing is cloned or validated, so that a member costs about a microsecond.
    """
    prototype = copy_with(template)
    describe_fit(prototype, schema, classes, n_outputs)
    if schema.is_categorical is not None or not isinstance(template.categorical_features, str):
        # The ensemble's names and positions need not be the member's.
        prototype.categorical_features = schema.is_categorical
    return [
        copy_with(prototype, _tree=following_rare_levels(tree, schema), random_state=seed)
        for tree, seed in zip(trees, seeds, strict=True)
    ]


def kept_members(
    members: Iterable[Any],
    earlier: Schema,
    schema: Schema,
    features: list[np.ndarray] | None = None,
) -> list[Any]:
    """The members that a warm start keeps, copied where the new levels change their trees."""
    kept = []
    for position, member in enumerate(members):
        before, now = earlier, schema
        if features is not None:
            before, now = earlier.select(features[position]), schema.select(features[position])
        tree = with_new_levels(member._tree, before, now)
        kept.append(member if tree is member._tree else copy_with(member, _tree=tree))
    return kept


def copy_with(estimator: Any, **attributes: Any) -> Any:
    """A shallow copy of a tree estimator, with other attributes and an empty cache."""
    copy = object.__new__(type(estimator))
    copy.__dict__ = {**vars(estimator), **attributes, "_cache": {}}
    return copy
