"""The histogram learner against a naive search, and its bins against its thresholds."""

import numpy as np
import pytest
from scipy import sparse

from skensemble._engine import HistogramLearner, Rules
from skensemble._engine.histogram import grower as waves
from skensemble._engine.histogram import learner
from tests.engine import oracle
from tests.engine.problems import assert_same_tree


def make_round(seed, n_rows=120):
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [
            rng.integers(0, 5, n_rows),
            rng.normal(size=n_rows).round(1),
            rng.integers(-2, 3, n_rows) * (rng.random(n_rows) < 0.4),
            np.zeros(n_rows),
        ]
    )
    if seed % 2:
        X[rng.random(X.shape) < 0.15] = np.nan
    gradient = rng.normal(size=(2, n_rows)) + np.nan_to_num(X[:, 0]) % 2
    hessian = None if seed % 3 == 0 else rng.uniform(0.1, 1, (2, n_rows))
    weight = [None, rng.random(n_rows), 1.0 * (rng.random(n_rows) < 0.7)][seed // 3 % 3]
    return X, gradient, hessian, weight


def naive_leaves(X, g, h, w, rules, is_categorical):
    """Grow best-first, and return the rows and the step of each leaf."""
    monotonic = np.zeros(X.shape[1]) if rules.monotonic is None else rules.monotonic

    def step(rows, bounds):
        return np.clip(-g[rows].sum() / (h[rows].sum() + rules.l2), *bounds)

    def worth(rows, bounds):
        value = step(rows, bounds)
        return -value * (2 * g[rows].sum() + value * (h[rows].sum() + rules.l2))

    def cuts(rows, bounds):
        for column, by_level, sign in zip(X.T, is_categorical, monotonic, strict=True):
            x = column[rows]
            # A threshold below the node's values leaves only the missing ones on the left.
            has_lower = not (x == np.nanmin(column[w > 0])).any()
            for is_left in oracle.partitions(x, by_level) + [np.isnan(x)] * has_lower:
                if is_left.all() or not is_left.any():
                    continue
                sides = rows[is_left], rows[~is_left]
                left, right = (step(side, bounds) for side in sides)
                if min(map(len, sides)) >= rules.min_samples_leaf and sign * (right - left) >= 0:
                    halves = (bounds[0], (left + right) / 2), ((left + right) / 2, bounds[1])
                    own = halves[:: int(sign)] if sign else (bounds, bounds)
                    gain = sum(worth(side, bounds) for side in sides) - worth(rows, bounds)
                    yield gain, *zip(sides, own, strict=True)

    def with_best_cut(leaf):
        return leaf, max(cuts(*leaf), key=lambda cut: cut[0], default=(0,))

    leaves = [with_best_cut((np.flatnonzero(w), (-np.inf, np.inf)))]
    while len(leaves) < rules.max_leaf_nodes:
        place = np.argmax([cut[0] for _, cut in leaves])
        gain, *children = leaves[place][1]
        if gain <= 1e-12:
            break
        leaves[place : place + 1] = map(with_best_cut, children)
    return [(leaf[0], step(*leaf)) for leaf, _ in leaves]


@pytest.mark.parametrize("seed", range(27))
def test_trees_are_those_of_a_naive_best_first_search(seed):
    X, gradient, hessian, weight = make_round(seed)
    n_levels = np.array([5 * (9 <= seed < 18), 0, 0, 0])
    limits = {} if n_levels.any() else {"min_samples_leaf": 5, "l2": seed % 4}
    monotonic = np.array([1, -1, seed % 3 - 1, 0]) if seed >= 18 else None
    rules = Rules(max_leaf_nodes=7, monotonic=monotonic, **limits)
    fits, sparse_fits = (
        HistogramLearner(data, n_levels, rules, 255, weight).grow(gradient, hessian, weight, [0, 1])
        for data in (X, sparse.csr_array(X))
    )
    w = np.ones(len(X)) if weight is None else weight
    for number, (tree, leaves) in enumerate(fits):
        assert_same_tree(tree, sparse_fits[number].tree)
        np.testing.assert_array_equal(leaves, oracle.leaves(tree, X))
        g, h = gradient[number] * w, w if hessian is None else hessian[number] * w
        expected = naive_leaves(X, g, h, w, rules, n_levels > 0)
        assert len(expected) == tree.n_leaves
        for rows, step in expected:
            np.testing.assert_allclose(tree.value[leaves[rows], 0], step)


@pytest.mark.parametrize("seed", range(4))
def test_every_row_is_binned_where_the_thresholds_send_it(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=400), rng.integers(0, 90, 400), rng.pareto(1, 400)])
    X[rng.random(X.shape) < 0.1] = [np.nan, 0][seed % 2]
    X[:4, 0] = np.inf, np.inf, -np.inf, -np.inf
    weight = rng.random(400) * (rng.random(400) < 0.7)
    grower = HistogramLearner(X, np.array([0, 90, 0]), Rules(max_leaf_nodes=40), 16, weight)
    ((tree, leaves),) = grower.grow(rng.normal(size=(1, 400)) + (X[:, 1] > 40), None, weight, [0])
    np.testing.assert_array_equal(leaves, oracle.leaves(tree, X))
    assert len(set(tree.threshold[(tree.feature == 2) & ~tree.is_leaf])) <= 16


