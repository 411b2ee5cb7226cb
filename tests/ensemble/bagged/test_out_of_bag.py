"""Out-of-bag estimates, against a loop over the members and their public samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score
from sklearn.neighbors import KNeighborsClassifier

from skensemble.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skensemble.ensemble._bagged.out_of_bag import OutOfBag
from skensemble.inspection import oob_curve

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
VALUES = 1000 + X[:, 0] + rng.normal(size=200) / 3
CODES = np.digitize(VALUES, [999.5, 1000.5])
RARE = (np.sort(VALUES)[-5] < VALUES).astype(int)


def by_hand(model):
    features = getattr(model, "estimators_features_", [slice(None)] * len(model))
    answers = []
    for member, rows, columns in zip(model, model.estimators_samples_, features, strict=True):
        if not is_classifier(model):
            answer = member.predict(X[:, columns])
        elif model.voting == "hard":
            answer = np.eye(3)[member.predict(X[:, columns]).astype(int)]
        else:
            answer = member.predict_proba(X[:, columns])
        answer[rows] = np.nan
        answers.append(answer)
    return np.ma.masked_invalid(answers).mean(axis=0).filled(np.nan)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(max_depth=2),
        RandomForestClassifier(max_depth=2, voting="hard"),
        RandomForestRegressor(),
        ExtraTreesRegressor(bootstrap=True, max_samples=0.7),
        BaggingClassifier(max_features=2),
        BaggingClassifier(KNeighborsClassifier(), max_features=2),
        BaggingClassifier(KNeighborsClassifier(), voting="hard"),
        BaggingRegressor(bootstrap_features=True),
        BaggingRegressor(Ridge()),
    ],
    ids=str,
)
def test_rows_in_every_bag_are_nan_and_not_scored(model):
    y = CODES if is_classifier(model) else VALUES
    with pytest.warns(UserWarning, match="too few estimators"):
        model.set_params(n_estimators=4, oob_score=True, random_state=0).fit(X, y)
    expected = by_hand(model)
    known = ~np.isnan(expected.reshape(200, -1)[:, 0])
    assert 0 < known.sum() < 200
    if is_classifier(model):
        assert_allclose(model.oob_decision_function_, expected)
        score = accuracy_score(y[known], expected[known].argmax(axis=1))
    else:
        assert_allclose(model.oob_prediction_, expected)
        score = r2_score(y[known], expected[known])
    assert model.oob_score_ == pytest.approx(score)
    for unseen, drawn in zip(OutOfBag(model).masks(), model.estimators_samples_, strict=True):
        assert_array_equal(np.flatnonzero(unseen), np.setdiff1d(np.arange(200), drawn))


def test_metric_skips_rows_of_zero_weight():
    kept = np.arange(200) % 2 == 0
    forest = RandomForestRegressor(30, oob_score=mean_absolute_error, random_state=0)
    expected = forest.fit(X[kept], VALUES[kept], np.ones(100)).oob_score_
    assert 0.2 < expected < 0.5
    assert forest.fit(X, np.where(kept, VALUES, 0), kept).oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "weight"),
    [
        (RandomForestClassifier(40, class_weight="balanced"), None),
        (BaggingClassifier(n_estimators=40), 1 + 50 * RARE),
        (RandomForestRegressor(40), 1 + 50 * RARE),
    ],
)
def test_heavy_rows_in_every_bag_give_no_score(model, weight):
    with pytest.warns(UserWarning, match="biased.*balanced_subsample"):
        model.set_params(oob_score=True, random_state=0).fit(X, RARE, weight)
    assert np.isnan(model.oob_score_)
    with pytest.raises(ValueError, match="balanced_subsample"):
        oob_curve(model, X, RARE)


def test_a_lost_class_counts_even_if_it_has_little_of_the_weight():
    y = np.arange(2000) < 4
    forest = RandomForestClassifier(30, max_depth=1, class_weight={True: 12}, random_state=0)
    assert "biased" in OutOfBag(forest.fit(np.arange(2000)[:, None], y)).bias(1 * y[:, None])


@pytest.mark.parametrize(
    ("class_weight", "weight"), [("balanced_subsample", None), (None, np.linspace(0.5, 1.5, 200))]
)
def test_harmless_weights_keep_the_score(class_weight, weight):
    forest = RandomForestClassifier(60, class_weight=class_weight, oob_score=True, random_state=0)
    assert forest.fit(X, RARE, weight).oob_score_ > 0.9
    assert OutOfBag(forest).bias(1 * RARE[:, None]) is None


def test_trees_kept_from_other_data_take_no_part():
    noise, order = rng.normal(size=200), rng.permutation(200)
    forest = RandomForestRegressor(30, oob_score=True, warm_start=True, random_state=0)
    forest.fit(X, noise).set_params(n_estimators=60).fit(X[order], noise[order])
    assert forest.oob_score_ < 0.05
    assert [mask.any() for mask in OutOfBag(forest).masks()] == [False] * 30 + [True] * 30
    forest.set_params(n_estimators=61, oob_score=False).fit(X, noise)
    assert not hasattr(forest, "oob_score_") and not hasattr(forest, "oob_prediction_")


def test_other_rows_and_no_bootstrap_are_refused():
    with pytest.raises(ValueError, match="training rows"):
        oob_curve(RandomForestRegressor(2).fit(X, VALUES), X, VALUES[::-1])
    with pytest.raises(ValueError, match="bootstrap=True"):
        oob_curve(ExtraTreesRegressor(2).fit(X, VALUES), X, VALUES)


def test_later_changes_to_the_callers_weights_do_not_change_the_samples():
    weight = np.linspace(1, 2, 200)
    forest = RandomForestRegressor(2).fit(X, VALUES, weight)
    expected = forest.estimators_samples_
    weight[:100] = 0
    assert_array_equal(forest.estimators_samples_, expected)
