"""Sum the words of nodes' rows into their histograms.

A matrix with one column a row and a one in each of the row's cells, times the vector of words, is
the histogram of all features at once. That product releases the GIL and is the quickest for many
rows. Few rows would not repay setting it up, and are added to their cells directly.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, gather
from skensemble._engine.histogram.bins import Bins, Rows, of_rows
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.words import WordFormat

# The entries of one product, and the cells of the nodes that are unpacked together, stay in cache.
_ENTRIES_AT_ONCE, _CELLS_AT_ONCE = 1 << 17, 1 << 15
_PRODUCT_FROM = 20_000  # entries, beyond one for each cell

NodeRows = tuple[list[Array], Rows]  # the words of a node's tree, and the node's rows


class Summer:
    def __init__(self, bins: Bins, layout: Layout) -> None:
        self._bins, self._layout, self._n_cells = bins, layout, bins.cells.n_cells
        # Refilling a matrix costs a tenth of making one, so they are kept by their width.
        self._matrices: dict[int, scipy.sparse.csc_array] = {}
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
        """Sum a few nodes. Those that would overflow the words are summed apart."""
        sums, large = np.zeros((len(nodes[0][0]), len(nodes), self._n_cells), np.int64), []
        for at, (words, rows) in enumerate(nodes):
            if len(rows) > word_format.max_rows:
                large.append(at)
            elif len(rows) > self._few_rows:
                for some in self._products(words, rows, self._most_rows):
                    sums[:, at] += np.add.reduce(some, 1)
            else:
                cells, counts = self._bins.entries(rows)
                for number, word in enumerate(words):
                    np.add.at(sums[number, at], cells, of_rows(word, rows).repeat(counts))
        if len(large) < len(nodes):
            word_format.unpack(self._arranged(sums), out)
        for at in large:
            out[:, at] = self._sum_large(word_format, *nodes[at])
        return out

    def _sum_large(self, word_format: WordFormat, words: list[Array], rows: Rows) -> Array:
        fields: Array = np.zeros((len(word_format.fields), self._n_cells), word_format.dtype)
        for some in self._products(words, rows, min(word_format.max_rows, self._most_rows)):
            fields += np.add.reduce(word_format.unpack(some), 1, fields.dtype)
        return self._arranged(fields)

    def _products(self, words: list[Array], rows: Rows, a_piece: int) -> Iterator[Array]:
        """Yield the (words, pieces, cells) sums of a few pieces of the rows at a time.

        Threads wait for the GIL between calls, so each piece takes as few as it can.
        """
        at_once = 2 * self._most_nodes * a_piece
        for start in range(0, len(rows), at_once):
            some = rows[start : start + at_once]
            sums: list[list[Array]] = [[] for _ in words]
            vectors = np.empty((len(words), len(some) + a_piece), np.int64)
            for number, word in enumerate(words):
                vectors[number, : len(some)] = of_rows(word, some)
            for first in range(0, len(some), a_piece):
                matrix = self._matrix(some[first : first + a_piece], a_piece)
                for number, own in enumerate(sums):
                    own.append(matrix @ vectors[number, first : first + matrix.shape[1]])
            yield np.array(sums)

    def _matrix(self, rows: Rows, most: int) -> scipy.sparse.csc_array:
        """Return the one-hot matrix of up to `most` rows, perhaps padded with empty columns."""
        width = min(most, 1 << (len(rows) - 1).bit_length())
        if width not in self._matrices:
            self._matrices[width] = scipy.sparse.csc_array((self._n_cells, width), dtype=np.int64)
        matrix, (cells, counts) = self._matrices[width], self._bins.entries(rows)
        if len(self._ones) < len(cells):
            self._ones = np.ones(2 * len(cells), np.int64)
        matrix.indptr = self._bins.edges(counts, len(rows), width)
        matrix.indices, matrix.data = cells, self._ones[: len(cells)]
        return matrix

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
        np.add.accumulate(cuts, -1, cuts.dtype, out=cuts)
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
