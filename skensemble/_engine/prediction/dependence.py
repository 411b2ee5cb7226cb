"""Partial dependence by the weighted descent of Friedman (2001, section 8.2), for many trees.

A test on another feature sends a point both ways, in proportion to the training weight. So all
points that agree on the tests of the chosen features share one sum: they form a *region*.
"""

from collections.abc import Sequence

import numpy as np

from skensemble._engine.prediction.walk import Walker
from skensemble._engine.segments import Array, gather, starts_of, where
from skensemble._engine.tree import Tree

_NODES_AT_ONCE = 1 << 18
_CELLS_AT_ONCE = 1 << 20  # regions x points


def partial_dependence(trees: Sequence[Tree], grid: Array, features: Array) -> Array:
    """Return (points, values): the sum of the trees, with `features` set to each row of `grid`."""
    axes = [np.unique(column, return_inverse=True) for column in np.asarray(grid, np.float64).T]
    values = [own for own, _ in axes]
    # A point is some of these values, one of each feature.
    firsts = starts_of(np.array([len(own) for own in values], np.intp))
    places = np.array([place for _, place in axes], np.intp).reshape(len(axes), len(grid))
    total = np.zeros((len(grid), trees[0].n_values))
    at_once = max(1, _NODES_AT_ONCE // max(tree.n_nodes for tree in trees))
    for first in range(0, len(trees), at_once):
        admits, sums = _regions(trees[first : first + at_once], values, features)
        total += _at_points(admits, sums, places + firsts[:, None])
    return total


def _regions(trees: Sequence[Tree], values: list[Array], features: Array) -> tuple[Array, Array]:
    """Return which of the features' values each region admits, and the sum of its leaves."""
    walker, weight = Walker(trees, None), np.concatenate([tree.weight for tree in trees])
    firsts = starts_of(np.array([len(own) for own in values], np.intp))
    admits, n_regions = np.ones((64, sum(map(len, values))), bool), 1
    node, region, share = walker.roots, np.zeros(len(trees), np.intp), np.ones(len(trees))
    leaves = []
    while len(node):
        left = walker.left[node].astype(np.intp)
        leaves.append([gather(each, where(left == node)) for each in (node, region, share)])
        node, left, region, share = (
            gather(a, where(left != node)) for a in (node, left, region, share)
        )
        children, column = np.array([left, left + 1]), walker.column[node]
        regions, shares = (
            np.array([region, region]),
            gather(weight, children) / weight[node] * share,
        )
        for feature, first, own in zip(features, firsts, values, strict=True):
            tests = where(column == feature)
            is_right = walker.is_right(node[tests].repeat(len(own)), np.tile(own, len(tests)), True)
            is_right, before = (
                is_right.reshape(-1, len(own)),
                admits[region[tests], first : first + len(own)],
            )
            sides = np.array([before & ~is_right, before & is_right])
            is_reached = sides.any(axis=2)
            shares[:, tests] = share[tests] * is_reached
            divided = where(is_reached.all(axis=0))
            new = n_regions + np.arange(2 * len(divided)).reshape(2, -1)
            if (n_regions := n_regions + new.size) > len(admits):
                admits = np.resize(admits, (2 * n_regions, admits.shape[1]))
            admits[new] = admits[region[tests[divided]]]
            admits[new, first : first + len(own)], regions[:, tests[divided]] = (
                sides[:, divided],
                new,
            )
        node, region, share = (gather(a, where(shares != 0)) for a in (children, regions, shares))
    node, region, share = map(np.concatenate, zip(*leaves, strict=True))
    value = np.concatenate([tree.value for tree in trees])
    sums = np.array([np.bincount(region, own * share, n_regions) for own in value[node].T]).T
    return admits[:n_regions], sums


def _at_points(admits: Array, sums: Array, places: Array) -> Array:
    """Add up, for each point, the regions that admit all of its (features, points) values."""
    if not len(places):
        return np.asarray(sums.sum(axis=0))
    # Over a full grid, the last feature against the others is one matrix product.
    last, last_at = np.unique(places[-1], return_inverse=True)
    others, others_at = np.unique(places[:-1], return_inverse=True, axis=1)
    table, has_leaves = (
        np.zeros((sums.shape[1], others.shape[1], len(last))),
        where(sums.any(axis=1)),
    )
    at_once = max(1, _CELLS_AT_ONCE // (others.size + len(last)))
    for first in range(0, len(has_leaves), at_once):
        own = has_leaves[first : first + at_once]
        in_others = admits[own].T[others].all(axis=0)
        table += (in_others * sums[own].T[:, None]) @ admits[own][:, last].astype(np.float64)
    return table[:, others_at.ravel(), last_at].T
