"""Walk on ranks instead of values, which takes a third off each step.

A value becomes the number of its column's thresholds below it. A node is one word,
``left child | complement of its threshold's rank | column``, so adding the value's rank carries
into the child exactly if the row goes right. A level is a bit, which a node's mask lets through,
to the same effect, unless the node lists it.
"""

from functools import partial

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.encoding.ranking import sorted_rows
from skensemble._engine.prediction.edges import Edges
from skensemble._engine.prediction.walk import Walker, follow, row_offsets

# In nanoseconds:
_SAVED_A_STEP, _SPENT_A_VALUE, _SPENT_A_NODE = 1.5, 20, 15


def ranking_pays(walker: Walker, n_rows: int) -> bool:
    """Tell whether ranks fit a word, and save more on these rows than making them costs."""
    cost = _SPENT_A_NODE * len(walker.link)
    if n_rows * _SAVED_A_STEP * walker.steps_a_row <= cost:
        return False
    tests = walker.tests_a_column
    column_bits = (len(tests) - 1).bit_length() + 1
    n_bits = len(walker.link).bit_length() + int(tests.max()).bit_length()
    n_bits = max(n_bits, int(walker.level.max(initial=0)) + 2) + column_bits
    saved = _SAVED_A_STEP * walker.steps_a_row - _SPENT_A_VALUE * np.count_nonzero(tests)
    return bool(n_bits < 64 and n_rows * saved > cost)


class RankedWalker:
    def __init__(self, walker: Walker) -> None:
        self._walker, counts = walker, walker.tests_a_column
        self._columns = flatnonzero(counts)
        # Nodes that send missing values right read a second copy of the ranks, this far on.
        self._second = 1 << (len(self._columns) - 1).bit_length()
        self._rank_shift = self._second.bit_length()
        self._child_shift = self._rank_shift + int(counts.max()).bit_length()
        self._highest = (1 << int(counts.max()).bit_length()) - 1
        self._word = walker.left.astype(np.int64) << self._child_shift
        self._edges: list[Edges | None] = []
        self._mask, self._unlisted = None, int(walker.level.max(initial=0)) + 1
        if walker.sets is not None:
            self._mask = np.full(len(self._word), -1)
            bits = np.left_shift(1, walker.level + self._rank_shift, dtype=np.int64)
            np.subtract.at(self._mask, walker.level_node, bits)
        by_column = np.split(walker.tests_by_column(), counts[self._columns].cumsum()[:-1])
        for place, tests in enumerate(by_column):
            if np.isnan(walker.threshold[tests[0]]):
                self._edges.append(None)
                self._word[tests] += (self._highest << self._rank_shift) + place
                continue
            (order,), (thresholds,) = sorted_rows(gather(walker.threshold, tests)[None])
            tests, is_new = gather(tests, order), np.ones(len(tests), bool)
            is_new[1:] = thresholds[1:] != thresholds[:-1]
            self._edges.append(Edges(thresholds[is_new]))
            complement = self._highest + 1 - is_new.cumsum()
            column = place + self._second * gather(walker.missing_right, tests)
            self._word[tests] += (complement << self._rank_shift) + column

    def ranks(self, block: Array, has_missing: bool) -> Array:
        """Return the ranks of a block of rows, ready to be added to the nodes' words."""
        n_columns, by_column = len(self._columns), block.T[self._columns].astype(np.float64)
        ranks = np.empty((len(block), n_columns + self._second * has_missing), np.int64)
        for place, (edges, x) in enumerate(zip(self._edges, by_column, strict=True)):
            if edges is None:
                ranks[:, place] = 1 << np.fmin(x, self._unlisted).astype(np.int64)
            else:
                ranks[:, place] = edges.count_below(x)
        if has_missing:
            ranks[:, self._second :] = ranks[:, :n_columns] + np.isnan(by_column.T) * self._highest
        ranks <<= self._rank_shift
        return ranks

    def walk(self, block: Array, trees: slice, has_missing: bool) -> Array:
        """As `Walker.walk`, for a block of `ranks`."""
        roots = self._walker.roots[trees]
        advance = partial(self._advance, block, (self._second << has_missing) - 1)
        lanes = roots.repeat(len(block)), row_offsets(len(block), block.shape[1], len(roots))
        return follow(advance, *lanes, depth=self._walker.shallow_depth).reshape(len(roots), -1)

    def _advance(self, ranks: Array, column_mask: int, node: Array, offset: Array) -> Array:
        word = gather(self._word, node)
        place = word & column_mask
        place += offset
        rank = gather(ranks, place)
        if self._mask is not None:
            rank &= gather(self._mask, node)
            np.minimum(rank, self._highest << self._rank_shift, out=rank)
        word += rank
        word >>= self._child_shift
        return word
