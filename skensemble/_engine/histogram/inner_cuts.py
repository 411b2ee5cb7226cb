"""Make a histogram search exact, by sorting out the few bins that could hide a better cut.

A cut inside a bin adds some of the bin's rows to the sums before it. The sum of the bin's absolute
gradients bounds what they can add, and with it the gain. Most bins cannot reach the best cut
between bins, and are never opened.
"""

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, owners, ranges, starts_of
from skensemble._engine.encoding.ranking import sorted_rows
from skensemble._engine.histogram.bins import DenseBins
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.words import Packing

_SAFETY = 1 - 1e-6  # opens a bin whose bound falls short by no more than rounding could explain


class SortedBins:
    """For the bins that hold several values, their rows in order."""

    def __init__(self, values: Array, bins: DenseBins, layout: Layout) -> None:
        cells, n_rows = bins.cells, values.shape[1]
        columns = flatnonzero(cells.is_merged)
        self._rows = np.empty((len(columns), n_rows), np.int32)
        self._values = np.ascontiguousarray(values)
        size, start = np.zeros((2, cells.n_cells), np.intp)
        is_open = np.zeros(cells.n_cells, bool)
        for number, column in enumerate(columns):
            present = np.fmin(values[column : column + 1], np.inf)  # missing values come last
            self._rows[number], ordered = sorted_rows(present)
            own = slice(cells.first[column], cells.first[column] + cells.width[column])
            size[own] = np.bincount(bins.column(column), minlength=cells.width[column])
            first = starts_of(size[own])
            is_open[own] = gather(ordered, first) < gather(ordered, first + size[own] - 1)
            start[own] = first + number * n_rows
        source = (cells.first[layout.column] + layout.bin)[: layout.n_cuts]
        self._size, self._start = size[source], start[source]
        self._is_open, self._first_value = (is_open & (size > 1))[source], layout.column * n_rows
        self._is_first = np.zeros(layout.n_cuts, bool)
        self._is_first[layout.starts], self._firsts = True, layout.starts

    def promising(self, histograms: Array, totals: Array, gain: Array, packing: Packing) -> Array:
        """Return the flat places of the (nodes, cells) inside which a cut could reach `gain`."""
        g, h, magnitude, count = histograms[:, :, : len(self._size)]
        drift = h * (totals[0] / totals[1])
        excess, balance = g - drift, totals[1] - h
        balance *= h
        travel = magnitude * 2.0**packing.dropped_bits
        travel += np.abs(drift, out=drift)
        # Twice the furthest that the excess can get within a bin, on the way from edge to edge.
        reach = np.abs(excess[:, 1:] + excess[:, :-1])
        reach += travel[:, 1:]
        reach -= travel[:, :-1]
        reach *= reach
        needed = np.minimum(balance[:, 1:], balance[:, :-1])
        needed *= 4 * _SAFETY * gain[:, None] / totals[1]
        could_win = np.empty(g.shape, bool)
        np.greater_equal(reach, needed, out=could_win[:, 1:])
        could_win[:, 1:] &= count[:, 1:] != count[:, :-1]
        # A column's first bin has no balance before it, and so no bound.
        could_win[:, self._firsts] = count[:, self._firsts] > 1
        could_win &= self._is_open
        return flatnonzero(could_win)

    def cuts_inside(
        self,
        opened: Array,
        histograms: Array,
        packing: Packing,
        words: list[Array],
        label_of_row: Array,
        label_of_node: Array,
    ) -> tuple[Array, Array, Array, Array]:
        """Return the node, cell, left sums and last value of each cut inside the `opened` bins."""
        node, cell = np.divmod(opened, len(self._size))
        size = gather(self._size, cell)
        row = gather(self._rows, ranges(gather(self._start, cell), size))
        members = flatnonzero(gather(label_of_row, row) == gather(label_of_node, node).repeat(size))
        owner, row = gather(owners(size), members), gather(row, members).astype(np.intp)
        value = gather(self._values, row + gather(gather(self._first_value, cell), owner))
        cuts = flatnonzero((value[1:] != value[:-1]) & (owner[1:] == owner[:-1]))
        first, owner = starts_of(np.bincount(owner)), gather(owner, cuts)
        running = np.zeros((len(words), len(row) + 1), np.int64)
        for sums, word in zip(running, words, strict=True):
            np.add.accumulate(gather(word, row), out=sums[1:])
        inside = gather(running, cuts + 1, 1) - gather(running, gather(first, owner), 1)
        before = histograms[:, node, cell - 1] * ~gather(self._is_first, cell)
        left = packing.format.unpack(inside) + gather(before, owner, 1)
        return gather(node, owner), gather(cell, owner), left, gather(value, cuts)
