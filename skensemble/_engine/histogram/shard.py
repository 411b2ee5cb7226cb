"""A shard owns some rows: their bins, their derivatives and their places in the growing trees.

Its public methods are the *requests*. Their arguments and answers are plain data, so a shard can
live in a thread or on another machine. A round asks for `take_derivatives`; then for each group
of trees `plant`, `split` a few times, and `close`; and at last `add_by_leaf`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._engine.core.categories import FEW_LEVELS
from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.core.weights import as_counts
from skensemble._engine.encoding.binning import Cells
from skensemble._engine.histogram.bins import Bins, Rows
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.levels import WideColumns, evidence_cap, row_moments
from skensemble._engine.histogram.sums import Summer
from skensemble._engine.histogram.totals import Addends
from skensemble._engine.histogram.words import Magnitudes, Packing

# In the search, a row counts for at most this many times all typical rows together. More would
# change no gain by over a millionth, but would round the other rows away.
_HEAVIEST = 2.0**20
_SAMPLED_ROWS = 128  # that tell the size of a typical gradient


@dataclass(eq=False)
class Table:
    """What the grower and all shards know of the whole data."""

    cells: Cells
    n_rows: int
    n_features: int
    is_weighted: bool = False  # whether any weight is other than 0 and 1
    typical_weight: float = 1.0
    evidence_cap: float = 1.0  # the weight at which a row is a whole observation of its level
    few_levels: float = FEW_LEVELS  # up to which a column's levels are not judged

    def __post_init__(self) -> None:
        self.layout, self.wide = Layout(self.cells), WideColumns(self.cells, self.few_levels)

    @classmethod
    def of(cls, cells: Cells, n_rows: int, n_features: int, weight: Array | None) -> "Table":
        """`weight` is that of the rows, or of a sample with a weight but 0 and 1, if any has."""
        # Round after round, boosting would fit the noise in even a few levels, if they are small.
        n_active = n_rows if weight is None else n_rows * np.count_nonzero(weight) // len(weight)
        few = min(3 + int(n_active) / 150, FEW_LEVELS)
        if weight is None or ((weight == 0) | (weight == 1)).all():
            return cls(cells, n_rows, n_features, few_levels=few)
        weight = weight[weight > 0]
        # One row's weight is the smallest if the others are counts of it. Otherwise the upper
        # quartile stands for the rows that count most, yet not for one huge weight.
        counted = as_counts(weight)
        typical = float(np.quantile(weight, 0.75)) if counted is None else counted[1]
        return cls(cells, n_rows, n_features, True, typical, evidence_cap(weight), few)


@dataclass(eq=False, slots=True)
class Split:
    """The order to divide a node's rows."""

    tree: int
    path: int
    cell: int  # of the `Layout`. The bins up to its own go left,
    is_left: Array | None = None  # or, in a categorical column, those that are marked,
    last_value: float | None = None  # or, for an exact cut inside a bin, the values up to this one
    summed: int | None = None  # the path of the child whose histogram is wanted


# The (fields, nodes, cells) histograms, and the (nodes, cells) moments of any wide columns.
NodeSums = tuple[Array, Any]


