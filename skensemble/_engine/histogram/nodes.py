"""The nodes of one tree that grows best first, and the order in which they are split."""

from heapq import heappop, heappush
from operator import attrgetter
from typing import Any

import numpy as np

from skensemble._engine.core import missing
from skensemble._engine.core.monotonic import Bounds
from skensemble._engine.core.segments import Array
from skensemble._engine.core.ties import rounded
from skensemble._engine.core.tree import Tree
from skensemble._engine.encoding.binning import Cells
from skensemble._engine.histogram.cuts import Sums
from skensemble._engine.histogram.layout import Layout

_NO_LEVELS = np.zeros(0, np.int32)


class Node:
    """A node is known to the shards by its `tree` and its `path`.

    The root's path is 1, and the children of path p have 2p and 2p + 1. Nodes are made so often
    that each gets only the attributes that it needs.
    """

    __slots__ = (
        *("tree", "path", "sums", "priority", "children", "histogram", "moments"),
        *("groups", "bounds", "gain", "cell", "left", "order", "last_left", "levels"),
    )
    histogram: Array  # (fields, 1, cells), until the node is divided
    moments: Array  # of its levels, likewise, if there are wide categories
    groups: Array  # the interaction groups that the path has kept to, if there are any
    bounds: Bounds  # of its value, under monotonic constraints
    order: Array  # of the cells of all levels, if it cuts a categorical column
    last_left: float | None  # in exact trees, the highest value on the left of a cut inside a bin
    levels: Array  # those that a category split sends left

    def __init__(self, tree: int, path: int, sums: Sums) -> None:
        self.tree, self.path, self.sums = tree, path, sums
        self.priority = 0.0  # negative if it has a cut worth making, and the lower the better
        self.children: tuple[Node, Node] | None = None

    def set_cut(self, gain: float, cell: int, left: Sums, histogram: Array) -> None:
        """`gain` is 0 if it is within rounding. `left` holds the sums of the left child."""
        self.gain, self.cell, self.left = gain, cell, left
        self.histogram, self.priority = histogram, -1e-300 - rounded(gain)


class GrowingTree:
    """Takes splits strictly in the order of their gains.

    A node may be divided before its turn, so that several share one request. If its turn never
    comes it stays a leaf, so looking ahead changes no tree.
    """

    def __init__(self, root: Node, max_splits: int, likely_gain: float) -> None:
        self.nodes = [root]  # in storage order
        self.parents: list[int] = []  # the places of the nodes that were split, in turn
        self._max_splits, self._likely_priority = max_splits, -likely_gain
        self._waiting = [(root.priority, 0, root)] if root.priority else []

    def advance(self, reach: float, most: int) -> list[tuple[Node, bool]]:
        """Take the splits whose turn has come. Return up to `most` nodes to divide next.

        They are those due within a share `reach` of the remaining splits, as far as is known,
        and those that gain `likely_gain`. Each comes with whether its children could be split.
        """
        due: list[tuple[Node, bool]] = []
        splits_left = self._take_splits()
        waiting, place = self._waiting.copy(), len(self.nodes)
        last_near, unlikely = max(reach * splits_left, 1), self._likely_priority
        for turn in range(1, splits_left + 1):
            if not waiting:
                break
            priority, _, node = heappop(waiting)
            if priority > unlikely and turn > last_near:
                break
            if node.children is None:
                due.append((node, turn < splits_left))
                if len(due) == most:
                    break
                continue
            left, right = node.children
            if left.priority:
                heappush(waiting, (left.priority, place + 2 * turn, left))
            if right.priority:
                heappush(waiting, (right.priority, place + 2 * turn + 1, right))
        return due

    def _take_splits(self) -> int:
        """Split nodes until the best one is not yet divided. Return how many splits are left."""
        waiting, nodes, parents = self._waiting, self.nodes, self.parents
        splits_left = self._max_splits - len(parents)
        while waiting and splits_left and (children := waiting[0][2].children):
            parents.append(heappop(waiting)[1])
            splits_left -= 1
            for child in children:
                if child.priority:
                    heappush(waiting, (child.priority, len(nodes), child))
                nodes.append(child)
        return splits_left

    def finish(self) -> float:
        """List the splits and the leaves. Return the gain that a split needed to be taken."""
        nodes = self.nodes
        self.split = list(map(nodes.__getitem__, self.parents))
        self.leaf_places = sorted(set(range(len(nodes))).difference(self.parents))
        self.leaf_paths = [nodes[place].path for place in self.leaf_places]
        self.counts = np.array([node.sums[-1] for node in nodes], np.float64)
        is_full = len(self.split) == self._max_splits > 0
        return min(map(attrgetter("gain"), self.split)) if is_full else 0.0

    def add_up(self, per_leaf: Array) -> Array:
        """Return for each node the sum over its leaves."""
        own = np.empty(len(self.nodes))
        own[self.leaf_places] = per_leaf
        sums = own.tolist()
        right = len(sums) - 1
        for parent in reversed(self.parents):
            sums[parent] = sums[right - 1] + sums[right]
            right -= 2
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
        parents = np.array(self.parents, np.intp)
        cell = np.array([node.cell for node in self.split], np.intp)
        step, feature = np.zeros(n_nodes, np.int32), np.zeros(n_nodes, np.int32)
        threshold, missing_left = np.full(n_nodes, np.inf), np.zeros(n_nodes, bool)
        step[parents], feature[parents] = np.arange(1, n_nodes, 2) - parents, layout.feature[cell]
        threshold[parents] = layout.edge[cell] if thresholds is None else thresholds
        has_missing = cells.has_missing[layout.column[cell]] & has_missing
        sizes = count[1::2], count[2::2]
        missing_left[parents] = missing.goes_left(layout.missing_left[cell], has_missing, *sizes)
        level_node = level = _NO_LEVELS
        if len(places := parents[cell >= layout.n_cuts]):
            places.sort()
            listed = [self.nodes[place].levels for place in places.tolist()]
            threshold[places], missing_left[places] = np.nan, False
            level_node = places.astype(np.int32).repeat(list(map(len, listed)))
            level = np.concatenate(listed).astype(np.int32)
        arrays = step, feature, threshold, missing_left, count, *statistics, level_node, level
        for array in arrays:
            array.setflags(write=False)
        return Tree(*arrays, depth_first)
