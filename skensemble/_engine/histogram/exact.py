"""Exact shallow trees for squared error, grown from histograms.

Boosting grows many small trees on the same rows. Summing bins that were made once, and subtracting
siblings, is then several times faster than searching each depth anew.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy import sparse

from skensemble._engine.columns import between, is_sparse
from skensemble._engine.histogram.bins import DenseBins
from skensemble._engine.histogram.cuts import Found, Limits, best_cuts, tolerance_of
from skensemble._engine.histogram.growth import Growth, Node
from skensemble._engine.histogram.inner_cuts import SortedBins
from skensemble._engine.histogram.learner import Binned
from skensemble._engine.histogram.round import Round
from skensemble._engine.histogram.sums import Rows
from skensemble._engine.histogram.words import pack_exactly
from skensemble._engine.predict import Predictor
from skensemble._engine.search.choice import TIE
from skensemble._engine.segments import Array, first_of_each, gather, where
from skensemble._engine.task import Fit, Matrix, Rules

# The words must resolve each searched node's deviations to this share, or the tree is given up.
_PRECISION = 1e-6
_LARGEST_OFFSET = 1e3  # of a node's mean, in its standard deviations
_MAX_LEAVES = 64
# Up to this many cells, one bin for each value is cheaper than opening bins.
_FEW_CELLS = 4096


def suits(X: Matrix, rules: Rules) -> bool:
    """Tell whether trees under these rules can be grown here, and are small enough to gain."""
    n_leaves = min(rules.max_leaf_nodes or 2**30, 2 ** min(rules.max_depth or 30, 30))
    sees_all = (rules.max_features or X.shape[1]) >= X.shape[1]
    return n_leaves <= _MAX_LEAVES and sees_all and not rules.ccp_alpha and rules.monotonic is None


class ShallowLearner(Binned):
    def __init__(self, X: Matrix, n_levels: Array, rules: Rules) -> None:
        n_rows, n_features = X.shape
        # Bins of about a third of the square root of the rows leave few to be opened.
        max_bins = max(int(3 * np.sqrt(n_rows)), _FEW_CELLS // n_features)
        keeps_all = is_sparse(X) or n_rows <= 4 * max_bins
        super().__init__(X, n_levels, rules, n_rows if keeps_all else max_bins, None)
        self.X, cells = X, self.bins.cells
        self._by_column = sparse.csc_array(X) if sparse.issparse(X) else X.T[cells.feature]
        self.sorted_bins = None
        if cells.is_merged.any():
            assert isinstance(self.bins, DenseBins)
            self.sorted_bins = SortedBins(self._by_column, self.bins, self.layout)

    def values(self, column: int) -> Array:
        stored = self._by_column
        if not sparse.issparse(stored):
            return np.asarray(stored[column])
        entries = slice(*stored.indptr[self.bins.cells.feature[column] :][:2])
        values = np.zeros(self.n_rows, stored.dtype)
        values[stored.indices[entries]] = stored.data[entries]
        return values

    def grow(self, y: Array, weight: Array | None, seeds: Sequence[int]) -> list[Fit | None]:
        """Grow a tree for each row of `y`; None where fixed point cannot do so exactly."""
        rows: Rows = range(self.n_rows)
        if weight is not None:
            rows = rows if weight.all() else where(weight > 0)
            weight = weight.astype(np.float64, copy=False)
        fits: list[Fit | None] = []
        with np.errstate(all="ignore"):  # places that are no cuts divide by zero
            for some in self.batches(len(y)):
                grower = _ExactRound(self, y[some], weight, rows)
                fits += map(grower.fit, grower.grow(rows, len(rows), seeds[some]))
        return fits


class _ExactRound(Round):
    data: ShallowLearner

    def __init__(self, data: ShallowLearner, y: Array, weight: Array | None, rows: Rows) -> None:
        self.y, self.weight = y.astype(np.float64, copy=False), weight
        # A median is a centre that no outlier can drag away from the other rows.
        probe = np.sort(self.y[:, np.asarray(rows[:: max(1, len(rows) // 32)])], axis=1)
        self.centre = probe[:, probe.shape[1] // 2]
        pull = self.y - self.centre[:, None]
        self.total_weight, hessian = float(len(rows)), None
        if weight is not None:
            pull *= weight
            self.total_weight = weight.sum()
            if self.total_weight != len(rows) or weight.max() != 1:
                hessian = weight
        words = pack_exactly(pull, hessian, with_magnitude=data.sorted_bins is not None)
        least = data.rules.min_weight_fraction_leaf * self.total_weight * (1 - 1e-9)
        super().__init__(data, words, pull, least)
        self.gain_unit = words.gradient_unit**2 / words.hessian_unit
        self.labels, self.new_label = np.zeros(y.shape, np.int16), count(1)
        if not isinstance(rows, range):
            self.labels -= weight == 0
        self.last_left: dict[Node, float] = {}  # of cuts inside a bin

    def _accepts(self, node: Node, gain: float) -> bool:
        least = self.rules.min_impurity_decrease * self.total_weight * (1 - TIE)
        if gain < 0 or gain * self.gain_unit[node.tree] < least:
            return False
        if gain > 0:
            return True
        y = self.y[node.tree][node.rows]  # a cut that gains nothing can still prepare the next
        return bool(y.min() < y.max())

    def _best_cuts(
        self, nodes: list[Node], histograms: Array, totals: Array, limits: Limits
    ) -> Found:
        found, sorted_bins = (
            best_cuts(self.layout, histograms, totals, limits),
            self.data.sorted_bins,
        )
        if sorted_bins is None:
            return found
        edges = histograms[..., : self.layout.n_cuts]
        opened = sorted_bins.promising(edges, totals, found.gain, self.words.magnitude_unit)
        if not len(opened[0]):
            return found
        identity = np.array([(node.tree, node.label) for node in nodes]).T
        node, cell, gain, left, value = sorted_bins.search(
            opened, self.words, self.labels, identity, totals, limits
        )
        best = found.gain.copy()
        np.maximum.at(best, node, gain)
        tolerance = tolerance_of(best, totals)
        hits = where((gain >= gather(best - tolerance, node)) & (gain > 0))
        for hit in hits[first_of_each(node[hits])].tolist():
            own = node[hit]
            is_beaten = found.gain[own] < max(best[own] - tolerance[own], 0)
            if is_beaten or cell[hit] <= found.cell[own]:
                found.gain[own] = best[own] * (best[own] > 8 * tolerance[own])
                found.cell[own], found.left[own] = cell[hit], left[hit]
                found.listed.pop(own, None)
                self.last_left[nodes[own]] = value[hit]
        return found

    def _sides(self, node: Node, column: int) -> tuple[Array, Array]:
        if node.listed is not None:
            return super()._sides(node, column)
        values = self.data.values(column)
        if not isinstance(node.rows, range):
            values = gather(values, node.rows)
        if node in self.last_left:
            is_left = values <= self.last_left[node]
            if self.layout.missing_left[node.cell]:
                is_left |= np.isnan(values)
            left, right = where(is_left), where(~is_left)
        else:
            left, right = super()._sides(node, column)
        node.gap = np.fmax.reduce(gather(values, left)), np.fmin.reduce(gather(values, right))
        node.has_missing = bool(self.cells.has_missing[column] and np.isnan(values.min()))
        return left, right

    def _divide(self, node: Node) -> tuple[Node, Node]:
        children = super()._divide(node)
        if self.data.sorted_bins is not None and node.depth + 1 != self.rules.max_depth:
            small, large = sorted(children, key=lambda child: len(child.rows))
            small.label, large.label = next(self.new_label), node.label
            self.labels[node.tree][small.rows] = small.label
        return children

    def fit(self, growth: Growth) -> Fit | None:
        data, number = self.data, growth.nodes[0].tree
        weight, mean, variance = self._moments(growth, self.y[number])
        is_searched = [self._may_split(node) for node in growth.nodes]
        if not self._is_precise(number, growth.counts(), weight, mean, variance)[is_searched].all():
            return None
        split = [growth.nodes[place] for place in growth.parents]
        low, high = np.array([node.gap or (0, 0) for node in split], np.float64).reshape(-1, 2).T
        column = self.layout.column[[node.cell for node in split]]
        thresholds = between(low, high, self.cells.resolution[column])
        statistics = weight, variance, mean[:, None]
        depth_first = not self.rules.max_leaf_nodes
        tree = growth.tree(self.cells, self.layout, *statistics, thresholds, depth_first)
        if isinstance(growth.nodes[0].rows, range):
            return Fit(tree, growth.leaf_of_row(data.n_rows))
        return Fit(tree, Predictor([tree]).leaves(data.X)[:, 0])

    def _moments(self, growth: Growth, y: Array) -> Array:
        """Return each node's weight, mean and variance, merged upward as by Chan et al. (1979)."""
        leaves = growth.leaves()
        y = gather(y, leaves.entries)
        w = None if self.weight is None else gather(self.weight, leaves.entries)
        weight = leaves.sizes if w is None else leaves.sum(w)
        mean = gather(y, leaves.starts)  # starting from one of its targets keeps a pure leaf exact
        y -= leaves.spread(mean)
        shift = leaves.sum(y if w is None else y * w) / weight
        y -= leaves.spread(shift)
        y *= y
        variance = leaves.sum(y if w is None else y * w) / weight
        moments = [(0.0, 0.0, 0.0)] * len(growth.nodes)
        of_leaves = zip(weight.tolist(), (mean + shift).tolist(), variance.tolist(), strict=True)
        for place, own in zip(growth.leaf_places, of_leaves, strict=True):
            moments[place] = own
        for number in range(len(growth.parents) - 1, -1, -1):
            (w1, m1, v1), (w2, m2, v2) = moments[2 * number + 1 : 2 * number + 3]
            p1, p2, gap = w1 / (w1 + w2), w2 / (w1 + w2), m2 - m1
            merged = p1 * v1 + p2 * v2 + p1 * p2 * gap * gap
            moments[growth.parents[number]] = w1 + w2, m1 + p2 * gap, merged
        return np.array(moments, np.float64).T.copy()

    def _is_precise(
        self, tree: int, rows: Array, weight: Array, mean: Array, variance: Array
    ) -> Array:
        spread, offset = np.sqrt(variance), np.abs(mean - self.centre[tree])
        error = self.words.gradient_unit[tree]
        if self.words.fields[1] != self.words.fields[2]:  # the weights are rounded too
            error = error + (offset + spread) * self.words.hessian_unit[tree]
        is_fine = (rows * error <= _PRECISION * weight * spread) & (
            offset <= _LARGEST_OFFSET * spread
        )
        is_in_range = 1e-160 < self.words.gradient_unit[tree] < 1e135  # squares stay finite
        return np.asarray((is_fine | (variance == 0)) & is_in_range)
