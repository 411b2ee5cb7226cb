"""Settings for the whole test suite."""

import os
import sys

import pytest

# Set before matplotlib is imported, so that no test opens a window.
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
