"""The error of a ridge regression in each node, for trees with linear leaves."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from skensemble._engine.core.frontier import Frontier, Selection
from skensemble._engine.core.segments import Array, first_of_each, flatnonzero, gather
from skensemble._engine.core.task import Target
from skensemble._engine.criteria.base import Measures, Scorer, Spread
from skensemble._engine.criteria.fixed_point import FixedPoint
from skensemble._engine.criteria.means import RealCriterion, SumScorer

# The penalty alone lets a cut gain a trace on a straight line. Below this share of the target's
# variance, a gain or a residual is none.
_NEGLIGIBLE = 1e-6
# Below this share of a column's sum of squares, its spread on one side of a cut may be rounding.
_ROUNDING = 1e-12
# Larger weights than this, in multiples of the least, are not taken for numbers of rows.
_MOST_REPEATS = 1000


def ridge(moments: Array, alpha: float) -> tuple[Array, Array]:
    """Return slopes and squared errors, from (fits, k, k) weighted products of (1, z, y).

    Each fit is penalized as if z were standardized over its own rows.
    """
    weight, sums = moments[:, :1, :1], moments[:, 1:, :1]
    scatter = moments[:, 1:, 1:] - sums * (sums.transpose(0, 2, 1) / weight)
    system, cross = scatter[:, :-1, :-1], scatter[:, :-1, -1]
    diagonal = np.einsum("fkk->fk", system)  # a view
    penalty = alpha * np.abs(diagonal) + _ROUNDING * np.einsum("fkk->fk", moments)[:, 1:-1]
    penalty[penalty < np.finfo(float).tiny] = 1
    diagonal += penalty
    slopes = np.linalg.solve(system, cross[..., None])[..., 0]
    explained = (slopes * (cross + penalty * slopes)).sum(axis=1)
    return slopes, np.maximum(scatter[:, -1, -1] - explained, 0)


def _chance_share(n_rows: Array, n_terms: Array, level: float) -> Array:
    """The share of a node's error that a second regression removes by chance, at this level."""
    spare = n_rows - 2 * n_terms
    if level >= 1:
        return np.zeros(len(spare))
    return np.where(
        spare > 0, scipy.special.betainccinv(n_terms / 2, np.maximum(spare, 1e-9) / 2, level), 1
    )


def _weight_of_one_row(weight: Array) -> float | None:
    """The least weight if the others are its multiples, which then stand for repeated rows."""
    least = float(weight.min())
    if least * _MOST_REPEATS < weight.max():
        return None
    repeats = weight / least
    return least if np.allclose(repeats, repeats.round(), rtol=1e-9, atol=0) else None


class LinearError(RealCriterion):
    """A node's values are its mean, the ends of its trusted range, its intercept and its slopes."""

    is_additive = False

    def __init__(self, target: Target, rows: Array, weight: Array) -> None:
        super().__init__(target, rows, weight)
        assert target.linear is not None
        self.model, self._row_unit = target.linear, _weight_of_one_row(weight)

    def count_rows(self, frontier: Frontier, weight: Array, total: Array) -> Array:
        """The number of observations in each node: repeats, or else Kish's effective size."""
        if self._row_unit is not None:
            return np.round(total / self._row_unit)
        return 1 / frontier.sum((weight / total.repeat(frontier.sizes)) ** 2)

    def measure(self, frontier: Frontier) -> Measures:
        return Regressions(self, frontier)