class Shard:
    """`first_row` is the number of its first row in the whole table. It has at least one."""

    scores: Any  # what the boosting loop keeps of these rows

    def __init__(self, table: Table, bins: Bins, first_row: int = 0) -> None:
        self.table, self.bins = table, bins
        self.span = slice(first_row, first_row + bins.n_rows)
        self._summer = Summer(bins, table.layout)
        self._wide_cells = None
        if table.wide.n_cells:
            self._wide_cells = table.wide.cells_of(list(map(bins.column, table.wide.columns)))
        self._leaves: dict[int, tuple[Array, Array]] = {}  # each tree's rows by leaf, and sizes
        self.set_bag(None)

    def set_bag(self, weight: Array | None) -> None:
        """Set the weights of the next trees: those of the table, of which more may be zero.

        A row without weight is *idle*. It is never summed, but follows the splits to its leaf.
        """
        self._weight, self.n_active = weight, self.bins.n_rows
        self._root: Rows = range(self.n_active)
        if weight is not None and not weight.all():
            active = flatnonzero(weight > 0)
            self._root = np.concatenate([active, flatnonzero(weight == 0)])
            self.n_active = len(active)
        stride = self.table.n_rows // _SAMPLED_ROWS | 1
        sample = np.arange(-self.span.start % stride, self.bins.n_rows, stride)
        self._sample = sample if weight is None else sample[weight[sample] > 0]
        heaviest, self._damping = self.table.typical_weight * self.table.n_rows * _HEAVIEST, None
        if weight is not None and weight.max() > heaviest:
            self._damping = heaviest / np.maximum(weight, heaviest)

    def take_derivatives(self, gradient: Array, hessian: Array | None) -> tuple[Array, Array, int]:
        """Take a round's unweighted (trees, rows) derivatives. No hessian means ones.

        Begin the sums of these series: each tree's absolute gradients; its hessians, if any; its
        absolute pulls, under weights and wide columns; and last, under weights, `overshoot` for
        the rows of typical weight or more. Return also a sample of them, and the active rows.
        """
        table, weight, extra = self.table, self._weight, []
        self._pull, self._trees_left = None, len(gradient)
        if weight is not None:
            if table.is_weighted and table.wide.n_cells:
                self._pull = gradient * np.minimum(weight, table.evidence_cap)
                extra.append(np.abs(self._pull))
            if table.is_weighted and hessian is not None:
                excess = sum(overshoot(np.abs(gradient), hessian))
                extra.append((excess * (weight >= table.typical_weight))[None])
            gradient = gradient * weight
            if hessian is not None:
                hessian = hessian * weight
            elif table.is_weighted:
                hessian = np.broadcast_to(weight, gradient.shape)
        self._derivatives = self._searched = [gradient] if hessian is None else [gradient, hessian]
        if self._damping is not None:
            self._searched = [each * self._damping for each in self._derivatives]
        series = np.empty((sum(map(len, self._searched + extra)), gradient.shape[1]))
        np.abs(self._searched[0], series[: len(gradient)])
        if others := self._searched[1:] + extra:
            np.concatenate(others, out=series[len(gradient) :])
        self._addends = Addends(series)
        largest = self._addends.largest(are_positive=not extra)
        return largest, gather(series, self._sample, 1), self.n_active

    def begin_sums(self, values: Array, sizes: Array | None = None) -> Array:
        """Keep some `Addends` for `end_sums`, and return their largest magnitudes."""
        self._addends = Addends(values, sizes)
        return self._addends.largest()

    def end_sums(self, units: Array) -> Array:
        """Return the sums that the previous request began, as integers in these units."""
        sums = self._addends.sums(units)
        del self._addends
        return sums

    def plant(self, packings: dict[int, Packing], pulls: Sequence[Magnitudes]) -> NodeSums:
        """Begin some of the round's trees, whose words have one format. Return the roots' sums."""
        self._words, self._moments = {}, {}
        for tree, packing in packings.items():
            gradient, *hessian = (each[tree] for each in self._searched)
            self._words[tree] = packing.words(gradient, hessian[0] if hessian else None)
            self._format = packing.format
            if self._wide_cells is not None:
                pull = gradient if self._pull is None else self._pull[tree]
                self._moments[tree] = row_moments(pull, pulls[tree])
        # Each node's rows, with the active ones first, and the number of those.
        self._nodes = {tree: {1: (self._root, self.n_active)} for tree in packings}
        return self._sum([(tree, 1, self._root[: self.n_active]) for tree in packings])

    def split(self, splits: Sequence[Split]) -> NodeSums | None:
        """Divide some nodes, and return the sums of the children that are asked for."""
        summed, has_idle = [], self.n_active < self.bins.n_rows
        for split in splits:
            nodes, path = self._nodes[split.tree], split.path
            rows, n_active = nodes.pop(path)
            is_left = self._goes_left(split, rows)
            left, right = is_left.nonzero()[0], (~is_left).nonzero()[0]
            n_left = int(left.searchsorted(n_active)) if has_idle else len(left)
            if type(rows) is np.ndarray:
                left, right = rows.take(left, 0, None, "wrap"), rows.take(right, 0, None, "wrap")
            nodes[2 * path], nodes[2 * path + 1] = (left, n_left), (right, n_active - n_left)
            if split.summed:
                rows, n_active = nodes[split.summed]
                summed.append((split.tree, split.summed, rows[:n_active] if has_idle else rows))
        return self._sum(summed) if summed else None

    def close(self, leaves: dict[int, list[int]]) -> Array:
        """End the trees with leaves of these paths.

        Begin the sums of each leaf's gradients, its hessians if any, and its weights if they vary.
        """
        self._leaves |= {tree: self.rows_by_leaf(tree, paths) for tree, paths in leaves.items()}
        self._nodes, self._words, self._moments = {}, {}, {}
        n_series = len(self._derivatives) + self.table.is_weighted
        values = np.empty((n_series, len(leaves), self.bins.n_rows))
        for number, tree in enumerate(leaves):
            series: list[Any] = [*(each[tree] for each in self._derivatives), self._weight]
            for out, own in zip(values[:, number], series, strict=False):
                own.astype(np.float64, copy=False).take(self._leaves[tree][0], None, out, "wrap")
        self._trees_left -= len(leaves)
        if not self._trees_left:
            del series, own, self._derivatives, self._searched
        sizes = np.concatenate([self._leaves[tree][1] for tree in leaves])
        return self.begin_sums(values.reshape(n_series, -1), sizes)

    def add_by_leaf(self, tree: int, of_leaves: Array, of_rows: Array) -> Array:
        """Add to each row its leaf's value in a closed tree, and forget the tree."""
        rows, sizes = self._leaves.pop(tree)
        # Between the copies of a dtype that pickle makes, `add.at` is forty times as slow.
        np.add.at(of_rows, rows, of_leaves.astype(of_rows.dtype).repeat(sizes))
        return of_rows

    def rows_by_leaf(self, tree: int, paths: list[int]) -> tuple[Array, Array]:
        nodes = self._nodes[tree]
        rows = [nodes[path][0] if path in nodes else self.rows(tree, path) for path in paths]
        sizes = np.array(list(map(len, rows)))
        return np.arange(sizes[0]) if isinstance(rows[0], range) else np.concatenate(rows), sizes

    def rows(self, tree: int, path: int) -> Rows:
        if path in self._nodes[tree]:
            return self._nodes[tree][path][0]
        return np.concatenate([self.rows(tree, 2 * path), self.rows(tree, 2 * path + 1)])

    def _goes_left(self, split: Split, rows: Rows) -> Array:
        layout, cell = self.table.layout, split.cell
        bins = self.bins.column(column := layout.column.item(cell))
        if type(rows) is np.ndarray:
            bins = bins.take(rows, 0, None, "wrap")
        if split.is_left is not None:
            return gather(split.is_left, bins)
        is_left = bins <= layout.bin.item(cell)
        if cell >= layout.first_missing_left:
            is_left |= bins == layout.missing_bin.item(column)
        return is_left

    def _sum(self, nodes: list[tuple[int, int, Rows]]) -> NodeSums:
        """Sum some nodes, given the tree, the path and the active rows of each."""
        words, moments = [(self._words[tree], rows) for tree, _, rows in nodes], None
        if self._wide_cells is not None:
            own = [(self._moments[tree], rows) for tree, _, rows in nodes]
            moments = self.table.wide.sum(self._wide_cells, own)
        return self._summer.histograms(self._format, words), moments


def overshoot(absolute_gradient: Any, hessian: Any) -> Any:
    """Return what is positive for rows that are confidently wrong, and not for fitted ones."""
    return absolute_gradient - 20 * hessian
