"""Encode the features once a fit.

For the exact search each value becomes its *code*: its rank among the column's distinct values.
Missing values take the code after the last. Codes make the search blind to a column's unit and
keep the resolution of float64.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from skensemble._engine.segments import Array, gather, narrowest, owners, starts_of, where
from skensemble._engine.task import Matrix

# Dense input with at most this share of non-zeros is searched through its non-zeros alone.
SPARSE_DENSITY = 0.04
# A table of the distinct values can be as large as the data, so large data is read again instead.
VALUES_KEPT_BELOW = 1 << 22
_RANKED_AT_ONCE, _TRANSPOSED_AT_ONCE = 1 << 17, 1 << 21


@dataclass(eq=False)
class Scales:
    """The distinct values of all columns, which turn codes back into thresholds."""

    values: Array  # each column's values in order, then a NaN that stands for missing
    first: Array  # (columns,) where each column begins in `values`
    missing_code: Array  # (columns,) also the number of distinct values
    resolution: Array  # (columns,) the smallest gap between two values

    @classmethod
    def of(cls, values: Array) -> "Scales":
        ends = where(np.isnan(values))
        first = np.concatenate([[0], ends[:-1] + 1])
        with np.errstate(over="ignore"):
            gaps = np.diff(values, append=np.nan)
        return cls(values, first, ends - first, np.fmin.reduceat(gaps, first).astype(np.float64))

    @classmethod
    def join(cls, parts: "list[Scales]") -> "Scales":
        values, missing_code, resolution = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("values", "missing_code", "resolution")
        )
        return cls(values, starts_of(missing_code + 1), missing_code, resolution)

    def value(self, columns: Array, codes: Array) -> Array:
        return gather(self.values, gather(self.first, columns) + codes).astype(np.float64)


def between(low: Array, high: Array, resolution: Array) -> Array:
    """Return thresholds midway between two values, or inf where `high` is missing.

    Decimal data often lies exactly on a midpoint, where rounding would pick its side. A midpoint
    that is not a short binary number is therefore raised a hair, and up to its float32 neighbour
    if that is well within the column's resolution. Such rows then go left in any unit, as float32
    input, and in tools that round to float32.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        middle = low / 2 + high / 2
        single = middle.astype(np.float32)
        room = resolution / 4
        raised = middle + np.fmax(room * 2.0**-22, np.abs(middle) * 2.0**-51)
        raised = np.where(single - middle <= room, np.fmax(raised, single), raised)
        is_exact = (single == middle) | (np.rint(2 * middle) == 2 * middle)
        middle = np.where(is_exact | ~(raised - middle <= room), middle, raised)
    return np.where(high != high, np.inf, np.where(middle < high, middle, low))


@dataclass(eq=False)
class Columns:
    """What all encodings know about the features."""

    n_rows: int
    n_features: int
    is_categorical: Array
    has_missing: Array  # (columns,)
    random: bool  # whether thresholds are drawn, as in extra trees, or searched for

    @cached_property
    def any_categorical(self) -> bool:
        return bool(self.is_categorical.any())

    @cached_property
    def any_missing(self) -> bool:
        return bool(self.has_missing.any())


class _Table:
    codes: Array  # (columns, rows)

    @cached_property
    def by_row(self) -> Array:
        return np.ascontiguousarray(self.codes.T)


