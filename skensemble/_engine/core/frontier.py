"""The nodes of one depth, over all trees of a batch, and the rows that they hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skensemble._engine.core.segments import (
    Array,
    first_of_each,
    gather,
    ranges,
    sizes_of,
    starts_of,
)

ROW_BITS = 32


@dataclass(eq=False)
class Nodes:
    """Some nodes with their rows, one segment a node.

    An *entry* is ``kind << 32 | row``. From a row's *kind* the criterion can tell its weight, and
    often its class. Sharing one integer with the row, it moves to the children at no cost.
    """

    entries: Array
    sizes: Array
    starts: Array
    tree: Array

    @cached_property
    def rows(self) -> Array:
        return self.entries & (2**ROW_BITS - 1)

    @cached_property
    def kinds(self) -> Array:
        return self.entries >> ROW_BITS

    def spread(self, per_node: Array) -> Array:
        """Repeat each node's element (on the last axis) for each of its rows."""
        return per_node.repeat(self.sizes, -1)

    def sum(self, per_row: Array) -> Array:
        """Add up each node's rows (on the last axis)."""
        dtype = np.intp if per_row.dtype == bool else None
        return np.add.reduceat(per_row, self.starts, axis=-1, dtype=dtype)


@dataclass(eq=False)
class Frontier(Nodes):
    seed: Array
    bounds: Array | None = None  # (2, nodes): the values that monotonic constraints leave open

    def select(self, index: Array) -> "Selection":
        sizes = gather(self.sizes, index)
        sources = ranges(gather(self.starts, index), sizes)
        entries, tree = gather(self.entries, sources), gather(self.tree, index)
        return Selection(entries, sizes, starts_of(sizes), tree, self, index, sources)


@dataclass(eq=False)
class Selection(Nodes):
    """A few nodes of a frontier, gathered so that work on them stays in cache."""

    frontier: Frontier
    index: Array  # of the nodes in the frontier
    sources: Array  # of their rows in the frontier

    def pick(self, per_row: Array) -> Array:
        """Copy these nodes' part of an array whose last axis runs over the frontier's rows."""
        return gather(per_row, self.sources, -1)

    def at(self, places: Array) -> "Selection":
        """Return the rows at some places. Each stretch of one node's rows becomes a segment."""
        node = self.starts.searchsorted(places, side="right") - 1
        sources = gather(self.sources, places)
        starts = first_of_each(node)
        node, sizes = gather(node, starts), sizes_of(starts, len(places))
        entries, tree, index = gather(self.entries, places), self.tree[node], self.index[node]
        return Selection(entries, sizes, starts, tree, self.frontier, index, sources)
