"""The two shapes in which routes list their candidate cuts."""

from dataclasses import dataclass

import numpy as np

from skensemble._engine.core.segments import Array, Segments, gather


@dataclass(eq=False)
class CutGrid:
    """Cuts as (slots, columns), where each node owns a segment of the columns.

    What is known of a node is spread once and serves all slots, which makes this the cheaper
    shape when most places in it are real cuts.
    """

    left: Array  # (words, slots, columns)
    valid: Array  # (slots, columns)
    nodes: Segments | None = None  # None for one column a node

    def spread(self, per_node: Array) -> Array:
        if self.nodes is not None:
            per_node = self.nodes.spread(per_node)
        return per_node[..., None, :]

    def spread_pairs(self, per_pair: Array) -> Array:
        if self.nodes is None or per_pair.shape[-1] == 1:
            return per_pair
        return self.nodes.spread(per_pair)

    def best(self, score: Array) -> Array:
        best = score.max(axis=0) if len(score) > 1 else score[0]
        return best if self.nodes is None else self.nodes.highest(best)

    def nodes_with(self, is_cut: Array | None) -> Array:
        """Tell which nodes have any of the marked cuts."""
        assert is_cut is not None
        return self.best(is_cut.view(np.uint8)) > 0

    def pairs(self, hits: Array) -> tuple[Array, Array]:
        """Return the slot and the node of some cuts."""
        slot = hits // self.left.shape[-1]
        column = hits - slot * self.left.shape[-1]
        if self.nodes is None:
            return slot, column
        return slot, gather(self.nodes.owner, column)

    def take(self, hits: Array) -> "CutList":
        slot, node = self.pairs(hits)
        n_nodes = self.left.shape[-1] if self.nodes is None else len(self.nodes.sizes)
        left = gather(self.left.reshape(len(self.left), -1), hits, 1)
        return CutList(left, slot * n_nodes + node, n_nodes)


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

    def nodes_with(self, is_cut: Array | None) -> Array:
        return np.bincount(self.node, is_cut, self.n_nodes) > 0

    def pairs(self, hits: Array) -> tuple[Array, Array]:
        return gather(self.pair, hits) // self.n_nodes, gather(self.node, hits)

    def take(self, hits: Array) -> "CutList":
        some = CutList(gather(self.left, hits, 1), gather(self.pair, hits), self.n_nodes)
        if self.stretches is not None:
            members, start, split, stop = self.stretches
            some.stretches = members, gather(start, hits), gather(split, hits), gather(stop, hits)
        return some


Cuts = CutGrid | CutList
