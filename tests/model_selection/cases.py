"""Seeded searches, and their comparison with scikit-learn's."""

import warnings

import numpy as np
from numpy.testing import assert_array_equal
from sklearn import model_selection
from sklearn.base import clone

import skensemble

VALUES = {
    "n_estimators": [1, 2, 5, 9],
    "max_iter": [1, 2, 5, 9],
    "max_depth": [1, 2, 4, 7, None],
    "min_samples_split": [2, 5, 11, 0.1, 0.23],
    "min_impurity_decrease": [0.0, 0.003, 0.02, 0.1],
    "max_leaf_nodes": [2, 5, 12, None],
    "ccp_alpha": [0.0, 0.002, 0.02, 0.1],
    "min_samples_leaf": [1, 3],
    "max_features": [0.5, 1.0],
    "learning_rate": [0.1, 0.6],
    "subsample": [0.7, 1.0],
    "max_bins": [8, 255],
    "bootstrap": [True, False],
    "voting": ["soft", "hard"],
    "aggregation": ["mean", "median"],
    "categorical_features": ["from_dtype", [3]],
}


def table(rng, is_classifier, n_rows=90):
    """Numbers with ties and gaps, a column of levels of which some are rare, and a noisy target."""
    X = rng.normal(size=(n_rows, 4))
    X[:, 2], X[:, 3] = X[:, 2].round(), rng.geometric(0.2, n_rows)
    y = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] % 2 + rng.normal(scale=0.3, size=n_rows)
    X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
    return X, np.digitize(y, [0, 1][: rng.integers(1, 3)]) if is_classifier else y


def assert_same_search(estimator, grid, X, y, fit=None, kind="GridSearchCV", **options):
    """Return our search, once it is known to have the very results of scikit-learn's."""
    options = {"cv": 2} | options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours, theirs = (
            getattr(module, kind)(clone(estimator), grid, **options).fit(X, y, **fit or {})
            for module in (skensemble, model_selection)
        )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name, expected in theirs.cv_results_.items():
        if not name.endswith("_time") and not name.startswith("param_"):
            assert_array_equal(ours.cv_results_[name], expected, err_msg=name)
    public = [{name for name in vars(each) if name[0] != "_"} for each in (ours, theirs)]
    assert public[0] == public[1]
    if ours.refit:
        assert ours.best_index_ == theirs.best_index_
        assert_array_equal(ours.predict(X), theirs.predict(X))
    return ours
