"""Rank the values of dense columns. Missing values take the rank after the last."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, narrowest, starts_of
from skensemble._engine.encoding.scales import Scales

RANKED_AT_ONCE, _TRANSPOSED_AT_ONCE = 1 << 17, 1 << 21  # elements


def column_groups(X: Array) -> Iterator[tuple[slice, Array]]:
    """Yield a few columns at a time, as a new C-contiguous (columns, rows) array."""
    n_rows, n_columns = X.shape
    at_once = max(1, RANKED_AT_ONCE // n_rows)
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
    for row in flatnonzero(
        (ordered[:, 1:] < ordered[:, :-1]).any(axis=1)
    ):  # the last bits did matter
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
    distinct = gather(ordered, flatnonzero(is_new)) + 0.0  # adding zero turns -0.0 into 0.0
    distinct[distinct == np.inf] = np.nan
    return ranks.reshape(columns.shape), distinct


def usual_codes(codes: Array) -> tuple[Array, Array]:
    """Return each column's median code in a sample of rows, and where the sample differs from it.

    A code that most rows have is the median. `codes` is (columns, rows).
    """
    sample = codes[:, :: max(1, codes.shape[1] // 61)].astype(np.uint32)
    usual = np.sort(sample, axis=1)[:, sample.shape[1] // 2]
    return usual.astype(codes.dtype), sample != usual[:, None]
