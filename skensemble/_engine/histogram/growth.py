"""The bookkeeping of one tree that grows leaf by leaf."""

from functools import cached_property
from typing import Any

import numpy as np

from skensemble._engine.core.frontier import Nodes
from skensemble._engine.core.segments import Array, starts_of
from skensemble._engine.core.tree import Tree, read_only
from skensemble._engine.depthwise.search.choice import NO_LEVELS
from skensemble._engine.encoding.binning import Cells
from skensemble._engine.histogram.bins import Rows
from skensemble._engine.histogram.cuts import UNBOUNDED, Cut, Sums
from skensemble._engine.histogram.layout import Layout


class Node:
    histogram: Array  # (fields, cells), while the node waits
    moments: Array  # of its levels, likewise, if there are wide categories
    cut: Cut
    groups: Array  # the interaction groups that the path has kept to, if there are any
    # Few nodes have these, and a node is made too often to set them each time.
    bounds = UNBOUNDED  # of its value, under monotonic constraints
    label = 0  # what marks its rows, where cuts inside bins are searched
    levels: Array | None = None  # those that a category split sends left
    gap: tuple[Any, Any] = (0.0, 0.0)  # the values on the two sides of an exact cut
    has_missing = True  # False if the node is known to have no missing value in its cut's column

    def __init__(self, rows: Rows, sums: Sums, depth: int) -> None:
        self.rows = rows  # those with weight first; the others only follow along
        self.sums, self.depth = sums, depth


class Growth:
    def __init__(self, root: Node) -> None:
        self.nodes = [root]  # in storage order
        self.parents: list[int] = []  # the places of the nodes that were split, in turn

    def split(self, place: int, left: Node, right: Node) -> int:
        """Add the children of the node at `place`, and return the place of the left one."""
        self.nodes[place].rows = range(0)  # its children hold them now
        self.parents.append(place)
        self.nodes += left, right
        return len(self.nodes) - 2

    @cached_property
    def leaf_places(self) -> list[int]:
        return [place for place, node in enumerate(self.nodes) if len(node.rows)]

    @cached_property
    def leaves(self) -> Nodes:
        """The finished tree's leaves, with row numbers as their entries."""
        rows = [self.nodes[place].rows for place in self.leaf_places]
        sizes = np.array([len(some) for some in rows])
        entries = np.arange(sizes[0]) if isinstance(rows[0], range) else np.concatenate(rows)
        return Nodes(entries, sizes, starts_of(sizes), sizes[:0])

    @cached_property
    def counts(self) -> Array:
        return np.array([node.sums[2] for node in self.nodes], np.float64)

    def leaf_of_row(self) -> Array:
        leaf = np.empty(len(self.leaves.entries), np.intp)
        for place in self.leaf_places:
            leaf[self.nodes[place].rows if place else slice(None)] = place
        return leaf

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
        depth_first: bool = True,
    ) -> Tree:
        """Write the finished tree, given each node's weight, impurity and value.

        Without `thresholds`, each split lies at its bin's edge.
        """
        n_nodes, count = len(self.nodes), self.counts.astype(np.int32)
        split = [self.nodes[place] for place in self.parents]
        parents = np.array(self.parents, np.intp)
        cell = np.array([node.cut.cell for node in split], np.intp)
        step, feature = np.zeros(n_nodes, np.int32), np.zeros(n_nodes, np.int32)
        threshold, missing_left = np.full(n_nodes, np.inf), np.zeros(n_nodes, bool)
        step[parents], feature[parents] = np.arange(1, n_nodes, 2) - parents, layout.feature[cell]
        threshold[parents] = layout.edge[cell] if thresholds is None else thresholds
        # Where training saw no missing value, one would follow the larger child.
        has_missing = cells.has_missing[layout.column[cell]]
        has_missing &= np.array([node.has_missing for node in split], bool)
        is_larger = count[1::2] > count[2::2]
        missing_left[parents] = np.where(has_missing, layout.missing_left[cell], is_larger)
        level_node = level = NO_LEVELS
        if listed := {at: n.levels for at, n in enumerate(self.nodes) if n.levels is not None}:
            places = np.array(list(listed), np.int32)
            threshold[places], missing_left[places] = np.nan, False
            level_node = places.repeat([len(levels) for levels in listed.values()])
            level = np.concatenate(list(listed.values())).astype(np.int32)
        arrays = step, feature, threshold, missing_left, count, *statistics, level_node, level
        return Tree(*map(read_only, (*arrays, depth_first)))
