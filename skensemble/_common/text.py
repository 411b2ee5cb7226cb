"""What a text column holds: numbers, dates, levels, or quantities that cannot be read safely.

The functions take the column's distinct values, as an object array of str.
"""

import re
from collections import Counter
from typing import Any

import numpy as np

from skensemble._common.times import ISO_DATE, parse_dates, parse_duration

# A column with more distinct values than this, nine in ten of which look like quantities or
# dates, is a formatting accident rather than a set of levels.
_MOST_NUMERIC_LEVELS = 50
_EVIDENT_SHARE = 0.9

_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.IGNORECASE)

_DIGITS = r"(?:(?:\d{1,3}(?:[,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3}|\d+)(?:[.,]\d*)?|[.,]\d+)"
_CURRENCY = r"(?:[a-z]{0,2}\$|[\u00a2-\u00a5\u20a0-\u20bf]|usd|eur|gbp|chf|jpy|cny|inr|kr\.?|rs\.?)"
_SIGN = r"[-+\u2212\u2013]"
_QUANTITY = re.compile(
    rf"['(<>~]?\s*{_SIGN}?\s*(?:{_CURRENCY}\s*\(?{_SIGN}?)?{_DIGITS}(?:e[+-]?\d+)?"
    rf"\s*(?:%|k|m|bn|{_CURRENCY}|(?P<unit>(?:[^\W\d_]|[\u00b0/ ])+[23.]?))?[-)]?",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_TIME = r"\d+:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\.?)?\s*(?:[a-z]{1,4})?\s*(?:[+-][\d:]{2,5})?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    rf"(?:[0-3]?\d[-/.] ?[0-3]?\d[-/.] ?{_YEAR}|\d{{4}}[-/.][01]?\d[-/.][0-3]?\d"
    rf"|[01]?\d/[12]\d{{3}}|[12]\d{{3}}/[01]?\d"
    rf"|{_DAY}[-/\s]*{_MONTH}(?:[-/,\s]*{_YEAR})?|\d{{4}}[-/\s]{_MONTH}(?:[-/\s]{_DAY})?"
    rf"|{_MONTH}[-/\s]+(?:{_DAY}[-/,\s]+)?(?:{_YEAR}|{_DAY}))"
    rf"(?:[T,:\s]+{_TIME}(?:\d{{4}})?)?|\d{{8}}T\d{{4,6}}Z?|(?:-?\d+ days?,? \+?)?{_TIME}",
    re.IGNORECASE,
)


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


def find_disguise(texts: np.ndarray) -> tuple[str, str] | None:
    """If the texts are evidently numbers or dates, that kind and a value that cannot be read."""
    if len(texts) <= _MOST_NUMERIC_LEVELS:
        return None
    looks: Counter[str] = Counter()
    units: Counter[str] = Counter()
    misses_left = len(texts) - _EVIDENT_SHARE * len(texts) + 0.01
    for text in map(str.strip, texts):
        if _DATE.fullmatch(text) or ISO_DATE.fullmatch(text):
            looks["date"] += 1
        elif match := _QUANTITY.fullmatch(text):
            if match["unit"]:
                units[match["unit"]] += 1
            else:
                looks["number"] += 1
        elif (misses_left := misses_left - 1) < 0:
            return None
    # "12 kg" is a quantity if the column shares the unit; the seats 12A and 12B are not.
    looks["number"] += max(units.values(), default=0)
    if looks.total() < _EVIDENT_SHARE * len(texts) - 0.01:
        return None
    kind = max(looks, key=looks.__getitem__)
    unread = texts[np.isnan(parse(texts, kind))]
    return kind, unread[spells_nan(unread).argmin()]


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
