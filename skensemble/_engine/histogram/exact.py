"""Exact shallow trees for squared error, grown from histograms.

Boosting grows many small trees on the same rows. Summing bins that were made once, and subtracting
siblings, is then several times faster than searching each depth anew.
"""

from itertools import count

import numpy as np
from scipy import sparse

from skensemble._engine.core.segments import Array, flatnonzero, gather, search_settings
from skensemble._engine.core.task import Fit, Matrix, Rules
from skensemble._engine.depthwise.search.choice import TIE
from skensemble._engine.encoding.columns import is_sparse
from skensemble._engine.encoding.scales import between
from skensemble._engine.histogram.bins import DenseBins, Rows, of_rows
from skensemble._engine.histogram.cuts import Cut
from skensemble._engine.histogram.grower import Grower
from skensemble._engine.histogram.growth import Growth, Node
from skensemble._engine.histogram.inner_cuts import SortedBins
from skensemble._engine.histogram.learner import Binned
from skensemble._engine.histogram.words import pack_exactly
from skensemble._engine.prediction.predictor import Predictor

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

    def grow(self, y: Array, weight: Array | None) -> list[Fit | None]:
        """Grow a tree for each row of `y`; None where fixed point cannot do so exactly."""
        rows: Rows = range(self.n_rows)
        if weight is not None:
            rows = rows if weight.all() else flatnonzero(weight > 0)
            weight = weight.astype(np.float64, copy=False)
        with search_settings():
            return [_ExactGrower(self, own, weight, rows).fit() for own in y]


class _ExactGrower(Grower):
    data: ShallowLearner

    def __init__(self, data: ShallowLearner, y: Array, weight: Array | None, rows: Rows) -> None:
        self.y, self.weight, self.rows = y.astype(np.float64, copy=False), weight, rows
        # A median is a centre that no outlier can drag away from the other rows.
        probe = np.sort(of_rows(self.y, rows)[:: max(1, len(rows) // 32)])
        self.centre = probe[len(probe) // 2]
        pull = self.y - self.centre
        total_weight, hessian = float(len(rows)), None
        if weight is not None:
            pull *= weight
            total_weight = weight.sum()
            if total_weight != len(rows) or weight.max() != 1:
                hessian = weight
        words = pack_exactly(pull, hessian, with_magnitude=data.sorted_bins is not None)
        least = data.rules.min_weight_fraction_leaf * total_weight * (1 - 1e-9)
        super().__init__(data, words, pull, hessian, least, 0)
        self._gain_unit = np.square(words.gradient_unit) / words.hessian_unit
        self._least_gain = self.rules.min_impurity_decrease * total_weight * (1 - TIE)
        self._labels, self._new_label = np.zeros(len(y), np.int8), count(1)
        if not isinstance(rows, range):
            self._labels -= weight == 0

    def _search(self, node: Node) -> Cut | None:
        cut = self._best_cut(node, self.limits)
        if (sorted_bins := self.data.sorted_bins) is not None:
            cut = sorted_bins.improve(cut, node, self.words, self._labels, self.limits)
        if cut is None or cut.gain * self._gain_unit < self._least_gain:
            return None
        # A cut that gains nothing can still prepare the next.
        return cut if cut.gain or np.ptp(of_rows(self.y, node.rows)) else None

    def _sides(self, node: Node, column: int) -> tuple[Array, Array]:
        if node.cut.order is not None:
            return super()._sides(node, column)
        values = of_rows(self.data.values(column), node.rows)
        if node.cut.last_left is None:
            left, right = super()._sides(node, column)
        else:
            is_left = values <= node.cut.last_left
            if self.layout.missing_left[node.cut.cell]:
                is_left |= np.isnan(values)
            left, right = flatnonzero(is_left), flatnonzero(~is_left)
        node.gap = np.fmax.reduce(gather(values, left)), np.fmin.reduce(gather(values, right))
        node.has_missing = bool(self.cells.has_missing[column] and np.isnan(values.min()))
        return left, right

    def _divide(self, node: Node) -> tuple[Node, Node]:
        children = super()._divide(node)
        if self.data.sorted_bins is not None and node.depth + 1 != self.rules.max_depth:
            small, large = sorted(children, key=lambda child: len(child.rows))
            small.label, large.label = next(self._new_label), node.label
            self._labels[small.rows] = small.label
        return children

    def fit(self) -> Fit | None:
        data, growth = self.data, self.grow(self.rows, len(self.rows))
        weight, mean, variance = self._moments(growth)
        is_searched = [self.may_split(node) for node in growth.nodes]
        if not self._is_precise(growth.counts, weight, mean, variance)[is_searched].all():
            return None
        split = [growth.nodes[place] for place in growth.parents]
        low, high = np.array([node.gap for node in split], np.float64).reshape(-1, 2).T
        column = self.layout.column[[node.cut.cell for node in split]]
        thresholds = between(low, high, self.cells.resolution[column])
        statistics, depth_first = (weight, variance, mean[:, None]), not self.rules.max_leaf_nodes
        tree = growth.tree(self.cells, self.layout, statistics, thresholds, depth_first)
        if isinstance(self.rows, range):
            return Fit(tree, growth.leaf_of_row())
        return Fit(tree, Predictor([tree]).leaves(data.X)[:, 0])

    def _moments(self, growth: Growth) -> Array:
        """Return each node's weight, mean and variance, merged upward as by Chan et al. (1979)."""
        leaves = growth.leaves
        y = gather(self.y, leaves.entries)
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

    def _is_precise(self, rows: Array, weight: Array, mean: Array, variance: Array) -> Array:
        spread, offset, words = np.sqrt(variance), np.abs(mean - self.centre), self.words
        error: Array | float = words.gradient_unit
        if words.fields[1] != words.fields[2]:  # the weights are rounded too
            error = error + (offset + spread) * words.hessian_unit
        is_fine = rows * error <= _PRECISION * weight * spread
        is_fine &= offset <= _LARGEST_OFFSET * spread
        is_in_range = 1e-160 < words.gradient_unit < 1e135  # squares stay finite
        return np.asarray((is_fine | (variance == 0)) & is_in_range)
