import inspect

import pytest

from tests.docstrings.public import estimators
from tests.docstrings.write import TABLE, docstring, entry_for


@pytest.mark.parametrize("cls", estimators())
def test_the_source_is_in_step_with_the_table(cls):
    assert inspect.getdoc(cls) == docstring(cls), "Run `python -m tests.docstrings`."


@pytest.mark.parametrize("section", TABLE)
def test_every_entry_is_used(section):
    classes = estimators()
    for name, entries in TABLE[section].items():
        owners = [
            cls for cls in classes if section == "attributes" or name in cls._parameter_constraints
        ]
        used = [entry_for(cls, entries) for cls in owners]
        assert all(entry in used for entry in entries), name
