"""Early stopping for histogram boosting: the scores after each round, and when they stall."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from skensemble._common.compat import num_samples
from skensemble._common.frames import take
from skensemble._losses import weighted_mean
from skensemble.ensemble._early_stopping import least_gain, stratified_rows
from skensemble.ensemble._rounds import Booster, as_seen_by_loss

DEFAULT_TOL = 1e-7

# A scorer may be slow, so it sees no more training rows than this.
_MOST_SCORED_TRAINING_ROWS = 10_000


@dataclass
class ScoredRows:
    """Rows to score. `raw()` gives their present scores; `X` is only for a scorer."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    raw: Callable[[], np.ndarray]


def own_rows(
    model: Any, booster: Booster, X: Any, weight: np.ndarray | None, rows: np.ndarray
) -> ScoredRows:
    """Return some of the rows that the booster follows."""
    return ScoredRows(
        None if model.scoring == "loss" else take(X, rows),
        booster.y[rows],
        None if weight is None else weight[rows],
        lambda: booster.raw.take(rows, axis=1),
    )


def training_rows(model: Any, booster: Booster, X: Any, weight: np.ndarray | None) -> ScoredRows:
    """Return the rows that `train_score_` is measured on. `weight` is what the user gave."""
    if model.scoring == "loss":
        return ScoredRows(None, booster.y, booster.weight, lambda: booster.raw)
    rows = np.arange(len(booster.y)) if booster.weight is None else np.flatnonzero(booster.weight)
    if len(rows) > _MOST_SCORED_TRAINING_ROWS:
        labels = booster.y if is_classifier(model) else None
        rng = np.random.default_rng(booster.seed)
        rows = stratified_rows(rows, labels, _MOST_SCORED_TRAINING_ROWS, rng)
    return own_rows(model, booster, X, weight, rows)


class Scoreboard:
    """The scores of `model` on its training and validation rows. Higher is better."""

    def __init__(self, model: Any, training: ScoredRows, validation: ScoredRows | None) -> None:
        self._model, self._training, self._validation = model, training, validation
        self._scorer = None if model.scoring == "loss" else check_scoring(model, model.scoring)
        self._training_scores = model.train_score_.tolist()
        self._validation_scores = model.validation_score_.tolist()
        self._deciding_scores = self._validation_scores if validation else self._training_scores
        deciding = validation or training
        self._best_possible = 0.0
        if self._scorer is None:
            self._best_possible = -weighted_mean(model._loss.lowest(deciding.y), deciding.weight)
        if not self._deciding_scores:
            self.add()

    def add(self) -> bool:
        """Score the model as it stands, and return whether the latest rounds gained nothing."""
        model, scores = self._model, self._deciding_scores
        self._training_scores.append(self._score(self._training))
        if self._validation is not None:
            self._validation_scores.append(self._score(self._validation))
        if len(scores) <= model.n_iter_no_change:
            return False
        reference, *recent = scores[-model.n_iter_no_change - 1 :]
        magnitude = None if is_classifier(model) else self._best_possible - reference
        needed = reference + least_gain(model.tol, DEFAULT_TOL, magnitude)
        return not any(score > needed for score in recent)

    def attributes(self) -> dict[str, np.ndarray]:
        """Return the fitted attributes that hold the scores."""
        return {
            "train_score_": np.array(self._training_scores),
            "validation_score_": np.array(self._validation_scores),
        }

    def _score(self, rows: ScoredRows) -> float:
        model, raw = self._model, rows.raw()
        if self._scorer is None:
            return -weighted_mean(model._loss.value(rows.y, as_seen_by_loss(raw)), rows.weight)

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
