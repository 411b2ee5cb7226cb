"""`offset`, against fits that need none."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_poisson_deviance, r2_score
from sklearn.model_selection import cross_val_score

from skensemble import GradientBoostingClassifier, GradientBoostingRegressor, load, save, to_sklearn
from skensemble import HistGradientBoostingClassifier as Classifier
from skensemble import HistGradientBoostingRegressor as Regressor
from skensemble.inspection import shap_values

rng = np.random.default_rng(0)
X, OFFSET, WEIGHT = rng.normal(size=(300, 3)), rng.normal(size=300), rng.integers(0, 3, 300)
y = X[:, 0] + OFFSET + rng.normal(size=300)
COUNTS = rng.poisson(np.exp(X[:, 0] + OFFSET))


@pytest.mark.parametrize(
    "model",
    [
        Regressor(max_iter=5, early_stopping=True, random_state=0),
        GradientBoostingRegressor(n_estimators=5, n_iter_no_change=3, random_state=0),
    ],
)
def test_under_squared_error_it_comes_off_the_target(model):
    expected = model.fit(X, y - OFFSET, WEIGHT).predict(X) + OFFSET
    scores = model.validation_score_
    model.fit(X, y, WEIGHT, offset=OFFSET)
    assert_allclose(model.predict(X, offset=OFFSET), expected)
    assert_allclose(list(model.staged_predict(X, offset=OFFSET))[-1], expected)
    assert_allclose(model.validation_score_, scores)
    assert model.score(X, y, offset=OFFSET) == pytest.approx(r2_score(y, expected))
    shap = shap_values(model, X)
    assert_allclose(shap.base_values + shap.values.sum(axis=1) + OFFSET, expected)


def test_an_exposure_is_a_rate_with_weights():
    model, exposure = Regressor("poisson", max_iter=5, max_leaf_nodes=4), np.exp(OFFSET)
    X_coarse = X.round(1)  # Weights would move the edges of bins.
    rates = model.fit(X_coarse, COUNTS / exposure, exposure).predict(X_coarse)
    model.fit(X_coarse, COUNTS, offset=OFFSET)
    assert_allclose(model.predict(X_coarse, offset=0), rates, rtol=1e-6)


def test_the_start_is_the_best_constant_beside_the_offset():
    constant, offsets = np.zeros((300, 1)), 3 * rng.normal(size=(300, 3))
    labels = np.digitize(y, [0, 2])
    start = Classifier(max_iter=1).fit(constant, labels, offset=offsets).model_.start
    assert_allclose(softmax(offsets + start, axis=1).sum(axis=0), np.bincount(labels), rtol=1e-5)
    model = Regressor("quantile", quantile=[0.1, 0.9], max_iter=1).fit(constant, y, offset=OFFSET)
    assert_allclose(model.model_.start, np.quantile(y - OFFSET, [0.1, 0.9]), atol=0.02)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_model_goes_on_from_the_scores_of_another(n_classes):
    labels = np.digitize(y, [0, 1][: n_classes - 1])
    first = GradientBoostingClassifier(n_estimators=3, random_state=0).fit(X, labels)
    offset = first.decision_function(X)
    second = GradientBoostingClassifier(n_estimators=2, init="zero", random_state=0)
    second.fit(X, labels, offset=offset)
    expected = first.set_params(n_estimators=5).fit(X, labels).predict_proba(X)
    assert_allclose(second.predict_proba(X, offset=offset), expected)
    assert_allclose(second.predict_log_proba(X, offset=offset), np.log(expected))


def test_validation_rows_warm_starts_and_files(tmp_path):
    given = {"offset": OFFSET[:200], "X_val": X[200:], "y_val": COUNTS[200:]}
    model = Regressor("poisson", max_iter=2, scoring="neg_mean_poisson_deviance", warm_start=True)
    with pytest.raises(ValueError, match="needs offset_val="):
        model.fit(X[:200], COUNTS[:200], **given)
    save(model.fit(X[:200], COUNTS[:200], offset_val=OFFSET[200:], **given), tmp_path / "model")
    model = load(tmp_path / "model").set_params(max_iter=4)
    model.fit(X[:200], COUNTS[:200], offset_val=OFFSET[200:], **given)
    stages = model.staged_predict(X[200:], offset=OFFSET[200:])
    deviances = [mean_poisson_deviance(COUNTS[200:], stage) for stage in stages]
    assert_allclose(-model.validation_score_[1:], deviances)
    with pytest.raises(ValueError, match="needs offset="):
        model.fit(X, COUNTS)


def test_routing_takes_it_through_cross_validation():
    model = Regressor(max_iter=3)
    expected = model.fit(X[150:], y[150:], offset=OFFSET[150:])
    expected = model.score(X[:150], y[:150], offset=OFFSET[:150])
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(offset=True).set_score_request(offset=True)
        assert cross_val_score(model, X, y, cv=2, params={"offset": OFFSET})[0] == expected


@pytest.mark.parametrize(
    "model", [Classifier(max_iter=1), GradientBoostingClassifier(n_estimators=1)]
)
def test_no_method_predicts_without_it(model):
    model.fit(X, y > 0, offset=OFFSET)
    for name in ("predict", "predict_proba", "decision_function"):
        for method in (name, f"staged_{name}"):
            with pytest.raises(ValueError, match="needs offset="):
                list(getattr(model, method)(X))
            assert len(list(getattr(model, method)(X, offset=OFFSET))) in (1, 300)
    with pytest.raises(ValueError, match="needs an offset"):
        to_sklearn(model)


def test_a_bad_offset_is_named():
    for offset in (OFFSET[1:], np.full(300, -np.inf), np.ones((300, 2)), "exposure"):
        with pytest.raises(ValueError, match="offset must be a finite number"):
            Regressor().fit(X, y, offset=offset)
    with pytest.raises(ValueError, match="fitted without an offset"):
        Regressor(max_iter=1).fit(X, y).predict(X, offset=OFFSET)
    with pytest.raises(ValueError, match="init cannot be an estimator"):
        GradientBoostingRegressor(init=LinearRegression()).fit(X, y, offset=OFFSET)
