"""Grow trees from the shards' histograms, always splitting the leaf that gains most.

On small data the time goes into NumPy's calls, and on a cluster into requests. So the trees of a
round grow side by side, and each divides several leaves at once: a *wave*.
"""

from collections.abc import Sequence
from math import ceil
from operator import sub
from typing import Any

import numpy as np

from skensemble._engine.core.categories import lists_left
from skensemble._engine.core.draws import child_seed, draw, root_seeds
from skensemble._engine.core.monotonic import UNBOUNDED, bounds_of_pair
from skensemble._engine.core.segments import Array
from skensemble._engine.core.task import Rules
from skensemble._engine.histogram.cuts import (
    Cut,
    Limits,
    Scores,
    first_best_cuts,
    score_cuts,
    shrunk,
)
from skensemble._engine.histogram.nodes import GrowingTree, Node
from skensemble._engine.histogram.shard import NodeSums, Shard, Split
from skensemble._engine.histogram.shards import Shards
from skensemble._engine.histogram.words import Magnitudes, Packing

# Wide columns of no more cells than this are quicker to search than to judge, and seldom win.
_QUICK_CELLS = 100
# The cells of the nodes that are searched in the same calls, and of those in a local wave.
_SEARCHED_AT_ONCE, _WAVE_CELLS = 1 << 15, 1 << 17
# Copying a node of more cells into a batch costs more than calls of its own.
_COPIED_CELLS = 1 << 14
# A leaf is divided ahead of its turn if that is due within this share of the remaining splits, or
# if it gains this share of what the last round's splits needed. About a tenth are divided in vain.
_REACH, _LIKELY = 0.15, 0.9


