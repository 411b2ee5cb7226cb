"""Bin the data once, and grow the trees of one round of histogram boosting after another."""

from collections.abc import Iterator, Sequence

import numpy as np

from skensemble._engine.histogram.bins import bin_columns
from skensemble._engine.histogram.cuts import Layout
from skensemble._engine.histogram.growth import Growth
from skensemble._engine.histogram.round import Round
from skensemble._engine.histogram.sums import Rows, Summer
from skensemble._engine.histogram.words import TIGHT_ROWS, Words, pack
from skensemble._engine.segments import Array, gather, where
from skensemble._engine.task import Fit, Matrix, Rules
from skensemble._engine.weights import as_counts

_CELLS_HELD = 1 << 23  # in the histograms of trees that grow together
# In the search, a row counts for at most this many times all typical rows together. More would
# change no gain by over a millionth, but would round the other rows away.
_HEAVIEST = 2.0**20
_TIGHT_FROM_ROWS = 4096  # with fewer, the rows cost too little to be worth packing tightly


class Binned:
    """The binned data, and the means to sum it."""

    def __init__(
        self,
        X: Matrix,
        n_levels: Array,
        rules: Rules,
        max_bins: int,
        weight: Array | None,
        n_threads: int = 1,
    ) -> None:
        self.rules = rules
        self.n_rows, self.n_features = map(int, X.shape)
        is_categorical = np.asarray(n_levels) > 0
        self.bins = bin_columns(X, is_categorical, max_bins, weight, rules.min_samples_leaf)
        self.layout = Layout(self.bins.cells)
        self.summer = Summer(self.bins, self.layout, n_threads)

    def batches(self, n_trees: int) -> Iterator[slice]:
        """Yield the trees that grow side by side."""
        held = min(self.rules.max_leaf_nodes or 64, 64) * self.layout.n_cells + 8 * self.n_rows
        size = max(1, _CELLS_HELD // held)
        return (slice(first, first + size) for first in range(0, n_trees, size))


def _typical_weight(weight: Array | None) -> float:
    """Return one row's weight: the smallest if the others are counts of it, else a large one."""
    if weight is None:
        return 1.0
    weight = weight[weight > 0]
    counted = as_counts(weight)
    # The upper quartile speaks for the rows that count most, yet not for one huge weight.
    return float(np.quantile(weight, 0.75)) if counted is None else counted[1]


class HistogramLearner(Binned):
    """Grows trees that take Newton steps. Rows of zero `weight` shape no bin."""

    def __init__(
        self,
        X: Matrix,
        n_levels: Array,
        rules: Rules,
        max_bins: int,
        weight: Array | None,
        n_threads: int = 1,
    ) -> None:
        super().__init__(X, n_levels, rules, max_bins, weight, n_threads)
        self._typical = typical = _typical_weight(weight)
        self._min_hessian = rules.min_hessian * typical
        self._heaviest = typical * self.n_rows * _HEAVIEST
        entries = min(self.n_rows, TIGHT_ROWS) * self.bins.entries_a_row
        self._may_be_tight = (
            _TIGHT_FROM_ROWS <= self.n_rows < 2**24 and entries > self.layout.n_cells
        )
        self._set_weight(None)

    def _set_weight(self, weight: Array | None) -> None:
        self._weight, self._n_active = weight, self.n_rows
        self._rows: Rows = range(self.n_rows)
        self._damping = None
        if weight is not None and weight.max() > self._heaviest:
            self._damping = self._heaviest / np.maximum(weight, self._heaviest)
        self._is_unit = weight is None or bool(((weight == 0) | (weight == 1)).all())
        if weight is not None and not weight.all():
            active = where(weight > 0)
            self._rows, self._n_active = np.concatenate([active, where(weight == 0)]), len(active)

    def grow(
        self, gradient: Array, hessian: Array | None, weight: Array | None, seeds: Sequence[int]
    ) -> list[Fit]:
        """Grow a tree for each row of the unweighted (trees, rows) derivatives.

        No hessian means ones. A row of zero weight is left out, but is still given its leaf.
        """
        if weight is not self._weight:
            self._set_weight(weight)
        is_astray = hessian is not None and self._is_astray(gradient[:, ::7], hessian[:, ::7])
        if weight is not None:
            gradient = gradient * weight
            if hessian is not None:
                hessian = hessian * weight
            elif not self._is_unit:
                hessian = np.broadcast_to(weight, gradient.shape)
        rows, fits = self._rows, []
        active = slice(None) if isinstance(rows, range) else rows[: self._n_active]
        with np.errstate(all="ignore"):  # places that are no cuts divide by zero
            for some in self.batches(len(gradient)):
                g, h = gradient[some], None if hessian is None else hessian[some]
                searched = g, h
                if self._damping is not None and h is not None:
                    searched = g * self._damping, h * self._damping
                words = pack(*searched, active, self._may_be_tight)
                grower = Round(self, words, searched[0], 0 if is_astray else self._min_hessian)
                for tree, growth in enumerate(grower.grow(rows, self._n_active, seeds[some])):
                    fits.append(self._fit(growth, words, g[tree], None if h is None else h[tree]))
        return fits

    def _is_astray(self, gradient: Array, hessian: Array) -> bool:
        """Tell whether small hessians mark rows that are confidently wrong, not fitted already.

        Only rows of the typical weight or more speak, as only those can reach the least hessian.
        """
        counts = True if self._weight is None else self._weight[::7] >= self._typical
        return bool(((np.abs(gradient) - 20 * hessian) * counts).sum() > 0)

    def _fit(self, growth: Growth, words: Words, gradient: Array, hessian: Array | None) -> Fit:
        """Give the nodes their values, from float64 sums and not from the words."""
        rules, leaves = self.rules, growth.leaves()

        def node_sums(per_row: Array | None) -> Array:
            if per_row is None:
                return growth.counts()
            return growth.add_up(leaves.sum(gather(per_row, leaves.entries)))

        g, h = node_sums(gradient), node_sums(hessian)
        weight = node_sums(None if self._is_unit else self._weight)
        h = np.maximum(h + rules.l2, np.finfo(np.float64).tiny)
        value = -g / h
        if rules.monotonic is not None:
            own = growth.nodes[0].tree
            bounds = np.array([(node.lower, node.upper) for node in growth.nodes]).T
            value = value.clip(*(bounds * words.gradient_unit[own] / words.hessian_unit[own]))
        value = value.clip(-rules.max_step, rules.max_step)
        impurity = value * (2 * g + h * value) / weight
        tree = growth.tree(self.bins.cells, self.layout, weight, impurity, value[:, None])
        return Fit(tree, growth.leaf_of_row(self.n_rows))
