"""Which columns lose their detail in float32, to which scikit-learn rounds features."""

from typing import Any

import numpy as np

# A glance at a few rows clears ordinary columns, so that a fit pays next to nothing for them. Only
# a column whose values crowd together, compared with their size, is looked at more closely.
_GLANCE, _CLOSE_LOOK = 128, 1 << 15
_CROWDED = 1024  # gaps narrower than this many float32 steps
# The coordinates of the Ames housing data are ordinary input and lose up to 18% of their values,
# which moves a forest's predictions by 1e-4 standard deviations on average.
_REAL_SHARE = 0.25


def colliding_columns(matrix: Any) -> np.ndarray:
    """Mark the columns in which a real share of the distinct values merge in float32."""
    collides = np.zeros(matrix.shape[1], dtype=bool)
    if matrix.dtype == np.float32:
        return collides
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        if not isinstance(matrix, np.ndarray):
            return _colliding_in_sparse(matrix)
        values = np.sort(_spread_rows(matrix, _GLANCE), axis=0)
        gaps = values[1:] - values[:-1]
        step = np.spacing(np.abs(values[1:].astype(np.float32)))
        is_crowded = (gaps > 0) & ~(gaps >= _CROWDED * step)
        suspects = is_crowded.sum(axis=0) > _REAL_SHARE * (gaps > 0).sum(axis=0)
        if suspects.any():
            values = np.sort(_spread_rows(matrix, _CLOSE_LOOK)[:, suspects], axis=0)
            differs, merges = _neighbours(values)
            collides[suspects] = _is_real_share(merges.sum(axis=0), differs.sum(axis=0))
    return collides


def _colliding_in_sparse(matrix: Any) -> np.ndarray:
    n_columns = matrix.shape[1]
    places = np.arange(0, matrix.nnz, matrix.nnz // _CLOSE_LOOK + 1)
    places = places[matrix.data[places].astype(np.float32) != matrix.data[places]]
    is_csr = matrix.format == "csr"
    columns = matrix.indices[places] if is_csr else matrix.indptr.searchsorted(places, "right") - 1
    order = np.lexsort((matrix.data[places], columns))
    columns = columns[order]
    is_pair = columns[1:] == columns[:-1]
    n_differing, n_merging = (
        np.bincount(columns[1:][flags & is_pair], minlength=n_columns)
        for flags in _neighbours(matrix.data[places[order]])
    )
    return _is_real_share(n_merging, n_differing)


def _spread_rows(matrix: np.ndarray, most: int) -> np.ndarray:
    return matrix[:: -(-len(matrix) // most)]


def _neighbours(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which sorted values exceed the one before, and which of those cease to in float32."""
    rounded = values.astype(np.float32)
    differs = values[1:] > values[:-1]
    return differs, differs & (rounded[1:] == rounded[:-1])


def _is_real_share(n_merging: np.ndarray, n_differing: np.ndarray) -> np.ndarray:
    return n_merging > _REAL_SHARE * n_differing
