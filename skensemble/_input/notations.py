"""How a text column is written. That is decided at fit, and later text is read the same way.

A notation is a pair: a convention, such as "day first" or "decimal comma", and a unit. The
convention is "" if the training texts did not need one; later texts must then not need one either.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from skensemble._input.columns import ColumnError, object_array
from skensemble._input.disguises import MOST_BANDS, find_disguise
from skensemble._input.text import find_namesakes, parse, recognize, spells_nan
from skensemble._input.written_dates import ORDERS, is_date, read_dates, read_time_of_day
from skensemble._input.written_numbers import MARKS, split_amount

Notation = tuple[str, str]
INTERVALS: Notation = ("intervals", "")

_INTERVAL = re.compile(r"\s*([(\[])([^,]+),([^,]+)([)\]])\s*")
# As a number, 01.2026 would come before 12.2025.
_MONTH_DOT_YEAR = re.compile(r"(?:0[1-9]|1[0-2])\.(?:19|20)\d\d")
_REMEDIES = {
    "number": "pandas.to_numeric, or read_csv's decimal, thousands and na_values",
    "date": "pandas.to_datetime and a format",
}


class Reading(NamedTuple):
    """What the distinct texts of a column stand for."""

    kind: str
    values: np.ndarray
    notation: Notation | None = None


def interpret(texts: np.ndarray) -> Reading:
    """Read texts as numbers, dates or levels. Refuse numbers and dates that need a guess."""
    reading = Reading(*recognize(texts))
    if reading.kind == "text" or (len(texts) > 2 and all(map(_MONTH_DOT_YEAR.fullmatch, texts))):
        reading = _as_written(texts) or reading
    is_bare = reading.kind == "number" and not (reading.notation and reading.notation[1])
    if is_bare and (namesakes := find_namesakes(texts, reading.values)):
        if len(texts) > MOST_BANDS:
            raise _refusal("number", "{!r} and {!r} would become one number".format(*namesakes))
        return Reading("text", texts)
    if reading.kind == "text" and (disguise := find_disguise(texts)):
        kind, example = disguise
        raise _refusal(kind, f"{example!r} cannot be read as one without guessing")
    return reading


def _refusal(kind: str, reason: str) -> ColumnError:
    return ColumnError(
        f"is text that looks like {kind}s, but {reason}. Either convert the column (with "
        f"{_REMEDIES[kind]}), or, if its values are levels, give it a categorical dtype or list it "
        "in categorical_features."
    )


def _as_written(texts: np.ndarray) -> Reading | None:
    """The reading in the one notation that fits all texts, if there is one."""
    # One gap may come first, so two values are enough to rule a kind out.
    first = [text.strip() for text in texts[:2]]
    if any(map(is_date, first)) and (reading := _settle(texts, "date", "")):
        return reading
    if not np.isnan(list(map(read_time_of_day, first))).all():
        # Beside 1:02:03, the text 20:30 may well be minutes and seconds.
        is_uniform = len({text.count(":") for text in texts} - {0}) == 1
        return _settle(texts, "duration", "") if is_uniform else None
    if not any(map(split_amount, first)):
        return None
    units, is_evident = set(), len(texts) > MOST_BANDS
    for text in texts[~spells_nan(texts)]:
        if (amount := split_amount(text)) is None:
            return None
        units.add(amount.unit)
        is_evident = is_evident or amount.is_evident
    # A price of 0 often lacks its currency, but 12A beside 12 is a code.
    if len(units - {""}) > 1 or not is_evident or (len(units) > 1 and not _is_money(texts)):
        return None
    return _settle(texts, "number", max(units))


def _is_money(texts: np.ndarray) -> bool:
    return any(amount and amount.is_money for amount in map(split_amount, texts))


def _settle(texts: np.ndarray, kind: str, unit: str) -> Reading | None:
    """The reading under the only convention that fits, or under any if they all agree."""
    readings = _readings(texts, kind, ("", unit))
    fitting = [
        Reading(kind, values, (convention, unit))
        for convention, values in readings.items()
        if spells_nan(texts[np.isnan(values)]).all()
    ]
    if len(fitting) < 2:
        return fitting[0] if fitting else None
    agree = np.array_equal(fitting[0].values, fitting[1].values, equal_nan=True)
    return fitting[0]._replace(notation=("", unit)) if agree else None


def _readings(texts: np.ndarray, kind: str, notation: Notation) -> dict[str, np.ndarray]:
    """The values of the texts under each convention that the notation leaves open."""
    convention, unit = notation
    if kind == "duration":
        return {"": np.fromiter(map(read_time_of_day, texts), np.float64, len(texts))}
    if kind == "date":
        return {each: read_dates(texts, each) for each in ORDERS if convention in ("", each)}
    # Without its sign, a percentage could be a share.
    units = (unit,) if is_percentage(notation) else (unit, "")
    amounts = [each if each and each.unit in units else None for each in map(split_amount, texts)]
    return {
        mark: np.array([amount.value(mark) if amount else np.nan for amount in amounts])
        for mark in MARKS
        if convention in ("", mark)
    }


def read_in(notation: Notation, texts: np.ndarray, kind: str) -> np.ndarray:
    """Read each text by itself; NaN where it does not fit the notation or has two readings."""
    readings = list(_readings(texts, kind, notation).values())
    lowest, highest = np.fmin.reduce(readings), np.fmax.reduce(readings)
    return np.where(lowest == highest, lowest, np.nan)


def is_percentage(notation: Notation | None) -> bool:
    """Whether the column is one in which a bare number could be a percentage or a share."""
    return notation is not None and notation[1] == "%"


def common_notation(notations: Iterable[Notation | None]) -> Notation | None:
    """The notation of a column whose parts were read apart."""
    found = [notation for notation in notations if notation is not None]
    if not found:
        return None
    conventions, units = (set(parts) - {""} for parts in zip(*found, strict=True))
    if len(conventions) > 1 or len(units) > 1:
        clash = " and ".join(sorted(conventions if len(conventions) > 1 else units))
        raise ColumnError(f"is written in more than one way: {clash}. Convert the column.")
    return max(conventions, default=""), max(units, default="")


def are_intervals(texts: np.ndarray) -> bool:
    """Whether some of the texts are intervals such as (0, 10]."""
    return any(map(_INTERVAL.fullmatch, texts))


def respell_intervals(texts: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    """Give equal intervals, such as (0, 10] and (0.0, 10.0], one spelling: a level's if any."""
    known = [] if levels is None else levels.tolist()
    is_level = set(known)
    if is_level.issuperset(texts):
        return texts
    spelt = [*known, *sorted(set(texts) - is_level)]
    first: dict[Any, str] = {}
    usual = {
        text: first.setdefault(bounds, text)
        for text, bounds in zip(spelt, _bounds(spelt), strict=True)
    }
    return object_array(map(usual.__getitem__, texts))


def _bounds(texts: list[str]) -> list[Any]:
    """For each interval its brackets and the values of its ends. Other text stands for itself."""
    matches = list(map(_INTERVAL.fullmatch, texts))
    ends = object_array({end for match in matches if match for end in match.group(2, 3)})
    value: dict[str, Any] = {end: end.strip() for end in ends}
    for kind in ("number", "date", "duration"):
        for end, number in zip(ends, parse(ends, kind), strict=True):
            # Larger integers are not told apart as floats.
            if abs(number) < 2**53:
                value[end] = kind, number
    return [
        (match[1], value[match[2]], value[match[3]], match[4]) if match else text
        for text, match in zip(texts, matches, strict=True)
    ]
