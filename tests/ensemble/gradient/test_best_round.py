"""`best_iteration_` and `keep_best`, against the staged predictions of a plain fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
y = X[:, 0] + rng.normal(size=400)
LABELS = np.digitize(y, [-0.5, 0.5])
SHARED = {"learning_rate": 0.3, "n_iter_no_change": 6, "random_state": 0, "subsample": 0.8}
BOOSTERS = [
    (HistGradientBoostingRegressor(early_stopping=True, **SHARED), y, "max_iter"),
    (HistGradientBoostingClassifier(early_stopping=True, **SHARED), LABELS, "max_iter"),
    (GradientBoostingRegressor(**SHARED), y, "n_estimators"),
    (GradientBoostingClassifier(**SHARED), LABELS, "n_estimators"),
]


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
def test_the_best_round_has_the_least_validation_error(scoring):
    model = HistGradientBoostingRegressor(scoring=scoring, **SHARED)
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    errors = [np.mean((stage - y[300:]) ** 2) for stage in model.staged_predict(X[300:])]
    assert model.best_iteration_ == np.argmin(errors) + 1 < model.n_iter_


@pytest.mark.parametrize(("booster", "target", "rounds"), BOOSTERS)
def test_keep_best_gives_the_stage_of_the_best_round(booster, target, rounds):
    plain = clone(booster).fit(X, target)
    stages, best = list(plain.staged_predict(X)), plain.best_iteration_
    assert best < len(stages)
    assert plain.validation_score_[best - len(stages) - 1] == plain.validation_score_.max()

    stepwise = clone(booster).set_params(keep_best=True, warm_start=True, **{rounds: best + 2})
    stepwise.fit(X, target).set_params(**{rounds: 100})
    for model in (clone(booster).set_params(keep_best=True), stepwise):
        model.fit(X, target)
        assert model.best_iteration_ == model.apply(X).shape[1] == best
        np.testing.assert_allclose(model.predict(X), stages[best - 1], atol=1e-12)
        assert_array_equal(model.train_score_, plain.train_score_[: best - len(stages)])


def test_a_warm_start_can_drop_rounds_of_the_earlier_fit():
    model = GradientBoostingRegressor(warm_start=True, **SHARED).fit(X, y)
    best = model.best_iteration_
    model.set_params(keep_best=True).fit(X, y)
    assert len(model.estimators_) == model.n_estimators_ == len(model.oob_scores_) == best


def test_an_outlier_among_the_validation_rows_does_not_hide_the_best_round():
    y_val = np.append(y[300:-1], 1e11)
    weight = np.append(np.ones(99), 1e-13)
    model = HistGradientBoostingRegressor(max_iter=5, keep_best=True, tol=0)
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=y_val, sample_weight_val=weight)
    assert model.n_iter_ == 5


def test_the_best_round_needs_early_stopping():
    assert HistGradientBoostingRegressor(max_iter=1).fit(X, y).best_iteration_ is None
    assert HistGradientBoostingRegressor(max_iter=1, keep_best=True).fit(X, y).do_early_stopping_
    for model in (HistGradientBoostingRegressor(early_stopping=False), GradientBoostingRegressor()):
        with pytest.raises(ValueError, match="keep_best=True needs"):
            model.set_params(keep_best=True).fit(X, y)


def test_scores_that_are_all_nan_give_no_best_round():
    model = HistGradientBoostingRegressor(
        max_iter=3, early_stopping=True, scoring=lambda *_: np.nan
    )
    assert model.fit(X, y).best_iteration_ is None
    with pytest.raises(ValueError, match="keep_best=True finds no best round"):
        model.set_params(keep_best=True).fit(X, y)


def test_a_scorer_that_cannot_score_the_validation_rows_is_named():
    model = HistGradientBoostingClassifier(keep_best=True, scoring="neg_log_loss")
    with pytest.raises(ValueError) as caught:
        model.fit(X, np.append(LABELS[:-1], 3))
    assert "scoring='neg_log_loss'" in caught.value.__notes__[0]
