"""Write the numpydoc "Parameters" and "Attributes" sections of a class.

`params.py` and `attributes.py` are the callers. An estimator's own docstring holds the rest::

    text = parameter_entry("max_depth", constraints, None, "How deep a tree may grow.")
    cls.__doc__ = with_section(cls.__doc__, "Parameters", text)
"""

import inspect
import re
import textwrap
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from skensemble._common.compat import HasMethods, Hidden, Interval, Options

_NAMED_CONSTRAINTS = {
    "boolean": "bool",
    "verbose": "int",
    "random_state": "int, RandomState instance or None",
    "cv_object": "int, splitter, iterable or None",
}
_HEADING = re.compile(r"^[A-Z][A-Za-z ]+\n-{3,}$", re.MULTILINE)


def _describe(constraint: Any) -> str:
    """The values that one constraint accepts, in numpydoc's words."""
    if isinstance(constraint, str):
        return _NAMED_CONSTRAINTS.get(constraint, constraint)
    if isinstance(constraint, Interval):
        kind = "int" if constraint.type is Integral else "float"
        includes_left = constraint.closed in ("left", "both")
        if constraint.left is None:
            return kind
        if constraint.right is None:
            return f"{kind} {'>=' if includes_left else '>'} {constraint.left}"
        opening = "[" if includes_left else "("
        closing = "]" if constraint.closed in ("right", "both") else ")"
        return f"{kind} in {opening}{constraint.left}, {constraint.right}{closing}"
    if isinstance(constraint, Options):
        return "{" + ", ".join(sorted(map(repr, constraint.options))) + "}"
    if isinstance(constraint, HasMethods):
        return "estimator" if "fit" in constraint.methods else "object"
    if constraint is Integral:
        return "int"
    return getattr(constraint, "__name__", str(constraint))


def parameter_entry(name: str, constraints: Sequence[Any], default: Any, description: str) -> str:
    """One parameter's entry. `default` is `inspect.Parameter.empty` if it is required."""
    kinds = " or ".join(_describe(each) for each in constraints if not isinstance(each, Hidden))
    suffix = "" if default is inspect.Parameter.empty else f", default={default!r}"
    return entry(name, kinds + suffix, description)


def entry(name: str, kind: str, description: str) -> str:
    """A name and its type, above the indented description."""
    body = textwrap.fill(
        " ".join(description.split()),
        width=84,
        initial_indent="    ",
        subsequent_indent="    ",
        break_on_hyphens=False,
    )
    return f"{name} : {kind}\n{body}"


def with_section(docstring: str | None, title: str, body: str) -> str:
    """The docstring with a new section between its opening text and its first section."""
    text = inspect.cleandoc(docstring or "")
    heading = _HEADING.search(text)
    cut = heading.start() if heading else len(text)
    return f"{text[:cut].rstrip()}\n\n{title}\n{'-' * len(title)}\n{body}\n\n{text[cut:]}\n"
