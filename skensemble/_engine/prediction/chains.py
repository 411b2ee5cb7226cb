"""Find the leaves of sparse rows from their stored entries alone.

A *chain* is the way that a row of zeros takes from some node down to a leaf. A row keeps to a chain
up to the first node at which one of its entries turns it the other way, and there enters another.
Trees on text are hundreds of nodes deep, but a row changes chains only a few times.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, flatnonzero, gather, owners, ranges, starts_of
from skensemble._engine.prediction.walk import Walker, follow, row_offsets

_CELLS = 1 << 20  # rows x chains in the table of exits
_LANES = 1 << 15
# In nanoseconds:
_A_TEST, _A_LANE, _A_BLOCK, _A_NODE = 6, 5, 100_000, 30


def chains_cost(walker: Walker, X: scipy.sparse.csr_array, is_built: bool, limit: float) -> float:
    """Estimate the nanoseconds that chains take, or stop at `limit`."""
    n_rows, n_nodes = X.shape[0], len(walker.link)
    cost = _A_BLOCK * (3 + n_rows * n_nodes / (2 * _CELLS)) + (not is_built) * _A_NODE * n_nodes
    cost += _A_LANE * n_rows * len(walker.roots)
    if cost >= limit:
        return limit
    # Each entry meets every test on its column. A sample of them is enough to tell.
    tests, columns = walker.tests_a_column, X.indices[:: (stride := 1 + X.nnz // 10_000)]
    return float(cost + _A_TEST * stride * gather(tests, columns[columns < len(tests)]).sum())


class Chains:
    def __init__(self, walker: Walker, n_columns: int) -> None:
        self._walker, every = walker, np.arange(len(walker.link))
        zero_right = walker.is_right(every, np.zeros(len(every)), False)
        is_leaf = walker.step == 0
        self._leaves = flatnonzero(is_leaf).astype(np.int32)
        chain = is_leaf.cumsum() - 1  # a chain has the number of its leaf
        for nodes in reversed(walker.layers):
            chain[nodes] = gather(chain, walker.left[nodes] + gather(zero_right, nodes))
        self._entered = gather(chain, walker.left + ~(zero_right | is_leaf))
        self._first_chain = gather(chain, walker.roots)
        self._count = np.zeros(n_columns, np.intp)
        self._count[: len(walker.tests_a_column)] = walker.tests_a_column
        self._first, tests = starts_of(self._count), walker.tests_by_column()
        self._tests, self._threshold = tests.astype(np.int32), gather(walker.threshold, tests)
        self._zero_right, self._chain = gather(zero_right, tests), gather(chain, tests)

    def ends(self, X: scipy.sparse.csr_array) -> Iterator[tuple[slice, slice, Array]]:
        """Yield some rows, all trees, and the (trees, rows) nodes at which they end."""
        n_chains, n_trees = len(self._leaves), len(self._first_chain)
        height = max(1, min(_CELLS // n_chains, _LANES // n_trees, X.shape[0]))
        # For each row and chain, the node at which the row would leave it, or else its leaf.
        exits = np.tile(self._leaves, height)
        advance, has_missing = partial(self._advance, exits), bool(np.isnan(X.data).any())
        for first in range(0, X.shape[0], height):
            edges = X.indptr[first : first + height + 1]
            n_rows, stored = len(edges) - 1, slice(edges[0], edges[-1])
            entry, test = self._turns(X.indices[stored], X.data[stored], has_missing)
            chain = gather(self._chain, test)
            cells = gather(row_offsets(n_rows, n_chains, 1).repeat(np.diff(edges)), entry) + chain
            np.minimum.at(exits, cells, gather(self._tests, test))  # parents precede children
            offset = row_offsets(n_rows, n_chains, n_trees)
            node = gather(exits, self._first_chain.repeat(n_rows) + offset)
            node = follow(advance, node, offset).astype(np.intp)
            yield slice(first, first + n_rows), slice(0, n_trees), node.reshape(n_trees, n_rows)
            exits[cells] = gather(self._leaves, chain)

    def _turns(self, columns: Array, values: Array, has_missing: bool) -> tuple[Array, Array]:
        """Return each entry and test where the entry's value does not go where zero does."""
        count = gather(self._count, columns)
        test = ranges(gather(self._first, columns), count)
        node = gather(self._tests, test) if has_missing or self._walker.sets else test
        x, threshold = values.repeat(count), gather(self._threshold, test)
        is_right = self._walker.is_right(node, x, has_missing, threshold)
        turns = flatnonzero(is_right != gather(self._zero_right, test))
        return gather(owners(count), turns), gather(test, turns)

    def _advance(self, exits: Array, node: Array, offset: Array) -> Array:
        return gather(exits, gather(self._entered, node) + offset)
