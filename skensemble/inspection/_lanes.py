"""Walks that prediction has no use for: those that are recorded, and those that start midway."""

import numpy as np
from scipy import sparse

from skensemble._engine import Matrix
from skensemble._engine.segments import Array, gather, where
from skensemble._engine.walk import Walker

_STEPS_A_CHECK = 3
_LANES = 1 << 14  # walked together, so that their arrays stay in the cache


def dense(matrix: Matrix) -> Array:
    """Return a small part of the input as an array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class Tracer(Walker):
    """A *lane* is a row in a tree: a node, and the offset of the row in a flat block of rows."""

    def goes_right(self, nodes: Array, x: Array, has_missing: bool) -> Array:
        """Make the test of each node on one value."""
        return self._is_right(nodes, x, gather(self.threshold, nodes), has_missing)

    def trace(self, block: Array, nodes: Array, offset: Array) -> tuple[Array, Array, Array, Array]:
        """Return each lane's leaf, and the lane, node and outcome of all tests, from the top."""
        has_missing = bool(np.isnan(block).any())
        leaves, lanes, tests = nodes.copy(), np.arange(len(nodes)), []
        while len(lanes):
            leaves[lanes] = nodes
            moving = where(self.step[nodes] > 0)
            lanes, nodes = gather(lanes, moving), gather(nodes, moving)
            x = gather(block, gather(offset, lanes) + self.column[nodes])
            is_right = self.goes_right(nodes, x, has_missing)
            tests.append((lanes, nodes, is_right))
            nodes = nodes + self.step[nodes] + is_right
        lanes, nodes, is_right = map(np.concatenate, zip(*tests, strict=True))
        return leaves, lanes, nodes, is_right

    def finish(self, blocks: Array, nodes: Array, offset: Array, swapped: Array) -> Array:
        """Return the leaves of lanes that read `blocks[0]`, but one column from `blocks[1]`."""
        has_missing, shift = bool(np.isnan(blocks).any()), blocks[0].size
        leaves = np.empty_like(nodes)
        pending = np.stack([nodes, offset, swapped, np.arange(len(nodes))])
        while pending.size:
            # The few long walks of all parts are pooled, so that no part has a tail of its own.
            unfinished = []
            for first in range(0, pending.shape[1], _LANES):
                part = pending[:, first : first + _LANES]
                nodes, offset, swapped, lanes = part
                for _ in range(_STEPS_A_CHECK):
                    link = gather(self._link, nodes)
                    place = link & 0xFFFFFFFF
                    place += (place == swapped) * shift
                    place += offset
                    link >>= 32
                    link += self.goes_right(nodes, gather(blocks, place), has_missing)
                    nodes += link
                leaves[lanes] = nodes
                is_split = gather(self._link, nodes) > 0xFFFFFFFF
                unfinished.append(gather(part, where(is_split), axis=1))
            pending = np.hstack(unfinished)
        return leaves
