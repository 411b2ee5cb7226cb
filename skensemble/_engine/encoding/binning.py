"""Merge each column's values into at most `max_bins` bins of about equal weight.

There is one *cell* for each bin of each column that can be split: first the numeric columns, then
the categorical ones, of which the widest come last. A column's missing values have its last cell.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from skensemble._engine.core.segments import (
    Array,
    flatnonzero,
    gather,
    narrowest,
    owners,
    ranges,
    starts_of,
)
from skensemble._engine.core.task import Matrix
from skensemble._engine.core.threads import Threads, stretches
from skensemble._engine.encoding.columns import encode_sparse
from skensemble._engine.encoding.ranking import column_groups, rank_group
from skensemble._engine.encoding.scales import Scales, between
from skensemble._engine.prediction.edges import Edges

# Levels of one row hold no evidence. Beyond this many levels, they count as missing, so that a
# column of IDs does not fill the histograms.
_MANY_LEVELS = 255


@dataclass(eq=False)
class Cells:
    feature: Array  # (columns,)
    width: Array  # (columns,) the number of cells
    has_missing: Array  # (columns,)
    is_merged: Array  # (columns,) whether some bin holds several values
    resolution: Array  # (columns,) the smallest gap between two values
    n_numeric: int  # columns
    # (cells,) the threshold that follows a numeric bin, or a categorical bin's level. NaN: missing.
    edge: Array
    entries_a_row: float  # about how many columns of a row hold another than their usual value

    def __post_init__(self) -> None:
        self.first = starts_of(self.width)
        self.n_cells = len(self.edge)


class Binner:
    """Bins groups of consecutive columns, given the weight and rows of their distinct values."""

    def __init__(self, is_categorical: Array, max_bins: int, min_rows: int) -> None:
        self.is_categorical, self._max_bins, self._min_rows = is_categorical, max_bins, min_rows
        self._parts: dict[int, tuple[Array, ...]] = {}  # by first column: threads add in any order

    def add(
        self, first: int, scales: Scales, has_missing: Array, mass: Array, rows: Array
    ) -> Array:
        """Bin the columns from `first` on. Return the bin of each element of `scales.values`."""
        n_columns, sizes = len(scales.first), scales.missing_code + 1
        is_categorical = self.is_categorical[first : first + n_columns]
        missing = scales.first + scales.missing_code
        is_present = rows > 0
        is_present[missing] = False
        n_present = np.add.reduceat(is_present, scales.first, dtype=np.intp)
        is_level = is_categorical.repeat(sizes)
        if is_categorical.any():
            is_present &= ~(is_level & (rows < 2) & (n_present > _MANY_LEVELS).repeat(sizes))
            n_present = np.add.reduceat(is_present, scales.first, dtype=np.intp)
        present = flatnonzero(is_present)
        closes = self._closes_bin(gather(mass, present), n_present, is_categorical)
        closing = gather(present, closes)  # the last value of each bin
        column = scales.first.searchsorted(closing, side="right") - 1
        low = scales.values[closing].astype(np.float64)
        following = gather(present, closes + 1)
        is_inner = (following > closing) & (following < missing[column])
        del present
        high = np.where(is_inner, scales.values[following], np.nan)
        edge = np.where(is_categorical[column], low, between(low, high, scales.resolution[column]))

        n_bins = np.bincount(column, minlength=n_columns)
        opens = np.zeros(len(mass), np.int32)
        opens[closing + 1] = 1
        number = opens.cumsum(out=opens)  # of each value's bin, over all columns
        # Rows without weight shape no bin, but must fall where the thresholds would send them.
        first_bin = starts_of(n_bins).astype(np.int32).repeat(sizes)
        absent = flatnonzero(~is_present & ~is_level & (number > first_bin))
        number[absent] -= scales.values[absent] <= edge[number[absent] - 1]
        bins = np.subtract(number, first_bin, out=number)
        as_missing = flatnonzero(is_level & ~is_present)
        bins[as_missing] = n_bins[scales.first.searchsorted(as_missing, side="right") - 1]
        bins[missing] = n_bins
        has_missing = has_missing | (is_categorical & (n_present < sizes - 1)) | (n_bins == 0)

        edges = np.full((n_bins + has_missing).sum(), np.nan)
        edges[ranges(starts_of(n_bins + has_missing), n_bins)] = edge
        most_rows = np.maximum.reduceat(rows, scales.first)
        n_rows = np.add.reduceat(rows, scales.first)
        can_split, unusual = n_rows - most_rows >= self._min_rows, 1 - most_rows / n_rows
        can_split &= n_bins > 0
        facts = n_bins + has_missing, has_missing, n_bins < n_present, scales.resolution, unusual
        self._parts[first] = can_split, edges, *facts
        return bins.astype(narrowest(int(n_bins.max())))

    def _closes_bin(self, mass: Array, n_present: Array, is_categorical: Array) -> Array:
        """Return the present values at which the weight passes a quantile."""
        closes = np.ones(len(mass), bool)
        starts = starts_of(n_present)
        for column in flatnonzero((n_present > self._max_bins) & ~is_categorical).tolist():
            own = slice(starts[column], starts[column] + n_present[column])
            below = capped(mass[own], self._max_bins).cumsum()
            quantiles = np.arange(1, self._max_bins) * (below[-1] / self._max_bins * (1 - 1e-12))
            closes[own][:-1] = False
            if below.dtype.kind == "i":  # or the search would convert all of them
                quantiles = np.ceil(quantiles).astype(below.dtype)
            closes[own][below.searchsorted(quantiles)] = True
        return flatnonzero(closes)

    def cells(self) -> Cells:
        parts = (self._parts[first] for first in sorted(self._parts))
        can_split, edges, *facts = map(np.concatenate, zip(*parts, strict=True))
        numeric = flatnonzero(can_split & ~self.is_categorical)
        by_level = flatnonzero(can_split & self.is_categorical)
        n_levels = (facts[0] - facts[1])[by_level]
        kept = np.concatenate([numeric, by_level[n_levels.argsort(kind="stable")]])
        width, has_missing, is_merged, resolution, unusual = (fact[kept] for fact in facts)
        edge = edges[ranges(starts_of(facts[0])[kept], width)]
        return Cells(
            kept, width, has_missing, is_merged, resolution, len(numeric), edge, unusual.sum()
        )


def capped(weight: Array, n_bins: int) -> Array:
    """Let no value weigh more than a bin, so that frequent values use up no bins of the others."""
    if weight.max() * n_bins <= weight.sum():
        return weight
    ascending = np.sort(weight)
    # What a bin weighs if the heaviest none, one, two... values each have their own.
    a_bin = ascending.cumsum()[: -n_bins - 1 : -1] / np.arange(n_bins, 0, -1)
    fits = ascending[: -n_bins - 1 : -1] <= a_bin
    return np.minimum(weight, a_bin[fits.argmax()])


def bin_dense(
    X: Array, binner: Binner, weight: Array | None, threads: Threads
) -> tuple[Cells, Array]:
    """Return the cells, and the (columns, rows) bins."""
    weight = None if weight is None else weight / weight.max()
    if weight is not None and (weight == (weight > 0)).all():
        weight = weight > 0

    def bin_group(first: int, columns: Array) -> Array:
        codes, scales, has_missing = rank_group(_finite(columns, out=columns))
        # A long column comes alone, and is not copied: a few such copies would exceed the bins.
        is_alone = len(codes) == 1
        places = codes[0] if is_alone else (codes + scales.first[:, None]).ravel()
        weights = weight if weight is None or is_alone else np.tile(weight, len(codes))
        bins = binner.add(first, scales, has_missing, *_tally(places, weights, len(scales.values)))
        return gather(bins, places).reshape(codes.shape)

    def bin_stretch(features: slice) -> list[Array]:
        groups = column_groups(X[:, features])
        return [
            bins
            for own, columns in groups
            for bins in bin_group(features.start + own.start, columns)
        ]

    parts = threads.map(bin_stretch, stretches(X.shape[1], threads.count))
    cells = binner.cells()
    by_column = [column for part in parts for column in part]
    kept = np.empty((len(cells.feature), len(X)), narrowest(int(cells.width.max(initial=1)) - 1))
    for column, feature in zip(kept, cells.feature, strict=True):
        column[:] = by_column[feature]
    return cells, kept


def bin_by(cells: Cells, X: Array) -> Array:
    """Return the (columns, rows) bins of dense rows, given cells that were made from other rows.

    Missing values and new levels need a cell, for which one such row of zero weight is enough.
    """
    bins = np.empty((len(cells.feature), len(X)), narrowest(int(cells.width.max(initial=1)) - 1))
    column_of = {feature: column for column, feature in enumerate(cells.feature.tolist())}
    for feature, values in enumerate(finite_columns(X)):
        if (column := column_of.get(feature)) is None:
            continue
        n_bins = cells.width[column] - cells.has_missing[column]
        edges = cells.edge[cells.first[column] :][:n_bins]
        found = Edges(edges).count_below(values)
        is_level = column >= cells.n_numeric
        found[edges.take(found, mode="clip") != values if is_level else np.isnan(values)] = n_bins
        if found.max(initial=0) >= cells.width[column]:
            raise ValueError(f"Feature {feature} has missing values or levels that have no bin.")
        bins[column] = found
    return bins


def finite_columns(X: Array) -> Iterator[Array]:
    """Yield each column of dense rows as the bins see it."""
    for _, columns in column_groups(X):
        yield from _finite(columns)


def _finite(values: Array, out: Array | None = None) -> Array:
    largest = np.finfo(values.dtype).max
    return values.clip(-largest, largest, out=out)


def _tally(places: Array, weights: Array | None, n_places: int) -> tuple[Array, Array]:
    """Return the weight of each distinct value, and its number of rows that have any."""
    if weights is None:
        rows = np.bincount(places, None, n_places)
        return rows, rows
    if weights.dtype == bool:  # whole numbers add up many times as fast as floats
        return _tally(places[weights], None, n_places)
    return np.bincount(places, weights, n_places), np.bincount(places, weights > 0, n_places)


def bin_sparse(
    X: Matrix, binner: Binner, weight: Array | None
) -> tuple[Cells, scipy.sparse.csc_array, Array]:
    """Return the cells, the bins of the stored entries, and each column's bin of zero."""
    weight = None if weight is None else weight / weight.max()
    X = scipy.sparse.csc_array(X, copy=True)
    X.data = _finite(X.data)
    encoded = encode_sparse(X, binner.is_categorical, random=False)
    scales, lines = encoded.scales, encoded.by_column
    column = owners(encoded.n_stored)
    places, zeros = scales.first[column] + lines.data, scales.first + encoded.zero_code
    weights = None if weight is None else weight[lines.indices]
    mass, rows = _tally(places, weights, len(scales.values))
    n_rows = X.shape[0] if weight is None else np.count_nonzero(weight)
    mass, rows = mass.astype(np.float64), rows.copy()
    n_zeros = n_rows - np.add.reduceat(rows, scales.first)
    left_over = (n_rows if weight is None else weight.sum()) - np.add.reduceat(mass, scales.first)
    mass[zeros] += np.maximum(left_over, 0) * (n_zeros > 0)
    rows[zeros] += n_zeros
    bins = binner.add(0, scales, encoded.has_missing, mass, rows)
    cells = binner.cells()
    binned = scipy.sparse.csc_array((bins[places], lines.indices, lines.indptr), shape=X.shape)
    return cells, binned[:, cells.feature], bins[zeros][cells.feature]
