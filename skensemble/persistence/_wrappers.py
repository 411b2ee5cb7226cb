"""Our models inside other libraries' objects, such as a calibrator or a search.

skops saves the wrapper with a small dict in the place of each model, which refers to the model's
entry in our document. So the model keeps our format, whatever holds it.
"""

import copy
import io
import pickle
from collections.abc import Callable
from inspect import isroutine
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from skensemble._state.registry import name_of

_REFERENCE = "skensemble reference"


class _Stripper(pickle.Pickler):
    """Pickles a wrapper without the objects of our own classes in it."""

    def __init__(self, stream: io.BytesIO, wrapper: Any) -> None:
        super().__init__(stream)
        self._wrapper, self.ours = wrapper, list[Any]()

    def persistent_id(self, obj: Any) -> int | None:
        is_ours = type(obj).__module__.startswith("skensemble.") and name_of(type(obj))
        if not is_ours or obj is self._wrapper:
            return None
        self.ours.append(obj)
        return len(self.ours) - 1

    def reducer_override(self, obj: Any) -> Any:
        # A metadata request refers back to its estimator, and skops cannot save a cycle.
        if not isinstance(obj, MetadataRequest) or isinstance(obj.owner, str):
            return NotImplemented
        named = copy.deepcopy(obj, {id(obj.owner): type(obj.owner).__name__})
        return named.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def with_references(wrapper: Any, encode: Callable[[Any], Any]) -> Any:
    """Return a copy of a foreign object, with `encode(model)` in place of each of our models."""
    stream = io.BytesIO()
    stripper = _Stripper(stream, wrapper)
    try:
        stripper.dump(wrapper)
    except (pickle.PicklingError, AttributeError, TypeError):
        return wrapper  # skops will refuse it too, and that error names it.

    class Reader(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return {_REFERENCE: encode(stripper.ours[position])}

    def count(reference: Any) -> Any:
        found.append(reference)
        return {_REFERENCE: reference}

    found: list[Any] = []
    stripped = resolve_references(Reader(io.BytesIO(stream.getvalue())).load(), count, {})
    if len(found) < len(stripper.ours):
        kind = type(wrapper)
        raise TypeError(
            f"The model holds {kind.__module__}.{kind.__qualname__}, which keeps one of our "
            "estimators where it could not be put back. Use joblib.dump."
        )
    return stripped


def resolve_references(value: Any, decode: Callable[[Any], Any], seen: dict[int, Any]) -> Any:
    """Put `decode(reference)` in the place of each reference within a value, and return it."""
    if type(value) is dict and value.keys() == {_REFERENCE}:
        return decode(value[_REFERENCE])
    if id(value) in seen:
        return seen[id(value)][1]
    seen[id(value)] = value, value  # Holding the value keeps its id from being used again.
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
        items = [resolve_references(each, decode, seen) for each in value]
        seen[id(value)] = value, tuple.__new__(type(value), items)
    elif isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            value[key] = resolve_references(value[key], decode, seen)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        cells = np.asarray(value)  # Writing to a masked array would lift its mask.
        for index in np.ndindex(cells.shape):
            cells[index] = resolve_references(cells[index], decode, seen)
    elif type(attributes := getattr(value, "__dict__", None)) is dict and not isroutine(value):
        resolve_references(attributes, decode, seen)
    return seen[id(value)][1]
