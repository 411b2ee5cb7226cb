"""Predictions of one tree after another, for the `staged_*` methods and for warm starts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skensemble._engine import Predictor, Tree

# Leaves of this many (row, tree) pairs are held at once.
BLOCK_SIZE = 1 << 21


def iter_leaves(trees: Sequence[Tree], matrix: Any) -> Iterator[np.ndarray]:
    """Yield each tree's leaf for every row, in memory that does not grow with the trees."""
    step = max(1, BLOCK_SIZE // matrix.shape[0])
    for first in range(0, len(trees), step):
        yield from Predictor(trees[first : first + step]).leaves(matrix).T


def add_rounds(
    raw: np.ndarray, trees: Sequence[Tree], matrix: Any, factor: float = 1.0
) -> Iterator[np.ndarray]:
    """Add `factor` times the trees to `raw` (n_columns, n_rows), yielding it after each round."""
    for position, leaves in enumerate(iter_leaves(trees, matrix)):
        column = position % len(raw)
        raw[column] += (factor * trees[position].value[:, 0]).take(leaves)
        if column == len(raw) - 1:
            yield raw
