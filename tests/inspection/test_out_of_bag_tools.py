import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, r2_score

from skensemble._estimator.base import read_rows
from skensemble._estimator.outputs import split_outputs, squeeze_outputs
from skensemble.ensemble._bagged.out_of_bag import OutOfBag
from skensemble.inspection import (
    OOBCurveDisplay,
    _lanes,
    _permutation,
    oob_curve,
    oob_permutation_importance,
    proximity,
)
from tests.catalog import each, make
from tests.inspection.cases import labels, mixed

CASES = [
    ("RandomForestClassifier", {"categorical_features": [2]}),
    ("RandomForestClassifier", {"voting": "hard", "min_samples_leaf": 5}),
    ("RandomForestClassifier", {"class_weight": "balanced_subsample"}),
    ("RandomForestRegressor", {"categorical_features": [2], "max_samples": 0.5}),
    ("RandomForestRegressor", {"min_samples_split": 1000}),
    ("ExtraTreesRegressor", {"bootstrap": True, "ccp_alpha": 0.01}),
    ("BaggingClassifier", {"bootstrap_features": True}),
    ("BaggingRegressor", {"max_features": 3}),
]
WEIGHT = np.arange(120) % 7 > 0


def fitted(name, params, n_outputs=1):
    X, y = mixed()
    model = make(name, 8, **params)
    if n_outputs > 1:
        y = np.c_[y, 100 * X[:, 0]]
        y = (y > 0).astype(int) if is_classifier(model) else y
    elif is_classifier(model):
        y = labels(y)
    return model.fit(X, y, sample_weight=WEIGHT), X, y


def oob_predictions(model, X):
    """The predictions, and the rows that have one and count."""
    mean = OutOfBag(model).average(read_rows(model, X))
    answer = split_outputs(mean, model.classes_) if is_classifier(model) else squeeze_outputs(mean)
    parts = answer if isinstance(answer, list) else [answer]
    rows = np.flatnonzero(WEIGHT & ~np.isnan(parts[0].reshape(len(X), -1)[:, 0]))
    if is_classifier(model):
        answer = np.column_stack([part.argmax(axis=1) for part in parts]).squeeze()
    return answer[rows], rows


@pytest.mark.parametrize(
    ("name", "params", "n_outputs"),
    [(*case, 1) for case in CASES] + [(*CASES[0], 2), (*CASES[3], 2)],
)
def test_importances_are_those_of_shuffling_and_predicting(name, params, n_outputs, monkeypatch):
    monkeypatch.setattr(_permutation, "_LANES", 400)
    monkeypatch.setattr(_lanes, "_LANES", 50)
    model, X, y = fitted(name, params, n_outputs)
    weight, metric = np.linspace(0, 2, len(y)), accuracy_score if is_classifier(model) else r2_score
    predicted, rows = oob_predictions(model, X)
    expected, random = np.empty((5, 2)), np.random.RandomState(3)
    for repeat in range(2):
        donors = random.permutation(rows)
        for j in range(5):
            shuffled = X.copy()
            shuffled[rows, j] = X[donors, j]
            before, after = (
                metric(y[rows], each, sample_weight=weight[rows])
                for each in (predicted, oob_predictions(model, shuffled)[0])
            )
            expected[j, repeat] = before - after
    for data in (X, sparse.csc_array(X)):
        result = oob_permutation_importance(
            model, data, y, n_repeats=2, random_state=3, sample_weight=weight
        )
        np.testing.assert_allclose(result.importances, expected, atol=1e-12)
    np.testing.assert_allclose(result.importances_mean, expected.mean(axis=1), atol=1e-12)
    np.testing.assert_allclose(result.importances_std, expected.std(axis=1), atol=1e-12)


def test_importances_ignore_the_unit_of_the_target():
    X, y = mixed()
    small, large = (
        oob_permutation_importance(make("RandomForestRegressor").fit(X, t), X, t, random_state=0)
        for t in (y * 2.0**-600, y * 2.0**600)
    )
    assert small.importances_mean[0] > 0.1
    np.testing.assert_allclose(small.importances, large.importances)


