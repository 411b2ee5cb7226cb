"""Find the cut of a histogram that lowers the second-order approximation of the loss the most.

The gain is equation 7 of Chen and Guestrin (2016), without the factor of a half.
"""

from dataclasses import dataclass

import numpy as np

from skensemble._engine.histogram.bins import Cells
from skensemble._engine.search.categories import FEW_LEVELS, chance_freedom, level_order_keys
from skensemble._engine.segments import (
    Array,
    gather,
    owners,
    ranges,
    segment_argsort,
    starts_of,
    where,
)

# Gains this close are tied, and the first cut wins. It is above the rounding of the sums.
_TIE = 1e-9
# In a column of many levels, each level's step is shrunk as if by this many average rows.
_SMOOTHING_ROWS = 10


class Layout:
    """The cells of a node's histogram, arranged so that the sums of children add up.

    The first `n_cuts` hold the sums left of a numeric cut: for each numeric column, and again for
    those with missing values, with these moved to the front. The rest hold each level's own sums.
    """

    def __init__(self, cells: Cells) -> None:
        numeric = np.arange(cells.n_numeric)
        again = where(cells.has_missing[numeric] & (cells.width[numeric] > 2))
        column = np.concatenate([numeric, again, np.arange(cells.n_numeric, len(cells.width))])
        width, n_numeric = cells.width[column], len(numeric) + len(again)
        self.n_cells, self.n_cuts = int(width.sum()), int(width[:n_numeric].sum())
        self.starts, self.level_widths = starts_of(width)[:n_numeric], width[n_numeric:]
        self.column = column.repeat(width)
        self.missing_left = np.zeros(self.n_cells, bool)
        self.missing_left[width[numeric].sum() : self.n_cuts] = True
        self.bin = ranges(np.zeros_like(width), width) - self.missing_left
        self.bin += (self.bin < 0) * width.repeat(width)
        # Missing alone on the left mirrors an earlier cut; those cells only start the sums.
        self.mirrors = self.starts[len(numeric) :]
        self.source = cells.first[self.column] + self.bin if len(again) else None
        self.edge = cells.edge[cells.first[self.column] + self.bin]
        self.missing_bin = np.where(cells.has_missing, cells.width - 1, -1)


@dataclass(eq=False)
class Limits:
    """For each node, in the units of its tree's words."""

    min_rows: int
    l2: Array | None
    min_hessian: Array | None
    squares: Array  # the sum of the squared gradients
    allowed: Array | None = None  # (nodes, columns)
    direction: Array | None = None  # (columns,) monotonic constraints
    bounds: Array | None = None  # (2, nodes)


def steps(gradient: Array, hessian: Array, bounds: Array) -> Array:
    """Return the best steps within bounds; `hessian` includes the penalty."""
    return np.clip(-gradient / hessian, bounds[0], bounds[1])


@dataclass(eq=False)
class Found:
    """The best cut of each node."""

    gain: Array  # 0 if it is within rounding, negative if no cut is allowed
    cell: Array
    left: Array  # (nodes, fields) the sums on its left
    listed: dict[int, Array]  # for nodes that cut a categorical column, the bins that go left


def best_cuts(layout: Layout, histograms: Array, totals: Array, limits: Limits) -> Found:
    if layout.n_cuts:
        cuts = histograms[..., : layout.n_cuts]
        score, whole = scores(cuts, totals, limits, layout.column[: layout.n_cuts])
        if len(layout.mirrors):
            score[:, layout.mirrors] = 0
        gain, cell = _best(score, whole)
        found = Found(gain, cell, cuts[np.arange(len(cuts)), :, cell], {})
    else:
        found = Found(-np.ones(len(totals)), np.zeros(len(totals), np.intp), totals.copy(), {})
    if len(layout.level_widths):
        levels = _Levels(layout, histograms[..., layout.n_cuts :], totals, limits)
        for node in where(levels.gain > found.gain + _TIE * np.abs(found.gain)).tolist():
            found.gain[node] = levels.gain[node]
            found.cell[node], found.left[node], found.listed[node] = levels.cut(node)
    return found


