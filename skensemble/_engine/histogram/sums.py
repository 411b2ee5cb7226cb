"""Sum the words of nodes' rows into their histograms.

A matrix with one column a row and a one in each of the row's cells, times the vector of words, is
the histogram of all features at once. Small nodes share a product, each with cells of its own, and
large ones take several. SciPy's product releases the GIL.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np
from scipy import sparse

from skensemble._engine.core.segments import Array, gather
from skensemble._engine.histogram.bins import Bins, Rows, joined, of_rows
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.totals import reduce_segments
from skensemble._engine.histogram.words import WordFormat

# The entries and the cells of one product stay in cache.
_ENTRIES_AT_ONCE, _CELLS_AT_ONCE = 1 << 18, 1 << 15
_SHARED_ENTRIES = 1 << 16  # a larger node loses more by sharing a product than the calls cost

NodeRows = tuple[list[Array], Rows]  # the words of a node's tree, and the node's rows


class Summer:
    def __init__(self, bins: Bins, layout: Layout) -> None:
        self._bins, self._layout = bins, layout
        # Refilling a matrix costs a tenth of making one, so they are kept by their shape.
        self._matrices: dict[tuple[int, int], sparse.csc_array] = {}
        self._ones = np.ones(0, np.int64)
        n_cells, entries_a_row = bins.cells.n_cells, max(bins.entries_a_row, 1)
        self._most_rows = max(64, int(max(_ENTRIES_AT_ONCE, 32 * n_cells) / entries_a_row))
        self._most_nodes = _CELLS_AT_ONCE // max(n_cells, 1)
        self._shared_rows = int(_SHARED_ENTRIES / entries_a_row)

    def histograms(self, word_format: WordFormat, nodes: Sequence[NodeRows]) -> Array:
        """Return the (fields, nodes, cells) sums; see `Layout`."""
        shape = len(word_format.fields), len(nodes), self._layout.n_cells
        histograms: Array = np.empty(shape, word_format.dtype)
        if not histograms.size:
            return histograms
        most_rows = min(word_format.max_rows, self._most_rows)
        for group in self._groups([len(rows) for _, rows in nodes], most_rows):
            (words, rows), own = nodes[group.start], histograms[:, group]
            if len(rows) <= most_rows:
                word_format.unpack(self._sum(nodes[group]), own)
                continue
            step = ceil(len(rows) / ceil(len(rows) / most_rows))
            word_format.unpack(self._sum([(words, rows[:step])]), own)
            for start in range(step, len(rows), step):
                own += word_format.unpack(self._sum([(words, rows[start : start + step])]))
        return histograms

    def _groups(self, sizes: list[int], most_rows: int) -> list[slice]:
        """Return the stretches of nodes that share a product."""
        groups, first, n_rows, small = [], 0, 0, min(self._shared_rows, most_rows)
        for node, size in enumerate(sizes):
            n_rows += size if size <= small else self._most_rows + 1
            if node and (n_rows > self._most_rows or node - first >= self._most_nodes):
                groups.append(slice(first, node))
                first, n_rows = node, size if size <= small else self._most_rows + 1
        return [*groups, slice(first, len(sizes))]

    def _sum(self, nodes: Sequence[NodeRows]) -> list[Array]:
        """Return each word's (nodes, cells) sums. No node has rows enough to overflow them."""
        cells, layout, skipped = self._bins.cells, self._layout, self._bins.skipped
        sizes = np.array([len(rows) for _, rows in nodes])
        rows = joined([rows for _, rows in nodes])
        matrix = self._matrix(rows, sizes)
        vector, by_word = np.empty(matrix.shape[1], np.int64), []
        for word in range(len(nodes[0][0])):
            own = vector[: len(rows)]
            np.concatenate([of_rows(words[word], some) for words, some in nodes], out=own)
            sums = (matrix @ vector).reshape(-1, cells.n_cells)[: len(nodes)]
            if skipped is None:
                total = np.add.reduce(sums[:, : cells.width.item(0)], 1, keepdims=True)
            else:  # those cells get what the others leave of the total
                total = reduce_segments(np.add, own, sizes)[:, None]
                sums[:, skipped] += total - np.add.reduceat(sums, cells.first, 1)
            if layout.source is not None:
                sums = gather(sums, layout.source, 1)
            # As in `segment_cumsum`, with the same total for every column.
            sums[:, layout.restarts] -= total
            cuts = sums[:, : layout.n_cuts]
            np.add.accumulate(cuts, 1, out=cuts)
            by_word.append(sums)
        return by_word

    def _matrix(self, rows: Rows, sizes: Array) -> sparse.csc_array:
        """Return the one-hot matrix of some nodes' rows, padded to powers of two."""
        n_cells = self._bins.cells.n_cells
        shape = n_cells << (len(sizes) - 1).bit_length(), 1 << max(9, (len(rows) - 1).bit_length())
        if shape not in self._matrices:
            self._matrices[shape] = sparse.csc_array(shape, dtype=np.int64)
        matrix = self._matrices[shape]
        cells, edges = self._bins.entries(rows, shape[1])
        if len(sizes) > 1:
            n_entries = gather(edges, sizes.cumsum())
            n_entries[1:] -= n_entries[:-1].copy()
            cells += np.arange(0, len(sizes) * n_cells, n_cells, np.int32).repeat(n_entries)
        if len(self._ones) < len(cells):
            self._ones = np.ones(2 * len(cells), np.int64)
        matrix.indptr, matrix.indices, matrix.data = edges, cells, self._ones[: len(cells)]
        return matrix
