"""Sum the words of nodes' rows into their histograms.

A matrix with one column a row and a one in each of the row's cells, times the vector of words, is
the histogram of all features at once. Small nodes share a product, each with cells of its own, and
large ones take several. SciPy's product releases the GIL.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy import sparse

from skensemble._engine.core.segments import Array, gather
from skensemble._engine.core.threads import stretches
from skensemble._engine.histogram.bins import Bins, Rows, joined, of_rows
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.totals import reduce_segments
from skensemble._engine.histogram.words import WordFormat

# The entries and the cells of one product stay in cache.
_ENTRIES_AT_ONCE, _CELLS_AT_ONCE = 1 << 17, 1 << 15

NodeRows = tuple[list[Array], Rows]  # the words of a node's tree, and the node's rows


class Summer:
    def __init__(self, bins: Bins, layout: Layout) -> None:
        self._bins, self._layout, self._n_cells = bins, layout, bins.cells.n_cells
        # Refilling a matrix costs a tenth of making one, so they are kept by their shape.
        self._matrices: dict[tuple[int, int], tuple[sparse.csc_array, Array]] = {}
        self._ones = np.ones(0, np.int64)
        entries = max(_ENTRIES_AT_ONCE, 32 * self._n_cells)
        self._most_rows = max(64, int(entries / max(bins.entries_a_row, 1)))
        self._most_nodes = max(1, _CELLS_AT_ONCE // max(self._n_cells, 1))
        self._first_cells = np.arange(self._most_nodes, dtype=np.int32) * self._n_cells

    def histograms(self, word_format: WordFormat, nodes: Sequence[NodeRows]) -> Array:
        """Return the (fields, nodes, cells) sums; see `Layout`."""
        shape = len(word_format.fields), len(nodes), self._layout.n_cells
        histograms: Array = np.empty(shape, word_format.dtype)
        first, most_rows = 0, min(word_format.max_rows, self._most_rows)
        while first < len(nodes) and self._n_cells:
            (words, rows), end = nodes[first], first + 1
            if len(rows) > most_rows:
                self._sum_large(word_format, words, rows, histograms[:, first])
            else:
                n_rows, last = len(rows), min(len(nodes), first + self._most_nodes)
                while end < last and (n_rows := n_rows + len(nodes[end][1])) <= most_rows:
                    end += 1
                own = histograms[:, first] if end == first + 1 else histograms[:, first:end]
                word_format.unpack(map(self._arrange, self._products(nodes[first:end])), own)
            first = end
        return histograms

    def _sum_large(
        self, word_format: WordFormat, words: list[Array], rows: Rows, out: Array
    ) -> None:
        """Sum one node in pieces that cannot overflow the words, each in several products."""
        for number, piece in enumerate(_pieces(rows, word_format.max_rows)):
            first, *others = _pieces(piece, self._most_rows)
            by_word = self._products([(words, first)])
            for some in others:
                for sums, more in zip(by_word, self._products([(words, some)]), strict=True):
                    sums += more
            if number:
                out += word_format.unpack(map(self._arrange, by_word))
            else:
                word_format.unpack(map(self._arrange, by_word), out)

    def _products(self, nodes: Sequence[NodeRows]) -> list[Array]:
        """Return each word's sums in each cell: a vector for one node, or else (nodes, cells)."""
        rows, n_nodes, n_cells = joined([rows for _, rows in nodes]), len(nodes), self._n_cells
        shape = n_cells << (n_nodes - 1).bit_length(), 1 << max(8, (len(rows) - 1).bit_length())
        if shape not in self._matrices:  # padded with empty rows and columns
            self._matrices[shape] = (
                sparse.csc_array(shape, dtype=np.int64),
                np.zeros(shape[1], np.int64),
            )
        matrix, vector = self._matrices[shape]
        cells, edges = self._bins.entries(rows, shape[1])
        ends = list(accumulate((len(rows) for _, rows in nodes), initial=0))
        if n_nodes > 1:
            entries = edges.take(ends)
            cells += self._first_cells[:n_nodes].repeat(entries[1:] - entries[:-1])
        if len(self._ones) < len(cells):
            self._ones = np.ones(2 * len(cells), np.int64)
        matrix.indptr, matrix.indices, matrix.data = edges, cells, self._ones[: len(cells)]
        (words, _), own, skipped, by_word = nodes[0], vector[: len(rows)], self._bins.skipped, []
        for number, word in enumerate(words):
            if words is nodes[-1][0]:  # nodes come in the order of their trees
                own[:] = of_rows(word, rows)
            else:
                np.concatenate([of_rows(each[number], some) for each, some in nodes], out=own)
            sums = matrix @ vector
            if n_nodes > 1:
                sums = sums[: n_nodes * n_cells].reshape(n_nodes, n_cells)
            if skipped is not None:  # those cells get what the others leave of the total
                total = reduce_segments(np.add, own, np.diff(ends)) if n_nodes > 1 else own.sum()
                sums.T[skipped] += total - np.add.reduceat(sums, self._bins.cells.first, -1).T
            by_word.append(sums)
        return by_word

    def _arrange(self, sums: Array) -> Array:
        """Turn the sums in each cell into those of the `Layout`."""
        layout = self._layout
        total = np.add.reduce(sums[..., : layout.widths.item(0)], -1)
        if layout.source is not None:
            sums = gather(sums, layout.source, -1)
        # As in `segment_cumsum`, with the same total for every column.
        sums.T[layout.restarts] -= total
        cuts = sums[..., : layout.n_cuts]
        np.add.accumulate(cuts, -1, out=cuts)
        return sums


def _pieces(rows: Rows, most: int) -> list[Rows]:
    return [rows[piece] for piece in stretches(len(rows), -(-len(rows) // most))]
