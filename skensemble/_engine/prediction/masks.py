"""Find leaves in small trees without walking them (QuickScorer; Lucchese et al., 2015).

A tree's leaves are bits, from left to right. A test that sends a row right rules out the leaves of
its left branch, and the row ends in the leftmost leaf that no test rules out. For each column, a
table holds the bits that survive each interval between its thresholds, in all trees at once.
"""

from collections.abc import Iterator

import numpy as np

from skensemble._engine.core.segments import (
    Array,
    first_of_each,
    flatnonzero,
    gather,
    narrowest,
    owners,
)
from skensemble._engine.core.tree import preorder
from skensemble._engine.prediction.edges import Edges
from skensemble._engine.prediction.walk import Walker

_MAX_LEAVES = 64
_LANES = 1 << 16  # rows x trees whose masks are combined at once


def masks_pay(walker: Walker, trees: slice) -> bool:
    """Tell whether masks can serve these trees, and faster than a walk."""
    sizes, first = walker.sizes[trees], walker.roots[trees.start]
    n_leaves, nodes = (int(sizes.max()) + 1) // 2, slice(first, first + sizes.sum())
    if not 1 < n_leaves <= _MAX_LEAVES:
        return False
    # In nanoseconds a row: each column is placed among its edges, and its masks are combined.
    n_columns = len(np.unique(walker.column[nodes][walker.step[nodes] > 0]))
    masking = n_columns * (8 + len(sizes) * max(8, n_leaves) / 160) + len(sizes)
    return bool(masking < 4 * np.log2(sizes).sum())


class LeafMasks:
    """Serves the trees `trees` of a walker. An *exit* is ``tree * width + leaf``."""

    def __init__(self, walker: Walker, trees: slice) -> None:
        roots, sizes = walker.roots[trees], walker.sizes[trees]
        nodes = slice(roots[0], roots[-1] + sizes[-1])
        step, tree = walker.step[nodes], owners(sizes)
        by_depth = [layer[(layer >= nodes.start) & (layer < nodes.stop)] for layer in walker.layers]
        number, size = preorder(step, [layer - nodes.start for layer in by_depth])
        self.width = (int(sizes.max()) + 1) // 2
        dtype = narrowest(2**self.width - 1)
        # Counting the leaves that precede a node in preorder gives its leftmost one.
        number += (roots - nodes.start).repeat(sizes)
        is_leaf = np.zeros(len(step), bool)
        is_leaf[number] = step == 0
        leftmost = (is_leaf.cumsum() - is_leaf)[number]
        leftmost -= leftmost[roots - nodes.start].repeat(sizes)
        self.node_of_exit = np.full(len(roots) * self.width, nodes.start)
        leaves = flatnonzero(step == 0)
        self.node_of_exit[tree[leaves] * self.width + leftmost[leaves]] = leaves + nodes.start
        self._first_exit = np.arange(len(roots))[:, None] * self.width - 1

        tests = flatnonzero(step)
        tests = tests[walker.column[nodes][tests].argsort(kind="stable")]
        n_left = ((size[tests + step[tests]] + 1) // 2).astype(np.uint64)
        survivors = (~(((np.uint64(1) << n_left) - 1) << leftmost[tests].astype(np.uint64))).astype(
            dtype
        )
        tree, tests = tree[tests], tests + nodes.start
        edges = [*first_of_each(walker.column[tests]).tolist(), len(tests)]
        self._tables = [
            _Table(walker, tests[own], tree[own], survivors[own], len(roots))
            for own in map(slice, edges, edges[1:])
        ]
        self._rows_at_once = max(16, _LANES // len(roots))

    def exits(self, by_column: Array, has_missing: bool) -> Iterator[tuple[int, Array]]:
        """Yield a first row and the (trees, rows) exits from there, for a (columns, rows) block."""
        lines = [table.lines(by_column[table.column], has_missing) for table in self._tables]
        for first in range(0, by_column.shape[1], self._rows_at_once):
            rows = slice(first, first + self._rows_at_once)
            alive = gather(self._tables[0].masks, lines[0][rows], 0)
            for table, line in zip(self._tables[1:], lines[1:], strict=True):
                alive &= gather(table.masks, line[rows], 0)
            alive ^= alive - 1  # sets the bits up to the lowest
            exits = np.bitwise_count(alive).T.astype(np.intp, order="C")
            exits += self._first_exit
            yield first, exits


class _Table:
    """One column's masks: a line for each interval or level, and a last one for missing."""

    def __init__(
        self, walker: Walker, tests: Array, tree: Array, survivors: Array, n_trees: int
    ) -> None:
        self.column, threshold = walker.column[tests[0]], walker.threshold[tests]
        self._edges: Edges | None = None
        if np.isnan(threshold[0]):
            n_lines = int(walker.level[np.isin(walker.level_node, tests)].max(initial=0)) + 2
        else:
            edges, place = np.unique(threshold, return_inverse=True)
            self._edges, n_lines = Edges(edges), len(edges) + 2
        self.masks = np.full((n_lines, n_trees), np.iinfo(survivors.dtype).max, survivors.dtype)
        if self._edges is None:
            for test, own, mask in zip(tests, tree, survivors, strict=True):
                listed = slice(*walker.level_node.searchsorted([test, test + 1]))
                is_right = np.ones(n_lines, bool)
                is_right[walker.level[listed]] = False
                self.masks[is_right, own] &= mask
            return
        np.bitwise_and.at(self.masks, (place + 1, tree), survivors)
        np.bitwise_and.accumulate(self.masks[:-1], axis=0, out=self.masks[:-1])
        is_right = walker.missing_right[tests]
        np.bitwise_and.at(self.masks[-1], tree[is_right], survivors[is_right])

    def lines(self, x: Array, has_missing: bool) -> Array:
        last = len(self.masks) - 1
        if self._edges is None:
            return np.fmin(x, last).astype(np.intp)
        lines = self._edges.count_below(x)
        if has_missing:
            lines[np.isnan(x)] = last
        return lines
