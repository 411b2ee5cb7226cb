"""Cut Dask collections into partitions that hold the same rows of each."""

from typing import Any

import numpy as np
from dask import compute, delayed, is_dask_collection
from dask.base import get_scheduler
from dask.utils import key_split
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_pandas_series

_N_AXES = {"X": (2,), "y": (1, 2), "sample_weight": (1,)}
# How Dask names the tasks that exchange the rows of frames.
_SHUFFLES = ("diskshuffle", "hashjoinp2p", "p2pshuffle", "taskshuffle")
_REMEDY = "Pass columns of one Dask frame as they are, or persist that frame first."


def align_partitions(X: Any, **others: Any) -> list[Any]:
    """For each partition of X, a delayed dict of it and the same rows of the other collections.

    The keys are "X" and the names of the `others` that are not None.
    """
    given = {"X": X} | {name: data for name, data in others.items() if data is not None}
    parts = {name: split_partitions(data, name) for name, data in given.items()}
    _check_shuffles_are_shared(parts)
    is_cut_alike = len({len(each) for each in parts.values()}) == 1
    if len(given) > 1 and (not is_cut_alike or any(map(_known_lengths, given.values()))):
        (lengths,) = compute(
            {
                name: _known_lengths(data) or [part.shape[0] for part in parts[name]]
                for name, data in given.items()
            }
        )
        for name in given:
            if sum(lengths[name]) != sum(lengths["X"]):
                raise ValueError(f"X and {name} have inconsistent numbers of samples.")
            parts[name] = _recut(parts[name], lengths[name], lengths["X"])
    return [
        delayed(_matched)(**dict(zip(parts, each, strict=True)))
        for each in zip(*parts.values(), strict=True)
    ]


def current_client() -> Any:
    """The client of the cluster that computes collections, or None."""
    return getattr(get_scheduler(), "__self__", None)


def check_collection(data: Any, name: str) -> None:
    if not is_dask_collection(data) or not hasattr(data, "ndim"):
        raise TypeError(f"{name} must be a Dask array or frame, got {type(data).__name__}.")
    if data.ndim not in _N_AXES[name]:
        raise ValueError(f"{name} cannot have {data.ndim} dimensions.")


def split_partitions(data: Any, name: str = "X") -> list[Any]:
    """The delayed partitions of a collection, each with all columns."""
    check_collection(data, name)
    # The optimizer would give each collection a shuffle and a division into partitions of its own.
    # As they were written, columns of one frame come from the same tasks.
    if not is_array(data):
        return list(data.to_delayed(optimize_graph=False))
    whole_rows = data.rechunk({1: -1}) if data.ndim == 2 else data
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def is_array(data: Any) -> bool:
    return hasattr(type(data), "rechunk")


def _known_lengths(data: Any) -> list[int] | None:
    return list(data.chunks[0]) if is_array(data) and not np.isnan(data.shape[0]) else None


def _check_shuffles_are_shared(parts: dict[str, list[Any]]) -> None:
    """Refuse collections that were optimized apart, as when each was turned into an array."""
    shuffles = {name: _shuffles(each[0]) for name, each in parts.items()}
    for name, own in shuffles.items():
        if own - shuffles["X"] and shuffles["X"] - own:
            raise ValueError(
                f"X and {name} are shuffled, sorted or merged separately, so their rows may come "
                f"in different orders. {_REMEDY}"
            )


def _shuffles(part: Any) -> set[str]:
    names = {key[0] for key in part.dask if isinstance(key, tuple)}
    return {name for name in names if key_split(name).startswith(_SHUFFLES)}


def _recut(parts: list[Any], lengths: list[int], wanted: list[int]) -> list[Any]:
    """The same rows in partitions of the `wanted` lengths."""
    if lengths == wanted:
        return parts
    ends = np.cumsum(lengths)
    cut = []
    for start, length in zip(np.cumsum(wanted) - wanted, wanted, strict=True):
        first = min(ends.searchsorted(start, "right"), len(parts) - 1)
        last = max(ends.searchsorted(start + length), first)
        offset = int(start - ends[first] + lengths[first])
        cut.append(delayed(_rows_of)(parts[first : last + 1], offset, offset + length))
    return cut


def _rows_of(parts: list[Any], start: int, stop: int) -> Any:
    if _has_index(parts[0]):
        return get_pandas().concat(parts).iloc[start:stop]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts))[start:stop]


def _has_index(part: Any) -> bool:
    return is_pandas_dataframe(part) or is_pandas_series(part)


def _matched(**parts: Any) -> dict[str, Any]:
    """The parts, unless it shows that they are not the same rows."""
    X = parts["X"]
    for name, part in parts.items():
        if part.shape[0] != X.shape[0]:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples in a partition: "
                f"{X.shape[0]} and {part.shape[0]}. {_REMEDY}"
            )
        is_other_index = _has_index(X) and _has_index(part) and not X.index.equals(part.index)
        if is_other_index and X.index.isin(part.index).all():
            raise ValueError(f"X and {name} have the same index in different orders. {_REMEDY}")
    return parts
