"""One huge weight does not erase the other rows, on enough rows for the coarse sums."""

import numpy as np
import pytest

from skensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor


@pytest.mark.parametrize("huge", [1e12, 1e20, 1e30])
def test_histogram_boosting_still_learns(huge):
    X = np.random.default_rng(0).normal(size=(5000, 2))
    y, weight = X.sum(axis=1), np.ones(len(X))
    weight[7] = huge
    classifier = HistGradientBoostingClassifier(max_iter=30).fit(X, y > 0, sample_weight=weight)
    assert classifier.score(X, y > 0) > 0.95
    regressor = HistGradientBoostingRegressor("absolute_error", max_iter=40)
    assert regressor.fit(X, y, sample_weight=weight).score(X, y) > 0.8


def test_a_mostly_zero_target_does_not_pin_the_median():
    X = np.random.default_rng(0).random((1000, 1))
    y = np.maximum(X[:, 0] - 0.7, 0)
    assert HistGradientBoostingRegressor("absolute_error").fit(X, y).score(X, y) > 0.95
