"""Let fits on the same rows share what they make of them: the matrix, its ranks and its bins."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")
_MADE: ContextVar[dict[Any, Any] | None] = ContextVar("made", default=None)


@contextmanager
def reusing(made: dict[Any, Any]) -> Iterator[None]:
    """Within the block, `reused` keeps its results in `made`. No table may change meanwhile."""
    token = _MADE.set(made)
    try:
        yield
    finally:
        _MADE.reset(token)


def reused(make: Callable[..., Result], X: Any, *settings: Any, key: Any = None) -> Result:
    """Return `make(X, *settings)`, or its latest result if that was for this very X and settings.

    Only the latest is kept, so that memory stays near that of one fit. A `key` stands for a
    function that is made anew for each call.
    """
    if (made := _MADE.get()) is None:
        return make(X, *settings)
    key = key or make
    if key not in made or made[key][0] is not X or not all(map(_same, made[key][1], settings)):
        made.pop(key, None)
        made[key] = X, settings, make(X, *settings)
    result: Result = made[key][2]
    return result


def _same(one: Any, other: Any) -> bool:
    one, other = np.asarray(one), np.asarray(other)
    return one.dtype == other.dtype and np.array_equal(one, other)
