"""Hold the binned data both ways: by column to divide nodes, and by row to sum them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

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
    if isinstance(rows, range):
        return per_row[rows.start : rows.stop]
    return per_row.take(rows, 0, None, "wrap")


def joined(parts: list[Rows]) -> Rows:
    """Return the rows of several nodes, one node after another."""
    if len(parts) == 1:
        return parts[0]
    is_root = isinstance(parts[0], range)  # roots come only with each other
    return np.tile(np.arange(len(parts[0])), len(parts)) if is_root else np.concatenate(parts)


class DenseBins:
    """Where it narrows the rows a good deal, they list only cells outside the usual bins."""

    def __init__(self, cells: Cells, bins: Array) -> None:
        self.cells, self._by_column, self.n_rows = cells, bins, bins.shape[1]
        n_columns, n_rows = bins.shape
        usual, is_unusual = usual_codes(bins)
        usual = usual[:, None]
        parts = [slice(start, start + 4096) for start in range(0, n_rows, 4096)]
        width = n_columns
        if is_unusual.sum(axis=0).max() <= _WORTH_SKIPPING * n_columns:
            width = max(int((bins[:, rows] != usual).sum(axis=0).max()) for rows in parts)
        self.skipped = cells.first + usual[:, 0] if width < _WORTH_SKIPPING * n_columns else None
        width = n_columns if self.skipped is None else width
        self._holds_cells = self.skipped is not None or bins.size <= _CELLS_KEPT
        dtype = bins.dtype
        if self._holds_cells:
            dtype = (
                np.dtype(np.int32) if n_rows * width <= _CELLS_KEPT else narrowest(cells.n_cells)
            )
        self._by_row = np.empty((n_rows, width), dtype)
        for rows in parts:
            own = bins[:, rows].T
            if self._holds_cells:
                own = own + cells.first.astype(dtype)
            if self.skipped is None:
                self._by_row[rows] = own
                continue
            is_listed = own != self.skipped
            self._by_row[rows] = self.skipped[:width]  # padding, whose sums are thrown away
            self._by_row[rows][np.arange(width) < is_listed.sum(axis=1)[:, None]] = own[is_listed]
        self.entries_a_row, self._pattern = float(width), (np.zeros(0, np.int32),) * 2

    def column(self, column: int) -> Array:
        bins: Array = self._by_column[column]
        return bins

    def entries(self, rows: Rows, width: int) -> tuple[Array, Array]:
        """Return the `indices` and `indptr` of the rows' one-hot matrix, padded to `width`."""
        cells = of_rows(self._by_row, rows).astype(np.int32, copy=False).ravel()
        edges, firsts = self._pattern
        if len(edges) <= width:
            edges = np.arange(width + 1, dtype=np.int32) * self._by_row.shape[1]
            firsts = np.tile(self.cells.first.astype(np.int32), 0 if self._holds_cells else width)
            self._pattern = edges, firsts
        if not self._holds_cells:
            cells += firsts[: len(cells)]
        return cells, np.minimum(edges[: width + 1], len(cells))


class SparseBins:
    """Stores only the entries outside each column's bin of zero."""

    def __init__(self, cells: Cells, bins: sparse.csc_array, zero_bin: Array) -> None:
        self.cells, self._by_column, self._zero_bin = cells, bins, zero_bin
        self.n_rows, self.entries_a_row = bins.shape[0], bins.nnz / bins.shape[0]
        self.skipped: Array | None = cells.first + zero_bin
        by_row = bins.tocsr()
        self._cells = (by_row.data + cells.first[by_row.indices]).astype(np.int32)
        self._first, self._count = by_row.indptr.astype(np.intp), np.diff(by_row.indptr)

    def column(self, column: int) -> Array:
        stored = self._by_column
        bins = np.full(stored.shape[0], self._zero_bin[column], stored.dtype)
        entries = slice(*stored.indptr[column : column + 2])
        bins[stored.indices[entries]] = stored.data[entries]
        return bins

    def entries(self, rows: Rows, width: int) -> tuple[Array, Array]:
        count = of_rows(self._count, rows)
        if isinstance(rows, range):
            cells = self._cells[self._first[rows.start] : self._first[rows.stop]]
        else:
            cells = gather(self._cells, ranges(gather(self._first, rows), count))
        edges = np.full(width + 1, len(cells), np.int32)
        edges[: len(rows)] = starts_of(count)
        return cells, edges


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
