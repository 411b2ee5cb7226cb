"""Which classes correspond, and what a conversion copies in either direction."""

from copy import deepcopy
from functools import cache
from inspect import signature
from typing import Any

from sklearn.base import clone

from skensemble import ensemble
from skensemble._compat import stock_class
from skensemble.tree._classes import OWN_TREES

_FAMILIES = "RandomForest ExtraTrees Bagging AdaBoost GradientBoosting HistGradientBoosting"
_CLASSES = [*OWN_TREES, ensemble.IsolationForest] + [
    getattr(ensemble, family + task)
    for family in _FAMILIES.split()
    for task in ("Classifier", "Regressor")
]

# By exact class, since a subclass may predict in its own way.
STOCK_OF: dict[type, Any] = {ours: stock_class(ours.__name__) for ours in _CLASSES}
OURS_OF: dict[type, Any] = {stock: ours for ours, stock in STOCK_OF.items()}
CONVERTIBLE = "trees, forests, bagging, isolation forests, AdaBoost and gradient boosting"

# Fitted attributes that each side has in a form of its own.
_REBUILT = {"tree_", "estimators_", "estimator_", "init_", "is_categorical_", "model_", "schema_"}


class Refusal(Exception):
    """A model cannot be converted. The message continues the word "because"."""


@cache
def _defaults(cls: Any) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in signature(cls).parameters.items()}


def unfitted_counterpart(model: Any, pairs: dict[type, Any]) -> Any:
    """The corresponding estimator, with those of the model's parameters that it has too.

    A default stays a default, since the releases of scikit-learn spell some of them differently.
    """
    source: type = type(model)
    cls, defaults = pairs[source], _defaults(source)
    params = {}
    for name in defaults.keys() & _defaults(cls).keys():
        value, default = getattr(model, name), defaults[name]
        if type(value) is type(default) and value == default:
            continue
        if name == "criterion" and value == "friedman_mse":
            continue
        if name == "oob_score" and isinstance(value, str):  # scikit-learn takes no scorer's name.
            continue
        is_paired = type(value) in pairs
        params[name] = unfitted_counterpart(value, pairs) if is_paired else clone(value, safe=False)
    return cls(**params)


def counterpart(model: Any, pairs: dict[type, Any]) -> Any:
    """The corresponding estimator, with copies of the fitted attributes that need no conversion."""
    converted = unfitted_counterpart(model, pairs)
    for name, value in vars(model).items():
        if name.endswith("_") and not name.startswith("_") and name not in _REBUILT:
            vars(converted)[name] = deepcopy(value)
    return converted


def tree_members(model: Any, pairs: dict[type, Any]) -> list[Any]:
    """The members of an ensemble as one flat list. All must be trees."""
    members = model.estimators_
    members = members if isinstance(members, list) else members.ravel().tolist()
    for cls in set(map(type, members)):
        if cls not in pairs or not {cls, pairs[cls]} & set(OWN_TREES):
            raise Refusal(f"one of its members is a {cls.__module__}.{cls.__name__}")
    if not members:
        raise Refusal("it has no members")
    return members
