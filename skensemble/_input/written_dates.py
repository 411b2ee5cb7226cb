"""Dates and times of day as people write them: 31/03/2026, 4 Mar 2026, Q1 2026, 9:30 PM."""

import datetime as dt
import re
from contextlib import suppress

import numpy as np

from skensemble._input.times import ISO_DATE, parse_dates

ORDERS = ("day first", "month first")

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
)
# The French "jui" could be June or July.
_MONTHS = {
    word: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for word in (name, name[:3], name[:4])
    if word != "jui"
}
MONTH = rf"(?:{'|'.join(sorted(_MONTHS, key=len, reverse=True))})\.?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"

_YEAR = r"(?P<year>(?:1[5-9]|2[0-2])\d\d|9999)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_NUMBER = r"(?P<month>0?[1-9]|1[0-2])"
_NAME = rf"(?P<name>{MONTH})"
_GAP = r"(?:\sde\s|[-/,\s]*)"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
)
_TIME = rf"(?:(?:T|[,:\s]+(?:at\s)?){_CLOCK}\s*(?:Z|UTC|GMT)?\s*(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
_FORMS = [
    re.compile(WEEKDAY + form + _TIME, re.IGNORECASE)
    for form in (
        rf"(?P<first>\d\d?)(?P<mark>[-/._ ]) ?(?P<next>\d\d?)(?P=mark) ?{_YEAR}",
        rf"{_YEAR}(?P<mark>[-/._ ]) ?{_NUMBER}(?P=mark) ?{_DAY}",
        rf"(?:{_DAY}{_GAP})?{_NAME}{_GAP}{_YEAR}",
        rf"{_NAME}{_GAP}{_DAY}[-/,\s]+{_YEAR}",
        rf"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY})?",
        rf"{_NUMBER}[-/._ ]{_YEAR}",
        rf"{_YEAR}[-/m_ ]{_NUMBER}",
        rf"{_YEAR}年{_NUMBER}月(?:{_DAY}日)?",
        rf"{_YEAR}{_GAP}q(?P<quarter>[1-4])",
        rf"(?=q[1-4]|[1-4]q)q?(?P<quarter>[1-4])q?{_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}w(?P<week>\d\d?)",
    )
]
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE)


def date_fields(text: str) -> dict[str, str] | None:
    """The parts of a date with a four-digit year; None for any other text."""
    for form in _FORMS:
        if match := form.fullmatch(text):
            return {name: part for name, part in match.groupdict().items() if part}
    return None


def is_date(text: str) -> bool:
    """Whether a text has the form of a date with a four-digit year."""
    return bool(ISO_DATE.fullmatch(text) or date_fields(text))


def read_dates(texts: np.ndarray, order: str) -> np.ndarray:
    """The seconds of each date, or NaN. `order` settles forms such as 03/04/2026."""
    iso = (text if ISO_DATE.fullmatch(text) else _as_iso(text.strip(), order) for text in texts)
    return parse_dates(np.fromiter(iso, object, len(texts)))


def read_time_of_day(text: str) -> float:
    """The seconds since midnight, or NaN."""
    match = _TIME_OF_DAY.fullmatch(text.strip())
    if match is None:
        return np.nan
    hour, minute, second = _clock({name: part for name, part in match.groupdict().items() if part})
    is_valid = hour < 24 and int(minute) < 60 and float(second) < 60
    return hour * 3600 + int(minute) * 60 + float(second) if is_valid else np.nan


def _clock(fields: dict[str, str]) -> tuple[int, str, str]:
    hour = int(fields.get("hour", 0))
    if "half" in fields and hour <= 12:
        hour = hour % 12 + 12 * (fields["half"].lower() == "p")
    return hour, fields.get("minute", "00"), fields.get("second", "00").replace(",", ".")


def _as_iso(text: str, order: str) -> str:
    """The ISO spelling, which may name a day that does not exist, or "" if there is none."""
    fields = date_fields(text)
    if fields is None:
        return ""
    year, month, day = int(fields["year"]), int(fields.get("month", 0)), int(fields.get("day", 1))
    if "first" in fields:
        first, second = int(fields["first"]), int(fields["next"])
        day, month = (first, second) if order == "day first" else (second, first)
    elif "name" in fields:
        month = _MONTHS.get(fields["name"].lower().rstrip("."), 0)
    elif "quarter" in fields:
        month = 3 * int(fields["quarter"]) - 2
    elif "week" in fields:
        with suppress(ValueError):  # The month stays 0 if the year has no such week.
            year, month, day = dt.date.fromisocalendar(year, int(fields["week"]), 1).timetuple()[:3]
    hour, minute, seconds = _clock(fields)
    return f"{year}-{month:02}-{day:02}T{hour:02}:{minute}:{seconds}{fields.get('zone', '')}"
