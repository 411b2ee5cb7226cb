"""Members from other libraries, which skops saves."""

import io
import json
import zipfile
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from skensemble.persistence._archive import array_header, open_zip, read_member
from skensemble.persistence._budget import Budget

_INSTALL = "pip install skops"
# What these modules define only holds data and computes with it. scikit-learn's calibrators and
# searches keep such helpers, which skops does not list, and which users cannot be expected to name.
_TRUSTED_MODULES = (
    "sklearn.calibration",
    "sklearn.metrics._classification",
    "sklearn.metrics._ranking",
    "sklearn.metrics._regression",
    "sklearn.metrics._scorer",
    "sklearn.model_selection._split",
    "sklearn.utils._metadata_requests",
)
_TRUSTED_NAMES = {
    "numpy.dtype",
    "sklearn.impute._iterative._ImputerTriplet",
    "sklearn.utils._bunch.Bunch",
}


class ForeignError(ValueError):
    """A sound file holds members that cannot, or may not, be loaded here."""


def _names(objects: list[Any]) -> str:
    named = [each if hasattr(each, "__qualname__") else type(each) for each in objects]
    return ", ".join(sorted({f"{each.__module__}.{each.__qualname__}" for each in named}))


def dump_foreign(objects: list[Any]) -> bytes:
    """A skops file of the objects, or a TypeError that names those it cannot hold."""
    try:
        import skops.io
    except ImportError:
        raise TypeError(
            f"The model holds {_names(objects)}, which only skops can save: {_INSTALL}."
        ) from None

    def dumped(some: list[Any]) -> bytes | None:
        # skops writes some things that it cannot read, such as a lambda. Now is the time to know.
        try:
            data = skops.io.dumps(some)
            skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
        except Exception:
            return None
        return data

    if (data := dumped(objects)) is None:
        refused = [each for each in objects if dumped([each]) is None] or objects
        raise TypeError(
            f"The model holds {_names(refused)}, which cannot be saved without pickle. Replace or "
            "remove it, or use joblib.dump."
        )
    return data


def _check_sizes(archive: zipfile.ZipFile, budget: Budget) -> None:
    """Allow for what skops will read, since it believes the sizes that a file states."""
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("Its members from other libraries are compressed.")
    budget.take_json(schema := archive.read("schema.json"))
    seen = set()

    def visit(node: dict[str, Any]) -> None:
        if "__loader__" in node and "file" in node:
            # skops reads a file once for each object that names it.
            key = node.get("__id__") or object(), node["file"]
            if key not in seen:
                seen.add(key)
                budget.take(2 * len(content := archive.read(node["file"])))
                if node["__loader__"] != "BytesNode":
                    _check_arrays(node["file"], content, budget)

    json.loads(schema, object_hook=visit)


def _check_arrays(name: str, content: bytes, budget: Budget) -> None:
    """Check an `.npy`, or the `.npz` of a sparse matrix."""
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        array_header(name, content)
    elif content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as arrays:
            for member in arrays.infolist():
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError(f"{name} is compressed with another method than deflate.")
                budget.take(2 * member.file_size)
                array_header(name, read_member(arrays, member))


def load_foreign(data: bytes, trusted: Sequence[str], max_bytes: int, budget: Budget) -> list[Any]:
    """The objects of a skops file, if skops or the caller trusts all their types."""
    try:
        import skops.io
    except ImportError:
        raise ForeignError(f"It has members that only skops can load: {_INSTALL}.") from None
    with open_zip(io.BytesIO(data), max_bytes) as archive:
        _check_sizes(archive, budget)
    needed = skops.io.get_untrusted_types(data=data)
    if unknown := [name for name in needed if name not in trusted and not _is_helper(name)]:
        raise ForeignError(
            f"It holds types that are not trusted: {unknown}. If you trust them and the file, "
            "pass that list as trusted."
        )
    return list(skops.io.loads(data, trusted=needed))


def _is_helper(name: str) -> bool:
    module, _, member = name.rpartition(".")
    if module not in _TRUSTED_MODULES:
        return name in _TRUSTED_NAMES
    # A name that the module has only imported may be anything.
    return getattr(getattr(import_module(module), member, None), "__module__", None) == module