@dataclass(eq=False)
class RawColumns(Columns, _Table):
    """Numeric values as they came, each its own code. Random thresholds need no ranks."""

    codes: Array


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
class DenseColumns(RankedColumns, _Table):
    codes: Array
    source: Array | None  # the data itself, if `scales` holds no values

    @cached_property
    def _probe(self) -> Array:
        return np.sort(self.codes[:, :: max(1, self.n_rows // 61)].astype(np.uint32), axis=1)

    @cached_property
    def zero_code(self) -> Array:
        """The code that most rows have, in columns that have such a one."""
        return self._probe[:, self._probe.shape[1] // 2].astype(self.codes.dtype)

    @cached_property
    def density(self) -> Array:
        """About which share of each column has another code than `zero_code`."""
        return (self._probe != self.zero_code[:, None]).mean(axis=1)


@dataclass(eq=False)
class SparseColumns(RankedColumns):
    by_column: sparse.csc_array  # the codes of the entries that are not zero
    by_row: sparse.csr_array
    zero_code: Array  # (columns,) the code of the entries that are not stored

    @cached_property
    def n_stored(self) -> Array:
        return np.diff(self.by_column.indptr).astype(np.intp)


def encode(X: Matrix, n_levels: Array, splitter: str = "best", *, ranked: bool = False) -> Columns:
    """Choose an encoding for `X` and apply it. The trees do not depend on the choice."""
    is_categorical, random = np.asarray(n_levels) > 0, splitter == "random"
    n_rows, n_columns = X.shape
    if is_sparse(X):
        return encode_sparse(X, is_categorical, random)
    if random and not ranked and not is_categorical.any():
        has_missing = (
            np.isnan(X.min(axis=0)) if np.isnan(X.min()) else np.zeros_like(is_categorical)
        )
        return RawColumns(n_rows, n_columns, is_categorical, has_missing, True, _narrowed(X))
    keeps_values = bool(random or is_categorical.any() or X.size < VALUES_KEPT_BELOW)
    codes, scales, has_missing = rank_columns(X, keeps_values)
    source = None if keeps_values else X
    return DenseColumns(
        n_rows, n_columns, is_categorical, has_missing, random, scales, codes, source
    )


def _narrowed(X: Array) -> Array:
    """Return `X.T` in the narrowest type that holds it exactly: gathers are bound by the cache."""
    step = max(16, _RANKED_AT_ONCE // X.shape[1])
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
    if sparse.issparse(X):
        return True
    probe = X[:: max(1, len(X) // 64)]
    return X.size > 1 << 16 and bool(np.count_nonzero(probe) <= SPARSE_DENSITY * probe.size)


def column_groups(X: Array) -> Iterator[tuple[slice, Array]]:
    """Yield a few columns at a time, as a new C-contiguous (columns, rows) array."""
    n_rows, n_columns = X.shape
    at_once = max(1, _RANKED_AT_ONCE // n_rows)
    # Reading a cache line of each row, a few rows at a time, is four times as fast as one value.
    width = max(at_once, min(8, _TRANSPOSED_AT_ONCE // n_rows))
    for first in range(0, n_columns, width):
        own = X[:, first : first + width]
        columns, step = np.empty(own.shape[::-1], X.dtype), 512 if width > 1 else n_rows
        for start in range(0, n_rows, step):
            columns[:, start : start + step] = own[start : start + step].T
        for start in range(0, len(columns), at_once):
            group = columns[start : start + at_once]
            yield slice(first + start, first + start + len(group)), group


def rank_group(columns: Array) -> tuple[Array, Scales, Array]:
    """As `rank_columns`, for one of `column_groups`."""
    ranks, distinct = _rank_small_integers(columns) or _rank_by_sorting(columns)
    scales = Scales.of(distinct.astype(columns.dtype, copy=False))
    return ranks, scales, np.isnan(columns.min(axis=1))


def rank_columns(X: Array, keeps_values: bool = True) -> tuple[Array, Scales, Array]:
    """Return the codes (columns, rows), the values that they stand for, and where NaN occurs."""
    n_rows, n_columns = X.shape
    codes = np.empty((n_columns, n_rows), narrowest(n_rows))
    has_missing, parts = np.empty(n_columns, bool), []
    for part, columns in column_groups(X):
        codes[part], own, has_missing[part] = rank_group(columns)
        parts.append(own if keeps_values else replace(own, values=np.zeros(0)))
    scales = Scales.join(parts)
    return codes.astype(narrowest(scales.missing_code.max()), copy=False), scales, has_missing


def _rank_small_integers(columns: Array) -> tuple[Array, Array] | None:
    """Rank by counting, several times faster than sorting, if all values are nearby integers."""
    head = columns[:, :32]
    if not (head == np.rint(head)).all():
        return None
    low, high = columns.min(axis=1).astype(np.float64), columns.max(axis=1).astype(np.float64)
    if not (np.maximum(-low, high).max() < 2**52 and (high - low).sum() <= columns.size):
        return None
    cells = columns.astype(np.int64)
    if not (cells == columns).all():
        return None
    widths = (high - low).astype(np.intp) + 2
    first = starts_of(widths)
    shift = first - low.astype(np.intp)
    cells += shift[:, None]
    occurs = np.zeros(widths.sum(), bool)
    occurs[cells] = occurs[first + widths - 1] = True
    value = (np.arange(len(occurs)) - shift.repeat(widths)).astype(np.float64)
    value[first + widths - 1] = np.nan
    rank = occurs.cumsum()
    rank -= rank[first].repeat(widths)
    return gather(rank.astype(narrowest(columns.shape[1])), cells), value[occurs]


def sorted_rows(values: Array) -> tuple[Array, Array]:
    """Sort each row of an array without NaN. Return the flat order, and the values in it.

    Sorting floats whose last bits hold their index takes a third of the time of an argsort.
    """
    mask = (1 << values.size.bit_length()) - 1
    keys = np.clip(values, -1e308, 1e308, dtype=np.float64)  # an index would turn inf into NaN
    order = keys.view(np.int64)
    order &= ~mask
    order |= np.arange(values.size).reshape(values.shape)
    keys.sort()
    order &= mask
    ordered = gather(values, order)
    for row in where((ordered[:, 1:] < ordered[:, :-1]).any(axis=1)):  # the last bits did matter
        repair = ordered[row].argsort(kind="stable")  # quick where nearly all is in order
        order[row], ordered[row] = gather(order[row], repair), gather(ordered[row], repair)
    return order, ordered


def _rank_by_sorting(columns: Array) -> tuple[Array, Array]:
    n_columns, n_rows = columns.shape
    missing = np.isnan(columns)
    # NaN would push NumPy off its vectorized sort; the exact search never meets infinity.
    keys = np.where(missing, np.inf, columns) if missing.any() else columns
    ordered = np.full((n_columns, n_rows + 1), np.inf, columns.dtype)
    order, ordered[:, :-1] = sorted_rows(keys)
    is_new = np.ones(ordered.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_new[:, 1:])
    ranks = np.empty(columns.size, np.int32)
    ranks[order] = is_new[:, :-1].cumsum(axis=1, dtype=np.int32) - 1
    distinct = gather(ordered, where(is_new)) + 0.0  # adding zero turns -0.0 into 0.0
    distinct[distinct == np.inf] = np.nan
    return ranks.reshape(columns.shape), distinct


def encode_sparse(X: Matrix, is_categorical: Array, random: bool) -> SparseColumns:
    n_rows, n_columns = X.shape
    X = sparse.csc_array(X, copy=True)
    X.eliminate_zeros()
    counts = np.diff(X.indptr).astype(np.intp)
    every, with_zeros = np.arange(n_columns), where(counts < n_rows)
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
    has_missing[column[where(np.isnan(X.data))]] = True
    coded = sparse.csc_array((codes[: X.nnz], X.indices, X.indptr), shape=X.shape)
    return SparseColumns(
        n_rows,
        n_columns,
        is_categorical,
        has_missing,
        random,
        scales,
        coded,
        coded.tocsr(),
        zero_code,
    )
