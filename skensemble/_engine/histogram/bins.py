"""Hold the binned data both ways: by column to divide nodes, and by row to sum them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, gather, narrowest, ranges, starts_of
from skensemble._engine.core.task import Matrix
from skensemble._engine.core.threads import Threads
from skensemble._engine.encoding.binning import Binner, Cells, bin_dense, bin_sparse
from skensemble._engine.encoding.columns import is_sparse
from skensemble._engine.encoding.ranking import usual_codes
from skensemble._engine.reuse import reused

_WORTH_SKIPPING = 0.7  # the width of the rows without their usual bins, as a share
_CELLS_KEPT = 1 << 20  # as int32, ready for the product; more are narrowed to stay in cache

Rows = Array | range


def of_rows(per_row: Array, rows: Rows) -> Array:
    if type(rows) is range:
        return per_row[rows.start : rows.stop]
    return per_row.take(rows, 0, None, "wrap")


class DenseBins:
    """Where it narrows the rows a good deal, they list only cells outside the usual bins.

    The first column always lists its cell, so that it adds up to the total.
    """

    def __init__(self, cells: Cells, bins: Array) -> None:
        self.cells, self._by_column, self.n_rows = cells, bins, bins.shape[1]
        parts = [slice(start, start + 4096) for start in range(0, self.n_rows, 4096)]
        self.skipped, width = _skipped_cells(cells, bins, parts)
        dtype = bins.dtype
        if self.n_rows * width <= _CELLS_KEPT:
            dtype = np.dtype(np.int32)
        elif len(self.skipped):
            dtype = narrowest(cells.n_cells)
        self._holds_cells = dtype != bins.dtype or len(self.skipped) > 0
        self._by_row = np.zeros((self.n_rows, _padded(width, dtype)), dtype)
        for rows in parts:
            own, out = bins[:, rows].T, self._by_row[rows, :width]
            if self._holds_cells:
                own = own + cells.first.astype(dtype)
            if len(self.skipped):
                is_listed = own != np.append(-1, self.skipped)
                out[:] = self.skipped[:width]  # padding, whose sums are thrown away
                out[np.arange(width) < is_listed.sum(axis=1)[:, None]] = own[is_listed]
            else:
                out[:] = own
        self.entries_a_row = width
        self._firsts = self._edges = np.zeros(0, np.int32)  # both grow on demand

    def column(self, column: int) -> Array:
        bins: Array = self._by_column[column]
        return bins

    def entries(self, rows: Rows) -> tuple[Array, Any]:
        """Return the cells of the rows, one row after another, and how many each row has."""
        listed, width = of_rows(self._by_row, rows), self.entries_a_row
        if listed.dtype.kind == "i":
            return listed.ravel(), width
        cells = listed[:, :width].astype(np.int32).ravel()
        if not self._holds_cells:
            if len(self._firsts) < len(cells):
                self._firsts = np.tile(self.cells.first.astype(np.int32), len(rows))
            cells += self._firsts[: len(cells)]
        return cells, width

    def edges(self, counts: Any, n_rows: int, width: int) -> Array:
        """Return the `indptr` of the one-hot matrix of some rows, padded to `width` of them."""
        if len(self._edges) <= width:
            self._edges = np.arange(width + 1, dtype=np.int32) * counts
        edges = self._edges[: width + 1]
        return edges if n_rows == width else np.minimum(edges, n_rows * counts)


def _skipped_cells(cells: Cells, bins: Array, parts: list[slice]) -> tuple[Array, int]:
    """Return the usual cell of each column but the first, if worth skipping, and a row's width."""
    usual, is_unusual = usual_codes(bins[1:])
    most = _WORTH_SKIPPING * len(bins) - 1
    if is_unusual.sum(axis=0).max() < most:
        width = max(int((bins[1:, rows] != usual[:, None]).sum(axis=0).max()) for rows in parts)
        if width < most:
            return cells.first[1:] + usual, width + 1
    return cells.first[:0], len(bins)


def _padded(width: int, dtype: np.dtype[Any]) -> int:
    """Out of cache, NumPy gathers rows of 8, 16 or 32 bytes up to three times as fast as others."""
    is_short = dtype.itemsize < 4 and 0 < width * dtype.itemsize < 32
    return 1 << (width - 1).bit_length() if is_short else width


class SparseBins:
    """Stores only the entries outside each column's bin of zero, and all of the first column."""

    def __init__(self, cells: Cells, bins: scipy.sparse.csc_array, zero_bin: Array) -> None:
        self.cells, self._by_column, self._zero_bin = cells, bins, zero_bin
        self.n_rows, self.skipped = bins.shape[0], (cells.first + zero_bin)[1:]
        by_row = bins[:, 1:].tocsr()
        self._cells = (by_row.data + cells.first[1:][by_row.indices]).astype(np.int32)
        if len(zero_bin):
            self._cells = np.insert(self._cells, by_row.indptr[:-1], self.column(0))
        self._first = by_row.indptr + np.arange(self.n_rows + 1)
        self._count, self.entries_a_row = np.diff(self._first), len(self._cells) / self.n_rows

    def column(self, column: int) -> Array:
        stored = self._by_column
        bins = np.full(stored.shape[0], self._zero_bin[column], stored.dtype)
        entries = slice(*stored.indptr[column : column + 2])
        bins[stored.indices[entries]] = stored.data[entries]
        return bins

    def entries(self, rows: Rows) -> tuple[Array, Any]:
        counts = of_rows(self._count, rows)
        if isinstance(rows, range):
            return self._cells[self._first[rows.start] : self._first[rows.stop]], counts
        return gather(self._cells, ranges(gather(self._first, rows), counts)), counts

    def edges(self, counts: Any, n_rows: int, width: int) -> Array:
        edges = np.full(width + 1, counts.sum(), np.int32)
        edges[:n_rows] = starts_of(counts)
        return edges


Bins = DenseBins | SparseBins


def bin_columns(
    X: Matrix, n_levels: Array, max_bins: int, min_rows: int, weight: Array | None, threads: Threads
) -> tuple[Cells, Callable[[slice], Bins]]:
    """Bin `X`. Return the cells, and a function that gives the bins of a stretch of its rows."""
    bin_all = partial(_bin_columns, threads)
    return reused(bin_all, X, np.asarray(n_levels) > 0, max_bins, min_rows, weight, key=bin_columns)


def _bin_columns(
    threads: Threads, X: Matrix, is_categorical: Array, max_bins: int, min_rows: int, weight: Any
) -> tuple[Cells, Callable[[slice], Bins]]:
    binner = Binner(is_categorical, max_bins, min_rows)
    if is_sparse(X):
        cells, stored, zero_bin = bin_sparse(X, binner, weight)
        return cells, lambda rows: SparseBins(cells, stored[rows], zero_bin)
    cells, bins = bin_dense(X, binner, weight, threads)
    return cells, lambda rows: DenseBins(cells, bins[:, rows])
