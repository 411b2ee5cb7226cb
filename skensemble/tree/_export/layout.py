"""Where the nodes of a tree's picture go, after Reingold and Tilford (1981)."""

from collections.abc import Sequence

import numpy as np


def tidy_columns(depths: Sequence[int]) -> np.ndarray:
    """The horizontal position of each node, given the nodes' depths in depth-first order.

    A parent is centred above its children, and subtrees are pushed as close together as they can
    be with the nodes of each row one unit apart. The leftmost node is at 0.
    """
    offsets = np.zeros(len(depths))  # from the parent
    # Subtrees that await their parent, the leftmost last. A contour, (n_rows, 2), holds the first
    # and the last position in each row of a subtree, relative to its root.
    waiting: list[tuple[int, np.ndarray]] = []
    for node in reversed(range(len(depths))):
        children, contour = [], np.empty((0, 2))
        while waiting and depths[waiting[-1][0]] > depths[node]:
            child, child_contour = waiting.pop()
            offsets[child], contour = _place_beside(contour, child_contour)
            children.append(child)
        centre = offsets[children[-1]] / 2 if children else 0.0
        offsets[children] -= centre
        waiting.append((node, np.vstack([(0.0, 0.0), contour - centre])))

    columns = np.empty(len(depths))
    ancestors = np.zeros(max(depths) + 2)  # the column of the latest node of each row
    for node, depth in enumerate(depths):
        columns[node] = ancestors[depth + 1] = ancestors[depth] + offsets[node]
    return columns - columns.min()


def _place_beside(left: np.ndarray, right: np.ndarray) -> tuple[float, np.ndarray]:
    """The shift that puts contour `right` just clear of `left`, and their joint contour."""
    n_shared = min(len(left), len(right))
    shift = (left[:n_shared, 1] - right[:n_shared, 0] + 1).max(initial=0.0)
    right = right + shift
    shared = np.column_stack([left[:n_shared, 0], right[:n_shared, 1]])
    return shift, np.vstack([shared, left[n_shared:], right[n_shared:]])
