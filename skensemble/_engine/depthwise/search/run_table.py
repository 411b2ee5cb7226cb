"""*Runs*: the groups of a pair's rows that share a code, with the sums of their words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.segments import (
    Array,
    Segments,
    first_of_each,
    flatnonzero,
    gather,
    owners,
    ranges,
    segment_cumsum,
    sizes_of,
    starts_of,
)
from skensemble._engine.criteria import Scorer
from skensemble._engine.depthwise.search.cuts import CutList


@dataclass(eq=False)
class Runs(Segments):
    pairs: Array  # (pairs,) slot * nodes + node
    sizes: Array  # (pairs,) how many runs each has
    codes: Array  # (runs,)
    sums: Array  # (words, runs)
    members: Array | None = None  # the rows of each run in turn, if the criterion needs them

    def __post_init__(self) -> None:
        super().__init__(self.sizes)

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
        return Runs(self.pairs[pairs], self.sizes[pairs], codes, sums, members)

    def select(self, is_wanted: Array) -> "Runs":
        if is_wanted.all():
            return self
        pairs = flatnonzero(is_wanted)
        return self.take(pairs, flatnonzero(self.spread(is_wanted)))

    def pieces(self, scorer: Scorer) -> list[slice]:
        """Return stretches of runs whose `words` are small enough to hold."""
        return [slice(None)]

    def words(self, scorer: Scorer, part: slice) -> Array:
        return self.sums[:, part]

    def cuts(self, scorer: Scorer, after: Array, a_pair: Array) -> Iterable[tuple[slice, CutList]]:
        """List the cuts that follow the runs `after`, of which each pair has `a_pair`.

        They may come in pieces, each with its part of `after`.
        """
        n_nodes = scorer.totals.shape[1]
        totals = gather(scorer.totals, self.pairs - self.pairs // n_nodes * n_nodes, axis=1)
        left = gather(segment_cumsum(self.sums.copy(), self.starts, totals), after, axis=1)
        cuts = CutList(left, gather(self.pairs, gather(self.owner, after)), n_nodes)
        if self.members is not None:
            start = starts_of(totals[-1]).repeat(a_pair)
            cuts.stretches = (
                self.members,
                start,
                start + left[-1],
                start + totals[-1].repeat(a_pair),
            )
        return [(slice(None), cuts)]

    def all_cuts(self) -> tuple[Array, Array]:
        """Return `after` and `a_pair` for the cuts between all neighbouring runs of each pair."""
        return ranges(self.starts, self.sizes - 1), self.sizes - 1


@dataclass(eq=False, kw_only=True)
class UnsummedRuns(Runs):
    """Runs that add up their words a piece at a time, whenever those are asked for.

    In the place of its sums, each has where its rows begin in `source`, and how many they are.
    """

    source: Array
    is_additive: bool

    def take(self, pairs: Array | slice, runs: Array) -> Runs:
        some = super().take(pairs, runs)
        return replace(self, pairs=some.pairs, sizes=some.sizes, codes=some.codes, sums=some.sums)

    def pieces(self, scorer: Scorer) -> list[slice]:
        return memory.pieces(len(self.codes), scorer.width)

    def words(self, scorer: Scorer, part: slice) -> Array:
        n_runs = len(self.codes[part])
        return self._add_up(scorer, part, np.arange(n_runs), n_runs)

    def cuts(self, scorer: Scorer, after: Array, a_pair: Array) -> Iterator[tuple[slice, CutList]]:
        owner, n_nodes = owners(a_pair), scorer.totals.shape[1]
        # Each cut adds some runs to the one before it, or to nothing if it is its pair's first.
        first = np.maximum(np.append(0, after[:-1] + 1), gather(self.starts, owner))
        carried = np.zeros(len(scorer.totals), np.int64)
        members = None if self.is_additive else self._rows(slice(None))
        for part in memory.pieces(len(after), scorer.width):
            own, n_added = owner[part], after[part] + 1 - first[part]
            left = self._add_up(scorer, ranges(first[part], n_added), owners(n_added), len(own))
            if part.start and owner[part.start - 1] == own[0]:
                left[:, 0] += carried
            starts = first_of_each(own)
            segment_cumsum(left, starts, np.add.reduceat(left, starts, axis=1))
            carried = left[:, -1].copy()
            cuts = CutList(left, gather(self.pairs, own), n_nodes)
            if members is not None:
                sizes = gather(scorer.totals[-1], self.pairs % n_nodes)
                start = gather(starts_of(sizes), own)
                cuts.stretches = members, start, start + left[-1], start + gather(sizes, own)
            yield part, cuts

    def _rows(self, runs: Array | slice) -> Array:
        return gather(self.source, ranges(self.sums[0, runs], self.sums[1, runs]))

    def _add_up(self, scorer: Scorer, runs: Array | slice, cell: Array, n_cells: int) -> Array:
        return scorer.add_up(self._rows(runs), cell.repeat(self.sums[1, runs]), n_cells)
