"""Small tables and models for the tests of conversions and tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import skensemble
from skensemble._compat import stock_class

FAMILIES = {
    "DecisionTree": {},
    "ExtraTree": {},
    "RandomForest": {"n_estimators": 4},
    "ExtraTrees": {"n_estimators": 4},
    "Bagging": {"n_estimators": 4, "max_features": 3},
    "AdaBoost": {"n_estimators": 6},
    "GradientBoosting": {"n_estimators": 4},
    "HistGradientBoosting": {"max_iter": 4, "min_samples_leaf": 5},
}


def names_of(*families):
    return [family + task for family in families for task in ("Classifier", "Regressor")]


NAMES = [*names_of(*FAMILIES), "IsolationForest"]


def _small(cls, params):
    family = cls.__name__.removesuffix("Classifier").removesuffix("Regressor")
    return cls(**{"random_state": 0, **FAMILIES.get(family, {"n_estimators": 5}), **params})


def ours(name, **params):
    return _small(getattr(skensemble, name), params)


def stock(name, **params):
    return _small(stock_class(name), params)


def numbers(n_rows=200, seed=0, gaps=False):
    """Decimal columns, whose held-out values often lie exactly on a midpoint, and a target."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, 4)) * [1, 0.3, 5, 0.1] + [0, 1, 20, 0]).round(2)
    y = X[:, 0] + 3 * X[:, 1] * (X[:, 2] > 20) + rng.normal(size=n_rows) / 2
    if gaps:
        X[(y > 2) & (rng.random(n_rows) < 0.5), 0] = np.nan
        X[rng.random(n_rows) < 0.2, 1] = np.nan
    return X, y


def frame(n_rows=200, seed=0, n_levels=40):
    """A numeric column before a text column and a categorical one of integers, all with gaps."""
    pd = pytest.importorskip("pandas")
    X, y = numbers(n_rows, seed, gaps=True)
    rng = np.random.default_rng(seed)
    town, size = rng.integers(n_levels, size=n_rows), rng.integers(4, size=n_rows)
    has_town = rng.random(n_rows) < 0.9
    table = pd.DataFrame(
        {
            "x": X[:, 0],
            "town": pd.Categorical(pd.Series([f"t{i}" for i in town]).where(has_town)),
            "z": X[:, 2],
            "size": pd.Categorical(10 * size + 5),
        }
    )
    return table, y + 3 * np.where(has_town, town % 2, 1) - 2 * (size % 2)


def target_for(model, y, n_classes=3):
    if not is_classifier(model):
        return y
    edges = np.quantile(y, np.arange(1, n_classes) / n_classes)
    return np.array(["low", "mid", "top"])[np.digitize(y, edges)]


def fitted(model, X, y, n_classes=3, **params):
    return model.fit(X, target_for(model, y, n_classes), **params)


def assert_same_answers(first, second, X):
    for method in ("predict_proba", "decision_function", "score_samples"):
        if hasattr(first, method):
            assert_allclose(getattr(first, method)(X), getattr(second, method)(X), atol=1e-12)
    expected, found = first.predict(X), second.predict(X)
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, atol=1e-12)
    else:
        assert_array_equal(found, expected)
