"""Score cuts from class weights that are written as counters or as fixed-point numbers."""

from abc import abstractmethod
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from skensemble._engine.criteria.base import Scorer, Spread
from skensemble._engine.criteria.class_risks import entropy
from skensemble._engine.criteria.fixed_point import FixedPoint
from skensemble._engine.frontier import Selection
from skensemble._engine.segments import Array, gather, owners

if TYPE_CHECKING:
    from skensemble._engine.criteria.classes import ClassCriterion


def _pack(counts: Array, counter_bytes: int) -> Array:
    """Turn (items, classes) counts into (words, items) of counters that lie side by side."""
    n_classes, a_word = counts.shape[1], 8 // counter_bytes
    counters = np.zeros((len(counts), -(-n_classes // a_word) * a_word), f"u{counter_bytes}")
    counters[:, :n_classes] = counts
    return np.ascontiguousarray(counters.view(np.int64).T)


@lru_cache(maxsize=32)
def _counter_table(n_classes: int, counter_bytes: int, count_bits: int) -> tuple[Array, Array]:
    """Return the words of each kind, and the one of them that is not zero."""
    one_each = _pack(np.eye(n_classes, dtype=np.uint8), counter_bytes)
    table = (one_each[:, :, None] * np.arange(1 << count_bits)).reshape(len(one_each), -1)
    return table, table.sum(axis=0)


class _ClassScorer(Scorer):
    """Scores cuts from the class weights of their sides."""

    criterion: "ClassCriterion"
    parent_risk: Array
    unit: Array | None = None

    @abstractmethod
    def decode(self, words: Array) -> Array:
        """Return (classes, ...) weights."""

    def _total(self, weights: Array) -> Array:
        return weights[: None if self.criterion.is_single else self.criterion.edges[1]].sum(axis=0)

    def score(self, cuts: Spread) -> Array:
        left, right = self.decode(cuts.left), self.decode(self.right(cuts))
        gain = self.criterion.risk(left)
        gain += self.criterion.risk(right)
        np.subtract(cuts.spread(self.parent_risk), gain, out=gain)
        if self.criterion.name == "gain_ratio":
            gain /= entropy(np.array([self._total(left), self._total(right)]), False)
        return gain

    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        weights = self.decode(words)
        total = self._total(weights)
        shares = weights[1:] if len(weights) == 2 else weights
        return total if self.unit is None else total * cuts.spread(self.unit), shares / total

    def set_risk(self, parent_risk: Array) -> None:
        self.parent_risk = parent_risk
        is_ratio = self.criterion.name == "gain_ratio"
        self.risk = np.ones_like(parent_risk) if is_ratio else parent_risk


class CountScorer(_ClassScorer):
    """Whole counts, as counters of one, two or four bytes that lie side by side in the words."""

    def __init__(
        self,
        criterion: "ClassCriterion",
        kinds: Array,
        labels: Array,
        counts: Array,
        risk: Array,
        counter_bytes: int,
    ) -> None:
        self.criterion, self.kinds, self._bytes = criterion, kinds, counter_bytes
        self._n_classes, self.totals = counts.shape[1], _pack(counts, counter_bytes)
        self.table, self._nonzero = _counter_table(
            self._n_classes, counter_bytes, criterion.count_bits
        )
        self._n_words, self._labels = len(self.table), labels
        self._exact = (
            np.float32 if counter_bytes == 1 or counts.sum(axis=1).max() < 2**12 else np.float64
        )
        self.set_risk(risk)

    def only_word(self) -> tuple[Array, Array] | None:
        if not 1 < self._n_words == len(self.table):
            return None
        assert self.kinds is not None
        return self._labels // (8 // self._bytes), gather(self._nonzero, self.kinds)

    def labels(self, kinds: Array) -> Array | None:
        return kinds >> self.criterion.count_bits if self.criterion.is_strictly_convex else None

    def _counters(self, words: Array) -> Array:
        """Return (words, cuts, counters)."""
        counters = np.ascontiguousarray(words[: self._n_words]).view(f"u{self._bytes}")
        return counters.reshape(self._n_words, -1, 8 // self._bytes)

    def decode(self, words: Array) -> Array:
        counters = self._counters(words)
        by_class = np.empty((self._n_classes, counters.shape[1]))
        for label, weights in enumerate(by_class):
            weights[:] = counters[label // counters.shape[2], :, label % counters.shape[2]]
        return by_class.reshape(-1, *words.shape[1:])

    def score(self, cuts: Spread) -> Array:
        if self.criterion.name != "gini":
            return super().score(cuts)
        gain = self._gini(cuts.left)
        gain += self._gini(self.right(cuts))
        return np.subtract(cuts.spread(self.parent_risk), gain, out=gain)

    def _gini(self, words: Array) -> Array:
        """As `gini`, on the counters where they lie. Sums of small squares are exact in float32."""
        counters = self._counters(words)
        a_word = counters.shape[-1]
        squares: Array = counters.astype(self._exact)
        squares *= squares
        squares = squares.sum(axis=0) if len(squares) > 1 else squares[0]
        # Multiplying by a one in each counter adds them all up in the highest.
        ones = np.uint64((2**64 - 1) // (2 ** (8 * self._bytes) - 1))
        total = words[: self._n_words].sum(axis=0) if self._n_words > 1 else words[0]
        total = (
            ((total.view(np.uint64) * ones) >> (64 - 8 * self._bytes))
            .view(np.int64)
            .astype(np.float64)
        )
        risk = total * total
        risk -= (squares @ np.ones(a_word, squares.dtype)).reshape(total.shape)
        risk /= total
        return risk


class RealScorer(_ClassScorer):
    """Any weights and any number of outputs: one fixed-point number for each class."""

    def __init__(
        self,
        criterion: "ClassCriterion",
        nodes: Selection,
        labels: Array,
        weight: Array,
        total: Array,
        impurity: Array,
        n_classes: int,
        n_limbs: int,
    ) -> None:
        self.criterion, self.unit, self._n_classes = criterion, total, n_classes
        self._fixed = FixedPoint(total, n_limbs)
        self._labels, self._limbs = labels, self._fixed.encode(weight, nodes)
        self.totals = np.zeros((n_limbs * n_classes, len(total)), np.int64)
        for output in labels:
            cells = output * len(total) + owners(nodes.sizes)
            for totals, limb in zip(self.totals.reshape(n_limbs, -1), self._limbs, strict=True):
                np.add.at(totals, cells, limb)
        self.set_risk(impurity)

    def labels(self, kinds: Array) -> Array | None:
        # Beside a row of almost no weight, an inner cut would tie with the one that wins.
        is_plain = self.criterion.is_strictly_convex and self._limbs[0].min() > 2**36
        return gather(self._labels[0].astype(np.int32), kinds) if is_plain else None

    def score(self, cuts: Spread) -> Array:
        criterion = self.criterion
        if not (criterion.name == "gini" and criterion.is_single and self.risk.min() > 1e-3):
            return super().score(cuts)
        # In nodes this mixed, Gini's sum of squares loses nothing that matters, and is cheaper.
        score = cuts.spread((self.risk - 1) * 2.0**61)
        for words in (cuts.left, self.right(cuts)):
            weights = words[: self._n_classes].astype(np.float64)
            score = score + np.einsum("k...,k...->...", weights, weights) / weights.sum(axis=0)
        return score * 2.0**-61

    @cached_property
    def table(self) -> Array:  # type: ignore[override]
        is_label = (self._labels[:, None] == np.arange(self._n_classes)[:, None]).any(axis=0)
        return (self._limbs[:, None] * is_label).reshape(-1, is_label.shape[1])

    def only_word(self) -> tuple[Array, Array] | None:
        is_plain = len(self._labels) == 1 and len(self.totals) == self._n_classes
        return (self._labels[0], self._limbs[0]) if is_plain else None

    def decode(self, words: Array) -> Array:
        limbs = words[: self._fixed.n_limbs * self._n_classes]
        return self._fixed.decode(limbs.reshape(-1, self._n_classes, *words.shape[1:]))
