"""Score cuts from class weights that are written as counters or as fixed-point numbers."""

from abc import abstractmethod
from functools import cached_property, lru_cache
from math import inf

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.frontier import Selection
from skensemble._engine.core.segments import Array, gather
from skensemble._engine.criteria.base import Scorer, Spread
from skensemble._engine.criteria.class_labels import ClassLabels
from skensemble._engine.criteria.class_risks import entropy
from skensemble._engine.criteria.fixed_point import FixedPoint
from skensemble._engine.criteria.many_classes import RunningScorer

# From this many classes in a node, a running sum is cheaper than a term for each. Real weights
# take a word for each class, and need half as many.
MANY_CLASSES = {"gini": 17, "entropy": 7}
# The counters of this many classes take little room when they are decoded.
_FEW_COUNTERS = 16


def _as_counters(counts: Array, counter_bytes: int) -> Array:
    """Turn (items, classes) counts into (words, items) of counters that lie side by side."""
    n_classes, a_word = counts.shape[1], 8 // counter_bytes
    counters = np.zeros((len(counts), -(-n_classes // a_word) * a_word), f"u{counter_bytes}")
    counters[:, :n_classes] = counts
    return np.ascontiguousarray(counters.view(np.int64).T)


@lru_cache(maxsize=32)
def _counter_table(n_classes: int, counter_bytes: int, count_bits: int) -> Array:
    """Return the words of each kind."""
    one_each = _as_counters(np.eye(n_classes, dtype=np.uint8), counter_bytes)
    return (one_each[:, :, None] * np.arange(1 << count_bits)).reshape(len(one_each), -1)


class _ClassScorer(Scorer):
    """Scores cuts from the class weights of their sides."""

    criterion: ClassLabels
    parent_risk: Array
    unit: Array | None = None
    _n_words: int  # without the one that counts rows

    @abstractmethod
    def _class_words(self) -> Array: ...

    @cached_property
    def table(self) -> Array:  # type: ignore[override]
        """Made only if a route asks for it, since it grows with the number of classes."""
        words = self._class_words()
        counts_rows = len(self.totals) > len(words)
        return np.concatenate([words, np.ones_like(words[:1])]) if counts_rows else words

    def count_rows(self, sizes: Array) -> None:
        self.totals = np.concatenate([self.totals, sizes[None]])

    @abstractmethod
    def _add_classes(self, sums: Array, source: Array, cell: Array) -> None:
        """Add each row to the words of its own classes, and touch no others."""

    def add_up(self, source: Array, cell: Array, n_cells: int) -> Array:
        sums = np.zeros((len(self.totals), n_cells), np.int64)
        self._add_classes(sums[: self._n_words], source, cell)
        if len(sums) > self._n_words:
            sums[-1] = np.bincount(cell, minlength=n_cells)
        return sums

    def _scattered(self, source: Array) -> Array:
        words = self.add_up(source.ravel(), np.arange(source.size), source.size)
        return words.reshape(-1, *source.shape)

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
        criterion: ClassLabels,
        kinds: Array,
        counts: Array,
        total: Array,
        impurity: Array,
        counter_bytes: int,
    ) -> None:
        self.criterion, self.kinds, self._bytes = criterion, kinds, counter_bytes
        self._n_classes, self.totals = counts.shape[1], _as_counters(counts, counter_bytes)
        self._n_words = len(self.totals)
        self._counts, self._total_count = counts, total
        self.set_risk(impurity * total)

    @property
    def n_kinds(self) -> int:
        return int(self._n_classes << self.criterion.count_bits)

    @property
    def width(self) -> int:
        return self._n_classes if self._n_classes > _FEW_COUNTERS else len(self.totals)

    def _class_words(self) -> Array:
        return _counter_table(self._n_classes, self._bytes, self.criterion.count_bits)

    def words(self, source: Array) -> Array:
        # Tables are kept for later fits, and grow with the square of the classes.
        is_small = self._n_words * self.n_kinds <= memory.PIECE // 16
        return super().words(source) if is_small else self._scattered(source)

    def _word_of(self, kinds: Array) -> tuple[Array, Array]:
        """Return which word of each kind is not zero, and its value."""
        (label, count), a_word = self._of_kinds(), 8 // self._bytes
        one_each = _counter_table(a_word, self._bytes, 1)[0, 1::2]
        value = gather(one_each, label % a_word) * count
        return gather(label // a_word, kinds), gather(value, kinds)

    def _add_classes(self, sums: Array, source: Array, cell: Array) -> None:
        word, value = self._word_of(source)
        np.add.at(sums.ravel(), word * sums.shape[1] + cell, value)

    def _of_kinds(self) -> tuple[Array, Array]:
        """Return the class and the count that each kind stands for."""
        return np.divmod(np.arange(self.n_kinds), 1 << self.criterion.count_bits)

    def only_word(self) -> tuple[Array, Array] | None:
        if not 1 < self._n_words == len(self.totals):
            return None
        assert self.kinds is not None
        return self._word_of(self.kinds)

    def labels(self, kinds: Array) -> Array | None:
        return kinds >> self.criterion.count_bits if self.criterion.name == "entropy" else None

    def for_sorted_rows(self) -> RunningScorer | None:
        if self._n_classes < MANY_CLASSES.get(self.criterion.name, inf):
            return None
        return RunningScorer(self.criterion.name, self._of_kinds(), self._counts, None, self.risk)

    def decode(self, words: Array, real: type = np.float64) -> Array:
        counters = np.ascontiguousarray(words[: self._n_words]).view(f"u{self._bytes}")
        a_word = 8 // self._bytes
        by_class: Array = np.empty((self._n_classes, *words.shape[1:]), real)
        for label, weights in enumerate(by_class):
            weights[...] = counters[label // a_word, ..., label % a_word :: a_word]
        return by_class

    def score(self, cuts: Spread) -> Array:
        if self.criterion.name != "gini":
            return super().score(cuts)
        # The decrease of Gini's risk is the rise of ``sum(counts**2) / sum(counts)``.
        real = np.float32 if self._total_count.max() < 2**12 else np.float64  # either is exact
        counts = self.decode(cuts.left, real)
        n_left = counts.sum(axis=0)
        score = np.divide(_squares(counts), n_left, dtype=np.float64)
        counts -= cuts.spread(self._counts.T.astype(real, order="C"))
        n_right = cuts.spread(self._total_count.astype(real)) - n_left
        score += np.divide(_squares(counts), n_right, dtype=np.float64)
        score -= cuts.spread(self._total_count - self.parent_risk)
        return np.asarray(score)


def _squares(weights: Array) -> Array:
    return np.einsum("k...,k...->...", weights, weights)


class RealScorer(_ClassScorer):
    """Any weights and any number of outputs: one fixed-point number for each class."""

    def __init__(
        self,
        criterion: ClassLabels,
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
        self._n_words = n_limbs * n_classes
        self.totals = np.zeros((self._n_words, len(total)), np.int64)
        self._add_classes(self.totals, slice(None), nodes.owner)
        self.set_risk(impurity)

    @property
    def n_kinds(self) -> int:
        return self._limbs.shape[1]

    def words(self, source: Array) -> Array:
        is_bulky = memory.is_bulky(self._n_words, self.n_kinds)
        return self._scattered(source) if is_bulky else super().words(source)

    def _add_classes(self, sums: Array, source: Array | slice, cell: Array) -> None:
        limbs, n_cells = self._limbs[:, source], np.intp(sums.shape[1])
        by_limb = sums.reshape(len(limbs), -1)
        for output in self._labels:
            cells = output[source] * n_cells + cell
            for limb_sums, limb in zip(by_limb, limbs, strict=True):
                np.add.at(limb_sums, cells, limb)

    def labels(self, kinds: Array) -> Array | None:
        # Beside a row of almost no weight, an inner cut would tie with the one that wins.
        is_convex = self.criterion.is_single and self.criterion.name in ("gini", "entropy")
        is_plain = is_convex and self._limbs[0].min() > 2**36
        return gather(self._labels[0].astype(np.int32), kinds) if is_plain else None

    def score(self, cuts: Spread) -> Array:
        criterion = self.criterion
        if not (criterion.name == "gini" and criterion.is_single and self.risk.min() > 1e-3):
            return super().score(cuts)
        # In nodes this mixed, Gini's sum of squares loses nothing that matters, and is cheaper.
        score = cuts.spread((self.risk - 1) * 2.0**61)
        for words in (cuts.left, self.right(cuts)):
            weights = words[: self._n_classes].astype(np.float64)
            score = score + _squares(weights) / weights.sum(axis=0)
        return score * 2.0**-61

    def for_sorted_rows(self) -> RunningScorer | None:
        name, limbs = self.criterion.name, self._limbs
        if not self.criterion.is_single or self._n_classes < max(
            3, MANY_CLASSES.get(name, inf) / 2
        ):
            return None
        # The terms are rounded, which a side of almost no weight or an almost pure node would feel.
        if len(limbs) > 1 or limbs.min() < 2**36 or self.risk.min() < 1e-3:
            return None
        totals = self.totals[: self._n_classes].T
        return RunningScorer(name, (self._labels[0], limbs[0]), totals, self.unit, self.risk)

    def _class_words(self) -> Array:
        is_label = np.zeros((self._n_classes, self.n_kinds), bool)
        is_label[self._labels, np.arange(self.n_kinds)] = True
        return (self._limbs[:, None] * is_label).reshape(-1, is_label.shape[1])

    def only_word(self) -> tuple[Array, Array] | None:
        is_plain = len(self._labels) == 1 and len(self.totals) == self._n_classes
        return (self._labels[0], self._limbs[0]) if is_plain else None

    def decode(self, words: Array) -> Array:
        limbs = words[: self._fixed.n_limbs * self._n_classes]
        return self._fixed.decode(limbs.reshape(-1, self._n_classes, *words.shape[1:]))
