"""The sorted route: order each pair's rows by code, and cut wherever the code changes."""

from dataclasses import replace

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.segments import Array, flatnonzero, gather, segment_cumsum
from skensemble._engine.criteria.many_classes import RunningScorer
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.cuts import CutGrid, CutList, Cuts
from skensemble._engine.depthwise.search.piecewise import UnsummedRuns, search_unsummed
from skensemble._engine.depthwise.search.runs import Runs, search_runs, search_thresholds
from skensemble._engine.encoding.columns import RankedColumns

# Short stretches sort fastest, as long as each call has about this many rows.
_ROWS_A_SORT = 256


def search_sorted(block: Block, codes: Array) -> None:
    nodes, scorer, encoded = block.nodes, block.scorer, block.round.encoded
    assert isinstance(encoded, RankedColumns)
    codes, source = _sort_rows(block, codes, encoded.code_bits)
    lasts = nodes.starts + nodes.sizes - 1
    is_cut, is_inner = np.empty(codes.shape, bool), np.ones(codes.shape[1], bool)
    np.not_equal(codes.ravel()[1:], codes.ravel()[:-1], out=is_cut.ravel()[:-1])
    is_inner[lasts] = False
    is_cut &= is_inner
    running = scorer.for_sorted_rows()
    if running is not None and block.only_ascends:
        _search_ascending(
            replace(block, scorer=running), codes, running.accumulate(source, nodes), is_cut
        )
        return
    if memory.is_bulky(scorer.width, codes.size):
        _search_bulky(block, running, codes, source, is_cut, is_cut | ~is_inner)
        return
    left = segment_cumsum(scorer.words(source), nodes.starts, scorer.totals[:, None])
    if encoded.random or not block.round.criterion.is_additive:
        runs = _runs(block, codes, left, is_cut | ~is_inner)
        runs.members = None if block.round.criterion.is_additive else source.ravel()
        search_runs(block, runs)
        return
    if (
        encoded.any_categorical
        and (has_levels := gather(encoded.is_categorical, block.columns)).any()
    ):
        by_level = block.spread_pairs(has_levels)
        search_runs(block, _runs(block, codes, left, (is_cut | ~is_inner) & by_level))
        is_cut &= ~by_level
    is_missing = _missing_numbers(block, encoded, codes, lasts) if encoded.any_missing else None
    if (
        is_missing is None
        and block.is_unconstrained
        and (labels := scorer.labels(source)) is not None
    ):
        _drop_inner_cuts(is_cut, is_inner, labels)
    _search_ascending(block, codes, left, is_cut)
    if is_missing is not None:
        # The missing rows come last, so moving them left adds the same to every cut before them.
        n_missing = nodes.sum(is_missing)
        last_present = lasts - n_missing + np.arange(0, codes.size, codes.shape[1])[:, None]
        present = gather(left.reshape(len(left), -1), last_present, 1)
        left += nodes.spread(scorer.totals[:, None] - present)
        is_cut &= nodes.spread(n_missing > 0)
        is_cut[:, :-1] &= ~is_missing[:, 1:]
        _search_ascending(block, codes, left, is_cut, missing_left=True)


def _search_bulky(
    block: Block,
    running: RunningScorer | None,
    codes: Array,
    source: Array,
    is_cut: Array,
    is_end: Array,
) -> None:
    """Search without holding all the words of all rows."""
    encoded, runs = block.round.encoded, UnsummedRuns.of_rows(block, codes, source, is_end)
    has_levels = gather(encoded.is_categorical, block.columns)
    search_unsummed(block, runs, block.by_pair(has_levels), by_level=True)
    if running is None or encoded.random:
        search_unsummed(block, runs, ~block.by_pair(has_levels), by_level=False)
    else:
        _search_running(block, running, codes, source, is_cut & ~block.spread_pairs(has_levels))


