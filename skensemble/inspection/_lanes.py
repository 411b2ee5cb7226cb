"""Walks that prediction has no use for: those that are recorded, and those that start midway."""

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.prediction.walk import Walker, follow

_LANES = 1 << 15  # This many (row, tree) pairs are walked together, to stay in the cache.


class Tracer(Walker):
    """A *lane* is a row in a tree: a node, and the offset of the row in a flat block of rows."""

    def trace(self, block: Array, nodes: Array, offset: Array) -> tuple[Array, Array, Array, Array]:
        """Return each lane's leaf, and the lane, node and outcome of all tests, from the top."""
        has_missing = bool(np.isnan(block).any())
        leaves, lanes, tests = nodes.copy(), np.arange(len(nodes)), []
        while len(lanes):
            leaves[lanes] = nodes
            moving = flatnonzero(self.step[nodes] > 0)
            lanes, nodes = gather(lanes, moving), gather(nodes, moving)
            x = gather(block, gather(offset, lanes) + self.column[nodes])
            is_right = self.is_right(nodes, x, has_missing)
            tests.append((lanes, nodes, is_right))
            nodes = self.left[nodes].astype(np.intp) + is_right
        lanes, nodes, is_right = map(np.concatenate, zip(*tests, strict=True))
        return leaves, lanes, nodes, is_right

    def finish(self, blocks: Array, nodes: Array, offset: Array, swapped: Array) -> Array:
        """Return the leaves of lanes that read `blocks[0]`, but one column from `blocks[1]`."""
        has_missing, shift = bool(np.isnan(blocks).any()), blocks[0].size

        def advance(node: Array, offset: Array, swapped: Array) -> Array:
            return self.advance(
                blocks, has_missing, node, offset + (self.column[node] == swapped) * shift
            )

        leaves = np.empty_like(nodes)
        for first in range(0, len(nodes), _LANES):
            part = slice(first, first + _LANES)
            leaves[part] = follow(advance, nodes[part], offset[part], swapped[part])
        return leaves
