"""Exact gradient boosting, against scikit-learn where no tie or random draw is involved."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as stock
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from skensemble.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3)).astype(np.float32)
VALUES = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(scale=0.5, size=300)
WEIGHT = rng.uniform(0.5, 2, 300)
SMALL = {"n_estimators": 6, "max_depth": 2, "min_samples_leaf": 25}


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"loss": "huber", "alpha": 0.7},
        {"loss": "absolute_error", "max_depth": 1},
        {"loss": "quantile", "alpha": 0.31, "max_depth": 1},
        {"init": "zero"},
        {"init": LinearRegression()},
        {"max_depth": None, "max_leaf_nodes": 5},
        {"max_depth": 4, "ccp_alpha": 0.01},
    ],
    ids=str,
)
def test_regressor_equals_scikit_learn(params, weight):
    ours = GradientBoostingRegressor(**SMALL | params).fit(X, VALUES, weight)
    theirs = stock.GradientBoostingRegressor(**SMALL | params).fit(X, VALUES, weight)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    if "init" not in params:
        assert_allclose(ours.init_.predict(X), theirs.init_.predict(X))


@pytest.mark.parametrize(
    ("cuts", "params"),
    [
        ([0.3], {}),
        ([0.3], {"loss": "exponential"}),
        ([0.3], {"init": LogisticRegression()}),
        ([-0.5, 0.7], {}),
        ([-0.5, 0.7], {"init": LogisticRegression()}),
    ],
    ids=str,
)
def test_classifier_equals_scikit_learn(cuts, params):
    y = np.digitize(VALUES, cuts)
    params = SMALL | {"max_depth": 1} | params
    ours = GradientBoostingClassifier(**params).fit(X, y, WEIGHT)
    theirs = stock.GradientBoostingClassifier(**params).fit(X, y, WEIGHT)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-6)
    for method in ("decision_function", "predict_log_proba", "predict", "apply"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
    stages = [list(model.staged_decision_function(X)) for model in (ours, theirs)]
    assert_allclose(*stages, atol=1e-5)
    assert_allclose(ours.init_.predict_proba(X), theirs.init_.predict_proba(X))


def test_partial_dependence_is_on_the_scale_of_scikit_learn():
    grid = np.linspace(-2, 2, 9)[:, None]
    ours, theirs = (
        cls(**SMALL).fit(X, VALUES + 5)._compute_partial_dependence_recursion(grid, [0])
        for cls in (GradientBoostingRegressor, stock.GradientBoostingRegressor)
    )
    assert_allclose(ours, theirs, atol=1e-9)


def test_scores_in_and_out_of_the_bag():
    inside, outside = [], []

    def monitor(i, model, state):
        assert_allclose(model.predict(X), state["raw_predictions"][:, 0])
        errors, drawn = (model.predict(X) - VALUES) ** 2, state["sample_mask"]
        assert drawn.sum() == 180
        inside.append(np.average(errors, weights=WEIGHT * drawn))
        outside.append(np.average(errors, weights=WEIGHT * ~drawn))
        return i == 3

    model = GradientBoostingRegressor(subsample=0.6, random_state=0).fit(X, VALUES, WEIGHT, monitor)
    assert model.n_estimators_ == len(model) == 4
    assert_allclose(model.train_score_, inside)
    assert_allclose(model.oob_scores_, outside)
    assert_allclose(model.oob_improvement_[1:], -np.diff(outside))
    assert model.oob_improvement_[0] > 0 and model.oob_score_ == model.oob_scores_[-1]


def test_init_is_cloned_and_never_sees_validation_rows():
    init = KNeighborsRegressor()
    model = GradientBoostingRegressor(init=init, n_estimators=2, n_iter_no_change=1).fit(X, VALUES)
    assert model.init_.n_samples_fit_ == 270
    assert not hasattr(init, "n_samples_fit_")
    with pytest.raises(ValueError, match="does not support sample weights"):
        model.fit(X, VALUES, WEIGHT)


def test_prediction_follows_a_shortened_ensemble():
    model = GradientBoostingRegressor(**SMALL).fit(X, VALUES)
    stages, _ = list(model.staged_predict(X)), model.predict(X)
    model.estimators_ = model.estimators_[:2]
    assert_allclose(model.predict(X), stages[1])
    members = sum(member.predict(X) for member in model.estimators_[:, 0])
    assert_allclose(model.predict(X), VALUES.mean() + 0.1 * members)
