"""Find what users can import, and read its docstrings."""

import importlib
import inspect
import pkgutil
import re

import skensemble

HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def exported():
    """The classes and functions in `__all__` of the package and of its public modules."""
    names = [each.name for each in pkgutil.iter_modules(skensemble.__path__)]
    modules = [importlib.import_module(f"skensemble.{name}") for name in names if name[0] != "_"]
    found = [getattr(module, name) for module in [skensemble, *modules] for name in module.__all__]
    return list(dict.fromkeys(filter(callable, found)))


def estimators():
    """The public classes that are declared with `@parameters`."""
    return [each for each in exported() if "_own_constraints" in vars(each)]


def sections(documented):
    """The text under each heading of a docstring, with the summary under the empty heading."""
    parts = ["", *HEADING.split(inspect.cleandoc(documented.__doc__ or ""))]
    return {heading: text.strip() for heading, text in zip(parts[::2], parts[1::2], strict=True)}