class Grower:
    """Grows the trees of some `packings`, which have one format, on `n_active` rows."""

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
        self._draws_features = (rules.max_features or table.n_features) < table.n_features
        # In the units of each tree's words.
        self._l1 = {tree: rules.l1 / own.gradient_unit for tree, own in packings.items()}
        self._l2 = {tree: rules.l2 / own.hessian_unit for tree, own in packings.items()}
        self._min_hessian = {tree: min_hessian / own.hessian_unit for tree, own in packings.items()}
        # Each row has at least one unit of hessian.
        self._limits_hessian = max(self._min_hessian.values()) > rules.min_samples_leaf
        self._common_limits: Limits | None = None
        self._direction = None
        if rules.monotonic is not None:
            self._direction = rules.monotonic[self.layout.feature].astype(np.float32)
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
            least_gains[root.tree] = tree.least_gain * unit
        return trees

    def may_split(self, node: Node) -> bool:
        return node.sums[2] >= self._least_rows and node.depth != self.rules.max_depth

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
        roots = [Node(tree, 1, [0, 0, self.n_active], 0) for tree in self.packings]
        histograms, moments = self.shards.node_sums(Shard.plant, self.packings, pulls)
        if not (self.layout.n_cells and self.may_split(roots[0])):
            return roots
        first_column = histograms[:, :, : self.cells.width[0]]
        totals = first_column[:, :, -1] if self.layout.n_cuts else first_column.sum(axis=2)
        for number, (root, sums) in enumerate(zip(roots, totals.T.tolist(), strict=True)):
            root.sums = sums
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
            left, right = self._children(node)
            # Only the smaller child is summed; the other is the difference.
            small, large = (left, right) if left.sums[2] <= right.sums[2] else (right, left)
            if has_future and self.may_split(large):
                split.summed = small.path
                families.append((node, small, large))
        sums = self.shards.node_sums(Shard.split, splits)
        at_once = ceil(_SEARCHED_AT_ONCE / 2 / self.layout.n_cells)
        for first in range(0, len(families), at_once):
            self._search_children(families[first : first + at_once], sums, first)
        for node, _ in due:
            del node.histogram

    def _search_children(
        self, families: list[tuple[Node, Node, Node]], sums: NodeSums, first: int
    ) -> None:
        """Search the children of some nodes, whose smaller ones have the sums from `first` on."""
        parents, smalls, larges = zip(*families, strict=True)
        of_small = sums.histograms[:, first : first + len(families)]
        if sums.moments is not None:
            for (parent, small, large), own in zip(families, sums.moments[first:], strict=False):
                small.moments, large.moments = own, parent.moments - own
        nodes, parts = list(larges), [parent.histogram for parent in parents]
        for at, small in enumerate(smalls):
            if small.sums[2] >= self._least_rows:
                nodes.append(small)
                parts.append(of_small[:, at : at + 1])
        if self.layout.n_cells > _COPIED_CELLS:
            for at, parent in enumerate(parents):
                parent.histogram -= of_small[:, at : at + 1]
            for node, histogram in zip(nodes, parts, strict=True):
                self._search([node], histogram)
        else:
            histograms = np.concatenate(parts, axis=1)
            histograms[:, : len(larges)] -= of_small
            self._search(nodes, histograms)

    def _search(self, nodes: list[Node], histograms: Array, with_doubt: bool = False) -> None:
        """Give each node its best cut and its histogram, if it has a cut worth making."""
        layout, wide = self.layout, self.table.wide
        totals = np.array([node.sums for node in nodes], histograms.dtype).T[:, :, None]
        with_doubt |= wide.n_cells > (_QUICK_CELLS if nodes[0].depth else 0)
        trust = self._trust(nodes, histograms, totals) if with_doubt else None
        limits = self._limits(nodes, histograms.dtype)
        scores = score_cuts(layout, histograms, totals, trust, limits)
        doubted = []
        for at, cut in enumerate(self._choose(nodes, histograms, totals, scores, limits)):
            if cut is None:
                continue
            # Doubt only lowers gains, so it matters only where a wide column wins without it.
            if not with_doubt and cut.cell >= layout.n_cells - wide.n_cells:
                doubted.append(at)
            else:
                nodes[at].set_cut(cut, histograms[:, at : at + 1])
        if doubted:
            self._search([nodes[at] for at in doubted], histograms.take(doubted, 1), True)

    def _choose(
        self, nodes: list[Node], histograms: Array, totals: Array, scores: Scores, limits: Limits
    ) -> list[Cut | None]:
        cuts = first_best_cuts(scores, [node.sums for node in nodes], self.layout.n_cuts)
        if not (least := self.rules.min_gain):
            return cuts
        return [
            cut if cut and cut.gain * self.packings[node.tree].gain_unit > least else None
            for node, cut in zip(nodes, cuts, strict=True)
        ]

    def _trust(self, nodes: list[Node], histograms: Array, totals: Array) -> Array:
        wide = self.table.wide
        evidence = wide.evidence(np.array([node.moments for node in nodes]), histograms, totals[2])
        if not nodes[0].depth:
            records = evidence.record().reshape(2, len(nodes), -1).swapaxes(0, 1)
            self._records = dict(zip(self.packings, records, strict=True))
        of_roots = np.array([self._records[node.tree] for node in nodes])
        return wide.trust(evidence, of_roots.swapaxes(0, 1), histograms)

    def _limits(self, nodes: list[Node], dtype: np.dtype) -> Limits:
        if self._common_limits is not None:
            return self._common_limits
        rules = self.rules
        limits = Limits(rules.min_samples_leaf, direction=self._direction)
        if rules.l1:
            limits.l1 = np.array([[self._l1[node.tree]] for node in nodes])
        if rules.l2:
            limits.l2 = np.array([[self._l2[node.tree]] for node in nodes])
        if self._limits_hessian:
            most = 2**31 - 1 if dtype == np.int32 else 2**62
            least = {tree: ceil(min(own, most)) for tree, own in self._min_hessian.items()}
            limits.min_hessian = least[nodes[0].tree]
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
        layout, cut = self.layout, node.cut
        column = layout.column.item(cut.cell)
        split = Split(node.tree, node.path, column, layout.bin.item(cut.cell), cut.last_left)
        if cut.order is not None:
            split.is_left = self._list_levels(node, cut.order, column)
        elif layout.missing_left.item(cut.cell):
            split.missing_bin = layout.missing_bin.item(column)
        return split

    def _children(self, node: Node) -> tuple[Node, Node]:
        rules, cut, tree = self.rules, node.cut, node.tree
        left = Node(tree, 2 * node.path, cut.left, node.depth + 1)
        right = Node(tree, left.path + 1, list(map(sub, node.sums, cut.left)), left.depth)
        if rules.interactions is not None:
            is_kept = rules.interactions[:, self.layout.feature.item(cut.cell)]
            left.groups = right.groups = node.groups & is_kept
        if self._direction is not None:
            l1, l2, sums = self._l1[tree], self._l2[tree], (left.sums, right.sums)
            steps = (-(shrunk(own[0], l1) if l1 else own[0]) / (own[1] + l2) for own in sums)
            direction = self._direction.item(cut.cell)
            left.bounds, right.bounds = bounds_of_pair(node.bounds, direction, *steps)
        node.children = left, right
        return left, right

    def _list_levels(self, node: Node, order: Array, column: int) -> Array:
        """Settle which side of a category split is listed and goes left. Tell it for each bin."""
        layout, cut, width = self.layout, node.cut, self.cells.width.item(column)
        first = cut.cell - layout.bin.item(cut.cell)
        start, last = first - layout.n_cuts, cut.cell - layout.n_cuts
        is_listed, is_present = (
            np.zeros(width, bool),
            node.histogram[2, 0, first : first + width] > 0,
        )
        is_listed[order[start : last + 1] - start] = True
        has_missing = self.cells.has_missing[column] and is_present[-1]
        if not lists_left(cut.left[2], node.sums[2], has_missing, is_listed[-1]):
            is_listed, cut.left = ~is_listed, list(map(sub, node.sums, cut.left))
        is_listed &= is_present
        node.levels = layout.edge[first : first + width][is_listed]
        return is_listed
