"""The two shapes in which routes list their candidate cuts."""

from dataclasses import dataclass

import numpy as np

from skensemble._engine.segments import Array, gather


@dataclass(eq=False)
class CutGrid:
    """Cuts as (slots, columns), where each node owns a segment of the columns.

    What is known of a node is spread once and serves all slots, which makes this the cheaper
    shape when most places in it are real cuts.
    """

    left: Array  # (words, slots, columns)
    valid: Array  # (slots, columns)
    sizes: Array | None = None  # None for one column a node
    starts: Array | None = None

    def spread(self, per_node: Array) -> Array:
        if self.sizes is not None:
            per_node = per_node.repeat(self.sizes, axis=-1)
        return per_node[..., None, :]

    def spread_pairs(self, per_pair: Array) -> Array:
        if self.sizes is None or per_pair.shape[-1] == 1:
            return per_pair
        return per_pair.repeat(self.sizes, axis=-1)

    def best(self, score: Array) -> Array:
        best = score.max(axis=0) if len(score) > 1 else score[0]
        return best if self.starts is None else np.maximum.reduceat(best, self.starts)

    def pairs(self, hits: Array) -> tuple[Array, Array]:
        """Return the slot and the node of some cuts."""
        slot = hits // self.left.shape[-1]
        column = hits - slot * self.left.shape[-1]
        if self.sizes is None:
            return slot, column
        return slot, gather(np.arange(len(self.sizes)).repeat(self.sizes), column)


@dataclass(eq=False)
class CutList:
    """Real cuts only, in a flat list. `pair` is ``slot * n_nodes + node``."""

    left: Array  # (words, cuts)
    pair: Array
    n_nodes: int
    valid: Array | None = None
    # For scores that are no sums: the rows in order, and where each cut's pair starts, is cut and
    # stops among them.
    stretches: tuple[Array, Array, Array, Array] | None = None

    def __post_init__(self) -> None:
        self.node = self.pair - self.pair // self.n_nodes * self.n_nodes

    def spread(self, per_node: Array) -> Array:
        return gather(per_node, self.node, axis=-1)

    def spread_pairs(self, per_pair: Array) -> Array:
        return gather(per_pair, self.pair if per_pair.shape[-1] > 1 else self.pair // self.n_nodes)

    def best(self, score: Array) -> Array:
        best = np.zeros(self.n_nodes, score.dtype)
        np.maximum.at(best, self.node, score)
        return best

    def pairs(self, hits: Array) -> tuple[Array, Array]:
        return gather(self.pair, hits) // self.n_nodes, gather(self.node, hits)


Cuts = CutGrid | CutList
