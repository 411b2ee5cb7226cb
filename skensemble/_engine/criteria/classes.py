"""Classification criteria: functions of the weight that each class has in a node."""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from itertools import pairwise

import numpy as np

from skensemble._engine.criteria.base import Criterion, Measures, Scorer, Spread
from skensemble._engine.criteria.fixed_point import FixedPoint, limbs_needed
from skensemble._engine.criteria.packed import PackedScorer
from skensemble._engine.frontier import Frontier, Selection
from skensemble._engine.segments import Array, gather, narrowest, owners, starts_of, where
from skensemble._engine.task import Target

_TINY = np.finfo(np.float64).tiny
# Below this many elements, one more block costs more than scoring absent classes does.
_WORTH_A_LAYOUT = 30_000


def _others(weights: Array, exact: bool) -> Array:
    """Return, for each class on the first axis, the weight of all other classes."""
    if len(weights) == 2:
        return weights[::-1]
    if exact:
        return weights.sum(axis=0) - weights
    # Subtracting a heavy class from the total would round the light ones away.
    others = np.zeros_like(weights)
    for label in range(1, len(weights)):
        np.add(others[label - 1], weights[label - 1], out=others[label])
    later = np.zeros_like(weights[0])
    for label in range(len(weights) - 1, 0, -1):
        later += weights[label]
        others[label - 1] += later
    return others


# A *risk* is impurity times weight. `weights` is (classes, ...); `exact` says that they are counts.
def gini(weights: Array, exact: bool) -> Array:
    if len(weights) == 2:
        return 2 * weights[0] * (weights[1] / (weights[0] + weights[1]))
    pairs, before = np.zeros_like(weights[0]), weights[0].copy()
    for own in weights[1:]:  # no subtraction, so a heavy class cannot round the light ones away
        pairs += own * before
        before += own
    return 2 * pairs / before


def entropy(weights: Array, exact: bool) -> Array:
    if exact:
        surprise = np.maximum(weights, 1)
        np.log2(np.divide(weights.sum(axis=0), surprise, out=surprise), out=surprise)
    else:
        odds = _others(weights, exact) / np.maximum(weights, _TINY * 2.0**64)
        surprise = np.log1p(np.minimum(odds, 1 / _TINY)) / np.log(2)
    return np.einsum("k...,k...->...", weights, surprise)


def misclassification(weights: Array, exact: bool) -> Array:
    return _others(weights, exact).min(axis=0)


CLASS_RISKS: dict[str, Callable[[Array, bool], Array]] = {
    "gini": gini,
    "entropy": entropy,
    "log_loss": entropy,
    "misclassification": misclassification,
    "gain_ratio": entropy,
}


