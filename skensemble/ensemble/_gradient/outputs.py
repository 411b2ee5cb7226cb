"""Boosting several outputs or quantiles in step, on one set of bins."""

from dataclasses import replace
from typing import cast

import numpy as np

from skensemble._engine import HistogramLearner, Matrix, Tree
from skensemble._losses import PerOutput
from skensemble.ensemble._gradient.model import as_seen_by_loss
from skensemble.ensemble._gradient.rounds import Booster, tree_seeds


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
        learner, seed = cast(HistogramLearner, self.learner), self._boosters[0].seed
        trees: list[Tree] = []
        # Trees that grow side by side share the trust in levels and the floor of the hessians.
        is_apart = learner.table.wide.n_cells or learner.rules.min_hessian
        for group in [[each] for each in self._boosters] if is_apart else [self._boosters]:
            group[0]._prove_levels(index)
            derivatives = [each.begin_round([seed, index]) for each in group]
            gradient, hessian = (
                None if own[0] is None else np.concatenate(own)
                for own in zip(*derivatives, strict=True)
            )
            assert gradient is not None
            seeds = tree_seeds(seed, index, 1) * len(group)
            fits = learner.grow(gradient, hessian, group[0].bag, seeds)
            trees += [each.end_round([fit])[0] for each, fit in zip(group, fits, strict=True)]
        self._keep(trees)
