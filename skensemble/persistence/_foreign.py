"""Members from other libraries, which skops saves."""

import io
from collections.abc import Sequence
from typing import Any

from skensemble.persistence._archive import open_zip

_INSTALL = "pip install skops"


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


def load_foreign(data: bytes, trusted: Sequence[str], max_bytes: int) -> list[Any]:
    """The objects of a skops file, if skops or the caller trusts all their types."""
    try:
        import skops.io
    except ImportError:
        raise ForeignError(f"It has members that only skops can load: {_INSTALL}.") from None
    open_zip(io.BytesIO(data), max_bytes).close()
    if unknown := sorted(set(skops.io.get_untrusted_types(data=data)) - set(trusted)):
        raise ForeignError(
            f"It holds types that are not trusted: {unknown}. If you trust them and the file, "
            "pass that list as trusted."
        )
    return list(skops.io.loads(data, trusted=list(trusted)))
