"""Lists of dicts as rows to predict."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import skensemble as ours
from tests.customers import customers, labels, with_surprises

pytestmark = pytest.mark.filterwarnings("ignore:.*values that were not")

X, SIGNAL = customers(200)
NEW = with_surprises(customers(60, seed=1)[0])
BOOSTER = ours.HistGradientBoostingClassifier(max_iter=5)
FOREST = ours.RandomForestClassifier(5, random_state=0)
MODELS = [
    ours.DecisionTreeClassifier(),
    BOOSTER,
    FOREST,
    ours.GradientBoostingClassifier(n_estimators=5),
    ours.AdaBoostClassifier(n_estimators=5),
    ours.BaggingClassifier(BOOSTER, 2, max_features=0.7),
    ours.VotingClassifier([("a", BOOSTER), ("b", FOREST)], voting="soft"),
    ours.StackingClassifier([("a", BOOSTER)], FOREST, cv=2, passthrough=True),
    ours.GridSearchCV(BOOSTER, {"max_iter": [2, 4]}, cv=2),
]


def as_received(frame):
    """What a web service has after parsing JSON: dates as text, gaps as None, keys in any order."""
    records = json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))
    shuffled = [dict(reversed(each.items())) if k % 2 else each for k, each in enumerate(records)]
    return [{"request_id": k, **each} for k, each in enumerate(shuffled)]


@pytest.fixture(scope="module")
def model():
    return clone(BOOSTER).fit(X, labels(SIGNAL))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_records_predict_as_their_frame_does(model):
    model, records = clone(model).fit(X, labels(SIGNAL)), as_received(NEW)
    expected = model.predict_proba(NEW)
    assert_array_equal(model.predict_proba(records), expected)
    assert_array_equal(model.predict(records), model.predict(NEW))
    for position in (0, 1, 2, 3, 5):  # The first four have a gap or an unseen level.
        alone = model.predict_proba([records[position]])
        np.testing.assert_allclose(alone[0], expected[position], atol=1e-12)


def test_other_methods_take_records(model):
    records = as_received(NEW)
    assert_array_equal(model.apply(records), model.apply(NEW))
    assert_array_equal(list(model.staged_predict(records)), list(model.staged_predict(NEW)))
    assert model.score(records, model.predict(NEW)) == 1
    explained = [ours.inspection.shap_values(model, rows).values for rows in (records, NEW)]
    assert_array_equal(*explained)
    detector = ours.IsolationForest(n_estimators=5).fit(X)
    assert_array_equal(detector.score_samples(records), detector.score_samples(NEW))


def test_an_absent_key_is_named(model):
    records = as_received(NEW[:3])
    del records[2]["town"]
    with pytest.raises(ValueError, match="Record 2 of X has no key 'town'"):
        model.predict(records)


@pytest.mark.parametrize("model", [MODELS[1], MODELS[5], MODELS[6]], ids=["own", "bag", "vote"])
def test_a_lone_dict_says_what_to_pass(model):
    with pytest.raises(TypeError, match=r"\[record\]"):
        clone(model).fit(X, labels(SIGNAL)).predict(as_received(NEW)[0])


@pytest.mark.parametrize("value", ["forty", [40], {"years": 40}])
def test_a_value_of_the_wrong_kind_names_its_column(model, value):
    with pytest.raises((TypeError, ValueError), match="'age'"):
        model.predict([as_received(NEW)[5] | {"age": value}])


def test_records_need_a_model_that_knows_its_names():
    model = ours.DecisionTreeRegressor().fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="fitted on a data frame"):
        model.predict([{"x0": 1, "x1": 0}])
    with pytest.raises(ValueError, match=r"pandas\.DataFrame\(records\)"):
        model.fit([{"a": 1}, {"a": 2}], [0, 1])


def test_records_cannot_fill_repeated_names():
    model = ours.DecisionTreeRegressor().fit(X[["age", "age"]], SIGNAL)
    with pytest.raises(ValueError, match="several columns named 'age'"):
        model.predict([{"age": 40}])


@pytest.mark.parametrize("sizes", [[1, 2.5, None], [1, "2.5", None]])
def test_members_take_mixed_cells_without_pandas(sizes, monkeypatch):
    table = pytest.importorskip("polars").DataFrame({"size": [1.0, 2.5, None]})
    model = ours.VotingRegressor([("tree", ours.DecisionTreeRegressor())]).fit(table, [0, 1, 2])
    monkeypatch.setattr("skensemble._input.records.get_pandas", lambda: None)
    assert model.predict([{"size": size} for size in sizes]).tolist() == [0, 1, 2]
