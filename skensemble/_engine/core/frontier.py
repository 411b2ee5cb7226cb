"""The nodes of one depth, over all trees of a batch, and the rows that they hold."""

from functools import cached_property

import numpy as np

from skensemble._engine.core.segments import (
    Array,
    Segments,
    first_of_each,
    gather,
    sizes_of,
)

ROW_BITS = 32


class Nodes(Segments):
    """Some nodes with their rows, one segment a node.

    An *entry* is ``kind << 32 | row``. From a row's *kind* the criterion can tell its weight, and
    often its class. Sharing one integer with the row, it moves to the children at no cost.
    """

    def __init__(self, entries: Array, sizes: Array, tree: Array) -> None:
        super().__init__(sizes)
        self.entries, self.tree = entries, tree

    @cached_property
    def rows(self) -> Array:
        return self.entries & (2**ROW_BITS - 1)

    @cached_property
    def kinds(self) -> Array:
        return self.entries >> ROW_BITS


class Frontier(Nodes):
    """`bounds` is (2, nodes): the values that monotonic constraints leave open."""

    def __init__(
        self, entries: Array, sizes: Array, tree: Array, seed: Array, bounds: Array | None = None
    ) -> None:
        super().__init__(entries, sizes, tree)
        self.seed, self.bounds = seed, bounds

    def select(self, index: Array) -> "Selection":
        return Selection(self, index, gather(self.sizes, index))


class Selection(Nodes):
    """The nodes `index` of a frontier, gathered so that work on them stays in cache.

    `sources` are the places of their rows in the frontier, and by default those of all their rows.
    """

    def __init__(
        self, frontier: Frontier, index: Array, sizes: Array, sources: Array | None = None
    ) -> None:
        Segments.__init__(self, sizes)
        if sources is None:
            sources = self.spread(gather(frontier.starts, index) - self.starts)
            sources += np.arange(len(sources))
        self.entries, self.tree = gather(frontier.entries, sources), gather(frontier.tree, index)
        self.frontier, self.index, self.sources = frontier, index, sources

    def pick(self, per_row: Array) -> Array:
        """Copy these nodes' part of an array whose last axis runs over the frontier's rows."""
        return gather(per_row, self.sources, -1)

    def at(self, places: Array) -> "Selection":
        """Return the rows at some places. Each stretch of one node's rows becomes a segment."""
        node = self.starts.searchsorted(places, side="right") - 1
        starts = first_of_each(node)
        index, sizes = gather(self.index, gather(node, starts)), sizes_of(starts, len(places))
        return Selection(self.frontier, index, sizes, gather(self.sources, places))