@pytest.mark.parametrize(("name", "params"), CASES)
def test_curve_is_the_error_of_each_smaller_forest(name, params):
    model, X, y = fitted(name, params)
    curve = oob_curve(model, X, y)
    for size in (8, 3, 1):
        model.estimators_ = model.estimators_[:size]
        predicted, rows = oob_predictions(model, X)
        loss = predicted != y[rows] if is_classifier(model) else (predicted - y[rows]) ** 2
        assert curve.error[size - 1] == pytest.approx(loss.mean())
        assert (curve.n_estimators[size - 1], curve.n_rows[size - 1]) == (size, len(rows))


def test_strength_and_correlation_follow_the_paper():
    X, y = mixed()
    y = labels(y)
    model = make("RandomForestClassifier", 30, min_samples_leaf=3).fit(X, y)
    votes = np.array([tree.predict(X) for tree in model])
    for own, bag in zip(votes, model.estimators_samples_, strict=True):
        own[bag] = -1
    shares = np.array([(votes == c).sum(axis=0) / (votes >= 0).sum(axis=0) for c in range(3)]).T
    others = np.where(np.arange(3) == y[:, None], -1, shares)
    margin = shares[np.arange(len(y)), y] - others.max(axis=1)
    p1, p2 = ((votes == c).sum(axis=1) / (votes >= 0).sum(axis=1) for c in (y, others.argmax(1)))
    curve = oob_curve(model, X, y)
    assert curve.strength == pytest.approx(margin.mean())
    deviation = np.sqrt(p1 + p2 - (p1 - p2) ** 2).mean()
    assert curve.correlation == pytest.approx(margin.var() / deviation**2)


def test_curves_of_several_outputs_one_class_and_other_members():
    assert oob_curve(*fitted(*CASES[0], 2)).strength.shape == (2,)
    X, y = np.nan_to_num(mixed()[0]), mixed()[1]
    lone = oob_curve(make("RandomForestClassifier").fit(X, y > 99), X, y > 99)
    assert (lone.error[-1], lone.strength, np.isnan(lone.correlation)) == (0, 1, True)
    model = make("BaggingRegressor", 30, estimator=Ridge(), oob_score=True).fit(X, y)
    assert oob_curve(model, X, y).error[-1] == pytest.approx((1 - model.oob_score_) * y.var())


@pytest.mark.parametrize("tool", [oob_curve, oob_permutation_importance])
def test_refusals(tool):
    model, X, y = fitted(*CASES[0])
    for other_X, other_y in [(X[::-1], y), (X + [1, 0, 0, 0, 0], y), (X, y[::-1])]:
        with pytest.raises(ValueError, match="training rows"):
            tool(model, other_X, other_y)
    with pytest.raises(ValueError, match="X has 119 rows"):
        tool(model, X[1:], y)
    with pytest.raises(ValueError, match="bootstrap=True"):
        tool(make("ExtraTreesClassifier").fit(X, y), X, y)
    with pytest.raises(TypeError, match="forest must be"):
        tool(make("GradientBoostingClassifier").fit(X, y), X, y)
    rare = np.arange(len(y)) < 3
    with pytest.raises(ValueError, match="balanced_subsample"):
        tool(make("RandomForestClassifier", class_weight="balanced").fit(X, rare), X, rare)


def test_display():
    pytest.importorskip("matplotlib")
    model, X, y = fitted(*CASES[0])
    first = OOBCurveDisplay.from_estimator(model, X, y, name=r"_$\oops$", color="red")
    second = OOBCurveDisplay(oob_curve(model, X, y)).plot(first.ax_, name="other")
    first.figure_.canvas.draw()
    np.testing.assert_array_equal(second.line_.get_ydata(), first.curve.error)
    assert first.line_.get_color() == "red"
    assert len(first.ax_.get_legend().get_texts()) == 2


@each(["RandomForestRegressor", "RandomTreesEmbedding", "BaggingRegressor", "IsolationForest"])
def test_proximity_is_the_share_of_common_leaves(name):
    X, y = mixed()
    model = make(name).fit(X, y)
    leaves = np.column_stack([tree.apply(X) for tree in model])
    expected = (leaves[:, None] == leaves).mean(axis=2)
    assert proximity(model, X).format == "csr"
    np.testing.assert_array_equal(proximity(model, X).toarray(), expected)
    between = proximity(model, sparse.csr_array(X[:7]), X[5:])
    np.testing.assert_array_equal(between.toarray(), expected[:7, 5:])
