"""Find the leaves of sparse rows by sending sets of rows, 64 to a word, down every branch.

A row *turns* at a test if it does not go where a row of zeros goes, which only a stored entry can
make it do. Trees on text are hundreds of nodes deep, so that a word for every node costs far less
than the steps of 64 rows.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, flatnonzero, gather, owners
from skensemble._engine.prediction.edges import Edges
from skensemble._engine.prediction.walk import Walker

_WORDS = 1 << 21  # in a table of sets
_MOST_ROWS, _LANES = 1 << 15, 1 << 18
_ROWS_A_PIECE = 1 << 11  # whose entries stay in cache
_LOOKED_UP = 1 << 22  # columns x thresholds; beyond that the lines are searched for
# In nanoseconds:
_A_WORD, _A_TESTS_WORD, _A_SET, _A_NODE, _A_LANE, _A_DEPTH = 1.5, 7, 10, 100, 2, 5000


def row_sets_cost(walker: Walker, n_rows: int, is_built: bool, limit: float) -> float:
    """Estimate the nanoseconds that sets take, or stop at `limit`. They cannot serve levels."""
    a_node = _A_WORD * n_rows / 64 + _A_SET + (not is_built) * _A_NODE
    cost = a_node * len(walker.link) + _A_LANE * n_rows * len(walker.roots)
    if cost >= limit or walker.sets is not None:
        return limit
    return cost + _A_DEPTH * len(walker.layers) + _A_TESTS_WORD * walker.n_distinct * n_rows / 64


class RowSets:
    """An entry's *key* orders it by column, and then among the thresholds of all columns.

    Missing values have both the first and the last key of their column, so the entries that turn
    at a test are always one range of keys. The keys between two ends of ranges share a *line*.
    """

    def __init__(self, walker: Walker, n_columns: int) -> None:
        self._walker, tests = walker, flatnonzero(walker.step)
        threshold, column = gather(walker.threshold, tests), walker.column[tests]
        edges, edge = np.unique(threshold, return_inverse=True)
        self._edges, self._n_edges = Edges(edges), len(edges)
        self._is_tested = np.bincount(column, minlength=n_columns) > 0
        self._lowest = (self._is_tested.cumsum() - 1) * (len(edges) + 3) + 1
        # A range lies between the key after a test's threshold and one end of its column.
        end = np.where(threshold < 0, -1, len(edges) + 1) + gather(walker.missing_right, tests)
        bounds = gather(self._lowest, column) + np.array([edge + 1, end])
        # No line spans two columns, so that adding a row's bit to a line never carries.
        starts = self._lowest[self._is_tested] - 1
        self._bounds, line = np.unique(np.append(bounds, starts), return_inverse=True)
        n_keys, self._line_of_key = int(self._lowest[-1]) + len(edges) + 2, None
        if n_keys <= _LOOKED_UP:
            self._line_of_key = owners(np.diff(np.r_[0, self._bounds, n_keys]))
        own, end = line[: bounds.size].reshape(2, -1)
        _, firsts, test = np.unique(own * len(line) + end, return_index=True, return_inverse=True)
        self._ranges, self._test_of_node = (own[firsts], end[firsts]), np.zeros_like(walker.link)
        self._test_of_node[tests] = test
        self._groups: dict[tuple[int, int], _Group] = {}

    def ends(self, X: scipy.sparse.csr_array, unit: int) -> Iterator[tuple[slice, slice, Array]]:
        """Yield rows, a multiple of `unit` trees, and the (trees, rows) nodes where they end."""
        n_trees, n_leaves = len(self._walker.roots), int(self._walker.sizes.max()) // 2 + 1
        most = min(_MOST_ROWS, 64 * max(1, _WORDS // max(len(self._bounds), 2 * n_leaves * unit)))
        height = -(-X.shape[0] // -(-X.shape[0] // most))
        at_once = min(64 * _WORDS // (2 * n_leaves * max(height, 64)), _LANES // height) // unit
        at_once = unit << max(at_once, 1).bit_length() - 1  # few sizes, as each has its own plans
        for first in range(0, X.shape[0], height):
            edges = X.indptr[first : first + height + 1]
            turns = self._turns(X, edges)
            for start in range(0, n_trees, at_once):
                trees = start, min(start + at_once, n_trees)
                if trees not in self._groups:
                    self._groups[trees] = _Group(self._walker, slice(*trees), self._test_of_node)
                nodes = self._groups[trees].ends(turns, len(edges) - 1)
                yield slice(first, first + height), slice(*trees), nodes

    def _turns(self, X: scipy.sparse.csr_array, edges: Array) -> Array:
        """Return (distinct tests, words): the rows that turn, of those between the `edges`."""
        n_lines = len(self._bounds) + 1
        words = np.zeros((-(-(len(edges) - 1) // 64), n_lines), np.int64)
        for first in range(0, len(edges) - 1, _ROWS_A_PIECE):
            row, keys = self._entries(X, edges[first : first + _ROWS_A_PIECE + 1])
            if self._line_of_key is None:
                cells = self._bounds.searchsorted(keys, "right")
            else:
                cells = gather(self._line_of_key, keys)
            cells += (row >> 6) * n_lines
            np.add.at(words[first // 64 :].ravel(), cells, 1 << (row & 63))
        below = np.bitwise_xor.accumulate(words, axis=1, out=words)
        turns = gather(below, self._ranges[0], 1)
        turns ^= gather(below, self._ranges[1], 1)
        return np.ascontiguousarray(turns.T)

    def _entries(self, X: scipy.sparse.csr_array, edges: Array) -> tuple[Array, Array]:
        """Return the rows and keys of the entries that some test reads."""
        columns = X.indices[edges[0] : edges[-1]].astype(np.intp)
        kept = flatnonzero(gather(self._is_tested, columns))
        row, x = (
            owners(np.diff(kept.searchsorted(edges - edges[0]))),
            gather(X.data[edges[0] :], kept),
        )
        keys = gather(self._lowest, gather(columns, kept)) + self._edges.count_below(x)
        if len(missing := flatnonzero(x != x)):
            keys[missing] -= 1
            return np.r_[row, row[missing]], np.r_[keys, keys[missing] + self._n_edges + 2]
        return row, keys


class _Group:
    """Some trees, with a *slot* for each node: by depth, and those that turn after the others."""

    def __init__(self, walker: Walker, trees: slice, test_of_node: Array) -> None:
        nodes, first = [walker.roots[trees]], 0
        self._layers: list[tuple[Array, Array, slice, slice]] = []
        while len(splits := flatnonzero(gather(walker.step, nodes[-1]))):
            parents, slots = gather(nodes[-1], splits), splits + first
            middle = (first := first + len(nodes[-1])) + len(splits)
            sides = slice(first, middle), slice(middle, middle + len(splits))
            self._layers.append((slots, gather(test_of_node, parents), *sides))
            left, zero_right = walker.left[parents], gather(walker.threshold, parents) < 0
            nodes.append(np.concatenate([left + zero_right, left + ~zero_right]))
        node_of_slot = np.concatenate(nodes)
        leaves, self._n_slots = flatnonzero(walker.step[node_of_slot] == 0), len(node_of_slot) + 1
        # Each tree's leaves in order, padded with a last slot that stays empty.
        counts = walker.sizes[trees] // 2 + 1
        by_tree = np.full((len(counts), counts.max()), len(node_of_slot))
        by_tree[np.arange(counts.max()) < counts[:, None]] = leaves[node_of_slot[leaves].argsort()]
        self._by_leaf, self._node = by_tree.T.copy(), gather(node_of_slot, by_tree).ravel()

    def ends(self, turns: Array, n_rows: int) -> Array:
        n_leaves, n_trees = self._by_leaf.shape
        sets = np.empty((self._n_slots, turns.shape[1]), np.int64)
        sets[:n_trees], sets[-1] = -1, 0
        for parents, tests, stay, turn in self._layers:
            staying = sets[: stay.start].take(parents, 0, sets[stay], "wrap")
            turning = turns.take(tests, 0, sets[turn], "wrap")
            turning &= staying
            staying ^= turning
        leaves = _set_numbers(gather(sets, self._by_leaf, 0), n_rows)
        leaves += np.arange(n_trees)[:, None] * n_leaves
        return gather(self._node, leaves)


def _set_numbers(sets: Array, n_rows: int) -> Array:
    """Return (trees, rows): which of the (sets, trees, words) holds each row, bit by bit."""
    numbers = np.zeros((sets.shape[1], n_rows), np.intp)
    byte = np.zeros(numbers.shape, np.uint8)
    for bit in reversed(range((len(sets) - 1).bit_length())):
        sets, upper = sets[: 1 << bit], sets[1 << bit :]
        sets[: len(upper)] |= upper
        has_bit = np.bitwise_or.reduce(upper).astype("<i8", copy=False).view(np.uint8)
        byte += byte
        byte += np.unpackbits(has_bit, axis=1, count=n_rows, bitorder="little")
        if bit % 8 == 0:
            numbers <<= 8
            numbers += byte
    return numbers
