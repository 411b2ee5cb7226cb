"""The error of a ridge regression in each node, for trees with linear leaves."""

from itertools import pairwise
from typing import Any

import numpy as np

from skensemble._engine.criteria.base import Measures, Scorer, Spread
from skensemble._engine.criteria.fixed_point import FixedPoint
from skensemble._engine.criteria.means import RealCriterion, SumScorer
from skensemble._engine.frontier import Frontier, Selection
from skensemble._engine.segments import Array, first_of_each, gather, where
from skensemble._engine.task import Target

# The penalty alone lets a cut gain a trace on a straight line. Below this share of the target's
# variance, a gain or a residual is none.
_NEGLIGIBLE = 1e-6


def ridge(moments: Array, alpha: float) -> tuple[Array, Array]:
    """Return slopes and penalized errors, from (fits, k, k) weighted products of (1, z, y)."""
    weight, sums = moments[:, :1, :1], moments[:, 1:, :1]
    scatter = moments[:, 1:, 1:] - sums * (sums.transpose(0, 2, 1) / weight)
    cross, n_slopes = scatter[:, :-1, -1:], scatter.shape[1] - 1
    slopes = np.linalg.solve(scatter[:, :-1, :-1] + alpha * weight * np.eye(n_slopes), cross)
    return slopes[..., 0], np.maximum(scatter[:, -1, -1] - (slopes * cross).sum(axis=(1, 2)), 0)


class LinearError(RealCriterion):
    """A node's values are its mean, lowest and highest target, its intercept, and its slopes."""

    is_additive = False

    def __init__(self, target: Target, rows: Array, weight: Array) -> None:
        super().__init__(target, rows, weight)
        assert target.linear is not None
        self.model = target.linear

    def measure(self, frontier: Frontier) -> Measures:
        y, weight = gather(self.y[0], self.target_rows(frontier)), self.weights(frontier)
        self.row_weight, self.total = weight, frontier.sum(weight)
        table = np.column_stack([np.ones(len(y)), self.model.design[frontier.rows], y])
        centre = np.zeros((len(self.total), table.shape[1]))
        for _ in range(2):  # the second pass removes the rounding of the first
            shift = frontier.sum(table.T * weight).T / self.total[:, None]
            shift[:, 0] = 0
            table -= shift.repeat(frontier.sizes, axis=0)
            centre += shift
        self.scaled = table * np.sqrt(weight)[:, None]
        moments = _products(self.scaled, [*frontier.starts.tolist(), len(y)])
        slopes, self.error = ridge(moments, self.model.alpha)
        fitted = np.einsum("rk,rk->r", table[:, 1:-1], slopes.repeat(frontier.sizes, axis=0))
        self.residual, self.least_gain = table[:, -1] - fitted, _NEGLIGIBLE * moments[:, -1, -1]
        self.squares = frontier.sum(self.residual**2 * weight)
        low, high = (extreme.reduceat(y, frontier.starts) for extreme in (np.minimum, np.maximum))
        intercept = centre[:, -1] - (slopes * centre[:, 1:-1]).sum(axis=1)
        value = np.column_stack([centre[:, -1], low, high, intercept, slopes])
        is_mixed = (low < high) & (self.squares > self.least_gain)
        return Measures(self.total, self.error / self.total, value, is_mixed)

    def n_words(self, layout: int) -> int:
        return 3

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        return _LinearScorer(self, nodes)


def _products(table: Array, edges: list[int]) -> Array:
    """Return the products of the columns over each stretch of rows."""
    return np.array([table[start:stop].T @ table[start:stop] for start, stop in pairwise(edges)])


class _LinearScorer(SumScorer):
    """Fits both sides of a few cuts of each pair. The sums only serve to order category levels."""

    def __init__(self, criterion: LinearError, nodes: Selection) -> None:
        weight = nodes.pick(criterion.row_weight)
        pull = nodes.pick(criterion.residual) * weight
        self.unit = nodes.sum(np.abs(pull)) * 2.0**-61
        total = gather(criterion.total, nodes.index)
        sums = np.rint(pull / nodes.spread(self.unit)).astype(np.int64)
        super().__init__(nodes, FixedPoint(total, 1), weight, sums[None])
        self._scaled, self._model = nodes.pick(criterion.scaled.T).T, criterion.model
        self._least_gain = gather(criterion.least_gain, nodes.index)
        self.risk = gather(criterion.error, nodes.index)
        self.variance = gather(criterion.squares, nodes.index) / total

    def score(self, cuts: Spread) -> Array:
        listed: Any = cuts
        members, start, split, stop = listed.stretches
        score, model = -cuts.spread(self.risk), self._model
        for first, last in pairwise([*first_of_each(start).tolist(), len(start)]):
            tried = np.arange(first, last)
            if len(tried) >= model.max_bins:  # the first cut past each quantile of the weight
                quantile = self.share(cuts.left[:, first:last]) * model.max_bins * (1 + 1e-9)
                tried = tried[where(np.diff(quantile.astype(np.intp), prepend=0))]
            rows = self._scaled[members[start[first] : stop[first]]]
            parts = _products(rows, [0, *(split[tried] - start[first]).tolist(), len(rows)])
            left, right = parts[:-1].cumsum(axis=0), parts[:0:-1].cumsum(axis=0)[::-1]
            error = ridge(left, model.alpha)[1] + ridge(right, model.alpha)[1]
            gain = self.risk[listed.node[first]] - error
            is_real = gain > self._least_gain[listed.node[first]]
            score[tried[is_real]] = gain[is_real]
        return score
