"""Several outputs, labels and quantiles, against one booster for each."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.metrics import d2_pinball_score, log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

from skensemble import HistGradientBoostingClassifier as Classifier
from skensemble import HistGradientBoostingRegressor as Regressor
from skensemble import load, save, to_sklearn
from skensemble.inspection import shap_values

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
Y = np.exp(X / 2 + rng.normal(size=(300, 3)) / 3)
WEIGHT = rng.integers(0, 3, 300)
LEVELS = [0.4, 0.5, 0.6]
SMALL = {"max_iter": 6, "max_leaf_nodes": 5, "learning_rate": 0.5, "random_state": 0}
MODELS = [
    (Regressor(**SMALL), Y),
    (Regressor("quantile", quantile=LEVELS, **SMALL), Y[:, 0]),
    (Classifier(**SMALL), Y > 1),
]


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
def test_each_output_is_what_it_would_be_alone(loss):
    model = Regressor(loss, subsample=0.8, monotonic_cst=[1, 0, 0], **SMALL)
    expected = MultiOutputRegressor(model).fit(X, Y, WEIGHT).predict(X)
    assert_allclose(model.fit(X, Y, WEIGHT).predict(X), expected)
    assert_allclose(list(model.staged_predict(X))[-1], expected)
    assert model.apply(X).shape == (300, 6, 3)


def test_each_label_is_what_it_would_be_alone():
    labels = Y > [1, 1.5, 2]
    model, expected = Classifier(**SMALL), MultiOutputClassifier(Classifier(**SMALL))
    model.fit(X, labels, WEIGHT), expected.fit(X, labels, sample_weight=WEIGHT)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert_allclose(model.predict_proba(X).T, np.array(expected.predict_proba(X))[:, :, 1])
    constant = np.tile([0, 1], (300, 1))
    assert_array_equal(model.fit(X, constant).predict(X), constant)


def test_quantiles_are_those_of_single_fits_put_in_order():
    singles = [Regressor("quantile", quantile=level, **SMALL) for level in LEVELS]
    alone = np.column_stack([each.fit(X, Y[:, 0], WEIGHT).predict(X) for each in singles])
    assert (np.diff(alone) < 0).any()
    model = Regressor("quantile", quantile=LEVELS, **SMALL).fit(X, Y[:, 0], WEIGHT)
    assert_allclose(predicted := model.predict(X), np.sort(alone))
    assert all((np.diff(stage) >= 0).all() for stage in model.staged_predict(X))
    assert_allclose((shap := shap_values(model, X)).values.sum(axis=1) + shap.base_values, alone)
    each = [d2_pinball_score(Y[:, 0], predicted[:, k], alpha=LEVELS[k]) for k in range(3)]
    assert model.score(X, Y[:, 0]) == pytest.approx(np.mean(each))
    one = Regressor("quantile", quantile=[0.5], early_stopping=True, **SMALL).fit(X, Y[:, 0])
    assert one.predict(X).shape == (300, 1)


def test_early_stopping_watches_the_mean_loss():
    model = Regressor(**SMALL).fit(X[:200], Y[:200], X_val=X[200:], y_val=Y[200:])
    errors = [mean_squared_error(Y[200:], stage) for stage in model.staged_predict(X[200:])]
    assert_allclose(-2 * model.validation_score_[1:], errors)
    labels = Y > 1
    model = Classifier(**SMALL).fit(X[:200], labels[:200], X_val=X[200:], y_val=labels[200:])
    losses = list(map(log_loss, labels[200:].T, model.predict_proba(X[200:]).T))
    assert -model.validation_score_[-1] == pytest.approx(np.mean(losses))


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_warm_starts_files_and_tools(model, y, tmp_path):
    whole = clone(model).set_params(early_stopping=True, scoring=None).fit(X, y, WEIGHT)
    stepwise = clone(whole).set_params(warm_start=True, max_iter=2).fit(X, y, WEIGHT)
    save(stepwise, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(stepwise))):
        assert_allclose(scores(copy.set_params(max_iter=6).fit(X, y, WEIGHT), X), scores(whole, X))
    search = GridSearchCV(model, {"max_iter": [6]}, cv=[np.split(np.arange(300), [200])]).fit(X, y)
    assert search.best_score_ == clone(model).fit(X[:200], y[:200]).score(X[200:], y[200:])
    with pytest.raises(ValueError, match="several outputs or quantiles"):
        to_sklearn(whole)


def test_partial_dependence_of_each_output():
    found = partial_dependence(Regressor(**SMALL).fit(X, Y), X, [1], grid_resolution=4).average
    alone = partial_dependence(Regressor(**SMALL).fit(X, Y[:, 1]), X, [1], grid_resolution=4)
    assert_allclose(found[1], alone.average[0])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Regressor("quantile", quantile=[0.9, 0.1]), Y[:, 0], "rising numbers"),
        (Regressor("quantile", quantile=[0.5, 1]), Y[:, 0], "rising numbers"),
        (Regressor("quantile", quantile=[]), Y[:, 0], "rising numbers"),
        (Regressor("quantile", quantile=LEVELS), Y, "y of one column"),
        (Regressor("huber", quantile=LEVELS), Y[:, 0], "needs loss='quantile'"),
        (Classifier(), Y.astype(int), "only 0 and 1"),
        (Classifier(class_weight="balanced"), Y > 1, "class_weight is not supported"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_the_number_of_outputs_cannot_change():
    with pytest.raises(ValueError, match="outputs or quantiles must stay 3"):
        Regressor(warm_start=True, **SMALL).fit(X, Y).fit(X, Y[:, :2])
    with pytest.raises(ValueError, match="y_val must have the outputs of y"):
        Regressor().fit(X, Y, X_val=X, y_val=Y[:, 0])
