"""Place many values among a column's thresholds."""

import numpy as np

from skensemble._engine.core.segments import Array, gather

_FEW_EDGES = 24  # comparing with each of up to this many beats a binary search


class Edges:
    """Distinct thresholds, in order."""

    def __init__(self, thresholds: Array) -> None:
        self._few, self._middles = thresholds, []
        if len(thresholds) > _FEW_EDGES:
            padded = np.full(1 << len(thresholds).bit_length(), np.inf)
            padded[: len(thresholds)], stride = thresholds, len(padded) // 16
            self._few = padded[stride - 1 : -1 : stride]
            while stride > 1:
                self._middles.append(padded[stride // 2 - 1 :: stride].copy())
                stride //= 2

    def count_below(self, x: Array) -> Array:
        """As ``thresholds.searchsorted(x)``, at a fraction of its cost, but zero for NaN."""
        is_below = x > self._few[:, None]
        count: Array = is_below.view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.intp)
        for middles in self._middles:  # after a few evenly spaced edges, halve what is left
            is_above = x > gather(middles, count)
            count += count
            count += is_above
        return count
