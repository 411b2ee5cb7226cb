"""AdaBoost's fitted models: the weighted vote, mean or median of the members' outputs."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skensemble._engine import Matrix, Model, Predictor, TreeEnsemble
from skensemble._engine.core.segments import Array
from skensemble.ensemble._meta.foreign import ForeignEnsemble

# The median sorts this many (row, member) pairs at once, which stays in the cache.
_MEDIAN_BLOCK = 1 << 17


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WeightedModel(Model):
    """Members with weights. A vote gives the decision function of SAMME."""

    weights: tuple[float, ...] = ()
    aggregation: str = "vote"  # Or "mean", or "median".

    def staged(self, matrix: Matrix) -> Iterator[Array]:
        """Yield what `predict` would return after each member."""
        weights, outputs = np.array(self.weights), self.member_outputs(matrix)
        if self.aggregation == "vote":
            total: Any = 0.0
            for votes, weight, total_weight in zip(outputs, weights, weights.cumsum(), strict=True):
                total += weight * _ballots(votes)
                yield total / total_weight
            return
        table = np.hstack(list(outputs))
        for count in range(1, len(self) + 1):
            yield self._aggregate(table[:, :count], weights[:count])

    def predict(self, matrix: Matrix) -> Array:
        if self.aggregation == "vote":
            return deque(self.staged(matrix), maxlen=1).pop()
        return self._aggregate(np.hstack(list(self.member_outputs(matrix))), np.array(self.weights))

    def _aggregate(self, table: Array, weights: Array) -> Array:
        if self.aggregation == "mean":
            return np.einsum("ij,j->i", table, weights / weights.sum())[:, None]
        order, rows = table.argsort(axis=1), np.arange(len(table))
        middle = order[rows, _halfway(weights.take(order))]
        return table[rows, middle][:, None]


@dataclass(frozen=True, eq=False, repr=False)
class WeightedMembers(WeightedModel, ForeignEnsemble):  # type: ignore[misc]
    """AdaBoost over any estimator."""

    _per_member = (*ForeignEnsemble._per_member, "weights")


@dataclass(frozen=True, eq=False, repr=False)
class WeightedTrees(WeightedModel, TreeEnsemble):
    """AdaBoost over our trees, which are all walked at once."""

    _per_member = (*TreeEnsemble._per_member, "weights")

    def predict(self, matrix: Matrix) -> Array:
        if self.aggregation != "median":
            return TreeEnsemble.predict(self, matrix)
        ranks_of_nodes, values, weights = self._ranked_nodes
        n_rows, step = matrix.shape[0], max(1, _MEDIAN_BLOCK // len(self))
        matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
        medians = np.empty((n_rows, 1))
        for first in range(0, n_rows, step):
            ranks = ranks_of_nodes.take(self.leaves(matrix[first : first + step]) + self.roots[:-1])
            ranks.sort(axis=1)
            middle = ranks[np.arange(len(ranks)), _halfway(weights.take(ranks))]
            medians[first : first + step, 0] = values.take(middle)
        return medians

    @cached_property
    def _ranked_nodes(self) -> tuple[Array, Array, Array]:
        """Each node's rank by value, and the value and weight of each rank: rows sort integers."""
        values = np.concatenate([tree.value[:, 0] for tree in self.trees])
        order = values.argsort(kind="stable")
        weights = np.repeat(self.weights, np.diff(self.roots))
        return order.argsort().astype(np.int32), values[order], weights[order]

    @cached_property
    def _averager(self) -> tuple[Predictor, float]:
        weights, values = np.array(self.weights), list(map(self.node_values, self.trees))
        divisor = weights.cumsum()[-1]
        if self.aggregation == "vote":
            values = list(map(_ballots, values))
        else:
            weights, divisor = weights / weights.sum(), 1
        weighted = [weight * own for weight, own in zip(weights, values, strict=True)]
        return Predictor(self.trees, values=weighted), divisor


def _ballots(votes: Array) -> Array:
    """Turn (rows, classes) votes into their terms in the decision function (Zhu et al., 2009)."""
    n_classes = votes.shape[1]
    if n_classes > 2:
        return np.where(votes, 1.0, -1 / (n_classes - 1))
    return 2 * (votes[:, -1:] - votes[:, :1])


def _halfway(weights: Array) -> Array:
    """Return the first position in each row at which the running sum reaches half the total."""
    running = weights.cumsum(axis=1)
    return (running >= 0.5 * running[:, -1:]).argmax(axis=1)
