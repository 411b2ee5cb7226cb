"""From scikit-learn's node arrays to engine trees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skensemble._engine import Tree
from skensemble._engine.core.tree import read_only

# (nodes, n_levels) -> (len(nodes), n_levels): whether each level goes left at each node
LevelRouter = Callable[[np.ndarray, int], np.ndarray]

_HASHED_SPLIT = 2


def float32_boundary(threshold: np.ndarray) -> np.ndarray:
    """The largest float64 numbers that are at most `threshold` once rounded to float32."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = threshold.astype(np.float32)
        below = np.where(nearest > threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        # A tie rounds to the even neighbour, which may be the upper one.
        rounds_up = halfway.astype(np.float32) > below
        return np.where(rounds_up, np.nextafter(halfway, -np.inf), halfway)


def unpack_levels(bitsets: np.ndarray, n_levels: int) -> np.ndarray:
    """(len(bitsets), n_levels): the bits of rows of eight 32-bit words."""
    words, bits = np.divmod(np.arange(n_levels), 32)
    return (bitsets[:, words] >> bits & 1).astype(bool)


def _hashed_levels(seeds: np.ndarray, n_levels: int) -> np.ndarray:
    """Random category splits store a seed, and send a level left by a bit of the lowbias32 hash."""
    x = seeds[:, None] ^ np.arange(n_levels, dtype=np.uint32)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return ((x ^ x >> 16) & 1).astype(bool)


def link_nodes(
    left: np.ndarray,
    right: np.ndarray,
    n_levels: np.ndarray,
    route_levels: LevelRouter,
    **arrays: np.ndarray,
) -> Tree:
    """Make a tree of nodes in any order that has parents first. `left` is -1 at leaves.

    `arrays` holds Tree's fields from `feature` to `value`, in that same order of nodes.
    """
    is_leaf = left < 0
    feature = np.where(is_leaf, 0, arrays["feature"]).astype(np.int32)
    by_level = ~is_leaf & (n_levels[feature] > 0)
    missing_left = ~is_leaf & (arrays["missing_left"] != 0)
    # Our category splits send missing values right, so the others trade their children.
    is_mirrored = by_level & missing_left
    pairs = np.where(is_mirrored, [right, left], [left, right]).T

    branches = np.flatnonzero(~is_leaf)
    branches = branches[left[branches].argsort()]
    order = np.concatenate([[0], pairs[branches].ravel()])
    place = np.empty_like(order)
    place[order] = np.arange(len(order))

    listed = [np.empty(0, np.int64)]
    for column in np.unique(feature[by_level]).tolist():
        nodes = np.flatnonzero(by_level & (feature == column))
        goes_left = route_levels(nodes, int(n_levels[column])) ^ is_mirrored[nodes, None]
        rows, levels = goes_left.nonzero()
        listed.append((place[nodes[rows]] << 32) + levels)
    keys = np.sort(np.concatenate(listed))

    first_child = pairs[:, 0]
    step = place[first_child] - place
    threshold = np.where(by_level, np.nan, arrays["threshold"])
    fields = {
        "step": np.where(is_leaf, 0, step).astype(np.int32),
        "feature": feature,
        "threshold": np.where(is_leaf, np.inf, threshold),
        "missing_left": missing_left & ~by_level,
        "n_samples": arrays["n_samples"].astype(np.int32),
        **{name: arrays[name].astype(np.float64) for name in ("weight", "impurity", "value")},
    }
    return Tree(
        **{name: read_only(array[order]) for name, array in fields.items()},
        level_node=read_only((keys >> 32).astype(np.int32)),
        level=read_only(keys.astype(np.int32)),
        # Best-first growth numbers siblings side by side, as storage order does.
        depth_first=bool((right[branches] != left[branches] + 1).any()),
    )


def engine_tree(stock: Any, n_levels: np.ndarray) -> Tree:
    """A tree that routes float64 rows as the stock `Tree` routes them after rounding to float32."""

    def route_levels(nodes: np.ndarray, count: int) -> np.ndarray:
        bitsets = stock._left_cat_bitset[nodes]
        goes_left = _hashed_levels(bitsets[:, 0], count)
        if (is_listed := stock.split_kind[nodes] != _HASHED_SPLIT).any():
            goes_left[is_listed] = unpack_levels(bitsets[is_listed], count)
        return goes_left

    return link_nodes(
        stock.children_left,
        stock.children_right,
        n_levels,
        route_levels,
        feature=stock.feature,
        threshold=float32_boundary(stock.threshold),
        missing_left=stock.missing_go_to_left,
        n_samples=stock.n_node_samples,
        weight=stock.weighted_n_node_samples,
        impurity=stock.impurity,
        value=stock.value[:, np.arange(stock.max_n_classes) < stock.n_classes[:, None]],
    )
