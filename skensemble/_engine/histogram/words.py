"""Write each row's gradient, hessian and count as fixed-point fields of int64 words.

Summing a word costs the same whatever it holds, so the tightest packing that still resolves a
typical row is used. Leaf values never come from these sums.
"""

from dataclasses import dataclass

import numpy as np

from skensemble._engine.segments import Array

# One word holds all three fields for up to this many rows at a time: 26, 25 and 13 bits.
TIGHT_ROWS = 2**13 - 1
# The least number of units that a typical row's field must get, tightly packed or not.
_TIGHT_UNITS, _UNITS = 4, 2**12
_EXACT_BITS, _NARROW_BITS = 52, 31  # what sums in float64 and in int32 can hold


@dataclass(eq=False)
class Words:
    words: Array  # (trees, words, rows)
    # (word, lowest bit, bits) of the gradient, hessian and count. A word's top field has 0 bits.
    fields: tuple[tuple[int, int, int], ...]
    gradient_unit: Array  # (trees,)
    hessian_unit: Array
    max_rows: int  # how many rows may be added up at once
    dtype: type = np.float64  # of the unpacked sums, which it holds exactly
    magnitude_unit: float = 1.0  # of a fourth field, in units of the gradient

    def unpack(self, sums: Array, unpacked: Array | None = None) -> Array:
        """Turn (..., words, cells) sums into (..., fields, cells)."""
        if unpacked is None:
            unpacked = np.empty((*sums.shape[:-2], len(self.fields), sums.shape[-1]), self.dtype)
        for statistic, (word, shift, bits) in enumerate(self.fields):
            field, out = sums[..., word, :], unpacked[..., statistic, :]
            if shift:
                field = field >> shift
            if bits and self.dtype is np.int32:
                out[...] = field
                out &= (1 << bits) - 1
            else:
                out[...] = field & ((1 << bits) - 1) if bits else field
        return unpacked


class _Statistic:
    """One statistic of all rows, (trees, rows), and what limits its unit."""

    def __init__(self, values: Array, magnitude: Array) -> None:
        self.values, self._magnitude = values, magnitude
        self.total, self.largest = magnitude.sum(axis=1), magnitude.max(axis=1)

    def unit(self, bits: int, max_rows: int) -> Array:
        """Return the unit in which no `max_rows` rows add up to 2**bits, rounding included."""
        most = np.minimum(self.total, self.largest * max_rows)
        return np.maximum(most / (2.0**bits - 2 * max_rows), np.finfo(np.float64).tiny)

    def is_resolved(self, unit: Array, least: int, probe: Array | slice) -> bool:
        """Tell whether half of the probed rows get `least` units, or need none."""
        sample = self._magnitude[:, probe]
        is_coarse = (sample < least * unit[:, None]) & (sample > 0)
        return bool(2 * is_coarse.sum(axis=1).max() <= sample.shape[1])

    def quantized(self, unit: Array, least: int | None = None) -> Array:
        scaled = self.values * (1 / unit[:, None])
        if least is not None:
            np.maximum(scaled, least, out=scaled)
        return np.rint(scaled, out=scaled).astype(np.int64)


def pack(
    gradient: Array, hessian: Array | None, active: Array | slice, may_be_tight: bool
) -> Words:
    """Pack weighted derivatives (trees, rows). Only the `active` rows will be summed."""
    n_trees, n_rows = gradient.shape
    stride = max(1, (n_rows if isinstance(active, slice) else len(active)) // 128)
    probe = slice(None, None, stride) if isinstance(active, slice) else active[::stride]
    g, count_bits = _Statistic(gradient, np.abs(gradient)), n_rows.bit_length()
    count = (0, 0, count_bits)
    if hessian is None:
        fields = (0, count_bits, 0), count, count
        fine = min(63 - count_bits, _EXACT_BITS), _UNITS, np.float64
        for bits, least, dtype in [(_NARROW_BITS, _TIGHT_UNITS, np.int32), fine][
            not may_be_tight :
        ]:
            if g.is_resolved(unit := g.unit(bits, n_rows), least, probe):
                words = g.quantized(unit)
                words <<= count_bits
                words += 1
                return Words(words[:, None], fields, unit, np.ones(n_trees), n_rows, dtype)
        hessian = np.ones_like(gradient)
    h = _Statistic(hessian, hessian)
    if may_be_tight:
        g_unit, h_unit = (
            np.maximum(s.unit(25, TIGHT_ROWS), s.unit(_NARROW_BITS, n_rows)) for s in (g, h)
        )
        if g.is_resolved(g_unit, _TIGHT_UNITS, probe) and h.is_resolved(
            h_unit, _TIGHT_UNITS, probe
        ):
            words = g.quantized(g_unit)
            words <<= 25
            words += h.quantized(h_unit, least=1)
            words <<= 13
            words += 1
            fields = (0, 38, 0), (0, 13, 25), (0, 0, 13)
            return Words(words[:, None], fields, g_unit, h_unit, TIGHT_ROWS, np.int32)
    units = g.unit(_EXACT_BITS, n_rows), h.unit(min(63 - count_bits, _EXACT_BITS), n_rows)
    if h.is_resolved(units[1], _UNITS, probe):
        parts = [(h.quantized(units[1], least=1) << count_bits) + 1, g.quantized(units[0])]
        fields = (1, 0, 0), (0, count_bits, 0), count
    else:
        units = units[0], h.unit(_EXACT_BITS, n_rows)
        parts = [np.ones(gradient.shape, np.int64), g.quantized(units[0]), h.quantized(units[1], 1)]
        fields = (1, 0, 0), (2, 0, 0), (0, 0, 0)
    return Words(np.stack(parts, axis=1), fields, *units, n_rows)


def pack_exactly(pull: Array, weight: Array | None, with_magnitude: bool) -> Words:
    """Pack weighted deviations (trees, rows) as finely as float64 sums allow.

    With `with_magnitude`, a fourth field holds their absolute values, rounded up.
    """
    n_trees, n_rows = pull.shape
    g, count_bits = _Statistic(pull, np.abs(pull)), n_rows.bit_length()
    shares_a_word = weight is None and not with_magnitude and count_bits <= 17
    unit = g.unit(min(63 - count_bits, _EXACT_BITS) if shares_a_word else _EXACT_BITS, n_rows)
    sums, count, hessian_unit = g.quantized(unit), (0, 0, count_bits), np.ones(n_trees)
    if shares_a_word:
        fields = (0, count_bits, 0), count, count
        return Words(((sums << count_bits) + 1)[:, None], fields, unit, hessian_unit, n_rows)
    words = np.ones((n_trees, 2 + (weight is not None), n_rows), np.int64)
    words[:, 1], hessian = sums, count
    if weight is not None:
        h = _Statistic(weight[None], weight[None])
        hessian_unit *= h.unit(_EXACT_BITS, n_rows)
        words[:, 2], hessian = h.quantized(hessian_unit[:1], least=1), (2, 0, 0)
    if not with_magnitude:
        return Words(words, ((1, 0, 0), hessian, count), unit, hessian_unit, n_rows)
    dropped = max(0, count_bits + _EXACT_BITS - 62)
    words[:, 0] += ((np.abs(sums) >> dropped) + 1) << count_bits
    fields4 = (1, 0, 0), hessian, count, (0, count_bits, 0)
    return Words(words, fields4, unit, hessian_unit, n_rows, magnitude_unit=2.0**dropped)
