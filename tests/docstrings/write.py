"""Make an estimator's docstring from the table, and put it into the source."""

import ast
import inspect
import textwrap
import tomllib
from numbers import Integral
from pathlib import Path

from skensemble._compat import HasMethods, Hidden, Interval, StrOptions
from tests.docstrings.public import sections

TABLE = tomllib.loads(Path(__file__).with_name("table.toml").read_text("utf-8"))
TYPE_NAMES = {
    None: "None",
    Integral: "int",
    "boolean": "bool",
    "verbose": "int",
    "random_state": "int, RandomState instance or None",
}


def describe_interval(interval):
    kind = "int" if interval.type is Integral else "float"
    has_left, has_right = (interval.closed in (end, "both") for end in ("left", "right"))
    if interval.right is None:
        return f"{kind} {'>=' if has_left else '>'} {interval.left}"
    opening, closing = "[" if has_left else "(", "]" if has_right else ")"
    return f"{kind} in {opening}{interval.left}, {interval.right}{closing}"


def describe(constraint):
    """The words for the values that one constraint allows."""
    if isinstance(constraint, Interval):
        return describe_interval(constraint)
    if isinstance(constraint, StrOptions):
        return "{" + ", ".join(map(repr, sorted(constraint.options))) + "}"
    if isinstance(constraint, HasMethods):
        return "estimator"
    return TYPE_NAMES.get(constraint, getattr(constraint, "__name__", constraint))


def allowed_values(cls, name):
    constraints = cls._parameter_constraints[name]
    return " or ".join(describe(each) for each in constraints if not isinstance(each, Hidden))


def entry_for(cls, entries):
    """The last of a name's entries that holds for the class, or None."""
    family = {base.__name__ for base in cls.__mro__}
    holding = [each for each in entries if family.intersection(each.get("of", family))]
    return holding[-1] if holding else None


def item(name, kind, text):
    lines = textwrap.wrap(" ".join(text.split()), 80, break_on_hyphens=False)
    return "\n    ".join([f"{name} : {kind}", *lines])


def parameter_items(cls):
    for name, parameter in inspect.signature(cls).parameters.items():
        entry = entry_for(cls, TABLE["parameters"].get(name, []))
        if entry is None:
            raise LookupError(f"table.toml has no entry for `{name}` of {cls.__name__}.")
        kind = entry.get("type") or allowed_values(cls, name)
        if parameter.default is not parameter.empty:
            kind += f", default={parameter.default!r}"
        yield item(name, kind, entry["text"])


def attribute_items(cls):
    for name, entries in TABLE["attributes"].items():
        if entry := entry_for(cls, entries):
            yield item(name, entry["type"], entry["text"])


def docstring(cls):
    """The docstring that the class should have, without indentation."""
    present = sections(cls)
    summary = present.pop("")
    written = {
        "Parameters": "\n\n".join(parameter_items(cls)),
        "Attributes": "\n\n".join(attribute_items(cls)),
    }
    parts = written | {heading: text for heading, text in present.items() if heading not in written}
    blocks = [f"{heading}\n{'-' * len(heading)}\n{text}" for heading, text in parts.items() if text]
    return "\n\n".join([summary, *blocks])


def rewrite(cls):
    """Replace the docstring of the class in its source file."""
    path = Path(inspect.getfile(cls))
    source = path.read_text("utf-8")
    classes = [node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
    old = next(node.body[0] for node in classes if node.name == cls.__name__)
    text = docstring(cls).replace("\\", "\\\\")
    lines = source.split("\n")
    lines[old.lineno - 1 : old.end_lineno] = [textwrap.indent(f'"""{text}\n"""', "    ")]
    path.write_text("\n".join(lines), "utf-8")
