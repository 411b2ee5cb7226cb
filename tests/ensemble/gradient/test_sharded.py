"""No division of the rows into shards changes a bit of the model."""

import pickle
from itertools import pairwise

import numpy as np
import pytest

from skensemble._engine import Rules
from skensemble._engine.core.threads import Threads
from skensemble._engine.encoding.binning import Binner, bin_by, bin_dense
from skensemble._engine.histogram.bins import DenseBins
from skensemble._engine.histogram.learner import ShardLearner
from skensemble._engine.histogram.shard import Shard, Table
from skensemble._engine.histogram.shards import Shards, answer
from skensemble._losses import Binomial, Multinomial, SquaredError
from skensemble.ensemble._gradient.sharded import RowScores, ShardRounds

IS_CATEGORICAL = np.array([False, False, True, True])


class RemoteShards(Shards):
    """Pickles every request and answer, and lets more nodes share a request."""

    def ask(self, request, *arguments):
        self.latency, message = 100, pickle.dumps((request, arguments))
        answers = [answer(shard, *pickle.loads(message)) for shard in self._shards]
        return pickle.loads(pickle.dumps(answers))


def make_rows(n_rows):
    rng = np.random.default_rng(n_rows)
    X = np.column_stack([rng.normal(size=(n_rows, 2)), rng.integers(0, [4, 30], (n_rows, 2))])
    y = X[:, 0] * X[:, 1] + X[:, 2] % 2 + np.sin(X[:, 3]) + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.05] = np.nan
    order = y.argsort()  # So that shards differ as much as they can.
    return X[order], y[order], rng.lognormal(size=n_rows) * (np.arange(n_rows) % 50 > 9)


@pytest.mark.parametrize("n_rows", [600, 9000])
@pytest.mark.parametrize("loss", [SquaredError(), Binomial(), Multinomial(3)])
@pytest.mark.parametrize("is_plain", [True, False])
def test_any_division_gives_the_same_trees_and_losses(n_rows, loss, is_plain):
    X, y, weight = make_rows(n_rows)
    y = {Binomial: 1.0 * (y > 0), Multinomial: np.digitize(y, [0, 1])}.get(type(loss), y)
    n_columns, weight = getattr(loss, "n_classes", 1), None if is_plain else weight
    limits = {} if is_plain else {"max_features": 3, "l2": 1, "monotonic": np.array([1, 0, 0, 0])}
    rules = Rules(max_leaf_nodes=12, min_samples_leaf=5, min_hessian=1e-3, **limits)
    cells, bins = bin_dense(X, Binner(IS_CATEGORICAL, 32, 5), weight, Threads())
    np.testing.assert_array_equal(bin_by(cells, X), bins)
    table = Table.of(cells, *X.shape, weight)

    def boosted(kind, edges):
        shards = []
        for rows in (slice(*ends) for ends in pairwise([0, *edges, n_rows])):
            shards.append(Shard(table, DenseBins(cells, bins[:, rows]), rows.start))
            raw = np.zeros((n_columns, len(y[rows])))
            shards[-1].scores = RowScores(y[rows], None if is_plain else weight[rows], raw)
        learner = ShardLearner(kind(table, shards), rules)
        rounds = ShardRounds(learner, loss, 0.3, 1 if is_plain else 0.6)
        trees = [tree for index in range(3) for tree in rounds.grow(range(n_columns), [0, index])]
        assert all(tree.n_leaves > 4 for tree in trees)
        raw = np.hstack([shard.scores.raw for shard in shards])
        values = loss.value(y, raw[0] if n_columns == 1 else raw)
        assert rounds.mean_loss() == pytest.approx(np.average(values, weights=weight), rel=1e-12)
        return rounds.mean_loss(), raw.tobytes(), [tree.value.tobytes() for tree in trees]

    assert boosted(Shards, []) == boosted(RemoteShards, [1, 7, 200, n_rows - 90])


def test_a_value_that_has_no_bin_is_refused():
    X = np.arange(40.0)[:, None]
    cells, _ = bin_dense(X, Binner(np.array([False]), 8, 1), None, Threads())
    with pytest.raises(ValueError, match="Feature 0 has missing values"):
        bin_by(cells, X * np.nan)
