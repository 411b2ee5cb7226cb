"""What a saved state may name."""

import functools
import importlib
import inspect
from typing import Any, NamedTuple

import numpy as np

VERSION = 2


class State(NamedTuple):
    """A saved model. `foreign` holds the objects that are left to pickle or skops."""

    document: str
    arrays: list[np.ndarray]
    foreign: list[Any]


def _pair(*families: str) -> list[str]:
    return [family + task for family in families for task in ("Classifier", "Regressor")]


# Saved states hold only the names. Modules may change freely; a name, once released, may not.
_NAMES_BY_MODULE = {
    "skensemble.tree": [
        *_pair("DecisionTree", "ExtraTree"),
        *("MultiwayTreeClassifier", "LinearTreeRegressor"),
    ],
    "skensemble.ensemble": [
        *_pair("RandomForest", "ExtraTrees", "Bagging", "Voting", "Stacking"),
        *_pair("AdaBoost", "GradientBoosting", "HistGradientBoosting", "AutoEnsemble"),
        *("IsolationForest", "RandomTreesEmbedding", "QuantileForestRegressor"),
    ],
    "skensemble.model_selection": ["GridSearchCV", "RandomizedSearchCV"],
    "skensemble._engine.core.bags": ["Bags"],
    "skensemble._engine.model": ["TreeEnsemble"],
    "skensemble.tree._linear": ["LinearTree"],
    "skensemble.tree._multiway": ["MultiwayTree"],
    "skensemble.ensemble._adaboost.model": ["WeightedTrees", "WeightedMembers"],
    "skensemble.ensemble._auto.features": ["Basis", "Kernel"],
    "skensemble.ensemble._auto.model": ["Blend", "Link", "Scored"],
    "skensemble.ensemble._auto.smooth": ["Smooth"],
    "skensemble.ensemble._bagged.isolation": ["IsolationTrees"],
    "skensemble.ensemble._bagged.quantile": ["QuantileTrees"],
    "skensemble.ensemble._conformal": ["Calibration"],
    "skensemble.ensemble._gradient.model": ["BoostedTrees"],
    "skensemble.ensemble._meta.foreign": ["ForeignEnsemble"],
    "skensemble.ensemble._meta.stack_features": ["FinalInput"],
    "skensemble._input.schema": ["Schema"],
    "skensemble._losses": [
        *("SquaredError", "AbsoluteError", "Pinball", "Huber", "Poisson", "Gamma", "Tweedie"),
        *("Binomial", "Exponential", "Multinomial", "PerOutput", "Quantiles"),
    ],
    # What our estimators use by default, and the usual containers. Their attributes are plain data.
    "sklearn.dummy": _pair("Dummy"),
    "sklearn.linear_model": ["LogisticRegression", "RidgeCV"],
    "sklearn.model_selection": ["KFold", "StratifiedKFold", "GroupKFold", "TimeSeriesSplit"],
    "sklearn.pipeline": ["Pipeline"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def find_class(name: str) -> type:
    """The class that a saved name stands for."""
    if name not in _MODULES:
        raise ValueError(f"This version of skensemble cannot load a class called {name!r}.")
    return getattr(importlib.import_module(_MODULES[name]), name)


def name_of(kind: type) -> str | None:
    """The saved name of a class. Subclasses and namesakes have none."""
    name = kind.__name__
    return name if name in _MODULES and find_class(name) is kind else None


def owner_of(kind: type) -> str:
    """The saved name of a class, or of its nearest base that has one."""
    return next(filter(None, map(name_of, kind.__mro__)), "")


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def blank(kind: type) -> Any:
    """An instance with only the defaults, which stand in for parameters newer than the state."""
    instance: Any = object.__new__(kind)
    vars(instance).update(_defaults(kind))
    return instance
