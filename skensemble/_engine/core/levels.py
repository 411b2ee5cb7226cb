"""The sets of levels that category splits send left."""

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather

_NO_LEVEL = 2**31 - 1


class LevelSets:
    """Answers "is this level listed at this node?" for many nodes at once.

    The first 64 levels are bits of one word a node. The rest are searched for, so that memory
    follows the listed levels and not the width of the column.
    """

    def __init__(self, nodes: Array, levels: Array, n_nodes: int) -> None:
        self._words = np.zeros(n_nodes, np.uint64)
        # NumPy defines a shift by 64 or more as zero.
        np.add.at(self._words, nodes, np.uint64(1) << levels.astype(np.uint64))
        high = flatnonzero(levels >= 64)
        self._keys = np.sort((nodes[high].astype(np.int64) << 32) + levels[high])

    def contain(self, nodes: Array, levels: Array) -> Array:
        """Look up one level at each node. NaN is never listed."""
        if levels.dtype.kind == "f":
            levels = np.fmin(levels, _NO_LEVEL, dtype=np.float64)
        levels = levels.astype(np.int64)
        listed = ((gather(self._words, nodes) >> levels.view(np.uint64)) & 1).astype(bool)
        if len(self._keys):
            high = flatnonzero(levels >= 64)
            keys = (nodes[high].astype(np.int64) << 32) + levels[high]
            listed[high] = gather(self._keys, self._keys.searchsorted(keys)) == keys
        return listed
