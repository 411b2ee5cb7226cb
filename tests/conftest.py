"""Settings for the whole test suite."""

import os
import sys

import pytest

from skensemble._engine.core.segments import keep_freed_memory

# Set before matplotlib is imported, so that no test opens a window.
os.environ["MPLBACKEND"] = "Agg"

# Its untouched block would count in the first test that traces memory.
keep_freed_memory()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
