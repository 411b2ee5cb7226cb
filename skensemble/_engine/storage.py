"""Many trees in a few compact arrays, with nothing lost.

These arrays are part of the saved format, which docs/saving.md describes. Only sums and quotients
are derived, because those give the same bits on every machine, and only after checking that they
give the tree's own.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, narrowest, starts_of
from skensemble._engine.core.tree import FIELDS, Tree, layers, read_only

Packed = dict[str, Array]

# Values are kept as a plain matrix unless at least this share of them is zero.
_WORTH_A_TABLE = 0.1


def narrow(array: Array) -> Array:
    """Return the numbers in the smallest type from which the same bits come back."""
    if array.dtype.kind not in "iuf":
        return array
    low, high = array.min(initial=0), array.max(initial=0)
    candidates = [narrowest(int(high))] if low == 0 and float(high) < 2**32 else []
    if array.dtype == np.float64:
        candidates.append(np.dtype(np.float32))
    for dtype in candidates:
        with np.errstate(all="ignore"):
            if _same_bits((narrowed := array.astype(dtype)).astype(array.dtype), array):
                return narrowed
    return array


def _same_bits(first: Array, second: Array) -> bool:
    return first.tobytes() == second.tobytes()


def _branches(step: Array) -> tuple[Array, Array]:
    nodes = flatnonzero(step)
    return nodes, nodes + step[nodes].astype(np.intp)


def _without_zeros(name: str, array: Array) -> Packed:
    is_set = (array != 0) | np.signbit(array)
    return {f"{name}_mask": np.packbits(is_set), name: narrow(array[is_set])}


def pack(trees: Sequence[Tree]) -> Packed:
    """Return the arrays that stand for some trees, all with the same number of values."""
    if (store := store_of(trees)) is not None and len(trees) == len(store.sizes):
        return store.arrays

    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes, step = np.array([tree.n_nodes for tree in trees]), joined("step")
    nodes, left = _branches(step)
    level_nodes = [
        tree.level_node + root for tree, root in zip(trees, starts_of(sizes), strict=True)
    ]
    packed = {
        "sizes": narrow(sizes),
        "depth_first": np.array([tree.depth_first for tree in trees], bool),
        "step": narrow(step),
        "missing_left": np.packbits(joined("missing_left")),
        "level_node": narrow(np.concatenate(level_nodes)),
        "level": narrow(joined("level")),
        **_without_zeros("impurity", joined("impurity")),
        **_pack_values(trees, step == 0),
    }
    # Left children are at least two apart, so half their number is a place for each split.
    for name in ("feature", "threshold"):
        per_node = joined(name)
        per_split = np.zeros((len(step) + 1) // 2, per_node.dtype)
        per_split[left >> 1] = per_node[nodes]
        packed[name] = narrow(per_split)
    for name in ("n_samples", "weight"):
        per_node = joined(name)
        with np.errstate(over="ignore"):
            adds_up = _same_bits(per_node[left] + per_node[left + 1], per_node[nodes])
        packed[name] = narrow(per_node[step == 0] if adds_up else per_node)
    return packed


def _pack_values(trees: Sequence[Tree], is_leaf: Array) -> Packed:
    """Keep the distinct rows of the leaves in a table, unless the values are of no such kind."""
    width = trees[0].value.shape[1]
    if width > 1 and (counts := _leaf_counts(trees)) is not None:
        table, row = _distinct_rows(counts, is_leaf)
        return {"row": row, "total": narrow(table[:, -1]), **_without_zeros("table", table[:, :-1])}
    value = np.concatenate([tree.value for tree in trees])
    if width == 1 or np.count_nonzero(value) > (1 - _WORTH_A_TABLE) * value.size:
        return {"value": narrow(value)}
    table, row = _distinct_rows(value[is_leaf], is_leaf)
    return {"row": row, **_without_zeros("table", table), **_without_zeros("rest", value[~is_leaf])}


def _leaf_counts(trees: Sequence[Tree]) -> Array | None:
    """Return each leaf's class counts and weight, if all values of all nodes follow from those."""
    found = []
    for tree in trees:
        weight = tree.weight[:, None]
        with np.errstate(all="ignore"):
            counts = narrow(np.hstack([np.rint(tree.value * weight), weight]))
            if counts.dtype.kind != "u":
                return None
            exact, (nodes, left) = counts.astype(np.float64), tree.branches()
            adds_up = _same_bits(exact[left] + exact[left + 1], exact[nodes])
            if not adds_up or not _same_bits(exact[:, :-1] / weight, tree.value):
                return None
        found.append(counts[tree.is_leaf])
    return np.concatenate(found)


def _distinct_rows(at_leaves: Array, is_leaf: Array) -> tuple[Array, Array]:
    """Return the distinct rows, and for each node the number of its row (0 at branches)."""
    at_leaves = np.ascontiguousarray(at_leaves)
    as_bytes = at_leaves.view(f"V{at_leaves[0].nbytes}").ravel().tolist()
    numbers: dict[bytes, int] = dict.fromkeys(as_bytes, 0)  # hashing is far quicker than sorting
    numbers = dict(zip(numbers, range(len(numbers)), strict=True))
    row = np.zeros(len(is_leaf), narrowest(len(numbers) - 1))
    row[is_leaf] = np.fromiter(map(numbers.__getitem__, as_bytes), row.dtype)
    return np.frombuffer(b"".join(numbers), at_leaves.dtype).reshape(len(numbers), -1), row


