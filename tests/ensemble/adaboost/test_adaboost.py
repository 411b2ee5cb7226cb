"""AdaBoost, against scikit-learn and against the definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as stock
from sklearn import tree as stock_tree
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.utils import get_tags

from skensemble.ensemble import AdaBoostClassifier, AdaBoostRegressor
from skensemble.tree import DecisionTreeClassifier, DecisionTreeRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3)).astype(np.float32)
VALUES = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(scale=0.5, size=300)
WEIGHT = rng.uniform(0.5, 2, 300)
BALANCED = {"max_depth": 1, "criterion": "entropy", "class_weight": {"a": 2, "b": 1, "c": 1}}


@pytest.mark.parametrize("cuts", [[0.3], [-0.5, 0.7]])
@pytest.mark.parametrize(
    ("our_member", "their_member"),
    [
        (None, None),
        (GaussianNB(), GaussianNB()),
        (DecisionTreeClassifier(**BALANCED), stock_tree.DecisionTreeClassifier(**BALANCED)),
    ],
    ids=["default", "foreign", "class_weight"],
)
def test_classifier_equals_scikit_learn(cuts, our_member, their_member):
    y, params = np.array(list("abc"))[np.digitize(VALUES, cuts)], {"n_estimators": 8}
    ours = AdaBoostClassifier(our_member, learning_rate=0.6, **params).fit(X, y, WEIGHT)
    theirs = stock.AdaBoostClassifier(their_member, learning_rate=0.6, **params).fit(X, y, WEIGHT)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours[3].predict(X), theirs[3].predict(X))
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    assert_allclose(list(ours.staged_score(X, y)), list(theirs.staged_score(X, y)))


@pytest.mark.parametrize("member", [None, LinearRegression()])
@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_regressor_follows_drucker(member, loss):
    model = AdaBoostRegressor(member, n_estimators=7, loss=loss, learning_rate=0.5, random_state=0)
    predictions = np.array([each.predict(X) for each in model.fit(X, VALUES, WEIGHT)])
    weight, says = WEIGHT, []
    for predicted in predictions:
        error = np.abs(predicted - VALUES) / np.abs(predicted - VALUES).max()
        error = {"linear": error, "square": error**2, "exponential": 1 - np.exp(-error)}[loss]
        mean = np.average(error, weights=weight)
        says.append(0.5 * np.log((1 - mean) / mean))
        weight = weight * (mean / (1 - mean)) ** (0.5 * (1 - error))
    assert_allclose(model.estimator_weights_, says)
    median = np.quantile(predictions, 0.5, axis=0, weights=says, method="inverted_cdf")
    assert_allclose(model.predict(X), median)
    model.set_params(aggregation="mean")
    assert_allclose(model.predict(X), np.average(predictions, axis=0, weights=says), atol=1e-6)


def test_resamples_follow_the_weights():
    weight = np.tile([0, 0.1, 0.3], 10_000)
    counts = AdaBoostRegressor()._member_weights(weight, seed=0).reshape(-1, 3).sum(axis=0)
    assert counts.sum() == 20_000
    assert_allclose(counts, [0, 5_000, 15_000], rtol=0.04)


def test_the_engine_grows_the_trees_that_their_own_fit_would():
    class Subclass(DecisionTreeClassifier):
        pass

    fast, slow = (
        AdaBoostClassifier(cls(max_depth=1), n_estimators=6).fit(X, VALUES > 0, WEIGHT)
        for cls in (DecisionTreeClassifier, Subclass)
    )
    assert_allclose(fast.decision_function(X), slow.decision_function(X))


def test_prediction_follows_edits_of_the_ensemble():
    model = AdaBoostClassifier(n_estimators=6).fit(X, VALUES > 0)
    stages, _ = list(model.staged_decision_function(X)), model.predict(X)
    model.estimator_weights_[4:] = 0
    assert_allclose(model.decision_function(X), stages[3])
    del model.estimators_[2:]
    assert_allclose(model.decision_function(X), stages[1])


@pytest.mark.filterwarnings("error")
def test_a_lone_weak_regressor_still_predicts():
    model = AdaBoostRegressor(aggregation="mean", random_state=0)
    assert 0 < model.fit(np.zeros((40, 1)), np.arange(40) % 2).predict([[0]])[0] < 1
    assert len(model) == 1


def test_bad_members_are_refused():
    with pytest.raises(ValueError, match="worse than random"):
        AdaBoostClassifier().fit(np.zeros((6, 1)), [0, 1, 2] * 2)
    with pytest.raises(ValueError, match="max_depth"):
        AdaBoostRegressor(DecisionTreeRegressor(max_depth=0)).fit(X, VALUES)


def test_support_for_gaps_follows_the_member():
    assert get_tags(AdaBoostClassifier()).input_tags.allow_nan
    assert not get_tags(AdaBoostClassifier(GaussianNB())).input_tags.allow_nan
