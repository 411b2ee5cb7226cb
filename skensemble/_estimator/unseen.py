"""Listing the code of unseen values at the category splits of finished trees."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from skensemble._engine import Tree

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

    def followed_by(self, tree: Tree, features: Any = None) -> Tree:
        """Send unseen values left at each split that sends most of its rare levels' rows left."""
        if not len(tree.level) or not self._columns:
            return tree
        tested, layers = tree.feature[tree.level_node], None
        nodes, codes = [], []
        for feature in np.unique(tested).tolist():
            column = feature if features is None else int(features[feature])
            if column not in self._columns:
                continue
            (is_rare, counts), listed = self._columns[column], np.flatnonzero(tested == feature)
            if not is_rare[tree.level[listed]].any():
                continue
            layers = layers or [each[tree.step[each] > 0] for each in tree.layers()]
            nodes.append(_rare_majorities(tree, layers, listed, is_rare, counts, self._n_rows))
            codes.append(np.full(len(nodes[-1]), len(is_rare)))
        return _with_listed(tree, nodes, codes)

    def in_batch(self, grow: Callable[[Any], list[Tree]], draws: list[Any]) -> list[Tree]:
        """Grow a tree for each (seed, features), and let it follow the rare levels."""
        pairs = zip(grow(draws), draws, strict=True)
        return [self.followed_by(tree, features) for tree, (_, features) in pairs]


def following_rare_levels(tree: Tree, schema: "Schema") -> Tree:
    """As `RareLevels.followed_by`, for a tree on all of a schema's columns."""
    return RareLevels(schema).followed_by(tree) if len(tree.level) else tree


def _rare_majorities(
    tree: Tree,
    layers: list[np.ndarray],
    listed: np.ndarray,
    is_rare: np.ndarray,
    counts: np.ndarray,
    n_rows: int,
) -> np.ndarray:
    """The splits on one column that send most of their rare rows left.

    A tree lists only the levels on the left. So the rare rows of a node are estimated from the
    root down, as if splits on other columns divided them as they divide all rows.
    """
    at, level = tree.level_node[listed], tree.level[listed]
    n_rare, rare_rows, all_rows = (
        np.bincount(at, each, tree.n_nodes)
        for each in (is_rare[level], (counts[:-1] * is_rare)[level], counts[level])
    )
    sizes, is_split = tree.n_samples.astype(np.float64), all_rows > 0
    left_sizes = sizes[np.arange(tree.n_nodes) + tree.step]
    on_left = np.maximum(n_rare, left_sizes * rare_rows / np.maximum(all_rows, 1))
    left_share = np.where(is_split, 0, left_sizes / sizes)

    expected = np.zeros(tree.n_nodes)
    expected[0] = sizes[0] * counts[:-1][is_rare].sum() / n_rows
    for nodes in layers:
        left, total = nodes + tree.step[nodes], expected[nodes]
        expected[left] = taken = on_left[nodes] + left_share[nodes] * total
        expected[left + 1] = np.maximum(total - taken, 0)
    is_most = (2 * on_left > expected) & (on_left < _MOST_EXCESS * expected)
    return np.flatnonzero(is_most & (on_left >= _FEWEST_ROWS))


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
