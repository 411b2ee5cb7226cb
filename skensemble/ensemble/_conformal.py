"""Conformal calibration: from predictions for held-out rows to intervals of any coverage.

A model gives each row a band, such as two quantiles, or a single prediction as both ends. The
band is then widened or narrowed until it holds the wanted share of the held-out targets (Romano,
Patterson and Candès, 2019).
"""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from skensemble._engine.core.segments import Array

# A number that should equal another may have been rounded to just below it.
_SLACK = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """How far the targets of held-out rows lay outside their bands."""

    excesses: Array  # Sorted, in units of `_step`, and negative inside the band.
    coverages: Array  # What a band covers if it is widened by each of them.
    mean_width: float

    @classmethod
    def of(cls, y: Array, low: Array, high: Array, weight: Array | None = None) -> Self:
        """Measure the bands of rows that the model has not seen. All are vectors, not empty."""
        if weight is None:
            weight = np.ones(len(y))
        y, low, high, weight = (each[weight > 0] for each in (y, low, high, weight / weight.max()))
        mean_width = float((high - low) @ (weight / weight.sum()))
        excesses = np.maximum(low - y, y - high) / _step(low, high, mean_width)
        order = excesses.argsort()
        # The new row may be the farthest out of all, so it counts too, with its expected weight.
        total = weight.sum() + weight @ weight / weight.sum()
        return cls(excesses[order], weight[order].cumsum() / total, mean_width)

    def intervals(self, low: Array, high: Array, coverage: float) -> Array:
        """Return (rows, 2): the bands of new rows, adjusted to hold `coverage` of their targets."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be a number between 0 and 1, got {coverage!r}.")
        position = self.coverages.searchsorted(coverage * (1 - _SLACK))
        if position == len(self.coverages):
            raise ValueError(
                f"coverage={coverage} needs more held-out rows: the {position} of this model "
                f"vouch for at most {np.floor(self.coverages[-1] * 1e6) / 1e6}."
            )
        change = self.excesses[position] * _step(low, high, self.mean_width)
        change += _SLACK * np.abs(change)  # Rounding must not put a heap of targets outside.
        middle = low + (high - low) / 2
        return np.column_stack(
            [np.minimum(low - change, middle), np.maximum(high + change, middle)]
        )


def _step(low: Array, high: Array, mean_width: float) -> Array:
    """Wide bands move further than narrow ones, and the mean width lets even a point move."""
    return high - low + mean_width if mean_width else np.ones(len(low))
