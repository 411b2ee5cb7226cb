"""A fitted tree, as flat read-only arrays."""

from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero


@dataclass(eq=False, repr=False, slots=True)
class Tree:
    """Nodes in *storage order*: the root first, parents before children, siblings adjacent.

    A row goes left if ``x <= threshold``. At a category split the listed levels go left, and all
    other levels go right with the missing values.
    """

    step: Array  # the left child is node + step, the right child follows it; 0 at leaves
    feature: Array  # 0 at leaves
    threshold: Array  # inf at leaves and for present against missing, NaN at category splits
    missing_left: Array
    n_samples: Array
    weight: Array
    impurity: Array
    value: Array  # (nodes, values): the class fractions or predictions of all outputs
    level_node: Array  # with `level`: the listed (node, level) pairs, sorted
    level: Array
    depth_first: bool = True  # whether users see the nodes in preorder, or in storage order

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_only_tree, tuple(self.__getstate__().values())

    # skops goes by these two, not by `__reduce__`.
    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIELDS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name in FIELDS:
            setattr(self, name, read_only(state[name]))

    def replace(self, **arrays: Any) -> "Tree":
        """Return a tree that shares all arrays but the given ones."""
        tree = Tree(*_fields_of(self))
        for name, array in arrays.items():
            setattr(tree, name, read_only(array))
        return tree

    @property
    def n_nodes(self) -> int:
        return len(self.step)

    @property
    def n_values(self) -> int:
        return self.value.shape[1]

    @property
    def n_leaves(self) -> int:
        return (self.n_nodes + 1) // 2

    @property
    def is_leaf(self) -> Array:
        return np.equal(self.step, 0)

    @property
    def max_depth(self) -> int:
        return len(self.layers()) - 1

    def branches(self) -> tuple[Array, Array]:
        """Return the nodes that are split, and their left children."""
        nodes = flatnonzero(self.step)
        return nodes, nodes + self.step[nodes]

    def parents(self) -> Array:
        """Return each node's parent, and -1 for the root."""
        nodes, left = self.branches()
        parents = np.full(self.n_nodes, -1)
        parents[left] = parents[left + 1] = nodes
        return parents

    def layers(self) -> list[Array]:
        """Return the nodes of each depth."""
        return layers(self.step, np.zeros(1, np.intp))

    def depths(self) -> Array:
        depths = np.empty(self.n_nodes, np.intp)
        for depth, nodes in enumerate(self.layers()):
            depths[nodes] = depth
        return depths

    def public_ids(self) -> Array:
        """Return the number under which users see each node."""
        if not self.depth_first:
            return np.arange(self.n_nodes)
        return preorder(self.step, self.layers())[0]

    def importances(self, n_features: int, normalize: bool = True) -> Array:
        """Return the decrease of impurity that each feature brings, per unit of weight."""
        nodes, left = self.branches()
        risk = self.impurity * (self.weight / self.weight[0])
        gains = np.maximum(risk[nodes] - risk[left] - risk[left + 1], 0)
        totals = np.bincount(self.feature[nodes], gains, n_features).astype(np.float64)
        return totals / totals.sum() if normalize and totals.any() else totals


FIELDS = tuple(field.name for field in fields(Tree))
_fields_of = attrgetter(*FIELDS)


def read_only(array: Any) -> Any:
    """Return a view that cannot be written to. What is no array passes through."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.setflags(write=False)
    return array


def _read_only_tree(*arrays: Any) -> Tree:
    return Tree(*map(read_only, arrays))


def layers(step: Array, roots: Array) -> list[Array]:
    """Return the nodes of each depth below `roots`."""
    found, nodes = [], roots
    while len(nodes):
        found.append(nodes)
        steps = step[nodes]
        left = (nodes + steps)[steps > 0]
        nodes = np.concatenate([left, left + 1])
    return found


def preorder(step: Array, by_depth: list[Array]) -> tuple[Array, Array]:
    """Return each node's depth-first number within its tree, and the size of its subtree."""
    branches = [nodes[step[nodes] > 0] for nodes in by_depth]
    sizes, numbers = np.ones(len(step), np.intp), np.zeros(len(step), np.intp)
    for nodes in reversed(branches):
        left = nodes + step[nodes]
        sizes[nodes] += sizes[left] + sizes[left + 1]
    for nodes in branches:
        left = nodes + step[nodes]
        numbers[left] = numbers[nodes] + 1
        numbers[left + 1] = numbers[left] + sizes[left]
    return numbers, sizes
