"""Dates and durations as float64 seconds. Dates count from 1970-01-01 UTC.

Every route adds a correctly rounded fraction to a whole number of seconds, so one moment gives
one float whatever its unit, time zone or spelling.
"""

import datetime as dt
import re
from typing import Any

import numpy as np

_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15}
_EPOCH = dt.datetime(1970, 1, 1)

ISO_DATE = re.compile(
    r"\s*(?=\d{4}-\d\d-|[12])(\d{4}-(?:0[1-9]|1[0-2]))(?:-(0[1-9]|[12]\d|3[01])"
    r"(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(\.\d+)?)?"
    r"(?: ?(?:Z|UTC|([+-]\d\d)(?::?(\d\d))?))?)?)?\s*",
    re.ASCII,
)
# ISO 8601 (P1DT2H3M4.5S), then the form that pandas writes (1 days 02:03:04.5), then a
# clock's (02:03:04.5). That needs all three parts, since 20:30 may be minutes and seconds.
_DURATIONS = (
    re.compile(r"(-?)P(?=.)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(\.\d+)?S)?)?"),
    re.compile(r"()(-?\d+) days?(?:,? \+?(\d\d?):(\d\d):(\d\d)(\.\d+)?)?"),
    re.compile(r"(-?)()(\d+):([0-5]\d):([0-5]\d)(\.\d+)?"),
)


def to_seconds(values: np.ndarray) -> np.ndarray:
    """Convert a datetime64 or timedelta64 array; NaT becomes NaN."""
    unit, _ = np.datetime_data(values.dtype)
    if unit not in _TICKS_PER_SECOND:
        unit = "s"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    per_second = _TICKS_PER_SECOND.get(unit, 1)
    whole, rest = np.divmod(ticks, per_second)
    return np.where(np.isnat(values), np.nan, whole + rest / per_second)


def from_seconds(seconds: Any, kind: str) -> np.ndarray:
    """Convert finite seconds to dates or durations, to the nearest microsecond."""
    whole, fraction = np.divmod(np.asarray(seconds, dtype=np.float64), 1)
    ticks = whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
    return np.asarray(ticks).view("M8[us]" if kind == "date" else "m8[us]")


def object_seconds(value: Any) -> float:
    """Convert one date, time of day or duration of Python, NumPy or pandas."""
    if isinstance(value, np.generic):
        return float(to_seconds(np.array([value]))[0])
    if isinstance(value, dt.datetime):
        value = value - (_EPOCH if value.tzinfo is None else _EPOCH.replace(tzinfo=dt.UTC))
    elif isinstance(value, dt.date):
        value = value - _EPOCH.date()
    elif isinstance(value, dt.time):
        value = dt.datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
    nanoseconds = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
    return float(value.days * 86400 + value.seconds + nanoseconds / 1e9)


def parse_dates(texts: np.ndarray) -> np.ndarray:
    """Read ISO dates; any other text becomes NaN."""
    seconds = np.full(len(texts), np.nan)
    fields = [match and match.groups("0") for match in map(ISO_DATE.fullmatch, texts)]
    found = np.fromiter(map(bool, fields), bool, len(fields))
    if not found.any():
        return seconds
    table = np.array(list(filter(None, fields)), dtype=object)
    month = table[:, 0].astype("M8[M]")
    day, hour, minute, second, fraction, zone_hour, zone_minute = table[:, 1:].astype(float).T
    date = month.astype("M8[D]") + np.maximum(day - 1, 0).astype("m8[D]")
    zone = zone_hour * 3600 + np.copysign(zone_minute, zone_hour) * 60
    whole = to_seconds(date) + hour * 3600 + minute * 60 + second - zone
    day_exists = date.astype("M8[M]") == month
    seconds[found] = np.where(day_exists, whole + fraction, np.nan)
    return seconds


def parse_duration(text: str) -> float:
    """Read one duration; any other text becomes NaN."""
    for pattern in _DURATIONS:
        if match := pattern.fullmatch(text.strip()):
            sign, days, hours, minutes, seconds, fraction = match.groups("0")
            whole = int(days or 0) * 86400 + int(hours) * 3600 + int(minutes) * 60 + int(seconds)
            nanoseconds = whole * 10**9 + round(float(fraction) * 1e9)
            whole, rest = divmod(-nanoseconds if sign else nanoseconds, 10**9)
            return whole + rest / 1e9
    return np.nan
