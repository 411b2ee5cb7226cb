"""The fastest score: the decrease of variance, from a sum and a count that share one word."""

import numpy as np

from skensemble._engine.core.segments import Array
from skensemble._engine.criteria.base import Scorer, Spread

_LOW_BITS = {16: np.uint16, 32: np.int32}  # a cast is the cheapest mask


class PackedScorer(Scorer):
    """Each word is ``target << count_bits | count``. Gini with two classes is such a variance.

    The score is ``(L - n_left * mean)**2 / (n_left * n_right)`` for the left sum ``L``. The count
    in the low bits of ``L`` needs no masking: it cancels against its share of the mean.
    """

    is_expensive = False

    def __init__(self, totals: Array, count_bits: int, unit: Array, is_centred: bool) -> None:
        self.totals, self._count_bits, self._unit = totals, count_bits, unit
        self._is_centred = is_centred  # then the mean is no more than rounding
        self._weight = self._count(totals)
        self._mean = totals[0] / self._weight

    def _count(self, words: Array, real: type = np.float64) -> Array:
        return words[0].astype(_LOW_BITS[self._count_bits]).astype(real)

    def score(self, cuts: Spread) -> Array:
        return self._score(cuts, self._mean, self._weight)

    def screen(self, cuts: Spread) -> tuple[Array, Array] | None:
        if self._weight.max() > 2**24:
            return None
        mean = None if self._is_centred else self._mean.astype(np.float32)
        rough = self._score(cuts, mean, self._weight.astype(np.float32))
        return rough, rough

    def screened_below(self, best: Array) -> Array:
        # The excess is off by a share of ``n_left * mean``, and ``n_left / n_right`` is below n.
        error = np.abs(self._mean) * np.sqrt(self._weight) * (2 if self._is_centred else 1e-6)
        return np.square(np.maximum(np.sqrt(best) * (1 - 1e-6) - error, 0))

    def _score(self, cuts: Spread, mean: Array | None, weight: Array) -> Array:
        n_left, score = self._count(cuts.left, weight.dtype.type), cuts.left[0].astype(weight.dtype)
        if mean is not None:
            score -= n_left * cuts.spread(mean)
        score *= score
        balance = cuts.spread(weight) - n_left
        balance *= n_left
        score /= balance
        return score

    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        count = self._count(words)
        return count, ((words[0] >> self._count_bits) * cuts.spread(self._unit) / count)[None]
