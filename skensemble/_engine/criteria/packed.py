"""The fastest score: the decrease of variance, from a sum and a count that share one word."""

import numpy as np

from skensemble._engine.criteria.base import Scorer, Spread
from skensemble._engine.segments import Array


class PackedScorer(Scorer):
    """Each word is ``target << count_bits | count``. Gini with two classes is such a variance.

    The score is ``(L - n_left * mean)**2 / (n_left * n_right)`` for the left sum ``L``. The count
    in the low bits of ``L`` needs no masking: it cancels against its share of the mean.
    """

    is_dear = False

    def __init__(self, totals: Array, count_bits: int, unit: Array) -> None:
        self.totals, self._count_bits, self._unit = totals, count_bits, unit
        self._weight = self._count(totals)
        self._mean = totals[0] / self._weight

    def _count(self, words: Array) -> Array:
        return (words[0] & ((1 << self._count_bits) - 1)).astype(np.float64)

    def score(self, cuts: Spread) -> Array:
        n_left = self._count(cuts.left)
        score = cuts.left[0].astype(np.float64)
        scratch = n_left * cuts.spread(self._mean)
        score -= scratch
        score *= score
        np.subtract(cuts.spread(self._weight), n_left, out=scratch)
        scratch *= n_left
        score /= scratch
        return score

    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        count = self._count(words)
        return count, ((words[0] >> self._count_bits) * cuts.spread(self._unit) / count)[None]
