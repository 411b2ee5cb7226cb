"""The limits on a tree's size. Growth obeys them, and `subtrees.py` cuts grown trees to them."""

import numpy as np

from skensemble._engine.core.segments import Array
from skensemble._engine.core.task import Rules
from skensemble._engine.core.ties import TIE
from skensemble._engine.depthwise.best_first import best_first_order
from skensemble._engine.depthwise.prune import survivors


def has_room(rules: Rules, n_samples: Array, depth: int | Array) -> Array:
    """Tell which nodes are large and shallow enough to be split."""
    is_open = n_samples >= max(rules.min_samples_split, 2 * rules.min_samples_leaf)
    if rules.max_depth is not None:
        is_open &= depth < rules.max_depth
    return is_open


def gains_enough(gain: Array, risk: Array, least: float | Array) -> Array:
    """Tell which splits take at least `least` off their node's risk, but for rounding."""
    return gain + TIE * risk >= least


def surviving_splits(
    kept: Array,
    nodes: tuple[Array, Array, Array],
    a_layer: Array,
    roots: Array,
    risk: Array,
    rules: Rules,
    impurity_unit: float = 1.0,
) -> Array:
    """Return those of the `kept` splits that `max_leaf_nodes` and then `ccp_alpha` leave.

    Splits are numbered layer by layer, and `a_layer` counts them. `nodes` holds the node of each,
    its left child and its right child.
    """
    parent, left, right = nodes
    gain = risk[parent] - risk[left] - risk[right]
    split_of = np.full(len(risk), -1)
    split_of[parent[kept]] = kept
    if rules.max_leaf_nodes:
        below = split_of[left], split_of[right], split_of[roots]
        kept = best_first_order(gain, *below, rules.max_leaf_nodes)
    if rules.ccp_alpha:
        split_of[:] = -1
        split_of[parent[kept]] = kept
        by_depth = np.split(np.arange(len(parent)), a_layer.cumsum()[:-1])
        alpha = rules.ccp_alpha / impurity_unit
        kept = kept[survivors(gain, split_of[left], split_of[right], by_depth, alpha)[kept]]
    return kept


def is_depth_first(rules: Rules) -> bool:
    """Tell whether users see the nodes in preorder, and not in the order of best-first growth."""
    return not rules.max_leaf_nodes or bool(rules.ccp_alpha)