def scores(left: Array, totals: Array, limits: Limits, column: Array) -> tuple[Array, Array]:
    """Return the score of each cut, or 0 if it is not allowed, and that of each whole node.

    `left` is (nodes, fields, cuts), and `column` tells each cut's column.
    """
    g_left, h_left, n_left = left[:, 0], left[:, 1], left[:, 2]
    g, h, n = totals[:, :1], totals[:, 1:2], totals[:, 2:3]
    valid = n_left >= limits.min_rows
    valid &= n_left <= n - limits.min_rows
    if limits.min_hessian is not None:
        valid &= h_left >= limits.min_hessian[:, None]
        valid &= h_left <= h - limits.min_hessian[:, None]
    if limits.allowed is not None:
        valid &= gather(limits.allowed, column, axis=1)
    g_right, h_right = g - g_left, h - h_left
    if limits.l2 is not None:
        h_left, h_right, h = (side + limits.l2[:, None] for side in (h_left, h_right, h))
    if limits.bounds is None:
        score = g_left * g_left
        score += 1e-100  # a cut that is allowed scores above zero
        score /= h_left
        g_right *= g_right
        g_right /= h_right
        score += g_right
        whole = g * g / h
    else:
        assert limits.direction is not None
        sides = (g_left, h_left), (g_right, h_right), (g, h)
        values = [steps(*side, limits.bounds[..., None]) for side in sides]
        valid &= gather(limits.direction, column) * (values[1] - values[0]) >= 0
        score, right, whole = (
            -v * (2 * g + h * v) for v, (g, h) in zip(values, sides, strict=True)
        )
        floor = 2 * np.maximum(-whole, 0)  # bounds can make all scores negative
        score += right + floor
        whole += floor
    bits = score.view(np.int64)
    bits *= valid  # unlike a product of floats, this also clears NaN and inf
    return score, whole[:, 0]


def tolerance_of(gain: Array, score: Array) -> Array:
    """Return the width of a tie."""
    return _TIE * np.abs(gain) + 1e-14 * score + 1e-50


def _best(score: Array, whole: Array) -> tuple[Array, Array]:
    best = score.max(axis=1)
    gain = best - whole
    tolerance = tolerance_of(gain, best)
    cell = (score >= np.maximum(best - tolerance, 1e-200)[:, None]).argmax(axis=1)
    return gain * (gain > 8 * tolerance) - (best == 0), cell


class _Levels:
    """The best subset of levels: a prefix of their order by step (Fisher, 1958)."""

    def __init__(self, layout: Layout, own: Array, totals: Array, limits: Limits) -> None:
        self._layout, self._totals = layout, totals
        n_nodes, widths = len(own), layout.level_widths
        starts, column = starts_of(widths), layout.column[layout.n_cuts :]
        g, h, n = totals.T[:3, :, None]
        deviation = own[:, 0] - own[:, 1] * (g / h)
        noise = np.maximum(limits.squares[:, None] - g * g / n, 0) / h  # a random level's gain
        is_wide = widths > FEW_LEVELS + 1
        is_present = own[:, 2] > 0
        smoothing = is_wide.repeat(widths) * (_SMOOTHING_ROWS * h / n)
        step = deviation / (own[:, 1] + smoothing)
        step /= np.sqrt(noise * n / h) + 1e-100
        present = where(is_present)
        sizes = np.add.reduceat(is_present, starts, axis=1, dtype=np.intp).ravel()
        present = gather(present, segment_argsort(level_order_keys(gather(step, present)), sizes))
        # Each column keeps its cells: the present levels in order, then empty ones.
        places = ranges((np.arange(n_nodes)[:, None] * len(column) + starts).ravel(), sizes)
        self._cell = np.full(is_present.size, -1)
        self._cell[places] = present % len(column)
        by_statistic = own.transpose(1, 0, 2).reshape(own.shape[1], -1)
        ordered = np.zeros(by_statistic.shape, np.int64)
        ordered[:, places] = gather(by_statistic, present, axis=1)
        by_node = ordered.reshape(own.shape[1], n_nodes, -1)
        by_node[..., starts[1:]] -= totals.T[..., None].astype(np.int64)
        self._left = by_node.cumsum(axis=-1).astype(np.float64).transpose(1, 0, 2)
        score, whole = scores(self._left, totals, limits, column)
        if is_wide.any():
            explained = deviation * deviation / np.maximum(own[:, 1], 1)
            explained = np.add.reduceat(explained, starts, axis=1)
            chance = chance_freedom(sizes.reshape(n_nodes, -1)) * noise
            credit = np.where(is_wide, np.fmax(1 - chance / explained, 0), 1)
            credit = credit.repeat(widths, axis=1)
            score = (whole[:, None] + (score - whole[:, None]) * credit) * (score * credit > 0)
        self.gain, self._last = _best(score, whole)
        self._starts, self._slot = starts, owners(widths)

    def cut(self, node: int) -> tuple[int, Array, Array]:
        """Return a cell of the column, the sums of the listed side, and its bins."""
        layout, last = self._layout, self._last[node]
        start, slot = self._starts[self._slot[last]], self._slot[last]
        cells = self._cell[node * len(self._slot) + start :][: layout.level_widths[slot]]
        first, second = np.split(cells[cells >= 0] - start, [last + 1 - start])
        left, total = self._left[node, :, last], self._totals[node]
        # Unlisted levels follow the missing ones or, if the node has none, the larger side.
        missing = layout.missing_bin[layout.column[layout.n_cuts + last]]
        if missing in first or (missing not in second and 2 * left[2] > total[2]):
            return layout.n_cuts + last, total - left, np.sort(second)
        return layout.n_cuts + last, left, np.sort(first)
