"""Every way of finding leaves agrees with a naive descent, and sums do not depend on batching."""

import numpy as np
import pytest
from scipy import sparse

from skensemble._engine import Predictor, Rules, Sample, Target, encode, grow, partial_dependence
from skensemble._engine.prediction import chains, dependence, row_sets
from skensemble._engine.prediction import predictor as predict
from tests.engine import oracle


def make_data(rng, n_rows):
    X = np.column_stack([rng.normal(size=(n_rows, 2)), rng.integers(0, [6, 90], (n_rows, 2))])
    X[rng.random(X.shape) < 0.1] = np.nan
    X[rng.random(X.shape) < 0.1] = 0
    return X


def make_trees(max_leaf_nodes, n_trees=12):
    rng = np.random.default_rng(0)
    X = make_data(rng, 1500)
    y = np.nansum(np.sin(X * [3, 3, 1, 1]), axis=1, keepdims=True)
    samples = [Sample(seed, rng.integers(0, 3, len(X))) for seed in range(n_trees)]
    rules = Rules(max_features=2, max_leaf_nodes=max_leaf_nodes)
    return grow(encode(X, np.array([0, 0, 6, 90])), Target("squared_error", y), samples, rules)


@pytest.mark.parametrize("max_leaf_nodes", [2, 8, 31, 64, 65, None])
def test_leaves_and_sums_are_the_same_for_any_batch(max_leaf_nodes, monkeypatch):
    trees, X = make_trees(max_leaf_nodes), make_data(np.random.default_rng(1), 270)
    expected = np.column_stack([oracle.leaves(tree, X) for tree in trees])
    total = np.zeros((len(X), 1))
    for tree, leaves in zip(trees, expected.T, strict=True):
        total += tree.value[leaves]
    for joined in (0, 10**9):
        monkeypatch.setattr(predict, "_JOINED_VALUES", joined)
        predictor = Predictor(trees)
        for rows in (slice(None), slice(0, 1), slice(5, 6), slice(10, 40)):
            for data in (X[rows], np.asfortranarray(X[rows]), sparse.csc_array(X[rows])):
                np.testing.assert_array_equal(predictor.leaves(data), expected[rows])
                np.testing.assert_array_equal(predictor.total(data), total[rows])
    assert (predictor._masks[0][1] is not None) == (
        max_leaf_nodes in (8, 31, 64)
    ) or max_leaf_nodes == 2


@pytest.mark.parametrize("joined", [0, 10**9])
@pytest.mark.parametrize("n_rows", [1, 20, 300])
def test_trees_go_to_their_columns(n_rows, joined, monkeypatch):
    monkeypatch.setattr(predict, "_JOINED_VALUES", joined)
    monkeypatch.setattr(predict, "_MASKED_TREES", 15)
    trees, X = make_trees(8, 40), make_data(np.random.default_rng(1), n_rows)
    columns = np.arange(len(trees)) % 4
    expected = np.zeros((n_rows, 4))
    for tree, column in zip(trees, columns, strict=True):
        expected[:, column] += tree.value[oracle.leaves(tree, X), 0]
    total = Predictor(trees, n_columns=4).total(X)
    np.testing.assert_array_equal(total, expected)


@pytest.mark.parametrize("n_columns", [1, 3])
def test_sets_of_rows_serve_wide_data_and_many_leaves(n_columns, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (1500, 200)) * (rng.random((1500, 200)) < 0.1) / 2
    X[rng.random(X.shape) < 0.01] = np.nan
    target, samples = Target("squared_error", rng.normal(size=(600, 1))), map(Sample, range(6))
    trees = grow(encode(X[:600], np.zeros(200)), target, [*samples], Rules(max_features=9))
    monkeypatch.setattr(predict, "row_sets_cost", lambda *_: 0)
    monkeypatch.setattr(row_sets, "_WORDS", 20_000)
    predictor = Predictor(trees, n_columns=n_columns)
    np.testing.assert_array_equal(predictor.total(sparse.csr_array(X)), predictor.total(X))
    assert min(tree.n_leaves for tree in trees) > 256 and predictor._row_sets


