"""Short ways to build and read tables in the input tests."""

import numpy as np
import pytest

from skensemble._input.training import read_training

LIBRARIES = ["pandas", "polars", "pyarrow"]


class Model:
    """Stands where an estimator would, for its name in messages and its attributes."""


def frame(library, **columns):
    module = pytest.importorskip(library)
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)


def column(values, dtype=object):
    return np.array(values, dtype=dtype).reshape(-1, 1)


def fit(X, *args, **kwargs):
    return read_training(Model(), X, *args, **kwargs)


def read(schema, X):
    """Read later input, after checking that short and long batches, two routes, agree."""
    short = schema.read(Model(), X)
    if isinstance(X, np.ndarray):
        long = np.tile(X, (20, 1))
    elif isinstance(X, list):
        long = X * 20
    else:
        nw = pytest.importorskip("narwhals")
        rows = np.tile(np.arange(len(X)), 20)
        long = X.iloc[rows] if hasattr(X, "iloc") else nw.from_native(X)[rows].to_native()
    np.testing.assert_array_equal(schema.read(Model(), long), np.tile(short, (20, 1)))
    return short
