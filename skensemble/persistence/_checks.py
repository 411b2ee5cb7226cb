"""What a model from a file must satisfy, so that using it ends and stays within its arrays."""

import math
from collections import Counter
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from skensemble._engine import Model, TreeEnsemble
from skensemble._engine.core.segments import owners
from skensemble._engine.core.tree import FIELDS, Tree
from skensemble._engine.storage import Store
from skensemble._estimator.base import FITTED_ATTRIBUTES
from skensemble._estimator.outputs import as_list
from skensemble._input.schema import Schema
from skensemble._state import Decoder, State
from skensemble.persistence._budget import Budget

_INDICES = ("sizes", "step", "feature", "n_samples", "level_node", "level", "row")
_NODE_FIELDS = [name for name in FIELDS if not name.startswith(("level", "depth", "value"))]
_NODE_BYTES = 37  # of an expanded node, without its values
_TREE_BYTES = 2000  # of the Python objects of one tree
_OBJECT_BYTES = 6000  # of a blank estimator, a random generator or a metadata request
_INTEGER_BYTES = 32  # of each item of a range, if anything lists them
_KINDS = {"number", "date", "duration", "text", "empty"}


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


class CheckingDecoder(Decoder):
    """Decodes a state that anyone may have written."""

    def __init__(
        self,
        document: str,
        arrays: list[np.ndarray],
        foreign: list[Any],
        max_bytes: int,
        budget: Budget,
    ) -> None:
        super().__init__(State(document, arrays, foreign))
        self._checked: dict[int, Model] = {}
        self._max_bytes, self._spent = max_bytes, 0
        self._budget, self._n_placed = budget, Counter[int]()

    def model(self) -> Any:
        """The estimator at the root of the state."""
        with np.errstate(all="ignore"):
            model = self.value(self.read_objects())
        _require(hasattr(model, "fit"), "It holds no estimator.")
        return model

    def value(self, encoded: Any) -> Any:
        value = super().value(encoded)
        if type(value) is range:
            self._budget.take(len(value) * (_INTEGER_BYTES - 8))  # the pointers are spent already
        return value

    def _object(self, entry: dict[str, Any]) -> Any:
        if "array" in entry and "table" in entry:
            looked_up = self._state.arrays[entry["table"][0]].itemsize
            self._budget.take(max(math.prod(entry["array"][2]), 0) * looked_up)
        if entry.keys() & {"class", "random_state", "requests"}:
            self._budget.take(_OBJECT_BYTES)
        if "requests" in entry:
            # An array in the place of a dict would be copied for each entry that names it.
            is_dict = ("dict" in each for _, each in entry["requests"]["dict"])
            _require(all(is_dict), "A request is not a dict.")
        return super()._object(entry)

    def _pooled(self, pool: int, start: int, shape: list[int]) -> np.ndarray:
        array = super()._pooled(pool, start, shape)
        # Places never overlap, so a few bytes cannot stand for many arrays.
        self._n_placed[pool] += array.size
        is_within = self._n_placed[pool] <= self._state.arrays[pool].size
        _require(is_within, "The sizes of its arrays add up to more than it holds.")
        return array

    def spend(self, n_bytes: int) -> None:
        self._reserve(n_bytes)
        self._budget.take(n_bytes)

    def _reserve(self, n_bytes: int) -> None:
        """Count memory that the model needs, be it only once it is used."""
        _require(type(n_bytes) is int and n_bytes >= 0, "A size is not a count.")
        self._spent += n_bytes
        limit = self._max_bytes
        _require(self._spent <= limit, f"The model is over the limit max_bytes={limit}.")

    def store(self, arrays: dict[str, np.ndarray], width: int) -> Store:
        for name, array in arrays.items():
            kinds = "u" if name in _INDICES else "b" if name == "depth_first" else "uf"
            is_plain = array.dtype.kind in kinds and array.ndim == (2 if name == "value" else 1)
            _require(is_plain, f"The trees' array {name!r} has the wrong type or shape.")
            _require(kinds != "u" or array.max(initial=0) < 2**31, f"{name!r} is out of range.")
        store = Store(arrays, width)
        _require(type(width) is int and width > 0, "Trees must have values.")
        self._reserve(store.n_nodes * 8 * width)
        self.spend(store.n_nodes * _NODE_BYTES + len(store.sizes) * _TREE_BYTES)
        _check_structure(store)
        _check_lengths(store)
        _check_values(store)
        return store

    def instance(self, kind: type, attributes: dict[str, Any]) -> Any:
        for name in attributes:
            # Data must not take the place of a method, nor plant an entry in a cache.
            shadowed = getattr(kind, name, None)
            is_reserved = name.startswith(("__", "_cache")) or hasattr(type(shadowed), "__get__")
            is_reserved &= name not in FITTED_ATTRIBUTES
            _require(not is_reserved, f"{kind.__name__} cannot have an attribute {name!r}.")
        instance = super().instance(kind, attributes)
        if kind is Schema:
            _check_schema(instance)
        model = attributes.get("model_", instance)  # A migration may have made it.
        if isinstance(model, Model) and id(model) not in self._checked:
            self._checked[id(model)] = _check_model(model)
        if {"schema_", "model_"} & attributes.keys():
            _check_fit(attributes)
        return instance


