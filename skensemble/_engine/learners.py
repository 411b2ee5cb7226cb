"""Grow the exact trees of one boosting round after another, on data that is encoded once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from skensemble._engine.core.segments import Array
from skensemble._engine.core.task import Fit, Matrix, Rules, Sample, Target
from skensemble._engine.depthwise.grow import batch_size, grow
from skensemble._engine.encoding.columns import Columns, encode
from skensemble._engine.histogram.exact import ShallowLearner, suits
from skensemble._engine.prediction.predictor import Predictor
from skensemble._engine.reuse import reused

# By depth, the trees of a round share their NumPy calls. That beats histograms up to this many
# values for each tree after the second, and this many in all.
_SMALL_A_TREE, _SMALL = 3000, 50_000


class ExactLearner:
    def __init__(
        self,
        X: Matrix,
        n_levels: Array,
        rules: Rules,
        criterion: str = "squared_error",
        n_classes: tuple[int, ...] | None = None,
        splitter: str = "best",
    ) -> None:
        self._X, self._n_levels, self._splitter = X, n_levels, splitter
        self.rules, self._criterion, self._n_classes = rules, criterion, n_classes
        # With two classes, Gini impurity is twice the variance of the labels.
        self._is_gini = (
            criterion == "gini" and n_classes == (2,) and not rules.min_impurity_decrease
        )
        is_variance = criterion == "squared_error" or self._is_gini
        self._is_shallow = is_variance and splitter == "best" and suits(X, rules)

    def grow(self, y: Array, weight: Array | None, seeds: Sequence[int]) -> list[Fit]:
        """Grow one tree for each row of `y`, which is (trees, rows)."""
        n_values = self._X.shape[0] * self._X.shape[1]
        is_small = n_values <= min(_SMALL_A_TREE * (len(y) - 2), _SMALL)
        if is_small or not self._is_shallow:
            return self._grow_by_depth(y, weight, seeds)
        fits = []
        for number, fit in enumerate(self._shallow.grow(y, weight, seeds)):
            if fit is None:
                own = slice(number, number + 1)
                (fit,) = self._grow_by_depth(y[own], weight, seeds[own])
            elif self._is_gini:
                share = fit.tree.value.clip(0, 1)
                value, impurity = np.hstack([1 - share, share]), 2 * fit.tree.impurity
                fit = Fit(fit.tree.replace(value=value, impurity=impurity), fit.leaves)
            fits.append(fit)
        return fits

    @cached_property
    def _shallow(self) -> ShallowLearner:
        return ShallowLearner(self._X, self._n_levels, self.rules)

    @cached_property
    def _columns(self) -> Columns:
        return reused(encode, self._X, self._n_levels, self._splitter)

    def _grow_by_depth(self, y: Array, weight: Array | None, seeds: Sequence[int]) -> list[Fit]:
        fits: list[Fit] = []
        at_once = batch_size(self._columns, self._columns.n_rows)
        for first in range(0, len(y), at_once):
            batch = slice(first, first + at_once)
            own = y[batch].reshape(-1, 1)
            target = Target(self._criterion, own, self._n_classes, stride=y.shape[1])
            samples = [Sample(int(seed), weight) for seed in seeds[batch]]
            trees = grow(self._columns, target, samples, self.rules)
            fits += map(Fit, trees, Predictor(trees).leaves(self._X).T)
        return fits