class ClassCriterion(Criterion):
    """Measures nodes by their class weights, and picks the tightest way to write those as words.

    A node's words cover only the classes present in it, so that deep nodes stay cheap however
    many classes the data has.
    """

    def __init__(self, target: Target, rows: Array, weight: Array) -> None:
        assert target.n_classes is not None
        self.name, self.risk_of = target.criterion, CLASS_RISKS[target.criterion]
        self.edges = np.cumsum([0, *target.n_classes]).tolist()
        self.n_values, self.is_single = self.edges[-1], len(target.n_classes) == 1
        self.is_strictly_convex = self.is_single and self.name in ("gini", "entropy")
        self.has_counts = weight.dtype.kind == "i" and self.is_single
        labels = gather(target.y.T, rows, axis=1).astype(np.intp)
        if self.has_counts:
            self.count_bits = int(weight.max()).bit_length()
            self.kinds = (labels[0] << self.count_bits) | weight
        else:
            self.kinds = np.arange(len(rows))
            self.labels, self.weight = labels + np.array(self.edges[:-1])[:, None], weight

    def unpack(self, kinds: Array) -> tuple[Array, Array]:
        """Return the columns of `value` (outputs, rows) and the weights that `kinds` stand for."""
        if self.has_counts:
            return (kinds >> self.count_bits)[None], kinds & ((1 << self.count_bits) - 1)
        return gather(self.labels, kinds, axis=1), gather(self.weight, kinds)

    def risk(self, weights: Array, may_be_counts: bool = True) -> Array:
        if self.is_single:
            return self.risk_of(weights, self.has_counts and may_be_counts)
        risks = [self.risk_of(weights[start:stop], False) for start, stop in pairwise(self.edges)]
        return np.mean(risks, axis=0)

    def measure(self, frontier: Frontier) -> Measures:
        """The values are class weights; counts are kept narrow, since they fill much memory."""
        n_nodes = len(frontier.sizes)
        if self.has_counts and self.n_values == 2:
            self.packed = frontier.sum(gather(_two_class_table(self.count_bits)[0], frontier.kinds))
            total, ones = self.packed & 0xFFFFFFFF, self.packed >> 32
            self.weights = np.empty((n_nodes, 2))
            self.weights[:, 0], self.weights[:, 1] = total - ones, ones
            self.total, is_mixed = total.astype(np.float64), (ones > 0) & (ones < total)
            self.impurity = self.risk(self.weights.T) / self.total
            return Measures(self.total, self.impurity, self.weights, is_mixed)
        labels, weight = self.unpack(frontier.kinds)
        cells = labels + frontier.spread(np.arange(0, n_nodes * self.n_values, self.n_values))
        weights = np.zeros(n_nodes * self.n_values, weight.dtype)
        for output in cells:
            np.add.at(weights, output, weight)
        self.present = where(weights != 0)
        self.n_present = np.bincount(self.present // self.n_values)
        self.weights = weights.reshape(n_nodes, -1)
        self.total = frontier.sum(weight).astype(np.float64)
        if self.has_counts and self.name == "gini":
            counts = gather(weights, self.present)
            squares = np.add.reduceat(counts * counts, starts_of(self.n_present))
            self.impurity = (self.total * self.total - squares) / self.total / self.total
        else:
            self.impurity = self.risk(np.ascontiguousarray(self.weights.T) / self.total, False)
        value = (
            self.weights.astype(narrowest(int(self.total.max())))
            if self.has_counts
            else self.weights
        )
        return Measures(self.total, self.impurity, value, self.n_present >= len(self.edges))

    def values(self, measured: Array, weight: Array) -> Array:
        if not self.has_counts:  # the sum in its own order makes a pure node's share exactly one
            weight = measured[:, : self.edges[1]].sum(axis=1)
        return measured / weight[:, None]

    def clip(self, value: Array, bounds: Array) -> Array:
        if self.n_values == 1:
            return value
        share = value[:, 1].clip(*bounds)
        return np.stack([1 - share, share], axis=1)

    # A layout is ``classes << 5 | detail``: the bytes of a counter, or the limbs of a real weight.
    def layouts(self, index: Array, work: int) -> Array:
        if self.has_counts and self.n_values == 2:
            return np.full(len(index), 2 << 5 | 4)
        present = gather(self.n_present, index)
        if not self.is_single:
            present = np.full(len(index), self.n_values)
        if self.has_counts:
            total = gather(self.total, index)
            detail = np.where(present == 2, 1, 1 + (total >= 1 << 8) + 2 * (total >= 1 << 16))
        else:
            impurity = gather(self.impurity, index)
            detail = limbs_needed(np.ones(len(index)), impurity)
        if work < _WORTH_A_LAYOUT:
            present = np.full(len(index), present.max())
            if self.has_counts:
                detail = np.full(len(index), np.min_scalar_type(int(total.max())).itemsize)
        elif self.is_single:
            present = np.minimum(1 << np.frexp(present - 1)[1], self.n_values)
        if self.has_counts:
            detail[present == 2] = 4
        return present << 5 | detail

    def n_words(self, layout: int) -> int:
        size = (layout >> 5) * (layout & 31)
        return -(-size // 8) if self.has_counts else size

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        n_classes, detail = layout >> 5, layout & 31
        impurity, total = gather(self.impurity, nodes.index), gather(self.total, nodes.index)
        is_packed = self.has_counts and n_classes == 2 and self.name == "gini"
        if is_packed and self.n_values == 2:
            return self._packed_scorer(gather(self.packed, nodes.index), nodes.kinds, impurity)
        labels, weight = self.unpack(nodes.kinds)
        kinds = nodes.kinds
        if n_classes < self.n_values:
            weights, labels = self._keep_present(labels, nodes, n_classes)
            kinds = labels[0] << self.count_bits | weight if self.has_counts else kinds
        else:
            weights = gather(self.weights, nodes.index, 0)
        if not self.has_counts:
            return _RealScorer(self, nodes, labels, weight, total, impurity, n_classes, detail)
        if is_packed:
            return self._packed_scorer(
                (weights[:, 1] << 32) + total.astype(np.int64), kinds, impurity
            )
        return _CountScorer(self, kinds, labels[0], weights, impurity * total, detail)

    def _packed_scorer(self, totals: Array, kinds: Array, impurity: Array) -> Scorer:
        scorer = PackedScorer(totals[None], 32, np.ones(len(totals)))
        scorer.table, scorer.kinds = _two_class_table(self.count_bits), kinds
        scorer.risk = impurity * 2.0**63
        return scorer

    def _keep_present(self, labels: Array, nodes: Selection, n_kept: int) -> tuple[Array, Array]:
        """Renumber the classes within each node, leaving out those that it lacks."""
        n_nodes, n_present = len(nodes.index), gather(self.n_present, nodes.index)
        node = owners(n_present)
        local = np.arange(len(node)) - gather(starts_of(n_present), node)
        cells = gather(
            self.present, gather(starts_of(self.n_present), nodes.index).repeat(n_present) + local
        )
        kept = np.zeros(n_nodes * n_kept, self.weights.dtype)
        kept[node * n_kept + local] = gather(self.weights, cells)
        first_cell = np.arange(0, n_nodes * self.n_values, self.n_values)
        renumbered = np.empty(n_nodes * self.n_values, narrowest(n_kept))
        renumbered[cells + gather(first_cell - nodes.index * self.n_values, node)] = local
        labels = gather(renumbered, labels + nodes.spread(first_cell)).astype(np.intp)
        return kept.reshape(n_nodes, -1), labels


@cache
def _two_class_table(count_bits: int) -> Array:
    """Return the word of each kind: the count of the second class above the count of both."""
    counts = np.arange(1 << count_bits)
    return np.concatenate([counts, (counts << 32) + counts])[None]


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

    criterion: ClassCriterion
    parent_risk: Array
    unit: Array | None = None

    def decode(self, words: Array) -> Array:
        """Return (classes, ...) weights."""
        raise NotImplementedError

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


class _CountScorer(_ClassScorer):
    """Whole counts, as counters of one, two or four bytes that lie side by side in the words."""

    def __init__(
        self,
        criterion: ClassCriterion,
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
        squares: Array = counters.astype(np.float32 if self._bytes == 1 else np.float64)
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


class _RealScorer(_ClassScorer):
    """Any weights and any number of outputs: one fixed-point number for each class."""

    def __init__(
        self,
        criterion: ClassCriterion,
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
