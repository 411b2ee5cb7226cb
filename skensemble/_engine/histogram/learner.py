"""Bin the data once, and grow the trees of one round of histogram boosting after another."""

from collections.abc import Sequence

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, search_settings
from skensemble._engine.core.task import Fit, Matrix, Rules
from skensemble._engine.core.weights import as_counts
from skensemble._engine.histogram.bins import Rows, bin_columns
from skensemble._engine.histogram.cuts import UNBOUNDED, shrunk, split_bounds
from skensemble._engine.histogram.grower import Grower
from skensemble._engine.histogram.growth import Growth
from skensemble._engine.histogram.layout import Layout
from skensemble._engine.histogram.levels import WideColumns
from skensemble._engine.histogram.sums import Summer
from skensemble._engine.histogram.words import TIGHT_ROWS, pack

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
        self.wide = WideColumns(self.bins, self.layout)
        self.direction = None
        if rules.monotonic is not None:
            self.direction = rules.monotonic[self.layout.feature].astype(np.float32)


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
        # Tight words round hessians too coarsely to hold their sums to a limit of the user's.
        self._may_be_tight &= not rules.min_child_weight
        self._set_weight(None)

    def _set_weight(self, weight: Array | None) -> None:
        self._weight, self._n_active = weight, self.n_rows
        self._rows: Rows = range(self.n_rows)
        self._damping = None
        if weight is not None and weight.max() > self._heaviest:
            self._damping = self._heaviest / np.maximum(weight, self._heaviest)
        self._is_unit = weight is None or bool(((weight == 0) | (weight == 1)).all())
        if weight is not None and not weight.all():
            active = flatnonzero(weight > 0)
            self._rows, self._n_active = (
                np.concatenate([active, flatnonzero(weight == 0)]),
                len(active),
            )

    def grow(
        self, gradient: Array, hessian: Array | None, weight: Array | None, seeds: Sequence[int]
    ) -> list[Fit]:
        """Grow a tree for each row of the unweighted (trees, rows) derivatives.

        No hessian means ones. A row of zero weight is left out, but is still given its leaf.
        """
        if weight is not self._weight:
            self._set_weight(weight)
        is_astray = hessian is not None and self._is_astray(gradient[:, ::7], hessian[:, ::7])
        min_hessian, fits = 0 if is_astray else self._min_hessian, []
        # A sum that equals the limit must pass however it is rounded.
        min_hessian = max(min_hessian, self.rules.min_child_weight * (1 - 1e-9))
        with search_settings():
            for tree, seed in enumerate(seeds):
                own = None if hessian is None else hessian[tree]
                fits.append(self._grow_tree(gradient[tree], own, min_hessian, seed))
        return fits

    def _grow_tree(
        self, gradient: Array, hessian: Array | None, min_hessian: float, seed: int
    ) -> Fit:
        rows, weight = self._rows, self._weight
        if weight is not None:
            gradient = gradient * weight
            if hessian is not None:
                hessian = hessian * weight
            elif not self._is_unit:
                hessian = weight
        searched = gradient, hessian
        if self._damping is not None and hessian is not None:
            searched = gradient * self._damping, hessian * self._damping
        active = slice(None) if isinstance(rows, range) else rows[: self._n_active]
        words = pack(*searched, active, self._may_be_tight)
        grower = Grower(self, words, gradient, None if self._is_unit else weight, min_hessian, seed)
        growth = grower.grow(rows, self._n_active)
        return self._fit(growth, gradient, hessian)

    def _is_astray(self, gradient: Array, hessian: Array) -> bool:
        """Tell whether small hessians mark rows that are confidently wrong, not fitted already.

        Only rows of the typical weight or more speak, as only those can reach the least hessian.
        """
        counts = True if self._weight is None else self._weight[::7] >= self._typical
        return bool(((np.abs(gradient) - 20 * hessian) * counts).sum() > 0)

    def _fit(self, growth: Growth, gradient: Array, hessian: Array | None) -> Fit:
        """Give the nodes their values, from float64 sums and not from the words."""
        rules, leaves = self.rules, growth.leaves

        def node_sums(per_row: Array | None) -> Array:
            if per_row is None:
                return growth.counts
            return growth.add_up(leaves.sum(gather(per_row, leaves.entries)))

        g, h = shrunk(node_sums(gradient), rules.l1), node_sums(hessian)
        weight = node_sums(None if self._is_unit else self._weight)
        h = np.maximum(h + rules.l2, np.finfo(np.float64).tiny)
        value = -g / h
        if rules.monotonic is not None:
            value = value.clip(*self._bounds(growth, rules.monotonic, g, h))
        value = np.minimum(np.maximum(value, -rules.max_step), rules.max_step)
        impurity = value * (2 * g + h * value) / weight
        tree = growth.tree(self.bins.cells, self.layout, (weight, impurity, value[:, None]))
        return Fit(tree, growth.leaf_of_row())

    def _bounds(self, growth: Growth, monotonic: Array, g: Array, h: Array) -> Array:
        """Return the (2, nodes) bounds that the true sums set.

        Those of the search are off by its rounding, and later trees could not undo such a step.
        """
        bounds, sums = [UNBOUNDED], list(zip(g.tolist(), h.tolist(), strict=True))
        for place in growth.parents:
            direction = monotonic[self.layout.feature[growth.nodes[place].cut.cell]]
            bounds += split_bounds(bounds[place], direction, *sums[len(bounds) : len(bounds) + 2])
        return np.array(bounds).T
