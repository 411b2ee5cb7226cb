"""The sorted route: order each pair's rows by code, and cut wherever the code changes."""

import numpy as np

from skensemble._engine.columns import RankedColumns
from skensemble._engine.search.block import Block
from skensemble._engine.search.cuts import CutGrid, CutList
from skensemble._engine.search.runs import Runs, search_runs, search_thresholds
from skensemble._engine.segments import Array, gather, segment_cumsum, where

# With a smaller share of real cuts, listing them is cheaper than scoring the whole grid.
_GRID_SHARE = 0.3
# Short stretches sort fastest, as long as each call has about this many rows.
_ROWS_A_SORT = 256


def search_sorted(block: Block, codes: Array, needs_members: bool) -> None:
    nodes, scorer, encoded = block.nodes, block.scorer, block.round.encoded
    assert isinstance(encoded, RankedColumns)
    codes, source = _sort_rows(block, codes, encoded.code_bits)
    words = gather(scorer.table, source, axis=1)
    segment_cumsum(words, nodes.starts, scorer.totals[:, None])
    lasts = nodes.starts + nodes.sizes - 1
    is_cut = np.empty(codes.shape, bool)
    np.not_equal(codes.ravel()[1:], codes.ravel()[:-1], out=is_cut.ravel()[:-1])
    is_inner = np.ones(codes.shape[1], bool)
    is_inner[lasts] = False
    is_cut &= is_inner

    only_runs = encoded.random or needs_members
    if only_runs:
        runs = _runs(block, codes, words, is_cut | ~is_inner)
        runs.members = source.ravel() if needs_members else None
        search_runs(block, runs)
        return
    if encoded.any_missing or encoded.any_categorical:
        is_categorical = gather(encoded.is_categorical, block.columns)
        has_missing = gather(codes, lasts, axis=1) == gather(
            encoded.scales.missing_code, block.columns
        )
        is_special = is_categorical | has_missing
        if is_special.any():
            ends = (is_cut | ~is_inner) & nodes.spread(is_special)
            search_runs(block, _runs(block, codes, words, ends), ascending=False)
            is_cut &= ~nodes.spread(np.broadcast_to(is_categorical, is_special.shape))

    n_cuts = np.count_nonzero(is_cut)
    if n_cuts > _GRID_SHARE * is_cut.size + (len(words) > 1) * is_cut.size / 2:
        grid = CutGrid(words, is_cut, nodes.sizes, nodes.starts)
        hits, score = block.shortlist(grid)
        block.nominate(grid, hits, score, gather(codes, hits), gather(codes, hits + 1))
    elif n_cuts:
        places = where(is_cut)
        left = gather(words.reshape(len(words), -1), places, axis=1)
        search_thresholds(block, CutList(left, _pairs_at(block, places), len(lasts)), codes, places)


def _sort_rows(block: Block, codes: Array, code_bits: int) -> tuple[Array, Array]:
    """Return the codes in order within each pair, and each row's column in the scorer's table.

    One sort of ``node | code | payload`` keys does it, several times faster than an argsort.
    """
    nodes, kinds = block.nodes, block.scorer.kinds
    n_nodes, n_rows = len(nodes.sizes), codes.shape[1]
    if kinds is None:
        first = nodes.spread(nodes.starts)
        payload, n_payloads = np.arange(n_rows) - first, int(nodes.sizes.max())
    else:
        payload, n_payloads = kinds, block.scorer.table.shape[1]
    payload_bits = (n_payloads - 1).bit_length()
    node_bits = 32 - code_bits - payload_bits
    dtype: type[np.unsignedinteger] = np.uint32
    if node_bits < 0 or n_rows << node_bits < min(_ROWS_A_SORT * n_nodes, n_rows * n_nodes):
        dtype, node_bits = np.uint64, node_bits + 32
    keys = codes.astype(dtype)
    keys <<= payload_bits
    # Node numbers that overflow do no harm: those that would collide are sorted apart.
    rest = nodes.spread(np.arange(n_nodes, dtype=dtype) << (code_bits + payload_bits))
    rest |= payload.astype(dtype)
    keys |= rest
    nodes_a_sort = min(1 << node_bits, 1 + _ROWS_A_SORT * 16 * n_nodes // (n_rows * min(len(codes), 16)))
    edges = [*nodes.starts[::nodes_a_sort].tolist(), n_rows]
    for start, stop in zip(edges, edges[1:], strict=False):
        keys[:, start:stop].sort()
    source = keys & ((1 << payload_bits) - 1)
    source = source.astype(np.intp) if dtype is np.uint32 else source.view(np.intp)
    if kinds is None:
        source += first
    keys >>= payload_bits
    return keys.astype(codes.dtype) & ((1 << code_bits) - 1), source


def _pairs_at(block: Block, places: Array) -> Array:
    n_nodes, n_rows = len(block.nodes.sizes), len(block.nodes.entries)
    slot = places // n_rows
    return slot * n_nodes + gather(block.nodes.spread(np.arange(n_nodes)), places - slot * n_rows)


def _runs(block: Block, codes: Array, cumulative: Array, is_end: Array) -> Runs:
    ends = where(is_end)
    through = gather(cumulative.reshape(len(cumulative), -1), ends, axis=1)
    sums = np.empty_like(through)
    np.subtract(through[:, 1:], through[:, :-1], out=sums[:, 1:])
    runs = Runs.of(_pairs_at(block, ends), gather(codes, ends), sums)
    sums[:, runs.starts] = gather(through, runs.starts, axis=1)
    return runs
