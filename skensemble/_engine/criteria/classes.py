"""Classification criteria: functions of the weight that each class has in a node."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from skensemble._engine.criteria.base import Criterion, Measures, Scorer, Spread
from skensemble._engine.criteria.fixed_point import FixedPoint, limbs_needed
from skensemble._engine.criteria.packed import PackedScorer
from skensemble._engine.frontier import Frontier, Selection
from skensemble._engine.segments import Array, gather, owners, ranges, where
from skensemble._engine.task import Target

_TINY = np.finfo(np.float64).tiny
# Below this many elements, one more block costs more than scoring absent classes does.
_WORTH_A_LAYOUT = 6000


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
    total = weights.sum(axis=0)
    if exact:
        return (total * total - np.einsum("k...,k...->...", weights, weights)) / total
    return np.einsum("k...,k...->...", weights / total, _others(weights, exact))


def entropy(weights: Array, exact: bool) -> Array:
    surprise = _others(weights, exact) / np.maximum(weights, _TINY * 2.0**64)
    if exact:
        surprise += 1
        np.log2(surprise, out=surprise)
    else:
        surprise = np.log1p(np.minimum(surprise, 1 / _TINY)) / np.log(2)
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

    def risk(self, weights: Array) -> Array:
        if self.is_single:
            return self.risk_of(weights, self.has_counts)
        risks = [self.risk_of(weights[start:stop], False) for start, stop in pairwise(self.edges)]
        return np.mean(risks, axis=0)

    def measure(self, frontier: Frontier) -> Measures:
        n_nodes = len(frontier.sizes)
        labels, weight = self.unpack(frontier.kinds)
        if self.has_counts and self.n_values == 2:
            self.packed = frontier.sum(weight * ((labels[0] << 32) + 1))
            ones = self.packed >> 32
            weights = np.array([(self.packed & 0xFFFFFFFF) - ones, ones], np.float64)
        else:
            cells = labels * n_nodes
            cells += owners(frontier.sizes)
            weight = weight if self.is_single else np.tile(weight, len(labels))
            weights = np.bincount(cells.ravel(), weight, self.n_values * n_nodes)
            weights = weights.reshape(self.n_values, n_nodes)
        self.weights, self.n_present = weights, (weights > 0).sum(axis=0)
        self.total = weights[: self.edges[1]].sum(axis=0)
        shares = weights / self.total
        self.impurity = self.risk(weights) / self.total if self.has_counts else self.risk(shares)
        return Measures(self.total, self.impurity, shares.T, self.n_present >= len(self.edges))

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
        labels, weight = self.unpack(nodes.kinds)
        weights = gather(self.weights, nodes.index, axis=1)
        if n_classes < self.n_values:
            weights, labels = _keep_present(weights, labels, nodes, n_classes)
        impurity, total = gather(self.impurity, nodes.index), gather(self.total, nodes.index)
        if not self.has_counts:
            return _RealScorer(self, nodes, labels, weight, total, impurity, n_classes, detail)
        kinds = nodes.kinds if n_classes == self.n_values else labels[0] << self.count_bits | weight
        if n_classes > 2 or self.name != "gini":
            return _CountScorer(self, kinds, weights, impurity * total, np.dtype(f"u{detail}"))
        totals = (weights[1].astype(np.int64) << 32) + total.astype(np.int64)
        scorer = PackedScorer(totals[None], 32, np.ones(len(total)))
        counts = np.arange(1 << self.count_bits)
        scorer.table = np.concatenate([counts, (counts << 32) + counts])[None]
        scorer.kinds, scorer.risk = kinds, impurity * 2.0**63
        return scorer


def _keep_present(
    weights: Array, labels: Array, nodes: Selection, n_kept: int
) -> tuple[Array, Array]:
    """Renumber the classes within each node, leaving out those that it lacks."""
    n_classes, n_nodes = weights.shape
    by_node = np.ascontiguousarray(weights.T)
    present = where(by_node > 0)
    node = present // n_classes
    local = ranges(np.zeros(n_nodes, np.intp), np.bincount(node))
    kept = np.zeros((n_kept, n_nodes))
    kept[local, node] = gather(by_node, present)
    renumbered = np.empty(by_node.size, np.intp)
    renumbered[present] = local
    return kept, gather(renumbered, labels + nodes.spread(np.arange(0, by_node.size, n_classes)))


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
        weights: Array,
        risk: Array,
        counter: np.dtype[np.unsignedinteger],
    ) -> None:
        self.criterion, self.kinds, self._counter = criterion, kinds, counter
        self._n_classes = len(weights)
        self.totals = self._pack(weights.T)
        one_each = self._pack(np.eye(self._n_classes))
        counts = np.arange(1 << criterion.count_bits)
        self.table = (one_each[:, :, None] * counts).reshape(len(one_each), -1)
        self._n_words = len(one_each)
        if self._n_words > 1:
            self.only_word = (kinds >> criterion.count_bits) // (8 // counter.itemsize)
        self.set_risk(risk)

    def _pack(self, counts: Array) -> Array:
        a_word = 8 // self._counter.itemsize
        counters = np.zeros((len(counts), -(-self._n_classes // a_word) * a_word), self._counter)
        counters[:, : self._n_classes] = counts
        return np.ascontiguousarray(counters.view(np.int64).T)

    def decode(self, words: Array) -> Array:
        shape = words.shape[1:]
        counters = np.ascontiguousarray(words[: self._n_words]).view(self._counter)
        counters = counters.reshape(self._n_words, -1, 8 // self._counter.itemsize)
        by_class = counters[..., : self._n_classes].transpose(0, 2, 1).astype(np.float64, order="C")
        return by_class.reshape(-1, *shape)[: self._n_classes]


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
        is_label = (labels[:, None] == np.arange(n_classes)[:, None]).any(axis=0)
        limbs = self._fixed.encode(weight, nodes)
        self.table = (limbs[:, None] * is_label).reshape(n_limbs * n_classes, -1)
        self.totals = nodes.sum(self.table)
        if criterion.is_single and n_limbs == 1:
            self.only_word = labels[0]
        self.set_risk(impurity)

    def decode(self, words: Array) -> Array:
        limbs = words[: self._fixed.n_limbs * self._n_classes]
        return self._fixed.decode(limbs.reshape(-1, self._n_classes, *words.shape[1:]))
