"""The weighted median of the members' predictions, by which AdaBoost.R2 predicts."""

from typing import Any

import numpy as np
from scipy import sparse

from skensemble._engine import Predictor, Tree

# The median sorts this many (row, member) pairs at once, which stays in the cache.
_MEDIAN_BLOCK = 1 << 17


def median_of_members(predictions: np.ndarray, says: np.ndarray) -> np.ndarray:
    """Return the median of each row of (n_rows, n_members), with `says` as the weights."""
    order = predictions.argsort(axis=1)
    rows = np.arange(len(order))
    return predictions[rows, order[rows, _halfway(says.take(order))]]


def _halfway(weights: np.ndarray) -> np.ndarray:
    """Return the first position in each row at which the running sum reaches half the total."""
    running = weights.cumsum(axis=1)
    return (running >= 0.5 * running[:, -1:]).argmax(axis=1)


class TreeMedian:
    """The weighted median of trees. Ranking all nodes once leaves rows only integers to sort."""

    def __init__(self, trees: list[Tree], says: np.ndarray) -> None:
        sizes = [tree.n_nodes for tree in trees]
        values = np.concatenate([tree.value[:, 0] for tree in trees])
        order = values.argsort(kind="stable")
        self._predictor = Predictor(trees)
        self._first_nodes = np.cumsum(sizes) - sizes
        self._ranks = order.argsort().astype(np.int32)
        self._values, self._says = values[order], says.repeat(sizes)[order]

    def __call__(self, matrix: Any) -> np.ndarray:
        n_rows, step = matrix.shape[0], max(1, _MEDIAN_BLOCK // len(self._first_nodes))
        matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
        medians = np.empty(n_rows)
        for first in range(0, n_rows, step):
            leaves = self._predictor.leaves(matrix[first : first + step])
            ranks = self._ranks.take(leaves + self._first_nodes)
            ranks.sort(axis=1)
            middle = ranks[np.arange(len(ranks)), _halfway(self._says.take(ranks))]
            medians[first : first + step] = self._values.take(middle)
        return medians
