"""Text in the spellings that programs write: plain numbers, ISO dates and durations.

The functions take the column's distinct values, as an object array of str.
"""

import re
from typing import Any

import numpy as np

from skensemble._input.times import ISO_DATE, parse_dates, parse_duration

_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.IGNORECASE)


def spell(value: Any) -> str:
    """The usual text of a value. Whole numbers have one spelling, whatever their type."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def parse(texts: np.ndarray, kind: str) -> np.ndarray:
    """Read each text as a number, date or duration; NaN where it is none."""
    if kind == "date":
        return parse_dates(texts)
    if kind == "number" and (numbers := _all_numbers(texts)) is not None:
        return numbers
    parse_one = _parse_number if kind == "number" else parse_duration
    return np.fromiter(map(parse_one, texts), np.float64, len(texts))


def spells_nan(texts: np.ndarray) -> np.ndarray:
    """Which texts are what NumPy writes for a missing number or date."""
    return np.fromiter((text.strip().lower() in ("nan", "nat") for text in texts), bool, len(texts))


def recognize(texts: np.ndarray) -> tuple[str, np.ndarray]:
    """The kind of a text column, and its values in that kind."""
    if (numbers := _all_numbers(texts)) is not None:
        return "number", numbers
    # One gap may come first, so two values are enough to rule dates out.
    if any(map(ISO_DATE.fullmatch, texts[:2])):
        seconds = parse_dates(texts)
        if spells_nan(texts[np.isnan(seconds)]).all():
            return "date", seconds
    return "text", texts


def find_namesakes(texts: np.ndarray, numbers: np.ndarray) -> tuple[str, str] | None:
    """Two texts of one number, such as 3.1 and 3.10. Padding and the sign of zero do not count."""
    order = np.argsort(numbers)
    ranked = numbers[order]
    for at in np.flatnonzero((ranked[1:] == ranked[:-1]) & np.isfinite(ranked[1:])):
        pair = sorted(texts[order[at : at + 2]])
        if len({text.strip().lstrip("+-\u2212") for text in pair}) > 1:
            return pair[0], pair[1]
    return None


def _all_numbers(texts: np.ndarray) -> np.ndarray | None:
    try:
        numbers = texts.astype(np.float64)
    except ValueError:
        return None
    # Python reads 1_2 as twelve; in a table it is a code.
    return None if "_" in "".join(texts) else numbers


def _parse_number(text: str) -> float:
    text = text.strip()
    return float(text) if _NUMBER.fullmatch(text) else _TRUTH.get(text.lower(), np.nan)
