"""The pytest plugin that puts our classes under scikit-learn's public names."""

import re
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.inspection  # Imported now, so that it holds the stock classes, as for users.
import sklearn.tree

import skensemble

ENTRY = re.compile(r"(\S+::.+?) +# (private|stream|difference|unrelated): \S.*")


def read_expected_failures():
    """The kind of each listed test, by its name."""
    kinds = {}
    for line in Path(__file__).with_name("expected_failures.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            entry = ENTRY.fullmatch(line)
            if entry is None:
                raise ValueError(f"Expected 'file::test  # kind: reason', but found {line!r}.")
            kinds[entry[1]] = entry[2]
    return kinds


KINDS = read_expected_failures()


def expected_kind(case):
    """How the list explains one case, or its whole test function. None if it does not."""
    return KINDS.get(case) or KINDS.get(case.partition("[")[0])


def pytest_configure(config):
    # All are looked up before any is replaced, since skensemble imports the stock classes too.
    replacements = [
        (module, name, getattr(skensemble, name))
        for module in (sklearn.tree, sklearn.ensemble)
        for name in module.__all__
        if not name.startswith("Base")
    ]
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for replacement in replacements:
        patch.setattr(*replacement)


def pytest_collection_modifyitems(config, items):
    unrelated = [item for item in items if expected_kind(item.nodeid) == "unrelated"]
    config.hook.pytest_deselected(items=unrelated)
    items[:] = [item for item in items if item not in unrelated]
