"""From a model to its saved state."""

import json
import math
from collections import defaultdict
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from skensemble._compat import explicit_requests
from skensemble._engine.core.tree import Tree
from skensemble._engine.storage import narrow, pack
from skensemble._state.registry import VERSION, State, name_of

PLAIN_KINDS = "biufcmMSU"
_SEQUENCES: dict[type, str] = {tuple: "tuple", set: "set", frozenset: "frozenset"}
_MAPPINGS: dict[type, str] = {dict: "dict", Bunch: "bunch"}
_MIN_REPEATS = 4
_MIN_CODED, _MAX_CODES = 1024, 256


def _is_repetition(items: tuple[Any, ...]) -> bool:
    """True of the kinds and the levels of most schemas, which bagging has one of a member."""
    types = set(map(type, items))
    return len(items) >= _MIN_REPEATS and types <= {str, type(None)} and len(set(items)) == 1


class Encoder:
    """Turns values into JSON, and collects the objects, trees and arrays that it refers to."""

    def __init__(self) -> None:
        self._objects: list[dict[str, Any]] = []
        self._foreign: list[Any] = []
        self._pools: dict[np.dtype[Any], list[np.ndarray]] = {}
        self._pool_sizes: dict[np.dtype[Any], int] = defaultdict(int)
        # Each ensemble's trees are packed together: (the ensemble, values a node) -> number, trees.
        self._packs: dict[tuple[int, int], tuple[int, list[Tree]]] = {}
        self._ensemble = 0
        # By id. The object is kept too, so that its id is not used again.
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._latest: dict[str, tuple[int, dict[str, Any]]] = {}

    def finish(self, root: Any) -> State:
        """The state of everything encoded so far, in which `root` is the model."""
        packs = [
            {
                "width": width,
                "arrays": {name: self._pooled(array) for name, array in pack(trees).items()},
            }
            for (_, width), (_, trees) in self._packs.items()
        ]
        document = {"version": VERSION, "root": root, "objects": self._objects, "packs": packs}
        arrays = [np.concatenate(parts) for parts in self._pools.values()]
        return State(json.dumps(document, separators=(",", ":")), arrays, self._foreign)

    def attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Encode the values of a dict whose keys are names."""
        # Sorted, so that equal models have equal states, which `joblib.hash` goes by.
        return {name: self.value(attributes[name]) for name in sorted(attributes)}

    def value(self, value: Any) -> Any:
        """JSON for one value: itself, a list, or an object whose one key tells its kind."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return list(map(self.value, value))
        if kind is tuple and _is_repetition(value):
            return {"repeat": [value[0], len(value)]}
        if kind in _SEQUENCES:
            items = value if kind is tuple else sorted(value, key=repr)
            return {_SEQUENCES[kind]: list(map(self.value, items))}
        if kind in _MAPPINGS:
            return {_MAPPINGS[kind]: [list(map(self.value, item)) for item in value.items()]}
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        if kind is bytes:
            return {"bytes": value.hex()}
        if isinstance(value, np.generic) and value.dtype.kind in PLAIN_KINDS:
            return {"scalar": self._pooled(np.asarray(value))}
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, None)
            self._seen[id(value)] = (value, self._shared(value))
        # Only pickle can close a cycle, so an object that holds itself is left to it.
        return self._seen[id(value)][1] or self._left_out(value)

    def state_of(self, instance: Any) -> dict[str, Any]:
        """The attributes to save of an instance of a registered class."""
        if is_dataclass(instance) and not isinstance(instance, BaseEstimator):
            return {field.name: getattr(instance, field.name) for field in fields(instance)}
        return {k: v for k, v in instance.__getstate__().items() if k != "_sklearn_version"}

    def _shared(self, value: Any) -> dict[str, Any]:
        """A reference to something whose identity is kept."""
        kind = type(value)
        if isinstance(value, Tree):
            key = (self._ensemble, value.n_values)
            number, trees = self._packs.setdefault(key, (len(self._packs), []))
            trees.append(value)
            return {"tree": [number, len(trees) - 1]}
        if kind in (np.ndarray, np.memmap) and value.dtype.kind in PLAIN_KINDS:
            return self._add(self._array(value))
        if kind is np.ndarray and value.dtype == object:
            return self._add({"cells": list(map(self.value, value.flat)), "shape": value.shape})
        if kind is np.random.RandomState and "key" in value.get_state(legacy=False)["state"]:
            return self._add({"random_state": self.value(list(value.get_state()[1:]))})
        if kind is MetadataRequest:
            return self._add(self._requests(value))
        name = name_of(kind)
        return self._left_out(value) if name is None else self._instance(name, value)

    def _requests(self, request: MetadataRequest) -> dict[str, Any]:
        methods = {name: each for name, each in vars(request).items() if hasattr(each, "requests")}
        explicit = {name: sorted(explicit_requests(each)) for name, each in methods.items()}
        owner = request.owner
        return {
            "requests": self.value({name: each.requests for name, each in methods.items()}),
            "explicit": {name: names for name, names in explicit.items() if names},
            "owner": owner if isinstance(owner, str) else type(owner).__name__,
        }

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        order = "F" if array.flags.fnc else "C"
        entry: dict[str, Any] = {"dtype": array.dtype.str, "order": order}
        stored = narrow(array.T if order == "F" else array)
        # Class weights give each training row one of a few numbers. They are told apart by bits.
        if stored.dtype == np.float64 and stored.size > _MIN_CODED:
            bits = stored.view(np.uint64)
            is_promising = len(np.unique(bits.flat[:_MIN_CODED])) <= _MAX_CODES
            if is_promising and len(table := np.unique(bits)) <= _MAX_CODES:
                codes = table.searchsorted(bits).astype(np.uint8)
                coded = {"array": self._pooled(codes), "table": self._pooled(table.view(float))}
                return entry | coded
        return entry | {"array": self._pooled(stored)}

    def _instance(self, name: str, instance: Any) -> dict[str, Any]:
        attributes = self.state_of(instance)
        number, model = self._latest.get(name, (0, None))
        outer = self._ensemble
        if isinstance(instance, BaseEstimator) and not hasattr(type(instance), "tree_"):
            self._ensemble = id(instance)
        # Members differ in their tree and their seed, so the rest is written once.
        if model is not None and model.keys() == attributes.keys():
            changes = {key: value for key, value in attributes.items() if value is not model[key]}
            entry = {"like": number, "attributes": self.attributes(changes)}
        else:
            entry = {"class": name, "attributes": self.attributes(attributes)}
        self._ensemble = outer
        self._latest[name] = (len(self._objects), attributes)
        return self._add(entry)

    def _add(self, entry: dict[str, Any]) -> dict[str, Any]:
        self._objects.append(entry)
        return {"object": len(self._objects) - 1}

    def _left_out(self, value: Any) -> dict[str, Any]:
        self._foreign.append(value)
        return {"foreign": len(self._foreign) - 1}

    def _pooled(self, array: np.ndarray) -> list[Any]:
        """Append to the one flat array of this dtype: mapping costs a file descriptor an array."""
        self._pools.setdefault(array.dtype, []).append(np.asarray(array).ravel())
        start = self._pool_sizes[array.dtype]
        self._pool_sizes[array.dtype] += array.size
        return [list(self._pools).index(array.dtype), start, array.shape]
