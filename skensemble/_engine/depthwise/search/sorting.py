"""The sorted route: order each pair's rows by code, and cut wherever the code changes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core import missing
from skensemble._engine.core.segments import Array, flatnonzero, gather, sizes_of
from skensemble._engine.criteria.many_classes import RunningScorer
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.cuts import CutGrid, CutList, Cuts
from skensemble._engine.depthwise.search.run_table import Runs, UnsummedRuns
from skensemble._engine.depthwise.search.runs import search_runs, search_thresholds
from skensemble._engine.encoding.columns import RankedColumns

# Short stretches sort fastest, as long as each call has about this many rows.
_ROWS_A_SORT = 256


def search_sorted(block: Block, codes: Array) -> Iterator[Finalists]:
    nodes, scorer, encoded = block.nodes, block.scorer, block.context.encoded
    assert isinstance(encoded, RankedColumns)
    codes, source = _sort_rows(block, codes, encoded.code_bits)
    is_end, is_last = np.empty(codes.shape, bool), np.zeros(codes.shape[1], bool)
    np.not_equal(codes.ravel()[1:], codes.ravel()[:-1], out=is_end.ravel()[:-1])
    is_last[nodes.lasts] = True
    is_end |= is_last
    is_cut = is_end ^ is_last

    # Thresholds are scored row by row where that is possible. All else goes by runs.
    is_additive, is_bulky = block.context.is_additive, memory.is_bulky(scorer.width, codes.size)
    running = scorer.for_sorted_rows()
    by_row = is_additive and not encoded.random and not (is_bulky and running is None)
    has_levels = gather(encoded.is_categorical, block.columns)
    left = None
    if not by_row or has_levels.any():
        by_level = block.spread_pairs(has_levels)
        if is_bulky:
            yield from _search_unsummed(block, codes, source, is_end, numbers_too=not by_row)
        else:
            left = scorer.accumulate(source, nodes)
            runs = _runs(block, codes, left, is_end & by_level if by_row else is_end)
            runs.members = None if is_additive else source.ravel()
            yield from search_runs(block, runs)
        is_cut &= ~by_level
    if by_row:
        if running is not None:
            block, left = replace(block, scorer=running), None
        left = block.scorer.accumulate(source, nodes) if left is None else left
        yield from _search_numbers(block, codes, source, left, is_cut, is_end)


def _search_numbers(
    block: Block, codes: Array, source: Array, left: Array, is_cut: Array, is_end: Array
) -> Iterator[Finalists]:
    """Try the ascending cuts, with the missing rows on the right and then on the left."""
    nodes, scorer, encoded = block.nodes, block.scorer, block.context.encoded
    assert isinstance(encoded, RankedColumns)
    lasts = nodes.lasts
    n_missing = _count_missing(block, encoded, codes, lasts) if encoded.any_missing else None
    may_drop = n_missing is None and block.is_unconstrained
    if may_drop and (labels := scorer.labels(source)) is not None:
        _drop_inner_cuts(is_cut, is_end, labels)
    yield from _search_rows(block, codes, left, is_cut, missing_left=False)
    if n_missing is None:
        return

    segments = n_missing.ravel(), np.tile(nodes.sizes, len(codes))
    is_cut = missing.cuts_to_retry(is_cut.ravel(), *segments).reshape(codes.shape)
    if not isinstance(
        scorer, RunningScorer
    ):  # moving the missing rows left adds the same to each cut of a pair
        last_present = lasts - n_missing + np.arange(0, codes.size, codes.shape[1])[:, None]
        present = gather(left.reshape(len(left), -1), last_present, 1)
        left += nodes.spread(scorer.totals[:, None] - present)
    else:
        order = missing.moved_first(*segments).reshape(codes.shape)
        codes, is_cut = gather(codes, order), gather(is_cut, order)
        left = scorer.accumulate(gather(source, order), nodes)
    yield from _search_rows(block, codes, left, is_cut, missing_left=True)


def _search_unsummed(
    block: Block, codes: Array, source: Array, is_end: Array, numbers_too: bool
) -> Iterator[Finalists]:
    """Search by runs whose words, for many classes or outputs, are too bulky to hold at once."""
    context, ends = block.context, flatnonzero(is_end)
    first = np.append(0, ends[:-1] + 1)
    places = np.array([first, sizes_of(first, codes.size)])
    runs = Runs.of(block.pairs_at(ends)[0], gather(codes, ends), places)
    fields = runs.pairs, runs.sizes, runs.codes, places
    runs = UnsummedRuns(*fields, source=source.ravel(), is_additive=context.is_additive)
    has_levels = block.by_pair(gather(context.encoded.is_categorical, block.columns))
    if has_levels.any():
        levels = runs.select(has_levels)
        if context.rules.multiway:  # its children will have a number for each level and class
            sums = levels.words(block.scorer, slice(None))
            levels = Runs(levels.pairs, levels.sizes, levels.codes, sums)
        yield from search_runs(block, levels)
    if numbers_too and not has_levels.all():
        block = replace(block, scorer=block.scorer.for_thresholds())
        yield from search_runs(block, runs.select(~has_levels))


def _count_missing(
    block: Block, encoded: RankedColumns, codes: Array, lasts: Array
) -> Array | None:
    """Return each pair's number of missing rows, if a numeric column has any."""
    missing_code = gather(encoded.scales.missing_code, block.columns).astype(codes.dtype)
    has_missing = gather(codes, lasts, 1) == missing_code
    if not (has_missing & ~gather(encoded.is_categorical, block.columns)).any():
        return None
    return block.nodes.sum(codes == block.spread_pairs(missing_code))


def _search_rows(
    block: Block, codes: Array, left: Array, is_cut: Array, missing_left: bool
) -> Iterator[Finalists]:
    nodes, n_cuts = block.nodes, np.count_nonzero(is_cut)
    if n_cuts > tuning.GRID_SHARE[block.scorer.is_expensive] * is_cut.size:
        cuts: Cuts = CutGrid(left, is_cut, nodes)
        yield search_thresholds(block, cuts, codes, None, missing_left)
    elif n_cuts:
        places = flatnonzero(is_cut)
        left = gather(left.reshape(len(left), -1), places, 1)
        cuts = CutList(left, block.pairs_at(places)[0], len(nodes.sizes))
        yield search_thresholds(block, cuts, codes, places, missing_left)


def _drop_inner_cuts(is_cut: Array, is_end: Array, labels: Array) -> None:
    """Drop cuts between two lone rows of one class: they never win (Fayyad and Irani, 1992)."""
    is_end, labels = is_end.ravel(), labels.ravel()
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
    # A power of two, since node numbers overflow at one.
    nodes_a_sort = 1 << min(node_bits, wanted.bit_length())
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
    for word_sums, word_through in zip(sums, through, strict=True):
        word_sums[runs.starts] = gather(word_through, runs.starts)
    return runs
