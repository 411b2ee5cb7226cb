"""Conditions, levels and names as plain text."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from skensemble.tree._outline import Condition


def printable(text: Any) -> str:
    """Spell out line breaks and other control characters, which would upset the layout."""
    plain = str(text)
    if plain.isprintable():
        return plain
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in plain
    )


def level_text(level: Any) -> str:
    """A level as its user would write it, in quotes if it could be misread inside a set."""
    if isinstance(level, np.datetime64 | np.timedelta64):
        return _time_text(level.item()).replace(",", "")
    if isinstance(level, float | np.floating):
        return str(level).removesuffix(".0")
    text = str(level)
    is_bare = text == text.strip() and text.isprintable() and not set(text) & set(",{}")
    return text if text and is_bare else repr(text)


def _time_text(time: Any) -> str:
    """A date or duration, without the time of day if that is midnight."""
    return str(time).removesuffix(" 00:00:00").removesuffix(", 0:00:00")


def set_text(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"


def operand_text(condition: Condition, number_text: Callable[[float], str]) -> str:
    """What stands to the right of a condition's operator; empty if nothing does."""
    operand = condition.operand
    if operand is None:
        return ""
    if not isinstance(operand, tuple):
        return number_text(operand) if isinstance(operand, float) else _time_text(operand)
    if condition.operator == "=" and len(operand) == 1:
        return level_text(operand[0])
    return set_text(map(level_text, operand))


def fixed_point(number: float, decimals: int | None) -> str:
    return str(float(number)) if decimals is None else f"{number:.{decimals}f}"


def read_names(names: Any, parameter: str) -> list[str]:
    """The strings in an array-like of feature or class names."""
    array = np.asarray(names, dtype=object)
    if array.ndim != 1:
        raise ValueError(f"{parameter} must be a flat list of names, got {names!r}.")
    return [str(name) for name in array]
