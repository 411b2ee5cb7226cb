"""Grow the trees of one round of histogram boosting."""

from collections.abc import Sequence

import numpy as np

from skensemble._engine.assemble import split_into_trees
from skensemble._engine.draws import drawn_features, root_seeds
from skensemble._engine.histogram.bins import bin_columns
from skensemble._engine.histogram.cuts import Layout, Limits, best_cuts, steps
from skensemble._engine.histogram.growth import Growth, Node
from skensemble._engine.histogram.sums import Rows, Summer
from skensemble._engine.histogram.words import TIGHT_ROWS, Words, pack
from skensemble._engine.learners import Fit
from skensemble._engine.monotonic import child_bounds
from skensemble._engine.search.choice import NO_LEVELS
from skensemble._engine.segments import Array, gather, where
from skensemble._engine.task import Matrix, Rules

# One pass of NumPy calls costs as much as summing this many entries.
_PASS_COST = 100_000
_CELLS_A_PASS = 1 << 15  # cells searched in one pass: more would leave the cache
_CELLS_HELD = 1 << 23  # in the histograms of trees that grow together
_TIGHT_FROM_ROWS = 4096


class HistogramLearner:
    """Bins `X` once. Rows of zero `weight` shape no bin."""

    def __init__(
        self,
        X: Matrix,
        n_levels: Array,
        rules: Rules,
        max_bins: int | None,
        weight: Array | None,
        seed: int = 0,
        n_threads: int = 1,
    ) -> None:
        self.rules, (self.n_rows, self.n_features) = rules, X.shape
        most = max_bins or self.n_rows
        self.bins = bin_columns(X, np.asarray(n_levels) > 0, most, weight, rules.min_samples_leaf)
        self.layout = Layout(self.bins.cells)
        self.summer = Summer(self.bins, self.layout, n_threads)
        self.typical_weight = 1.0 if weight is None else float(np.median(weight[weight > 0]))
        self.max_leaves = min(rules.max_leaf_nodes or self.n_rows, self.n_rows)
        entries = self.bins.entries_a_row * self.n_rows
        self.may_be_tight = self.n_rows >= _TIGHT_FROM_ROWS and (
            min(entries, TIGHT_ROWS * self.bins.entries_a_row) > 4 * self.layout.n_cells
        )
        # A leaf expanded in vain costs its rows and two searches; one expanded later costs a pass.
        self.leaf_cost = entries / 32 + self.n_rows / 4 + 8 * self.layout.n_cells + _PASS_COST / 4
        self._weight: Array | None = None
        self._is_mask = False
        self._rows: tuple[Rows, int] = range(self.n_rows), self.n_rows

    def grow(
        self, gradient: Array, hessian: Array | None, weight: Array | None, seeds: Sequence[int]
    ) -> list[Fit]:
        """Grow a tree for each row of the unweighted (trees, rows) derivatives."""
        if weight is not self._weight:
            self._weight, self._rows = weight, _weighted_first(weight, self.n_rows)
            self._is_mask = weight is not None and bool(((weight == 0) | (weight == 1)).all())
        if weight is not None:
            gradient = gradient * weight
            if hessian is not None:
                hessian = hessian * weight
            elif not self._is_mask:
                hessian = np.broadcast_to(weight, gradient.shape)
        at_once = max(
            1, _CELLS_HELD // (min(self.max_leaves, 64) * self.layout.n_cells + 8 * self.n_rows)
        )
        fits = []
        with np.errstate(divide="ignore", invalid="ignore", over="ignore", under="ignore"):
            for first in range(0, len(gradient), at_once):
                some = slice(first, first + at_once)
                own = gradient[some], None if hessian is None else hessian[some]
                fits += _Round(self, *own, *self._rows).grow(seeds[some])
        return fits


def _weighted_first(weight: Array | None, n_rows: int) -> tuple[Rows, int]:
    if weight is None or weight.all():
        return range(n_rows), n_rows
    active = where(weight > 0)
    return np.concatenate([active, where(weight == 0)]), len(active)


