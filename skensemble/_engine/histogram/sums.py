"""Sum the words of a node's rows into its histogram.

A matrix with one column a row and a one in each of the row's cells, times the vector of words, is
the histogram of all features at once. SciPy's product releases the GIL.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy import sparse

from skensemble._engine.core.segments import Array, gather
from skensemble._engine.histogram.bins import DenseBins, Rows, SparseBins, of_rows
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.words import Words

_ENTRIES_AT_ONCE = 1 << 18  # the cells and the ones of one product stay in cache
_WORTH_A_THREAD = 1 << 18  # entries


class _Matrices(threading.local):
    """Each thread's matrices, by their width. Refilling one costs a tenth of making one."""

    def __init__(self) -> None:
        self.by_width: dict[int, tuple[sparse.csc_array, Array]] = {}
        self.ones = np.ones(0, np.int64)


class Summer:
    def __init__(self, bins: DenseBins | SparseBins, layout: Layout, n_threads: int) -> None:
        self._bins, self._layout, self._matrices = bins, layout, _Matrices()
        self._n_threads = n_threads
        self._pool = ThreadPoolExecutor(n_threads - 1) if n_threads > 1 else None
        entries = max(_ENTRIES_AT_ONCE, 32 * bins.cells.n_cells)
        self._rows_a_product = max(64, int(entries / max(bins.entries_a_row, 1)))

    def histogram(self, words: Words, rows: Rows) -> Array:
        """Return the (fields, cells) sums of some rows; see `Layout`."""
        n_entries = len(rows) * self._bins.entries_a_row
        if self._pool is None or n_entries < 2 * _WORTH_A_THREAD:
            return self._sum(words, rows)
        n_shares = min(self._n_threads, int(n_entries // _WORTH_A_THREAD), len(rows))
        own, *shares = _pieces(rows, n_shares)
        others = [self._pool.submit(self._sum, words, share) for share in shares]
        histogram = self._sum(words, own)
        for other in others:
            histogram += other.result()
        return histogram

    def _sum(self, words: Words, rows: Rows) -> Array:
        n_pieces = -(-len(rows) // min(words.max_rows, self._rows_a_product))
        if n_pieces == 1:
            return self._sum_piece(words, rows)
        first, *others = _pieces(rows, n_pieces)
        histogram = self._sum_piece(words, first)
        for piece in others:
            histogram += self._sum_piece(words, piece)
        return histogram

    def _sum_piece(self, words: Words, rows: Rows) -> Array:
        """Sum rows that are too few to overflow the words."""
        cells, layout, skipped = self._bins.cells, self._layout, self._bins.skipped
        matrix, vector = self._matrix(rows)
        own, by_word = vector[: len(rows)], []
        for word in words.words:
            own[:] = of_rows(word, rows)
            sums = matrix @ vector
            if skipped is None:
                total = np.add.reduce(sums[: cells.width.item(0)])
            else:  # those cells get what the others leave of the total
                total = np.add.reduce(own)
                sums[skipped] += total - np.add.reduceat(sums, cells.first)
            if layout.source is not None:
                sums = gather(sums, layout.source)
            # As in `segment_cumsum`, with the same total for every column.
            sums[layout.restarts] -= total
            cuts = sums[: layout.n_cuts]
            np.add.accumulate(cuts, out=cuts)
            by_word.append(sums)
        return words.unpack(by_word)

    def _matrix(self, rows: Rows) -> tuple[sparse.csc_array, Array]:
        """Return the one-hot matrix of some rows, padded with empty columns, and its vector."""
        own, width = self._matrices, 1 << max(7, (len(rows) - 1).bit_length())
        if width not in own.by_width:
            matrix = sparse.csc_array((self._bins.cells.n_cells, width), dtype=np.int64)
            own.by_width[width] = matrix, np.zeros(width, np.int64)
        matrix, vector = own.by_width[width]
        cells, matrix.indptr = self._bins.entries(rows, width)
        if len(own.ones) < len(cells):
            own.ones = np.ones(2 * len(cells), np.int64)
        matrix.indices, matrix.data = cells, own.ones[: len(cells)]
        return matrix, vector


def _pieces(rows: Rows, n_pieces: int) -> list[Rows]:
    edges = [len(rows) * piece // n_pieces for piece in range(n_pieces + 1)]
    return [rows[start:stop] for start, stop in pairwise(edges)]
