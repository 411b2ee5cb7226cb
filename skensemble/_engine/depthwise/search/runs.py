"""Search the cuts between runs.

Every cut is a prefix of some order of the runs: ascending, with the missing run moved to the
front, or by the levels' targets.
"""

from collections.abc import Iterator

import numpy as np

from skensemble._engine.core import missing
from skensemble._engine.core.categories import FEW_LEVELS, cut_credit, level_order_keys, lists_left
from skensemble._engine.core.draws import as_fraction, draw
from skensemble._engine.core.segments import Array, SegmentSorter, flatnonzero, gather
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.categories import level_effects
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.cuts import Cuts
from skensemble._engine.depthwise.search.drawn import drawn_thresholds
from skensemble._engine.depthwise.search.multiway import search_multiway
from skensemble._engine.depthwise.search.run_table import Runs
from skensemble._engine.encoding.columns import RankedColumns


def search_runs(block: Block, runs: Runs) -> Iterator[Finalists]:
    """Try the cuts of runs that are ordered by code."""
    encoded = block.context.encoded
    assert isinstance(encoded, RankedColumns)
    if encoded.any_categorical:
        is_categorical = gather(encoded.is_categorical, _columns(block, runs))
        has_levels = is_categorical & (runs.sizes > 1)
        if has_levels.any() and block.context.rules.multiway:
            yield search_multiway(block, runs.select(has_levels))
        elif has_levels.any():
            # Judging levels is costly, so the columns of few are kept apart.
            is_wide = gather(encoded.scales.missing_code, _columns(block, runs)) > FEW_LEVELS
            for is_alike in (has_levels & ~is_wide, has_levels & is_wide):
                if is_alike.any():
                    yield from _search_levels(block, encoded, runs.select(is_alike))
        if is_categorical.all():
            return
        runs = runs.select(~is_categorical)
    if len(runs.codes) == len(runs.pairs):
        return
    if encoded.random:
        yield from _search_drawn(block, encoded, runs.select(runs.sizes > 1))
        return
    yield from _search_prefixes(block, runs, *runs.all_cuts(), missing_left=False)
    if encoded.any_missing and (has_missing := _has_missing(block, encoded, runs)).any():
        runs = runs.select(has_missing)
        one_each, is_cut = np.ones_like(runs.sizes), np.ones(len(runs.codes), bool)
        is_cut[runs.lasts] = False
        is_cut = missing.cuts_to_retry(is_cut, one_each, runs.sizes)
        order = missing.moved_first(one_each, runs.sizes)
        after, a_pair = flatnonzero(is_cut[order]), runs.sum(is_cut)
        if len(after):
            yield from _search_prefixes(block, runs.take(slice(None), order), after, a_pair, True)


def _columns(block: Block, runs: Runs) -> Array:
    return gather(block.by_pair(block.columns), runs.pairs)


def _has_missing(block: Block, encoded: RankedColumns, runs: Runs) -> Array:
    missing_code = gather(encoded.scales.missing_code, _columns(block, runs))
    return np.equal(gather(runs.codes, runs.lasts), missing_code)


def _random_bits(block: Block, runs: Runs) -> Array:
    seeds = gather(block.context.frontier.seed, block.nodes.index)
    features = gather(block.by_pair(block.features), runs.pairs)
    return draw(gather(seeds, runs.pairs % len(seeds)), features)


def search_thresholds(
    block: Block, cuts: Cuts, codes: Array, after: Array | None, missing_left: bool
) -> Finalists:
    """Try cuts that each follow the element `after` of `codes`, or the one in their own place."""
    best = block.shortlist(cuts)
    after = best.hits if after is None else gather(after, best.hits)
    low, high = gather(codes, after), gather(codes, after + 1)
    return Finalists(best, low, high, np.full(len(after), missing_left))


def _search_prefixes(
    block: Block, runs: Runs, after: Array, a_pair: Array, missing_left: bool
) -> Iterator[Finalists]:
    for part, cuts in runs.cuts(block.scorer, after, a_pair):
        yield search_thresholds(block, cuts, runs.codes, after[part], missing_left)


