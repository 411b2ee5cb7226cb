"""Intervals from boosted quantiles, calibrated on the validation rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skensemble import load, save
from skensemble.ensemble import HistGradientBoostingRegressor
from skensemble.ensemble._conformal import Calibration

rng = np.random.default_rng(0)
X, OFFSET = rng.uniform(0, 3, (9000, 2)), 5 * rng.normal(size=9000)
y = np.sin(2 * X[:, 0]) + (0.2 + X[:, 0]) * rng.normal(size=9000)


def booster(**params):
    usual = {"quantile": [0.2, 0.5, 0.8], "early_stopping": True, "max_iter": 8, "random_state": 0}
    return HistGradientBoostingRegressor("quantile", learning_rate=0.7, **usual | params)


@pytest.mark.parametrize("has_offset", [False, True])
def test_new_targets_are_covered(has_offset):
    target, old, new = (y + OFFSET, OFFSET[:4000], OFFSET[4000:]) if has_offset else (y, None, None)
    model = booster(validation_fraction=0.6)
    model.fit(sparse.coo_array(X[:4000]), target[:4000], offset=old)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X[4000:], coverage, offset=new).T
        is_inside = (low <= target[4000:]) & (target[4000:] <= high)
        assert is_inside.mean() == pytest.approx(coverage, abs=0.025)


def test_the_kept_rounds_are_calibrated_on_the_given_rows(tmp_path):
    weight = np.arange(200) % 3
    model = booster(keep_best=True, max_iter=20, min_samples_leaf=2)
    model.fit(X[:200], y[:200], X_val=X[200:400], y_val=y[200:400], sample_weight_val=weight)
    assert model.n_iter_ < 10
    calibration = Calibration.of(y[200:400], *model.predict(X[200:400]).T[::2], weight)
    expected = calibration.intervals(*model.predict(X[:50]).T[::2], 0.9)
    save(model, tmp_path / "model")
    for each in model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(each.predict_interval(X[:50]), expected)


def test_a_warm_start_calibrates_again_or_not_at_all():
    model = booster(max_iter=2, warm_start=True).fit(X[:400], y[:400])
    model.set_params(max_iter=4).fit(X[:400], y[:400])
    at_once = booster(max_iter=4).fit(X[:400], y[:400])
    assert_array_equal(model.predict_interval(X[:50]), at_once.predict_interval(X[:50]))
    assert model.model_.first(3).calibration is None
    model.set_params(max_iter=5, early_stopping=False).fit(X[:400], y[:400])
    with pytest.raises(ValueError, match="needs validation rows"):
        model.predict_interval(X)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"quantile": 0.9}, "a list for quantile"),
        ({"early_stopping": "auto"}, "needs validation rows"),
        ({"validation_fraction": None}, "needs validation rows"),
        ({"validation_fraction": 5}, "more held-out rows"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        booster(**params).fit(X[:100], y[:100]).predict_interval(X)


@pytest.mark.parametrize("earlier", [{"early_stopping": False}, {"validation_fraction": 0.05}])
def test_rows_that_earlier_rounds_learnt_from_do_not_calibrate(earlier):
    model = booster(max_iter=2, warm_start=True, **earlier).fit(X[:400], y[:400])
    for max_iter in 3, 4:
        model.set_params(max_iter=max_iter, early_stopping=True, validation_fraction=0.3)
        with pytest.raises(ValueError, match="the same in each warm start"):
            model.fit(X[:400], y[:400]).predict_interval(X)
    model.set_params(max_iter=5).fit(X[:400], y[:400], X_val=X[400:600], y_val=y[400:600])
    assert model.predict_interval(X[:3]).shape == (3, 2)