class _Round:
    """Trees that grow side by side, so that each pass serves them all."""

    def __init__(
        self,
        learner: HistogramLearner,
        gradient: Array,
        hessian: Array | None,
        rows: Rows,
        count: int,
    ) -> None:
        self.learner, self.rules, self.layout = learner, learner.rules, learner.layout
        self.gradient, self.hessian, self.rows, self.count = gradient, hessian, rows, count
        active = slice(None) if isinstance(rows, range) else rows[:count]
        self.words: Words = pack(gradient, hessian, active, learner.may_be_tight)
        self.l2 = self.rules.l2 / self.words.hessian_unit
        self.min_hessian = self.rules.min_hessian * learner.typical_weight / self.words.hessian_unit
        self.noise = np.ones(len(gradient))
        if len(self.layout.level_widths):
            scaled = gradient / self.words.gradient_unit[:, None]
            curvature = count if hessian is None else hessian.sum(axis=1)
            self.noise = np.einsum("tr,tr->t", scaled, scaled) * self.words.hessian_unit / curvature

    def grow(self, seeds: Sequence[int]) -> list[Fit]:
        learner, rules = self.learner, self.rules
        groups = None if rules.interactions is None else np.ones(len(rules.interactions), bool)
        roots = [
            Node(tree, self.rows, [0.0, 0.0, self.count], 0, int(seed), groups=groups)
            for tree, seed in enumerate(seeds)
        ]
        if self.layout.n_cells and self._may_split(roots[0]):
            for part in self._passes(roots, 1):
                wanted = [(root.tree, root.rows[: self.count]) for root in part]
                histograms = learner.summer.histograms(self.words, wanted)
                first_column = histograms[..., : learner.bins.cells.width[0]]
                totals = first_column[..., -1] if self.layout.n_cuts else first_column.sum(axis=-1)
                for root, sums in zip(part, totals.tolist(), strict=True):
                    root.sums = sums
                self._search(part, histograms)
        growths = growing = [Growth(root, learner.max_leaves) for root in roots]
        while growing:
            boldness = min(0.5, _PASS_COST / (8 * learner.leaf_cost * len(growing)))
            wanted_by = [
                (growth, growth.wanted(boldness if rules.max_leaf_nodes else 1))
                for growth in growing
            ]
            growing = [growth for growth, nodes in wanted_by if nodes]
            parents = []
            for growth, nodes in wanted_by:
                for node in nodes:
                    children = node.children = self._divide(node)
                    if growth.splits_left > 1 and any(map(self._may_split, children)):
                        parents.append(node)
            for part in self._passes(parents, 2):
                self._search_children(part)
        return [self._finish(tree, growth) for tree, growth in enumerate(growths)]

    def _passes(self, nodes: list[Node], searches: int) -> list[list[Node]]:
        size = max(1, _CELLS_A_PASS // (searches * max(1, self.layout.n_cells)))
        return [nodes[first : first + size] for first in range(0, len(nodes), size)]

    def _may_split(self, node: Node) -> bool:
        rules = self.rules
        least = max(2 * rules.min_samples_leaf, rules.min_samples_split)
        return node.sums[2] >= least and node.depth != rules.max_depth

    def _divide(self, node: Node) -> tuple[Node, Node]:
        layout, rules, rows = self.layout, self.rules, node.rows
        assert node.left_sums is not None
        column = layout.column[node.cell]
        bins = self.learner.bins.column(column)
        if not isinstance(rows, range):
            bins = gather(bins, rows)
        if node.listed is not None:
            is_listed = np.zeros(self.learner.bins.cells.width[column], bool)
            is_listed[node.listed] = True
            is_left = gather(is_listed, bins)
        elif layout.missing_left[node.cell]:
            is_left = (bins <= int(layout.bin[node.cell])) | (
                bins == int(layout.missing_bin[column])
            )
        else:
            is_left = bins <= int(layout.bin[node.cell])
        sides = [is_left.nonzero()[0], (~is_left).nonzero()[0]]
        if not isinstance(rows, range):
            sides = [gather(rows, side) for side in sides]
        right_sums = [whole - part for whole, part in zip(node.sums, node.left_sums, strict=True)]
        seed = (node.seed * 0x5851F42D4C957F2D + 1) % 2**63
        left = Node(node.tree, sides[0], node.left_sums, node.depth + 1, seed)
        right = Node(node.tree, sides[1], right_sums, node.depth + 1, seed + 1)
        if rules.interactions is not None:
            feature = self.learner.bins.cells.feature[column]
            left.groups = right.groups = node.groups & rules.interactions[:, feature]
        if rules.monotonic is not None:
            bounds = np.array([node.lower, node.upper])
            gradient, hessian, _ = np.array([left.sums, right.sums]).T
            values = steps(gradient, hessian + self.l2[node.tree], bounds)
            direction = rules.monotonic[self.learner.bins.cells.feature[column]]
            for child, own in zip(
                (left, right), child_bounds(bounds, direction, *values), strict=True
            ):
                child.lower, child.upper = own
        return left, right

    def _search_children(self, parents: list[Node]) -> None:
        """Sum the smaller child of each parent; the other is the difference."""
        pairs = [sorted(node.children or (), key=lambda child: child.sums[2]) for node in parents]
        wanted = [(small.tree, small.rows[: int(small.sums[2])]) for small, _ in pairs]
        histograms = np.empty((2 * len(parents), 3, self.layout.n_cells))
        histograms[: len(parents)] = self.learner.summer.histograms(self.words, wanted)
        for number, parent in enumerate(parents):
            assert parent.histogram is not None
            np.subtract(parent.histogram, histograms[number], out=histograms[len(parents) + number])
            parent.histogram = None
        self._search([pair[side] for side in (0, 1) for pair in pairs], histograms)

    def _search(self, nodes: list[Node], histograms: Array) -> None:
        rules, feature = self.rules, self.learner.bins.cells.feature
        trees = np.array([node.tree for node in nodes])
        limits = Limits(
            rules.min_samples_leaf,
            self.l2[trees],
            self.min_hessian[trees] if rules.min_hessian else None,
            self.noise[trees],
        )
        allowed = self._allowed_features(nodes)
        if allowed is not None:
            limits.allowed = allowed[:, feature]
        if rules.monotonic is not None:
            limits.direction = rules.monotonic[feature]
            limits.bounds = np.array([(node.lower, node.upper) for node in nodes]).T
        totals = np.array([node.sums for node in nodes])
        gains, cells, left, listed = best_cuts(self.layout, histograms, totals, limits)
        found = zip(nodes, gains.tolist(), cells.tolist(), left.tolist(), strict=True)
        for number, (node, gain, cell, left_sums) in enumerate(found):
            if gain > 0 and self._may_split(node):
                node.gain, node.cell, node.left_sums = gain, cell, left_sums
                node.histogram, node.listed = histograms[number], listed.get(number)

    def _allowed_features(self, nodes: list[Node]) -> Array | None:
        """Apply the interaction constraints, then draw `max_features`' share of what is left."""
        rules, n_features = self.rules, self.learner.n_features
        allowed = None
        if rules.interactions is not None:
            allowed = np.array([rules.interactions[node.groups].any(axis=0) for node in nodes])
        if rules.max_features and rules.max_features < n_features:
            if allowed is None:
                allowed = np.ones((len(nodes), n_features), bool)
            seeds = root_seeds([node.seed for node in nodes])
            order = drawn_features(seeds, n_features, np.arange(n_features)[:, None]).T
            in_order = np.take_along_axis(allowed, order, axis=1)
            quota = np.ceil(allowed.sum(axis=1, keepdims=True) * rules.max_features / n_features)
            np.put_along_axis(allowed, order, in_order & (in_order.cumsum(axis=1) <= quota), axis=1)
        return allowed

    def _finish(self, tree: int, growth: Growth) -> Fit:
        """Write the tree's arrays. Its values come from float64 sums, not from the words."""
        learner, layout, cells, nodes = (
            self.learner,
            self.layout,
            self.learner.bins.cells,
            growth.nodes,
        )
        leaves, n_nodes = growth.leaves(learner.n_rows), len(nodes)
        count = np.array([node.sums[2] for node in nodes])
        sums = np.empty((n_nodes, 3))
        sums[:, 0] = np.bincount(leaves, self.gradient[tree], n_nodes)
        sums[:, 1] = (
            count if self.hessian is None else np.bincount(leaves, self.hessian[tree], n_nodes)
        )
        is_weighted = learner._weight is not None and not learner._is_mask
        sums[:, 2] = np.bincount(leaves, learner._weight, n_nodes) if is_weighted else count
        rows = sums.tolist()
        for number in range(len(growth.parents) - 1, -1, -1):
            left, right = rows[2 * number + 1 : 2 * number + 3]
            rows[growth.parents[number]] = [a + b for a, b in zip(left, right, strict=True)]
        gradient, hessian, weight = np.array(rows).T
        hessian = np.maximum(hessian + self.rules.l2, np.finfo(np.float64).tiny)
        value = -gradient / hessian
        if self.rules.monotonic is not None:
            unit = self.words.gradient_unit[tree] / self.words.hessian_unit[tree]
            value = value.clip(*(np.array([(node.lower, node.upper) for node in nodes]).T * unit))
        value = value.clip(-self.rules.max_step, self.rules.max_step)

        parents = np.array(growth.parents, np.intp)
        left = 2 * np.arange(len(parents)) + 1
        cell = np.array([nodes[parent].cell for parent in growth.parents], np.intp)
        column = layout.column[cell]
        step, feature = np.zeros((2, n_nodes), np.int32)
        threshold, missing_left = np.full(n_nodes, np.inf), np.zeros(n_nodes, bool)
        step[parents], feature[parents] = left - parents, cells.feature[column]
        threshold[parents] = cells.edge[cells.first[column] + layout.bin[cell]]
        # Where training saw no missing value, one would follow the larger child.
        follows_larger = ~cells.has_missing[column] & (column < cells.n_numeric)
        missing_left[parents] = layout.missing_left[cell] | (
            follows_larger & (count[left] > count[left + 1])
        )
        level_node, level = [NO_LEVELS], [NO_LEVELS]
        for parent in sorted(parents[column >= cells.n_numeric].tolist()):
            listed, threshold[parent] = nodes[parent].listed, np.nan
            level.append(
                cells.edge[cells.first[layout.column[nodes[parent].cell]] + listed].astype(np.int32)
            )
            level_node.append(np.full(len(level[-1]), parent, np.int32))
        impurity = value * (2 * gradient + hessian * value) / weight
        arrays = (
            step,
            feature,
            threshold,
            missing_left,
            count.astype(np.int32),
            weight.copy(),
            impurity,
            value[:, None],
        )
        (grown,) = split_into_trees(
            arrays, np.array([n_nodes]), np.concatenate(level_node), np.concatenate(level), True
        )
        return Fit(grown, leaves)
