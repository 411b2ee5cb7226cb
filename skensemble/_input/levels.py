"""The levels of a categorical column: collecting them, and matching later values to them.

A level's code is its position. Levels are sorted by value, except that a warm start appends.
"""

from typing import Any

import numpy as np

from skensemble._input.columns import Column, ColumnError, object_array
from skensemble._input.text import parse, spell
from skensemble._input.times import from_seconds


def collect(column: Column) -> np.ndarray:
    """The sorted distinct values of a column."""
    if column.kind == "text":
        return object_array(sorted(set(column.values)))
    return np.unique(_as_levels(column.present(), column.kind))


def extended(levels: np.ndarray, kind: str, column: Column) -> np.ndarray:
    """The levels, followed by the values of the column that match none of them."""
    unseen = column._replace(values=column.values[np.isnan(match(levels, kind, column))])
    if kind == "text":
        values = _as_levels(unseen.present(), column.kind)
        unseen = Column(kind, object_array(map(spell, values)))
    elif column.kind == "text":
        unseen = Column(kind, parse(unseen.values, kind))
        if np.isnan(unseen.values).any():
            raise ColumnError(f"has {kind}s for levels, so a warm start cannot add text to them.")
    new = collect(unseen)
    return np.concatenate([levels, new]) if len(new) else levels


def match(levels: np.ndarray, kind: str, column: Column) -> np.ndarray:
    """The code of each of `column.values`, or NaN if it is not a level."""
    values = column.values
    if kind == "text":
        if column.kind == "text":
            codes_of = code_table(levels)
            return np.array([text_code(codes_of, text) for text in values], dtype=np.float64)
        return _match_spellings(levels, column)
    if column.kind == "text":
        values = _parse_exactly(values, kind, levels)
    if kind == "number":
        return _find(levels, values)
    codes = np.full(len(values), np.nan)
    present = ~np.isnan(values)
    codes[present] = _find(levels, from_seconds(values[present], kind))
    return codes


def code_table(levels: np.ndarray) -> dict[Any, int]:
    """The code of each level. Text is listed without the spaces around it too."""
    values, codes = levels.tolist(), range(len(levels))
    is_text = levels.dtype == object
    trimmed = dict(zip(map(str.strip, values), codes, strict=True)) if is_text else {}
    return trimmed | dict(zip(values, codes, strict=True))


def text_code(codes_of: dict[Any, int], text: str) -> float:
    """The code of a text, or NaN. Padding varies between files, and makes no level unseen."""
    code = codes_of.get(text)
    return codes_of.get(text.strip(), np.nan) if code is None else code


def _as_levels(values: np.ndarray, kind: str) -> np.ndarray:
    return from_seconds(values, kind) if kind in ("date", "duration") else values


def _parse_exactly(texts: np.ndarray, kind: str, levels: np.ndarray) -> np.ndarray:
    numbers = parse(texts, kind)
    if levels.dtype.kind in "iu" and (np.abs(numbers) >= 2**53).any():
        # Long identifiers are not told apart as floats.
        exact = (
            int(t) if t.lstrip("-").isdecimal() else x for t, x in zip(texts, numbers, strict=True)
        )
        return object_array(exact)
    return numbers


def _find(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return _look_up(levels, values)
    if not len(levels):
        return np.full(len(values), np.nan)
    if levels.dtype.kind == values.dtype.kind == "f" and levels.dtype != values.dtype:
        # 0.1 is one level in both precisions.
        with np.errstate(over="ignore"):
            levels, values = levels.astype(np.float32), values.astype(np.float32)
    order = np.argsort(levels, kind="stable")
    codes = order.take(np.searchsorted(levels[order], values), mode="clip")
    is_known = levels[codes] == values
    return np.where(is_known, codes, np.nan)


def _look_up(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    codes_of = code_table(levels)
    return np.array([codes_of.get(value, np.nan) for value in values], dtype=np.float64)


def _match_spellings(levels: np.ndarray, column: Column) -> np.ndarray:
    """Match numbers or dates to text levels: a batch reads 007 as 7 if it holds only digits."""
    distinct, inverse = np.unique(column.values, return_inverse=True)
    codes = np.full(len(distinct), np.nan)
    if column.kind == "number":
        codes = _look_up(levels, object_array(map(spell, distinct)))
    unmatched = np.isnan(codes) & ~np.isnan(distinct)
    if distinct.dtype.kind in "iu":
        unmatched &= np.abs(distinct) < 2**53
    if unmatched.any():
        meanings = parse(levels, column.kind)
        if column.kind != "number" and len(levels) and np.isnan(meanings).all():
            raise ColumnError(
                f"held text such as {levels[0]!r} at fit, but now holds {column.kind}s, which "
                "match no level. Pass the column as it was then."
            )
        first = _find(meanings, distinct[unmatched])
        last = len(levels) - 1 - _find(meanings[::-1], distinct[unmatched])
        if (ambiguous := first < last).any():
            a, b = first[ambiguous][0], last[ambiguous][0]
            raise ColumnError(
                f"held text at fit, and now holds a {column.kind} that could be the level "
                f"{levels[int(a)]!r} or {levels[int(b)]!r}. Pass the column as text."
            )
        codes[unmatched] = first
    return codes[inverse]
