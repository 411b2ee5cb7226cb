"""Each node's order of the features is as good as a uniformly random one."""

import numpy as np
import pytest
from scipy import stats

from skensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from skensemble._engine.core.draws import child_seeds, drawn_features, root_seeds

WIDTHS = [5, 6, 17, 64, 300, 5000, 16384, 100_000]
SEEDS = child_seeds(root_seeds(list(range(200_000))))


def assert_uniform(cells, n_cells):
    assert 1e-5 < stats.chisquare(np.bincount(cells, minlength=n_cells)).pvalue < 1 - 1e-5


@pytest.mark.parametrize("n", WIDTHS)
def test_an_order_holds_each_feature_once_however_it_is_asked_for(n):
    order = drawn_features(SEEDS[:4], n, np.arange(n)[:, None])
    assert (np.sort(order, axis=0) == np.arange(n)[:, None]).all()
    assert (drawn_features(SEEDS[2:3], n, np.array([[4], [1]])) == order[[4, 1], 2:3]).all()


@pytest.mark.parametrize("n", WIDTHS)
def test_features_and_pairs_are_equally_likely(n):
    first, *others = drawn_features(SEEDS, n, np.array([[0], [1], [n // 2], [n - 1]]))
    assert_uniform(first, n)
    for other in others:
        distance = (other - first) % n - 1
        assert_uniform(other, n)
        assert_uniform(distance, n - 1)
        # Most pairs of wide data are too rare to count, but chance says how many come up twice.
        counts = np.unique(first * n + distance, return_counts=True)[1]
        n_pairs, repeats = n * (n - 1), (counts * (counts - 1) // 2).sum()
        expected = len(SEEDS) * (len(SEEDS) - 1) / 2 / n_pairs
        assert abs(repeats - expected) < 5 * np.sqrt(expected)


def test_all_orders_of_few_features_are_equally_likely():
    orders = 5 ** np.arange(5) @ drawn_features(SEEDS, 5, np.arange(5)[:, None])
    assert_uniform(np.unique(orders, return_inverse=True)[1], 120)


@pytest.mark.parametrize("n", [5, 300])
def test_a_child_does_not_follow_its_parent(n):
    parent, child = (
        drawn_features(seeds, n, np.zeros((1, 1), int))[0]
        for seeds in (SEEDS, child_seeds(SEEDS)[: len(SEEDS)])
    )
    assert_uniform(parent * n + child, n * n)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_no_copy_of_a_column_is_favoured_in_wide_data(kind):
    rng = np.random.default_rng(0)
    y, X, copies = np.arange(20) % 2, rng.random((20, 5000)), rng.choice(5000, 100, replace=False)
    X[:, copies] = y[:, None]
    forest = kind(3000, max_depth=1, bootstrap=False, random_state=0).fit(X, y)
    wins = np.bincount([tree.tree_.feature[0] for tree in forest], minlength=5000)
    assert stats.chisquare(wins[copies]).pvalue > 1e-4


def test_boosting_draws_features_evenly():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    X, common = y[:, None] + rng.random((40, 10)) / 2, {"max_depth": 1, "learning_rate": 1e-3}
    exact = GradientBoostingClassifier(n_estimators=200, max_features=1, random_state=0, **common)
    binned = HistGradientBoostingRegressor(max_iter=200, max_features=0.1, random_state=0, **common)
    assert_uniform([tree.tree_.feature[0] for tree in exact.fit(X, y).estimators_[:, 0]], 10)
    assert_uniform([tree.feature[0] for tree in binned.fit(X, y).model_.trees], 10)
