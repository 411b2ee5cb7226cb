"""*Flags*, the columns of two values such as one-hot columns, packed into a few words a row."""

from dataclasses import dataclass

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather

# Packing pays if flags at their usual value make up this share of the table, as one-hot columns do.
LEAST_SHARE = 0.7
_PROBED_ROWS = 256


@dataclass(eq=False)
class Flags:
    bits: Array  # (rows, words): a bit is set where its flag has the higher value
    place: Array  # (columns,) of the column's bit in a row, or -1 if it is no flag
    codes: Array  # (2, columns) the lowest and the highest

    def bit(self, words: Array, owner: Array, columns: Array) -> Array:
        """Look up the bits of some flags, each in the row of `words` that `owner` names."""
        place = gather(self.place, columns)
        word = gather(words, owner * words.shape[1] + (place >> 6))
        return np.asarray((word >> (place & 63).view(np.uint64)) & 1, bool)

    @property
    def share(self) -> float:
        return float((self.place >= 0).mean())


def pack_flags(codes: Array, is_number: Array) -> Flags | None:
    """Pack the flags among the marked (columns, rows), if there are enough of them."""
    for rows in (codes[:, :: 1 + codes.shape[1] // _PROBED_ROWS], codes):
        ends = np.array([rows.min(axis=1), rows.max(axis=1)])
        n_low, n_high = (np.count_nonzero(rows == end[:, None], axis=1) for end in ends)
        is_flag = is_number & (n_low + n_high >= rows.shape[1])  # a constant column counts twice
        if np.maximum(n_low, n_high)[is_flag].sum() < LEAST_SHARE * rows.size:
            return None
    flags, place = flatnonzero(is_flag), np.full(len(codes), -1)
    place[flags] = np.arange(len(flags))
    bits = np.zeros((-(-len(flags) // 64), codes.shape[1]), np.uint64)
    for number, column in enumerate(flags.tolist()):
        bits[number // 64] |= (codes[column] > ends[0, column]) * np.uint64(1 << number % 64)
    return Flags(np.ascontiguousarray(bits.T), place, ends)
