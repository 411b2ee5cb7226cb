"""Make a histogram search exact, by sorting out the few bins that could hide a better cut.

A cut inside a bin adds some of the bin's rows to the sums before it. The sum of the bin's absolute
gradients bounds what they can add, and with it the gain. Most bins cannot reach the best cut
between bins, and are never opened.
"""

from dataclasses import replace

import numpy as np

from skensemble._engine.histogram.bins import DenseBins
from skensemble._engine.histogram.cuts import Layout, Limits, cut_gains
from skensemble._engine.histogram.words import Words
from skensemble._engine.segments import Array, gather, owners, ranges, starts_of, where

_SAFETY = 1 - 1e-6  # opens a bin whose bound falls short by no more than rounding could explain


class SortedBins:
    """For the bins that hold several values, their rows in order."""

    def __init__(self, values: Array, bins: DenseBins, layout: Layout) -> None:
        cells, n_rows = bins.cells, values.shape[1]
        columns = where(cells.is_merged)
        order = values[columns].argsort(axis=1)
        self._values = np.take_along_axis(values[columns], order, axis=1).ravel()
        self._rows = order.astype(np.int32).ravel()
        size, start = np.zeros((2, cells.n_cells), np.intp)
        for number, column in enumerate(columns):
            own = slice(cells.first[column], cells.first[column] + cells.width[column])
            size[own] = np.bincount(bins.column(column), minlength=cells.width[column])
            start[own] = starts_of(size[own]) + number * n_rows
        is_open = gather(self._values, start) < gather(self._values, start + size - 1)
        source = (cells.first[layout.column] + layout.bin)[: layout.n_cuts]
        self._size, self._start = size[source], start[source]
        self._is_open = (is_open & (size > 1))[source]
        self._is_first = np.zeros(layout.n_cuts, bool)
        self._is_first[layout.starts], self._firsts = True, layout.starts

    def promising(
        self, left: Array, totals: Array, gain: Array, magnitude_unit: float
    ) -> tuple[Array, Array, Array]:
        """Return the nodes and cells where a cut could gain `gain`, and the sums before them."""
        g, h, count, magnitude = left.transpose(1, 0, 2)
        total = totals[:, 1, None]
        mean = totals[:, 0, None] / total
        drift = h * mean
        excess, balance = g - drift, h * (total - h)
        travel = magnitude * magnitude_unit
        travel += np.abs(drift, out=drift)
        # Twice the furthest that the excess can get within a bin, on the way from edge to edge.
        reach = np.abs(excess[:, 1:] + excess[:, :-1])
        reach += travel[:, 1:]
        reach -= travel[:, :-1]
        reach *= reach
        needed = np.minimum(balance[:, 1:], balance[:, :-1])
        needed *= 4 * _SAFETY * gain[:, None] / total
        could_win = np.ones(g.shape, bool)
        np.greater_equal(reach, needed, out=could_win[:, 1:])
        could_win &= self._is_open
        could_win[:, 1:] &= count[:, 1:] != count[:, :-1]
        # A column's first bin has no balance before it, and so no bound.
        could_win[:, self._firsts] = self._is_open[self._firsts] & (count[:, self._firsts] > 1)
        node, cell = np.divmod(where(could_win), could_win.shape[1])
        return node, cell, left[node, :, cell - 1] * ~self._is_first[cell, None]

    def search(
        self,
        opened: tuple[Array, Array, Array],
        words: Words,
        labels: Array,
        identity: Array,
        totals: Array,
        limits: Limits,
    ) -> tuple[Array, Array, Array, Array, Array]:
        """Return the node, cell, gain, left sums and last value of each cut inside `opened` bins.

        `identity` holds each node's tree and label, and `labels` (trees, rows) those of the rows.
        """
        node, cell, before = opened
        size, n_rows = self._size[cell], labels.shape[1]
        place = ranges(self._start[cell], size)
        tree, label = identity[:, node]
        row = gather(self._rows, place) + (tree * n_rows).repeat(size)
        members = where(gather(labels, row) == label.repeat(size))
        owner, row = gather(owners(size), members), gather(row, members)
        value = gather(self._values, gather(place, members))
        n_words = words.words.shape[1]
        row += gather(tree * ((n_words - 1) * n_rows), owner)
        running = np.zeros((n_words, len(row) + 1), np.int64)
        gather(words.words, row + np.arange(n_words)[:, None] * n_rows).cumsum(
            1, out=running[:, 1:]
        )
        cuts = where((value[1:] != value[:-1]) & (owner[1:] == owner[:-1]))
        first = starts_of(np.bincount(owner))
        owner = gather(owner, cuts)
        inside = gather(running, cuts + 1, axis=1) - gather(running, gather(first, owner), axis=1)
        left = words.unpack(inside) + gather(before.T, owner, axis=1)
        node = gather(node, owner)
        if limits.min_hessian is not None:
            limits = replace(limits, min_hessian=gather(limits.min_hessian, node))
        gain = cut_gains(left.T[..., None], gather(totals.T, node, axis=1).T, limits, node)
        return node, gather(cell, owner), gain[:, 0], left.T, gather(value, cuts)
