"""Histogram boosting. With few distinct values a column has a bin for each, as in scikit-learn."""

from threading import get_ident

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as stock
from sklearn.metrics import mean_absolute_error, mean_tweedie_deviance
from threadpoolctl import threadpool_limits

from skensemble._engine.histogram import learner
from skensemble._engine.histogram.shard import Shard
from skensemble.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from skensemble.ensemble._gradient.histogram_base import n_threads
from skensemble.losses import Loss

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 3)).round(1)
VALUES = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(scale=0.5, size=500)
AMOUNTS = np.exp(VALUES / 2)
WEIGHT = rng.uniform(0.5, 2, 500)
SMALL = {"max_iter": 6, "max_leaf_nodes": 5}
WATCHED = SMALL | {"early_stopping": True, "validation_fraction": None}


class Squared(Loss):
    def value(self, y, raw):
        return (raw - y) ** 2 / 2

    def derivatives(self, y, raw):
        return raw - y, np.ones(len(y))


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"loss": "poisson"},
        {"loss": "gamma"},
        {"loss": "absolute_error", "max_depth": 1},
        {"loss": "quantile", "quantile": 0.31, "max_depth": 1},
        {"l2_regularization": 30.0},
        {"interaction_cst": [[0, 2]]},
        {"scoring": "neg_mean_absolute_error"},
    ],
    ids=str,
)
def test_regressor_equals_scikit_learn(params, weight):
    ours = HistGradientBoostingRegressor(**WATCHED | params).fit(X, AMOUNTS, weight)
    theirs = stock.HistGradientBoostingRegressor(**WATCHED | params).fit(X, AMOUNTS, weight)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)


@pytest.mark.parametrize("cuts", [[0.3], [-0.5, 0.7]])
def test_classifier_equals_scikit_learn(cuts):
    y, params = np.digitize(VALUES, cuts), WATCHED | {"max_depth": 1, "class_weight": "balanced"}
    ours = HistGradientBoostingClassifier(**params).fit(X, y, WEIGHT)
    theirs = stock.HistGradientBoostingClassifier(**params).fit(X, y, WEIGHT)
    for method in ("decision_function", "predict_proba", "predict"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)


def test_partial_dependence_is_on_the_scale_of_scikit_learn():
    grid = np.unique(X[:, 0])[:, None]
    ours, theirs = (
        cls(max_iter=6, max_depth=1)
        .fit(X, VALUES + 5)
        ._compute_partial_dependence_recursion(grid, [0])
        for cls in (HistGradientBoostingRegressor, stock.HistGradientBoostingRegressor)
    )
    assert_allclose(ours, theirs, atol=1e-5)


def test_partial_dependence_reads_levels_by_value():
    levels = np.array([10.0, 20, 30, 40] * 30)[:, None]
    y = 10.0 * np.isin(levels[:, 0], [20, 40])
    model = HistGradientBoostingRegressor(max_iter=3, categorical_features=[0]).fit(levels, y)
    recursion = model._compute_partial_dependence_recursion(levels[:4], [0])
    assert_allclose(recursion[0] + y.mean(), model.predict(levels[:4]))


def test_class_weight_refers_to_the_labels():
    y = np.where(VALUES > 0, "yes", "no")
    by_class = HistGradientBoostingClassifier(**SMALL, class_weight={"no": 1, "yes": 5}).fit(X, y)
    by_row = HistGradientBoostingClassifier(**SMALL).fit(X, y, 1 + 4 * (y == "yes"))
    assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile", "huber", "gamma"])
def test_monotonic_constraints_hold_under_every_loss_and_unit(loss):
    model = HistGradientBoostingRegressor(
        loss, quantile=0.8, monotonic_cst=[1, -1, 0], max_iter=15, min_samples_leaf=5
    )
    y = np.exp(VALUES / 2 + np.sin(3 * X[:, 0]))
    large = model.fit(X, y * 2.0**20).predict(X)
    assert_allclose(model.fit(X, y).predict(X) * 2.0**20, large, rtol=1e-6)
    for feature, sign in [(0, 1), (1, -1)]:
        grid = np.repeat(X[:30, None], 40, axis=1)
        grid[:, :, feature] = np.linspace(-3, 3, 40)
        steps = sign * np.diff(model.predict(grid.reshape(-1, 3)).reshape(30, 40))
        assert steps.min() >= 0 and (feature == 1 or steps.max() > 0)


def test_huber_resists_outliers():
    spoilt = VALUES + 1000 * (np.arange(500) % 25 == 0)
    errors = [
        mean_absolute_error(VALUES, model.fit(X, spoilt).predict(X))
        for model in (
            HistGradientBoostingRegressor(loss, max_iter=30, max_leaf_nodes=5)
            for loss in ("huber", "squared_error")
        )
    ]
    assert errors[0] < 0.7 and errors[1] > 10


