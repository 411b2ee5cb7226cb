"""The quantile forest's calibrated intervals."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skensemble import load, save
from skensemble.ensemble import QuantileForestRegressor
from skensemble.ensemble._conformal import Calibration


def table(n_rows, n_columns=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, (n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + (0.2 + X[:, 0]) * rng.normal(size=n_rows)


def is_inside(forest, X, y, coverage=0.9):
    low, high = forest.predict_interval(X, coverage).T
    return (low <= y) & (y <= high)


@pytest.mark.parametrize("size", [1, 3])
def test_calibration_is_that_of_a_plain_loop(size):
    (X, y), rng = table(60), np.random.default_rng(1)
    groups, weight = np.arange(60) // size, rng.integers(0, 3, 60)
    forest = QuantileForestRegressor(25, random_state=0)
    forest.fit(X, y, weight, groups=groups if size > 1 else None)
    leaves, order = forest.apply(X), y.argsort()

    def band(row, trees, is_allowed):
        shares = (leaves[:, trees] == leaves[row, trees]) * weight[:, None]
        spread = ((shares / shares.sum(axis=0)).sum(axis=1) * is_allowed)[order]
        ends = np.append(0, spread.cumsum() / spread.sum())
        return [2 * np.diff(ends.clip(*half)) @ y[order] for half in [(0, 0.5), (0.5, 1)]]

    is_out = np.array([~np.isin(groups, groups[bag]) for bag in forest.estimators_samples_]).T
    rows = np.flatnonzero(is_out.any(axis=1) & (weight > 0))
    held_out = np.array([band(row, is_out[row], groups != groups[row]) for row in rows])
    new = np.array([band(row, slice(None), True) for row in range(60)])
    expected = Calibration.of(y[rows], *held_out.T, weight[rows]).intervals(*new.T, 0.8)
    assert_allclose(forest.predict_interval(X, 0.8), expected)


@pytest.mark.parametrize("kind", ["one column", "leaves of one", "counts", "weights"])
def test_new_targets_are_covered(kind):
    X, y = table(8000, 1 if kind == "one column" else 2)
    y = np.round(y**2) if kind == "counts" else y
    weight = 1 + (X[:, 0] > 2) if kind == "weights" else np.ones(len(y))
    forest = QuantileForestRegressor(60, min_samples_leaf=1 if kind == "leaves of one" else 5)
    forest.set_params(random_state=0).fit(X[:3000], y[:3000], weight[:3000])
    for coverage in (0.8, 0.95):
        found = np.average(is_inside(forest, X[3000:], y[3000:], coverage), weights=weight[3000:])
        assert found == pytest.approx(coverage, abs=0.025)
    low, high = forest.predict_interval(X).T
    assert (high - low)[X[:, 0] > 2.5].mean() > 1.5 * (high - low)[X[:, 0] < 0.5].mean()


def test_new_groups_are_covered_only_if_the_fit_knew_of_groups():
    X, y = table(1500)
    groups = np.arange(500).repeat(6)
    noisy = y[groups] + np.random.default_rng(1).normal(0, 0.2, len(groups))
    forest = QuantileForestRegressor(40, random_state=0)
    assert is_inside(forest.fit(X[groups], noisy), X[500:], y[500:]).mean() < 0.7
    found = is_inside(forest.fit(X[groups], noisy, groups=groups), X[500:], y[500:]).mean()
    assert found == pytest.approx(0.9, abs=0.04)


def test_intervals_survive_saving_and_follow_the_trees(tmp_path):
    X, y = table(200)
    forest = QuantileForestRegressor(10, warm_start=True, random_state=0).fit(X, y)
    few = forest.predict_interval(X)
    many = forest.set_params(n_estimators=20).fit(X, y).predict_interval(X)
    at_once = QuantileForestRegressor(20, random_state=0).fit(sparse.csr_array(X), y)
    save(forest, tmp_path / "model")
    for other in at_once, load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(other.predict_interval(X), many)
    assert_array_equal(forest.predict_interval(X[7:8]), many[7:8])
    del forest.estimators_[10:]
    assert_array_equal(forest.predict_interval(X), few)


def test_a_constant_target_has_itself_as_interval():
    forest = QuantileForestRegressor(10, random_state=0).fit(table(50)[0], np.full(50, 0.1))
    assert_array_equal(forest.predict_interval([[1, 1]]), [[0.1, 0.1]])


def test_refusals():
    X, y = table(100)
    with pytest.raises(ValueError, match="bootstrap=True"):
        QuantileForestRegressor(3, bootstrap=False).fit(X, y).predict_interval(X)
    with pytest.raises(ValueError, match="in every bag"):
        QuantileForestRegressor(20).fit(X, y, 1 + 99 * (y > 2)).predict_interval(X)
    with pytest.raises(ValueError, match="No row is out of bag"):
        QuantileForestRegressor(2, max_samples=5000).fit(X, y).predict_interval(X)
    earlier = QuantileForestRegressor(3).fit(X, y)
    earlier.model_ = replace(earlier.model_, target_rows=None)
    with pytest.raises(ValueError, match="Fit it again"):
        earlier.predict_interval(X)
