"""Bins from the tallies of parts, held against those from all rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skensemble._engine.core.threads import Threads
from skensemble._engine.encoding.binning import Binner, bin_by, bin_dense
from skensemble._engine.encoding.tallies import add_tallies, cells_of, tally_columns


def from_parts(X, weight, is_categorical):
    parts = np.array_split(np.arange(len(X)), 5)
    tallies = [tally_columns(X[rows], weight[rows], is_categorical) for rows in parts]
    return cells_of(add_tallies(tallies, is_categorical), Binner(is_categorical, 255, 20))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("heaviest", [1, 4])
def test_up_to_8192_values_and_any_levels_get_the_bins_of_all_rows(dtype, heaviest):
    rng, n_rows = np.random.default_rng(0), 40_000
    X = np.c_[rng.permutation(n_rows) % 8190 / 7, rng.integers(0, 9000, n_rows), np.ones(n_rows)]
    X, weight = X.astype(dtype), rng.integers(0, heaviest + 1, n_rows).astype(float)
    X[weight.argmin(), 0], X[weight.argmax(), 0] = np.nan, -np.inf
    is_categorical = np.array([False, True, False])
    expected, bins = bin_dense(X, Binner(is_categorical, 255, 20), weight, Threads())
    cells = from_parts(X, weight, is_categorical)
    assert_array_equal(cells.edge, expected.edge)
    assert_array_equal(bin_by(cells, X), bins)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_more_values_fill_the_bins_evenly_and_a_frequent_one_uses_up_none(is_sorted):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=200_000) * (rng.random(200_000) < 0.5)
    X = (np.sort(x) if is_sorted else x)[:, None]
    counts = np.bincount(bin_by(from_parts(X, np.ones(len(X)), np.array([False])), X)[0])
    assert len(counts) == 255
    assert counts[0] == np.count_nonzero(x == 0)
    assert np.abs(counts[1:] / counts[1:].mean() - 1).max() < 0.2
