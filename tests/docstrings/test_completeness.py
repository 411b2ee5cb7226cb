"""Everything public has the sections of a numpydoc docstring."""

import inspect
import re

import pytest

from skensemble.tree._view import TreeView
from tests.docstrings.public import exported, sections

CLASSES = [*filter(inspect.isclass, exported()), TreeView]
FUNCTIONS = [each for each in exported() if not inspect.isclass(each)]


def own_methods(cls):
    """The public methods that this package defines, with `available_if` looked through."""
    found = [inspect.getattr_static(cls, name) for name in dir(cls) if not name.startswith("_")]
    functions = [getattr(each, "__func__", getattr(each, "fn", each)) for each in found]
    return [f for f in functions if inspect.isfunction(f) and f.__module__.startswith("skensemble")]


METHODS = list(dict.fromkeys(method for cls in CLASSES for method in own_methods(cls)))


def each(documented):
    return pytest.mark.parametrize("documented", documented, ids=lambda one: one.__qualname__)


@each(CLASSES + FUNCTIONS + METHODS)
def test_the_parameters_are_those_of_the_signature_in_order(documented):
    expected = [
        name for name in inspect.signature(documented).parameters if name not in ("self", "cls")
    ]
    heads = re.findall(
        r"^(\S.*?)(?: : .*)?\n +\S", sections(documented).get("Parameters", ""), re.M
    )
    assert [name.lstrip("*") for head in heads for name in head.split(", ")] == expected


@each(FUNCTIONS + METHODS)
def test_a_result_is_described(documented):
    has_result = inspect.signature(documented).return_annotation is not None
    found = sections(documented)
    assert found[""]
    assert bool(found.get("Returns") or found.get("Yields")) == has_result


@each(CLASSES + FUNCTIONS)
def test_related_tools_are_named(documented):
    assert sections(documented).get("See Also")


@each(CLASSES)
def test_a_class_has_an_example(documented):
    assert ">>> " in sections(documented).get("Examples", "")