class Store:
    """Packed trees. Each field of `Tree` is expanded, for all of them, when it is first read."""

    def __init__(self, arrays: Packed, width: int) -> None:
        self.is_mapped = isinstance(arrays["step"], np.memmap)
        self.arrays = {name: np.asarray(array) for name, array in arrays.items()}
        self.width = width
        self.sizes = self.arrays["sizes"].astype(np.intp)
        self.roots = starts_of(self.sizes)
        self.n_nodes = len(self.arrays["step"])

    def trees(self) -> list[Tree]:
        """Return the trees, without expanding anything."""
        trees: list[Tree] = []
        for number, depth_first in enumerate(self.arrays["depth_first"].tolist()):
            tree = object.__new__(StoredTree)
            tree.store, tree.number, tree.depth_first = self, number, depth_first
            trees.append(tree)
        return trees

    def field(self, name: str, number: int) -> Array:
        """Return one array of one tree."""
        start, stop = self.roots[number], self.roots[number] + self.sizes[number]
        if not name.startswith("level"):
            return read_only(getattr(self, name)[start:stop])
        listed = slice(*self.level_node.searchsorted([start, stop]))
        found = self.arrays["level"][listed] if name == "level" else self.level_node[listed] - start
        return read_only(found.astype(np.int32))

    @cached_property
    def step(self) -> Array:
        return self.arrays["step"].astype(np.int32)

    @cached_property
    def feature(self) -> Array:
        return self._from_splits("feature", np.int32(0))

    @cached_property
    def threshold(self) -> Array:
        return self._from_splits("threshold", np.float64(np.inf))

    @cached_property
    def missing_left(self) -> Array:
        return np.unpackbits(self.arrays["missing_left"], count=self.n_nodes).view(bool)

    @cached_property
    def level_node(self) -> Array:
        return self.arrays["level_node"].astype(np.intp)

    @cached_property
    def n_samples(self) -> Array:
        return self._summed(self.arrays["n_samples"], np.int32)

    @cached_property
    def weight(self) -> Array:
        return self._summed(self.arrays["weight"], np.float64)

    @cached_property
    def impurity(self) -> Array:
        return self._with_zeros("impurity", self.n_nodes)

    @cached_property
    def value(self) -> Array:
        if "value" in self.arrays:
            return self.arrays["value"].astype(np.float64, copy=False)
        is_leaf = self.step == 0
        if "total" in self.arrays:
            counts = self._summed(self._table()[self.arrays["row"][is_leaf]], np.float64)
            counts /= self.weight[:, None]
            return counts
        value = self._table()[self.arrays["row"]]
        rest = self._with_zeros("rest", int(np.count_nonzero(~is_leaf)) * self.width)
        value[~is_leaf] = rest.reshape(-1, self.width)
        return value

    def leaf_table(self) -> Array:
        """Return the distinct values of leaves, which the array `row` points into."""
        table = self._table()
        return table / self.arrays["total"][:, None] if "total" in self.arrays else table

    def _table(self) -> Array:
        n_rows = int(self.arrays["row"].max()) + 1
        return self._with_zeros("table", n_rows * self.width).reshape(n_rows, self.width)

    def _with_zeros(self, name: str, size: int) -> Array:
        array = np.zeros(size)
        array[np.unpackbits(self.arrays[f"{name}_mask"], count=size).view(bool)] = self.arrays[name]
        return array

    def _from_splits(self, name: str, at_leaves: np.generic) -> Array:
        nodes, left = _branches(self.step)
        per_node = np.full(self.n_nodes, at_leaves)
        per_node[nodes] = self.arrays[name][left >> 1]
        return per_node

    def _summed(self, stored: Array, dtype: type) -> Array:
        """Return an array of all nodes, adding up the branches if only the leaves are given."""
        if len(stored) == self.n_nodes:
            return stored.astype(dtype, copy=False)
        per_node: Array = np.empty((self.n_nodes, *stored.shape[1:]), dtype)
        per_node[self.step == 0] = stored
        for layer in reversed(layers(self.step, self.roots)):
            nodes = layer[self.step[layer] > 0]
            left = nodes + self.step[nodes]
            per_node[nodes] = per_node[left] + per_node[left + 1]
        return per_node


class StoredTree(Tree):
    """A tree of a `Store`, whose slots fill as they are read."""

    __slots__ = ("store", "number")
    store: Store
    number: int

    def __getattr__(self, name: str) -> Any:
        if name not in FIELDS:
            raise AttributeError(name)
        setattr(self, name, array := self.store.field(name, self.number))
        return array

    def __setstate__(self, state: dict[str, Any]) -> None:
        tree = Tree(**state)
        self.store, self.number = Store(pack([tree]), tree.n_values), 0
        self.depth_first = tree.depth_first

    @property
    def n_nodes(self) -> int:
        return int(self.store.sizes[self.number])

    @property
    def n_values(self) -> int:
        return self.store.width


def store_of(trees: Sequence[Tree]) -> Store | None:
    """Return the store whose first trees these are, if there is one."""
    store = getattr(trees[0], "store", None)
    is_stored = store is not None and all(
        isinstance(tree, StoredTree) and tree.store is store and tree.number == number
        for number, tree in enumerate(trees)
    )
    return store if is_stored else None
