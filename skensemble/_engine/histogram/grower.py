"""Grow trees from the shards' histograms, always splitting the leaf that gains most.

On small data the time goes into NumPy's calls, and on a cluster into requests. So the trees of a
round grow side by side, and each divides several leaves at once: a *wave*.
"""

from collections.abc import Sequence
from math import ceil, inf
from operator import sub
from typing import Any

import numpy as np

from skensemble._engine.core.categories import lists_left
from skensemble._engine.core.draws import child_seed, draw, root_seeds
from skensemble._engine.core.monotonic import UNBOUNDED, bounds_of_pair
from skensemble._engine.core.segments import Array
from skensemble._engine.core.task import Rules
from skensemble._engine.core.ties import NOISE, histogram_tolerance
from skensemble._engine.histogram.cuts import Limits, Scores, score_cuts, shrunk
from skensemble._engine.histogram.nodes import GrowingTree, Node
from skensemble._engine.histogram.shard import NodeSums, Shard, Split
from skensemble._engine.histogram.shards import Shards
from skensemble._engine.histogram.words import Magnitudes, Packing

# The cells of the nodes that are searched in the same calls, and of those in a local wave.
_SEARCHED_AT_ONCE, _WAVE_CELLS = 1 << 15, 1 << 17
# Copying a node of more cells into a batch costs more than calls of its own.
_COPIED_CELLS = 1 << 14
# A leaf is divided ahead of its turn if that is due within this share of the remaining splits, or
# if it gains this share of what the last round's splits needed. About a tenth are divided in vain.
_REACH, _LIKELY = 0.15, 0.9


