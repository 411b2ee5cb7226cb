"""Runs whose words, for many classes or outputs, are too bulky to hold at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.segments import (
    Array,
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
from skensemble._engine.depthwise.search.cuts import CutList
from skensemble._engine.depthwise.search.runs import Runs, search_runs


@dataclass(eq=False, kw_only=True)
class UnsummedRuns(Runs):
    """Runs that add up their words a piece at a time, whenever those are asked for.

    In the place of its sums, each has where its rows begin in `source`, and how many they are.
    """

    source: Array

    @classmethod
    def of_rows(cls, block: Block, codes: Array, source: Array, is_end: Array) -> "UnsummedRuns":
        """Group sorted (slots, rows), given the last row of each run."""
        ends = flatnonzero(is_end)
        first = np.append(0, ends[:-1] + 1)
        places = np.array([first, sizes_of(first, codes.size)])
        runs = Runs.of(block.pairs_at(ends)[0], gather(codes, ends), places)
        return cls(runs.pairs, runs.lengths, runs.codes, places, source=source.ravel())

    def take(self, pairs: Array | slice, runs: Array) -> Runs:
        some = super().take(pairs, runs)
        return UnsummedRuns(some.pairs, some.lengths, some.codes, some.sums, source=self.source)

    def pieces(self, block: Block) -> list[slice]:
        return memory.pieces(len(self.codes), block.scorer.width)

    def words(self, block: Block, part: slice) -> Array:
        n_runs = len(self.codes[part])
        return self._add_up(block, part, np.arange(n_runs), n_runs)

    def cuts(self, block: Block, after: Array, a_pair: Array) -> Iterator[tuple[slice, CutList]]:
        owner, n_nodes = owners(a_pair), len(block.nodes.sizes)
        # Each cut adds some runs to the one before it, or to nothing if it is its pair's first.
        first = np.maximum(np.append(0, after[:-1] + 1), gather(self.starts, owner))
        carried = np.zeros(len(block.scorer.totals), np.int64)
        members = None if block.round.criterion.is_additive else self._rows(slice(None))
        for part in memory.pieces(len(after), block.scorer.width):
            own, n_added = owner[part], after[part] + 1 - first[part]
            left = self._add_up(block, ranges(first[part], n_added), owners(n_added), len(own))
            if part.start and owner[part.start - 1] == own[0]:
                left[:, 0] += carried
            starts = first_of_each(own)
            segment_cumsum(left, starts, np.add.reduceat(left, starts, axis=1))
            carried = left[:, -1].copy()
            cuts = CutList(left, gather(self.pairs, own), n_nodes)
            if members is not None:
                sizes = gather(block.nodes.sizes, self.pairs % n_nodes)
                start = gather(starts_of(sizes), own)
                cuts.stretches = members, start, start + left[-1], start + gather(sizes, own)
            yield part, cuts

    def _rows(self, runs: Array | slice) -> Array:
        return gather(self.source, ranges(self.sums[0, runs], self.sums[1, runs]))

    def _add_up(self, block: Block, runs: Array | slice, cell: Array, n_cells: int) -> Array:
        return block.scorer.add_up(self._rows(runs), cell.repeat(self.sums[1, runs]), n_cells)


def search_unsummed(block: Block, runs: UnsummedRuns, is_wanted: Array, by_level: bool) -> None:
    """Search the wanted pairs, which all have levels or all have numbers."""
    if not is_wanted.any():
        return
    wanted = runs.select(is_wanted)
    if not by_level:
        block = replace(block, scorer=block.scorer.for_thresholds())
    elif block.round.rules.multiway:  # its children will have a number for each level and class
        wanted = Runs(wanted.pairs, wanted.lengths, wanted.codes, wanted.words(block, slice(None)))
    search_runs(block, wanted)
