"""Cut Dask collections into partitions that hold the same rows of X and y."""

from typing import Any

import numpy as np
from dask import compute, is_dask_collection


def pair_partitions(X: Any, y: Any) -> list[tuple[Any, Any]]:
    """The delayed partitions of X, each with the same rows of y."""
    for name, data, n_axes in (("X", X, (2,)), ("y", y, (1, 2))):
        if not is_dask_collection(data) or not hasattr(data, "ndim"):
            raise TypeError(f"{name} must be a Dask array or frame, got {type(data).__name__}.")
        if data.ndim not in n_axes:
            raise ValueError(f"{name} cannot have {data.ndim} dimensions.")
    X, y = (
        each.rechunk({1: -1}) if _is_array(each) and each.ndim == 2 else each for each in (X, y)
    )
    is_known = [_is_array(each) and not np.isnan(each.shape[0]) for each in (X, y)]
    if any(is_known):
        # An array whose lengths are known can be cut to fit the other.
        lengths = _lengths(X if is_known[1] else y)
        if sum(lengths) != (y if is_known[1] else X).shape[0]:
            raise ValueError("X and y have inconsistent numbers of samples.")
        X, y = (X, y.rechunk({0: lengths})) if is_known[1] else (X.rechunk({0: lengths}), y)
    parts = [_partitions(X), _partitions(y)]
    if len(parts[0]) != len(parts[1]):
        raise ValueError(
            f"X has {len(parts[0])} partitions and y has {len(parts[1])}. Partition them alike."
        )
    return list(zip(*parts, strict=True))


def _is_array(data: Any) -> bool:
    return hasattr(data, "chunks") and hasattr(type(data), "rechunk")


def _partitions(data: Any) -> list[Any]:
    return list(data.to_delayed().ravel() if _is_array(data) else data.to_delayed())


def _lengths(data: Any) -> tuple[int, ...]:
    if _is_array(data) and not np.isnan(data.shape[0]):
        return data.chunks[0]
    return compute(*(part.shape[0] for part in _partitions(data)))
