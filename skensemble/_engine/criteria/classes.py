"""Measure nodes by their classes, and choose how their cuts are scored."""

from functools import cache

import numpy as np
import scipy

from skensemble._engine import memory
from skensemble._engine.core.frontier import Frontier, Selection
from skensemble._engine.core.segments import (
    Array,
    Segments,
    flatnonzero,
    gather,
    narrowest,
    owners,
    starts_of,
)
from skensemble._engine.criteria.base import Measures, Scorer
from skensemble._engine.criteria.class_labels import ClassLabels
from skensemble._engine.criteria.class_scorers import CountScorer, RealScorer
from skensemble._engine.criteria.fixed_point import limbs_needed
from skensemble._engine.criteria.packed import PackedScorer

# Leaving out a node's absent classes takes a pass over its rows, and makes more blocks. For Gini on
# counts that only pays with more classes than this, and in extra trees with four times as many.
_FEW_CLASSES = 8
# Class weights are kept sparse if a dense table would take this many bytes for each non-zero.
_SPARSE_BYTES = 64


class ClassCriterion(ClassLabels):
    def measure(self, frontier: Frontier) -> Measures:
        return _ClassMeasures(self, frontier)


class _ClassMeasures(Measures):
    """The nodes' class weights, and the tightest way to write those as words.

    Of many classes, a node's words cover only those present in it, so that deep nodes stay cheap.
    """

    criterion: ClassCriterion

    def __init__(self, criterion: ClassCriterion, frontier: Frontier) -> None:
        self.criterion, n_nodes = criterion, len(frontier.sizes)
        if criterion.has_counts and criterion.n_values == 2:
            self.packed = frontier.sum(
                gather(_two_class_table(criterion.count_bits)[0], frontier.kinds)
            )
            total, ones = self.packed & 0xFFFFFFFF, self.packed >> 32
            self.class_weights = np.empty((n_nodes, 2))
            self.class_weights[:, 0], self.class_weights[:, 1] = total - ones, ones
            self.weight, self.is_mixed = total.astype(np.float64), (ones > 0) & (ones < total)
            self.impurity = criterion.risk(self.class_weights.T) / self.weight
            self.value = self.class_weights
            return
        labels, weight = criterion.unpack(frontier)
        first_cell = frontier.spread(np.arange(0, n_nodes * criterion.n_values, criterion.n_values))
        weights = np.zeros(n_nodes * criterion.n_values, weight.dtype)
        for output in labels:
            np.add.at(weights, output + first_cell, weight)
        self.present = flatnonzero(weights != 0)
        self.n_present = np.bincount(self.present // criterion.n_values)
        self.class_weights = weights.reshape(n_nodes, -1)
        self.weight = frontier.sum(weight).astype(np.float64)
        if criterion.has_counts and criterion.name == "gini":
            counts = gather(weights, self.present)
            squares = Segments(self.n_present).sum(counts * counts)
            self.impurity = (self.weight * self.weight - squares) / self.weight / self.weight
        else:
            self.impurity = np.empty(n_nodes)
            for part in memory.pieces(n_nodes, criterion.n_values):
                shares = np.ascontiguousarray(self.class_weights[part].T) / self.weight[part]
                self.impurity[part] = criterion.risk(shares, False)
        value = self.class_weights
        if criterion.has_counts:
            value = value.astype(narrowest(int(self.weight.max())))
        if value.nbytes > memory.PIECE // 2 and value.nbytes > _SPARSE_BYTES * len(self.present):
            cells = gather(value, self.present), self.present % criterion.n_values
            value = scipy.sparse.csr_array(
                (*cells, np.append(0, self.n_present.cumsum())), value.shape
            )
        self.value, self.is_mixed = value, self.n_present >= len(criterion.edges)

    # A layout is ``classes << 5 | detail``: the bytes of a counter, or the limbs of a real weight.
    def layouts(self, index: Array, is_little: bool, is_drawn: bool) -> Array:
        criterion = self.criterion
        if criterion.has_counts and criterion.n_values == 2:
            return np.full(len(index), 2 << 5 | 4)
        if criterion.has_counts:
            total = gather(self.weight, index)
            detail = 1 + (total >= 1 << 8) + 2 * (total >= 1 << 16)
        else:
            detail = limbs_needed(np.ones(len(index)), gather(self.impurity, index))
        n_classes: Array | int = criterion.n_values
        least = _FEW_CLASSES if criterion.has_counts and criterion.name == "gini" else 2
        least *= 4 if is_drawn else 1
        if criterion.is_single and criterion.n_values > least:
            present = np.maximum(gather(self.n_present, index), least)
            n_classes = present.max() if is_little else 1 << np.frexp(present - 1)[1]
        if is_little and criterion.has_counts:
            detail[:] = detail.max()
        return np.asarray(np.minimum(n_classes, criterion.n_values) << 5 | detail)

    def n_words(self, layout: int) -> int:
        size = (layout >> 5) * (layout & 31)
        return -(-size // 8) if self.criterion.has_counts else size

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        criterion, n_classes, detail = self.criterion, layout >> 5, layout & 31
        impurity, total = gather(self.impurity, nodes.index), gather(self.weight, nodes.index)
        if criterion.has_counts and criterion.n_values == 2 and criterion.name == "gini":
            totals = gather(self.packed, nodes.index)[None]
            scorer = PackedScorer(totals, 32, np.ones(len(total)), is_centred=False)
            scorer.table, scorer.kinds = _two_class_table(criterion.count_bits), nodes.kinds
            scorer.risk = impurity * 2.0**63
            return scorer
        labels, weight = criterion.unpack(nodes)
        kinds = nodes.kinds
        if n_classes < criterion.n_values:
            weights, labels = self._keep_present(labels, nodes, n_classes)
            kinds = labels[0] << criterion.count_bits | weight if criterion.has_counts else kinds
        else:
            weights = gather(self.class_weights, nodes.index, 0)
        if not criterion.has_counts:
            return RealScorer(criterion, nodes, labels, weight, total, impurity, n_classes, detail)
        return CountScorer(criterion, kinds, weights, total, impurity, detail)

    def _keep_present(self, labels: Array, nodes: Selection, n_kept: int) -> tuple[Array, Array]:
        """Renumber the classes within each node, leaving out those that it lacks."""
        n_nodes, n_present = len(nodes.index), gather(self.n_present, nodes.index)
        node, n_values = owners(n_present), self.criterion.n_values
        local = np.arange(len(node)) - gather(starts_of(n_present), node)
        cells = gather(
            self.present, gather(starts_of(self.n_present), nodes.index).repeat(n_present) + local
        )
        kept = np.zeros(n_nodes * n_kept, self.class_weights.dtype)
        kept[node * n_kept + local] = gather(self.class_weights, cells)
        first_cell = np.arange(0, n_nodes * n_values, n_values)
        renumbered = np.empty(n_nodes * n_values, narrowest(n_kept))
        renumbered[cells + gather(first_cell - nodes.index * n_values, node)] = local
        labels = gather(renumbered, labels + nodes.spread(first_cell)).astype(np.intp)
        return kept.reshape(n_nodes, -1), labels


@cache
def _two_class_table(count_bits: int) -> Array:
    """Return the word of each kind: the count of the second class above the count of both."""
    counts = np.arange(1 << count_bits)
    return np.concatenate([counts, (counts << 32) + counts])[None]
