"""Exact shallow trees for squared error, grown from histograms.

Boosting grows many small trees on the same rows. Summing bins that were made once, and subtracting
siblings, is then several times faster than searching each depth anew.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from skensemble._engine.core.frontier import Nodes
from skensemble._engine.core.segments import Array, flatnonzero, gather, search_settings
from skensemble._engine.core.task import Fit, Matrix, Rules
from skensemble._engine.core.threads import Threads
from skensemble._engine.core.ties import NOISE, TIE, histogram_tolerance, preferences
from skensemble._engine.encoding.columns import is_sparse
from skensemble._engine.encoding.scales import between
from skensemble._engine.histogram.bins import Bins, DenseBins, Rows, bin_columns, of_rows
from skensemble._engine.histogram.cuts import Limits, Scores, cut_gains
from skensemble._engine.histogram.grower import Grower
from skensemble._engine.histogram.inner_cuts import SortedBins
from skensemble._engine.histogram.levels import evidence_cap
from skensemble._engine.histogram.nodes import GrowingTree, Node
from skensemble._engine.histogram.shard import NodeSums, Shard, Split, Table
from skensemble._engine.histogram.shards import Shards
from skensemble._engine.histogram.words import Magnitudes, Packing, finest_packing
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


class ShallowLearner:
    def __init__(self, X: Matrix, n_levels: Array, rules: Rules) -> None:
        n_rows, n_features = map(int, X.shape)
        # Bins of about a third of the square root of the rows leave few to be opened.
        max_bins = max(int(3 * np.sqrt(n_rows)), _FEW_CELLS // n_features)
        max_bins = n_rows if is_sparse(X) or n_rows <= 4 * max_bins else max_bins
        cells, bins_of = bin_columns(X, n_levels, max_bins, rules.min_samples_leaf, None, Threads())
        self.least_gains: dict[int, float] = {}
        table = Table(cells, n_rows, n_features)
        self.X, self.rules, self.shard = X, rules, _ExactShard(table, bins_of(slice(None)), X)
        self.shards, self.sorted_bins = Shards(table, [self.shard]), self.shard.sorted_bins

    def grow(self, y: Array, weight: Array | None, seeds: Sequence[int]) -> list[Fit | None]:
        """Grow a tree for each row of `y`; None where fixed point cannot do so exactly."""
        if weight is not None:
            weight = weight.astype(np.float64, copy=False)
        with search_settings():
            return [
                _ExactGrower(self, own, weight).fit(int(seed))
                for own, seed in zip(y, seeds, strict=True)
            ]


class _ExactShard(Shard):
    """The only shard. It also has the values, and a label on each row that tells its node."""

    def __init__(self, table: Table, bins: Bins, X: Matrix) -> None:
        super().__init__(table, bins)
        self._by_column = (
            scipy.sparse.csc_array(X) if scipy.sparse.issparse(X) else X.T[table.cells.feature]
        )
        self.sorted_bins = None
        if table.cells.is_merged.any():
            assert isinstance(bins, DenseBins)
            self.sorted_bins = SortedBins(self._by_column, bins, table.layout)

    def begin(self, rows: Rows, derivatives: list[Array], pull: Array) -> None:
        """Take the place of `take_derivatives` for one tree, which only these rows enter."""
        self._root, self.n_active = rows, len(rows)
        self._searched, self._pull = [each[None] for each in derivatives], pull[None]
        self.label_of_row = np.full(self.bins.n_rows, -1, np.int16)
        self.label_of_row[slice(None) if isinstance(rows, range) else rows] = 0
        self.label_of_path = {1: 0}
        # For each divided path, the values on the two sides of its cut, and whether any is missing.
        self.gaps: dict[int, tuple[float, float, bool]] = {}

    def cuts_inside(
        self, opened: Array, histograms: Array, packing: Packing, nodes: list[Node]
    ) -> tuple[Array, Array, Array, Array]:
        assert self.sorted_bins is not None
        labels = np.array([self.label_of_path[node.path] for node in nodes], np.int16)
        rows = self._words[0], self.label_of_row, labels
        return self.sorted_bins.cuts_inside(opened, histograms, packing, *rows)

    def _values(self, column: int) -> Array:
        stored = self._by_column
        if not scipy.sparse.issparse(stored):
            return np.asarray(stored[column])
        entries = slice(*stored.indptr[self.bins.cells.feature[column] :][:2])
        values = np.zeros(self.bins.n_rows, stored.dtype)
        values[stored.indices[entries]] = stored.data[entries]
        return values

    def _goes_left(self, split: Split, rows: Rows) -> Array:
        layout = self.table.layout
        values = of_rows(self._values(column := layout.column.item(split.cell)), rows)
        if split.last_value is None:
            is_left = super()._goes_left(split, rows)
        else:
            is_left = values <= split.last_value
            if split.cell >= layout.first_missing_left:
                is_left |= np.isnan(values)
        gap: tuple[Any, Any] = (
            np.fmax.reduce(values.compress(is_left)),
            np.fmin.reduce(values.compress(~is_left)),
        )
        has_missing = bool(self.bins.cells.has_missing[column] and np.isnan(values.min()))
        self.gaps[split.path] = *gap, has_missing
        return is_left

    def _sum(self, nodes: list[tuple[int, int, Rows]]) -> NodeSums:
        labels = self.label_of_path
        for _, path, rows in nodes if self.sorted_bins is not None else ():
            if path > 1:  # the larger sibling keeps the parent's label
                labels[path], labels[path ^ 1] = len(labels), labels[path // 2]
                self.label_of_row[rows] = labels[path]
        return super()._sum(nodes)


class _InnerCuts(NamedTuple):
    node: Array
    cell: Array
    left: Array  # (fields, cuts) the sums on the left
    last: Array  # the highest value on the left
    gain: Array


class _ExactGrower(Grower):
    takes_ties = True

    def __init__(self, data: ShallowLearner, y: Array, weight: Array | None) -> None:
        rows: Rows = range(len(y)) if weight is None or weight.all() else flatnonzero(weight > 0)
        self.data, self.y, self.weight = data, y.astype(np.float64, copy=False), weight
        # A median is a centre that no outlier can drag away from the other rows.
        sample = np.sort(of_rows(self.y, rows)[:: max(1, len(rows) // 32)])
        self.centre = sample[len(sample) // 2]
        gradient = pull = self.y - self.centre
        total_weight, hessian = float(len(rows)), None
        if weight is not None:
            gradient, total_weight = gradient * weight, weight.sum()
            if total_weight != len(rows) or weight.max() != 1:
                hessian = weight
        self._pulls = []
        if data.shards.table.wide.n_cells:
            pull = pull if weight is None else pull * np.minimum(weight, evidence_cap(weight))
            self._pulls.append(Magnitudes(np.abs(pull).sum(), np.abs(pull).max()))
        data.shard.begin(rows, [gradient] if hessian is None else [gradient, hessian], pull)
        self.packing = own = finest_packing(gradient, hessian, data.sorted_bins is not None)
        least = data.rules.min_weight_fraction_leaf * total_weight * (1 - 1e-9)
        super().__init__(data.shards, data.rules, {0: own}, least, len(rows))
        self._gain_unit = own.gain_unit
        self._least_gain = self.rules.min_impurity_decrease * total_weight * (1 - TIE)

    def _choose(
        self, nodes: list[Node], histograms: Array, totals: Array, scores: Scores, limits: Limits
    ) -> None:
        """Choose among the best cuts between bins and inside them, as exact trees do."""
        best = scores.gains.max(axis=1)
        found = self._cuts_inside(nodes, histograms, totals, best, limits)
        if found is not None:
            np.maximum.at(best, found.node, found.gain)
        gains, least = best.tolist(), np.full(len(nodes), np.inf)
        for at, (gain, node) in enumerate(zip(gains, nodes, strict=True)):
            tolerance = histogram_tolerance(gain, node.sums[0] / node.sums[1] * node.sums[0])
            gains[at] = real = gain * (gain > NOISE * tolerance)
            # Zero marks a cut that is not allowed. One that gains nothing can prepare the next.
            if gain and real * self._gain_unit >= self._least_gain and (real or self._varies(node)):
                least[at] = max(gain - tolerance, 1e-200)
        # Each tied cut's node and cell, and its place among the inner cuts or -1.
        places = flatnonzero(scores.gains >= least[:, None]).tolist()
        tied: list[Any] = [(*divmod(place, scores.gains.shape[1]), -1) for place in places]
        if found is not None:  # they come first, as each lies below the edge of its bin
            places = flatnonzero(found.gain >= gather(least, found.node)).tolist()
            tied[:0] = ((found.node.item(at), found.cell.item(at), at) for at in places)
        for row, cell, at in self._winners(nodes, tied):
            if found is not None and at >= 0:
                left, nodes[row].last_left = found.left[:, at], found.last.item(at)
            else:
                left, nodes[row].last_left = scores.left[:, row, cell], None
            nodes[row].set_cut(gains[row], cell, left.tolist(), histograms[:, row, None])

    def _split(self, node: Node) -> Split:
        split = super()._split(node)
        split.last_value = node.last_left
        return split

    def _cuts_inside(
        self, nodes: list[Node], histograms: Array, totals: Array, best: Array, limits: Limits
    ) -> _InnerCuts | None:
        """Score the cuts inside those bins that could match each node's `best` gain."""
        if self.data.sorted_bins is None:
            return None
        opened = self.data.sorted_bins.promising(histograms, totals, best, self.packing)
        if not len(opened):
            return None
        node, cell, left, last = self.data.shard.cuts_inside(
            opened, histograms, self.packing, nodes
        )
        own = totals[:, 0] if len(nodes) == 1 else gather(totals[:, :, 0], node, 1)
        return _InnerCuts(node, cell, left, last, cut_gains(left, own, limits))

    def _winners(self, nodes: list[Node], tied: list[tuple[int, int, int]]) -> list[Any]:
        """Return each node's winner among the tied cuts."""
        first = {cut[0]: cut for cut in reversed(tied)}
        feature = self.layout.feature.item
        # Within one feature, the order of the cells is that of the rule.
        if all(
            cell >= first[n][1] and feature(cell) == feature(first[n][1]) for n, cell, _ in tied
        ):
            return list(first.values())
        cell = np.array([cut[1] for cut in tied])
        seeds = np.array([self.seed_of(0, node.path) for node in nodes])[[cut[0] for cut in tied]]
        keys = preferences(seeds, self.layout.feature[cell], self.layout.missing_left[cell], cell)
        worst_first = keys.argsort(kind="stable").tolist()[::-1]
        return list({tied[at][0]: tied[at] for at in worst_first}.values())

    def _varies(self, node: Node) -> bool:
        return bool(np.ptp(of_rows(self.y, self.data.shard.rows(0, node.path))))

    def fit(self, seed: int) -> Fit | None:
        shard, (grown,) = self.data.shard, self.grow([seed], self._pulls, self.data.least_gains)
        rows, sizes = shard.rows_by_leaf(0, grown.leaf_paths)
        weight, mean, variance = self._moments(grown, Nodes(rows, sizes, sizes[:0]))
        is_searched = [self.may_split(node) for node in grown.nodes]
        if not self._is_precise(grown.counts, weight, mean, variance)[is_searched].all():
            return None
        gaps = np.array([shard.gaps[node.path] for node in grown.split], np.float64).reshape(-1, 3)
        column = self.layout.column[[node.cell for node in grown.split]]
        thresholds = between(gaps[:, 0], gaps[:, 1], self.cells.resolution[column])
        statistics, depth_first = (weight, variance, mean[:, None]), not self.rules.max_leaf_nodes
        tree = grown.tree(
            self.cells, self.layout, statistics, thresholds, gaps[:, 2] > 0, depth_first
        )
        if len(rows) < len(self.y):
            return Fit(tree, Predictor([tree]).leaves(self.data.X)[:, 0])
        leaves = np.empty(len(rows), np.intp)
        leaves[rows] = np.array(grown.leaf_places).repeat(sizes)
        return Fit(tree, leaves)

    def _moments(self, grown: GrowingTree, leaves: Nodes) -> Array:
        """Return each node's weight, mean and variance, merged upward as by Chan et al. (1979)."""
        y = gather(self.y, leaves.entries)
        w = None if self.weight is None else gather(self.weight, leaves.entries)
        weight = leaves.sizes if w is None else leaves.sum(w)
        mean = gather(y, leaves.starts)  # starting from one of its targets keeps a pure leaf exact
        y -= leaves.spread(mean)
        shift = leaves.sum(y if w is None else y * w) / weight
        y -= leaves.spread(shift)
        y *= y
        variance = leaves.sum(y if w is None else y * w) / weight
        moments = [(0.0, 0.0, 0.0)] * len(grown.nodes)
        of_leaves = zip(weight.tolist(), (mean + shift).tolist(), variance.tolist(), strict=True)
        for place, own in zip(grown.leaf_places, of_leaves, strict=True):
            moments[place] = own
        for number in range(len(grown.parents) - 1, -1, -1):
            (w1, m1, v1), (w2, m2, v2) = moments[2 * number + 1 : 2 * number + 3]
            p1, p2, gap = w1 / (w1 + w2), w2 / (w1 + w2), m2 - m1
            merged = p1 * v1 + p2 * v2 + p1 * p2 * gap * gap
            moments[grown.parents[number]] = w1 + w2, m1 + p2 * gap, merged
        return np.array(moments, np.float64).T.copy()

    def _is_precise(self, rows: Array, weight: Array, mean: Array, variance: Array) -> Array:
        spread, offset, packing = np.sqrt(variance), np.abs(mean - self.centre), self.packing
        error: Array | float = packing.gradient_unit
        if packing.format.fields[1] != packing.format.fields[-1]:  # the weights are rounded too
            error = error + (offset + spread) * packing.hessian_unit
        is_fine = rows * error <= _PRECISION * weight * spread
        is_fine &= offset <= _LARGEST_OFFSET * spread
        is_in_range = 1e-160 < packing.gradient_unit < 1e135  # squares stay finite
        return np.asarray((is_fine | (variance == 0)) & is_in_range)
