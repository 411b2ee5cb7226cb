"""Write each row's gradient, hessian and count as fixed-point fields of int64 *words*.

Summing a word costs the same whatever it holds, so the tightest packing that still resolves a
typical row is used. Leaf values never come from these sums.
"""

from typing import NamedTuple

import numpy as np

from skensemble._engine.core.segments import Array

# One word holds all three fields for up to this many rows at a time: 26, 25 and 13 bits.
TIGHT_ROWS = 2**13 - 1
# The least number of units that a typical row's field must get, in coarse and in fine sums.
_COARSE_UNITS, _FINE_UNITS = 4, 2**12
_FINE_BITS, _COARSE_BITS = 52, 31  # what sums in float64 and in int32 can hold
TINY = float(np.finfo(np.float64).tiny)
# NumPy takes as long to convert a Python integer as to shift a thousand words.
_SHIFTS, _MASKS = [np.array(n) for n in range(63)], [np.array((1 << n) - 1) for n in range(63)]


class Magnitudes(NamedTuple):
    """What limits the unit of a statistic: its absolute values over all rows."""

    total: float
    largest: float
    typical: float = 0.0  # the median of a sample, in which zeros count as large: they need no unit

    def unit(self, bits: int, max_rows: int) -> float:
        """Return the unit in which no `max_rows` rows add up to 2**bits, rounding included."""
        return max(min(self.total, self.largest * max_rows) / (2.0**bits - 2 * max_rows), TINY)


class WordFormat(NamedTuple):
    # (word, lowest bit, bits) of the gradient, the hessian and last the count. A word's top field
    # has 0 bits. Where all hessians are one, the count may be second, and serve for both.
    fields: tuple[tuple[int, int, int], ...]
    max_rows: int  # how many rows may be added up at once
    dtype: type = np.float64  # of the unpacked sums, which it holds exactly

    def unpack(self, sums: Array, out: Array | None = None) -> Array:
        """Turn the sums of each word into those of each field."""
        unpacked = np.empty((len(self.fields), *sums.shape[1:]), self.dtype) if out is None else out
        for number, (word, shift, bits) in enumerate(self.fields):
            field = sums[word] >> _SHIFTS[shift] if shift else sums[word]
            unpacked[number] = field & _MASKS[bits] if bits else field
        return unpacked


class Packing(NamedTuple):
    """How the rows are written for one tree."""

    format: WordFormat
    gradient_unit: float
    hessian_unit: float = 1.0
    dropped_bits: int = 0  # by which a third of four fields, the absolute gradient, is coarser

    @property
    def gain_unit(self) -> float:
        return self.gradient_unit / self.hessian_unit * self.gradient_unit

    def words(self, gradient: Array, hessian: Array | None) -> list[Array]:
        """Return the words of weighted derivatives, each with one element a row."""
        fields = self.format.fields
        values = {fields[0]: _in_units(gradient, self.gradient_unit)}
        if len(fields) == 4:
            values[fields[2]] = (np.abs(values[fields[0]]) >> self.dropped_bits) + 1
        if fields[1] != fields[-1]:
            hessian = np.ones_like(gradient) if hessian is None else hessian
            values[fields[1]] = _in_units(hessian, self.hessian_unit, least=1)
        words: dict[int, Array] = {}
        for (word, shift, _), field in values.items():
            if shift:
                field <<= _SHIFTS[shift]
            words[word] = np.add(field, words[word], out=field) if word in words else field
        if (of_count := fields[-1][0]) not in words:
            words[of_count] = np.zeros(len(gradient), np.int64)
        words[of_count] += 1
        return [words[word] for word in range(len(words))]


def _in_units(values: Array, unit: float, least: int | None = None) -> Array:
    scaled = values * (1 / unit)
    if least is not None:
        np.maximum(scaled, least, out=scaled)
    return np.rint(scaled, out=scaled).astype(np.int64)


def tightest_packing(
    g: Magnitudes, h: Magnitudes | None, n_rows: int, may_be_coarse: bool
) -> Packing:
    """Return the packing of the fewest words that resolves the gradients `g` and hessians `h`."""
    count_bits = n_rows.bit_length()
    count, above_count = (0, 0, count_bits), (0, count_bits, 0)
    bits_above_count = min(63 - count_bits, _FINE_BITS)
    if h is None:
        coarse = _COARSE_BITS, _COARSE_UNITS, np.int32
        fine = bits_above_count, _FINE_UNITS, np.float64
        for bits, least, dtype in [coarse, fine] if may_be_coarse else [fine]:
            if g.typical >= least * (unit := g.unit(bits, n_rows)):
                return Packing(WordFormat((above_count, count), n_rows, dtype), unit)
        h = Magnitudes(n_rows, 1.0, 1.0)
    if may_be_coarse:
        g_unit, h_unit = (max(s.unit(25, TIGHT_ROWS), s.unit(_COARSE_BITS, n_rows)) for s in (g, h))
        if g.typical >= _COARSE_UNITS * g_unit and h.typical >= _COARSE_UNITS * h_unit:
            fields = (0, 38, 0), (0, 13, 25), (0, 0, 13)
            return Packing(WordFormat(fields, TIGHT_ROWS, np.int32), g_unit, h_unit)
    g_unit, h_unit = g.unit(_FINE_BITS, n_rows), h.unit(bits_above_count, n_rows)
    if h.typical >= _FINE_UNITS * h_unit:
        return Packing(WordFormat(((1, 0, 0), above_count, count), n_rows), g_unit, h_unit)
    one_each = WordFormat(((0, 0, 0), (1, 0, 0), (2, 0, 0)), n_rows)
    return Packing(one_each, g_unit, h.unit(_FINE_BITS, n_rows))


def finest_packing(gradient: Array, weight: Array | None, with_magnitude: bool) -> Packing:
    """Return a packing as fine as float64 sums allow.

    With `with_magnitude`, a third field of four holds the absolute gradients, rounded up.
    """
    n_rows, magnitude = len(gradient), np.abs(gradient)
    g, count_bits = Magnitudes(magnitude.sum(), magnitude.max()), n_rows.bit_length()
    count, above_count = (0, 0, count_bits), (0, count_bits, 0)
    if weight is None and not with_magnitude and count_bits <= 17:
        unit = g.unit(min(63 - count_bits, _FINE_BITS), n_rows)
        return Packing(WordFormat((above_count, count), n_rows), unit)
    of_weight, weight_unit = count, 1.0
    if weight is not None:
        of_weight = 2, 0, 0
        weight_unit = Magnitudes(weight.sum(), weight.max()).unit(_FINE_BITS, n_rows)
    between = [of_weight, above_count] if with_magnitude else [] if weight is None else [of_weight]
    fields = (1, 0, 0), *between, count
    dropped = max(0, count_bits + _FINE_BITS - 62)
    return Packing(WordFormat(fields, n_rows), g.unit(_FINE_BITS, n_rows), weight_unit, dropped)
