"""The random route of extra trees: one threshold a pair, drawn between its extremes."""

from typing import Any

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.draws import as_fraction, draw
from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.cuts import CutGrid
from skensemble._engine.depthwise.search.reading import read_table
from skensemble._engine.encoding.columns import DenseColumns

# A pass for each of this many words is cheaper than adding each row to the one word of its class.
_FEW_WORDS = 4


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
    is_flat = least == most
    threshold[is_flat & has_missing] = np.inf  # a threshold on a value would not survive float32
    return threshold, has_missing & ~is_flat & (bits & 1).astype(bool)


def search_drawn(block: Block) -> Finalists:
    """Search the block's numbers, and pass over its categories."""
    nodes, encoded = block.nodes, block.context.encoded
    assert encoded.raw is not None
    is_small = len(block.columns) >= tuning.PADDED_SLOTS and nodes.sizes.max() < tuning.PADDED_BELOW
    is_small &= not memory.is_bulky(len(block.scorer.totals), len(nodes.entries))
    rows = (_Padded if is_small else _Segments)(block, encoded.raw)
    values = rows.values
    extremes: Any = (np.fmin, np.fmax) if encoded.any_missing else (np.minimum, np.maximum)
    least, most = (rows.reduce(e, values).astype(np.float64, copy=False) for e in extremes)
    is_missing = np.isnan(values) if encoded.any_missing else None
    has_missing = None if is_missing is None else rows.any(is_missing)
    bits = draw(gather(block.context.frontier.seed, nodes.index), block.features)
    threshold, missing_left = drawn_thresholds(least, most, has_missing, bits)
    low = _at_most(threshold, values.dtype)
    is_left, valid = values <= rows.spread(low), least < most
    if is_missing is not None and has_missing is not None:
        is_left |= is_missing & rows.spread(missing_left)
        valid |= has_missing & (least == most)
    if encoded.any_categorical:
        valid &= ~gather(encoded.is_categorical, block.columns)
    cuts = CutGrid(rows.left_sums(is_left), valid)
    best = block.shortlist(cuts)
    low, high, missing_left = (gather(each, best.hits) for each in (low, threshold, missing_left))
    if isinstance(encoded, DenseColumns):  # only the winners' codes are worth looking up
        low = np.zeros(len(low), encoded.codes.dtype)
    return Finalists(best, low, high, missing_left)


class _Segments:
    """Values as (slots, rows), one segment a node."""

    def __init__(self, block: Block, table: Array) -> None:
        self._nodes, self._scorer = block.nodes, block.scorer
        self.values = read_table(table, block.columns, block.nodes)
        self.spread, self.reduce, self.any = block.nodes.spread, block.nodes.reduce, block.nodes.any

    def left_sums(self, is_left: Array) -> Array:
        nodes, scorer = self._nodes, self._scorer
        n_words, n_nodes = scorer.totals.shape
        only_word = scorer.only_word() if n_words > _FEW_WORDS else None
        if only_word is None and memory.is_bulky(n_words, is_left.shape[1]):
            source, node = scorer.row_source(is_left.shape[1]), nodes.owner
            sides = map(flatnonzero, is_left)
            return np.stack([scorer.add_up(source[on], node[on], n_nodes) for on in sides], axis=1)
        if only_word is None:
            return nodes.sum(is_left * scorer.row_words()[:, None])
        left = np.zeros((len(is_left), n_words * n_nodes), np.int64)
        cells = only_word[0] * n_nodes + nodes.owner
        for sums, side in zip(left, is_left, strict=True):
            np.add.at(sums, cells, only_word[1] * side)
        return np.ascontiguousarray(left.reshape(-1, n_words, n_nodes).transpose(1, 0, 2))


class _Padded:
    """Values as (slots, place in the node, nodes), padded with each node's last row.

    Extremes and sums are then taken over an axis, many times faster than over short segments.
    """

    def __init__(self, block: Block, table: Array) -> None:
        nodes = block.nodes
        place = np.arange(nodes.sizes.max())[:, None]
        position = np.minimum(place + nodes.starts, nodes.lasts)
        self._words = gather(block.scorer.row_words(), position, 1)
        self._words *= place < nodes.sizes
        offsets = self.spread(block.columns * table.shape[1])
        self.values = gather(table, gather(nodes.rows, position) + offsets)

    def spread(self, per_pair: Array) -> Array:
        return per_pair[:, None]

    def reduce(self, function: np.ufunc, values: Array) -> Array:
        return np.asarray(function.reduce(values, axis=1))

    def any(self, is_marked: Array) -> Array:
        return self.reduce(np.logical_or, is_marked)

    def left_sums(self, is_left: Array) -> Array:
        return np.asarray((is_left * self._words[:, None]).sum(axis=2))


def _at_most(threshold: Array, dtype: np.dtype[Any]) -> Array:
    """Round thresholds down to `dtype`, in which they cut its values as before."""
    if dtype.kind != "f":
        return np.floor(threshold).astype(dtype)
    low = threshold.astype(dtype, copy=False)
    if low is not threshold:
        bits = low.view(np.int32)
        bits -= (low > threshold) * ((bits >> 31) | 1)
    return low
