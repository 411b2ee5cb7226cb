"""Grow the exact trees of one boosting round after another, on data that is encoded once."""

from collections.abc import Sequence
from typing import NamedTuple

from skensemble._engine.columns import encode
from skensemble._engine.grow import batch_size, grow
from skensemble._engine.predict import Predictor
from skensemble._engine.segments import Array
from skensemble._engine.task import Matrix, Rules, Sample, Target
from skensemble._engine.tree import Tree


class Fit(NamedTuple):
    tree: Tree
    leaves: Array  # the storage index of each row's leaf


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
        self._X, self._columns = X, encode(X, n_levels, splitter)
        self._rules, self._criterion, self._n_classes = rules, criterion, n_classes

    def grow(self, y: Array, weight: Array | None, seeds: Sequence[int]) -> list[Fit]:
        """Grow one tree for each row of `y`, which is (trees, rows)."""
        trees: list[Tree] = []
        at_once = batch_size(self._columns, self._columns.n_rows)
        for first in range(0, len(y), at_once):
            batch = slice(first, first + at_once)
            target = Target(self._criterion, y[batch].reshape(-1, 1), self._n_classes)
            samples = [Sample(int(seed), weight) for seed in seeds[batch]]
            trees += grow(self._columns, target, samples, self._rules)
        leaves = Predictor(trees).leaves(self._X).T
        return [Fit(*fit) for fit in zip(trees, leaves, strict=True)]
