"""However the bins are stored and the rows are summed, a histogram is that of `bincount`."""

import numpy as np
import pytest
from scipy import sparse

from skensemble._engine.core.threads import Threads
from skensemble._engine.histogram import bins, sums
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.words import Packing, WordFormat


def table(kind, rng):
    """Return the data, and the number of levels of its columns."""
    n_levels = {"two bytes": 300, "four bytes": 66_000}.get(kind.split(",")[0], 5)
    X = rng.integers(1, 40, (max(2 * n_levels, 3000), 9)).astype(float)
    if "mostly zero" in kind:
        X *= np.eye(9)[rng.integers(0, 9, len(X))]
    X[rng.random(len(X)) < 0.02, 2] = np.nan
    X[:, 8] = np.arange(len(X)) % n_levels
    return sparse.csr_array(X) if "sparse" in kind else X, np.array([0] * 8 + [n_levels])


@pytest.mark.parametrize("is_narrowed", [False, True])
@pytest.mark.parametrize("storage", ["", ", mostly zero", ", mostly zero, sparse"])
@pytest.mark.parametrize("width", ["one byte", "two bytes", "four bytes"])
def test_histograms_are_those_of_bincount(width, storage, is_narrowed, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(bins, "_CELLS_KEPT", 0 if is_narrowed else 10**9)
    monkeypatch.setattr(sums, "_PRODUCT_FROM", 500)
    X, n_levels = table(width + storage, rng)
    cells, bins_of = bins.bin_columns(X, n_levels, 255, 1, None, Threads())
    binned, layout, n_rows = bins_of(slice(None)), Layout(cells), X.shape[0]
    gradient = rng.integers(-99, 99, n_rows).astype(float)
    packing = Packing(WordFormat(((0, 20, 0), (0, 0, 20)), n_rows // 2, np.int32), 1.0)
    # Added directly, by a product, in pieces that cannot overflow, and as a root.
    nodes = [rng.permutation(n_rows)[:size] for size in (20, n_rows // 2, n_rows - 7)]
    nodes.append(range(n_rows))
    words = packing.words(gradient, None)
    found = sums.Summer(binned, layout).histograms(packing.format, [(words, own) for own in nodes])

    for histogram, rows in zip(found.swapaxes(0, 1), nodes, strict=True):
        for field, values in zip(histogram, (gradient, np.ones(n_rows)), strict=True):
            parts = np.split(np.arange(layout.n_cells), layout.widths.cumsum()[:-1])
            for own in parts:
                in_bins = binned.column(layout.column[own[0]])[rows]
                expected = np.bincount(in_bins, values[rows], len(own))[layout.bin[own]]
                is_numeric = own[0] < layout.n_cuts
                np.testing.assert_array_equal(
                    field[own], expected.cumsum() if is_numeric else expected
                )
