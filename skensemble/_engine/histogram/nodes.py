"""The nodes of one tree that grows best first, and the order in which they are split."""

import heapq
from functools import cached_property
from typing import Any

import numpy as np

from skensemble._engine.core import missing
from skensemble._engine.core.monotonic import UNBOUNDED
from skensemble._engine.core.segments import Array
from skensemble._engine.core.ties import rounded
from skensemble._engine.core.tree import Tree, read_only
from skensemble._engine.encoding.binning import Cells
from skensemble._engine.histogram.cuts import Cut, Sums
from skensemble._engine.histogram.layout import Layout

_NO_LEVELS = np.zeros(0, np.int32)


class Node:
    """A node is known to the shards by its `tree` and its `path`.

    The root's path is 1, and the children of path p have 2p and 2p + 1.
    """

    histogram: Array  # (fields, 1, cells), until the node is divided
    moments: Array  # of its levels, likewise, if there are wide categories
    groups: Array  # the interaction groups that the path has kept to, if there are any
    cut: Cut
    # A node is made too often to set these each time.
    priority = 0.0  # negative if it has a cut worth making, and the lower the better
    children: "tuple[Node, Node] | None" = None
    bounds = UNBOUNDED  # of its value, under monotonic constraints
    levels: Array | None = None  # those that a category split sends left

    def __init__(self, tree: int, path: int, sums: Sums, depth: int) -> None:
        self.tree, self.path, self.sums, self.depth = tree, path, sums, depth

    def set_cut(self, cut: Cut, histogram: Array) -> None:
        self.cut, self.histogram = cut, histogram
        self.priority = -rounded(cut.gain) - 1e-300


class GrowingTree:
    """Takes splits strictly in the order of their gains.

    A node may be divided before its turn, so that several share one request. If its turn never
    comes it stays a leaf, so looking ahead changes no tree.
    """

    def __init__(self, root: Node, max_splits: int, likely_gain: float) -> None:
        self.nodes = [root]  # in storage order
        self.parents: list[int] = []  # the places of the nodes that were split, in turn
        self._waiting = [(root.priority, 0, root)] if root.priority else []
        self._splits_left, self._likely_gain = max_splits, likely_gain

    def advance(self, reach: float, most: int) -> list[tuple[Node, bool]]:
        """Take the splits whose turn has come. Return up to `most` nodes to divide next.

        They are those due within a share `reach` of the remaining splits, as far as is known,
        and those that gain `likely_gain`. Each comes with whether its children could be split.
        """
        waiting, nodes = self._waiting, self.nodes
        while waiting and self._splits_left and (children := waiting[0][2].children):
            self.parents.append(heapq.heappop(waiting)[1])
            self._splits_left -= 1
            for child in children:
                if child.priority:
                    heapq.heappush(waiting, (child.priority, len(nodes), child))
                nodes.append(child)
        due: list[tuple[Node, bool]] = []
        waiting, splits_left = waiting.copy(), self._splits_left
        for turn in range(1, splits_left + 1):
            if not waiting or len(due) == most:
                break
            priority, _, node = heapq.heappop(waiting)
            if due and turn > reach * splits_left and -priority < self._likely_gain:
                break
            if node.children is None:
                due.append((node, turn < splits_left))
                continue
            for side, child in enumerate(node.children):
                if child.priority:
                    heapq.heappush(waiting, (child.priority, len(nodes) + 2 * turn + side, child))
        return due

    @property
    def least_gain(self) -> float:
        """The gain that a split needed to be taken."""
        gains = (self.nodes[place].cut.gain for place in self.parents)
        return 0.0 if self._splits_left else min(gains, default=0.0)

    @cached_property
    def leaf_places(self) -> list[int]:
        parents = set(self.parents)
        return [place for place in range(len(self.nodes)) if place not in parents]

    @property
    def leaf_paths(self) -> list[int]:
        return [self.nodes[place].path for place in self.leaf_places]

    @cached_property
    def counts(self) -> Array:
        return np.array([node.sums[2] for node in self.nodes], np.float64)

    def add_up(self, per_leaf: Array) -> Array:
        """Return for each node the sum over its leaves."""
        sums = [0.0] * len(self.nodes)
        for place, value in zip(self.leaf_places, per_leaf.tolist(), strict=True):
            sums[place] = value
        for number in range(len(self.parents) - 1, -1, -1):
            sums[self.parents[number]] = sums[2 * number + 1] + sums[2 * number + 2]
        return np.array(sums)

    def tree(
        self,
        cells: Cells,
        layout: Layout,
        statistics: tuple[Array, Array, Array],
        thresholds: Array | None = None,
        has_missing: Any = True,
        depth_first: bool = True,
    ) -> Tree:
        """Write the finished tree, given each node's weight, impurity and value.

        Without `thresholds`, each split lies at its bin's edge. `has_missing` is false for a split
        whose node is known to have no missing value in its column.
        """
        n_nodes, count = len(self.nodes), self.counts.astype(np.int32)
        split = [self.nodes[place] for place in self.parents]
        parents = np.array(self.parents, np.intp)
        cell = np.array([node.cut.cell for node in split], np.intp)
        step, feature = np.zeros(n_nodes, np.int32), np.zeros(n_nodes, np.int32)
        threshold, missing_left = np.full(n_nodes, np.inf), np.zeros(n_nodes, bool)
        step[parents], feature[parents] = np.arange(1, n_nodes, 2) - parents, layout.feature[cell]
        threshold[parents] = layout.edge[cell] if thresholds is None else thresholds
        has_missing = cells.has_missing[layout.column[cell]] & has_missing
        sizes = count[1::2], count[2::2]
        missing_left[parents] = missing.goes_left(layout.missing_left[cell], has_missing, *sizes)
        level_node = level = _NO_LEVELS
        in_order = ((place, self.nodes[place].levels) for place in sorted(self.parents))
        if listed := {place: levels for place, levels in in_order if levels is not None}:
            places = np.array(list(listed), np.int32)
            threshold[places], missing_left[places] = np.nan, False
            level_node = places.repeat([len(levels) for levels in listed.values()])
            level = np.concatenate(list(listed.values())).astype(np.int32)
        arrays = step, feature, threshold, missing_left, count, *statistics, level_node, level
        return Tree(*map(read_only, (*arrays, depth_first)))
