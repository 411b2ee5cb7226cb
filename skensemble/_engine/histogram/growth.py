"""The bookkeeping of one tree that grows leaf by leaf."""

import heapq
from dataclasses import dataclass
from functools import cached_property
from math import frexp, inf, ldexp

import numpy as np

from skensemble._engine.frontier import Nodes
from skensemble._engine.histogram.bins import Cells
from skensemble._engine.histogram.cuts import Layout
from skensemble._engine.histogram.sums import Rows
from skensemble._engine.search.choice import NO_LEVELS
from skensemble._engine.segments import Array, starts_of
from skensemble._engine.tree import Tree, read_only


@dataclass(eq=False, slots=True)
class Node:
    tree: int
    rows: Rows  # those with weight first; the others only follow along
    sums: list[float]  # gradient, hessian and count, in the units of the words
    depth: int
    seed: int
    lower: float = -inf
    upper: float = inf
    groups: Array | None = None  # the interaction groups that the path has kept to
    squares: float = 0.0  # the sum of its squared gradients, if there are categories
    label: int = 0  # what marks its rows, where cuts inside bins are searched
    histogram: Array | None = None
    # The best cut:
    gain: float = 0.0
    cell: int = 0
    left_sums: list[float] | None = None
    listed: Array | None = None
    gap: tuple[Array, Array] | None = None  # the values on its two sides, if they are known
    has_missing: bool = True  # False if the node is known to have no missing value in the column
    children: "tuple[Node, Node] | None" = None


class Growth:
    """Takes splits in strict best-first order, although leaves may be expanded ahead of it."""

    def __init__(self, root: Node, max_leaves: int) -> None:
        self.nodes = [root]  # in storage order
        self.parents: list[int] = []  # the places of the nodes that were split, in turn
        self.splits_left = max_leaves - 1
        self._waiting: list[tuple[float, int]] = []
        self._offer(0)

    def _offer(self, place: int) -> None:
        gain = self.nodes[place].gain
        if gain > 0:
            fraction, exponent = frexp(gain)  # rounded, so that ties survive a change of unit
            heapq.heappush(self._waiting, (-ldexp(round(fraction * 2**26), exponent), place))

    def wanted(self, boldness: float) -> list[Node]:
        """Take the splits that are ready, and return the leaves to expand next.

        `boldness` is the share of the remaining splits that may be made on speculation.
        """
        while self._waiting and self.splits_left:
            place = self._waiting[0][1]
            children = self.nodes[place].children
            if children is None:
                best = sorted(self._waiting)[: 1 + int(boldness * self.splits_left)]
                return [self.nodes[at] for _, at in best if self.nodes[at].children is None]
            heapq.heappop(self._waiting)
            self.splits_left -= 1
            self.parents.append(place)
            self.nodes += children
            if place:
                self.nodes[place].rows = range(0)  # its children hold them now
            self._offer(len(self.nodes) - 2)
            self._offer(len(self.nodes) - 1)
        return []

    @cached_property
    def leaf_places(self) -> list[int]:
        return sorted(set(range(len(self.nodes))).difference(self.parents))

    def leaves(self) -> Nodes:
        """Return the finished tree's leaves, with row numbers as their entries."""
        rows = [self.nodes[place].rows for place in self.leaf_places]
        sizes = np.array([len(some) for some in rows])
        entries = np.arange(sizes[0]) if isinstance(rows[0], range) else np.concatenate(rows)
        return Nodes(entries, sizes, starts_of(sizes), sizes[:0])

    def leaf_of_row(self, n_rows: int) -> Array:
        leaf = np.empty(n_rows, np.intp)
        for place in self.leaf_places:
            leaf[self.nodes[place].rows if place else slice(None)] = place
        return leaf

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
        weight: Array,
        impurity: Array,
        value: Array,
        thresholds: Array | None = None,
        depth_first: bool = True,
    ) -> Tree:
        """Write the finished tree. Without `thresholds`, each split lies at its bin's edge."""
        n_nodes, count = len(self.nodes), self.counts().astype(np.int32)
        split = [self.nodes[place] for place in self.parents]
        parents, left = np.array(self.parents, np.intp), np.arange(1, n_nodes, 2)
        cell = np.array([node.cell for node in split], np.intp)
        column = layout.column[cell]
        step, feature = np.zeros((2, n_nodes), np.int32)
        threshold, missing_left = np.full(n_nodes, np.inf), np.zeros(n_nodes, bool)
        step[parents], feature[parents] = left - parents, cells.feature[column]
        threshold[parents] = layout.edge[cell] if thresholds is None else thresholds
        # Where training saw no missing value, one would follow the larger child.
        has_missing = cells.has_missing[column] & np.array([n.has_missing for n in split], bool)
        is_larger = count[1::2] > count[2::2]
        missing_left[parents] = np.where(has_missing, layout.missing_left[cell], is_larger)
        level_node, level = [NO_LEVELS], [NO_LEVELS]
        for place in sorted(p for p in self.parents if self.nodes[p].listed is not None):
            node = self.nodes[place]
            threshold[place], missing_left[place] = np.nan, False
            first = cells.first[layout.column[node.cell]]
            level.append(cells.edge[first + node.listed].astype(np.int32))
            level_node.append(np.full(len(level[-1]), place, np.int32))
        arrays = step, feature, threshold, missing_left, count, weight, impurity, value
        listed = np.concatenate(level_node), np.concatenate(level)
        return Tree(*map(read_only, (*arrays, *listed, depth_first)))
