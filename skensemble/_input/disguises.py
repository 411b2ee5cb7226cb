"""Telling levels from numbers and dates that could not be read, and would lose their order."""

import re
from collections import Counter

import numpy as np

from skensemble._input.text import parse, spells_nan
from skensemble._input.written_dates import MONTH, ORDERS, WEEKDAY, is_date, read_dates
from skensemble._input.written_numbers import CURRENCY, MARKS, SIGN, UNIT, split_amount

# Up to this many values such as "36 months" or "1.5" and "3+" are bands, not measurements.
MOST_BANDS = 20
# Up to this many whole numbers below 100 with strays, or times, are codes.
_MOST_CODES = 50
# This share of the distinct values must look alike, but a few strays never hide dates or prices.
_EVIDENT_SHARE = 0.9
_FEW_STRAYS = 2
# Fewer values have no order to lose.
_FEWEST_ORDERED = 3

_DIGITS = r"(?:(?:\d{1,3}(?:[,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3}|\d+)(?:[.,]\d*)?|[.,]\d+)"
_QUANTITY = re.compile(
    rf"['(<>~]?\s*{SIGN}?\s*(?:{CURRENCY}\s*\(?{SIGN}?)?{_DIGITS}(?:e[+-]?\d+)?"
    rf"\s*(?:%|k|m|bn|{CURRENCY}|(?P<unit>{UNIT}))?[-)]?",
    re.IGNORECASE,
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|'?\d\d)"
_TIME = r"\d+:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\.?)?\s*(?:[a-z]{1,4})?\s*(?:[+-][\d:]{2,5})?"
_DATE = re.compile(
    rf"{WEEKDAY}(?:[0-3]?\d[-/.] ?[0-3]?\d[-/.] ?{_YEAR}|\d{{4}}[-/.][01]?\d[-/.][0-3]?\d"
    rf"|{_DAY}[-/\s]*{MONTH}(?:[-/,\s]*{_YEAR})?|\d{{4}}[-/\s]{MONTH}(?:[-/\s]{_DAY})?"
    rf"|{MONTH}[-/\s]+(?:{_DAY}[-/,\s]+)?(?:{_YEAR}|{_DAY})|{MONTH}'?\d\d|(?:q[1-4]|[1-4]q)[-/\s]?'?\d\d"
    rf"|(?:0[1-9]|1[0-2])[-/]\d\d)(?:[T,:\s]+{_TIME}(?:\d{{4}})?)?|\d{{8}}T\d{{4,6}}Z?"
    r"|\d{4}-\d\d-\d\d[T ]\d\d(?:h\d*)?",
    re.IGNORECASE,
)
_DURATION = re.compile(rf"(?:-?\d+ days?,? \+?)?{_TIME}", re.IGNORECASE)
# Versions, sizes and ranges such as 1.2.10, 10/12 and 05-09 have the form of dates.
_MAY_BE_BAND = re.compile(r"(?!\d\d\.\d\d\.)\d+\.\d+\.\d\d|1\d/\d\d|\d\d-\d\d")
_DIGIT = re.compile(r"\d")


def find_disguise(texts: np.ndarray) -> tuple[str, str] | None:
    """If the texts are evidently numbers or dates, that kind and a value that cannot be read."""
    kind = _kind_of_many(texts) if len(texts) > _MOST_CODES else _kind_of_few(texts)
    return None if kind is None else (kind, _hardest(texts[~spells_nan(texts)], kind))


def _kind_of_many(texts: np.ndarray) -> str | None:
    looks: Counter[str] = Counter()
    units: Counter[str] = Counter()
    misses_left = len(texts) - _EVIDENT_SHARE * len(texts) + 0.01
    for text in map(str.strip, texts):
        if _looks_like_date(text) or _DURATION.fullmatch(text):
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
    return max(looks, key=looks.__getitem__)


def _kind_of_few(texts: np.ndarray) -> str | None:
    def prevail(count: int) -> bool:
        most_strays = max(_FEW_STRAYS, (1 - _EVIDENT_SHARE) * len(texts) + 0.01)
        return count >= _FEWEST_ORDERED and len(texts) - count <= most_strays

    numbered = [text.strip() for text in texts if _DIGIT.search(text)]
    may_be_bands = len(texts) <= MOST_BANDS
    dates = list(filter(_looks_like_date, numbered))
    if prevail(len(dates)) and not (may_be_bands and all(map(_MAY_BE_BAND.fullmatch, dates))):
        return "date"
    amounts = list(filter(None, map(split_amount, numbered)))
    if may_be_bands:
        # Beside "$50+" or "$10-$20", the other amounts are bands too.
        are_amounts = len(amounts) == len(numbered) and any(each.is_evident for each in amounts)
    else:
        are_amounts = any(each.is_evident or len(each.digits) > 2 for each in amounts)
    return "number" if are_amounts and prevail(len(amounts)) else None


def _looks_like_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text)) or is_date(text)


def _hardest(texts: np.ndarray, kind: str) -> str:
    """The text to show: a stray, else one with two readings, a rare unit or a rare convention."""
    odd_unit = np.zeros(len(texts), dtype=bool)
    if kind == "date":
        one, other = (read_dates(texts, order) for order in ORDERS)
    else:
        amounts = list(map(split_amount, texts))
        one, other = (np.array([a.value(mark) if a else np.nan for a in amounts]) for mark in MARKS)
        units = [amount and amount.unit for amount in amounts]
        usual = Counter(units).most_common(1)[0][0]
        odd_unit = np.array([unit != usual for unit in units])
    rare = min(np.isnan(one), np.isnan(other), key=np.count_nonzero)
    is_unread, is_ambiguous = np.isnan(one) & np.isnan(other), np.abs(one - other) > 0
    clues = (is_unread, odd_unit, rare, is_ambiguous, np.isnan(parse(texts, kind)))
    return str(next((texts[clue.argmax()] for clue in clues if clue.any()), texts[0]))