def test_tight_words_find_the_same_splits(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 20, (30_000, 5)).astype(float)
    gradient = np.sin(X[:, :3]).sum(axis=1)[None] + rng.normal(size=(1, len(X)))
    hessian = rng.uniform(0.1, 1, gradient.shape)

    def grown():
        grower = HistogramLearner(X, np.zeros(5), Rules(max_leaf_nodes=12), 255, None)
        return grower.grow(gradient, hessian, None, [0])[0].tree

    tight = grown()
    monkeypatch.setattr(learner, "_COARSE_FROM_ROWS", 10**9)
    assert_same_tree(tight, grown())


def test_an_outlier_does_not_erase_the_other_gradients():
    x = np.arange(20_000) % 100.0
    gradient = np.where(x < 30, -1.0, 1.0)[None]
    gradient[0, 99] = 1e11
    X = np.column_stack([x, np.arange(len(x)) == 99])
    grower = HistogramLearner(X, np.zeros(2), Rules(max_leaf_nodes=3), 255, None)
    ((tree, leaves),) = grower.grow(gradient, np.ones_like(gradient), None, [0])
    np.testing.assert_allclose(tree.value[leaves, 0], -gradient[0])


@pytest.mark.parametrize("sign", [1, -1])
def test_skipping_the_usual_bins_changes_no_tree(sign):
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [np.eye(9)[rng.integers(0, 9, 500)], 1 + sign * np.eye(6)[rng.integers(0, 6, 500)]]
    )
    X[rng.random(X.shape) < 0.01] = np.nan
    gradient = rng.normal(size=(1, 500))
    dense, stored = (
        HistogramLearner(data, np.zeros(15), Rules(max_leaf_nodes=12), 255, None)
        for data in (X, sparse.csr_array(X))
    )
    assert dense.shards.ask(lambda shard: shard.bins.entries_a_row)[0] < 8
    assert_same_tree(*(each.grow(gradient, None, None, [0])[0].tree for each in (dense, stored)))


@pytest.mark.parametrize("weight_of_first", [1, 1e30])
def test_frequent_values_leave_the_other_bins_to_the_tail(weight_of_first):
    x = np.concatenate([np.arange(4.0).repeat(1000), 10 + np.arange(120.0)])
    weight = np.concatenate([[weight_of_first], np.ones(len(x) - 1)])
    edges = HistogramLearner(x[:, None], np.zeros(1), Rules(), 16, weight).table.cells.edge
    np.testing.assert_array_equal(edges, [0.5, 1.5, 2.5, 6.5, *np.arange(19.5, 120, 10), np.inf])


@pytest.mark.parametrize("setting", [("_COPIED_CELLS", 0), ("_WAVE_CELLS", 1), ("_REACH", 1)])
def test_the_size_of_a_wave_changes_no_tree(setting, monkeypatch):
    X, gradient, hessian, weight = make_round(4, 600)
    X[:, 3] = np.arange(600) % 25
    gradient += X[:, 3] % 3

    def grown():
        own = HistogramLearner(X, np.array([5, 0, 0, 25]), Rules(max_leaf_nodes=20), 255, weight)
        return [fit.tree for fit in own.grow(gradient, hessian, weight, [0, 1])]

    usual = grown()
    monkeypatch.setattr(waves, *setting)
    for one, other in zip(usual, grown(), strict=True):
        assert one.n_leaves == 20
        assert_same_tree(one, other)


@pytest.mark.parametrize("max_depth", [np.int64(64), np.int32(40), 10**9])
def test_a_depth_beyond_reach_is_no_limit(max_depth):
    X, gradient, hessian, _ = make_round(4, 600)
    limited, free = (
        HistogramLearner(X, np.zeros(4), rules, 255, None).grow(gradient, hessian, None, [0, 1])[0]
        for rules in (Rules(max_depth=max_depth), Rules())
    )
    assert free.tree.n_leaves > 30
    assert_same_tree(limited.tree, free.tree)
