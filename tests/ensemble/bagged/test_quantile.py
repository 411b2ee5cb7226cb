import pickle

import numpy as np
import pytest
from scipy import sparse

from skensemble.ensemble import QuantileForestRegressor
from skensemble.ensemble._bagged import quantile as _quantile
from skensemble.persistence import load, save
from tests.inspection.cases import mixed

LEVELS = [0.5, 0, 0.1, 0.25, 0.9, 1]


def naive_quantiles(forest, X, y, weight, new):
    """Equations 4 to 6 of Meinshausen (2006), a row at a time."""
    order, found = np.argsort(y), []
    train = forest.apply(X)[order]
    for leaves in forest.apply(new):
        shared = (train == leaves) * weight[order, None]
        shares = (shared / np.maximum(shared.sum(axis=0), 1e-300)).sum(axis=1)
        cumulative = shares.cumsum() / shares.sum()
        found.append([y[order][(cumulative >= q - 1e-12) & (shares > 0)][0] for q in LEVELS])
    return found


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("params", [{}, {"max_depth": 2}, {"bootstrap": False, "max_features": 1}])
def test_quantiles_are_those_of_the_paper(params, is_weighted, monkeypatch):
    for name, size in {"_BLOCK_ROWS": 16, "_BLOCK_WEIGHTS": 100, "LEAVES_AT_ONCE": 200}.items():
        monkeypatch.setattr(_quantile, name, size)
    (X, y), new = mixed(), mixed(40, seed=1)[0]
    y, weight = y.round(1), np.arange(120) % 4 / 7 if is_weighted else np.ones(120)
    forest = QuantileForestRegressor(6, categorical_features=[2], random_state=0, **params)
    forest.fit(X, y, sample_weight=weight if is_weighted else None)
    found = forest.predict(new, quantiles=LEVELS)
    np.testing.assert_array_equal(found, naive_quantiles(forest, X, y, weight, new))
    np.testing.assert_array_equal(forest.predict(sparse.csc_array(new)), found[:, 0])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(forest)).predict(new, LEVELS), found)
    assert forest.predict(new, [0.5]).shape == (40, 1)


def test_intervals_cover_new_rows_and_follow_the_noise():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 4))
    y = 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=4000)
    forest = QuantileForestRegressor(random_state=0).fit(X[:1500], y[:1500])
    low, high = forest.predict(X[1500:], [0.1, 0.9]).T
    assert np.mean((low <= y[1500:]) & (y[1500:] <= high)) == pytest.approx(0.8, abs=0.04)
    assert np.corrcoef(high - low, X[1500:, 1])[0, 1] > 0.6


def test_added_and_dropped_trees():
    X, y = mixed()
    forest = QuantileForestRegressor(3, warm_start=True, random_state=0).fit(*mixed(seed=2))
    forest.set_params(n_estimators=6).fit(X, y)
    for _ in range(2):
        expected = naive_quantiles(forest, X, y, np.ones(120), X)
        np.testing.assert_array_equal(forest.predict(X, LEVELS), expected)
        del forest.estimators_[1]


@pytest.mark.parametrize("quantiles", [-0.1, [5, 95], [], [[0.5]], np.nan, "mean", None])
def test_bad_quantiles(quantiles):
    with pytest.raises(ValueError, match="quantiles must be"):
        QuantileForestRegressor(1).fit([[0], [1]], [0, 1]).predict([[0]], quantiles)


def test_saving_keeps_the_quantiles(tmp_path):
    X, y = mixed()
    forest = QuantileForestRegressor(3).fit(X, y, sample_weight=np.arange(120))
    save(forest, tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X, LEVELS), forest.predict(X, LEVELS))


def test_monotonic_constraints_are_refused():
    with pytest.raises(ValueError, match="monotonic_cst"):
        QuantileForestRegressor(monotonic_cst=[1]).fit([[0], [1]], [0, 1])
