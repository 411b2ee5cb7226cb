"""The encodings that trees are grown on, and the choice between them.

For the exact search each value becomes its *code*: its rank among the column's distinct values.
Missing values take the code after the last. Codes make the search blind to a column's unit and
keep the resolution of float64.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, flatnonzero, narrowest, owners
from skensemble._engine.core.task import Matrix
from skensemble._engine.encoding.flags import Flags, pack_flags
from skensemble._engine.encoding.lines import Lines
from skensemble._engine.encoding.ranking import RANKED_AT_ONCE, rank_columns
from skensemble._engine.encoding.scales import Scales

# Dense input with at most this share of non-zeros is searched through its non-zeros alone.
SPARSE_DENSITY = 0.04
# A sparse matrix with more non-zeros than that is written out, if its size lies in this range.
WRITTEN_OUT = range(1 << 16, 1 << 25)
# Beside ranks, a table of raw numbers pays up to this share of categorical columns.
RAW_WITH_LEVELS = 0.4
# A table of the distinct values can be as large as the data, so large data is read again instead.
VALUES_KEPT_BELOW = 1 << 22


@dataclass(eq=False)
class Columns:
    """What all encodings know about the features."""

    n_rows: int
    n_features: int
    is_categorical: Array
    has_missing: Array  # (columns,)
    random: bool  # whether thresholds are drawn, as in extra trees, or searched for
    # (columns, rows) the numbers as they came, if thresholds can be drawn on a table of them
    raw: Array | None = field(default=None, kw_only=True)

    @cached_property
    def any_categorical(self) -> bool:
        return bool(self.is_categorical.any())

    @cached_property
    def any_missing(self) -> bool:
        return bool(self.has_missing.any())

    @cached_property
    def flags(self) -> Flags | None:
        if not isinstance(self, RawColumns | DenseColumns):
            return None
        return pack_flags(self.codes, ~(self.is_categorical | self.has_missing))


@dataclass(eq=False)
class RawColumns(Columns):
    """Numeric values as they came, each its own code. Random thresholds need no ranks."""

    codes: Array  # (columns, rows)


@dataclass(eq=False)
class RankedColumns(Columns):
    scales: Scales

    @cached_property
    def n_codes(self) -> Array:
        return self.scales.missing_code + self.has_missing

    @cached_property
    def code_bits(self) -> int:
        return int(self.n_codes.max() - 1).bit_length()


@dataclass(eq=False)
class DenseColumns(RankedColumns):
    codes: Array  # (columns, rows)
    source: Array | None  # the data itself, if `scales` holds no values


@dataclass(eq=False)
class SparseColumns(RankedColumns):
    by_column: scipy.sparse.csc_array  # the codes of the entries that are not zero
    zero_code: Array  # (columns,) the code of the entries that are not stored

    @cached_property
    def n_stored(self) -> Array:
        return np.diff(self.by_column.indptr).astype(np.intp)

    @cached_property
    def lines(self) -> tuple[Lines, Lines]:
        """The rows and the columns."""
        return Lines(self.by_column.tocsr()), Lines(self.by_column)


def encode(X: Matrix, n_levels: Array, splitter: str = "best", *, ranked: bool = False) -> Columns:
    """Choose an encoding for `X` and apply it. The trees do not depend on the choice."""
    is_categorical, random = np.asarray(n_levels) > 0, splitter == "random"
    n_rows, n_columns = X.shape
    size = n_rows * n_columns
    if scipy.sparse.issparse(X) and size in WRITTEN_OUT and X.nnz > SPARSE_DENSITY * size:
        X = X.toarray()
    elif is_sparse(X):
        return encode_sparse(X, is_categorical, random)
    is_drawn_raw = random and not ranked and is_categorical.mean() <= RAW_WITH_LEVELS
    raw = _narrowed(X) if is_drawn_raw else None
    if raw is not None and not is_categorical.any():
        has_missing = np.isnan(raw.min(axis=1))
        return RawColumns(n_rows, n_columns, is_categorical, has_missing, True, raw, raw=raw)
    keeps_values = bool(random or is_categorical.any() or X.size < VALUES_KEPT_BELOW)
    codes, scales, has_missing = rank_columns(X, keeps_values)
    source = None if keeps_values else X
    return DenseColumns(
        n_rows, n_columns, is_categorical, has_missing, random, scales, codes, source, raw=raw
    )


def _narrowed(X: Array) -> Array:
    """Return `X.T` in the narrowest type that holds it exactly: gathers are bound by the cache."""
    step = max(16, RANKED_AT_ONCE // X.shape[1])
    for dtype in (np.uint8, np.int16, np.float32, X.dtype):
        by_column = np.empty(X.shape[::-1], dtype)
        for first in range(0, len(X), step):
            with np.errstate(invalid="ignore", over="ignore"):
                narrow = (rows := X[first : first + step]).astype(dtype, copy=False)
            if narrow is not rows and not ((narrow == rows) | (narrow != narrow)).all():
                break
            by_column[:, first : first + step] = narrow.T
        else:
            break
    return by_column


def is_sparse(X: Matrix) -> bool:
    """Tell whether `X` is a sparse matrix, or a large array with few non-zeros."""
    if scipy.sparse.issparse(X):
        return True
    probe = X[:: max(1, len(X) // 64)]
    return X.size > 1 << 16 and bool(np.count_nonzero(probe) <= SPARSE_DENSITY * probe.size)


def encode_sparse(X: Matrix, is_categorical: Array, random: bool) -> SparseColumns:
    n_rows, n_columns = X.shape
    X = scipy.sparse.csc_array(X, copy=True)
    X.eliminate_zeros()
    counts = np.diff(X.indptr).astype(np.intp)
    every, with_zeros = np.arange(n_columns), flatnonzero(counts < n_rows)
    # One ranking of (column, value) serves the entries, the columns' zeros and their missing codes.
    column = np.concatenate([owners(counts), with_zeros, every])
    value = np.concatenate([X.data, np.zeros(len(with_zeros)), np.full(n_columns, np.nan)])
    order = np.where(np.isnan(value), np.inf, value).argsort()  # NaN would make the sort slow
    place_bits = len(order).bit_length()
    order = order[
        np.sort((column[order] << place_bits) + np.arange(len(order))) & (2**place_bits - 1)
    ]
    ordered = value[order] + 0.0
    is_missing, is_new = np.isnan(ordered), np.ones(len(order), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]) & ~(
        is_missing[1:] & (np.diff(column[order]) == 0) & is_missing[:-1]
    )
    place = np.empty(len(order), np.intp)
    place[order] = is_new.cumsum() - 1
    scales = Scales.of(ordered[is_new])
    codes = (place - scales.first[column]).astype(narrowest(scales.missing_code.max()))
    zero_code = np.zeros(n_columns, codes.dtype)
    zero_code[with_zeros] = codes[X.nnz : X.nnz + len(with_zeros)]
    has_missing = np.zeros(n_columns, bool)
    has_missing[column[flatnonzero(np.isnan(X.data))]] = True
    coded = scipy.sparse.csc_array((codes[: X.nnz], X.indices, X.indptr), shape=X.shape)
    return SparseColumns(
        n_rows,
        n_columns,
        is_categorical,
        has_missing,
        random,
        scales,
        coded,
        zero_code,
    )
