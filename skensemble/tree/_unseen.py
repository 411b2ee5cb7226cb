"""Listing the code of unseen values at the category splits of finished trees."""

import numpy as np

from skensemble._common.schema import Schema
from skensemble._engine import Tree


def following_rare_levels(tree: Tree, schema: Schema) -> Tree:
    """Send unseen values left at each split that sends most of the column's rare levels left."""
    if not len(tree.level) or not schema.rare_levels:
        return tree
    columns = tree.feature[tree.level_node]
    nodes, codes = [], []
    for column, is_rare in schema.rare_levels.items():
        listed = np.flatnonzero(columns == column)
        votes = np.bincount(tree.level_node[listed], is_rare[tree.level[listed]])
        nodes.append(np.flatnonzero(2 * votes > np.count_nonzero(is_rare)))
        codes.append(np.full(len(nodes[-1]), len(is_rare)))
    return _with_listed(tree, nodes, codes)


def with_new_levels(tree: Tree, earlier: Schema, schema: Schema) -> Tree:
    """A tree that a warm start keeps, to which the levels added since `earlier` are unseen."""
    if not len(tree.level) or earlier.codes_unseen is None:
        return tree
    columns = tree.feature[tree.level_node]
    nodes, codes = [], []
    for column in np.flatnonzero(earlier.codes_unseen).tolist():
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
