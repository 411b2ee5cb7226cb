"""Isolation forests."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skensemble.ensemble import IsolationForest

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(600, 3))


def expected_depth(n):
    return 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n if n > 2 else n - 1


@pytest.mark.parametrize("params", [{}, {"max_features": 2}, {"bootstrap": True}], ids=str)
def test_score_is_the_papers_formula(params):
    forest = IsolationForest(n_estimators=3, max_samples=40, random_state=0, **params).fit(X)
    depths = np.zeros(600)
    draws = zip(forest, forest.estimators_samples_, forest.estimators_features_, strict=True)
    for tree, rows, columns in draws:
        assert tree.get_depth() <= 6
        leaves = tree.apply(X[:, columns])
        sizes = [np.sum(leaves[np.unique(rows)] == leaf) for leaf in leaves]
        depths += tree.decision_path(X[:, columns]).toarray().sum(axis=1) - 1
        depths += list(map(expected_depth, sizes))
    assert_allclose(forest.score_samples(X), -(2 ** (-depths / 3 / expected_depth(40))))


def test_scores_agree_with_scikit_learn_within_noise():
    ours = IsolationForest(n_estimators=200, random_state=0).fit(X).score_samples(X)
    stock = sklearn.ensemble.IsolationForest(n_estimators=200, random_state=0).fit(X)
    assert np.abs(ours - stock.score_samples(X)).mean() < 0.012


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_growing_on_the_drawn_rows_alone_gives_the_same_trees(container):
    few = IsolationForest(n_estimators=5, max_samples=30, random_state=0).fit(container(X))
    many = IsolationForest(n_estimators=25, max_samples=30, random_state=0).fit(X)
    del many.estimators_[5:]
    assert_array_equal(few.score_samples(X), many.score_samples(X))


def test_contamination_is_a_share_of_the_rows_with_weight():
    weight = np.arange(600) < 400
    forest = IsolationForest(n_estimators=20, contamination=0.1, random_state=0)
    forest.fit(np.where(weight[:, None], X, 99), sample_weight=weight)
    assert np.sum(forest.predict(X[:400]) == -1) == 40


@pytest.mark.parametrize("n_rows", [1, 2, 100])
def test_identical_rows_are_inliers(n_rows):
    assert set(IsolationForest(n_estimators=37).fit(np.ones((n_rows, 3))).predict(X)) == {1}


def test_infinite_values_are_outliers():
    data = X[:100, :1].copy()
    data[:2, 0] = np.inf, -np.inf
    scores = IsolationForest(n_estimators=20, random_state=0).fit(data).score_samples(data)
    assert scores[:2].max() < scores[2:].min()
    assert np.isinf(data[:2]).all()


def test_too_many_samples_warn():
    with pytest.warns(UserWarning, match="will be set to n_samples"):
        assert IsolationForest(n_estimators=2, max_samples=601).fit(X).max_samples_ == 600