def _search_running(
    block: Block, running: RunningScorer, codes: Array, source: Array, is_cut: Array
) -> None:
    """Try the ascending cuts, and again with each pair's missing rows rotated to its front."""
    block, nodes, encoded = replace(block, scorer=running), block.nodes, block.round.encoded
    assert isinstance(encoded, RankedColumns)
    _search_ascending(block, codes, running.accumulate(source, nodes), is_cut)
    is_missing = _missing_numbers(block, encoded, codes, nodes.starts + nodes.sizes - 1)
    if is_missing is None:
        return
    n_missing = nodes.spread(nodes.sum(is_missing))
    is_cut &= n_missing > 0
    is_cut[:, :-1] &= ~is_missing[:, 1:]
    place = np.arange(codes.size).reshape(codes.shape)
    order = np.empty_like(place)
    order.ravel()[place + n_missing - is_missing * nodes.spread(nodes.sizes)] = place
    left = running.accumulate(gather(source, order), nodes)
    _search_ascending(block, gather(codes, order), left, gather(is_cut, order), missing_left=True)


def _missing_numbers(
    block: Block, encoded: RankedColumns, codes: Array, lasts: Array
) -> Array | None:
    """Tell which of the sorted codes are missing, if any of a numeric column is."""
    missing_code = gather(encoded.scales.missing_code, block.columns).astype(codes.dtype)
    has_missing = gather(codes, lasts, 1) == missing_code
    if not (has_missing & ~gather(encoded.is_categorical, block.columns)).any():
        return None
    return np.equal(codes, block.spread_pairs(missing_code))


def _search_ascending(
    block: Block, codes: Array, left: Array, is_cut: Array, missing_left: bool = False
) -> None:
    nodes, n_cuts = block.nodes, np.count_nonzero(is_cut)
    if n_cuts > tuning.GRID_SHARE[block.scorer.is_expensive] * is_cut.size:
        cuts: Cuts = CutGrid(left, is_cut, nodes.sizes, nodes.starts)
        search_thresholds(block, cuts, codes, None, missing_left)
    elif n_cuts:
        places = flatnonzero(is_cut)
        left = gather(left.reshape(len(left), -1), places, 1)
        cuts = CutList(left, block.pairs_at(places)[0], len(nodes.sizes))
        search_thresholds(block, cuts, codes, places, missing_left)


def _drop_inner_cuts(is_cut: Array, is_inner: Array, labels: Array) -> None:
    """Drop cuts between two lone rows of one class: they never win (Fayyad and Irani, 1992)."""
    is_end, labels = (is_cut | ~is_inner).ravel(), labels.ravel()
    is_idle = labels[1:-1] == labels[2:]
    is_idle &= is_end[:-2]
    is_idle &= is_end[2:]
    is_cut.ravel()[1:-1] &= ~is_idle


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
        payload, n_payloads = kinds, block.scorer.n_kinds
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
    wanted = _ROWS_A_SORT * 16 * n_nodes // (n_rows * min(len(codes), 16))
    nodes_a_sort = 1 << min(
        node_bits, wanted.bit_length()
    )  # a power of two, as they overflow at one
    edges = [*nodes.starts[::nodes_a_sort].tolist(), n_rows]
    for start, stop in zip(edges, edges[1:], strict=False):
        keys[:, start:stop].sort()
    source = keys & ((1 << payload_bits) - 1)
    source = source.astype(np.intp) if dtype is np.uint32 else source.view(np.intp)
    if kinds is None:
        source += first
    keys >>= payload_bits
    return keys.astype(codes.dtype) & ((1 << code_bits) - 1), source


def _runs(block: Block, codes: Array, cumulative: Array, is_end: Array) -> Runs:
    ends = flatnonzero(is_end)
    through = gather(cumulative.reshape(len(cumulative), -1), ends, axis=1)
    sums = np.empty_like(through)
    np.subtract(through[:, 1:], through[:, :-1], out=sums[:, 1:])
    runs = Runs.of(block.pairs_at(ends)[0], gather(codes, ends), sums)
    sums[:, runs.starts] = gather(through, runs.starts, axis=1)
    return runs
