"""The public API against scikit-learn's: all of theirs, in the same places, plus keywords."""

import importlib
import inspect
from inspect import Parameter

import pytest
import sklearn.ensemble
import sklearn.tree

import skensemble
from skensemble._compat import SKLEARN_VERSION

STOCK = {
    name: (module.__name__.replace("sklearn", "skensemble"), getattr(module, name))
    for module in (sklearn.tree, sklearn.ensemble)
    for name in module.__all__
    if not name.startswith("Base")
}
CLASSES = [name for name in STOCK if name[0].isupper()]
OUR_CLASSES = [name for name in skensemble.__all__ if name[0].isupper()]
OUR_DEFAULTS = {"categorical_features": "from_dtype", "tol": "auto"}
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

needs_reference = pytest.mark.skipif(
    SKLEARN_VERSION < (1, 10), reason="the API is that of scikit-learn 1.10"
)


def differences(ours, theirs):
    """What would break or change a call that was written for `theirs`."""
    ours, theirs = inspect.signature(ours).parameters, inspect.signature(theirs).parameters
    positions = [
        [name for name, parameter in side.items() if parameter.kind in POSITIONAL]
        for side in (ours, theirs)
    ]
    if positions[0] != positions[1]:
        yield f"positional parameters are {positions[0]}, not {positions[1]}"
    for name, stock in theirs.items():
        if stock.kind is Parameter.VAR_KEYWORD:
            if not any(parameter.kind is stock.kind for parameter in ours.values()):
                yield f"**{name} is missing"
        elif name not in ours:
            yield f"{name} is missing"
        elif stock.default is Parameter.empty:
            continue  # Existing calls pass it, so a default of ours changes none of them.
        elif repr(ours[name].default) != repr(OUR_DEFAULTS.get(name, stock.default)):
            yield f"{name} defaults to {ours[name].default!r}, not {stock.default!r}"
    for name in ours.keys() - theirs.keys():
        if ours[name].kind is Parameter.KEYWORD_ONLY and ours[name].default is Parameter.empty:
            yield f"{name} is required"


def test_the_reference_has_22_estimators():
    assert len(CLASSES) == 22


@pytest.mark.parametrize("name", STOCK)
def test_a_name_is_where_scikit_learn_has_it_and_is_our_own(name):
    ours = getattr(importlib.import_module(STOCK[name][0]), name)
    assert ours.__module__.startswith("skensemble.")
    assert getattr(skensemble, name) is ours


@needs_reference
@pytest.mark.parametrize("name", STOCK)
def test_parameters_match(name):
    assert list(differences(getattr(skensemble, name), STOCK[name][1])) == []


@needs_reference
@pytest.mark.parametrize("name", CLASSES)
def test_methods_match(name):
    ours, theirs = getattr(skensemble, name), STOCK[name][1]
    problems = []
    for method, stock in inspect.getmembers(theirs, inspect.isfunction):
        if method.startswith("_") and method not in ("__len__", "__getitem__", "__iter__"):
            continue
        if not hasattr(ours, method):
            problems.append(f"{method} is missing")
        else:
            problems += [f"{method}: {each}" for each in differences(getattr(ours, method), stock)]
    assert problems == []


@pytest.mark.parametrize("name", OUR_CLASSES)
def test_every_parameter_is_validated_and_documented(name):
    cls = getattr(skensemble, name)
    names = list(inspect.signature(cls).parameters)
    assert list(cls._parameter_constraints) == names
    assert [each for each in names if f"\n{each} : " not in inspect.getdoc(cls)] == []
