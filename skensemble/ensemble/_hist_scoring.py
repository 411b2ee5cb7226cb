"""The scores of histogram boosting after each round, by its loss or by a scorer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from skensemble._common.compat import num_samples
from skensemble._common.frames import take
from skensemble._losses import weighted_mean
from skensemble.ensemble._early_stopping import (
    ScoredRows,
    Stopper,
    StoppingRule,
    own_rows,
    stratified_rows,
)
from skensemble.ensemble._rounds import Booster

# A scorer may be slow, so it sees no more training rows than this.
_MOST_SCORED_TRAINING_ROWS = 10_000


def _gain_on_the_first(scores: Sequence[float]) -> float:
    # A scorer may give NaN, which must not hide the gain of another round.
    return float(np.fmax.reduce(scores[1:])) - scores[0]


def rows_to_score(
    model: Any, booster: Booster, X: Any, weight: np.ndarray | None, rows: np.ndarray
) -> ScoredRows:
    """Return some of the booster's rows, with their features if a scorer needs them."""
    return own_rows(booster, weight, rows, None if model.scoring == "loss" else take(X, rows))


def training_rows(model: Any, booster: Booster, X: Any, weight: np.ndarray | None) -> ScoredRows:
    """Return the rows that `train_score_` is measured on. `weight` is what the user gave."""
    if model.scoring == "loss":
        return ScoredRows(booster.y, booster.weight, lambda: booster.raw)
    rows = np.arange(len(booster.y)) if booster.weight is None else np.flatnonzero(booster.weight)
    if len(rows) > _MOST_SCORED_TRAINING_ROWS:
        labels = booster.y if is_classifier(model) else None
        rng = np.random.default_rng(booster.seed)
        rows = stratified_rows(rows, labels, _MOST_SCORED_TRAINING_ROWS, rng)
    return rows_to_score(model, booster, X, weight, rows)


class Scoreboard:
    """The scores of `model` on its training and validation rows. Higher is better."""

    def __init__(self, model: Any, training: ScoredRows, validation: ScoredRows | None) -> None:
        self._model, self._training = model, training
        self._has_validation = validation is not None
        self._scorer = None if model.scoring == "loss" else check_scoring(model, model.scoring)
        self._training_scores = model.train_score_.tolist()
        self._stopper = Stopper(
            model,
            StoppingRule(_gain_on_the_first, auto_tol=1e-7),
            validation or training,
            model.validation_score_.tolist() if validation else self._training_scores,
            None if self._scorer is None else self._score,
        )
        if not self._stopper.scores:
            self.add()

    def add(self) -> bool:
        """Score the model as it stands, and return whether to stop."""
        if self._has_validation:
            self._training_scores.append(self._score(self._training))
        return self._stopper.add()

    def attributes(self) -> dict[str, np.ndarray]:
        """Return the fitted attributes that hold the scores."""
        scores = np.array(self._stopper.scores)
        if not self._has_validation:
            return {"train_score_": scores}
        return {"train_score_": np.array(self._training_scores), "validation_score_": scores}

    def _score(self, rows: ScoredRows) -> float:
        model = self._model
        if self._scorer is None:
            return -weighted_mean(rows.losses(model), rows.weight)
        raw = rows.raw()

        def raw_predict(X: Any) -> np.ndarray:
            if X is rows.X:
                return raw.T.copy()
            return model._raw_predict(X) if model._trees else model._start_raw(X, num_samples(X)).T

        # A twin that knows these rows' scores. Walking all trees in each round would be quadratic.
        twin = object.__new__(type(model))
        vars(twin).update(vars(model))
        twin._raw_predict = raw_predict
        y = model.classes_[rows.y.astype(np.intp)] if is_classifier(model) else rows.y
        weights = {} if rows.weight is None else {"sample_weight": rows.weight}
        return self._scorer(twin, rows.X, y, **weights)