def test_float32_input_is_compared_in_float64():
    X = np.array([[1.0], [1 + 2**-30]])
    target = Target("squared_error", np.array([[0.0], [1.0]]))
    trees = grow(encode(X - 2**-29, np.zeros(1)), target, [Sample(0)] * 8, Rules())
    for n_rows in (1, 2, 300):
        assert (Predictor(trees).total(np.ones((n_rows, 1), np.float32)) == 8).all()


@pytest.mark.parametrize("has_levels", [False, True])
@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("max_leaf_nodes", [2, 70, None])
@pytest.mark.parametrize("route", ["ranked", "chains", "row_sets", "row_sets, searched"])
def test_special_routes_reach_the_same_leaves(
    route, max_leaf_nodes, has_missing, has_levels, monkeypatch
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 5)).round(2) * (rng.random((900, 5)) < 0.6)
    X[:, 1] = rng.integers(0, 70, len(X))
    X[:450, 1] %= 50
    X[:450][rng.random((450, 5)) < 0.1] = np.nan
    target = Target("squared_error", rng.normal(size=(450, 1)))
    columns = encode(X[:450], np.array([0, 70 * has_levels, 0, 0, 0]))
    rules = Rules(max_features=2, max_leaf_nodes=max_leaf_nodes)
    trees = grow(columns, target, [Sample(seed) for seed in range(4)], rules)
    trees += grow(columns, target, [Sample(0)], Rules(max_depth=0))
    X = X if has_missing else X[450:]
    X[-1, [0, 2]] = np.inf, -np.inf
    X[-2, trees[0].feature[0]] = np.nan_to_num(trees[0].threshold[0], posinf=0)
    monkeypatch.setattr(predict, "_MASKS_FROM_ROWS", 10**9)
    monkeypatch.setattr(predict, "_RANKS_FROM_ROWS", 0)
    monkeypatch.setattr(predict, "ranking_pays", lambda *_: True)
    route, _, is_searched = route.partition(", ")
    monkeypatch.setattr(predict, "chains_cost", lambda *_: 1)
    if route == "chains" or not has_levels:
        monkeypatch.setattr(predict, "row_sets_cost", lambda *_: 2 * (route == "chains"))
    for name, size in {"_LANES": 500, "_MOST_ROWS": 250, "_ROWS_A_PIECE": 128}.items():
        monkeypatch.setattr(row_sets, name, size)
    monkeypatch.setattr(row_sets, "_LOOKED_UP", 0 if is_searched else 10**6)
    monkeypatch.setattr(chains, "_LANES", 500)
    predictor = Predictor(trees)
    leaves = predictor.leaves(X if route == "ranked" else sparse.csr_array(X))
    np.testing.assert_array_equal(leaves.T, [oracle.leaves(tree, X) for tree in trees])
    assert getattr(predictor, "_chains" if has_levels and route == "row_sets" else f"_{route}")


@pytest.mark.parametrize("features", [[], [0], [1], [2, 0], [0, 1, 2]])
def test_partial_dependence_is_the_weighted_descent(features, monkeypatch):
    trees, X = make_trees(40, 5), make_data(np.random.default_rng(1), 25)
    monkeypatch.setattr(dependence, "_BYTES_AT_ONCE", 35_000)
    monkeypatch.setattr(dependence, "_CELLS_AT_ONCE", 300)

    def descend(tree, node, row):
        left = node + tree.step[node]
        if left == node:
            return tree.value[node]
        if tree.feature[node] in features:
            return descend(tree, left + (not oracle.goes_left(tree, node, row[None])[0]), row)
        sides = (tree.weight[side] * descend(tree, side, row) for side in (left, left + 1))
        return sum(sides) / tree.weight[node]

    expected = [sum(descend(tree, 0, row) for tree in trees) for row in X]
    found = partial_dependence(trees, X[:, features], np.array(features, int))
    np.testing.assert_allclose(found, expected, atol=1e-12)
