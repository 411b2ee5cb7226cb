"""Bring weights into the forms that the criteria sum: small counts, or reals near one."""

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather

_LARGEST_COUNT = 255


def as_counts(weight: Array) -> tuple[Array, float] | None:
    """Return positive weights as small multiples of a unit, and that unit, if they are such."""
    most = float(weight.max())
    is_whole = weight.dtype.kind in "biu" and most <= _LARGEST_COUNT
    unit = 1.0 if is_whole else float(weight.min())
    if most / _LARGEST_COUNT > unit or len(weight) * (most / unit) >= 2**31:
        return None
    if is_whole:
        return weight.astype(np.intp, copy=False), unit
    multiples = weight / unit
    counts = np.rint(multiples)
    return (counts.astype(np.intp), unit) if np.abs(multiples - counts).max() < 1e-13 else None


def weighted_rows(weight: Array | None, n_rows: int) -> tuple[Array, Array, float]:
    """Return the rows that have weight, their weights, and the unit of those."""
    if weight is None:
        return np.arange(n_rows), np.ones(n_rows, np.intp), 1.0
    rows = flatnonzero(weight > 0)
    weight = gather(weight, rows)
    counted = as_counts(weight)
    if counted is not None:
        return rows, *counted
    unit = 2.0 ** (int(np.frexp(weight.max())[1]) - 1)
    return rows, np.maximum(weight / unit, 2.0**-500, dtype=np.float64), unit
