"""shap, treelite and ONNX get the model that we predict with, or none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import skensemble
from skensemble import to_sklearn
from tests.interop.tables import fitted, names_of, numbers, ours

X, Y = numbers()
NEW = numbers(300, seed=1)[0]
FORESTS = names_of("RandomForest", "ExtraTrees")
EXACT, HISTOGRAM = names_of("GradientBoosting"), names_of("HistGradientBoosting")


def answer(model, rows):
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


def explained_total(shap, model, rows):
    explainer = shap.TreeExplainer(model)
    return explainer.shap_values(rows).sum(axis=1) + explainer.expected_value


def treelite_answer(treelite, model, rows):
    return treelite.gtil.predict(treelite.sklearn.import_model(model), rows, nthread=1).squeeze()


@pytest.fixture
def shap():
    return pytest.importorskip("shap")


@pytest.fixture
def treelite():
    return pytest.importorskip("treelite")


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "name", names_of("DecisionTree", "ExtraTree") + FORESTS + EXACT + HISTOGRAM
)
def test_shap_values_add_up_to_our_predictions(shap, name, gaps):
    model = fitted(ours(name), *numbers(gaps=gaps), n_classes=2)
    rows = numbers(300, seed=1, gaps=gaps)[0]
    is_margin = hasattr(model, "decision_function")
    expected = model.decision_function(rows) if is_margin else answer(model, rows)
    explained = to_sklearn(model) if name in HISTOGRAM else model
    assert_allclose(explained_total(shap, explained, rows), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "IsolationForest"])
def test_shap_values_equal_those_of_the_stock_model(shap, name):
    model = fitted(ours(name, max_features=2), X, Y)
    found, expected = (shap.TreeExplainer(m).shap_values(NEW) for m in (model, to_sklearn(model)))
    assert_allclose(found, expected)


def test_shap_explains_the_depths_of_an_isolation_forest(shap):
    model = ours("IsolationForest", max_features=3).fit(X)
    usual_depth = 2 * (np.log(len(X) - 1) + np.euler_gamma) - 2 * (len(X) - 1) / len(X)
    depths = -np.log2(-model.score_samples(NEW)) * usual_depth
    assert_allclose(explained_total(shap, model, NEW), depths)


def test_tools_read_clipped_monotonic_values(shap, treelite):
    model = ours("RandomForestRegressor", monotonic_cst=[-1, 1, 0, 0]).fit(X, Y)
    assert_allclose(explained_total(shap, model, NEW), model.predict(NEW))
    assert_allclose(treelite_answer(treelite, model, NEW), model.predict(NEW))


@pytest.mark.parametrize("name", FORESTS + EXACT + HISTOGRAM)
def test_treelite(treelite, name):
    gaps = name not in EXACT
    model, rows = fitted(ours(name), *numbers(gaps=gaps)), numbers(300, seed=1, gaps=gaps)[0]
    found = treelite_answer(treelite, to_sklearn(model), rows)
    assert_allclose(found, answer(model, rows), rtol=1e-6)  # Its softmax is partly in float32.
    if name in FORESTS:
        assert_allclose(treelite_answer(treelite, model, rows), answer(model, rows))


def test_treelite_reads_an_isolation_forest(treelite):
    model = ours("IsolationForest", max_features=3).fit(X)
    found, expected = (treelite_answer(treelite, each, NEW) for each in (model, to_sklearn(model)))
    assert_allclose(found, expected)
    assert_allclose(np.ptp(np.abs(found)), np.ptp(model.score_samples(NEW)), rtol=1e-3)


def test_treelite_reads_the_categories_of_histogram_boosting(treelite):
    rows = np.column_stack([X[:, 0], 10 * (np.arange(len(X)) % 5)])
    model = ours("HistGradientBoostingRegressor", categorical_features=[1])
    model.fit(rows, Y + 4 * (rows[:, 1] % 20 == 0))
    with pytest.warns(UserWarning, match="category splits"):
        converted = to_sklearn(model)
    assert_allclose(treelite_answer(treelite, converted, rows), model.predict(rows))


def with_categories():
    return ours("RandomForestRegressor", categorical_features=[0]).fit(X.round(), Y)


def with_timestamps():
    return ours("RandomForestRegressor").fit(1.7e9 + np.arange(len(Y))[:, None], Y)


def with_dates():
    days = pytest.importorskip("pandas").date_range("2020", periods=len(Y)).to_frame(name="day")
    return ours("RandomForestRegressor").fit(days, Y)


def with_hard_votes():
    return fitted(ours("RandomForestClassifier", voting="hard", max_depth=2), X, Y)


def with_hard_votes_after_the_fit():
    return fitted(ours("RandomForestClassifier", max_depth=2), X, Y).set_params(voting="hard")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (with_categories, "by category"),
        (with_timestamps, "float32"),
        (with_dates, "dates"),
        (with_hard_votes, "hard votes"),
        (with_hard_votes_after_the_fit, "hard votes"),
    ],
)
def test_tools_reject_what_they_would_misread(shap, treelite, make, reason):
    model = make()
    assert model[0].tree_.n_node_samples[0] > 0
    with pytest.raises(TypeError, match=reason):
        shap.TreeExplainer(model)
    with pytest.raises(AssertionError):
        treelite.sklearn.import_model(model)


def test_shap_reads_hard_votes_through_to_sklearn(shap):
    model = with_hard_votes()
    assert_allclose(explained_total(shap, to_sklearn(model), NEW), answer(model, NEW), atol=1e-12)


def test_treelite_rejects_gradient_boosting_that_learnt_from_gaps(treelite):
    model = ours("GradientBoostingRegressor")
    assert_allclose(treelite_answer(treelite, model.fit(X, Y), NEW), model.predict(NEW))
    with pytest.raises(AssertionError):
        treelite.sklearn.import_model(model.fit(*numbers(gaps=True)))


@pytest.mark.parametrize(
    "name", ["LinearTreeRegressor", "MultiwayTreeClassifier", "QuantileForestRegressor", *HISTOGRAM]
)
def test_tools_reject_models_that_they_do_not_know(shap, treelite, name):
    model = fitted(getattr(skensemble, name)(max_depth=1), X, Y)
    with pytest.raises(ValueError, match="not yet supported"):
        shap.TreeExplainer(model)
    with pytest.raises(treelite.TreeliteError, match="Not supported"):
        treelite.sklearn.import_model(model)


@pytest.mark.parametrize("name", names_of("DecisionTree", "AdaBoost") + FORESTS + EXACT + HISTOGRAM)
def test_onnx(name):
    runtime = pytest.importorskip("onnxruntime")
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    model, rows = fitted(ours(name), X, Y), NEW.astype(np.float32)
    options = {"zipmap": False} if is_classifier(model) else None
    graph = skl2onnx.to_onnx(to_sklearn(model), rows[:1], options=options)
    found = runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})[-1]
    assert_allclose(found.squeeze(), answer(model, rows), atol=1e-5)
