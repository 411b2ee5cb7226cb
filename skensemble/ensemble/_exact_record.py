"""What exact gradient boosting keeps of each round: members, losses, and whether to stop."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skensemble._engine import Tree
from skensemble._losses import Binomial, Loss, SquaredError, weighted_mean
from skensemble.ensemble._early_stopping import Stopper, StoppingRule, own_rows
from skensemble.ensemble._rounds import Booster, tree_seeds
from skensemble.tree._classes import DecisionTreeRegressor
from skensemble.tree._members import make_members

_TREE_PARAMETERS = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "min_impurity_decrease",
    "max_features",
    "max_leaf_nodes",
    "ccp_alpha",
    "categorical_features",
)


def score_factor(loss: Loss) -> int:
    """Return the factor on reported losses: scikit-learn gives these two as full deviances."""
    return 2 if type(loss) in (SquaredError, Binomial) else 1


def _gain_on_the_worst(scores: Sequence[float]) -> float:
    return scores[-1] - min(scores[:-1])


def _table_row(first: str, *others: str) -> str:
    return " ".join([first.rjust(10), *(cell.rjust(16) for cell in others)])


class ExactRecord:
    """The rounds of `model` so far, those of earlier fits included.

    `held` lists the validation rows, and `weight` has the weights of all rows before that split.
    """

    def __init__(
        self, model: Any, booster: Booster, held: np.ndarray | None, weight: np.ndarray | None
    ) -> None:
        self._model, self._booster = model, booster
        self._factor = score_factor(booster.loss)
        self._template = DecisionTreeRegressor(
            **{name: getattr(model, name) for name in _TREE_PARAMETERS}
        )
        self._template._is_boosted = True  # For the view that other tools read as `tree_`.
        self._members = model.estimators_.ravel().tolist()
        self._new_trees: list[Tree] = []

        self._first_round = n_fitted = len(model.estimators_)
        self._started = time.monotonic()
        self._train = list(getattr(model, "train_score_", ()))[:n_fitted]
        self._stopper = None
        if held is not None:
            rule = StoppingRule(_gain_on_the_worst, auto_tol=1e-4, loss_factor=self._factor)
            scores = [-loss for loss in getattr(model, "_held_out_losses", ())]
            self._stopper = Stopper(model, rule, own_rows(booster, weight, held), scores)
        self._has_oob = booster.subsample < 1 or hasattr(model, "oob_scores_")
        # Rounds that drew every row have zeros.
        self._oob = list(getattr(model, "oob_scores_", np.zeros(n_fitted)))[:n_fitted]
        self._oob_gain = list(getattr(model, "oob_improvement_", np.zeros(n_fitted)))[:n_fitted]
        follows_oob = hasattr(model, "oob_scores_")
        self._losses_before = (
            booster.row_losses() if booster.subsample < 1 and not follows_oob else None
        )

    def add(self, trees: list[Tree]) -> bool:
        """Record the round that the booster has just run, and return whether to stop early."""
        self._new_trees += trees
        losses = self._booster.row_losses()
        self._train.append(self._factor * weighted_mean(losses, self._booster.bag))
        if self._has_oob:
            self._add_out_of_bag(losses)
        return self._stopper is not None and self._stopper.add()

    def _add_out_of_bag(self, losses: np.ndarray) -> None:
        booster = self._booster
        score = previous = 0.0
        if booster.subsample < 1 and booster.bag is not None:
            left_out = (1.0 if booster.weight is None else booster.weight) - booster.bag
            if not left_out.any():
                score = np.nan
            else:
                score = self._factor * weighted_mean(losses, left_out)
                if self._losses_before is None:
                    previous = self._oob[-1]
                else:
                    previous = self._factor * weighted_mean(self._losses_before, left_out)
            self._losses_before = None
        self._oob.append(score)
        self._oob_gain.append(previous - score)

    def log(self, index: int) -> Iterator[str]:
        """Yield what round `index` adds to scikit-learn's table of a verbose fit."""
        figures = {"Train Loss": self._train[-1]}
        if self._booster.subsample < 1:
            figures["OOB Improve"] = self._oob_gain[-1]
        done = index + 1 - self._first_round
        if done == 1:
            yield _table_row("Iter", *figures, "Remaining Time")
        # `verbose=1` lists rounds 1 to 10, then 20 to 100 by tens, and so on.
        if self._model.verbose > 1 or done % 10 ** (len(str(done)) - 1) == 0:
            pace = (time.monotonic() - self._started) / done
            left = pace * (self._model.n_estimators - index - 1)
            remaining = f"{left / 60:.2f}m" if left > 60 else f"{left:.2f}s"
            yield _table_row(str(index + 1), *(f"{x:.4f}" for x in figures.values()), remaining)

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes of a model that ends with the latest round."""
        seeds = tree_seeds(self._booster.seed, len(self._members), len(self._new_trees))
        self._members += make_members(self._template, self._new_trees, seeds, self._model._schema)
        self._new_trees = []
        members = np.fromiter(self._members, object, len(self._members))
        attributes = {
            "estimators_": members.reshape(-1, len(self._booster.raw)),
            "n_estimators_": len(self._train),
            "train_score_": np.array(self._train),
        }
        if self._stopper is not None:
            attributes["_held_out_losses"] = -np.array(self._stopper.scores)
        if self._has_oob:
            attributes["oob_scores_"] = np.array(self._oob)
            attributes["oob_improvement_"] = np.array(self._oob_gain)
            attributes["oob_score_"] = self._oob[-1]
        return attributes
