"""Every tree-based estimator, small and seeded, for tests that hold across all of them."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import skensemble

_FAMILIES = [
    *("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees", "Bagging"),
    *("AdaBoost", "GradientBoosting", "HistGradientBoosting"),
]
CLASSIFIERS = [f"{family}Classifier" for family in (*_FAMILIES, "MultiwayTree")]
REGRESSORS = [f"{family}Regressor" for family in (*_FAMILIES, "LinearTree", "QuantileForest")]
SUPERVISED = CLASSIFIERS + REGRESSORS
ALL = [*SUPERVISED, "IsolationForest", "RandomTreesEmbedding"]


def each(names):
    """Run a test for each estimator, given as `name`."""
    return pytest.mark.parametrize("name", names)


def taking(parameter, names=ALL):
    """Those of the estimators that have a parameter."""
    return [name for name in names if parameter in getattr(skensemble, name)().get_params()]


def make(name, size=5, **params):
    """The estimator with `size` trees or rounds, able to learn from a few dozen rows."""
    model = getattr(skensemble, name)()
    small = {"n_estimators": size, "max_iter": size, "random_state": 0}
    if "GradientBoosting" in name:
        small |= {"learning_rate": 0.5, "min_samples_leaf": 2}
    known = model.get_params()
    return model.set_params(**{k: v for k, v in small.items() if k in known} | params)


def answer(model, X):
    """The most detailed numbers that a fitted model gives for some rows."""
    if is_classifier(model):
        return model.predict_proba(X)
    if hasattr(model, "score_samples"):
        return model.score_samples(X)
    return model.transform(X).toarray() if hasattr(model, "transform") else model.predict(X)


def problem(name, seed=0, n_rows=80):
    """Three continuous columns, and a noisy target of the kind that the estimator takes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=0.3, size=n_rows)
    return X, np.digitize(y, [-0.5, 0.5]) if name in CLASSIFIERS else y
