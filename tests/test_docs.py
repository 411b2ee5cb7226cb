"""Run the code that users read: the manual, the README, the examples and the docstrings."""

import doctest
import importlib
import re
import runpy
import textwrap
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^( *)```python\b.*?\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
OPTIONAL = {
    *("dask", "distributed", "lightgbm", "matplotlib", "onnxruntime", "pandas", "polars"),
    *("mlflow", "onnx"),
    *("pyarrow", "shap", "skl2onnx", "sklearn.callback", "skops", "treelite", "xgboost"),
}

pytestmark = pytest.mark.filterwarnings("ignore:.*non-interactive:UserWarning")


def files_holding(text, *patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return [path.relative_to(ROOT).as_posix() for path in paths if text in path.read_text("utf-8")]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


@contextmanager
def skipping_without_optional_packages():
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        pytest.skip(f"needs {error.name}")


@pytest.mark.parametrize("page", files_holding("```python", "README.md", "docs/**/*.md"))
def test_the_blocks_of_a_page_run_in_order(page):
    text = (ROOT / page).read_text("utf-8")
    blocks = list(PYTHON_BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    namespace = {"__name__": "__main__"}
    with skipping_without_optional_packages():
        for block in blocks:
            # Blank lines in front make a traceback give the line on the page.
            source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
            exec(compile(source, ROOT / page, "exec"), namespace)


@pytest.mark.parametrize("script", files_holding("import", "docs/examples/*.py"))
def test_an_example_runs(script, monkeypatch):
    monkeypatch.setattr("sys.argv", [script])
    with skipping_without_optional_packages():
        runpy.run_path(str(ROOT / script), run_name="__main__")


@pytest.mark.parametrize("source", files_holding(">>> ", "skensemble/**/*.py"))
def test_docstring_examples_give_what_they_show(source):
    name = source.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    with skipping_without_optional_packages():
        assert doctest.testmod(importlib.import_module(name), optionflags=flags).failed == 0


def test_the_architecture_names_files_and_functions_that_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    sources = [*ROOT.glob("skensemble/**/*.py"), *ROOT.glob("tests/**/*.py")]
    for name in re.findall(r"`([\w/]+\.py)`", text):
        assert any(path.as_posix().endswith(f"/{name}") for path in sources), name
    steps = re.findall(r"^\| \d+ \| `(.+?)` \| `(.+?)` \|", text, re.MULTILINE)
    assert steps
    for path, name in steps:
        module = importlib.import_module("skensemble." + path[:-3].replace("/", "."))
        assert callable(attrgetter(name)(module))
