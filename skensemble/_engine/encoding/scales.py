"""Turn ranks back into values, and pairs of values into thresholds."""

from dataclasses import dataclass

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, starts_of


@dataclass(eq=False)
class Scales:
    """The distinct values of all columns, which turn codes back into thresholds."""

    values: Array  # each column's values in order, then a NaN that stands for missing
    first: Array  # (columns,) where each column begins in `values`
    missing_code: Array  # (columns,) also the number of distinct values
    resolution: Array  # (columns,) the smallest gap between two values

    @classmethod
    def of(cls, values: Array) -> "Scales":
        ends = flatnonzero(np.isnan(values))
        first = np.concatenate([[0], ends[:-1] + 1])
        with np.errstate(over="ignore"):
            gaps = np.diff(values, append=np.nan)
        return cls(values, first, ends - first, np.fmin.reduceat(gaps, first).astype(np.float64))

    @classmethod
    def join(cls, parts: "list[Scales]") -> "Scales":
        values, missing_code, resolution = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("values", "missing_code", "resolution")
        )
        return cls(values, starts_of(missing_code + 1), missing_code, resolution)

    def value(self, columns: Array, codes: Array) -> Array:
        return gather(self.values, gather(self.first, columns) + codes).astype(np.float64)

    def last_code(self, columns: Array, threshold: Array) -> Array:
        """Return the code of each column's last value up to its threshold, by a binary search."""
        first, n_values = gather(self.first, columns), gather(self.missing_code, columns)
        code = np.zeros(len(columns), np.intp)
        for bit in reversed(range(int(n_values.max(initial=0)).bit_length())):
            tried = np.minimum(code + (1 << bit), n_values)  # at worst the NaN after the values
            code = np.where(gather(self.values, first + tried) <= threshold, tried, code)
        return code


def between(low: Array, high: Array, resolution: Array) -> Array:
    """Return thresholds midway between two values, or inf where `high` is missing.

    Decimal data often lies exactly on a midpoint, where rounding would pick its side. A midpoint
    that is not a short binary number is therefore raised a hair, and up to its float32 neighbour
    if that is well within the column's resolution. Such rows then go left in any unit, as float32
    input, and in tools that round to float32.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        middle = low / 2 + high / 2
        single = middle.astype(np.float32)
        room = resolution / 4
        raised = middle + np.fmax(room * 2.0**-22, np.abs(middle) * 2.0**-51)
        raised = np.where(single - middle <= room, np.fmax(raised, single), raised)
        is_exact = (single == middle) | (np.rint(2 * middle) == 2 * middle)
        middle = np.where(is_exact | ~(raised - middle <= room), middle, raised)
    return np.where(high != high, np.inf, np.where(middle < high, middle, low))
