"""A platform on which the engine's packed integers would overflow is refused."""

import runpy
import sys

import numpy as np
import pytest

import skensemble


def test_a_32_bit_python_is_refused_at_import(monkeypatch):
    assert np.iinfo(np.int_).max == sys.maxsize
    monkeypatch.setattr(sys, "maxsize", 2**31 - 1)
    with pytest.raises(ImportError, match="64-bit Python"):
        runpy.run_path(skensemble.__file__)