def _search_drawn(block: Block, encoded: RankedColumns, runs: Runs) -> Iterator[Finalists]:
    values = encoded.scales.value(runs.spread(_columns(block, runs)), runs.codes)
    has_missing = _has_missing(block, encoded, runs)
    least, most = gather(values, runs.starts), gather(values, runs.lasts - has_missing)
    threshold, missing_left = drawn_thresholds(least, most, has_missing, _random_bits(block, runs))
    n_left = runs.sum(values <= runs.spread(threshold))
    if missing_left.any():
        runs = runs.take(slice(None), missing.moved_first(missing_left * 1, runs.sizes))
    after = runs.starts + n_left + missing_left - 1
    for part, cuts in runs.cuts(block.scorer, after, np.ones(len(after), np.intp)):
        best = block.shortlist(cuts)
        last, high, is_left = (each[part][best.hits] for each in (after, threshold, missing_left))
        yield Finalists(best, gather(runs.codes, last), high, is_left)


def _draw_levels(
    block: Block, runs: Runs, keys: Array | None, n_levels: Array
) -> tuple[Array, Array]:
    """Return keys that order each pair's levels, and how many levels lie beyond a random cut.

    Few levels each toss a coin. Among many, that would hardly part the high from the low, so they
    keep the order of their `keys`, and a threshold is drawn as it is for numbers.
    """
    bits = _random_bits(block, runs)
    drawn = (draw(runs.spread(bits), runs.codes) >> 33).view(np.int64)
    if keys is not None:
        least, most = (runs.reduce(end, keys) for end in (np.minimum, np.maximum))
        threshold = least + ((most - least) * as_fraction(bits)).astype(np.int64)
        keys = keys + runs.spread(2**30 - 1 - threshold)  # bit 30 tells the side
        drawn = np.where(runs.spread(n_levels > FEW_LEVELS), keys, drawn)
    return drawn, runs.sum(drawn >> 30).clip(1, runs.sizes - 1)


def _search_levels(block: Block, encoded: RankedColumns, runs: Runs) -> Iterator[Finalists]:
    """Order each pair's levels, with missing as one of them, and cut that order."""
    judge, keys, credit = block.context.trust, None, None
    trust = None if judge is None else judge(block, runs)
    if trust is not None:
        is_trusted = runs.any(trust > 0)
        if not is_trusted.any():
            return
        trust, runs = trust[runs.spread(is_trusted)], runs.select(is_trusted)
    missing_code = gather(encoded.scales.missing_code, _columns(block, runs))
    if trust is not None or not encoded.random:
        effect, share = level_effects(block, runs, trust)
        keys = level_order_keys(effect if trust is None else effect * trust)
    if encoded.random:
        keys, n_beyond = _draw_levels(block, runs, keys, missing_code)
        after, a_pair = runs.lasts - n_beyond, np.ones(len(n_beyond), np.intp)
    else:
        after, a_pair = runs.all_cuts()
    assert keys is not None
    order = SegmentSorter(runs).order(keys)
    runs = runs.take(slice(None), order)
    if trust is not None:
        pull, share, trust = (gather(some, order) for some in (effect * share, share, trust))
        credit = gather(cut_credit(pull, share, trust, runs), after)
    missing_at = np.full(len(runs.pairs), -1)
    if encoded.any_missing:
        places = flatnonzero(runs.codes == runs.spread(missing_code))
        missing_at[gather(runs.owner, places)] = places
    for part, cuts in runs.cuts(block.scorer, after, a_pair):
        best = block.shortlist(cuts, None if credit is None else credit[part])
        hits = best.hits
        split = gather(after[part], hits) + 1
        pair = gather(runs.owner, split)
        start, stop, gap = runs.starts[pair], runs.lasts[pair] + 1, missing_at[pair]
        n_left, n_rows = cuts.left[-1, hits], block.nodes.sizes[cuts.node[hits]]
        lists_first = lists_left(n_left, n_rows, gap >= 0, gap < split)
        first, size = np.where(lists_first, [start, split - start], [split, stop - split])
        rank = (split - start).astype(runs.codes.dtype)
        yield Finalists(best, rank, rank, np.zeros(len(hits), bool), (runs.codes, first, size))