class Regressions(Measures):
    def __init__(self, criterion: LinearError, frontier: Frontier) -> None:
        self.criterion, self.model = criterion, criterion.model
        y, weight = criterion.targets(frontier)[0], criterion.weights(frontier)
        self.row_weight, self.weight = weight, frontier.sum(weight)
        table = np.column_stack([np.ones(len(y)), self.model.design[frontier.rows], y])
        low, high = (each.reduceat(table, frontier.starts) for each in (np.minimum, np.maximum))
        varies, low, high = low < high, low[:, -1], high[:, -1]
        centre = np.zeros((len(self.weight), table.shape[1]))
        for _ in range(2):  # the second pass removes the rounding of the first
            shift = frontier.sum(table.T * weight).T / self.weight[:, None]
            shift[:, 0] = 0
            table -= shift.repeat(frontier.sizes, axis=0)
            centre += shift
        table[:, 1:-1] *= varies[:, 1:-1].repeat(frontier.sizes, axis=0)
        self.scaled = table * np.sqrt(weight)[:, None]
        moments = _products(self.scaled, [*frontier.starts.tolist(), len(y)])
        slopes, self.error = ridge(moments, self.model.alpha)
        fitted = np.einsum("rk,rk->r", table[:, 1:-1], slopes.repeat(frontier.sizes, axis=0))
        self.residual, spread = table[:, -1] - fitted, moments[:, -1, -1]
        self.squares = frontier.sum(self.residual**2 * weight)
        n_rows = criterion.count_rows(frontier, weight, self.weight)
        n_terms = 1 + varies[:, 1:-1].sum(axis=1)
        by_chance = _chance_share(n_rows, n_terms, self.model.cut_level) * self.error
        self.least_gain = np.maximum(_NEGLIGIBLE * spread, by_chance)
        margin = (high - low) * (_trust(spread, self.squares, n_rows, n_terms) - 1) / 2
        intercept = centre[:, -1] - (slopes * centre[:, 1:-1]).sum(axis=1)
        value = np.column_stack([centre[:, -1], low - margin, high + margin, intercept, slopes])
        self.is_mixed = (low < high) & (self.squares > self.least_gain)
        self.impurity, self.value = self.error / self.weight, value

    def n_words(self, layout: int) -> int:
        return 3

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        return _LinearScorer(self, nodes)


def _trust(spread: Array, squares: Array, n_rows: Array, n_terms: Array) -> Array:
    """How many times its targets' range a line is trusted over: its ratio of signal to noise.

    The noise is that to expect on new rows, which is far larger if the line has few to spare.
    """
    spare = np.maximum(n_rows - n_terms - 2, 0) / n_rows
    left = np.divide(squares, spread, out=np.ones(len(spread)), where=spread > 0)
    return np.maximum(spare**2 / np.maximum(left, _NEGLIGIBLE) - 1, 1)


def _products(table: Array, edges: list[int]) -> Array:
    """Return the products of the columns over each stretch of rows."""
    return np.array([table[start:stop].T @ table[start:stop] for start, stop in pairwise(edges)])


class _LinearScorer(SumScorer):
    """Fits both sides of a few cuts of each pair. The sums only serve to order category levels."""

    def __init__(self, measures: Regressions, nodes: Selection) -> None:
        weight = nodes.pick(measures.row_weight)
        pull = nodes.pick(measures.residual) * weight
        self.unit = nodes.sum(np.abs(pull)) * 2.0**-61
        total = gather(measures.weight, nodes.index)
        sums = np.rint(pull / nodes.spread(self.unit)).astype(np.int64)
        super().__init__(nodes, FixedPoint(total, 1), weight, sums[None])
        self._scaled, self._model = nodes.pick(measures.scaled.T).T, measures.model
        self._least_gain = gather(measures.least_gain, nodes.index)
        self.risk = gather(measures.error, nodes.index)
        self.variance = gather(measures.squares, nodes.index) / total

    def score(self, cuts: Spread) -> Array:
        listed: Any = cuts
        members, start, split, stop = listed.stretches
        score, model = -cuts.spread(self.risk), self._model
        for first, last in pairwise([*first_of_each(start).tolist(), len(start)]):
            tried = np.arange(first, last)
            if len(tried) >= model.max_bins:  # the first cut past each quantile of the weight
                quantile = self.share(cuts.left[:, first:last]) * model.max_bins * (1 + 1e-9)
                tried = tried[flatnonzero(np.diff(quantile.astype(np.intp), prepend=0))]
            rows = self._scaled[members[start[first] : stop[first]]]
            parts = _products(rows, [0, *(split[tried] - start[first]).tolist(), len(rows)])
            left, right = parts[:-1].cumsum(axis=0), parts[:0:-1].cumsum(axis=0)[::-1]
            error = ridge(left, model.alpha)[1] + ridge(right, model.alpha)[1]
            gain = self.risk[listed.node[first]] - error
            is_real = gain > self._least_gain[listed.node[first]]
            score[tried[is_real]] = gain[is_real]
        return score
