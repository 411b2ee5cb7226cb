"""Score sorted rows at a cost that does not grow with the number of classes.

Gini impurity and entropy depend on the classes only through a sum of one term each. A row that
moves to the left changes one term on either side, by what its class's count so far tells.
"""

import numpy as np

from skensemble._engine.criteria.base import Scorer, Spread
from skensemble._engine.frontier import Nodes
from skensemble._engine.segments import Array, gather, narrowest, segment_cumsum


class RunningScorer(Scorer):
    """The words are the sum of terms on the left, its change on the right, weight and rows."""

    def __init__(self, criterion: str, counts: Array, count_bits: int, risk: Array) -> None:
        self._is_gini, self._counts, self._count_bits = criterion == "gini", counts, count_bits
        self.risk, self._weight = risk, counts.sum(axis=1)
        every = np.arange(self._weight.max() + 1)
        self._term, self._unit = every * every, 1.0
        if not self._is_gini:
            term = every * np.log2(np.maximum(every, 1))
            self._unit = 2.0 ** (int(np.frexp(term[-1])[1]) - 61)
            self._term = np.rint(term / self._unit).astype(np.int64)
        self._terms = gather(self._term, counts).sum(axis=1)

    def accumulate(self, kinds: Array, nodes: Nodes) -> Array:
        """Return the words of all prefixes of the (slots, rows) kinds."""
        n_nodes, n_classes = self._counts.shape
        words = np.ones((4, *kinds.shape), np.int64)
        weight = np.bitwise_and(kinds, (1 << self._count_bits) - 1, words[2])
        labels = kinds >> self._count_bits
        by_class = labels.astype(narrowest(n_classes - 1)).argsort(kind="stable")
        by_class += np.arange(0, kinds.size, kinds.shape[1])[:, None]
        # The weight of all rows up to this one, if they were taken class by class.
        through = np.empty_like(kinds)
        through.ravel()[by_class] = gather(weight, by_class).cumsum(axis=1)
        ends = self._counts.T.cumsum().reshape(n_classes, n_nodes).T.copy()
        labels += nodes.spread(np.arange(0, ends.size, n_classes))
        on_left = through - gather(ends - self._counts, labels)
        on_right = gather(ends, labels) - through
        np.subtract(gather(self._term, on_left), gather(self._term, on_left - weight), words[0])
        np.subtract(gather(self._term, on_right), gather(self._term, on_right + weight), words[1])
        self.totals = np.array([self._terms, -self._terms, self._weight, nodes.sizes])
        return segment_cumsum(words, nodes.starts, self.totals[:, None])

    def score(self, cuts: Spread) -> Array:
        left, change, n_left = cuts.left[:3]
        n_right = cuts.spread(self._weight) - n_left
        if self._is_gini:
            score = left / n_left + (cuts.spread(self._terms) + change) / n_right
            return np.asarray(score - cuts.spread(self._terms / self._weight))
        gain = left + change + cuts.spread(gather(self._term, self._weight))
        gain -= gather(self._term, n_left) + gather(self._term, n_right)
        return np.asarray(gain * self._unit)

    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        return words[2], np.zeros((0, *words.shape[1:]))
