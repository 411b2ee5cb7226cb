"""The rules for what may import what."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import skensemble

ROOT = Path(__file__).parents[1]
MODULES = sorted(path.relative_to(ROOT) for path in (ROOT / "skensemble").rglob("*.py"))

# From the bottom. Everything else in the package is a tool that sits on top of these.
LAYERS = [
    "_moved",
    "_engine",
    "_compat",
    "_losses",
    "_input",
    "_state",
    "_estimator",
    "tree",
    "ensemble",
]
NOT_FOR_OUR_WORK = ("sklearn.tree", "sklearn.ensemble", "sklearn._loss")
COMPILERS = {"numba", "cython", "Cython", "cffi", "ctypes", "jax"}

each_module = pytest.mark.parametrize("module", MODULES, ids=Path.as_posix)


def imported_names(module):
    """The full dotted name of everything that a module imports, inside functions too."""
    for node in ast.walk(ast.parse((ROOT / module).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = module.parts[: -node.level] if node.level else ()
            for alias in node.names:
                yield ".".join(filter(None, [*package, node.module, alias.name]))


def height(dotted_name):
    part = [*dotted_name.split("."), ""][1]
    return LAYERS.index(part) if part in LAYERS else len(LAYERS)


@each_module
def test_imports_run_downward(module):
    own = height(".".join(module.with_suffix("").parts))
    ours = [name for name in imported_names(module) if name.split(".")[0] == "skensemble"]
    assert [name for name in ours if height(name) > own] == []


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(module.with_suffix("").parts).removesuffix(".__init__"): module
        for module in MODULES
    }
    del paths["skensemble"]  # It only forwards names, when they are first used.

    def module_of(name):
        return name if name in paths else name.rpartition(".")[0]

    graph = {
        name: {module_of(each) for each in imported_names(path)} & paths.keys()
        for name, path in paths.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(paths)


def test_only_compat_and_interop_reach_into_scikit_learn():
    offences = [
        f"{module}: {name}"
        for module in MODULES
        if "compat" not in str(module) and "interop" not in str(module)
        for name in imported_names(module)
        if name.startswith("sklearn.") and ("._" in name or name.startswith(NOT_FOR_OUR_WORK))
    ]
    assert offences == []


def test_nothing_is_compiled():
    packages = {name.split(".")[0] for module in MODULES for name in imported_names(module)}
    assert not packages & COMPILERS


def packages_loaded_by(statement):
    script = f"{statement}\nimport sys\nprint(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    return {name.split(".")[0] for name in output.split()}


def test_the_engine_needs_only_numpy_and_scipy():
    assert not packages_loaded_by("import skensemble._engine") & {"sklearn", "joblib", "narwhals"}


def test_the_estimators_load_no_optional_package():
    loaded = packages_loaded_by("from skensemble import *")
    assert not loaded & {"dask", "distributed", "matplotlib", "polars", "skops", "tqdm"}


@pytest.mark.parametrize(
    "tool", ["inspection", "interop", "dask", "persistence", "model_selection"]
)
def test_tools_reach_into_no_private_attribute_of_our_estimators(tool):
    private = {
        attribute
        for name in skensemble.__all__
        for base in getattr(getattr(skensemble, name), "__mro__", ())
        if base.__module__.startswith("skensemble")
        for attribute in vars(base)
        if attribute.startswith("_") and not attribute.startswith("__")
    }
    used = {
        f"{module}: {node.attr}"
        for module in MODULES
        if module.parts[1] == tool
        for node in ast.walk(ast.parse((ROOT / module).read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in private
        if getattr(node.value, "id", None) not in ("self", "stock")
    }
    assert used == set()
