"""Turn the layers that a batch has grown into trees."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.segments import Array, flatnonzero, gather, narrowest, starts_of
from skensemble._engine.core.task import Rules
from skensemble._engine.core.tree import Tree, read_only
from skensemble._engine.criteria import Criterion
from skensemble._engine.depthwise.limits import is_depth_first, surviving_splits
from skensemble._engine.depthwise.search import Splits
from skensemble._engine.depthwise.search.choice import NO_LEVELS
from skensemble._engine.encoding.columns import Columns, RankedColumns
from skensemble._engine.encoding.scales import between


@dataclass(eq=False)
class Layer:
    """The nodes of one depth. The next layer holds their left children, then their right ones."""

    tree: Array
    n_samples: Array
    weight: Array
    impurity: Array
    value: Array
    bounds: Array | None
    splits: Splits | None = None
    columns: Array = field(default_factory=lambda: NO_LEVELS)  # the column of each split
    gaps: Array | None = None  # (2, splits): the values beside each cut, if no table has them
    is_kept: Array | None = None  # False for splits that were taken back


def assemble(
    layers: list[Layer],
    encoded: Columns,
    rules: Rules,
    weight_units: Array,
    criterion: Criterion,
) -> list[Tree]:
    """Number nodes and splits through all layers, drop what is pruned, and sort by tree."""

    def of_nodes(name: str) -> Array:
        return np.concatenate([getattr(layer, name) for layer in layers])

    made = [layer.splits for layer in layers if layer.splits is not None]

    def of_splits(name: str) -> Array:
        return np.concatenate([getattr(splits, name) for splits in made]) if made else NO_LEVELS

    tree, weight, impurity = of_nodes("tree"), of_nodes("weight"), of_nodes("impurity")
    n_trees = len(weight_units)
    firsts = starts_of(np.array([len(layer.tree) for layer in layers]))
    a_layer = np.array([len(splits.node) for splits in made], np.intp)
    parent = of_splits("node") + firsts[:-1].repeat(a_layer)
    left = np.arange(len(parent)) + (firsts[1:] - starts_of(a_layer)).repeat(a_layer)
    right = left + a_layer.repeat(a_layer)

    kept = np.arange(len(parent))
    if reviews := [layer.is_kept for layer in layers if layer.is_kept is not None]:
        kept = flatnonzero(np.concatenate(reviews))
    if rules.max_leaf_nodes or rules.ccp_alpha:
        risk = impurity * weight / gather(weight, tree)
        ends, roots = (parent, left, right), np.arange(n_trees)
        kept = surviving_splits(kept, ends, a_layer, roots, risk, rules, criterion.impurity_unit)

    # Storage order: each tree's root, then the two children of each of its splits in turn.
    split_tree = gather(tree, gather(parent, kept))
    if n_trees > 1:
        by_tree = split_tree.astype(narrowest(n_trees)).argsort(kind="stable")
        kept, split_tree = gather(kept, by_tree), gather(split_tree, by_tree)
    n_nodes = 2 * np.bincount(split_tree, minlength=n_trees) + 1
    roots = starts_of(n_nodes)
    left_place = 2 * np.arange(len(kept)) + split_tree + 1
    order = np.empty(2 * len(kept) + n_trees, np.intp)
    order[roots] = np.arange(n_trees)
    order[left_place], order[left_place + 1] = gather(left, kept), gather(right, kept)
    place = np.empty(len(tree), np.intp)
    place[order] = np.arange(len(order))
    place = gather(place, gather(parent, kept))  # of each kept split

    def at_splits(per_split: Array, at_leaves: object, dtype: type) -> Array:
        per_node: Array = np.full(len(order), at_leaves, dtype)
        per_node[place] = per_split
        return per_node

    level_node = level = NO_LEVELS
    threshold = gather(of_splits("high"), kept)
    if len(kept):
        columns = np.concatenate([layer.columns for layer in layers[:-1]])
        if isinstance(encoded, RankedColumns) and not encoded.random:
            column, low = gather(columns, kept), gather(of_splits("low"), kept)
            if gaps := [layer.gaps for layer in layers if layer.gaps is not None]:
                lower, upper = gather(np.hstack(gaps), kept, 1)
            else:
                lower, upper = (encoded.scales.value(column, code) for code in (low, threshold))
            threshold = between(lower, upper, gather(encoded.scales.resolution, column))
        if isinstance(encoded, RankedColumns) and encoded.any_categorical:
            by_level = gather(encoded.is_categorical, gather(columns, kept))
            threshold = np.where(by_level, np.nan, threshold)
            n_listed = [len(splits.level_split) for splits in made]
            split = of_splits("level_split") + starts_of(a_layer).repeat(n_listed)
            place_of = np.full(len(parent), -1)
            place_of[kept] = place
            levels = encoded.scales.value(columns[split], of_splits("level_code"))
            listed = np.sort((place_of[split] << 32) + levels.astype(np.int64))
            listed = listed[listed >= 0]
            level_node, level = listed >> 32, listed.astype(np.int32)

    weight = gather(weight, order)
    is_dense = all(type(layer.value) is np.ndarray for layer in layers)
    if not is_dense or memory.is_bulky(layers[0].value.shape[1], len(tree)):
        value = _bulky_values(layers, criterion, order, weight)
    else:
        value = criterion.values(gather(of_nodes("value"), order, axis=0), weight)
    if bounds := [layer.bounds for layer in layers if layer.bounds is not None]:
        value = criterion.clip(value, gather(np.hstack(bounds), order, axis=1))
    if criterion.value_unit != 1:
        value *= criterion.value_unit
    nodes = (
        at_splits(left_place - place, 0, np.int32),
        at_splits(gather(of_splits("feature"), kept), 0, np.int32),
        at_splits(threshold, np.inf, np.float64),
        at_splits(gather(of_splits("missing_left"), kept), False, np.bool_),
        gather(of_nodes("n_samples"), order).astype(np.int32),
        weight * weight_units.repeat(n_nodes),
        gather(impurity, order) * criterion.impurity_unit,
        value,
    )
    return split_into_trees(nodes, n_nodes, level_node, level, is_depth_first(rules))


def _bulky_values(layers: list[Layer], criterion: Criterion, order: Array, weight: Array) -> Array:
    """Return the values of the nodes `order`, with no second copy. The layers give theirs up."""
    sizes, width = np.array([len(layer.tree) for layer in layers]), layers[0].value.shape[1]
    place = np.full(sizes.sum(), -1)
    place[order] = np.arange(len(order))
    value = np.empty((len(order), width))
    for layer, places in zip(layers, np.split(place, sizes.cumsum()[:-1]), strict=True):
        kept = flatnonzero(places >= 0)
        for part in memory.pieces(len(kept), width):
            measured: Any = layer.value[kept[part]]
            measured = measured if isinstance(measured, np.ndarray) else measured.toarray()
            own = places[kept[part]]
            value[own] = criterion.values(measured, weight[own])
        layer.value = np.empty((0, width))
    return value


def split_into_trees(
    nodes: tuple[Array, ...], n_nodes: Array, level_node: Array, level: Array, depth_first: bool
) -> list[Tree]:
    """Cut node arrays that run through several trees, in the order of Tree's fields."""
    edges = [0, *n_nodes.cumsum().tolist()]
    level_edges = level_node.searchsorted(edges).tolist()
    if len(level):
        level_node = (level_node - np.repeat(edges[:-1], np.diff(level_edges))).astype(np.int32)
    *nodes_read, level_node, level = map(read_only, (*nodes, level_node, level))
    trees = []
    for number in range(len(n_nodes)):
        own, listed = slice(*edges[number : number + 2]), slice(*level_edges[number : number + 2])
        arrays = [array[own] for array in nodes_read]
        trees.append(Tree(*arrays, level_node[listed], level[listed], depth_first))  # type: ignore[call-arg,arg-type]
    return trees
