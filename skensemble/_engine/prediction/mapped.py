"""Predict straight from packed trees, so that processes which map one file share its memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import scipy

from skensemble._engine.core.levels import LevelSets
from skensemble._engine.core.segments import Array, gather, narrowest
from skensemble._engine.core.task import Matrix
from skensemble._engine.core.tree import Tree
from skensemble._engine.prediction.predictor import LANES, Predictor, dense_blocks
from skensemble._engine.prediction.walk import follow, row_offsets, turns_right
from skensemble._engine.storage import Store, store_of


def mapped_predictor(
    trees: Sequence[Tree], features: Sequence[Array] | None = None
) -> MappedPredictor | None:
    """Return a predictor of the trees' own values, if they lie in a file that is mapped."""
    store = store_of(trees)
    if store is None or not store.is_mapped:
        return None
    predictor = MappedPredictor(trees, store, features)
    # Values whose sum could overflow have to be scaled, and so copied.
    return predictor if predictor.largest <= np.finfo(float).max / (2 * len(trees)) else None


class MappedPredictor(Predictor):
    """Gives the results of a `Predictor`, at more work a step and with no copy of the nodes."""

    def __init__(
        self, trees: Sequence[Tree], store: Store, features: Sequence[Array] | None
    ) -> None:
        self.trees, self._features, self._arrays = tuple(trees), features, store.arrays
        self._roots = store.roots[: len(trees)]
        self._row = store.arrays.get("row")
        self._table = store.arrays["value"] if self._row is None else store.leaf_table()
        self.largest = max(float(self._table.max()), -float(self._table.min()))
        self._feature = store.arrays["feature"]
        if features is not None:
            columns = np.zeros(len(self._feature), narrowest(max(map(np.max, features))))
            for root, size, view in zip(self._roots, store.sizes, features, strict=False):
                splits = slice((root + 1) >> 1, ((root + 1) >> 1) + (size >> 1))
                columns[splits] = np.asarray(view)[self._feature[splits]]
            self._feature = columns
        self._sets = None
        if len(nodes := store.level_node):
            listed = (nodes + store.arrays["step"][nodes]) >> 1
            self._sets = LevelSets(listed, store.arrays["level"], len(self._feature))

    def leaves(self, X: Matrix) -> Array:
        leaves = np.empty((len(self.trees), X.shape[0]), np.intp)
        for rows, trees, nodes in self._walks(X):
            leaves[trees, rows] = nodes - self._roots[trees, None]
        return leaves.T

    def total(self, X: Matrix) -> Array:
        total = np.zeros((X.shape[0], self._table.shape[1]))
        for rows, _, nodes in self._walks(X):
            places = nodes if self._row is None else gather(self._row, nodes)
            found = gather(self._table, places, axis=0).astype(np.float64, copy=False)
            found[0] += total[rows]
            total[rows] = found.cumsum(axis=0)[-1]  # in the order of the trees, to the last bit
        return total

    def decision_path(self, X: Matrix) -> scipy.sparse.csr_matrix:
        return Predictor(self.trees, self._features).decision_path(X)

    def _walks(self, X: Matrix) -> Iterator[tuple[slice, slice, Array]]:
        """Yield some rows, some trees, and the (trees, rows) nodes at which those rows end."""
        for rows, block in dense_blocks(X, len(self.trees)):
            has_missing, trees_a_walk = bool(np.isnan(block.min())), max(1, LANES // len(block))
            for first in range(0, len(self.trees), trees_a_walk):
                roots = self._roots[trees := slice(first, first + trees_a_walk)]
                lanes = (
                    roots.repeat(len(block)),
                    row_offsets(len(block), block.shape[1], len(roots)),
                )
                nodes = follow(partial(self._advance, block, has_missing), *lanes)
                yield rows, trees, nodes.reshape(len(roots), -1)

    def _advance(self, block: Array, has_missing: bool, node: Array, offset: Array) -> Array:
        left = node + gather(self._arrays["step"], node)
        split = left >> 1  # meaningless at leaves, which stay where they are
        is_right = turns_right(
            gather(block, gather(self._feature, split) + offset),
            gather(self._arrays["threshold"], split),
            node,
            self._missing_right if has_missing else None,
            self._is_listed if self._sets else None,
        )
        left += is_right & (left != node)
        return left

    def _missing_right(self, node: Array) -> Array:
        return np.equal(gather(self._arrays["missing_left"], node >> 3) & (128 >> (node & 7)), 0)

    def _is_listed(self, node: Array, level: Array) -> Array:
        assert self._sets is not None
        return self._sets.contain((node + gather(self._arrays["step"], node)) >> 1, level)
