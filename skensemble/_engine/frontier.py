"""The nodes of one depth, over all trees of a batch, and the rows that they hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skensemble._engine.segments import Array, gather, ranges, starts_of

ROW_BITS = 32


@dataclass(eq=False)
class Nodes:
    """Some nodes with their rows, one segment a node.

    An *entry* is ``kind << 32 | row``. The *kind* is the criterion's handle on the row's target
    and weight; travelling in the same integer, it costs nothing to move.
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
        return per_node.repeat(self.sizes, axis=-1)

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
        if len(index) == 1:
            start = self.starts[index[0]]
            positions = np.arange(start, start + sizes[0])
            entries = self.entries[start : start + sizes[0]]
        else:
            positions = ranges(gather(self.starts, index), sizes)
            entries = gather(self.entries, positions)
        tree = gather(self.tree, index)
        return Selection(entries, sizes, starts_of(sizes), tree, index, positions)


@dataclass(eq=False)
class Selection(Nodes):
    """A few nodes of a frontier, gathered so that work on them stays in cache."""

    index: Array  # of the nodes in the frontier
    positions: Array  # of their entries in the frontier
