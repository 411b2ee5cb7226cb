"""Send rows down many trees at once."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from skensemble._engine.levels import LevelSets
from skensemble._engine.segments import Array, gather, owners, starts_of, where
from skensemble._engine.task import Matrix
from skensemble._engine.tree import Tree, layers, preorder

# A *lane* is one row in one tree. This many are walked together.
LANES = 1 << 15
_BLOCK_ROWS = 1 << 12
_DENSE_BLOCK = 1 << 21  # elements of sparse input that are made dense at a time
_FEATURE, _MISSING_RIGHT, _BY_LEVEL = 2**30 - 1, 2**30, 2**31


class Predictor:
    """The nodes of some trees, packed for traversal. Nothing in it changes once it is built.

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
        self._own_values = values
        self._columns = None if columns is None else np.asarray(columns)
        self._n_columns = n_columns
        self._sizes = np.array([len(tree.step) for tree in trees])
        self._roots = starts_of(self._sizes)
        step, feature, self._threshold, missing_left = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("step", "feature", "threshold", "missing_left")
        )
        if features is not None:
            feature = np.concatenate(
                [
                    tree.feature if view is None else np.asarray(view)[tree.feature]
                    for tree, view in zip(trees, features, strict=True)
                ]
            )
        # A link is ``left child << 32 | flags | feature``; a leaf links to itself.
        self._link = (np.arange(len(step)) + step) << 32
        self._link += feature
        self._link += ((step != 0) & ~missing_left) * _MISSING_RIGHT
        self._sets = None
        if any(len(tree.level) for tree in trees):
            self._link += np.isnan(self._threshold) * _BY_LEVEL
            nodes = [tree.level_node + root for tree, root in zip(trees, self._roots, strict=True)]
            levels = np.concatenate([tree.level for tree in trees])
            self._sets = LevelSets(np.concatenate(nodes), levels, len(step))

    def leaves(self, X: Matrix) -> Array:
        """Return (rows, trees): the storage index of the leaf that each row reaches."""
        leaves = np.empty((len(self.trees), X.shape[0]), np.intp)
        for rows, trees, nodes in self._walks(X):
            np.subtract(nodes, self._roots[trees, None], out=leaves[trees, rows])
        return leaves.T

    def total(self, X: Matrix) -> Array:
        """Return (rows, values): the sum over the trees, taken in their order."""
        values = self._values
        total = np.zeros((X.shape[0], self._n_columns or values.shape[1]))
        for rows, trees, nodes in self._walks(X):
            found = gather(values, nodes, axis=0)
            if self._columns is None:
                _accumulate(total[rows], found)
            else:
                for column in np.unique(self._columns[trees]).tolist():
                    _accumulate(total[rows, column, None], found[self._columns[trees] == column])
        return total

    def decision_path(self, X: Matrix) -> sparse.csr_matrix:
        """Return which nodes, as users number them, each row passes through."""
        step = np.concatenate([tree.step for tree in self.trees])
        by_depth = layers(step, self._roots)
        depth, parent = np.empty((2, len(step)), np.intp)
        for number, nodes in enumerate(by_depth):
            depth[nodes] = number
        branches = where(step)
        parent[branches + step[branches]] = parent[branches + step[branches] + 1] = branches
        is_preorder = np.repeat([tree.depth_first for tree in self.trees], self._sizes)
        numbers = preorder(step, by_depth)[0] + self._roots.repeat(self._sizes)
        numbers = np.where(is_preorder, numbers, np.arange(len(step))).astype(np.int32)
        nodes = (self.leaves(X) + self._roots).ravel()
        lengths = gather(depth, nodes) + 1
        ends = lengths.cumsum()
        indices, place = np.empty(ends[-1], np.int32), ends - 1
        while len(nodes):
            indices[place] = gather(numbers, nodes)
            climbing = where(gather(depth, nodes) > 0)
            nodes, place = gather(parent, gather(nodes, climbing)), gather(place, climbing) - 1
        row_ends = np.concatenate([[0], ends[len(self.trees) - 1 :: len(self.trees)]])
        data = np.ones(len(indices), np.intp)
        return sparse.csr_matrix((data, indices, row_ends), shape=(X.shape[0], len(step)))

    @cached_property
    def _values(self) -> Array:
        values = self._own_values or [tree.value for tree in self.trees]
        return values[0] if len(values) == 1 else np.concatenate(values)

    def _walks(self, X: Matrix) -> Iterator[tuple[slice, slice, Array]]:
        """Yield some rows, some trees, and the (trees, rows) nodes at which those rows end."""
        for rows, block in _dense_blocks(X):
            has_missing = bool(np.isnan(block.min()))
            trees_a_walk = max(1, LANES // len(block))
            for first in range(0, len(self.trees), trees_a_walk):
                trees = slice(first, first + trees_a_walk)
                yield rows, trees, self._walk(block, self._roots[trees], has_missing)

    def _walk(self, block: Array, roots: Array, has_missing: bool) -> Array:
        node = roots.repeat(len(block))
        offset = np.tile(np.arange(0, block.size, block.shape[1]), len(roots))
        ends, lanes = node, None
        while True:
            for _ in range(3):
                previous = node
                link = gather(self._link, node)
                x = gather(block, (link & _FEATURE) + offset)
                is_right = x > gather(self._threshold, node)
                if has_missing:
                    is_right |= np.isnan(x) & (link & _MISSING_RIGHT != 0)
                if self._sets is not None:
                    by_level = where(link & _BY_LEVEL != 0)
                    listed = self._sets.contain(gather(node, by_level), gather(x, by_level))
                    is_right[by_level] = ~listed
                link >>= 32
                link += is_right
                node = link
            is_moving = node != previous
            n_moving = np.count_nonzero(is_moving)
            if n_moving and (n_moving > 0.7 * len(node) or len(node) < 256):
                continue
            if lanes is None:
                ends = node
            else:
                ends[lanes] = node
            if not n_moving:
                return ends.reshape(len(roots), -1)
            moving = where(is_moving)
            lanes = moving if lanes is None else gather(lanes, moving)
            node, offset = gather(node, moving), gather(offset, moving)


def _accumulate(total: Array, found: Array) -> None:
    """Add `found` (trees, ...) to `total` strictly in order, so that no batching changes a bit."""
    found[0] += total
    total[...] = found.cumsum(axis=0)[-1] if total.size == 1 else found.sum(axis=0)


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
