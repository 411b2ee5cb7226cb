"""Absolute error, whose leaves predict a weighted median.

It is no sum of row statistics. The medians of all prefixes and suffixes are found together, by
descending a wavelet matrix (Claude and Navarro, 2012) one bit of the target's rank at a time:
O(n log n) for a node of n rows.
"""

from copy import copy
from typing import Any

import numpy as np

from skensemble._engine.core.frontier import Frontier, Nodes, Selection
from skensemble._engine.core.segments import (
    Array,
    SegmentSorter,
    first_of_each,
    flatnonzero,
    gather,
    narrowest,
    ranges,
    segment_cumsum,
    sizes_of,
    starts_of,
)
from skensemble._engine.core.task import Target
from skensemble._engine.criteria.base import Measures, Scorer, Spread
from skensemble._engine.criteria.fixed_point import FixedPoint
from skensemble._engine.criteria.means import RealCriterion, SumScorer, add_outputs, deferred

# Weights on the two sides of a median count as equal within this share, whatever their scale.
_BALANCE_BITS = 44
_STRIDE = 6  # cuts for each one that the screen scores


class AbsoluteError(RealCriterion):
    is_additive = False
    degree = 1

    def __init__(self, target: Target, rows: Array, weight: Array) -> None:
        super().__init__(target, rows, weight)
        self.place = np.empty(self.y.shape, narrowest(self.y.shape[1]))
        for place, y in zip(self.place, self.y, strict=True):
            place[y.argsort()] = np.arange(len(y))

    def measure(self, frontier: Frontier) -> Measures:
        return _Medians(self, frontier)


class _Medians(Measures):
    criterion: AbsoluteError

    def __init__(self, criterion: AbsoluteError, frontier: Frontier) -> None:
        self.criterion = criterion
        rows, self.row_weight = criterion.target_rows(frontier), criterion.weights(frontier)
        self.weight = total = frontier.sum(self.row_weight)
        sorter = SegmentSorter(frontier)
        weight = FixedPoint(total, 1).encode(self.row_weight, frontier)[0]
        ranks = np.arange(len(rows)) - frontier.spread(frontier.starts)
        # The rank of each row within its node.
        self.rank = np.empty((len(criterion.y), len(rows)), narrowest(int(frontier.sizes.max())))
        self.median, mass = np.empty((len(criterion.y), len(total))), None
        for output, place in enumerate(criterion.place):
            y = criterion.targets(frontier, slice(output, output + 1))
            order = sorter.order(gather(place, rows).astype(np.int64))
            self.rank[output, order] = ranks
            self.median[output] = _medians(gather(y, order), gather(weight, order), frontier)
            y -= frontier.spread(self.median[output])
            mass = add_outputs(mass, frontier.sum(np.abs(y) * self.row_weight))
        assert mass is not None
        self.mass, self.impurity = mass, mass / (total * len(criterion.y))
        self.value, self.is_mixed = self.median.T, mass > 0

    def deviation(self, nodes: Selection, outputs: slice = slice(None)) -> Array:
        """Return the (outputs, rows) targets less their nodes' medians."""
        return self.criterion.targets(nodes, outputs) - nodes.spread(
            self.median[outputs, nodes.index]
        )

    def pull_words(self, nodes: Selection, outputs: slice = slice(None)) -> Array:
        pull = self.deviation(nodes, outputs) * nodes.pick(self.row_weight)
        pull /= nodes.spread(gather(self.mass, nodes.index))
        return np.rint(pull * 2.0**61).astype(np.int64)

    def n_words(self, layout: int) -> int:
        return 2 + len(self.median)

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        return _MedianScorer(self, nodes)


def _medians(ordered: Array, weight: Array, nodes: Nodes) -> Array:
    """Return each node's weighted median; where a gap halves the weight, the middle of the gap."""
    total = nodes.sum(weight)
    below = segment_cumsum(weight, nodes.starts, total)
    slack = total >> _BALANCE_BITS
    low, high = (
        gather(ordered, nodes.starts + nodes.sum(below < nodes.spread(half)))
        for half in ((total >> 1) - slack, (total >> 1) + slack)
    )
    return low / 2 + high / 2


