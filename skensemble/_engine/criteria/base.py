"""What the search needs from a criterion.

A criterion writes each row's statistics as a few int64 *words*, in a *layout* that suits the node.
Routes only ever add words up, which is fast and exact in any order. A scorer then turns the sums on
the left of each cut into its decrease of *risk*, which is impurity times weight.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.frontier import Frontier, Nodes, Selection
from skensemble._engine.core.segments import Array, first_of_each, gather, segment_cumsum
from skensemble._engine.core.task import Target


class Spread(Protocol):
    """Candidate cuts, as a scorer sees them."""

    left: Array  # (words, ...) the sums on the left of each cut

    def spread(self, per_node: Array) -> Array:
        """Give each cut its node's element. Leading axes are kept, and the result broadcasts."""


class Scorer(ABC):
    """Scores the cuts of a few nodes. Each node may have a unit of its own."""

    table: Array  # (words, kinds)
    kinds: Array | None = None  # each row's column of `table`; None if it has one column a row
    totals: Array  # (words, nodes)
    risk: Array  # (nodes,) the score of a perfect split
    centre: Array | None = None  # (nodes,) what has been taken off the last output's targets
    variance: Array | None = None  # (nodes,) None for classes, where the shares imply it

    is_expensive = True  # whether scoring a place costs more than picking it out of a grid

    @property
    def n_kinds(self) -> int:
        return self.table.shape[1]

    @property
    def width(self) -> int:
        """How many numbers a cut takes while it is scored."""
        return len(self.totals)

    def labels(self, kinds: Array) -> Array | None:
        """Return the class of columns of `table`, if cuts within a class are worth skipping."""
        return None

    def for_sorted_rows(self) -> "Scorer | None":
        """Return a cheaper scorer for the ascending cuts of sorted rows, if there is one."""
        return None

    def accumulate(self, source: Array, nodes: Nodes) -> Array:
        """Return the summed words of each prefix of (slots, rows) columns of `table`."""
        return segment_cumsum(self.words(source), nodes.starts, self.totals[:, None])

    def for_thresholds(self) -> "Scorer":
        """Return a scorer without the words that only serve to order levels."""
        return self

    def words(self, source: Array) -> Array:
        """Return some columns of `table`, which a scorer of many words need not hold."""
        return gather(self.table, source, 1)

    def row_source(self, n_rows: int) -> Array:
        """Return each row's column of `table`."""
        return np.arange(n_rows) if self.kinds is None else self.kinds

    def row_words(self) -> Array:
        return self.table if self.kinds is None else self.words(self.kinds)

    def add_up(self, source: Array, cell: Array, n_cells: int) -> Array:
        """Return the (words, cells) sums of some columns of `table`. Their cells must ascend."""
        if len(source) == n_cells and len(first_of_each(cell)) == n_cells:
            return self.words(source)
        sums = np.zeros((len(self.totals), n_cells), np.int64)
        for part in memory.pieces(len(source), len(sums)):
            starts = first_of_each(cell[part])
            sums[:, cell[part][starts]] += np.add.reduceat(self.words(source[part]), starts, axis=1)
        return sums

    def right(self, cuts: Spread) -> Array:
        return cuts.spread(self.totals) - cuts.left

    def count_rows(self, sizes: Array) -> None:
        """Append a last word that counts rows."""
        self.table = np.concatenate([self.table, np.ones_like(self.table[:1])])
        self.totals = np.concatenate([self.totals, sizes[None]])

    def only_word(self) -> tuple[Array, Array] | None:
        """If each row has one word that is not zero, out of several: which one, and its value."""
        return None

    @abstractmethod
    def score(self, cuts: Spread) -> Array:
        """Return the decrease of risk that each cut brings."""

    def screen(self, cuts: Spread) -> tuple[Array, Array] | None:
        """Return a lower and an upper bound of each score, if that is cheaper than the scores.

        The bounds need only hold to within what `screened_below` allows for.
        """
        return None

    def screened_below(self, best: Array) -> Array:
        """Return the least upper bound of a cut that could match the `best` lower one."""
        return best

    @abstractmethod
    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        """Return the weight (...) and the mean targets (values, ...) that summed words stand for.

        The last mean is the one that monotonic constraints apply to, less :attr:`centre`.
        """

    def total_variance(self, means: Array) -> Array:
        """Return the variance of what `describe` averages, given the nodes' own means."""
        return (means * (1 - means)).sum(axis=0) if self.variance is None else self.variance

    def side_values(self, cuts: Spread) -> tuple[Array, Array]:
        """Return what the two children of each cut would predict, less :attr:`centre`."""
        return self.describe(cuts.left, cuts)[1][-1], self.describe(self.right(cuts), cuts)[1][-1]

    def admits(self, cuts: Spread) -> Array | None:
        """Tell which cuts the criterion allows, if not all."""
        return None


class Criterion(ABC):
    """A target and the weights of one batch of trees.

    `rows` and `weight` list what the trees drew, tree after tree unless all drew alike. `weight`
    has an integer type if all weights are small counts.
    """

    is_additive: ClassVar[bool] = True  # whether sums alone decide the score
    kinds: Array  # for each drawn row
    value_unit = impurity_unit = 1.0  # what the measures must be multiplied by

    @abstractmethod
    def __init__(self, target: Target, rows: Array, weight: Array) -> None: ...

    @abstractmethod
    def measure(self, frontier: Frontier) -> "Measures": ...

    @abstractmethod
    def weights(self, nodes: Nodes) -> Array:
        """Return the weight of each row."""

    def values(self, measured: Array, weight: Array) -> Array:
        """Return what nodes predict, given the `value` and the `weight` of their measures."""
        return measured

    def clip(self, value: Array, bounds: Array) -> Array:
        """Move the nodes' values within their monotonic bounds."""
        return value.clip(bounds[0, :, None], bounds[1, :, None])


class Measures(ABC):
    """What a criterion knows of a frontier's nodes before any search."""

    criterion: Criterion
    weight: Array
    impurity: Array
    value: Array  # (nodes, values) as `Criterion.values` takes them, or as CSR if bulky
    is_mixed: Array  # whether a split could still tell targets apart

    def layouts(self, index: Array, is_little: bool, is_drawn: bool) -> Array:
        """Label nodes with small integers: only nodes of one layout can share a scorer.

        A few general layouts are faster than many tight ones if there `is_little` to search, or
        if each pair has only one cut, which `is_drawn`.
        """
        return np.ones(len(index), np.uint8)

    @abstractmethod
    def n_words(self, layout: int) -> int: ...

    @abstractmethod
    def scorer(self, nodes: Selection, layout: int) -> Scorer: ...
