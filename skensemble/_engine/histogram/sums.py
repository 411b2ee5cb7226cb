"""Sum the words of nodes' rows into their histograms.

A matrix with one column a row and a one in each of the row's cells, times the vector of words, is
the histogram of all features at once. That product releases the GIL and is the quickest for many
rows. Few rows would not repay setting it up, and are added to their cells directly.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from skensemble._engine.core.segments import Array, gather
from skensemble._engine.histogram.bins import Bins, Rows, of_rows, pieces
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.words import WordFormat

# The entries of one product, and the cells of the nodes that are unpacked together, stay in cache.
_ENTRIES_AT_ONCE, _CELLS_AT_ONCE = 1 << 17, 1 << 15
_PRODUCT_FROM = 20_000  # entries, beyond one for each cell

NodeRows = tuple[list[Array], Rows]  # the words of a node's tree, and the node's rows


class Summer:
    def __init__(self, bins: Bins, layout: Layout) -> None:
        self._bins, self._layout, self._n_cells = bins, layout, bins.cells.n_cells
        # Refilling a matrix costs a tenth of making one, so they are kept by their columns.
        self._matrices: dict[int, tuple[sparse.csc_array, Array]] = {}
        self._ones = np.ones(0, np.int64)
        a_row = max(bins.entries_a_row, 1)
        self._most_rows = max(64, int(max(_ENTRIES_AT_ONCE, 32 * self._n_cells) / a_row))
        self._few_rows = int((_PRODUCT_FROM + self._n_cells) / a_row)
        self._most_nodes = max(1, _CELLS_AT_ONCE // max(self._n_cells, 1))
        self._places: dict[int, tuple[Array, Array, Array]] = {}

    def histograms(self, word_format: WordFormat, nodes: Sequence[NodeRows]) -> Array:
        """Return the (fields, nodes, cells) sums; see `Layout`."""
        n_nodes, most = len(nodes), self._most_nodes
        shape = len(word_format.fields), n_nodes, self._layout.n_cells
        histograms: Array = np.empty(shape, word_format.dtype)
        if n_nodes <= most:
            return self._sum(word_format, nodes, histograms) if self._n_cells else histograms
        for first in range(0, n_nodes, most):
            self._sum(word_format, nodes[first : first + most], histograms[:, first : first + most])
        return histograms

    def _sum(self, word_format: WordFormat, nodes: Sequence[NodeRows], out: Array) -> Array:
        """Sum a few nodes. The rows that would overflow a node's words are added afterwards."""
        sums = np.zeros((len(nodes[0][0]), len(nodes), self._n_cells), np.int64)
        most, beyond = word_format.max_rows, []
        for at, (words, rows) in enumerate(nodes):
            if len(rows) > most:
                beyond.append((at, words, rows[most:]))
                rows = rows[:most]
            self._add(sums, at, words, rows)
        word_format.unpack(self._arranged(sums), out)
        for at, words, rows in beyond:
            out[:, at, None] += self._sum_in_pieces(word_format, words, rows)
        return out

    def _sum_in_pieces(self, word_format: WordFormat, words: list[Array], rows: Rows) -> Array:
        fields = np.zeros((len(word_format.fields), 1, self._n_cells), word_format.dtype)
        for piece in pieces(rows, word_format.max_rows):
            sums = np.zeros((len(words), 1, self._n_cells), np.int64)
            self._add(sums, 0, words, piece)
            fields += word_format.unpack(sums)
        return self._arranged(fields)

    def _add(self, sums: Array, at: int, words: list[Array], rows: Rows) -> None:
        """Add the words of some rows to one node of some (words, nodes, cells) sums."""
        if len(rows) > self._few_rows:
            for piece in pieces(rows, self._most_rows):
                self._add_product(sums[:, at], words, piece)
            return
        cells, counts = self._bins.entries(rows)
        for number, word in enumerate(words):
            np.add.at(sums[number, at], cells, of_rows(word, rows).repeat(counts))

    def _add_product(self, sums: Array, words: list[Array], rows: Rows) -> None:
        width = 1 << (len(rows) - 1).bit_length()  # the matrix is padded with empty columns
        if width not in self._matrices:
            matrix = sparse.csc_array((self._n_cells, width), dtype=np.int64)
            self._matrices[width] = matrix, np.zeros(width, np.int64)
        matrix, vector = self._matrices[width]
        cells, counts = self._bins.entries(rows)
        if len(self._ones) < len(cells):
            self._ones = np.ones(2 * len(cells), np.int64)
        matrix.indptr, matrix.indices = self._bins.edges(counts, len(rows), width), cells
        matrix.data = self._ones[: len(cells)]
        for word_sums, word in zip(sums, words, strict=True):
            vector[: len(rows)] = of_rows(word, rows)
            word_sums += matrix @ vector

    def _arranged(self, sums: Array) -> Array:
        """Turn the sums in each cell, on the last axis, into those of the `Layout`."""
        layout, flat = self._layout, sums.ravel()
        firsts, skipped, restarts = self._flat_places(len(flat) // self._n_cells)
        total = np.add.reduce(sums[..., : layout.widths.item(0)], -1, sums.dtype)
        if len(skipped):  # those cells get what the others leave of the total
            of_columns = np.add.reduceat(flat, firsts, dtype=sums.dtype).reshape(total.size, -1)
            flat[skipped] += (total.reshape(-1, 1) - of_columns[:, 1:]).ravel()
        if layout.source is not None:
            sums = gather(sums, layout.source, -1)
        # As in `segment_cumsum`, with the same total for every column.
        sums.ravel()[restarts] -= total.repeat(len(layout.restarts))
        cuts = sums[..., : layout.n_cuts]
        np.add.accumulate(cuts, -1, cuts.dtype, cuts)
        return sums

    def _flat_places(self, n_sums: int) -> tuple[Array, Array, Array]:
        """Return where columns begin, their skipped cells and their restarts, in flattened sums."""
        if n_sums not in self._places:
            layout, bins, each = self._layout, self._bins, np.arange(n_sums)[:, None]
            self._places[n_sums] = (
                (each * self._n_cells + bins.cells.first).ravel(),
                (each * self._n_cells + bins.skipped).ravel(),
                (each * layout.n_cells + layout.restarts).ravel(),
            )
        return self._places[n_sums]
