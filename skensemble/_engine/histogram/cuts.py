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
        self.level_starts, self.is_wide = (
            starts_of(self.level_widths),
            self.level_widths > FEW_LEVELS + 1,
        )
        self.smoothing = (_SMOOTHING_ROWS * self.is_wide).repeat(self.level_widths)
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
        gains = cut_gains(cuts, totals, limits, layout.column[: layout.n_cuts])
        if len(layout.mirrors):
            gains[:, layout.mirrors] = 0
        gain, cell = _best(gains, totals)
        found = Found(gain, cell, cuts[np.arange(len(cuts)), :, cell], {})
    else:
        found = Found(-np.ones(len(totals)), np.zeros(len(totals), np.intp), totals.copy(), {})
    if len(layout.level_widths):
        levels = _Levels(layout, histograms[..., layout.n_cuts :], totals, limits)
        for node in where(levels.gain > found.gain + _TIE * np.abs(found.gain)).tolist():
            found.gain[node] = levels.gain[node]
            found.cell[node], found.left[node], found.listed[node] = levels.cut(node)
    return found


def cut_gains(left: Array, totals: Array, limits: Limits, column: Array) -> Array:
    """Return the gain of each cut: above zero if it is allowed and loses nothing.

    `left` is (nodes, fields, cuts), and `column` tells each cut's column. Coarse int32 sums are
    scored in float32, which is finer than they are.
    """
    g_left, h_left, n_left = left[:, 0], left[:, 1], left[:, 2]
    g, h, n = totals[:, :1], totals[:, 1:2], totals[:, 2:3]
    h_right = h - h_left
    valid = n_left >= limits.min_rows
    valid &= n_left <= n - limits.min_rows
    if limits.min_hessian is not None:
        valid &= np.minimum(h_left, h_right) >= limits.min_hessian[:, None]
    if limits.allowed is not None:
        valid &= gather(limits.allowed, column, 1)
    real, bits = (np.float32, np.int32) if left.dtype == np.int32 else (np.float64, np.int64)
    if limits.l2 is None and limits.bounds is None:
        h_left, h_right = h_left.astype(real, copy=False), h_right.astype(real, copy=False)
        gain = h_left * (g / h).astype(real)
        gain -= g_left.astype(real, copy=False)
        gain *= gain
        gain += real(1e-10)
        h_right *= h_left
        gain /= h_right
        gain *= h.astype(real)
    else:
        l2, bounds = 0.0 if limits.l2 is None else limits.l2[:, None], limits.bounds
        sides = (g_left * 1.0, h_left + l2), (g - g_left * 1.0, h_right + l2), (g * 1.0, h + l2)
        if bounds is None:
            gain, right, whole = (g * g / h for g, h in sides)
        else:
            assert limits.direction is not None
            values = [steps(g, h, bounds[..., None]) for g, h in sides]
            valid &= gather(limits.direction, column) * (values[1] - values[0]) >= 0
            gain, right, whole = (
                -v * (2 * g + h * v) for v, (g, h) in zip(values, sides, strict=True)
            )
        gain += right
        gain -= whole
        bits = np.int64
    as_bits = gain.view(bits)
    as_bits *= valid  # unlike a product of floats, this also clears NaN and inf
    return gain


def tolerance_of(gain: Array, totals: Array) -> Array:
    """Return the width of a tie: a share of the gain, and the rounding of the node's own score."""
    whole = totals[:, 0] / totals[:, 1] * totals[:, 0]
    return _TIE * np.abs(gain) + (1e-13 if totals.dtype == np.int32 else 1e-14) * whole + 1e-9


def _best(gains: Array, totals: Array) -> tuple[Array, Array]:
    cell = gains.argmax(axis=1)
    best = gains[np.arange(len(gains)), cell].astype(np.float64)
    tolerance = tolerance_of(best, totals)
    if gains.dtype == np.float64:  # coarse sums are the same in any unit, and need no tolerance
        cell = (gains >= np.maximum(best - tolerance, 1e-200)[:, None]).argmax(axis=1)
    return best * (best > 8 * tolerance) - (best <= 0), cell


class _Levels:
    """The best subset of levels: a prefix of their order by step (Fisher, 1958)."""

    def __init__(self, layout: Layout, own: Array, totals: Array, limits: Limits) -> None:
        self._layout, self._totals = layout, totals
        n_nodes, widths, starts = len(own), layout.level_widths, layout.level_starts
        g, h, n = totals.T[:3, :, None].astype(np.float64)
        deviation = own[:, 0] - own[:, 1] * (g / h)
        noise = np.maximum(limits.squares[:, None] - g * g / n, 0) / h  # a random level's gain
        is_present = own[:, 2] > 0
        step = deviation / (own[:, 1] + layout.smoothing * (h / n))
        step /= np.sqrt(noise * n / h) + 1e-100
        # Each column keeps its cells: the present levels in order, then the empty ones.
        keys = level_order_keys(step.clip(-1e30, 1e30))
        np.copyto(keys, np.inf, where=~is_present)
        self._order = segment_argsort(keys.ravel(), np.tile(widths, n_nodes)).reshape(n_nodes, -1)
        ordered = gather(own.transpose(1, 0, 2).reshape(own.shape[1], -1), self._order, 1)
        ordered = ordered.astype(np.int64)
        ordered[..., starts[1:]] -= totals.T[..., None].astype(np.int64)
        self._left = ordered.cumsum(axis=-1).astype(own.dtype).transpose(1, 0, 2)
        gains = cut_gains(self._left, totals, limits, layout.column[layout.n_cuts :])
        self._sizes = np.add.reduceat(is_present, starts, axis=1, dtype=np.intp)
        if layout.is_wide.any():
            explained = np.add.reduceat(
                deviation * deviation / np.maximum(own[:, 1], 1), starts, axis=1
            )
            credit = np.fmax(1 - chance_freedom(self._sizes) * noise / explained, ~layout.is_wide)
            gains *= credit.astype(gains.dtype).repeat(widths, axis=1)
        self.gain, self._last = _best(gains, totals)

    def cut(self, node: int) -> tuple[int, Array, Array]:
        """Return a cell of the column, the sums of the listed side, and its bins."""
        layout, last = self._layout, self._last[node]
        slot = layout.level_starts.searchsorted(last, side="right") - 1
        start = layout.level_starts[slot]
        bins = self._order[node, start : start + self._sizes[node, slot]] - (
            node * self._order.shape[1] + start
        )
        first, second = bins[: last + 1 - start].tolist(), bins[last + 1 - start :].tolist()
        left, total = self._left[node, :, last], self._totals[node]
        # Unlisted levels follow the missing ones or, if the node has none, the larger side.
        missing = layout.missing_bin[layout.column[layout.n_cuts + last]]
        if missing in first or (missing not in second and left[2] > total[2] - left[2]):
            return layout.n_cuts + last, total - left, np.sort(second)
        return layout.n_cuts + last, left, np.sort(first)
