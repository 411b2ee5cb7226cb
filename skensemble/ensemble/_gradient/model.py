"""A fitted gradient booster: a start value plus a scaled sum of regression trees."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skensemble._engine import Matrix, Predictor, TreeEnsemble, partial_dependence
from skensemble._engine.core.segments import Array
from skensemble._losses import Loss
from skensemble.ensemble._conformal import Calibration


def as_seen_by_loss(raw: np.ndarray) -> np.ndarray:
    """Return a view of `raw` without its first axis if that has length one."""
    return raw[0] if len(raw) == 1 else raw


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoostedTrees(TreeEnsemble):
    """The trees come round by round, and those of a round add to the score columns in turn."""

    loss: Loss  # Its link turns scores into predictions.
    start: Array | None  # (n_columns,), or None if another estimator gives each row's start.
    n_columns: int = 1
    scale: float = 1.0  # The learning rate, unless the trees' values include it.
    seed: int | None = None  # Of the first fit, so that a warm start goes on with its draws.
    has_offset: bool = False  # Whether the trees were fitted on top of an offset for each row.
    tree_parameters: dict[str, Any] = field(default_factory=dict)  # To show trees as estimators.
    calibration: Calibration | None = None  # Of the outer quantiles, for exactly these trees.

    @property
    def n_rounds(self) -> int:
        return len(self.trees) // self.n_columns

    def first(self, count: int) -> Self:
        """Return the model of the first `count` rounds."""
        model = TreeEnsemble.first(self, count * self.n_columns)
        return replace(model, calibration=None) if count < self.n_rounds else model

    def predict(self, matrix: Matrix) -> Array:
        """Return the scores before the link, as (rows, n_columns)."""
        if not self.trees:
            return self.start_scores(matrix.shape[0]).T
        total = self.scale * self._predictor.total(matrix)
        return total if self.start is None else self.start + total

    def start_scores(self, n_rows: int, offset: Array | None = None) -> Array:
        """Return a new (n_columns, rows) array of the scores before any tree."""
        scores = np.zeros((self.n_columns, n_rows))
        scores.T[:] = 0 if self.start is None else self.start
        if offset is not None:
            scores += offset.T
        return scores

    def staged(self, matrix: Matrix) -> Iterator[Array]:
        """Yield what `predict` would return after each round."""
        start, total = self.start_scores(1).T, np.zeros((self.n_columns, matrix.shape[0]))
        for position, output in enumerate(self.member_outputs(matrix), 1):
            total[(position - 1) % self.n_columns] += output[:, 0]
            if position % self.n_columns == 0:
                yield start + self.scale * total.T

    def add_to(self, scores: Array, matrix: Matrix) -> Array:
        """Add the trees to (n_columns, rows) scores in place, with the arithmetic of their fit."""
        for position, output in enumerate(self.member_outputs(matrix)):
            scores[position % self.n_columns] += self.scale * output[:, 0]
        return scores

    def feature_importances(self) -> Array:
        """Return each feature's share of the gain of all splits."""
        gains: Any = sum(tree.importances(self.n_features, normalize=False) for tree in self.trees)
        return gains / (gains.sum() or 1)

    def partial_dependence(self, grid: Array, features: Array) -> Array:
        """As in scikit-learn, the start value is left out."""
        by_column = (self.trees[column :: self.n_columns] for column in range(self.n_columns))
        return self.scale * np.hstack(
            [partial_dependence(own, grid, features) for own in by_column]
        )

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.trees, n_columns=self.n_columns)
