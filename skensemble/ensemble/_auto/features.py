"""Bounded numeric features for the smooth members, so that no input can make them extrapolate."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skensemble._engine import Matrix
from skensemble._engine.core.segments import Array
from skensemble._engine.core.task import dense

_MOST_FEATURES = 600
_FEWEST_ROWS = 2  # of a level that gets a feature
_CLIPPED_DEVIATIONS = 3.5
_LARGEST = 1e150  # Its square is finite.


def _dense_columns(matrix: Matrix, columns: Array) -> Array:
    values = dense(matrix[:, columns])
    return values.astype(np.float64, order="C", copy=False).clip(-_LARGEST, _LARGEST)


@dataclass(frozen=True, eq=False, repr=False)
class Basis:
    """Features that each read one column, and are centred on the training rows.

    A *ramp* rises from zero at `low` to one at `low + width`, and is flat beyond. A feature of
    width zero tells whether the column equals `low`, which is a level, or NaN for a gap.
    """

    column: Array
    low: Array
    width: Array
    mean: Array
    scale: Array

    @classmethod
    def of(cls, matrix: Matrix, n_levels: Array, n_pieces: int) -> Self:
        """Give each number a ramp over its range, and up to `n_pieces` between its quantiles."""
        n_filled = np.asarray((matrix != 0).sum(axis=0)).ravel()
        columns = np.sort(np.argsort(-n_filled, kind="stable")[:_MOST_FEATURES])
        n_pieces = min(n_pieces, _MOST_FEATURES // len(columns) - 1)
        found: list[Any] = [
            (column, *feature)
            for column, values in zip(columns, _dense_columns(matrix, columns).T, strict=True)
            for feature in _features_of(values, n_levels[column] > 0, n_pieces)
        ]
        found.sort(key=lambda feature: -feature[-1])
        column, low, width, scale, _ = np.reshape(found[:_MOST_FEATURES], (-1, 5)).T.copy()
        column = column.astype(np.intp)
        raw = _ramps(_dense_columns(matrix, column), low, width)
        return cls(column, low, width, np.nanmean(raw, axis=0), scale)

    def transform(self, matrix: Matrix) -> Array:
        features = _ramps(_dense_columns(matrix, self.column), self.low, self.width)
        features -= self.mean
        features *= self.scale
        features[np.isnan(features)] = 0
        return features


def _features_of(values: Array, is_categorical: bool, n_pieces: int) -> list[Any]:
    """Return the low end, width, scale and number of rows of each feature of a column."""
    present = values[~np.isnan(values)]
    n_gaps = len(values) - len(present)
    features: list[Any] = (
        [(np.nan, 0.0, 1.0, n_gaps)] if _FEWEST_ROWS <= n_gaps < len(values) else []
    )
    levels, counts = np.unique(present, return_counts=True)
    if len(levels) < 2:
        return features
    if is_categorical:
        pairs = zip(levels, counts, strict=True)
        return features + [(level, 0, 1, count) for level, count in pairs if count >= _FEWEST_ROWS]
    # One huge value would flatten all others, so the spread is measured without the extremes.
    inner = present.clip(*np.quantile(present, [0.005, 0.995], method="nearest"))
    inner = inner if np.ptp(inner) else present
    mean, spread = inner.mean(), inner.std()
    low, high = np.clip(mean + _CLIPPED_DEVIATIONS * spread * np.array([-1, 1]), *levels[[0, -1]])
    if high > low:
        scale = 1.0 if len(levels) == 2 else 0.4 * (high - low) / spread
        features.append((low, high - low, scale, len(present)))
    if n_pieces > 1 and len(levels) > 2:
        shares = np.linspace(0, 1, n_pieces + 1)
        knots = np.unique(np.quantile(inner, shares, method="nearest"))
        features += [(a, b - a, 0.5, len(present)) for a, b in zip(knots, knots[1:], strict=False)]
    return features


def _ramps(values: Array, low: Array, width: Array) -> Array:
    is_level = width == 0
    own, level = values[:, is_level], low[is_level]
    values -= low
    values.clip(0, width, out=values)
    values /= np.where(is_level, 1, width)
    values[:, is_level] = (own == level) | (np.isnan(own) & np.isnan(level))
    return values


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """How near a row is to each of some training rows, by a Matérn kernel of order 3/2."""

    basis: Basis  # Its scales include the kernel's length.
    centres: Array

    def transform(self, matrix: Matrix) -> Array:
        return self.similarity(self.basis.transform(matrix))

    def similarity(self, points: Array) -> Array:
        """Return (points, centres), in the precision of the points."""
        centres = self.centres.astype(points.dtype, copy=False)
        distance = points @ (-2 * centres.T)
        distance += np.einsum("ij,ij->i", points, points)[:, None]
        distance += np.einsum("ij,ij->i", centres, centres)
        np.sqrt(np.abs(distance, out=distance), out=distance)
        near = np.exp(-distance)
        distance += 1
        near *= distance
        return near
