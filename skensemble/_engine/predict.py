"""Send rows down many trees at once, in blocks that bound the memory."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from skensemble._engine.masks import MAX_LEAVES, LeafMasks
from skensemble._engine.segments import Array, gather, owners, where
from skensemble._engine.task import Matrix
from skensemble._engine.tree import Tree, preorder
from skensemble._engine.walk import Walker

_LANES = 1 << 15  # rows x trees that are walked together
_BLOCK_ROWS = 1 << 12
_DENSE_BLOCK = 1 << 21  # elements of sparse input that are made dense at a time
_MASKED_TREES = 128  # that share tables
_MASKS_FROM_ROWS = 256  # fewer do not repay the calls for each column
_JOINED_VALUES = 1 << 19  # more are read from the trees themselves, not from a copy


class Predictor:
    """Predicts with some trees. It only ever gains caches, so threads can share it.

    `features` maps each tree's features to columns. `values` replaces the trees' own. With
    `columns`, each tree has one value, which goes to that one of `n_columns` outputs.
    """

    def __init__(
        self,
        trees: Sequence[Tree],
        features: Sequence[Array | None] | None = None,
        values: Sequence[Array] | None = None,
        columns: Sequence[int] | None = None,
        n_columns: int | None = None,
    ) -> None:
        self.trees = tuple(trees)
        self._walker = Walker(self.trees, features)
        self._own_values, self._columns, self._n_columns = values, columns, n_columns

    def leaves(self, X: Matrix) -> Array:
        """Return (rows, trees): the storage index of the leaf that each row reaches."""
        leaves = np.empty((len(self.trees), X.shape[0]), np.intp)
        for rows, trees, nodes, masks in self._ends(X):
            nodes = nodes if masks is None else gather(masks.node_of_slot, nodes)
            np.subtract(nodes, self._walker.roots[trees, None], out=leaves[trees, rows])
        return leaves.T

    def total(self, X: Matrix) -> Array:
        """Return (rows, values): the sum over the trees, always taken in their order."""
        values, joined = self._values, self._joined_values
        total = np.zeros((X.shape[0], self._n_columns or values[0].shape[1]))
        for rows, trees, nodes, masks in self._ends(X):
            if joined is not None:
                table = joined if masks is None else gather(joined, masks.node_of_slot, axis=0)
                self._add(total[rows], gather(table, nodes, axis=0), trees)
                continue
            nodes = nodes if masks is None else gather(masks.node_of_slot, nodes)
            nodes -= self._walker.roots[trees, None]
            own, columns = total[rows], self._columns
            for tree, leaves in enumerate(nodes, trees.start):
                part = own if columns is None else own[:, columns[tree], None]
                part += gather(values[tree], leaves, axis=0)
        return total

    def _add(self, total: Array, found: Array, trees: slice) -> None:
        """Add `found` (trees, rows, values) in order, so that no batching changes a bit."""
        if self._columns is not None:
            found = self._by_column(found, trees)
        found[0] += total
        total[...] = found.cumsum(axis=0)[-1] if total.size == 1 else found.sum(axis=0)

    def _by_column(self, found: Array, trees: slice) -> Array:
        """Rearrange one value a tree as (turns, rows, columns), with zeros where there is none."""
        turn, column = self._turns[trees], self._column_array[trees]
        first = int(turn.min())
        spread = np.zeros((int(turn.max()) - first + 1, self._n_columns or 1, found.shape[1]))
        spread[turn - first, column] = found[..., 0]
        return spread.transpose(0, 2, 1)

    def decision_path(self, X: Matrix) -> sparse.csr_matrix:
        """Return which nodes, as users number them, each row passes through."""
        walker = self._walker
        step, n_trees = walker.step, len(self.trees)
        depth, parent = np.empty((2, len(step)), np.intp)
        for number, nodes in enumerate(walker.layers):
            depth[nodes] = number
        branches = where(step)
        parent[branches + step[branches]] = parent[branches + step[branches] + 1] = branches
        is_preorder = np.repeat([tree.depth_first for tree in self.trees], walker.sizes)
        numbers = preorder(step, walker.layers)[0] + walker.roots.repeat(walker.sizes)
        numbers = np.where(is_preorder, numbers, np.arange(len(step))).astype(np.int32)
        nodes = (self.leaves(X) + walker.roots).ravel()
        ends = (gather(depth, nodes) + 1).cumsum()
        indices, place = np.empty(ends[-1], np.int32), ends - 1
        while len(nodes):
            indices[place] = gather(numbers, nodes)
            climbing = where(gather(depth, nodes) > 0)
            nodes, place = gather(parent, gather(nodes, climbing)), gather(place, climbing) - 1
        row_ends = np.concatenate([[0], ends[n_trees - 1 :: n_trees]])
        data = np.ones(len(indices), np.intp)
        return sparse.csr_matrix((data, indices, row_ends), shape=(X.shape[0], len(step)))

    @cached_property
    def _values(self) -> Sequence[Array]:
        return self._own_values or [tree.value for tree in self.trees]

    @cached_property
    def _joined_values(self) -> Array | None:
        size = len(self._walker.step) * self._values[0].shape[1]
        return np.concatenate(self._values) if size <= _JOINED_VALUES else None

    @cached_property
    def _column_array(self) -> Array:
        return np.asarray(self._columns)

    @cached_property
    def _turns(self) -> Array:
        """How many earlier trees have the same column as each tree."""
        order = self._column_array.argsort(kind="stable")
        turns = np.empty(len(order), np.intp)
        ordered = self._column_array[order]
        turns[order] = np.arange(len(order)) - ordered.searchsorted(ordered)
        return turns

    @cached_property
    def _masks(self) -> list[tuple[slice, LeafMasks | None]]:
        """Group the trees, with masks where those are cheaper than a walk."""
        walker, groups = self._walker, []
        n_groups = -(-len(self.trees) // _MASKED_TREES)
        for group in range(n_groups):
            trees = slice(*(len(self.trees) * edge // n_groups for edge in (group, group + 1)))
            sizes, first = walker.sizes[trees], walker.roots[trees.start]
            nodes = slice(first, first + sizes.sum())
            n_leaves = (int(sizes.max()) + 1) // 2
            is_cheaper = 1 < n_leaves <= MAX_LEAVES
            if is_cheaper:  # in nanoseconds a row
                n_columns = len(np.unique(walker.column[nodes][walker.step[nodes] > 0]))
                masking = n_columns * (8 + len(sizes) * max(8, n_leaves) / 160) + len(sizes)
                is_cheaper = masking < 4 * np.log2(sizes).sum()
            groups.append((trees, LeafMasks(walker, trees) if is_cheaper else None))
        return groups

    def _ends(self, X: Matrix) -> Iterator[tuple[slice, slice, Array, LeafMasks | None]]:
        """Yield rows, trees, and the (trees, rows) nodes where they end, or slots of the masks."""
        groups: list[tuple[slice, LeafMasks | None]] = [(slice(0, len(self.trees)), None)]
        if X.shape[0] >= _MASKS_FROM_ROWS and len(self.trees) > 4 and not sparse.issparse(X):
            groups = self._masks
        for rows, block in _dense_blocks(X):
            has_missing = bool(np.isnan(block.min()))
            by_column = None
            for group, masks in groups:
                if masks is not None:
                    if by_column is None:
                        by_column = np.ascontiguousarray(block.T, np.float64)
                    yield rows, group, masks.slots(by_column, has_missing), masks
                    continue
                trees_a_walk = max(1, _LANES // len(block))
                for first in range(group.start, group.stop, trees_a_walk):
                    trees = slice(first, min(first + trees_a_walk, group.stop))
                    yield rows, trees, self._walker.walk(block, trees, has_missing), None


def _dense_blocks(X: Matrix) -> Iterator[tuple[slice, Array]]:
    """Yield a few rows at a time, as a C-contiguous array."""
    if not sparse.issparse(X):
        for first in range(0, len(X), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            yield rows, np.ascontiguousarray(X[rows])
        return
    X = X.tocsr()
    n_rows, n_columns = X.shape
    height = max(1, min(_DENSE_BLOCK // n_columns, _BLOCK_ROWS, n_rows))
    buffer = np.zeros((height, n_columns), X.dtype)
    for first in range(0, n_rows, height):
        edges = X.indptr[first : first + height + 1]
        stored = slice(edges[0], edges[-1])
        places = owners(np.diff(edges)) * n_columns + X.indices[stored]
        buffer.ravel()[places] = X.data[stored]
        yield slice(first, first + height), buffer[: len(edges) - 1]
        buffer.ravel()[places] = 0
