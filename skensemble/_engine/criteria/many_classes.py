"""Score sorted rows at a cost that does not grow with the number of classes.

Gini impurity and entropy depend on the classes only through a sum of one term each. A row that
moves to the left changes one term on either side, by what its class's count so far tells.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from skensemble._engine.core.frontier import Nodes
from skensemble._engine.core.segments import Array, gather, narrowest, segment_cumsum
from skensemble._engine.criteria.base import Scorer, Spread

_TABLED = 1 << 15  # the terms of lighter nodes are looked up


class RunningScorer(Scorer):
    """The words are the sum of terms on the left, its change on the right, weight and rows.

    `rows` holds the class and the whole weight of each column of the `table` that it stands in for,
    and `totals` the (nodes, classes) weights. Real weights come with their nodes' `unit`.
    """

    def __init__(
        self,
        criterion: str,
        rows: tuple[Array, Array],
        totals: Array,
        unit: Array | None,
        risk: Array,
    ) -> None:
        self.risk = risk
        self._is_gini, self._rows, self._by_class = criterion == "gini", rows, totals
        self._weight, self._unit = totals.sum(axis=1), unit
        self._scale = 1.0 if unit is None else 2.0**-61  # from whole weights to those of the score
        most = int(self._weight.max())
        self._term_unit = 2.0 ** (most.bit_length() + 6 - 62)  # a logarithm adds up to six bits
        self._term: Callable[[Array], Array] = self._compute_terms
        if most < _TABLED:
            self._term = partial(gather, self._compute_terms(np.arange(most + 1)))
        self._terms = self._term(totals).sum(axis=1)

    def _compute_terms(self, weight: Array) -> Array:
        if self._is_gini and self._unit is None:
            return weight * weight
        terms = weight.astype(np.float64)
        terms *= (
            terms * self._scale
            if self._is_gini
            else np.log2(np.maximum(terms, 1)) / self._term_unit
        )
        return np.rint(terms, out=terms).astype(np.int64)

    def accumulate(self, source: Array, nodes: Nodes) -> Array:
        """Return the words of all prefixes of the sorted (slots, rows) columns of the table."""
        n_nodes, n_classes = self._by_class.shape
        words = np.ones((4, *source.shape), np.int64)
        labels = gather(self._rows[0].astype(narrowest(n_classes - 1)), source)
        weight = self._rows[1].take(source, None, words[2], "wrap")
        order = labels.argsort(kind="stable")
        order += np.arange(0, source.size, source.shape[1])[:, None]
        # The weight up to each row, were all taken class by class. Overflow cancels in differences.
        through = np.empty_like(weight)
        through.ravel()[order] = gather(weight, order).cumsum(axis=1)
        ends = self._by_class.T.cumsum().reshape(n_classes, n_nodes).T.copy()
        cells = labels + nodes.spread(np.arange(0, ends.size, n_classes))
        on_left = through - gather(ends - self._by_class, cells)
        on_right = gather(ends, cells) - through
        np.subtract(self._term(on_left), self._term(on_left - weight), words[0])
        np.subtract(self._term(on_right), self._term(on_right + weight), words[1])
        self.totals = np.array([self._terms, -self._terms, self._weight, nodes.sizes])
        return segment_cumsum(words, nodes.starts, self.totals[:, None])

    def score(self, cuts: Spread) -> Array:
        left, change, n_left = cuts.left[:3]
        n_right = cuts.spread(self._weight) - n_left
        if self._is_gini:
            score = left / n_left + (cuts.spread(self._terms) + change) / n_right
            return np.asarray(score - cuts.spread(self._terms / self._weight))
        gain = left + change + cuts.spread(self._term(self._weight))
        gain -= self._term(n_left) + self._term(n_right)
        return np.asarray(gain * (self._term_unit * self._scale))

    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        weight = (
            words[2] if self._unit is None else words[2] * cuts.spread(self._unit * self._scale)
        )
        return weight, np.zeros((0, *words.shape[1:]))