def test_tweedie_lowers_its_deviance_and_ends_in_poisson():
    y = AMOUNTS * (VALUES > -0.5)
    model = HistGradientBoostingRegressor("tweedie", power=1.4, **SMALL).fit(X, y)
    deviances = [mean_tweedie_deviance(y, stage, power=1.4) for stage in model.staged_predict(X)]
    assert np.diff(deviances).max() < 0
    poisson = HistGradientBoostingRegressor("poisson", **SMALL).fit(X, y).predict(X)
    assert_allclose(model.set_params(power=1 + 1e-9).fit(X, y).predict(X), poisson, rtol=1e-5)
    with pytest.raises(ValueError, match="non-negative"):
        model.fit(X, VALUES)


def test_a_loss_of_the_user_equals_the_same_loss_by_name():
    own = HistGradientBoostingRegressor(Squared(), **WATCHED).fit(X, VALUES, WEIGHT)
    named = HistGradientBoostingRegressor(**WATCHED).fit(X, VALUES, WEIGHT)
    assert_allclose(own.predict(X), named.predict(X), atol=1e-6)
    assert_allclose(own.train_score_, named.train_score_, rtol=1e-6)


@pytest.mark.parametrize(
    ("hessian", "message"), [(np.ones(3), "shape"), (-np.ones(500), "negative")]
)
def test_a_faulty_loss_is_named(hessian, message):
    class Faulty(Squared):
        def derivatives(self, y, raw):
            return raw - y, hessian

    with pytest.raises(ValueError, match=f"Faulty.*{message}"):
        HistGradientBoostingRegressor(Faulty()).fit(X, VALUES)
    with pytest.raises(ValueError, match="must define `predict`"):
        HistGradientBoostingClassifier(Faulty()).fit(X, VALUES > 0)


def test_scores_on_given_validation_rows():
    y = np.array(["a", "b", "c"])[np.digitize(VALUES, [-0.5, 0.7])]
    later = (np.arange(500) >= 400) & (y != "a")
    model = HistGradientBoostingClassifier(**SMALL, scoring="accuracy")
    model.fit(X[:400], y[:400], X_val=X[later], y_val=y[later], sample_weight_val=WEIGHT[later])
    expected = [
        np.average(stage == y[later], weights=WEIGHT[later])
        for stage in model.staged_predict(X[later])
    ]
    assert_allclose(model.validation_score_[1:], expected)
    with pytest.raises(ValueError, match="labels that y lacks"):
        model.fit(X[later], y[later], X_val=X, y_val=y)


def test_validation_rows_do_not_shape_the_model():
    pd = pytest.importorskip("pandas")
    frame, seen = pd.DataFrame(X, columns=list("abc")), {}

    def scorer(model, X, y):
        seen[len(X)] = X.index
        assert_allclose(model.predict(X), model.predict(X.copy()))
        return model.score(X, y)

    params = SMALL | {"early_stopping": True, "validation_fraction": 60, "scoring": scorer}
    stopped = HistGradientBoostingRegressor(**params).fit(frame, VALUES)
    assert seen[60].intersection(seen[440]).empty
    alone = HistGradientBoostingRegressor(**SMALL).fit(frame.loc[seen[440]], VALUES[seen[440]])
    assert_allclose(stopped.predict(frame), alone.predict(frame), atol=1e-9)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_threads_do_not_change_the_model(loss, storage, monkeypatch):
    monkeypatch.setattr(learner, "_ROWS_A_THREAD", 100)
    monkeypatch.setattr(learner, "_VALUES_A_THREAD", 100)
    split, threads = Shard.split, set()
    monkeypatch.setattr(Shard, "split", lambda *own: threads.add(get_ident()) or split(*own))
    params = SMALL | {"subsample": 0.7, "early_stopping": True, "random_state": 0}
    one, three = (
        HistGradientBoostingRegressor(loss, **params, n_jobs=n).fit(storage(X), VALUES, WEIGHT)
        for n in (1, 3)
    )
    assert len(threads) > 1
    assert_array_equal(one.predict(X), three.predict(X))
    assert_array_equal(one.train_score_, three.train_score_)
    assert_array_equal(one.validation_score_, three.validation_score_)


def test_default_threads_obey_their_surroundings(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(1):
        assert (n_threads(None), n_threads(3)) == (1, 3)
    workers = joblib.Parallel(2, backend="threading")
    assert workers(joblib.delayed(n_threads)(None) for _ in range(2)) == [1, 1]


def test_rounded_sums_leave_no_false_step_under_constraints():
    X = np.random.default_rng(3).normal(size=(30_000, 5))
    X[:, 4] = X[:, 4] > 0
    y = X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] * X[:, 3] + 1e7 * X[:, 4]
    model = HistGradientBoostingRegressor(
        learning_rate=0.3, early_stopping=False, monotonic_cst=[1, 0, 0, 0, 1]
    )
    # scikit-learn reaches 0.03, and bounds from the rounded sums give 4.
    assert np.mean((model.fit(X, y).predict(X) - y) ** 2) < 0.1
