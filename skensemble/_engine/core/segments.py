"""Whole-array idioms. A *segment* is a stretch of an array that belongs to one node or pair."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning freed arrays to the system, only to fault them in again.

    It does so until it has seen a larger block freed. That costs a first fit 10 to 25%.
    """
    np.empty(30 << 20, np.uint8)


@contextmanager
def search_settings() -> Iterator[None]:
    """Set NumPy up for the split search, in this thread and for this block only."""
    keep_freed_memory()
    with np.errstate(all="ignore"):  # places that are no cuts divide by zero
        # NumPy copies a broadcast operand whose rows are shorter than its buffer: twice the cost.
        np.setbufsize(1024)
        yield


def gather(values: Array, index: Array, axis: int | None = None) -> Array:
    """Return ``values[index]`` for indices known to be in range, skipping the bounds check."""
    return values.take(index, axis, None, "wrap")


def flatnonzero(mask: Array) -> Array:
    """Return the flat indices of the true elements, at a fifth of NumPy's overhead."""
    return mask.ravel().nonzero()[0]


def starts_of(sizes: Array) -> Array:
    """Return where each of the consecutive segments of these sizes begins."""
    starts = sizes.cumsum()
    starts -= sizes
    return starts


def owners(sizes: Array) -> Array:
    """Return, for each element, the number of its segment."""
    return np.arange(len(sizes)).repeat(sizes)


def zero_unless(values: Array, keep: Array) -> None:
    """Set floats to zero, in place, where `keep` is false."""
    bits: Array = values.view(np.int64 if values.itemsize == 8 else np.int32)
    bits *= keep  # unlike a product of floats, this also clears NaN and inf


def ranges(starts: Array, sizes: Array) -> Array:
    """Concatenate ``arange(start, start + size)`` over all segments."""
    index = (starts - starts_of(sizes)).repeat(sizes)
    index += np.arange(len(index))
    return index


def first_of_each(labels: Array) -> Array:
    """Return where each stretch of equal labels begins."""
    is_first = np.empty(len(labels), bool)
    is_first[:1] = True
    np.not_equal(labels[1:], labels[:-1], out=is_first[1:])
    return flatnonzero(is_first)


def sizes_of(starts: Array, length: int) -> Array:
    """Return the sizes of the segments that begin at `starts` and fill `length` elements."""
    sizes = np.empty(len(starts), np.intp)
    sizes[:-1] = starts[1:]
    sizes[-1:] = length
    sizes -= starts
    return sizes


def segment_max(values: Array, starts: Array) -> Array:
    """Return each segment's maximum, or any of its values if all are negative.

    Positive floats are ordered as their bits are, and integers reduce three times as fast.
    """
    bits = values.view(f"i{values.itemsize}")
    return np.maximum.reduceat(bits, starts).view(values.dtype)


def segment_cumsum(words: Array, starts: Array, totals: Array) -> Array:
    """Accumulate integers in place along the last axis, beginning anew at each start.

    Taking a segment's known total off the first element of the next one restarts the sum, so that
    one ``cumsum`` serves all segments.
    """
    if len(starts) > 1:
        words[..., starts[1:]] -= totals[..., :-1]
    return words.cumsum(axis=-1, out=words)


class SegmentSorter:
    """Orders the elements within each segment of the last axis, by one sort of packed keys."""

    def __init__(self, sizes: Array) -> None:
        self._first = starts_of(sizes).repeat(sizes)
        self._index_bits = int(sizes.max()).bit_length()
        self._fits = self._index_bits + len(sizes).bit_length() < 32
        self._rest = (np.arange(len(sizes)) << 32).repeat(sizes)
        if self._fits:
            self._rest <<= self._index_bits
            self._rest += np.arange(len(self._first)) - self._first

    def order(self, keys: Array) -> Array:
        """Return the stable order of int64 `keys` that lie within 2**31 of zero."""
        if not self._fits:
            return (keys + self._rest).argsort(kind="stable")
        packed = keys << self._index_bits
        packed += self._rest
        packed.sort()
        packed &= (1 << self._index_bits) - 1
        packed += self._first
        return packed


def chunks(costs: Array, budget: int) -> list[slice]:
    """Cut consecutive items into slices that each cost about `budget`, or hold one item."""
    spent = costs.cumsum()
    if spent[-1] <= budget + budget // 2:
        return [slice(0, len(costs))]
    edges = [*first_of_each((spent - 1) // budget).tolist(), len(costs)]
    return [slice(start, stop) for start, stop in zip(edges, edges[1:], strict=False)]


def narrowest(largest: int) -> np.dtype[Any]:
    """Return the smallest unsigned type that holds `largest`."""
    return np.min_scalar_type(largest)
