"""Both gradient boosters on heaps of equal targets and on outliers, and their early stopping."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.utils.class_weight import compute_class_weight

from skensemble import from_sklearn, to_sklearn
from skensemble._losses import Pinball
from skensemble._losses.heaps import Heaps
from skensemble._losses.outliers import Outliers
from skensemble.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both = pytest.mark.parametrize("kind", ["exact", "histogram"])

rng = np.random.default_rng(0)
X = rng.random((1500, 3))
NOISE = rng.normal(size=1500)
AMOUNTS = 100 * X[:, 1] + 50 + 5 * NOISE
TREND = 3 * X[:, 0] + X[:, 1]


def booster(kind, loss, level=0.9, rounds=60, stops=False, **params):
    params |= {"loss": loss, "random_state": 0}
    if kind == "exact":
        patience = 10 if stops else None
        return GradientBoostingRegressor(
            alpha=level, n_estimators=rounds, n_iter_no_change=patience, **params
        )
    return HistGradientBoostingRegressor(
        quantile=level, max_iter=rounds, max_leaf_nodes=12, early_stopping=stops, **params
    )


def n_rounds(model):
    return len(list(model.staged_predict(X[:1])))


HEAPS = {
    "floor": (0.1, np.where(X[:, 0] < 0.3, 0, AMOUNTS)),
    "cap": (0.9, np.where(X[:, 0] < 0.3, 7, -AMOUNTS)),
    "thin floor": (0.02, np.where(X[:, 0] < 0.04, 0, AMOUNTS)),
    "starts at a middle heap": (0.5, np.select([X[:, 0] < 0.4, X[:, 0] < 0.85], [-AMOUNTS, 0], 99)),
    "meets a middle heap": (0.5, np.select([X[:, 0] < 0.1, X[:, 0] < 0.4], [-AMOUNTS, 0], AMOUNTS)),
}


@both
@pytest.mark.parametrize("case", HEAPS)
@pytest.mark.parametrize("weight", [None, 0.5 + X[:1000, 2]], ids=["equal", "weighted"])
def test_a_heap_does_not_hold_back_the_other_rows(kind, case, weight):
    level, y = HEAPS[case]
    loss = "absolute_error" if level == 0.5 else "quantile"
    model = booster(kind, loss, level, rounds=40, learning_rate=0.3).fit(X[:1000], y[:1000], weight)
    constant = np.full(500, np.quantile(y, level))
    ours, flat = (
        mean_pinball_loss(y[1000:], p, alpha=level) for p in (model.predict(X[1000:]), constant)
    )
    assert ours < (0.1 if level == 0.5 else 0.3) * flat


@pytest.mark.parametrize(
    ("level", "n_equal", "is_heap"),
    [(0.5, 49, False), (0.5, 51, True), (0.02, 9, False), (0.02, 11, True), (0.001, 1, False)],
)
def test_what_counts_as_a_heap(level, n_equal, is_heap):
    y, raw, loss = np.r_[np.zeros(n_equal), AMOUNTS[n_equal:1000]], np.zeros(1000), Pinball(level)
    gradient = loss.derivatives(y, raw)[0]
    Heaps(loss, y, None).settle(gradient, raw, None)
    assert_allclose(gradient, np.where((y == 0) & is_heap, 1 - level, -level))


@both
@pytest.mark.parametrize("outlier", [999999, -1e30])
@pytest.mark.parametrize(
    ("loss", "level"),
    [("absolute_error", 0.5), ("huber", 0.9), ("quantile", 0.1), ("quantile", 0.9)],
)
def test_outliers_neither_stop_nor_spoil_a_robust_loss(kind, loss, level, outlier):
    y = np.r_[np.full(30, outlier), (TREND + 0.1 * NOISE)[30:]]
    model = booster(kind, loss, level, rounds=40, stops=True).fit(X, y)
    assert n_rounds(model) == 40
    assert np.median(np.abs(model.predict(X) - TREND)) < 0.3  # A constant is off by 0.75 or more.


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error"])
def test_outliers_in_given_validation_rows_change_little(scoring):
    y = TREND + 0.1 * NOISE
    model = booster("histogram", "absolute_error", rounds=200, stops=True, scoring=scoring)
    clean = model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:]).n_iter_
    y[-5:] = 1e9
    assert 40 < model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:]).n_iter_ < 2 * clean


@pytest.mark.parametrize(
    ("value", "n_in_leaf", "n_elsewhere", "is_cut"),
    [
        (1e6, 3, 17, True),
        (1e6, 10, 10, False),  # more than chance gathers
        (1e6, 3, 110, False),  # they fill the tail
        (9.5, 3, 17, True),
        (8.5, 3, 17, False),  # not far enough
    ],
)
def test_which_outliers_set_a_leaf(value, n_in_leaf, n_elsewhere, is_cut):
    y, leaves, raw = X[:1000, 0].copy(), 1 * (np.arange(1000) >= 20), np.zeros(1000)
    y[:n_in_leaf] = y[-n_elsewhere:] = value
    steps = Pinball(0.9).correct_leaves(y, raw, None, leaves, 2)
    limited = Outliers(0.9, y, None).limit(steps, raw, None, leaves)
    assert limited[0] == (y[n_in_leaf:20].max() if is_cut else value)


@both
def test_a_group_of_far_targets_is_learnt(kind):
    is_far = X[:, 2] > 0.96
    model = booster(kind, "quantile").fit(X, TREND + 1e4 * is_far)
    assert np.median(model.predict(X[is_far])) == pytest.approx(1e4, rel=0.02)


@both
@pytest.mark.parametrize("tol", [1e-4, 1e-7])
def test_a_number_for_tol_is_in_the_unit_of_the_loss(kind, tol):
    model = booster(kind, "squared_error", stops=True, tol=tol).fit(X, 1e-5 * TREND)
    assert n_rounds(model) <= 11
    assert n_rounds(model.set_params(tol="auto").fit(X, 1e-5 * TREND)) > 30


@pytest.mark.parametrize("name", ["GradientBoostingRegressor", "HistGradientBoostingRegressor"])
def test_each_library_keeps_its_default_tol_in_a_conversion(name):
    stock = getattr(sklearn.ensemble, name)(max_depth=1).fit(X[:50], TREND[:50])
    assert from_sklearn(stock).tol == "auto"
    assert to_sklearn(from_sklearn(stock)).tol == stock.tol


@both
def test_a_warm_start_on_heaps_and_outliers_equals_one_fit(kind):
    y = np.r_[np.full(20, 1e6), HEAPS["floor"][1][20:]]
    warm = booster(kind, "quantile", rounds=8, stops=True, warm_start=True).fit(X, y)
    warm.set_params(**{"n_estimators" if kind == "exact" else "max_iter": 20}).fit(X, y)
    whole = booster(kind, "quantile", rounds=20, stops=True).fit(X, y)
    assert_array_equal(warm.predict(X), whole.predict(X))


@pytest.mark.parametrize("class_weight", ["balanced", {"no": 1, "yes": 9}])
@pytest.mark.parametrize("weight", [None, X[1000:, 2]], ids=["equal", "weighted"])
def test_class_weights_reach_given_validation_rows(class_weight, weight):
    y = np.where(TREND + NOISE > 3.5, "yes", "no")
    model = HistGradientBoostingClassifier(class_weight=class_weight, max_iter=3)
    model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:], sample_weight_val=weight)
    by_class = compute_class_weight(class_weight, classes=model.classes_, y=y[:1000])
    product = by_class[1 * (y[1000:] == "yes")] * (1 if weight is None else weight)
    expected = log_loss(y[1000:], model.predict_proba(X[1000:]), sample_weight=product)
    assert -model.validation_score_[-1] == pytest.approx(expected)


def test_validation_rows_without_any_class_weight_are_refused():
    model = HistGradientBoostingClassifier(class_weight={0: 0, 1: 1, 2: 1})
    with pytest.raises(ValueError, match="X_val"):
        model.fit(X[:60], np.arange(60) % 3, X_val=X[:5], y_val=np.zeros(5, int))
