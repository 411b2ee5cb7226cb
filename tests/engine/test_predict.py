"""Every way of finding leaves agrees with a naive descent, and sums do not depend on batching."""

import numpy as np
import pytest
from scipy import sparse

from skensemble._engine import Predictor, Rules, Sample, Target, encode, grow, predict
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


def test_float32_input_is_compared_in_float64():
    X = np.array([[1.0], [1 + 2**-30]])
    target = Target("squared_error", np.array([[0.0], [1.0]]))
    trees = grow(encode(X - 2**-29, np.zeros(1)), target, [Sample(0)] * 8, Rules())
    for n_rows in (1, 2, 300):
        assert (Predictor(trees).total(np.ones((n_rows, 1), np.float32)) == 8).all()
