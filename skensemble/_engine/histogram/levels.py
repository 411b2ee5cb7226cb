"""Sum the evidence on the levels of wide categorical columns, beside the histograms."""

import numpy as np

from skensemble._engine.core.categories import FEW_LEVELS, Evidence, capped_weights
from skensemble._engine.core.segments import Array, flatnonzero, starts_of
from skensemble._engine.histogram.bins import DenseBins, Rows, SparseBins, of_rows
from skensemble._engine.histogram.layout import Layout


class WideColumns:
    """The categorical columns of more than a few levels."""

    def __init__(self, bins: DenseBins | SparseBins, layout: Layout) -> None:
        cells = bins.cells
        n_levels = (cells.width - cells.has_missing)[cells.n_numeric :]
        n_narrow = int((n_levels <= FEW_LEVELS).sum())
        self.n_levels, self.widths = n_levels[n_narrow:], layout.level_widths[n_narrow:]
        self.starts, self.n_cells = starts_of(self.widths), int(self.widths.sum())
        self.bins = list(map(bins.column, range(cells.n_numeric + n_narrow, len(cells.width))))


class LevelMoments:
    """One tree's evidence. `gradient` is weighted by `weight`.

    A *moment* is a row's pull plus i times its square, so that one pass adds up both.
    """

    def __init__(self, wide: WideColumns, gradient: Array, weight: Array | None) -> None:
        if weight is not None:
            rows = flatnonzero(weight > 0)
            own, gradient = weight[rows], gradient.copy()
            gradient[rows] *= capped_weights(own, np.zeros(1, np.intp), np.array([len(own)])) / own
        self._wide, self._moments = wide, np.empty(len(gradient), np.complex128)
        np.divide(gradient, np.abs(gradient).max() or 1, out=self._moments.real)
        np.square(self._moments.real, out=self._moments.imag)
        self._record: Array | None = None

    def sum(self, rows: Rows) -> Array:
        """Return the moments of some rows in each cell of the wide columns."""
        sums, own = np.zeros(self._wide.n_cells, np.complex128), of_rows(self._moments, rows)
        for start, bins in zip(self._wide.starts.tolist(), self._wide.bins, strict=True):
            np.add.at(sums[start:], of_rows(bins, rows), own)
        return sums

    def trust(self, sums: Array, histogram: Array, n_rows: float) -> Array:
        """Return the trust in the cells of the wide columns. The root must be the first to ask."""
        wide, rows = self._wide, histogram[2, -len(sums) :].astype(np.float32)
        moments = complex(np.add.reduce(sums[: wide.widths.item(0)])) / n_rows
        mean = moments.real
        variance = max(moments.imag - mean * mean, 1e-12 * moments.imag, 1e-200)
        pull = sums.real - np.multiply(rows, mean, dtype=np.float64)
        squares = ((sums.imag - mean * (sums.real + pull)) * (1 / variance)).astype(np.float32)
        pull = (pull * variance**-0.5).astype(np.float32)
        evidence = Evidence(rows, pull * pull, np.abs(squares), wide.starts, wide.widths, variance)
        if self._record is None:
            self._record = evidence.record()
        return evidence.trust(wide.n_levels, self._record)
