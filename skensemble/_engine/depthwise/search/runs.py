"""Cuts between *runs*, the groups of a pair's rows that share a code.

Every cut is a prefix of some order of the runs: ascending, with the missing run moved to the
front, or by the levels' targets. The rules for missing values and categories are written here.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from skensemble._engine.core.categories import cut_credit, level_order_keys, lists_left
from skensemble._engine.core.draws import draw
from skensemble._engine.core.segments import (
    Array,
    SegmentSorter,
    first_of_each,
    flatnonzero,
    gather,
    owners,
    ranges,
    segment_cumsum,
    sizes_of,
    starts_of,
)
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.categories import level_effects
from skensemble._engine.depthwise.search.cuts import CutList, Cuts
from skensemble._engine.depthwise.search.drawn import drawn_thresholds
from skensemble._engine.depthwise.search.multiway import search_multiway
from skensemble._engine.encoding.columns import RankedColumns


@dataclass(eq=False)
class Runs:
    pairs: Array  # (pairs,) slot * nodes + node
    lengths: Array  # (pairs,) how many runs each has
    codes: Array  # (runs,)
    sums: Array  # (words, runs)
    members: Array | None = None  # the rows of each run in turn, if the criterion needs them

    def __post_init__(self) -> None:
        self.starts = starts_of(self.lengths)
        self.lasts = self.starts + self.lengths - 1

    @classmethod
    def of(cls, pair: Array, codes: Array, sums: Array, members: Array | None = None) -> "Runs":
        """Group runs that come in the order of pair and code."""
        starts = first_of_each(pair)
        return cls(gather(pair, starts), sizes_of(starts, len(pair)), codes, sums, members)

    def take(self, pairs: Array | slice, runs: Array) -> "Runs":
        members = self.members
        if members is not None:
            sizes = self.sums[-1]
            members = gather(members, ranges(gather(starts_of(sizes), runs), gather(sizes, runs)))
        codes, sums = gather(self.codes, runs), gather(self.sums, runs, axis=1)
        return Runs(self.pairs[pairs], self.lengths[pairs], codes, sums, members)

    def select(self, is_wanted: Array) -> "Runs":
        if is_wanted.all():
            return self
        pairs = flatnonzero(is_wanted)
        return self.take(pairs, ranges(self.starts[pairs], self.lengths[pairs]))

    def missing_first(self, is_moved: Array) -> "Runs":
        """Move the last run of the marked pairs to their front."""
        order = np.arange(len(self.codes)) - is_moved.repeat(self.lengths)
        order[self.starts[is_moved]] = self.lasts[is_moved]
        return self.take(slice(None), order)

    def pieces(self, block: Block) -> list[slice]:
        """Return stretches of runs whose `words` are small enough to hold."""
        return [slice(None)]

    def words(self, block: Block, part: slice) -> Array:
        return self.sums[:, part]

    def cuts(self, block: Block, after: Array, a_pair: Array) -> Iterable[tuple[slice, CutList]]:
        """List the cuts that follow the runs `after`, of which each pair has `a_pair`.

        They may come in pieces, each with its part of `after`.
        """
        n_nodes = len(block.nodes.sizes)
        totals = gather(block.scorer.totals, self.pairs - self.pairs // n_nodes * n_nodes, axis=1)
        left = gather(segment_cumsum(self.sums.copy(), self.starts, totals), after, axis=1)
        cuts = CutList(left, self.pairs.repeat(a_pair), n_nodes)
        if self.members is not None:
            start = starts_of(totals[-1]).repeat(a_pair)
            cuts.stretches = (
                self.members,
                start,
                start + left[-1],
                start + totals[-1].repeat(a_pair),
            )
        return [(slice(None), cuts)]

    def all_cuts(self, skip: int = 0) -> tuple[Array, Array]:
        """Return `after` and `a_pair` for each pair's cuts but the first `skip`."""
        a_pair = np.maximum(self.lengths - 1 - skip, 0)
        return ranges(self.starts + skip, a_pair), a_pair


def search_ordered(block: Block, pair: Array, codes: Array, sums: Array) -> None:
    """Try the cuts of runs that come in the order of pair and code. `sums` is used up."""
    n_nodes = len(block.nodes.sizes)
    if not block.only_ascends:
        search_runs(block, Runs.of(pair, codes, sums))
        return
    # Only ascending cuts are left, which spares the general bookkeeping.
    is_inner = pair[1:] == pair[:-1]
    after, lasts = flatnonzero(is_inner), flatnonzero(~is_inner)
    if len(after):
        finished = gather(pair, lasts)
        finished -= finished // n_nodes * n_nodes
        restart = sums[0] if len(sums) == 1 else sums  # one axis indexes faster
        restart[..., lasts + 1] -= gather(block.scorer.totals, finished, 1).reshape(
            *restart.shape[:-1], -1
        )
        left = gather(sums.cumsum(axis=1, out=sums), after, 1)
        search_thresholds(block, CutList(left, gather(pair, after), n_nodes), codes, after)