def _check_structure(store: Store) -> None:
    """Each node but a root has exactly one parent, in its own tree and before it."""
    sizes = store.sizes
    _require(
        len(sizes) and (sizes % 2 == 1).all() and sizes.sum() == store.n_nodes,
        "The sizes of the trees do not match their nodes.",
    )
    nodes = np.flatnonzero(store.step)
    left, tree = nodes + store.step[nodes], owners(sizes)[nodes]
    _require((left + 1 < (store.roots + sizes)[tree]).all(), "A child index is out of range.")
    expected = 2 * np.arange(store.n_nodes - len(sizes) >> 1) + owners(sizes >> 1) + 1
    _require(
        np.array_equal(np.sort(left), expected),
        "The child indices do not form trees: a node has no parent, or several.",
    )


def _check_lengths(store: Store) -> None:
    arrays, n_nodes = store.arrays, store.n_nodes
    n_leaves = (n_nodes + len(store.sizes)) // 2
    n_rows = int(arrays["row"].max()) + 1 if "row" in arrays else 0
    _require(n_rows <= n_leaves, "A leaf's row of values is out of range.")
    lengths = {
        "depth_first": [len(store.sizes)],
        "level": [len(arrays["level_node"])],
        "row": [n_nodes],
        "total": [n_rows],
        "table_mask": [(n_rows * store.width + 7) // 8],
        "rest_mask": [((n_nodes - n_leaves) * store.width + 7) // 8],
        **dict.fromkeys(["feature", "threshold"], [(n_nodes + 1) // 2]),
        **dict.fromkeys(["n_samples", "weight"], [n_leaves, n_nodes]),
        **dict.fromkeys(["missing_left", "impurity_mask"], [(n_nodes + 7) // 8]),
    }
    for name in lengths.keys() & arrays.keys():
        _require(len(arrays[name]) in lengths[name], f"The trees' {name!r} has the wrong length.")
    # Expanding now leaves nothing to fail at the first prediction.
    for name in _NODE_FIELDS:
        _require(
            getattr(store, name).shape == (n_nodes,), f"The trees' {name!r} has the wrong shape."
        )
    listed = store.level_node
    _require(
        (np.diff(listed) >= 0).all() and np.isnan(store.threshold[listed]).all(),
        "Levels are listed out of order, or at a node that is no category split.",
    )


def _check_values(store: Store) -> None:
    """Values stay packed until they are used: those of many classes dwarf their file."""
    arrays, fault = store.arrays, "The trees' values have the wrong shape."
    if "value" in arrays:
        _require(arrays["value"].shape == (store.n_nodes, store.width), fault)
        return
    n_rows = {"table": int(arrays["row"].max()) + 1}
    if "total" not in arrays:
        n_rows["rest"] = int(np.count_nonzero(store.step))
    for name, count in n_rows.items():
        mask, (n_bytes, n_bits) = arrays[f"{name}_mask"], divmod(count * store.width, 8)
        n_set = (
            np.bitwise_count(mask[:n_bytes]).sum() + np.unpackbits(mask[n_bytes:])[:n_bits].sum()
        )
        _require(n_set == len(arrays[name]), fault)


def _check_schema(schema: Schema) -> None:
    _require(type(schema.kinds) is tuple and set(schema.kinds) <= _KINDS, "Unknown column kind.")
    _require(len(schema.levels) == schema.n_features > 0, "The columns' levels are incomplete.")
    optional = [schema.names, schema.codes_unseen, schema.refuses_numbers]
    per_column = [schema.has_missing, *(each for each in optional if each is not None)]
    _require(
        all(each.shape == (schema.n_features,) for each in per_column)
        and all(levels is None or levels.ndim == 1 for levels in schema.levels),
        "The description of the columns is inconsistent.",
    )
    if schema.notations is not None:
        parts = (list(map(type, each)) for each in schema.notations if each is not None)
        _require(
            len(schema.notations) == schema.n_features and all(p == [str, str] for p in parts),
            "The notations do not match the columns.",
        )
    if schema.orders is not None:
        _require(
            len(schema.orders) == schema.n_features
            and all(order.ndim == 1 for order in schema.ordered.values()),
            "The orders of the levels do not match the columns.",
        )
    if schema.fragile is not None:
        _require(
            len(schema.fragile) == schema.n_features
            and all(each is None or each.shape[1:] == (2,) for each in schema.fragile),
            "The lists of frequent values do not match the columns.",
        )
    if schema.counts is not None:
        shapes = [None if levels is None else (len(levels) + 1,) for levels in schema.levels]
        _require(
            len(schema.counts) == len(shapes)
            and all(c is None or c.shape == s for c, s in zip(schema.counts, shapes, strict=True)),
            "The counts of the levels do not match the levels.",
        )


def _check_fit(attributes: dict[str, Any]) -> None:
    """The model goes with the estimator's columns, classes and members."""
    model = attributes["model_"]
    _require(isinstance(model, Model), "A fitted estimator lacks its model.")
    members = attributes.get("estimators_", [])
    members = members.ravel() if isinstance(members, np.ndarray) else members
    _require(all(hasattr(each, "fit") for each in members), "A member is not an estimator.")
    _check_columns(attributes.get("estimators_features_", ()), model.n_features)
    if not isinstance(model, TreeEnsemble):
        return
    schema = attributes["schema_"]
    _require(type(schema) is Schema, "A fitted model lacks the description of its columns.")
    widths = {attributes["n_features_in_"], schema.n_features, model.n_features}
    _require(len(widths) == 1, "n_features_in_ is inconsistent.")
    if model.n_classes is not None:
        n_classes = tuple(map(len, as_list(attributes["classes_"])))
        _require(model.n_classes == n_classes, "A tree does not have a value for each class.")
    if len(members):  # These take the place of the model's trees if they differ.
        trees = tuple(each.model_.trees[0] for each in members)
        features = attributes.get("estimators_features_")
        if trees != model.trees or features is not None:
            _check_model(replace(model, trees=trees, features=features and features[: len(trees)]))


def _check_model(model: Model) -> Model:
    """The trees split on columns that exist, and have a value for each class."""
    _check_columns(model.features or (), model.n_features)
    if isinstance(model, TreeEnsemble):
        widths = map(len, model.features) if model.features else repeat(model.n_features)
        for tree, width in zip(model.trees, widths, strict=model.features is not None):
            _require(isinstance(tree, Tree), "Something else stands in the place of a tree.")
            _require(tree.feature.max() < width, "A tree's feature is out of range.")
            has_values = model.n_classes is None or tree.n_values == sum(model.n_classes)
            _require(has_values, "A tree does not have a value for each class.")
    return model


def _check_columns(features: Any, n_features: int) -> None:
    for own in features:
        is_within = own.dtype.kind in "iu" and 0 <= own.min() <= own.max() < n_features
        _require(is_within, "A member's columns are out of range.")
