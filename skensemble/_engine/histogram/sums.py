"""Sum the words of a node's rows into its histogram.

A matrix with one column a row and a one in each of the row's cells, times the vector of words, is
the histogram of all features at once. SciPy's product releases the GIL.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from skensemble._engine.histogram.bins import DenseBins, SparseBins
from skensemble._engine.histogram.cuts import Layout
from skensemble._engine.histogram.words import Words
from skensemble._engine.segments import Array, gather

Rows = Array | range
_ENTRIES_AT_ONCE = 1 << 16  # the cells and the ones of one product stay in cache
_CELLS_AT_ONCE = 1 << 15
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
        entries = max(_ENTRIES_AT_ONCE, 16 * bins.cells.n_cells)
        self._rows_a_product = max(64, int(entries / max(bins.entries_a_row, 1)))

    def fill(self, histograms: Array, words: Words, nodes: Sequence[tuple[int, Rows]]) -> None:
        """Write the (nodes, fields, cells) sums of nodes given as (tree, rows); see `Layout`."""
        n_shares = 1
        if self._pool is not None:
            n_entries = sum(len(rows) for _, rows in nodes) * self._bins.entries_a_row
            n_shares = min(self._n_threads, int(n_entries // _WORTH_A_THREAD))
        if n_shares <= 1 or self._pool is None:
            self._sum_share(words, nodes, histograms)
            return
        shares = [[(t, _share(rows, n, n_shares)) for t, rows in nodes] for n in range(n_shares)]
        others = [self._pool.submit(self._sum_share, words, share, None) for share in shares[1:]]
        self._sum_share(words, shares[0], histograms)
        for other in others:
            histograms += other.result()

    def _sum_share(
        self, words: Words, nodes: Sequence[tuple[int, Rows]], out: Array | None
    ) -> Array:
        most = words.max_rows
        histograms = words.unpack(self._sum(words, [(t, rows[:most]) for t, rows in nodes]), out)
        step = most * max(1, _CELLS_AT_ONCE // self._layout.n_cells)
        for number, (tree, rows) in enumerate(nodes):
            for first in range(most, len(rows), step):
                starts = range(first, min(first + step, len(rows)), most)
                more = words.unpack(
                    self._sum(words, [(tree, rows[at : at + most]) for at in starts])
                )
                histograms[number] += (
                    more.sum(axis=0, dtype=more.dtype) if len(more) > 1 else more[0]
                )
        return histograms

    def _sum(self, words: Words, nodes: Sequence[tuple[int, Rows]]) -> Array:
        """Return the packed (nodes, words, cells) sums of nodes too small to overflow them."""
        bins, layout = self._bins, self._layout
        sums = np.zeros((len(nodes), words.words.shape[1], bins.cells.n_cells), np.int64)
        totals = np.zeros(sums.shape[:2], np.int64)
        step = self._rows_a_product
        for number, (tree, rows) in enumerate(nodes):
            for first in range(0, len(rows), step):
                some = rows[first : first + step]
                index = slice(some.start, some.stop) if isinstance(some, range) else some
                matrix, vector = self._matrix(*bins.rows(index))
                for word, values in enumerate(words.words[tree]):
                    if isinstance(index, slice):
                        vector[: len(some)] = values[index]
                    else:
                        values.take(index, out=vector[: len(some)], mode="wrap")
                    sums[number, word] += matrix @ vector
                    if bins.skipped is not None:
                        totals[number, word] += vector[: len(some)].sum()
        if bins.skipped is not None:  # those cells get what the others leave of the totals
            sums[..., bins.skipped] += totals[..., None] - np.add.reduceat(
                sums, bins.cells.first, -1
            )
        else:
            totals = sums[..., : bins.cells.width[0]].sum(axis=-1)
        if layout.source is not None:
            sums = gather(sums, layout.source, axis=-1)
        if layout.n_cuts:
            # As in `segment_cumsum`, with the same total for every column.
            sums[..., layout.starts[1:]] -= totals[..., None]
            cuts = sums[..., : layout.n_cuts]
            cuts.cumsum(axis=-1, out=cuts)
        return sums

    def _matrix(self, cells: Array, ends: Array) -> tuple[sparse.csc_array, Array]:
        """Return the one-hot matrix of some rows, padded with empty columns, and its vector."""
        own, width = self._matrices, 1 << max(6, (len(ends) - 1).bit_length())
        if width not in own.by_width:
            matrix = sparse.csc_array((self._bins.cells.n_cells, width), dtype=np.int64)
            own.by_width[width] = matrix, np.zeros(width, np.int64)
        if len(own.ones) < len(cells):
            own.ones = np.ones(2 * len(cells), np.int64)
        matrix, vector = own.by_width[width]
        matrix.indices, matrix.data = cells, own.ones[: len(cells)]
        matrix.indptr[1 : len(ends) + 1] = ends
        matrix.indptr[len(ends) + 1 :] = len(cells)
        return matrix, vector


def _share(rows: Rows, share: int, n_shares: int) -> Rows:
    return rows[len(rows) * share // n_shares : len(rows) * (share + 1) // n_shares]
