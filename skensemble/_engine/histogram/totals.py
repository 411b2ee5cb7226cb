"""Sums of floats that do not depend on the order of the rows, nor on their division into shards.

They take two steps. The shards first report their largest magnitudes, of which the largest sets a
unit. Then each rounds its values to that unit and adds them up as integers.
"""

import numpy as np

from skensemble._engine.core.segments import Array, starts_of

_LONG = 4096  # rows of a segment, which then repay a call of their own


def units_for(largest: Array, n_rows: int) -> Array:
    """Return the smallest powers of two in which sums of `n_rows` such values fit into int64."""
    exponent = np.frexp(largest)[1]
    exponent -= min(50, 62 - n_rows.bit_length())
    return np.maximum(np.ldexp(1.0, exponent), 5e-324)


class Addends:
    """One shard's part of some sums: (series, rows) `values`, in segments of rows of `sizes`."""

    def __init__(self, values: Array, sizes: Array | None = None) -> None:
        self._values = values
        self._sizes = np.array(values.shape[1:]) if sizes is None else sizes
        self._filled = self._sizes.nonzero()[0]
        self._starts = starts_of(self._sizes).take(self._filled)

    def largest(self, are_positive: bool = False) -> Array:
        """Return the (series, segments) largest magnitudes."""
        highest = self._reduce(np.maximum, self._values)
        return (
            highest
            if are_positive
            else np.maximum(highest, -self._reduce(np.minimum, self._values))
        )

    def sums(self, units: Array) -> Array:
        """Return the sums as integers in these units. This uses the values up."""
        # Beside this number the last bit of a float is one unit, so adding it does the rounding.
        shift, values, sizes = units * (3.0 * 2**51), self._values, self._sizes
        if values.shape[1] < _LONG * len(sizes):
            values += shift.repeat(sizes, 1)
        else:
            for at, start in zip(self._filled.tolist(), self._starts.tolist(), strict=True):
                values[:, start : start + sizes.item(at)] += shift[:, at, None]
        sums = self._reduce(np.add, values.view(np.int64))
        sums -= shift.view(np.int64) * sizes
        return sums

    def _reduce(self, operation: np.ufunc, values: Array) -> Array:
        """Reduce each segment. An empty one gives zero."""
        of_filled = operation.reduceat(values, self._starts, 1)
        if len(self._filled) == len(self._sizes):
            return of_filled
        reduced = np.zeros((len(values), len(self._sizes)), values.dtype)
        reduced[:, self._filled] = of_filled
        return reduced
