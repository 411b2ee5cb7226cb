"""Keep a few far targets from setting the value of a leaf under a quantile loss.

Two outliers among twenty rows are their 0.9 quantile, and the trees seek such leaves out. The step
would throw the other rows far off, and later trees would spread the damage in undoing it.
"""

import math

import numpy as np
from scipy.special import betainc

from skensemble._losses.statistics import leaf_ratios, weighted_mean

# An outlier lies this many widths outside the middle 80% of the distinct targets.
_FAR = 10

# A leaf's outliers are a real effect if chance would gather so many this rarely. The bar is high
# because the trees try many leaves.
_CHANCE = 1e-6


class Outliers:
    """The far targets in the shorter tail of the quantile at `level`."""

    def __init__(self, level: float, y: np.ndarray, weight: np.ndarray | None) -> None:
        self._sign, self._tail = np.sign(level - 0.5), min(level, 1 - level)
        self._y = y
        # Distinct values, so that neither a heap nor a code for "unknown" decides the width.
        values = np.unique(self._sign * (y if weight is None else y[weight > 0]))
        skipped = math.ceil((len(values) - 1) / 10)
        low, high = values[skipped], values[-1 - skipped]
        fence = high + _FAR * (high - low) if high > low else np.inf
        self._far = 1.0 * (self._sign * y > fence)
        self._rate = weighted_mean(self._far, weight)

    def limit(
        self, steps: np.ndarray, raw: np.ndarray, weight: np.ndarray | None, leaves: np.ndarray
    ) -> np.ndarray:
        """Return `steps`, cut back to the ordinary rows in leaves that have outliers by chance."""
        # Far targets that fill the tail are the quantile itself.
        if not 0 < self._rate < self._tail:
            return steps
        n_nodes, sign = len(steps), self._sign
        weight = np.ones(len(raw)) if weight is None else weight
        share = leaf_ratios(self._far, None, weight, leaves, n_nodes)
        # The number of equally weighted rows that a leaf's rows are worth.
        size = np.bincount(leaves, weight, n_nodes)
        size *= leaf_ratios(weight, weight * weight, None, leaves, n_nodes)
        count = share * size
        chance = betainc(count, size - count + 1, self._rate)  # The tail of a binomial.
        # With interpolation, outliers reach a leaf's quantile before they fill its tail.
        is_doubtful = (share > self._tail / 2) & (chance > _CHANCE)
        rows = np.flatnonzero(is_doubtful[leaves] & (self._far == 0) & (weight > 0))
        furthest = np.where(is_doubtful, 0.0, np.inf)
        np.maximum.at(furthest, leaves[rows], sign * (self._y[rows] - raw[rows]))
        return sign * np.minimum(sign * steps, furthest)