def search_runs(block: Block, runs: Runs) -> None:
    """Try the cuts of runs that are ordered by code."""
    encoded = block.round.encoded
    assert isinstance(encoded, RankedColumns)
    if encoded.any_categorical:
        is_categorical = gather(encoded.is_categorical, _columns(block, runs))
        has_levels = is_categorical & (runs.lengths > 1)
        if has_levels.any() and block.round.rules.multiway:
            search_multiway(block, runs.select(has_levels))
        elif has_levels.any():
            _search_levels(block, encoded, runs.select(has_levels))
        if is_categorical.all():
            return
        runs = runs.select(~is_categorical)
    if len(runs.codes) == len(runs.pairs):
        return
    if encoded.random:
        _search_drawn(block, encoded, runs.select(runs.lengths > 1))
        return
    _search_prefixes(block, runs, missing_left=False)
    if encoded.any_missing:
        # With two runs, missing on the left would only mirror missing on the right.
        has_missing = _has_missing(block, encoded, runs) & (runs.lengths > 2)
        if has_missing.any():
            runs = runs.select(has_missing)
            runs = runs.missing_first(np.ones(len(runs.pairs), bool))
            _search_prefixes(block, runs, missing_left=True)


def _columns(block: Block, runs: Runs) -> Array:
    return gather(block.by_pair(block.columns), runs.pairs)


def _has_missing(block: Block, encoded: RankedColumns, runs: Runs) -> Array:
    missing_code = gather(encoded.scales.missing_code, _columns(block, runs))
    return np.equal(gather(runs.codes, runs.lasts), missing_code)


def _random_bits(block: Block, runs: Runs) -> Array:
    seeds = gather(block.round.frontier.seed, block.nodes.index)
    features = gather(block.by_pair(block.features), runs.pairs)
    return draw(gather(seeds, runs.pairs % len(seeds)), features)


def search_thresholds(
    block: Block, cuts: Cuts, codes: Array, after: Array | None, missing_left: bool = False
) -> None:
    """Try cuts that each follow the element `after` of `codes`, or the one in their own place."""
    hits, score = block.shortlist(cuts)
    after = hits if after is None else gather(after, hits)
    low, high = gather(codes, after), gather(codes, after + 1)
    block.nominate(cuts, hits, score, low, high, np.full(len(hits), missing_left))


def _search_prefixes(block: Block, runs: Runs, missing_left: bool) -> None:
    after, a_pair = runs.all_cuts(skip=int(missing_left))
    for part, cuts in runs.cuts(block, after, a_pair):
        search_thresholds(block, cuts, runs.codes, after[part], missing_left)


def _search_drawn(block: Block, encoded: RankedColumns, runs: Runs) -> None:
    values = encoded.scales.value(_columns(block, runs).repeat(runs.lengths), runs.codes)
    has_missing = _has_missing(block, encoded, runs)
    least, most = gather(values, runs.starts), gather(values, runs.lasts - has_missing)
    threshold, missing_left = drawn_thresholds(least, most, has_missing, _random_bits(block, runs))
    n_left = np.add.reduceat(values <= threshold.repeat(runs.lengths), runs.starts, dtype=np.intp)
    if missing_left.any():
        runs = runs.missing_first(missing_left)
    after = runs.starts + n_left + missing_left - 1
    for part, cuts in runs.cuts(block, after, np.ones(len(after), np.intp)):
        hits, score = block.shortlist(cuts)
        low = gather(runs.codes, after[part][hits])
        block.nominate(cuts, hits, score, low, threshold[part][hits], missing_left[part][hits])


def _search_levels(block: Block, encoded: RankedColumns, runs: Runs) -> None:
    """Order each pair's levels, with missing as one of them, and cut that order."""
    missing_code = gather(encoded.scales.missing_code, _columns(block, runs))
    credit = None
    if encoded.random:
        bits = _random_bits(block, runs)
        keys = (draw(bits.repeat(runs.lengths), runs.codes) >> 33).view(np.int64)
        runs = runs.take(slice(None), SegmentSorter(runs.lengths).order(keys))
        a_pair = np.ones(len(bits), np.intp)
        n_tails = np.add.reduceat(keys >> 30, runs.starts)  # a coin for each level
        after = runs.lasts - n_tails.clip(1, runs.lengths - 1)
    else:
        assert block.round.levels is not None
        trust = block.round.levels.trust(block, runs)
        if trust is not None:
            is_trusted = np.maximum.reduceat(trust, runs.starts) > 0
            if not is_trusted.any():
                return
            trust, missing_code = trust[is_trusted.repeat(runs.lengths)], missing_code[is_trusted]
            runs = runs.select(is_trusted)
        effect, share = level_effects(block, runs, trust)
        keys = level_order_keys(effect if trust is None else effect * trust)
        order = SegmentSorter(runs.lengths).order(keys)
        runs = runs.take(slice(None), order)
        after, a_pair = runs.all_cuts()
        if trust is not None:
            pull, share, trust = (gather(some, order) for some in (effect * share, share, trust))
            credit = gather(cut_credit(pull, share, trust, runs.starts, runs.lengths), after)
    missing_at = np.full(len(runs.pairs), -1)
    if encoded.any_missing:
        place = (runs.codes == missing_code.repeat(runs.lengths)) * np.arange(1, len(keys) + 1)
        missing_at += np.add.reduceat(place, runs.starts)
    owner = owners(a_pair)
    for part, cuts in runs.cuts(block, after, a_pair):
        hits, score = block.shortlist(cuts, None if credit is None else credit[part])
        pair, split = gather(owner[part], hits), gather(after[part], hits) + 1
        start, stop, missing = runs.starts[pair], runs.lasts[pair] + 1, missing_at[pair]
        n_left, n_rows = cuts.left[-1, hits], block.nodes.sizes[cuts.node[hits]]
        lists_first = lists_left(n_left, n_rows, missing >= 0, missing < split)
        first, size = np.where(lists_first, [start, split - start], [split, stop - split])
        rank = (split - start).astype(runs.codes.dtype)
        block.nominate(cuts, hits, score, rank, rank, listed=(runs.codes, first, size))
