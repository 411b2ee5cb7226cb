"""Measure nodes by their classes, and choose how their cuts are scored."""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from skensemble._engine import memory
from skensemble._engine.core.frontier import Frontier, Nodes, Selection
from skensemble._engine.core.segments import (
    Array,
    flatnonzero,
    gather,
    narrowest,
    owners,
    starts_of,
)
from skensemble._engine.core.task import Target
from skensemble._engine.criteria.base import Criterion, Measures, Scorer
from skensemble._engine.criteria.class_risks import CLASS_RISKS
from skensemble._engine.criteria.class_scorers import CountScorer, RealScorer
from skensemble._engine.criteria.fixed_point import limbs_needed
from skensemble._engine.criteria.packed import PackedScorer

# Leaving out absent classes costs a pass over the rows and more blocks. Gini on counts is so cheap
# that this many classes do not repay it, nor four times as many where each pair has one cut.
_FEW_CLASSES = 8
# Values are kept sparse until the end if they would take this much for each class that is present.
_SPARSE_BYTES = 64


class ClassCriterion(Criterion):
    """Measures nodes by their class weights, and picks the tightest way to write those as words.

    Of many classes, a node's words cover only those present in it, so that deep nodes stay cheap.
    """

    def __init__(self, target: Target, rows: Array, weight: Array) -> None:
        assert target.n_classes is not None
        self.name, self.risk_of = target.criterion, CLASS_RISKS[target.criterion]
        self.edges = np.cumsum([0, *target.n_classes]).tolist()
        self.n_values, self.is_single = self.edges[-1], len(target.n_classes) == 1
        self.is_strictly_convex = self.is_single and self.name in ("gini", "entropy")
        self.has_counts = weight.dtype.kind == "i" and self.is_single
        if not self.has_counts:
            self.kinds, self.weight = np.arange(len(rows)), weight
        if not self.is_single:
            dtype = narrowest(self.n_values)
            self.labels = gather(target.y.T.astype(dtype, order="C"), rows, axis=1)
            self.labels += np.array(self.edges[:-1], dtype)[:, None]
        elif self.has_counts:
            self.count_bits = int(weight.max()).bit_length()
            self.kinds = (gather(target.y, rows).astype(np.intp) << self.count_bits) | weight
        else:
            self.labels = gather(target.y, rows).astype(np.intp)[None]

    def unpack(self, nodes: Nodes) -> tuple[Array, Array]:
        """Return each row's columns of `value`, as (outputs, rows), and its weight."""
        if self.has_counts:
            return (nodes.kinds >> self.count_bits)[None], self.weights(nodes)
        return gather(self.labels, nodes.kinds, axis=1), self.weights(nodes)

    def weights(self, nodes: Nodes) -> Array:
        if self.has_counts:
            return nodes.kinds & ((1 << self.count_bits) - 1)
        return gather(self.weight, nodes.kinds)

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
            self.class_weights = np.empty((n_nodes, 2))
            self.class_weights[:, 0], self.class_weights[:, 1] = total - ones, ones
            self.total, is_mixed = total.astype(np.float64), (ones > 0) & (ones < total)
            self.impurity = self.risk(self.class_weights.T) / self.total
            return Measures(self.total, self.impurity, self.class_weights, is_mixed)
        labels, weight = self.unpack(frontier)
        first_cell = frontier.spread(np.arange(0, n_nodes * self.n_values, self.n_values))
        self.class_weights = np.empty(0)  # the last depth's make room
        weights = np.zeros(n_nodes * self.n_values, weight.dtype)
        for output in labels:
            np.add.at(weights, output + first_cell, weight)
        self.present = flatnonzero(weights != 0)
        self.n_present = np.bincount(self.present // self.n_values)
        self.class_weights = weights.reshape(n_nodes, -1)
        self.total = frontier.sum(weight).astype(np.float64)
        if self.has_counts and self.name == "gini":
            counts = gather(weights, self.present)
            squares = np.add.reduceat(counts * counts, starts_of(self.n_present))
            self.impurity = (self.total * self.total - squares) / self.total / self.total
        else:
            self.impurity = np.empty(n_nodes)
            for part in memory.pieces(n_nodes, self.n_values):
                shares = np.ascontiguousarray(self.class_weights[part].T) / self.total[part]
                self.impurity[part] = self.risk(shares, False)
        value = self.class_weights
        if self.has_counts:
            value = value.astype(narrowest(int(self.total.max())))
        if value.nbytes > memory.PIECE // 2 and value.nbytes > _SPARSE_BYTES * len(self.present):
            cells = gather(value, self.present), self.present % self.n_values
            value = sparse.csr_array((*cells, np.append(0, self.n_present.cumsum())), value.shape)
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
    def layouts(self, index: Array, is_little: bool, is_drawn: bool) -> Array:
        if self.has_counts and self.n_values == 2:
            return np.full(len(index), 2 << 5 | 4)
        if self.has_counts:
            total = gather(self.total, index)
            detail = 1 + (total >= 1 << 8) + 2 * (total >= 1 << 16)
        else:
            detail = limbs_needed(np.ones(len(index)), gather(self.impurity, index))
        n_classes: Array | int = self.n_values
        least = _FEW_CLASSES if self.has_counts and self.name == "gini" else 2
        least *= 4 if is_drawn else 1
        if self.is_single and self.n_values > least:
            present = np.maximum(gather(self.n_present, index), least)
            n_classes = present.max() if is_little else 1 << np.frexp(present - 1)[1]
        if is_little and self.has_counts:
            detail[:] = detail.max()
        return np.asarray(np.minimum(n_classes, self.n_values) << 5 | detail)

    def n_words(self, layout: int) -> int:
        size = (layout >> 5) * (layout & 31)
        return -(-size // 8) if self.has_counts else size

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        n_classes, detail = layout >> 5, layout & 31
        impurity, total = gather(self.impurity, nodes.index), gather(self.total, nodes.index)
        if self.has_counts and self.n_values == 2 and self.name == "gini":
            totals = gather(self.packed, nodes.index)[None]
            scorer = PackedScorer(totals, 32, np.ones(len(total)), is_centred=False)
            scorer.table, scorer.kinds = _two_class_table(self.count_bits), nodes.kinds
            scorer.risk = impurity * 2.0**63
            return scorer
        labels, weight = self.unpack(nodes)
        kinds = nodes.kinds
        if n_classes < self.n_values:
            weights, labels = self._keep_present(labels, nodes, n_classes)
            kinds = labels[0] << self.count_bits | weight if self.has_counts else kinds
        else:
            weights = gather(self.class_weights, nodes.index, 0)
        if not self.has_counts:
            return RealScorer(self, nodes, labels, weight, total, impurity, n_classes, detail)
        return CountScorer(self, kinds, weights, total, impurity, detail)

    def _keep_present(self, labels: Array, nodes: Selection, n_kept: int) -> tuple[Array, Array]:
        """Renumber the classes within each node, leaving out those that it lacks."""
        n_nodes, n_present = len(nodes.index), gather(self.n_present, nodes.index)
        node = owners(n_present)
        local = np.arange(len(node)) - gather(starts_of(n_present), node)
        cells = gather(
            self.present, gather(starts_of(self.n_present), nodes.index).repeat(n_present) + local
        )
        kept = np.zeros(n_nodes * n_kept, self.class_weights.dtype)
        kept[node * n_kept + local] = gather(self.class_weights, cells)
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
