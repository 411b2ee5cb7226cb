"""Boosting several outputs or quantiles in step, on one set of bins."""

from dataclasses import replace
from typing import cast

import numpy as np

from skensemble._engine import Matrix
from skensemble._losses import PerOutput
from skensemble.ensemble._gradient.rounds import Booster, as_seen_by_loss


class PerOutputBooster(Booster):
    """One booster for each score column. Each grows the trees that it would grow alone."""

    def __post_init__(self, matrix: Matrix) -> None:
        model, self._boosters = self.earlier, []
        whole = cast(PerOutput, model.loss)
        for k, (loss, y) in enumerate(whole.parts(self.y)):
            own = replace(model, trees=model.trees[k :: model.n_columns], n_columns=1, loss=loss)
            y, raw = np.ascontiguousarray(y), self.raw[k : k + 1]
            shared = self.learner, self.schema, matrix, y, self.weight, raw
            self._boosters.append(
                Booster(own, *shared, self.learning_rate, self.subsample, shares_learner=True)
            )
        self.loss = replace(whole, losses=tuple(each.loss for each in self._boosters))
        self.earlier, self.scores = replace(model, loss=self.loss), as_seen_by_loss(self.raw)
        self._trees, self._followed = list(model.trees), []

    def add_round(self, index: int) -> None:
        for booster in self._boosters:
            booster.add_round(index)
        trees = tuple(booster.model().trees[-1] for booster in self._boosters)
        self._trees += trees
        for matrix, raw in self._followed:
            replace(self.earlier, trees=trees).add_to(raw, matrix)
