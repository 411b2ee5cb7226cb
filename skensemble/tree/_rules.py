"""From a tree estimator's parameters to the target and the rules that the engine takes."""

import math
import warnings
from numbers import Integral
from typing import Any

import numpy as np

from skensemble._engine import Rules, Target
from skensemble._engine.core.bags import count_rows
from skensemble._input.schema import Schema
from skensemble._input.targets import class_weights

_ENGINE_CRITERIA = {"log_loss": "entropy", "friedman_mse": "squared_error"}


def make_target(
    criterion: str, y: np.ndarray, classes: list[np.ndarray] | None, weight: np.ndarray | None
) -> Target:
    """Return the (rows, outputs) class codes or values as the engine's target."""
    if criterion == "poisson":
        counted = y if weight is None else y[weight > 0]
        if counted.min() < 0:
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if not counted.any():
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression. "
                "If y is not positive in any row, the Poisson deviance is undefined."
            )
    n_classes = None if classes is None else tuple(map(len, classes))
    return Target(_ENGINE_CRITERIA.get(criterion, criterion), y, n_classes)


def class_factors(
    tree: Any, classes: list[np.ndarray] | None, codes: np.ndarray, weight: np.ndarray | None
) -> np.ndarray | None:
    """Return each row's factor from `class_weight`. "balanced" counts rows of positive weight."""
    if classes is None or tree.class_weight is None:
        return None
    is_kept = None if weight is None else np.sign(weight)
    return class_weights(tree.class_weight, classes, codes, is_kept)


def make_rules(
    estimator: Any, schema: Schema, target: Target, weight: np.ndarray | None, **given: Any
) -> Rules:
    """Resolve the shares and names among an estimator's parameters.

    `given` replaces parameters, and one that the estimator does not have sets no limit.
    """
    parameter = (vars(estimator) | given).get
    n_rows, n_features = count_rows(len(target.y), weight), schema.n_features
    min_leaf = resolve_rows(parameter("min_samples_leaf", 1), n_rows)
    max_depth, max_leaf_nodes = parameter("max_depth"), parameter("max_leaf_nodes")
    return Rules(
        max_depth=None if max_depth is None else int(max_depth),
        min_samples_split=max(
            resolve_rows(parameter("min_samples_split", 2), n_rows), 2 * min_leaf
        ),
        min_samples_leaf=min_leaf,
        min_weight_fraction_leaf=float(parameter("min_weight_fraction_leaf", 0)),
        max_features=min(count_features(parameter("max_features"), n_features), n_features),
        max_leaf_nodes=None if max_leaf_nodes is None else int(max_leaf_nodes),
        min_impurity_decrease=float(parameter("min_impurity_decrease", 0)),
        ccp_alpha=float(parameter("ccp_alpha", 0)),
        monotonic=_monotonic(parameter("monotonic_cst"), schema, target),
    )


def count_features(max_features: Any, n_features: int) -> int:
    """Return the number of features that a value of `max_features` stands for."""
    if max_features is None:
        return n_features
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return max(1, int(max_features * n_features))


def replace_deprecated_criterion(regressor: Any) -> None:
    """Treat "friedman_mse" in a constructor as scikit-learn 1.10 does."""
    if isinstance(regressor.criterion, str) and regressor.criterion == "friedman_mse":
        regressor.criterion = "squared_error"
        warnings.warn(
            'criterion="friedman_mse" is deprecated. Use "squared_error", which gives the same '
            "splits.",
            FutureWarning,
            stacklevel=4,
        )


def resolve_rows(count_or_share: Any, n_rows: int) -> int:
    """Return the number of rows that a count or a share stands for."""
    if isinstance(count_or_share, Integral):
        return int(count_or_share)
    return math.ceil(count_or_share * n_rows)


def _monotonic(constraints: Any, schema: Schema, target: Target) -> np.ndarray | None:
    if constraints is None:
        return None
    if target.y.shape[1] > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if target.n_classes is not None and target.n_classes[0] > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification."
        )
    if isinstance(constraints, dict):
        raise ValueError(
            "monotonic_cst must list a sign for each column. It cannot be a dict here."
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
            "Categorical features cannot have monotonic constraints: set monotonic_cst to 0 there, "
            "or give the column an ordered dtype."
        )
    return signs if signs.any() else None
