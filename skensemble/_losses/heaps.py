"""The gradient of a quantile loss on heaps of equal targets, such as the zeros among amounts.

That gradient is only the side of the prediction that a row is on. A heap holds the quantile of
each leaf that it fills, so the rows that share its side stay with it unless a tree can tell them
apart. At the kink of the loss any slope between those of the two sides is a gradient, so a heap
gets one of its own as the prediction arrives there. Leaves are still the true quantiles.
"""

import numpy as np

from skensemble._losses.regression import Pinball
from skensemble._losses.statistics import weighted_mean, weighted_quantile

# A heap has this share of the weight, or half of the quantile's shorter tail if that is less.
_LEAST_SHARE = 0.05

# Shrunken steps never quite arrive, so a heap's gradient changes gradually, within this share of
# the median distance to the other targets.
_REACH = 0.05


class Heaps:
    """The rows of positive weight whose target is frequent enough to hold a quantile."""

    def __init__(self, loss: Pinball, y: np.ndarray, weight: np.ndarray | None) -> None:
        rows = np.arange(len(y)) if weight is None else np.flatnonzero(weight)
        values, codes, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
        totals = counts if weight is None else np.bincount(codes, weight[rows])
        shares = totals / totals.sum()
        least = min(_LEAST_SHARE, loss.level / 2, (1 - loss.level) / 2)
        is_heap = ((shares >= least) & (counts > 1)) | (shares > 0.5)

        reach = np.zeros(len(values))
        if len(values) > 1:
            for code in np.flatnonzero(is_heap):
                distance = np.abs(values - values[code])
                reach[code] = _REACH * weighted_quantile(distance, totals * (distance > 0), 0.5)
        is_in_heap = reach[codes] > 0
        self._rows, self._reach = rows[is_in_heap], reach[codes[is_in_heap]]
        self._y = y[self._rows]
        self._slopes = loss.derivatives(np.zeros(2), np.array([-1.0, 1.0]))[0]

    def settle(self, gradient: np.ndarray, raw: np.ndarray, weight: np.ndarray | None) -> None:
        """Change `gradient` in place, so that fitted heaps balance the pull of all other rows."""
        if not len(self._rows):
            return
        distance = np.minimum(np.abs(raw[self._rows] - self._y), self._reach)
        nearness = np.zeros(len(raw))
        nearness[self._rows] = 1 - distance / self._reach
        if (near_share := weighted_mean(nearness, weight)) > 0:
            gradient *= 1 - nearness
            balance = -weighted_mean(gradient, weight) / near_share
            gradient += nearness * np.clip(balance, *self._slopes)
