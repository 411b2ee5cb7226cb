"""Listing the code of unseen values at the category splits of finished trees."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from skensemble._engine import Tree
from skensemble._engine.prediction.walk import Walker

if TYPE_CHECKING:  # Worker processes load this module, and must not wait for scikit-learn.
    from skensemble._input.schema import Schema

# Unseen values do not follow fewer rare rows than this, which may be noise.
_FEWEST_ROWS = 3
# A side with this many times the rare rows that its node should have disproves the estimate.
_MOST_EXCESS = 3


class RareLevels:
    """What a schema knows of its rare levels, in a form that a worker process can be sent."""

    def __init__(self, schema: "Schema") -> None:
        self._n_rows = schema.n_rows
        self._columns = {j: (own, schema.counted[j]) for j, own in schema.rare_levels.items()}

    def followed_by(self, trees: Sequence[Tree], features: Sequence[Any] = ()) -> list[Tree]:
        """Send unseen values left at each split that sends most of its rare levels' rows left.

        `features` lists the columns of each tree that does not see them all.
        """
        if not self._columns or not any(len(tree.level) for tree in trees):
            return list(trees)
        splits = _CategorySplits(trees, features)
        nodes, codes = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
        for column in self._columns.keys() & set(splits.column.tolist()):
            is_rare, counts = self._columns[column]
            nodes.append(splits.rare_majorities(column, is_rare, counts, self._n_rows))
            codes.append(np.full(len(nodes[-1]), len(is_rare)))
        node, code = np.concatenate(nodes), np.concatenate(codes)
        owner = splits.roots.searchsorted(node, "right") - 1
        node -= splits.roots[owner]
        return [
            _with_listed(tree, [node[owner == number]], [code[owner == number]])
            for number, tree in enumerate(trees)
        ]

    def in_batch(self, grow: Callable[[Any], list[Tree]], draws: list[Any]) -> list[Tree]:
        """Grow a tree for each (seed, features), and let it follow the rare levels."""
        return self.followed_by(grow(draws), [features for _, features in draws])


def following_rare_levels(tree: Tree, schema: "Schema") -> Tree:
    """As `RareLevels.followed_by`, for a tree on all of a schema's columns."""
    return RareLevels(schema).followed_by([tree])[0] if len(tree.level) else tree


class _CategorySplits:
    """The nodes of some trees, end to end, and the levels that they list."""

    def __init__(self, trees: Sequence[Tree], features: Sequence[Any]) -> None:
        self._walker = walker = Walker(trees, features)
        self._step, self.roots = walker.step, walker.roots
        self._sizes = np.concatenate([tree.n_samples for tree in trees], dtype=np.float64)
        self.column = walker.column[walker.level_node]  # of each listed level

    @cached_property
    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The splits of each depth, and their left children."""
        splits = (nodes[self._step[nodes] > 0] for nodes in self._walker.layers[:-1])
        return [(nodes, nodes + self._step[nodes]) for nodes in splits]

    def rare_majorities(
        self, column: int, is_rare: np.ndarray, counts: np.ndarray, n_rows: int
    ) -> np.ndarray:
        """The splits on one column that send most of their rare rows left.

        A tree lists only the levels on the left. So the rare rows of a node are estimated from the
        root down, as if splits on other columns divided them as they divide all rows.
        """
        listed, sizes = np.flatnonzero(self.column == column), self._sizes
        at, level = self._walker.level_node[listed], self._walker.level[listed]
        if not is_rare[level].any():
            return at[:0]
        splits, owner = np.unique(at, return_inverse=True)
        n_rare, rare_rows, all_rows = (
            np.bincount(owner, each[level]) for each in (is_rare, counts[:-1] * is_rare, counts)
        )
        left_sizes = sizes[splits + self._step[splits]]
        on_left = np.maximum(n_rare, left_sizes * rare_rows / np.maximum(all_rows, 1))
        if on_left.max() < _FEWEST_ROWS:
            return at[:0]
        known, expected = np.full(len(sizes), -1.0), np.zeros(len(sizes))
        known[splits[all_rows > 0]] = on_left[all_rows > 0]
        expected[self.roots] = sizes[self.roots] * counts[:-1][is_rare].sum() / n_rows
        for nodes, left in self._layers:
            total, taken = expected[nodes], known[nodes]
            expected[left] = taken = np.where(taken < 0, sizes[left] / sizes[nodes] * total, taken)
            expected[left + 1] = np.maximum(total - taken, 0)
        expected = expected[splits]
        is_most = (2 * on_left > expected) & (on_left < _MOST_EXCESS * expected)
        return splits[is_most & (on_left >= _FEWEST_ROWS)]


def with_new_levels(tree: Tree, features: Any, earlier: "Schema", schema: "Schema") -> Tree:
    """A tree that a warm start keeps, to which the levels added since `earlier` are unseen."""
    if not len(tree.level) or earlier.codes_unseen is None:
        return tree
    if features is not None:
        earlier, schema = earlier.select(features), schema.select(features)
    columns = tree.feature[tree.level_node]
    nodes, codes = [], []
    for column in np.flatnonzero(np.asarray(earlier.codes_unseen)).tolist():
        before, now = earlier.unseen_code(column), schema.unseen_code(column)
        listing = tree.level_node[(columns == column) & (tree.level == before)]
        nodes.append(listing.repeat(now - before))
        codes.append(np.tile(np.arange(before + 1, now + 1), len(listing)))
    return _with_listed(tree, nodes, codes)


def _with_listed(tree: Tree, nodes: list[np.ndarray], codes: list[np.ndarray]) -> Tree:
    """Add (node, code) pairs. Each code is above those that its node lists already."""
    if not sum(map(len, nodes)):
        return tree
    level_node = np.concatenate([tree.level_node, *nodes], dtype=tree.level_node.dtype)
    level = np.concatenate([tree.level, *codes], dtype=np.promote_types(tree.level.dtype, np.int32))
    order = level_node.argsort(kind="stable")
    return tree.replace(level_node=level_node[order], level=level[order])
