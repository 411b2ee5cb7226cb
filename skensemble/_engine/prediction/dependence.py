"""Partial dependence by the weighted descent of Friedman (2001, section 8.2), for many trees.

A test on another feature sends a point both ways, in proportion to the training weight. So all
points that agree on the tests of the chosen features share one sum: they form a *region*.
"""

from collections.abc import Sequence

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, starts_of
from skensemble._engine.core.tree import Tree
from skensemble._engine.prediction.walk import Walker

_BYTES_AT_ONCE, _BYTES_A_NODE = 1 << 25, 128  # a node may hold one more for each value of the grid
_CELLS_AT_ONCE = 1 << 20  # regions x points


def partial_dependence(trees: Sequence[Tree], grid: Array, features: Array) -> Array:
    """Return (points, values): the sum of the trees, with `features` set to each row of `grid`."""
    axes = [np.unique(column, return_inverse=True) for column in np.asarray(grid, np.float64).T]
    places = np.array([place for _, place in axes], np.intp).reshape(len(axes), len(grid))
    total = np.zeros((len(grid), trees[0].n_values))
    a_node = _BYTES_A_NODE + sum(len(values) for values, _ in axes)
    at_once = max(1, _BYTES_AT_ONCE // (a_node * max(tree.n_nodes for tree in trees)))
    for first in range(0, len(trees), at_once):
        regions = _Regions([values for values, _ in axes])
        total += regions.at_points(
            _descend(trees[first : first + at_once], features, regions), places
        )
    return total


class _Regions:
    """Each region admits some of the `values` that the grid has on each axis; the first, all."""

    def __init__(self, values: list[Array]) -> None:
        self.values, self.count = values, 1
        self._first = starts_of(np.array([len(own) for own in values], np.intp))
        self._admits = np.ones((64, sum(map(len, values))), bool)

    def divide(self, region: Array, axis: int, is_right: Array) -> tuple[Array, Array]:
        """Apply (regions, values) tests. Return each side's region, and whether it has points."""
        own = slice(self._first[axis], self._first[axis] + len(self.values[axis]))
        sides = self._admits[region, own] & np.array([~is_right, is_right])
        has_points, regions = sides.any(axis=2), np.array([region, region])
        divided = flatnonzero(has_points.all(axis=0))
        regions[:, divided] = new = self.count + np.arange(2 * len(divided)).reshape(2, -1)
        self.count += new.size
        if self.count > len(self._admits):
            self._admits = np.resize(self._admits, (2 * self.count, self._admits.shape[1]))
        self._admits[new] = self._admits[region[divided]]
        self._admits[new, own] = sides[:, divided]
        return regions, has_points

    def at_points(self, sums: Array, places: Array) -> Array:
        """Add up the (values, regions) sums for each point, given its (axes, points) places."""
        if not len(places):
            return np.asarray(sums.sum(axis=1))
        places = places + self._first[:, None]
        # Over a full grid, the last axis against the others is one matrix product.
        last, last_at = np.unique(places[-1], return_inverse=True)
        others, others_at = np.unique(places[:-1], return_inverse=True, axis=1)
        table = np.zeros((len(sums), others.shape[1], len(last)))
        has_leaves, at_once = (
            flatnonzero(sums.any(axis=0)),
            1 + _CELLS_AT_ONCE // (others.size + len(last)),
        )
        for first in range(0, len(has_leaves), at_once):
            own = has_leaves[first : first + at_once]
            admits = self._admits[own]
            in_others = admits.T[others].all(axis=0) * sums[:, None, own]
            table += in_others @ admits[:, last].astype(np.float64)
        return table[:, others_at.ravel(), last_at].T


def _descend(trees: Sequence[Tree], features: Array, regions: _Regions) -> Array:
    """Return (values, regions): the sum of each region's leaves, each times its share."""
    walker, weight = Walker(trees, None), np.concatenate([tree.weight for tree in trees])
    node, region = walker.roots, np.zeros_like(walker.roots)
    share: Array = np.ones(len(trees))
    leaves = []
    while len(node):
        is_leaf = walker.left[node] == node
        ends, moving = flatnonzero(is_leaf), flatnonzero(~is_leaf)
        leaves.append([gather(each, ends) for each in (node, region, share)])
        node, region, share = (gather(each, moving) for each in (node, region, share))
        children, column = walker.left[node] + np.arange(2)[:, None], walker.column[node]
        sides = np.array([region, region])
        shares = gather(weight, children) / gather(weight, node) * share
        for axis, (feature, x) in enumerate(zip(features, regions.values, strict=True)):
            tests = flatnonzero(column == feature)
            is_right = walker.is_right(node[tests].repeat(len(x)), np.tile(x, len(tests)), True)
            sides[:, tests], has_points = regions.divide(
                region[tests], axis, is_right.reshape(-1, len(x))
            )
            shares[:, tests] = share[tests] * has_points
        reached = flatnonzero(shares != 0)
        node, region, share = (gather(each, reached) for each in (children, sides, shares))
    node, region, share = map(np.concatenate, zip(*leaves, strict=True))
    values = gather(np.concatenate([tree.value for tree in trees]), node, 0).T
    return np.array([np.bincount(region, own * share, regions.count) for own in values])
