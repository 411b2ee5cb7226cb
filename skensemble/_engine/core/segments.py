"""Whole-array idioms. A *segment* is a stretch of an array that belongs to one node or pair."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# NumPy's `repeat` and `reduceat` mispredict a branch for each segment. So from this many segments,
# those of fewer elements on average are quicker to spread, and to add up, element by element.
_MANY_SEGMENTS, _SHORT = 200, 10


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


class Segments:
    """Consecutive segments of the last axis, none of them empty."""

    def __init__(self, sizes: Array) -> None:
        self.sizes, self.starts = sizes, starts_of(sizes)
        self._mean_size = np.inf  # as far as it matters
        if len(sizes) >= _MANY_SEGMENTS:
            self._mean_size = (self.starts.item(-1) + sizes.item(-1)) / len(sizes)

    @cached_property
    def owner(self) -> Array:
        """The number of each element's segment."""
        return owners(self.sizes)

    @cached_property
    def lasts(self) -> Array:
        return self.starts + self.sizes - 1

    def spread(self, per_segment: Array) -> Array:
        """Repeat each segment's element for each of its own."""
        if self._mean_size < _SHORT:
            return gather(per_segment, self.owner, -1)
        return per_segment.repeat(self.sizes, -1)

    def sum(self, values: Array) -> Array:
        """Add up each segment. Floats take one way only, so that their rounding never varies."""
        dtype = np.intp if values.dtype.kind == "b" else None
        if self._mean_size >= 2 * _SHORT or values.dtype.kind not in "bi":
            return np.add.reduceat(values, self.starts, -1, dtype)
        through = gather(values.cumsum(-1), self.lasts, -1)
        sums = through.copy()
        sums[..., 1:] -= through[..., :-1]
        return sums

    def count(self, is_marked: Array, places: Array) -> Array:
        """Count each segment's marked elements, whose `places` are known too."""
        if self._mean_size < 2 * _SHORT:
            return self.sum(is_marked)
        return sizes_of(places.searchsorted(self.starts), len(places))

    def reduce(self, extreme: np.ufunc, values: Array) -> Array:
        """Return the maximum or the minimum of each segment, of one or two axes."""
        if self._mean_size >= _SHORT:
            return extreme.reduceat(values, self.starts, -1)
        found = gather(values, self.starts, -1)
        for out, own in zip(np.atleast_2d(found), np.atleast_2d(values), strict=True):
            extreme.at(out, self.owner, own)
        return found

    def any(self, is_marked: Array) -> Array:
        return self.reduce(np.maximum, is_marked.view(np.uint8)).view(bool)

    def highest(self, values: Array) -> Array:
        """Return each segment's maximum, or any of its values if all are negative.

        Positive floats are ordered as their bits are, and integers reduce three times as fast.
        """
        return self.reduce(np.maximum, values.view(f"i{values.itemsize}")).view(values.dtype)


def segment_cumsum(words: Array, starts: Array, totals: Array) -> Array:
    """Accumulate integers in place along the last axis, beginning anew at each start.

    Taking a segment's known total off the first element of the next one restarts the sum, so that
    one ``cumsum`` serves all segments.
    """
    if len(starts) >= _MANY_SEGMENTS:  # an index beside other axes is six times as slow
        totals = np.broadcast_to(totals[..., :-1], (*words.shape[:-1], len(starts) - 1))
        for row in np.ndindex(words.shape[:-1]):
            np.subtract.at(words[row], starts[1:], totals[row])
    elif len(starts) > 1:
        words[..., starts[1:]] -= totals[..., :-1]
    return words.cumsum(axis=-1, out=words)


class SegmentSorter:
    """Orders the elements within each segment of the last axis, by one sort of packed keys."""

    def __init__(self, segments: Segments) -> None:
        self._first = segments.spread(segments.starts)
        self._index_bits = int(segments.sizes.max()).bit_length()
        self._fits = self._index_bits + len(segments.sizes).bit_length() < 32
        self._rest = segments.owner << 32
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
