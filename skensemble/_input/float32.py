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
# A frequent value is one that this many rows hold, in a sample of this size.
_FREQUENT, _SAMPLE = 3, 4096
_LAST_EXACT_INTEGER = 2.0**24
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# Rounding changes a tree noticeably if it sends more than this share of the rows another way.
_NOTICEABLE_SHARE = 0.002

# For each column, None or (values, 2): frequent values and the share of the rows that holds each.
Fragile = tuple[np.ndarray | None, ...] | None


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


def fragile_values(matrix: Any) -> Fragile:
    """List the frequent values that float32 could move across a threshold; None if there are none.

    These are changed by the rounding, and either have a close neighbour or are so large that the
    next integer would be one.
    """
    if matrix.dtype == np.float32:
        return None
    if matrix.shape[0] > _SAMPLE:
        matrix = matrix[_sampled_rows(matrix.shape[0])]
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        columns, values = _sorted_cells(matrix)
        if not len(values):
            return None
        is_new = np.ones(len(values) + 1, bool)
        is_new[1:-1] = (values[1:] != values[:-1]) | (columns[1:] != columns[:-1])
        edges = np.flatnonzero(is_new)
        frequent = np.flatnonzero(np.diff(edges) >= _FREQUENT)
        start, stop = edges[frequent], edges[frequent + 1]

        def is_close(upper: np.ndarray) -> np.ndarray:
            """Whether the cells at these places lie close above the ones before."""
            high, low = values.take(upper, mode="clip"), values.take(upper - 1, mode="clip")
            same = columns.take(upper, mode="clip") == columns.take(upper - 1, mode="clip")
            step = np.spacing(np.abs(high.astype(np.float32)))
            return same & (high > low) & (high - low < _CROWDED * step)

        own = values[start]
        is_fragile = is_close(start) | is_close(stop) | (np.abs(own) > _LAST_EXACT_INTEGER)
        is_fragile &= own.astype(np.float32) != own
    if not is_fragile.any():
        return None
    table = np.column_stack([own, (stop - start) / matrix.shape[0]])[is_fragile]
    parts = np.split(table, columns[start[is_fragile]].searchsorted(np.arange(1, matrix.shape[1])))
    return tuple(part if len(part) else None for part in parts)


def _sampled_rows(n_rows: int) -> np.ndarray:
    """Distinct rows, in order. Even steps would miss the values that alternate."""
    turns = np.arange(_SAMPLE) * _GOLDEN_RATIO
    rows = np.sort(((turns - np.floor(turns)) * n_rows).astype(np.intp))
    return rows[np.diff(rows, prepend=-1) > 0]


def _sorted_cells(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of the cells, in order. Columns with nothing fragile may be absent."""
    if not isinstance(matrix, np.ndarray):
        cells = matrix.tocoo()
        values = np.sort(cells.data)
        repeated = np.unique(values[_FREQUENT - 1 :][_is_frequent_and_inexact(values)])
        kept = np.flatnonzero(np.isin(cells.col, cells.col[np.isin(cells.data, repeated)]))
        order = kept[np.lexsort((cells.data[kept], cells.col[kept]))]
        return cells.col[order], cells.data[order]
    inexact = np.flatnonzero((matrix.astype(np.float32) != matrix).any(axis=0))
    values = matrix.T[inexact].copy()
    values.sort(axis=1)
    suspects = np.flatnonzero(_is_frequent_and_inexact(values).any(axis=1))
    return inexact[suspects].repeat(values.shape[1]), values[suspects].ravel()


def _is_frequent_and_inexact(values: np.ndarray) -> np.ndarray:
    """Along sorted rows, mark the starts of enough equal values, if float32 would change them."""
    later, earlier = values[..., _FREQUENT - 1 :], values[..., : 1 - _FREQUENT]
    return (later == earlier) & (later.astype(np.float32) != later)


def join_fragile(parts: list[Fragile]) -> Fragile:
    """The fragile values of several tables, each with the largest share that it has in any."""
    joined: list[np.ndarray | None] = []
    for tables in zip(*filter(None, parts), strict=True):
        table = np.concatenate([np.empty((0, 2)), *(each for each in tables if each is not None)])
        table = table[np.argsort(-table[:, 1])]
        firsts = np.unique(table[:, 0], return_index=True)[1]
        joined.append(table[firsts] if len(table) else None)
    return tuple(joined) or None


def misroutes(fragile: np.ndarray, thresholds: np.ndarray, node_shares: np.ndarray) -> bool:
    """Whether rounding a column sends a noticeable share of the rows another way at its splits."""
    values, shares = fragile.T
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32).astype(np.float64)
    # Rounding keeps the order, so the values that change sides at a threshold lie in one stretch.
    below = np.r_[0, shares.cumsum()]
    ours, theirs = (below[each.searchsorted(thresholds, "right")] for each in (values, rounded))
    return bool(np.minimum(np.abs(ours - theirs), node_shares).sum() > _NOTICEABLE_SHARE)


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
