"""Search sorted rows whose words, for many classes or outputs, are too bulky to hold at once."""

from dataclasses import dataclass, replace

import numpy as np

from skensemble._engine import memory
from skensemble._engine.criteria import Scorer
from skensemble._engine.encoding.columns import RankedColumns
from skensemble._engine.search.block import Block
from skensemble._engine.search.cuts import CutList
from skensemble._engine.search.runs import Runs, search_runs, search_thresholds
from skensemble._engine.segments import (
    Array,
    chunks,
    first_of_each,
    gather,
    owners,
    ranges,
    segment_cumsum,
    sizes_of,
    where,
)


class SortedRuns:
    """The runs of a block's sorted rows. Their words are added up only when they are needed."""

    def __init__(self, block: Block, codes: Array, source: Array, is_end: Array) -> None:
        self._block, self._source = block, source.ravel()
        ends = where(is_end)
        self._first = np.append(0, ends[:-1] + 1)
        self._sizes = sizes_of(self._first, codes.size)
        self._pair = block.pairs_at(ends)[0]
        self._runs = Runs.of(self._pair, gather(codes, ends), self._sizes[None])

    def search_whole(self, is_wanted: Array, scorer: Scorer) -> None:
        """Hand over all runs of the wanted pairs, a few pairs at a time."""
        block, runs, wanted = replace(self._block, scorer=scorer), self._runs, where(is_wanted)
        if not len(wanted):
            return
        for part in chunks(runs.lengths[wanted] * scorer.width, memory.PIECE):
            own = ranges(runs.starts[wanted[part]], runs.lengths[wanted[part]])
            rows = self._rows(own)
            sums = scorer.add_up(rows, owners(self._sizes[own]), len(own))
            members = None if block.round.criterion.is_additive else rows
            search_runs(block, Runs.of(self._pair[own], runs.codes[own], sums, members))

    def search_ascending(self, is_wanted: Array) -> None:
        """Try the thresholds of the wanted pairs, carrying the sums from piece to piece."""
        block, runs, scorer = self._block, self._runs, self._block.scorer
        encoded, n_nodes = block.round.encoded, len(block.nodes.sizes)
        assert isinstance(encoded, RankedColumns)
        missing_code = block.by_pair(gather(encoded.scales.missing_code, block.columns))
        with_gaps = where(is_wanted & (gather(runs.codes, runs.lasts) == missing_code))
        missing = self.sums(runs.lasts[with_gaps], with_gaps, len(runs.pairs))
        # With missing on the left, the cut before the missing run would leave the right empty.
        last_cut = np.zeros(len(runs.pairs), np.intp)
        last_cut[with_gaps] = runs.lasts[with_gaps] - 1
        cut_after = ranges(runs.starts, (runs.lengths - 1) * is_wanted)
        carried = np.zeros(len(scorer.totals), np.int64)
        for part in memory.pieces(len(cut_after), scorer.width):
            after = cut_after[part]
            pair = gather(self._pair, after)
            left = self.sums(after, np.arange(len(after)), len(after))
            if after[0] > runs.starts[pair[0]]:
                left[:, 0] += carried
            starts = first_of_each(pair)
            segment_cumsum(left, starts, np.add.reduceat(left, starts, axis=1))
            carried = left[:, -1].copy()
            search_thresholds(block, CutList(left, pair, n_nodes), runs.codes, after)
            if len(moved := where(after < gather(last_cut, pair))):
                left = gather(left, moved, 1)
                left += gather(missing, pair[moved], 1)
                cuts = CutList(left, pair[moved], n_nodes)
                search_thresholds(block, cuts, runs.codes, after[moved], missing_left=True)

    def search_drawn(self) -> None:
        """Try the one drawn cut of each pair."""
        if (is_wanted := self._runs.lengths > 1).any():
            runs = self._runs
            numbers = np.arange(len(runs.codes))[None]
            numbered = _NumberedRuns(runs.pairs, runs.lengths, runs.codes, numbers, owner=self)
            search_runs(self._block, numbered.select(is_wanted))

    def _rows(self, runs: Array) -> Array:
        return gather(self._source, ranges(gather(self._first, runs), gather(self._sizes, runs)))

    def sums(self, runs: Array, cell: Array, n_cells: int) -> Array:
        """Add up the words of some runs in their ascending cells."""
        cell = cell.repeat(gather(self._sizes, runs))
        return self._block.scorer.add_up(self._rows(runs), cell, n_cells)


@dataclass(eq=False, kw_only=True)
class _NumberedRuns(Runs):
    """Runs that have one cut a pair. In the place of its sums, each has its number in `owner`."""

    owner: SortedRuns

    def take(self, pairs: Array | slice, runs: Array) -> Runs:
        some = super().take(pairs, runs)
        return _NumberedRuns(some.pairs, some.lengths, some.codes, some.sums, owner=self.owner)

    def cuts(self, block: Block, after: Array, a_pair: Array) -> CutList:
        n_left = after + 1 - self.starts
        on_left = gather(self.sums[0], ranges(self.starts, n_left))
        left = self.owner.sums(on_left, owners(n_left), len(after))
        return CutList(left, self.pairs, len(block.nodes.sizes))
