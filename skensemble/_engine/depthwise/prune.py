"""Minimal cost-complexity pruning (Breiman et al., 1984, section 3.3)."""

import heapq

import numpy as np

from skensemble._engine.core.segments import Array
from skensemble._engine.core.tree import Tree

# An alpha taken from the pruning path must prune its branch, although it was rounded.
_SLACK = 1e-10


def survivors(gain: Array, left: Array, right: Array, by_depth: list[Array], alpha: float) -> Array:
    """Tell which splits belong to the smallest tree of least ``risk + alpha * leaves``.

    `left` and `right` give the splits of a split's children, or -1.
    """
    worth = np.zeros(len(gain) + 1)  # the last element stands for "no split"
    for splits in reversed(by_depth):
        own = gain[splits] - alpha * (1 + _SLACK)
        whole: Array = own + worth[left[splits]] + worth[right[splits]]
        worth[splits] = np.maximum(whole, 0)
    survives = worth > 0
    for splits in by_depth:
        cut = splits[~survives[splits]]
        survives[left[cut]] = survives[right[cut]] = False
    return survives[:-1]


def pruning_path(tree: Tree) -> tuple[Array, Array]:
    """Return the alphas at which the weakest links go in turn, and the total leaf impurity then."""
    risk = tree.impurity * (tree.weight / tree.weight[0])
    nodes, left = tree.branches()
    gains = np.maximum(risk[nodes] - risk[left] - risk[left + 1], 0)
    # For each branch, a heap of the links within it: (-alpha, gain, splits).
    links: dict[int, list[tuple[float, float, int]]] = {}
    for node, child, gain in zip(
        *(part[::-1].tolist() for part in (nodes, left, gains)), strict=True
    ):
        smaller, heap = sorted((links.pop(child, []), links.pop(child + 1, [])), key=len)
        for link in smaller:
            heapq.heappush(heap, link)
        n_splits = 1
        while heap and -heap[0][0] >= gain / n_splits * (1 - _SLACK):  # these go with the node
            _, more_gain, more_splits = heapq.heappop(heap)
            gain, n_splits = gain + more_gain, n_splits + more_splits
        heapq.heappush(heap, (-gain / n_splits, gain, n_splits))
        links[node] = heap
    path = np.array([(0.0, risk[tree.is_leaf].sum(), 0), *sorted(links.get(0, []), reverse=True)])
    return np.abs(path[:, 0]), path[:, 1].cumsum()
