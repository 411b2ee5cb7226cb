"""Send rows down many trees at once, in blocks that bound the memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, gather, owners
from skensemble._engine.core.task import Matrix
from skensemble._engine.core.tree import Tree
from skensemble._engine.prediction.chains import Chains, chains_cost
from skensemble._engine.prediction.masks import LeafMasks, masks_pay
from skensemble._engine.prediction.paths import paths_to
from skensemble._engine.prediction.ranked import RankedWalker, ranking_pays
from skensemble._engine.prediction.row_sets import RowSets, row_sets_cost
from skensemble._engine.prediction.walk import Walker
from skensemble._engine.storage import narrow

LANES = 1 << 15  # rows x trees that are walked together
_BLOCK_ROWS, _CACHED = 1 << 12, 1 << 20  # few trees get more rows, up to so many elements
_DENSE_BLOCK = 1 << 22  # elements of sparse input that are made dense at a time
_MASKED_TREES = 256  # that share tables
_MASKS_FROM_ROWS, _RANKS_FROM_ROWS = 256, 2000  # fewer do not repay the calls for each column
_SPARSE_FROM_LANES = 2000
_A_SPARSE_STEP = 5  # nanoseconds
_JOINED_VALUES = 1 << 19  # more are read from the trees themselves, not from a copy


class Predictor:
    """Predicts with some trees. It only ever gains caches, so threads can share it.

    `features` maps each tree's features to columns. `values` replaces the trees' own. With
    `n_columns` above one, each tree has one value, and the trees take the columns in turn.
    """

    def __init__(
        self,
        trees: Sequence[Tree],
        features: Sequence[Array | None] | None = None,
        values: Sequence[Array] | None = None,
        n_columns: int = 1,
    ) -> None:
        self.trees = tuple(trees)
        self._walker = Walker(self.trees, features)
        self._own_values, self._n_columns = values, n_columns
        self._ranked: RankedWalker | None = None
        self._row_sets: RowSets | None = None
        self._chains: Chains | None = None
        self._rows_walked = 0  # Tables are built once they would have paid for these.

    def leaves(self, X: Matrix) -> Array:
        """Return (rows, trees): the storage index of the leaf that each row reaches."""
        leaves = np.empty((len(self.trees), X.shape[0]), np.intp)
        for rows, trees, nodes, masks in self._ends(X):
            nodes = nodes if masks is None else gather(masks.node_of_exit, nodes)
            roots, own = self._walker.roots[trees, None], leaves[trees, rows]
            np.subtract(nodes, roots, out=own)
        return leaves.T

    def total(self, X: Matrix) -> Array:
        """Return (rows, values): the sum over the trees, always taken in their order."""
        values, joined, n_columns = self._values, self._joined_values, self._n_columns
        total = np.zeros((n_columns, X.shape[0], values[0].shape[1]))
        for rows, trees, nodes, masks in self._ends(X):
            own = total[:, rows]
            if masks is None and joined is None:
                nodes -= self._walker.roots[trees, None]
                for tree, leaves in enumerate(nodes, trees.start):
                    own[tree % n_columns] += gather(values[tree], leaves, 0)
                continue
            table = joined if masks is None else self._exit_values[trees.start]
            assert table is not None
            found = gather(table, nodes, 0).reshape(-1, *own.shape)
            found[0] += own
            # NumPy would add a lone column pairwise, and the result would depend on the batch.
            own[...] = found.cumsum(axis=0)[-1] if own.size == 1 else found.sum(axis=0)
        return total[0] if n_columns == 1 else total[..., 0].T

    def decision_path(self, X: Matrix) -> scipy.sparse.csr_matrix:
        """Return which nodes, as users number them, each row passes through."""
        return paths_to(self._walker, self.leaves(X))

    @cached_property
    def _values(self) -> Sequence[Array]:
        return self._own_values or [tree.value for tree in self.trees]

    @cached_property
    def _joined_values(self) -> Array | None:
        size = len(self._walker.link) * self._values[0].shape[1]
        return np.concatenate(self._values) if size <= _JOINED_VALUES else None

    @cached_property
    def _exit_values(self) -> dict[int, Array]:
        """The value behind each exit, for each group of masks by its first tree."""
        return {
            trees.start: np.concatenate(self._values[trees])[
                masks.node_of_exit - self._walker.roots[trees.start]
            ]
            for trees, masks in self._masks
            if masks is not None
        }

    def _whole_turns(self, n_trees: int) -> int:
        return max(1, n_trees // self._n_columns) * self._n_columns

    @cached_property
    def _masks(self) -> list[tuple[slice, LeafMasks | None]]:
        """Group the trees, with masks where those are cheaper than a walk."""
        walker, groups = self._walker, []
        n_groups = -(-len(self.trees) // _MASKED_TREES)
        size = self._whole_turns(-(-len(self.trees) // n_groups) + self._n_columns - 1)
        for start in range(0, len(self.trees), size):
            trees = slice(start, min(start + size, len(self.trees)))
            groups.append((trees, LeafMasks(walker, trees) if masks_pay(walker, trees) else None))
        return groups

    def _ends(self, X: Matrix) -> Iterator[tuple[slice, slice, Array, LeafMasks | None]]:
        """Yield rows, trees, and the (trees, rows) nodes where they end, or exits of the masks."""
        walker, n_rows, all_trees = self._walker, X.shape[0], slice(0, len(self.trees))
        if scipy.sparse.issparse(X) and (ends := self._sparse_ends(X := X.tocsr())) is not None:
            yield from ((*each, None) for each in ends)
            return
        groups: list[tuple[slice, LeafMasks | None]] = [(all_trees, None)]
        if n_rows >= _MASKS_FROM_ROWS and len(self.trees) > 4 and not scipy.sparse.issparse(X):
            groups = self._masks
        is_walked = all(masks is None for _, masks in groups)
        ranked = self._ranked_for(n_rows) if is_walked else None
        # In wide rows it is cheaper to look for gaps among the values that are tested.
        is_wide = is_walked and n_rows >= _MASKS_FROM_ROWS and X.shape[1] > 4 * walker.steps_a_row
        for rows, block in dense_blocks(X, len(self.trees)):
            has_missing = is_wide or bool(np.isnan(block.min()))
            block, by_column = ranked.ranks(block, has_missing) if ranked else block, None
            for group, masks in groups:
                if masks is not None:
                    if by_column is None:
                        by_column = np.ascontiguousarray(block.T, np.float64)
                    for first, exits in masks.exits(by_column, has_missing):
                        first += rows.start
                        yield slice(first, first + exits.shape[1]), group, exits, masks
                    continue
                trees_a_walk = self._whole_turns(LANES // len(block))
                for first in range(group.start, group.stop, trees_a_walk):
                    trees = slice(first, min(first + trees_a_walk, group.stop))
                    yield rows, trees, (ranked or walker).walk(block, trees, has_missing), None

    def _ranked_for(self, n_rows: int) -> RankedWalker | None:
        """Return the walker on ranks, if it is the cheaper one for so many rows."""
        if n_rows < _RANKS_FROM_ROWS:
            return None
        self._rows_walked += n_rows
        if self._ranked is None and ranking_pays(self._walker, self._rows_walked):
            self._ranked = RankedWalker(self._walker)
        return self._ranked

    def _sparse_ends(
        self, X: scipy.sparse.csr_array
    ) -> Iterator[tuple[slice, slice, Array]] | None:
        """As `_ends`, by the cheapest route for sparse rows. None means that a walk is cheaper."""
        walker, (n_rows, n_columns) = self._walker, X.shape
        if n_rows * len(self.trees) < _SPARSE_FROM_LANES:
            return None
        by_walk = n_rows * _A_SPARSE_STEP * walker.steps_a_row
        by_chains = chains_cost(walker, X, self._chains is not None, by_walk)
        cheaper = min(by_walk, by_chains)
        if row_sets_cost(walker, n_rows, self._row_sets is not None, cheaper) < cheaper:
            self._row_sets = self._row_sets or RowSets(walker, n_columns)
            return self._row_sets.ends(X, self._n_columns)
        if by_chains < by_walk:
            self._chains = self._chains or Chains(walker, n_columns)
            return self._chains.ends(X)
        return None


def dense_blocks(X: Matrix, n_trees: int) -> Iterator[tuple[slice, Array]]:
    """Yield a few rows at a time, as a C-contiguous array."""
    if not scipy.sparse.issparse(X):
        height = max(_BLOCK_ROWS, min(LANES // n_trees, _CACHED // X.shape[1]))
        for first in range(0, len(X), height):
            rows = slice(first, first + height)
            yield rows, np.ascontiguousarray(X[rows])
        return
    X = X.tocsr()
    n_rows, n_columns = X.shape
    height = max(1, min(_DENSE_BLOCK // n_columns, _BLOCK_ROWS, n_rows))
    values = narrow(X.data)  # word counts fit a byte, and the rows then stay in cache
    buffer = np.zeros((height, n_columns), values.dtype)
    for first in range(0, n_rows, height):
        edges = X.indptr[first : first + height + 1]
        stored = slice(edges[0], edges[-1])
        places = owners(np.diff(edges)) * n_columns + X.indices[stored]
        buffer.ravel()[places] = values[stored]
        yield slice(first, first + height), buffer[: len(edges) - 1]
        buffer.ravel()[places] = 0