class Grower:
    """Grows the trees of some `packings`, which have one format, on `n_active` rows."""

    takes_ties = False  # see `Limits`

    def __init__(
        self,
        shards: Shards,
        rules: Rules,
        packings: dict[int, Packing],
        min_hessian: float,
        n_active: int,
    ) -> None:
        self.shards, self.rules, self.packings, self.n_active = shards, rules, packings, n_active
        self.table = table = shards.table
        self.layout, self.cells = table.layout, table.cells
        self._least_rows = max(2 * rules.min_samples_leaf, rules.min_samples_split)
        depth = rules.max_depth
        self._end_of_paths = inf if depth is None or depth >= n_active else 2 ** int(depth)
        self._draws_features = (rules.max_features or table.n_features) < table.n_features
        # In the units of each tree's words.
        self._l1 = {tree: rules.l1 / own.gradient_unit for tree, own in packings.items()}
        self._l2 = {tree: rules.l2 / own.hessian_unit for tree, own in packings.items()}
        self._min_hessian = {tree: min_hessian / own.hessian_unit for tree, own in packings.items()}
        # Each row has at least one unit of hessian.
        self._limits_hessian = max(self._min_hessian.values()) > rules.min_samples_leaf
        self._common_limits: Limits | None = None
        self._is_constrained = rules.monotonic is not None or rules.interactions is not None
        self._direction = None
        if rules.monotonic is not None:
            self._direction = rules.monotonic[self.layout.feature].astype(np.float32)
        self._at_once = ceil(_SEARCHED_AT_ONCE / 2 / max(self.layout.n_cells, 1))
        self._seeds: dict[tuple[int, int], Any] = {}  # by tree and path, once they are needed
        self._records: dict[int, Array] = {}  # what each root proves of the wide columns

    def grow(
        self, seeds: Sequence[int], pulls: Sequence[Magnitudes], least_gains: dict[int, float]
    ) -> list[GrowingTree]:
        """Grow the trees. `seeds` and `pulls` are those of all trees of the round.

        `least_gains` holds what each tree's splits needed in the last round, and is updated.
        """
        self._tree_seeds = seeds
        roots = self._plant(pulls)
        max_splits = (self.rules.max_leaf_nodes or self.n_active) - 1
        units = [own.gain_unit or 1.0 for own in self.packings.values()]
        trees = [
            GrowingTree(root, max_splits, _LIKELY * least_gains.get(root.tree, np.inf) / unit)
            for root, unit in zip(roots, units, strict=True)
        ]
        reach = _REACH * min(1 + self.shards.latency / 16, 4)  # slow requests justify more risk
        most = ceil(_WAVE_CELLS * self.shards.latency / (len(trees) * self.layout.n_cells + 1))
        while due := [node for tree in trees for node in tree.advance(reach, most)]:
            self._divide(due)
        for root, tree, unit in zip(roots, trees, units, strict=True):
            least_gains[root.tree] = tree.finish() * unit
        return trees

    def may_split(self, node: Node) -> bool:
        return node.sums[-1] >= self._least_rows and node.path < self._end_of_paths

    def seed_of(self, tree: int, path: int) -> Any:
        """Return a node's seed, which is the one that the depthwise grower gives it."""
        if (tree, path) not in self._seeds:
            self._seeds[tree, path] = (
                child_seed(self.seed_of(tree, path // 2), path % 2)
                if path > 1
                else root_seeds([self._tree_seeds[tree]])[0]
            )
        return self._seeds[tree, path]

    def _plant(self, pulls: Sequence[Magnitudes]) -> list[Node]:
        roots = [Node(tree, 1, [self.n_active]) for tree in self.packings]
        histograms, moments = self.shards.node_sums(Shard.plant, self.packings, pulls)
        if not (self.layout.n_cells and self.may_split(roots[0])):
            return roots
        first_column = histograms[:, :, : self.cells.width[0]]
        totals = first_column[:, :, -1] if self.layout.n_cuts else first_column.sum(axis=2)
        for number, (root, sums) in enumerate(zip(roots, totals.T.tolist(), strict=True)):
            root.sums, root.bounds = sums, UNBOUNDED
            if moments is not None:
                root.moments = moments[number]
            if self.rules.interactions is not None:
                root.groups = np.ones(len(self.rules.interactions), bool)
        self._search(roots, histograms)
        return roots

    def _divide(self, due: list[tuple[Node, bool]]) -> None:
        """Divide a wave of nodes, and find the cuts of the children that could be split."""
        splits, families = [], []
        for node, has_future in due:
            splits.append(split := self._split(node))
            tree, path, on_left = node.tree, 2 * node.path, node.left
            small = Node(tree, path, on_left)
            large = Node(tree, path + 1, [*map(sub, node.sums, on_left)])
            node.children = small, large
            if self._is_constrained:
                self._hand_down_constraints(node, small, large)
            if on_left[-1] > large.sums[-1]:
                small, large = large, small
            # Only the smaller child is summed; the other is the difference.
            if has_future and self.may_split(large):
                split.summed = small.path
                families.append((node, small, large))
            else:
                del node.histogram
        sums = self.shards.node_sums(Shard.split, splits)
        for first in range(0, len(families), self._at_once):
            self._search_children(families[first : first + self._at_once], sums, first)

    def _search_children(
        self, families: list[tuple[Node, Node, Node]], sums: NodeSums, first: int
    ) -> None:
        """Search the children of some nodes, whose smaller ones have the sums from `first` on."""
        (of_smalls, moments), nodes, parts = sums, [], []
        for at, (parent, small, large) in enumerate(families, first):
            of_small = of_smalls[:, at, None]
            nodes.append(large)
            parts.append(np.subtract(parent.histogram, of_small, parent.histogram))
            del parent.histogram
            if small.sums[-1] >= self._least_rows:
                nodes.append(small)
                parts.append(of_small)
            if moments is not None:
                small.moments, large.moments = moments[at], parent.moments - moments[at]
        if len(parts) > 1 and self.layout.n_cells <= _COPIED_CELLS:
            self._search(nodes, np.concatenate(parts, 1))
            return
        for node, histogram in zip(nodes, parts, strict=True):
            self._search([node], histogram)

    def _search(self, nodes: list[Node], histograms: Array) -> None:
        """Give each node its best cut and its histogram, if it has a cut worth making."""
        totals = np.array([node.sums for node in nodes], histograms.dtype).T[:, :, None]
        trust = self._trust(nodes, histograms, totals) if self.table.wide.n_cells else None
        limits = self._common_limits or self._limits(nodes, histograms.dtype)
        scores = score_cuts(self.layout, histograms, totals, trust, limits)
        self._choose(nodes, histograms, totals, scores, limits)
        if scores.order is not None:
            for at, node in enumerate(nodes):
                node.order = scores.order[at]
        if least := self.rules.min_gain:
            for node in nodes:
                if node.priority and node.gain * self.packings[node.tree].gain_unit <= least:
                    node.priority = 0.0

    def _choose(
        self, nodes: list[Node], histograms: Array, totals: Array, scores: Scores, limits: Limits
    ) -> None:
        """Set each node's best cut, if it gains. As in scikit-learn, a tie goes to the first."""
        gains, left = scores.gains, scores.left
        cells, size = gains.argmax(1).tolist(), gains.itemsize
        for at, node in enumerate(nodes):
            gain, sums = gains.item(at, cell := cells[at]), node.sums
            tolerance = histogram_tolerance(gain, sums[0] / sums[1] * sums[0], size)
            if gain > NOISE * tolerance:
                if size == 8:  # coarse sums are the same in any unit, and need no tolerance
                    cell = int((gains[at, : cell + 1] >= gain - tolerance).argmax())
                node.set_cut(gain, cell, left[:, at, cell].tolist(), histograms[:, at, None])

    def _trust(self, nodes: list[Node], histograms: Array, totals: Array) -> Array:
        wide = self.table.wide
        evidence = wide.evidence(np.array([node.moments for node in nodes]), histograms, totals[-1])
        if nodes[0].path == 1:
            records = evidence.record().reshape(2, len(nodes), -1).swapaxes(0, 1)
            self._records = dict(zip(self.packings, records, strict=True))
        of_roots = np.array([self._records[node.tree] for node in nodes])
        return wide.trust(evidence, of_roots.swapaxes(0, 1), histograms)

    def _limits(self, nodes: list[Node], dtype: np.dtype) -> Limits:
        rules = self.rules
        limits = Limits(np.array(rules.min_samples_leaf, dtype), direction=self._direction)
        limits.takes_ties = self.takes_ties
        if rules.l1:
            limits.l1 = np.array([[self._l1[node.tree]] for node in nodes])
        if rules.l2:
            limits.l2 = np.array([[self._l2[node.tree]] for node in nodes])
        if self._limits_hessian:
            most = 2**31 - 1 if dtype == np.int32 else 2**62
            least = {tree: ceil(min(own, most)) for tree, own in self._min_hessian.items()}
            limits.min_hessian = np.array(least[nodes[0].tree], dtype)
            if len(least) > 1:
                limits.min_hessian = np.array([[least[node.tree]] for node in nodes], dtype)
        if rules.monotonic is not None and any(node.bounds != UNBOUNDED for node in nodes):
            limits.bounds = np.array([node.bounds for node in nodes]).T[:, :, None]
        if rules.interactions is not None or self._draws_features:
            by_column = self._allowed_features(nodes)[:, self.layout.feature_of_column]
            limits.is_allowed = by_column.repeat(self.layout.widths, axis=1)
        elif len(self.packings) == 1 and rules.monotonic is None:
            self._common_limits = limits  # These are the root's, which broadcast over any nodes.
        return limits

    def _allowed_features(self, nodes: list[Node]) -> Array:
        """Apply the interaction constraints, then draw `max_features`' share of what is left."""
        rules, n_features = self.rules, self.table.n_features
        is_allowed = np.ones((len(nodes), n_features), bool)
        if rules.interactions is not None:
            is_allowed = np.array([node.groups for node in nodes]) @ rules.interactions
        if rules.max_features and self._draws_features:
            seeds = np.array([[self.seed_of(node.tree, node.path)] for node in nodes])
            keys = (draw(seeds, np.arange(n_features)) | 1) * is_allowed
            n_drawn = -(-is_allowed.sum(axis=1) * rules.max_features // n_features)
            is_allowed &= keys >= np.sort(keys)[np.arange(len(nodes)), -n_drawn][:, None]
        return is_allowed

    def _split(self, node: Node) -> Split:
        if node.cell < self.layout.n_cuts:
            return Split(node.tree, node.path, node.cell)
        return Split(node.tree, node.path, node.cell, self._list_levels(node))

    def _hand_down_constraints(self, node: Node, left: Node, right: Node) -> None:
        if self.rules.interactions is not None:
            is_kept = self.rules.interactions[:, self.layout.feature.item(node.cell)]
            left.groups = right.groups = node.groups & is_kept
        if self._direction is not None:
            l1, l2, sums = self._l1[node.tree], self._l2[node.tree], (left.sums, right.sums)
            steps = (-(shrunk(own[0], l1) if l1 else own[0]) / (own[1] + l2) for own in sums)
            direction = self._direction.item(node.cell)
            left.bounds, right.bounds = bounds_of_pair(node.bounds, direction, *steps)

    def _list_levels(self, node: Node) -> Array:
        """Settle which side of a category split is listed and goes left. Tell it for each bin."""
        layout, column = self.layout, self.layout.column.item(node.cell)
        first, width = node.cell - layout.bin.item(node.cell), self.cells.width.item(column)
        start, last = first - layout.n_cuts, node.cell - layout.n_cuts
        is_listed = np.zeros(width, bool)
        is_listed[node.order[start : last + 1] - start] = True
        is_present = node.histogram[-1, 0, first : first + width] > 0
        has_missing = self.cells.has_missing.item(column) and is_present.item(-1)
        if not lists_left(node.left[-1], node.sums[-1], has_missing, is_listed.item(-1)):
            is_listed, node.left = ~is_listed, [*map(sub, node.sums, node.left)]
        is_listed &= is_present
        node.levels = layout.edge[first : first + width][is_listed]
        return is_listed
