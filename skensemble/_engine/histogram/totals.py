"""Sums of floats that do not depend on the order of the rows, nor on their division into shards.

They take two steps. The shards first report their largest magnitudes, of which the largest sets a
unit. Then each rounds its values to that unit and adds them up as integers.
"""

import numpy as np

from skensemble._engine.core.segments import Array, starts_of


def reduce_segments(operation: np.ufunc, values: Array, sizes: Array) -> Array:
    """Reduce consecutive segments of the last axis. An empty one gives zero."""
    starts = starts_of(sizes)
    if np.count_nonzero(sizes) == len(sizes):
        return operation.reduceat(values, starts, -1)
    reduced = np.zeros((*values.shape[:-1], len(sizes)), values.dtype)
    reduced[..., sizes > 0] = operation.reduceat(values, starts[sizes > 0], -1)
    return reduced


def units_for(largest: Array, n_rows: int) -> Array:
    """Return the smallest powers of two in which sums of `n_rows` such values fit into int64."""
    exponent = np.frexp(largest)[1] - min(50, 62 - n_rows.bit_length())
    return np.asarray(np.ldexp(1.0, np.maximum(exponent, -1074)))


class Addends:
    """One shard's part of some sums: (series, rows) `values`, in segments of rows of `sizes`."""

    def __init__(self, values: Array, sizes: Array | None = None) -> None:
        self._values, self._sizes = values, sizes

    def largest(self) -> Array:
        """Return the (series, segments) largest magnitudes."""
        highest, lowest = (self._reduce(each, self._values) for each in (np.maximum, np.minimum))
        return np.asarray(np.maximum(highest, -lowest))

    def sums(self, units: Array) -> Array:
        """Return the sums as integers in these units. This uses the values up."""
        # Beside this number the last bit of a float is one unit, so adding it does the rounding.
        shift, values, sizes = units * (3.0 * 2**51), self._values, self._sizes
        values += shift if sizes is None else shift.repeat(sizes, axis=1)
        sums = self._reduce(np.add, values.view(np.int64))
        sums -= shift.view(np.int64) * (values.shape[1] if sizes is None else sizes)
        return sums

    def _reduce(self, operation: np.ufunc, values: Array) -> Array:
        if self._sizes is None:
            return np.asarray(operation.reduce(values, 1, keepdims=True))
        return reduce_segments(operation, values, self._sizes)
