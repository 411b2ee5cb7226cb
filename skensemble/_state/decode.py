"""From a saved state to its model. Nothing that the state names is called."""

import json
import math
import re
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from skensemble._engine.core.tree import Tree
from skensemble._engine.storage import Store
from skensemble._state.encode import PLAIN_KINDS
from skensemble._state.migrations import migrated
from skensemble._state.registry import VERSION, State, blank, find_class

_DTYPE = re.compile(rf"[<>|][{PLAIN_KINDS}]\d+(\[\w+\])?")
_SEQUENCES = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MT19937_WORDS = 624
_POINTER_BYTES = 8
_DISTRIBUTION_BYTES = 2**15  # SciPy gives each one its own documentation.


class NewerStateError(ValueError):
    """The state is of a version that this one does not know."""


def read_document(text: str) -> dict[str, Any]:
    """Parse a document, and refuse it if it is too new."""
    document = json.loads(text)
    if type(version := document["version"]) is not int or version < 1:
        raise ValueError(f"{version!r} is not a format version.")
    if version > VERSION:
        raise NewerStateError(
            f"The model was saved in format version {version} by a newer skensemble. This one "
            f"reads up to version {VERSION}: upgrade it."
        )
    return document


class Decoder:
    """Rebuilds the values of a state. It trusts them: model files get a subclass that checks."""

    def __init__(self, state: State) -> None:
        self._document, self._state = read_document(state.document), state
        self._objects: list[Any] = []
        self._saved: dict[int, tuple[str, dict[str, Any]]] = {}
        self._trees: list[list[Tree]] = []

    def read_objects(self) -> Any:
        """Build the trees and the objects, and return the JSON of the root."""
        for entry in self._document["packs"]:
            arrays = {name: self._pooled(*place) for name, place in entry["arrays"].items()}
            self._trees.append(self.store(arrays, entry["width"]).trees())
        # An object can refer only to earlier ones, so there are no cycles.
        for entry in self._document["objects"]:
            self._objects.append(self._object(entry))
        return self._document["root"]

    def attributes(self, encoded: dict[str, Any]) -> dict[str, Any]:
        """Decode the values of a dict whose keys are names."""
        return {name: self.value(value) for name, value in encoded.items()}

    def migrated(self, name: str, attributes: dict[str, Any]) -> dict[str, Any]:
        """The attributes of an instance of the named class, as today's version has them."""
        return migrated(name, attributes, self._document["version"])

    def value(self, encoded: Any) -> Any:
        """The inverse of `Encoder.value`."""
        if type(encoded) is list:
            return list(map(self.value, encoded))
        if type(encoded) is not dict:
            return encoded
        ((kind, content),) = encoded.items()
        match kind:
            case "object":
                return _at(self._objects, content)
            case "tree":
                return _at(_at(self._trees, content[0]), content[1])
            case "foreign":
                return _at(self._state.foreign, content)
            case "scalar":
                return self._pooled(*content).reshape(())[()]
            case "float":
                return float(content)
            case "tuple" | "set" | "frozenset":
                return _SEQUENCES[kind](self.value(list(content)))
            case "repeat" if content[0] is None or type(content[0]) is str:
                self.spend(content[1] * _POINTER_BYTES)
                return (content[0],) * content[1]
            case "dict":
                return dict(self.value(list(content)))
            case "bunch":
                return Bunch(**dict(self.value(list(content))))
            case "range":
                self.spend(len(range(*content)) * _POINTER_BYTES)
                return range(*content)
            case "bytes":
                return bytes.fromhex(content)
            case "distribution":
                name, args, keywords = self.value(list(content))
                if isinstance(
                    family := getattr(stats, name), stats.rv_continuous | stats.rv_discrete
                ):
                    self.spend(_DISTRIBUTION_BYTES)
                    return family(*args, **keywords)
        raise ValueError(f"{kind!r} is not a kind of value.")

    def spend(self, n_bytes: int) -> None:
        """Called before memory is taken in an amount that the document states."""

    def store(self, arrays: dict[str, np.ndarray], width: int) -> Store:
        """The trees of one pack."""
        return Store(arrays, width)

    def instance(self, kind: type, attributes: dict[str, Any]) -> Any:
        """An instance of a registered class."""
        if is_dataclass(kind) and not issubclass(kind, BaseEstimator):
            return kind(**attributes)
        instance = blank(kind)
        vars(instance).update(attributes)
        return instance

    def _object(self, entry: dict[str, Any]) -> Any:
        if "array" in entry:
            if not _DTYPE.fullmatch(entry["dtype"]):
                raise ValueError(f"{entry['dtype']!r} is not a plain dtype.")
            stored, dtype = self._pooled(*entry["array"]), np.dtype(entry["dtype"])
            self.spend(stored.size * dtype.itemsize)
            if "table" in entry:
                stored = self._pooled(*entry["table"]).ravel().take(np.asarray(stored))
            # Users may edit attributes such as `estimator_weights_`, so only mapped ones are views.
            array = np.asarray(stored).astype(dtype, copy=not isinstance(stored, np.memmap))
            return array.T if entry["order"] == "F" else array
        if "cells" in entry:
            return np.fromiter(map(self.value, entry["cells"]), object).reshape(entry["shape"])
        if "random_state" in entry:
            return _random_state(*self.value(entry["random_state"]))
        if "requests" in entry:
            requests = self.value(entry["requests"])
            return _metadata_request(entry["owner"], requests, entry.get("explicit"))
        name, model = self._saved[entry["like"]] if "like" in entry else (entry["class"], {})
        self.spend(len(model) * 16 * _POINTER_BYTES)
        attributes = model | self.attributes(entry["attributes"])
        self._saved[len(self._objects)] = (name, attributes)
        return self.instance(find_class(name), self.migrated(name, attributes))

    def _pooled(self, pool: int, start: int, shape: list[int]) -> np.ndarray:
        if min([start, *shape]) < 0:
            raise ValueError("An array has a negative position or size.")
        return _at(self._state.arrays, pool)[start : start + math.prod(shape)].reshape(shape)


def _at(items: list[Any], position: int) -> Any:
    if not 0 <= position < len(items):
        raise ValueError(f"The reference {position} is out of range.")
    return items[position]


def _random_state(
    key: np.ndarray, position: int, has_gauss: int, gauss: float
) -> np.random.RandomState:
    # NumPy would read outside the key, or draw zeros for ever.
    if key.shape != (_MT19937_WORDS,) or not 0 <= position <= _MT19937_WORDS or not key[1:].any():
        raise ValueError("The state of a random generator is invalid.")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", key, position, has_gauss, gauss))
    return generator


def _metadata_request(
    owner: str, requests: dict[str, dict[str, Any]], explicit: dict[str, list[str]] | None
) -> MetadataRequest:
    request = MetadataRequest(owner=owner)
    # The methods that can take metadata depend on scikit-learn's version.
    for method in requests.keys() & vars(request).keys():
        own = vars(request)[method]
        own.requests.update(requests[method])
        for name, alias in requests[method].items():
            # Only what is added this way holds against a default request. Earlier states do not
            # say what the user set, but a request that is not None hardly has another source.
            if alias is not None if explicit is None else name in explicit.get(method, ()):
                own.add_request(param=name, alias=alias)
    return request
