"""`max_bins`: forests whose thresholds lie between bins."""

import numpy as np
import pytest
from scipy import sparse

from skensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.engine.problems import assert_same_tree

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def make_data(n_rows=400):
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [
            rng.normal(size=n_rows) * (rng.random(n_rows) < 0.7),
            1e9 + rng.pareto(1, n_rows),
            -rng.random(n_rows),
            rng.integers(0, 5, n_rows) / 4,
            rng.integers(0, 12, n_rows),
            np.zeros(n_rows),
        ]
    )
    y = (X[:, 0] + X[:, 2] + X[:, 4] % 2 + rng.normal(size=n_rows) > 0) * 1
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def trees(forest):
    return [member.model_.trees[0] for member in forest.estimators_]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("forest", FORESTS)
def test_thresholds_are_few_and_send_the_rows_as_the_fit_did(forest, dtype):
    X, y = make_data()
    X = X.astype(dtype)
    model = forest(6, max_bins=8, bootstrap=False, categorical_features=[4], random_state=0)
    before = X.copy()
    model.fit(X, y)
    np.testing.assert_array_equal(X, before)
    for feature in (0, 2):
        used = [tree.threshold[(tree.feature == feature) & ~tree.is_leaf] for tree in trees(model)]
        assert 4 < len(set(np.concatenate(used)) - {np.inf}) <= 7
    for tree, leaves in zip(trees(model), model.model_.leaves(X).T, strict=True):
        reached = np.bincount(leaves, minlength=tree.n_nodes)
        np.testing.assert_array_equal(reached, tree.n_samples * tree.is_leaf)


def test_a_stump_takes_the_best_quantile():
    x = np.arange(100.0) ** 2
    forest = RandomForestRegressor(1, max_depth=1, max_bins=4, bootstrap=False)
    forest.fit(x[:, None], x > 70**2)
    assert forest.estimators_[0].tree_.threshold[0] == (74**2 + 75**2) / 2


@pytest.mark.parametrize("forest", FORESTS)
def test_enough_bins_give_the_exact_forest(forest):
    X, y = make_data()
    exact, binned = (forest(3, max_bins=n, random_state=0).fit(X, y) for n in (None, len(X)))
    for pair in zip(trees(exact), trees(binned), strict=True):
        assert_same_tree(*pair)


@pytest.mark.parametrize("forest", FORESTS)
def test_neither_storage_nor_rows_without_weight_change_the_trees(forest):
    X, y = make_data(500)
    model = forest(3, max_bins=8, random_state=0)
    expected = trees(model.fit(X[:400], y[:400], sample_weight=np.ones(400)))
    for data in (X, sparse.csr_array(X)):
        found = trees(model.fit(data, y, sample_weight=np.arange(500) < 400))
        for one, other in zip(expected, found, strict=True):
            np.testing.assert_array_equal(one.n_samples, other.n_samples)
            np.testing.assert_array_equal(one.value, other.value)
            np.testing.assert_allclose(one.threshold, other.threshold, rtol=1e-6)


def test_too_few_bins_are_refused():
    with pytest.raises(ValueError, match="max_bins"):
        RandomForestClassifier(max_bins=1).fit(*make_data())
