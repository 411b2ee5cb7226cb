"""List the nodes above the leaves that rows have reached."""

from __future__ import annotations

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.core.tree import preorder
from skensemble._engine.prediction.walk import Walker


def paths_to(walker: Walker, leaves: Array) -> scipy.sparse.csr_matrix:
    """Return (rows, nodes as users number them), with ones down to the (rows, trees) leaves."""
    reached, is_reached = (leaves + walker.roots).ravel(), np.zeros(len(walker.step), bool)
    is_reached[reached] = True
    # Each leaf's path is climbed once, and then copied for the rows that end there.
    lanes = _climb(walker, flatnonzero(is_reached))[gather(is_reached.cumsum() - 1, reached)]
    by_row = lanes.data, lanes.indices, lanes.indptr[:: len(walker.roots)].copy()
    return scipy.sparse.csr_matrix(by_row, shape=(len(leaves), len(walker.step)))


def _climb(walker: Walker, nodes: Array) -> scipy.sparse.csr_matrix:
    """Return one row for each of the nodes, with ones from its root down to it."""
    n_nodes, branches = len(walker.step), flatnonzero(walker.step)
    depth, parent = np.empty((2, n_nodes), np.intp)
    for number, layer in enumerate(walker.layers):
        depth[layer] = number
    parent[walker.left[branches]] = parent[walker.left[branches] + 1] = branches
    is_preorder = np.repeat([tree.depth_first for tree in walker.trees], walker.sizes)
    numbers = preorder(walker.step, walker.layers)[0] + walker.roots.repeat(walker.sizes)
    numbers = np.where(is_preorder, numbers, np.arange(n_nodes)).astype(np.int32)
    edges = np.concatenate([[0], (gather(depth, nodes) + 1).cumsum()])
    paths, place = np.empty(edges[-1], np.int32), edges[1:] - 1
    while len(nodes):
        paths[place] = gather(numbers, nodes)
        climbing = flatnonzero(gather(depth, nodes) > 0)
        nodes, place = gather(parent, gather(nodes, climbing)), gather(place, climbing) - 1
    shape = len(edges) - 1, n_nodes
    return scipy.sparse.csr_matrix((np.ones(len(paths), np.intp), paths, edges), shape)
