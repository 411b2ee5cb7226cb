"""Graphs from `to_onnx`, run by onnxruntime."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as stock
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import skensemble as ours
from skensemble import to_onnx
from tests.customers import customers, labels, with_surprises

onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore:.*values that were not")

X, SIGNAL = customers()
NEW = with_surprises(customers(300, seed=1)[0])
FEW = {"n_estimators": 5, "random_state": 0}
ROUNDS = {"max_iter": 8, "min_samples_leaf": 5}


def inputs_of(table):
    if isinstance(table, np.ndarray):
        return {"X": table.astype(float)}
    inputs = {}
    for name, column in table.items():
        if column.dtype.kind == "M":
            values = (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        elif any(isinstance(value, str) for value in column):
            values = column.astype(object).where(column.notna(), "").to_numpy(object)
        else:
            values = column.to_numpy(float)
        inputs[name] = values[:, None]
    return inputs


def run(model, table):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    session = runtime.InferenceSession(graph.SerializeToString())
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs_of(table)), strict=True))


def assert_same(model, table):
    outputs = run(model, table)
    if is_classifier(model):
        proba = model.predict_proba(table)
        assert_allclose(outputs["probabilities"], proba, atol=1e-9, strict=True)
        # Sums in another order may break a tie the other way.
        is_clear = (proba > proba.max(axis=1, keepdims=True) - 1e-9).sum(axis=1) == 1
        assert_array_equal(outputs["label"][is_clear], model.predict(table)[is_clear])
    else:
        assert_allclose(outputs["prediction"], model.predict(table), atol=1e-9, strict=True)
    return outputs


CLASSIFIERS = [
    ours.DecisionTreeClassifier(),
    ours.ExtraTreeClassifier(random_state=0),
    ours.MultiwayTreeClassifier(),
    ours.RandomForestClassifier(**FEW),
    ours.RandomForestClassifier(voting="hard", **FEW),
    ours.ExtraTreesClassifier(**FEW),
    ours.BaggingClassifier(max_features=0.6, **FEW),
    ours.GradientBoostingClassifier(**FEW),
    ours.HistGradientBoostingClassifier(**ROUNDS),
]
REGRESSORS = [
    ours.DecisionTreeRegressor(),
    ours.RandomForestRegressor(**FEW),
    ours.ExtraTreesRegressor(**FEW),
    ours.BaggingRegressor(max_features=0.6, bootstrap_features=True, **FEW),
    ours.GradientBoostingRegressor(loss="huber", **FEW),
    ours.GradientBoostingRegressor(init="zero", **FEW),
    ours.HistGradientBoostingRegressor(**ROUNDS),
    ours.HistGradientBoostingRegressor(loss="poisson", **ROUNDS),
    ours.HistGradientBoostingRegressor(loss="gamma", **ROUNDS),
    ours.HistGradientBoostingRegressor(loss="quantile", quantile=[0.45, 0.5, 0.55], **ROUNDS),
]


@pytest.mark.parametrize("names", [("leaves", "stays"), (3, 5, 8), (False, True)])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_classifiers_with_gaps_and_unseen_levels(model, names):
    assert_same(clone(model).fit(X, labels(SIGNAL, names)), NEW)


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_regressors_with_gaps_and_unseen_levels(model):
    assert_same(clone(model).fit(X, SIGNAL), NEW)


def test_the_exponential_loss():
    model = ours.GradientBoostingClassifier(loss="exponential", **FEW)
    assert_same(model.fit(X, labels(SIGNAL)), NEW)


@pytest.mark.parametrize("model", [REGRESSORS[1], REGRESSORS[6]], ids=repr)
def test_several_outputs(model):
    assert_same(clone(model).fit(X, np.c_[SIGNAL, X.is_member]), NEW)


@pytest.mark.parametrize("max_features", [1.0, 0.5])
def test_isolation_forests(max_features):
    model = ours.IsolationForest(max_features=max_features, contamination=0.1, **FEW).fit(X)
    outputs = assert_same(model, NEW)
    assert_allclose(outputs["score_samples"], model.score_samples(NEW), atol=1e-9)
    assert set(outputs["prediction"]) == {-1, 1}


def test_a_frame_has_one_input_for_each_column():
    graph = to_onnx(ours.DecisionTreeClassifier().fit(X, labels(SIGNAL))).graph
    kinds = {each.name: each.type.tensor_type.elem_type for each in graph.input}
    text, number = onnx.TensorProto.STRING, onnx.TensorProto.DOUBLE
    assert kinds == dict(zip(X, [number, text, text, number, number, number], strict=True))
    assert [each.name for each in graph.output] == ["label", "probabilities"]


@pytest.mark.parametrize("categorical", [None, [1]])
def test_arrays_keep_what_single_precision_would_lose(categorical):
    rng = np.random.default_rng(0)
    table = np.c_[1e9 + rng.integers(50, size=200), rng.integers(6, size=200) * 10]
    y = table[:, 0] % 2 + (table[:, 1] == 30)
    model = ours.DecisionTreeRegressor(categorical_features=categorical).fit(table, y)
    assert_array_equal(run(model, table)["prediction"], y)
    assert_same(model, np.r_[table, [[np.nan, 70], [1e9, np.nan]]])


def test_levels_in_another_letter_case_and_levels_with_an_order():
    table = X.assign(plan=X.plan.cat.as_ordered())[["town", "plan"]]
    model = ours.HistGradientBoostingRegressor(monotonic_cst={"plan": 1}, **ROUNDS)
    assert_same(model.fit(table, SIGNAL), table.assign(town=table.town.str.upper()))


@pytest.mark.parametrize("model", [CLASSIFIERS[0], CLASSIFIERS[3], CLASSIFIERS[-1]], ids=repr)
@pytest.mark.parametrize("names", [("only",), ("a", "b")])
def test_trees_without_a_split(model, names):
    table = np.zeros((41, 2))
    assert_same(clone(model).fit(table, np.resize(names, 41)), table)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ours.AdaBoostRegressor(**FEW), "AdaBoost"),
        (ours.LinearTreeRegressor(), "linear models"),
        (ours.QuantileForestRegressor(**FEW), "quantile"),
        (ours.BaggingRegressor(Ridge(), **FEW), "not our decision trees"),
        (ours.GradientBoostingRegressor(init=Ridge(), **FEW), "given as init"),
    ],
    ids=repr,
)
def test_other_models_are_refused_with_the_reason(model, reason):
    with pytest.raises(ValueError, match=reason):
        to_onnx(model.fit(SIGNAL[:, None], SIGNAL))


def test_other_refusals():
    with pytest.raises(NotFittedError):
        to_onnx(ours.RandomForestRegressor())
    with pytest.raises(TypeError, match=r"sklearn\..*RandomForestRegressor"):
        to_onnx(stock.RandomForestRegressor())
    with pytest.raises(ValueError, match="'prediction'"):
        to_onnx(ours.DecisionTreeRegressor().fit(X.rename(columns={"age": "prediction"}), SIGNAL))
    with pytest.raises(ValueError, match="several labels"):
        to_onnx(ours.DecisionTreeClassifier().fit(X, np.c_[X.is_member, SIGNAL > 6]))
    with pytest.raises(ValueError, match="offset"):
        to_onnx(clone(REGRESSORS[6]).fit(X, SIGNAL, offset=SIGNAL / 2))
