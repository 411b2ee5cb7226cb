"""Write each row's gradient, hessian and count as fixed-point fields of int64 words.

Summing a word costs the same whatever it holds, so the tightest packing that still resolves a
typical row is used. Leaf values never come from these sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skensemble._engine.core.segments import Array

# One word holds all three fields for up to this many rows at a time: 26, 25 and 13 bits.
TIGHT_ROWS = 2**13 - 1
# The least number of units that a typical row's field must get, tightly packed or not.
_TIGHT_UNITS, _UNITS = 4, 2**12
_EXACT_BITS, _NARROW_BITS = 52, 31  # what sums in float64 and in int32 can hold
_TINY = np.finfo(np.float64).tiny


@dataclass(eq=False)
class Words:
    words: list[Array]  # each with one element a row
    # (word, lowest bit, bits) of the gradient, hessian and count. A word's top field has 0 bits.
    fields: tuple[tuple[int, int, int], ...]
    gradient_unit: float
    hessian_unit: float
    max_rows: int  # how many rows may be added up at once
    dtype: type = np.float64  # of the unpacked sums, which it holds exactly
    magnitude_unit: float = 1.0  # of a fourth field, in units of the gradient

    def unpack(self, sums: Sequence[Array]) -> Array:
        """Turn the sums of each word into (fields, cells)."""
        unpacked: Array = np.empty((len(self.fields), len(sums[0])), self.dtype)
        for number, (word, shift, bits) in enumerate(self.fields):
            field = sums[word] >> shift if shift else sums[word]
            unpacked[number] = field & ((1 << bits) - 1) if bits else field
        return unpacked


class _Statistic:
    """One statistic of all rows, and what limits its unit."""

    def __init__(self, values: Array, magnitude: Array) -> None:
        self.values, self._magnitude = values, magnitude
        self.total, self.largest = magnitude.sum(), magnitude.max()

    def unit(self, bits: int, max_rows: int) -> float:
        """Return the unit in which no `max_rows` rows add up to 2**bits, rounding included."""
        unit: float = min(self.total, self.largest * max_rows) / (2.0**bits - 2 * max_rows)
        return max(unit, _TINY)

    def is_resolved(self, unit: float, least: int, probe: Array | slice) -> bool:
        """Tell whether half of the probed rows get `least` units, or need none."""
        sample = self._magnitude[probe]
        return bool(2 * np.count_nonzero(sample[sample < least * unit]) <= len(sample))

    def quantized(self, unit: float, least: int | None = None) -> Array:
        scaled = self.values * (1 / unit)
        if least is not None:
            np.maximum(scaled, least, out=scaled)
        return np.rint(scaled, out=scaled).astype(np.int64)


def _above(high: Array, bits: int, low: Array | int) -> Array:
    """Put the field `high`, which is used up, above a field of this many bits."""
    high <<= bits
    high += low
    return high


def pack(
    gradient: Array, hessian: Array | None, active: Array | slice, may_be_tight: bool
) -> Words:
    """Pack weighted derivatives. Only the `active` rows will be summed."""
    n_rows = len(gradient)
    stride = max(1, (n_rows if isinstance(active, slice) else len(active)) // 128)
    probe = slice(None, None, stride) if isinstance(active, slice) else active[::stride]
    g, count_bits = _Statistic(gradient, np.abs(gradient)), n_rows.bit_length()
    count = (0, 0, count_bits)
    if hessian is None:
        narrow = _NARROW_BITS, _TIGHT_UNITS, np.int32
        fine = min(63 - count_bits, _EXACT_BITS), _UNITS, np.float64
        for bits, least, dtype in [narrow, fine] if may_be_tight else [fine]:
            if g.is_resolved(unit := g.unit(bits, n_rows), least, probe):
                word = _above(g.quantized(unit), count_bits, 1)
                return Words([word], ((0, count_bits, 0), count, count), unit, 1.0, n_rows, dtype)
        hessian = np.ones_like(gradient)
    h = _Statistic(hessian, hessian)
    if may_be_tight:
        g_unit, h_unit = (max(s.unit(25, TIGHT_ROWS), s.unit(_NARROW_BITS, n_rows)) for s in (g, h))
        if all(s.is_resolved(u, _TIGHT_UNITS, probe) for s, u in ((g, g_unit), (h, h_unit))):
            word = _above(_above(g.quantized(g_unit), 25, h.quantized(h_unit, least=1)), 13, 1)
            fields = (0, 38, 0), (0, 13, 25), (0, 0, 13)
            return Words([word], fields, g_unit, h_unit, TIGHT_ROWS, np.int32)
    g_unit, h_unit = g.unit(_EXACT_BITS, n_rows), h.unit(min(63 - count_bits, _EXACT_BITS), n_rows)
    if h.is_resolved(h_unit, _UNITS, probe):
        words = [_above(h.quantized(h_unit, least=1), count_bits, 1), g.quantized(g_unit)]
        return Words(words, ((1, 0, 0), (0, count_bits, 0), count), g_unit, h_unit, n_rows)
    h_unit = h.unit(_EXACT_BITS, n_rows)
    words = [g.quantized(g_unit), h.quantized(h_unit, least=1), np.ones(n_rows, np.int64)]
    return Words(words, ((0, 0, 0), (1, 0, 0), (2, 0, 0)), g_unit, h_unit, n_rows)


def pack_exactly(pull: Array, weight: Array | None, with_magnitude: bool) -> Words:
    """Pack weighted deviations as finely as float64 sums allow.

    With `with_magnitude`, a fourth field holds their absolute values, rounded up.
    """
    n_rows = len(pull)
    g, count_bits = _Statistic(pull, np.abs(pull)), n_rows.bit_length()
    shares_a_word = weight is None and not with_magnitude and count_bits <= 17
    unit = g.unit(min(63 - count_bits, _EXACT_BITS) if shares_a_word else _EXACT_BITS, n_rows)
    sums, count = g.quantized(unit), (0, 0, count_bits)
    if shares_a_word:
        fields = (0, count_bits, 0), count, count
        return Words([_above(sums, count_bits, 1)], fields, unit, 1.0, n_rows)
    packed = Words([np.ones(n_rows, np.int64), sums], ((1, 0, 0), count, count), unit, 1.0, n_rows)
    if weight is not None:
        h = _Statistic(weight, weight)
        packed.hessian_unit = h.unit(_EXACT_BITS, n_rows)
        packed.fields = ((1, 0, 0), (2, 0, 0), count)
        packed.words.append(h.quantized(packed.hessian_unit, least=1))
    if with_magnitude:
        dropped = max(0, count_bits + _EXACT_BITS - 62)
        packed.words[0] = _above((np.abs(sums) >> dropped) + 1, count_bits, 1)
        packed.fields += ((0, count_bits, 0),)
        packed.magnitude_unit = 2.0**dropped
    return packed
