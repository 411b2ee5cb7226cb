"""The scores of histogram boosting after each round, by its loss or by a scorer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from skensemble._input.frames import take
from skensemble._losses import weighted_mean
from skensemble.ensemble._gradient.rounds import Booster
from skensemble.ensemble._gradient.stopping import (
    Patience,
    ScoredRows,
    Stopper,
    StoppingRule,
    own_rows,
    stratified_rows,
)

# A scorer may be slow, so it sees no more training rows than this.
_MOST_SCORED_TRAINING_ROWS = 10_000


def _gain_on_the_first(scores: Sequence[float]) -> float:
    # A scorer may give NaN, which must not hide the gain of another round.
    return float(np.fmax.reduce(scores[1:])) - scores[0]


RULE = StoppingRule(_gain_on_the_first, auto_tol=1e-7)


def rows_to_score(
    booster: Booster, X: Any, weight: np.ndarray | None, rows: np.ndarray
) -> ScoredRows:
    """Return some of the booster's rows, with their features unless X is None."""
    return own_rows(booster, weight, rows, None if X is None else take(X, rows))


class HistogramRecord:
    """The scores on the training and validation rows, after those of the `earlier` attributes."""

    def __init__(self, booster: Booster, earlier: Mapping[str, Any]) -> None:
        self._booster = booster
        self._scores = {
            name: list(earlier.get(name, ())) for name in ("train_score_", "validation_score_")
        }
        self._stopper: Stopper | None = None
        self._score_training: Callable[[], float] | None = None

    def watch(
        self,
        patience: Patience,
        scorer: Callable[[ScoredRows], float] | None,
        X: Any,
        labels: np.ndarray | None,
        weight: np.ndarray | None,
        validation: ScoredRows | None,
    ) -> None:
        """Turn early stopping on. `weight` is that of all rows, before any were set aside."""
        booster, loss = self._booster, self._booster.earlier.loss
        training = ScoredRows(booster.y, booster.weight, lambda: booster.raw)
        if scorer is not None:
            is_used = np.ones(len(booster.y)) if booster.weight is None else booster.weight
            rows = np.flatnonzero(is_used)
            if len(rows) > _MOST_SCORED_TRAINING_ROWS:
                rng = np.random.default_rng(booster.earlier.seed)
                rows = stratified_rows(rows, labels, _MOST_SCORED_TRAINING_ROWS, rng)
            training = rows_to_score(booster, X, weight, rows)
        if validation is not None:
            self._score_training = lambda: scorer(training) if scorer else -booster.mean_loss()
        deciding = self._scores["validation_score_" if validation else "train_score_"]
        self._stopper = Stopper(loss, patience, RULE, validation or training, deciding, scorer)
        if not deciding:
            self.add()

    def add(self) -> bool:
        if self._score_training is not None:
            self._scores["train_score_"].append(self._score_training())
        return self._stopper is not None and self._stopper.add()

    def shown_loss(self) -> float:
        return weighted_mean(self._booster.row_losses(), self._booster.weight)

    def log(self) -> Iterable[str]:
        return ()

    def attributes(self, keep_best: bool = False) -> dict[str, Any]:
        """Return the fitted attributes of a model that ends with the latest or the best round."""
        model = self._booster.model()
        best = self._stopper and self._stopper.best_round(model.n_rounds)
        end = best - model.n_rounds if best and keep_best else 0
        scores = {name: np.array(own[: end or None], float) for name, own in self._scores.items()}
        return {"model_": model.first(model.n_rounds + end), "best_iteration_": best, **scores}
