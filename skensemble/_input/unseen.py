"""Values that are no level of their column: what stands in for them at fit, and their code later.

The code after a column's last level means "any other value". Trees list it like a level, and where
they do not, it goes with the missing values. A column's *counts* are the training rows of each
level, and then those of that code.
"""

import unicodedata
from collections.abc import Callable

import numpy as np

from skensemble._input.columns import Column
from skensemble._input.text import parse, spells_nan

PoolRule = Callable[[np.ndarray], bool]

# A level is rare with fewer rows than this, if they are also one row or at most this share of all.
_COMMON_ROWS, _RARE_SHARE = 10, 0.01
# Fewer rows than this, in all rare levels together, say more about noise than about new values.
_FEWEST_RARE_ROWS = 5
# Up to this many levels of one row may be a small lookup table.
_FEW_SINGLES, _TEXTBOOK_ROWS = 16, 50
_SIZEABLE_BATCH, _NEARLY_ALL = 20, 0.9


class _OtherValues:
    """What the exporters show for the code of unseen values."""

    def __repr__(self) -> str:
        return "<unseen>"


UNSEEN = _OtherValues()


def count_codes(codes: np.ndarray, n_levels: int, n_rows: int) -> np.ndarray:
    """The counts of a column. If it is sparse, its last code is that of all unstored rows."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_levels + 1)
    if len(codes) < n_rows and not np.isnan(codes[-1]):
        counts[int(codes[-1])] += n_rows - len(codes)
    return counts


def count_singles(counts: np.ndarray) -> int:
    """The number of rows whose value no other row has."""
    return int(np.count_nonzero(counts[:-1] == 1) + counts[-1])


def levels_repeat(counts: np.ndarray) -> bool:
    """Whether most rows share their value with another, so that most later values are known."""
    return bool(2 * count_singles(counts) < counts.sum())


def pools_identifiers(counts: np.ndarray) -> bool:
    """A stricter `pools_singles`, for a model to which a new value is otherwise an outlier."""
    return count_singles(counts) > _FEW_SINGLES and not levels_repeat(counts)


def pools_many_singles(counts: np.ndarray) -> bool:
    """A stricter `pools_singles`, which leaves a textbook's table its column of identifiers."""
    return count_singles(counts) > _TEXTBOOK_ROWS and pools_singles(counts)


def pools_singles(counts: np.ndarray) -> bool:
    """Whether the values that occur once become one level, as with identifiers and free text.

    Where levels of a few rows outweigh them, they are ordinary levels that happened to be drawn
    once. They are as likely to come again as those, so each keeps its own code.
    """
    n_singles = count_singles(counts)
    return n_singles > _FEW_SINGLES and bool(2 * n_singles > counts[counts < _COMMON_ROWS].sum())


def kept_levels(counts: np.ndarray, pools: PoolRule, n_earlier: int = 0) -> np.ndarray:
    """The mask of the levels that keep their own code, as the `n_earlier` of a warm start must."""
    is_kept = counts[:-1] != 1 if pools(counts) else np.ones(len(counts) - 1, dtype=bool)
    is_kept[:n_earlier] = True
    return is_kept


def rare_levels(counts: np.ndarray) -> np.ndarray | None:
    """The mask of the levels that unseen values follow. None if too few, or if a pool leads."""
    rows = counts[:-1]
    is_rare = (rows > 0) & (rows < _COMMON_ROWS) & (rows <= max(1, _RARE_SHARE * rows.sum()))
    return is_rare if not counts[-1] and rows[is_rare].sum() >= _FEWEST_RARE_ROWS else None


def lacks_numbers(texts: np.ndarray) -> bool:
    """Whether none of the texts could come from a reader as a number or a boolean."""
    # Looking at the first character spares most identifiers the parser.
    may_be = [text.lstrip()[:1] in "0123456789+-.tTfF" for text in texts]
    return bool(np.isnan(parse(texts[may_be], "number")).all())


def caseless_table(levels: np.ndarray) -> dict[str, float]:
    """The code of each text level by its `caseless` form; NaN for a form that levels share."""
    table: dict[str, float] = {}
    for code, form in enumerate(map(caseless, levels)):
        table[form] = np.nan if form in table else code
    return table


def caseless(text: str) -> str:
    """A text without its letter case and the spaces around it, with accents encoded one way."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def find_unseen(
    codes: np.ndarray, kind: str, column: Column, caseless_codes: Callable[[], dict[str, float]]
) -> np.ndarray:
    """The rows whose value is no level. Text that is one but for its case gets its code instead."""
    rows = np.flatnonzero(np.isnan(codes))
    if column.indices is not None:
        rows = rows[column.indices[rows] >= 0]
    if not len(rows):
        return rows
    indices = rows if column.indices is None else column.indices[rows]
    if column.kind != "text":
        return rows[~np.isnan(column.values[indices])]
    distinct, inverse = np.unique(indices, return_inverse=True)
    if kind != "text":
        return rows[~spells_nan(column.values[distinct])[inverse]]
    table = caseless_codes()
    found = np.array([table.get(caseless(text), np.nan) for text in column.values[distinct]])
    codes[rows] = found[inverse]
    return rows[np.isnan(codes[rows])]


def is_suspicious(n_unseen: int, n_present: int, counts: np.ndarray) -> bool:
    """Whether so many unseen values suggest that a batch is spelt or coded in another way."""
    is_most = n_present >= _SIZEABLE_BATCH and n_unseen >= _NEARLY_ALL * n_present
    return is_most and levels_repeat(counts)
