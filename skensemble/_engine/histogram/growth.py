"""The bookkeeping of one tree that grows leaf by leaf."""

import heapq
from dataclasses import dataclass
from math import frexp, inf, ldexp

import numpy as np

from skensemble._engine.histogram.sums import Rows
from skensemble._engine.segments import Array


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
    histogram: Array | None = None
    # The best cut:
    gain: float = 0.0
    cell: int = 0
    left_sums: list[float] | None = None
    listed: Array | None = None
    children: "tuple[Node, Node] | None" = None


class Growth:
    """Takes splits in strict best-first order, although leaves may be expanded ahead of it."""

    def __init__(self, root: Node, max_leaves: int) -> None:
        self.nodes, self.parents = [root], []  # storage order, and the places of the split nodes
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
                best = heapq.nsmallest(1 + int(boldness * self.splits_left), self._waiting)
                return [self.nodes[at] for _, at in best if self.nodes[at].children is None]
            heapq.heappop(self._waiting)
            self.splits_left -= 1
            self.parents.append(place)
            self.nodes += children
            self._offer(len(self.nodes) - 2)
            self._offer(len(self.nodes) - 1)
        return []

    def leaves(self, n_rows: int) -> Array:
        """Return the place of each row's leaf."""
        leaves, split = np.zeros(n_rows, np.intp), set(self.parents)
        for place, node in enumerate(self.nodes):
            if place and place not in split:
                leaves[node.rows] = place
        return leaves
