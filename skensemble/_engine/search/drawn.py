"""The random route of extra trees: one threshold a pair, drawn between its extremes."""

from typing import Any

import numpy as np

from skensemble._engine.columns import RawColumns
from skensemble._engine.draws import as_fraction, draw
from skensemble._engine.search.block import Block
from skensemble._engine.search.cuts import CutGrid
from skensemble._engine.segments import Array, gather


def drawn_thresholds(
    least: Array, most: Array, has_missing: Array | None, bits: Array
) -> tuple[Array, Array]:
    """Return thresholds, uniform in [least, most), and whether the missing values go left.

    Where all present values are equal, the cut parts them from the missing ones.
    """
    share = as_fraction(bits)
    threshold = most * share
    np.subtract(1, share, out=share)
    share *= least
    threshold += share
    np.maximum(threshold, least, out=threshold)
    np.copyto(threshold, least, where=threshold >= most)
    if has_missing is None:
        return threshold, np.zeros(threshold.shape, bool)
    return threshold, has_missing & (least < most) & (bits & 1).astype(bool)


def search_drawn(block: Block) -> None:
    """Search nodes of similar size, padded to one length.

    Padding repeats a node's last row, with zero words. Extremes and sums are then reductions over
    an axis, many times faster than over short segments.
    """
    nodes, encoded = block.nodes, block.round.encoded
    assert isinstance(encoded, RawColumns)
    length, n_nodes = int(nodes.sizes.max()), len(nodes.sizes)
    # The longer of the two axes goes last, where NumPy's loops are fast.
    axis = -1 if length > n_nodes else -2
    along = np.arange(length) if axis == -1 else np.arange(length)[:, None]

    def across(per_node: Array) -> Array:
        return per_node[..., None] if axis == -1 else per_node[..., None, :]

    position = np.minimum(along, across(nodes.sizes - 1))
    is_real = position == along
    position += across(nodes.starts)
    words = gather(block.scorer.row_words(), position, axis=1)
    words *= is_real
    rows = gather(nodes.rows, position)
    if np.array_equal(block.columns, np.arange(encoded.n_features)[:, None]):  # take whole rows
        values = gather(encoded.values, rows, 0).transpose(2, 0, 1).copy()
    else:
        rows *= encoded.n_features
        values = gather(encoded.values, rows + across(block.columns))  # (slots, ., .)

    least, most = (
        extreme.reduce(values, axis=axis).astype(np.float64, copy=False)
        for extreme in ((np.fmin, np.fmax) if encoded.any_missing else (np.minimum, np.maximum))
    )
    is_missing = np.isnan(values) if encoded.any_missing else None
    has_missing = None if is_missing is None else is_missing.any(axis=axis)
    bits = draw(gather(block.round.frontier.seed, nodes.index), block.features)
    threshold, missing_left = drawn_thresholds(least, most, has_missing, bits)
    low = _at_most(threshold, values.dtype)
    is_left, valid = values <= across(low), least < most
    if is_missing is not None:
        is_left |= is_missing & across(missing_left)
        valid |= has_missing & (least == most)
    left = np.einsum("fks,wks->wfk" if axis == -1 else "fsk,wsk->wfk", is_left, words)
    cuts = CutGrid(np.ascontiguousarray(left), valid)
    hits, score = block.shortlist(cuts)
    low, threshold, missing_left = (gather(part, hits) for part in (low, threshold, missing_left))
    block.nominate(cuts, hits, score, low, threshold, missing_left)


def _at_most(threshold: Array, dtype: np.dtype[Any]) -> Array:
    """Round thresholds down to `dtype`, in which they cut its values as before."""
    if dtype.kind != "f":
        return np.floor(threshold).astype(dtype)
    low = threshold.astype(dtype, copy=False)
    if low is not threshold:
        bits = low.view(np.int32)
        bits -= (low > threshold) * ((bits >> 31) | 1)
    return low
