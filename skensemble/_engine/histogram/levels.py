"""Sum the evidence on the levels of wide categorical columns, beside the histograms.

A row's *pull* is its gradient, times its weight up to a cap. Its *moment* is the pull plus i times
the pull's square, so that one pass adds up both.
"""

from collections.abc import Sequence

import numpy as np

from skensemble._engine.core.categories import FEW_LEVELS, Evidence, capped_weights
from skensemble._engine.core.segments import (
    Array,
    Segments,
    flatnonzero,
    narrowest,
    ranges,
    search_settings,
    starts_of,
)
from skensemble._engine.encoding.binning import Cells
from skensemble._engine.histogram.bins import Rows, of_rows
from skensemble._engine.histogram.layout import tiled
from skensemble._engine.histogram.words import Magnitudes

# Too little trust to earn a cut, but enough to put levels in the order of their steps.
_TRACE = 1e-3
_ROWS_AT_ONCE = 1 << 14

LevelSums = tuple[Array, Array, int]  # each cell's moments and rows, and the number of all rows


def evidence_cap(weight: Array) -> float:
    """Return the weight at which a row counts as a whole observation of its level."""
    weight = weight[weight > 0]
    shares = capped_weights(weight, Segments(np.array([len(weight)])))
    return float(weight.min() / shares.min())


def row_moments(pull: Array, of_all: Magnitudes) -> Array:
    """Return the moments, rounded just so far that their sums are exact in any order."""
    largest = of_all.largest or 1.0
    moments = np.empty(len(pull), np.complex128)
    np.divide(pull, largest, out=moments.real)
    np.square(moments.real, out=moments.imag)
    shift = np.ldexp(3.0, np.frexp(of_all.total / largest + 1)[1]) * (1 + 1j)
    moments += shift
    moments -= shift
    return moments


class WideColumns:
    """The categorical columns of more than `few` levels. Their cells are the last."""

    def __init__(self, cells: Cells, few: float = FEW_LEVELS) -> None:
        self._few = few
        self.proven: Array | None = None  # the trust that each row of a level brings to its node
        n_levels = (cells.width - cells.has_missing)[cells.n_numeric :]
        first = cells.n_numeric + int((n_levels <= few).sum())
        self.columns = range(first, len(cells.width))
        self.n_levels, self.widths = n_levels[first - cells.n_numeric :], cells.width[first:]
        self.starts, self.n_cells = starts_of(self.widths), int(self.widths.sum())

    def cells_of(self, bins: list[Array]) -> Array:
        """Return the (rows, columns) cells, given the bins of these columns."""
        dtype = narrowest(self.n_cells)
        return np.stack(bins, axis=1, dtype=dtype) + self.starts.astype(dtype)

    def sum(self, cells: Array, nodes: Sequence[tuple[Array, Rows]]) -> Array:
        """Return (nodes, cells) moments, given each node's rows and the moments of its tree."""
        sums = np.zeros((len(nodes), self.n_cells), np.complex128)
        for at, (moments, rows) in enumerate(nodes):
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                piece = rows[first : first + _ROWS_AT_ONCE]
                own = of_rows(moments, piece)
                own = own.repeat(cells.shape[1]) if cells.shape[1] > 1 else own
                np.add.at(sums[at], of_rows(cells, piece).ravel(), own)
        return sums

    def evidence(self, moments: Array, histograms: Array, n_rows: Array) -> Evidence:
        """Return the evidence of some nodes, with a group for each node and column."""
        counts = histograms[-1, :, -self.n_cells :].astype(np.float64, copy=False)
        means = np.add.reduce(moments[:, : self.widths.item(0)], 1, keepdims=True) / n_rows
        mean, square = means.real, means.imag
        variance = np.maximum(square - mean * mean, 1e-12 * square + 1e-16)
        # The deviations from the mean: their sum, which is then squared, and that of their squares.
        sums = moments.real.copy()
        pull = counts * -mean
        pull += sums
        sums += pull
        sums *= mean
        squares = np.subtract(moments.imag, sums, sums)
        pull *= pull
        unit = 1 / variance
        pull *= unit
        squares *= unit
        np.abs(squares, squares)
        rows, pull, squares = (each.astype(np.float32).ravel() for each in (counts, pull, squares))
        groups = tiled(tuple(self.widths), len(counts))
        return Evidence(rows, pull, squares, groups, variance.repeat(len(self.widths)))

    def level_sums(
        self, bins: list[Array], pull: Array, weight: Array | None, of_all: Magnitudes
    ) -> LevelSums:
        """Return the sums over the rows that have weight. Those of several shards add up."""
        rows: Rows = range(len(pull)) if weight is None else flatnonzero(weight > 0)
        cells, moments = self.cells_of(bins), row_moments(pull, of_all)
        counts = self.sum(cells, [(np.ones_like(moments), rows)])[0].real
        return self.sum(cells, [(moments, rows)]), counts, len(rows)

    def proof(self, sums: Array, counts: Array, n_rows: int, min_rows: float) -> Array:
        """Return what is `proven` by the levels that stand out in an unweighted gradient.

        Boosting would otherwise leave a level once what remains of its effect looks like chance.
        """
        with search_settings():
            evidence = self.evidence(sums, counts[None, None], np.array(n_rows))
            trust = np.minimum(np.fmax(evidence.own_trust(self.n_levels), 0), 1 - _TRACE)
        # A level too small for a leaf needs company. A few take turns, lest one be dragged along.
        needs_company = np.logical_or.reduceat((trust > 0.5) & (counts < min_rows), self.starts)
        trust[ranges(self.starts, np.minimum(self.widths, FEW_LEVELS) * needs_company)] += _TRACE
        return np.asarray(trust / np.maximum(counts, 1), np.float32)

    def trust(self, evidence: Evidence, records: Array, histograms: Array) -> Array:
        """Return the (nodes, cells) trust, given the (2, nodes, columns) records of their roots."""
        n_levels = self.n_levels[None].repeat(records.shape[1], axis=0).ravel()
        trust = evidence.trust(n_levels, records.reshape(2, -1), self._few)
        trust = trust.reshape(-1, self.n_cells)
        if self.proven is not None:
            rows = histograms[-1, :, -self.n_cells :].astype(trust.dtype)
            np.maximum(trust, np.multiply(rows, self.proven, rows), out=trust)
        return trust