class _MedianScorer(SumScorer):
    """Needs cuts that list their rows in order. The sums only serve to order category levels."""

    def __init__(self, measures: _Medians, nodes: Selection) -> None:
        weight = nodes.pick(measures.row_weight)
        self._mass = gather(measures.mass, nodes.index)
        fixed = FixedPoint(gather(measures.weight, nodes.index), 1)
        super().__init__(
            nodes, fixed, weight, deferred(measures.pull_words, nodes, len(measures.median))
        )
        self.unit, self._measures = self._mass * 2.0**-61, measures
        self.risk, self.centre = self._mass, gather(measures.median[-1], nodes.index)
        for outputs in measures.criterion.output_pieces(nodes):
            deviation = measures.deviation(nodes, outputs)
            mean, square = (nodes.sum(deviation**power * weight) / fixed.totals for power in (1, 2))
            self.variance = add_outputs(self.variance, square - mean * mean)

    def for_thresholds(self) -> Scorer:
        slim, kept = copy(self), [0, -1]  # the weight and the count of rows
        slim.table, slim.totals, slim._make_sums = self.table[kept], self.totals[kept], None
        return slim

    def _output_words(self, output: int) -> Array:
        """Return each row's weight, and its pull in one output."""
        if len(self.table) > 2:
            return self.table[[0, 1 + output]]
        pull = self._measures.pull_words(self._nodes, slice(output, output + 1))
        return np.concatenate([self.table[:1], pull])

    def score(self, cuts: Spread) -> Array:
        return cuts.spread(self._mass) - self._errors(cuts).sum(axis=0)

    def screen(self, cuts: Any) -> tuple[Array, Array]:
        """Score every few cuts. Rows only add error, so these bound the cuts between them."""
        n_cuts, start = len(cuts.pair), cuts.stretches[1]
        scored = np.arange(0, n_cuts, _STRIDE)
        (left, right), mass = self._errors(cuts.take(scored)), cuts.spread(self._mass)
        lower = np.zeros(n_cuts)
        lower[scored] = mass[scored] - left - right
        # Only a scored cut of the same pair says anything.
        pair, before = start[scored].repeat(_STRIDE), left.repeat(_STRIDE)
        upper = mass - before[:n_cuts] * (pair[:n_cuts] == start)
        after = right.repeat(_STRIDE)[_STRIDE - 1 :]
        upper[: len(after)] -= after * (pair[_STRIDE - 1 :] == start[: len(after)])
        return lower, upper

    def _errors(self, cuts: Any) -> Array:
        """Return the (2, cuts) errors of the left and the right sides."""
        sides = np.concatenate([cuts.left, self.right(cuts)], axis=1)
        unit = np.tile(cuts.spread(self.unit), 2)
        weight_unit = np.tile(cuts.spread(self._fixed.totals * 2.0**-61), 2)
        error = np.zeros(len(unit))
        for output in range(len(self._measures.median)):
            words = self._output_words(output)
            if len(sides) > 2:
                pull = sides[1 + output]
            else:
                members, *edges = cuts.stretches
                before = np.append(0, gather(words[1], members).cumsum())
                pull = np.diff(gather(before, np.array(edges)), axis=0).ravel()
            found = self._descend(cuts, output, words, sides[0] >> 1)
            median, weight_below, pull_below, through = found
            # Rows equal to the median add no error. Leaving it out keeps a huge weight harmless.
            weight_above = sides[0] - weight_below - through[0]
            pull_above = pull - pull_below - through[1]
            error += (pull_above - pull_below) * unit
            error -= (weight_above - weight_below) * weight_unit * median
        return error.reshape(2, -1)

    def side_values(self, cuts: Spread) -> tuple[Array, Array]:
        weight = np.concatenate([cuts.left[0], self.right(cuts)[0]])
        slack = weight >> _BALANCE_BITS
        words, half = self._output_words(0), weight >> 1
        low, high = (self._descend(cuts, 0, words, half + gap)[0] for gap in (-slack, slack))
        left, right = (low / 2 + high / 2).reshape(2, -1)
        return left, right

    def _descend(
        self, cuts: Any, output: int, words: Array, wanted: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Find, on each side of each cut, the row at which `wanted` weight is passed.

        Return its deviation, the weight and the pull of the rows below it, and its own two words.
        """
        members, ends = _sides(*cuts.stretches)
        rank = self._nodes.pick(self._measures.rank[output]).astype(np.int64)
        # A member's rank rides above it, so that one gather moves both.
        members = members + (gather(rank, members) << 32)
        left_over, pull_below = wanted.copy(), np.zeros(len(wanted), np.int64)
        n_small = np.zeros(len(members) + 1, np.intp)
        sums = np.zeros((2, len(members) + 1), np.int64)
        for bit in range(int(self._nodes.sizes.max() - 1).bit_length() + 31, 31, -1):
            is_small = (members & (1 << bit)) == 0
            n_small[1:] = is_small
            n_small.cumsum(out=n_small)
            small, large = (
                gather(members, flatnonzero(is_small)),
                gather(members, flatnonzero(~is_small)),
            )
            members = np.concatenate([small, large])
            gather(words, small & 0xFFFFFFFF, 1).cumsum(axis=1, out=sums[:, 1 : len(small) + 1])
            among_small = gather(n_small, ends)
            weight, pull = (np.subtract(*gather(own, among_small)[::-1]) for own in sums)
            goes_up = left_over - weight
            goes_up >>= 63
            np.invert(goes_up, out=goes_up)  # all ones where the small rows do not pass it
            left_over -= weight & goes_up
            pull_below += pull & goes_up
            ends -= among_small
            ends -= among_small
            ends += len(small)
            ends &= goes_up
            ends += among_small
        median = gather(members, ends[0]) & 0xFFFFFFFF
        deviation = gather(self._measures.deviation(self._nodes, slice(output, output + 1)), median)
        return deviation, wanted - left_over, pull_below, gather(words, median, 1)


def _sides(members: Array, start: Array, split: Array, stop: Array) -> tuple[Array, Array]:
    """Keep the members of pairs that have cuts. Return where all left, then all right sides lie."""
    firsts = first_of_each(start)
    sizes = gather(stop - start, firsts)
    if sizes.sum() < len(members):
        members = gather(members, ranges(gather(start, firsts), sizes))
        shift = (gather(start, firsts) - starts_of(sizes)).repeat(sizes_of(firsts, len(start)))
        start, split, stop = start - shift, split - shift, stop - shift
    return members, np.array([np.concatenate([start, split]), np.concatenate([split, stop])])
