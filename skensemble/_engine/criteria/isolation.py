"""No target: every cut is as good as another, and a node is split while its rows differ."""

import numpy as np

from skensemble._engine.core.frontier import Frontier, Selection
from skensemble._engine.core.segments import Array, gather
from skensemble._engine.criteria.base import Measures, Scorer, Spread
from skensemble._engine.criteria.fixed_point import FixedPoint
from skensemble._engine.criteria.means import RealCriterion


class IsolationCriterion(RealCriterion):
    def measure(self, frontier: Frontier) -> Measures:
        return _Sizes(self, frontier)


class _Sizes(Measures):
    criterion: RealCriterion

    def __init__(self, criterion: RealCriterion, frontier: Frontier) -> None:
        self.criterion, self.weight = criterion, frontier.sum(criterion.weights(frontier))
        self.impurity = np.zeros(len(self.weight))
        self.value, self.is_mixed = self.impurity[:, None], frontier.sizes > 1

    def n_words(self, layout: int) -> int:
        return 1

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        total = gather(self.weight, nodes.index)
        if self.criterion.has_counts:
            return _IndifferentScorer(nodes.kinds[None], total.astype(np.int64)[None], None)
        words = FixedPoint(total, 1).encode(self.criterion.weights(nodes), nodes)
        return _IndifferentScorer(words, nodes.sum(words), total * 2.0**-61)


class _IndifferentScorer(Scorer):
    """The one word is the weight, in the nodes' `unit` unless it is a count."""

    def __init__(self, words: Array, totals: Array, unit: Array | None) -> None:
        self.table, self.totals, self._unit = words, totals, unit
        self.risk = np.ones(totals.shape[1])

    def score(self, cuts: Spread) -> Array:
        return np.ones(cuts.left.shape[1:])

    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        weight = words[0] * (1.0 if self._unit is None else cuts.spread(self._unit))
        return weight, np.zeros((1, *weight.shape))
