"""Best-first growth, for trees that are nevertheless grown a depth at a time.

Strict best-first order reaches a split once it has taken every split whose *standing* is higher,
where standing is the lowest gain on the path to a split. A split is therefore dropped once enough
known ones stand higher to use up the leaves. Those that remain are put in order at the end.
"""

import heapq

import numpy as np

from skensemble._engine.core.segments import Array, gather, ranges
from skensemble._engine.core.ties import rounded


class Standings:
    """The highest standings found so far in each tree of a batch."""

    def __init__(self, max_leaf_nodes: int, n_trees: int) -> None:
        self._n_splits, self._depth = min(max_leaf_nodes - 1, 2**31), 0
        self._best = np.zeros((n_trees, 0))
        self._of_frontier = np.full(n_trees, np.inf)

    def admit(self, tree: Array, node: Array, gain: Array, is_valid: Array) -> Array:
        """Tell which of the splits of the last frontier best-first order might reach."""
        standing = np.minimum(rounded(np.maximum(gain, 0)), gather(self._of_frontier, node))
        standing[~is_valid] = -np.inf
        self._of_frontier = np.tile(standing, 2)
        self._depth += 1
        counts = np.bincount(tree, minlength=len(self._best))
        order = tree.argsort(kind="stable")
        new = np.full((len(counts), counts.max()), -np.inf)
        new[tree[order], ranges(np.zeros_like(counts), counts)] = standing[order]
        self._best = np.sort(np.hstack([self._best, new]), axis=1)[:, -self._n_splits :]
        if self._best.shape[1] < self._n_splits:
            return is_valid
        return (
            is_valid
            & (standing >= gather(self._best[:, 0], tree))
            & (self._depth <= self._n_splits)
        )


def best_first_order(
    gain: Array, left: Array, right: Array, roots: Array, max_leaf_nodes: int
) -> Array:
    """Return the splits that strict best-first growth makes, tree after tree, in its order.

    Splits are numbered; `left`, `right` and `roots` hold such numbers, or -1 for none.
    """
    losses = (-rounded(np.maximum(gain, 0))).tolist()
    children = list(zip(left.tolist(), right.tolist(), strict=True))
    order = []
    for root in roots[roots >= 0].tolist():
        waiting = [(0.0, root)]
        for _ in range(max_leaf_nodes - 1):
            if not waiting:
                break
            split = heapq.heappop(waiting)[1]
            order.append(split)
            for child in children[split]:
                if child >= 0:
                    heapq.heappush(waiting, (losses[child], child))
    return np.array(order, np.intp)
