import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from skensemble.tree import DecisionTreeRegressor, LinearTreeRegressor, export_text


def ridge_fit(X, y, w, alpha):
    Z = StandardScaler().fit_transform(X, sample_weight=w)
    fitted = Ridge(alpha * w.sum()).fit(Z, y, sample_weight=w).predict(Z)
    return fitted, w @ (y - fitted) ** 2


@pytest.mark.parametrize("seed", range(3))
def test_the_split_and_the_leaves_are_those_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(5, [1, 20], (40, 2)), rng.uniform(0.5, 2, 40)
    y = abs(X[:, 0] - 5) + rng.normal(size=40)
    sides = [x <= value for x in X.T for value in np.sort(x)[4:-5]]
    best = min(sides, key=lambda s: sum(ridge_fit(X[r], y[r], w[r], 0.1)[1] for r in (s, ~s)))
    tree = LinearTreeRegressor(
        max_depth=1, min_samples_leaf=5, alpha=0.1, max_bins=50, significance=1
    )
    tree.fit(X, y, sample_weight=w)
    for rows in (best, ~best):
        expected = ridge_fit(X[rows], y[rows], w[rows], 0.1)[0]
        np.testing.assert_allclose(tree.predict(X[rows]), expected)
    leaves = tree.apply(X)
    lines = tree.intercept_[leaves] + (tree.coef_[leaves] * X).sum(axis=1)
    np.testing.assert_allclose(lines, tree.predict(X))


def test_a_change_of_slope_is_found_where_the_mean_does_not_change():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 600), "side": rng.choice(list("abc"), 600)})
    X["z"] = rng.uniform(-1, 1, 600)
    y = X["x"] * np.sign(X["z"])
    tree = LinearTreeRegressor(max_depth=1, max_bins=600).fit(X, y)
    assert (
        tree.score(X, y) > 0.999 and DecisionTreeRegressor(max_depth=1).fit(X, y).score(X, y) < 0.1
    )
    assert "* x" in export_text(tree)


def test_a_straight_line_is_not_split():
    X = np.random.default_rng(0).normal(size=(500, 3))
    assert LinearTreeRegressor().fit(X, X @ [1, 2, 3]).get_n_leaves() == 1


@pytest.mark.parametrize("n_rows", [30, 100, 2000])
@pytest.mark.parametrize("n_others", [0, 5])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_straight_trend_goes_on(n_rows, n_others, is_weighted):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.linspace(0, 100, n_rows), rng.normal(size=(n_rows, n_others))])
    weight = rng.uniform(0.2, 3, n_rows) if is_weighted else None
    tree = LinearTreeRegressor().fit(X, 2 * X[:, 0] + rng.normal(size=n_rows), weight)
    later = np.column_stack([[-300, 120, 1000], np.zeros((3, n_others))])
    np.testing.assert_allclose(tree.predict(later), 2 * later[:, 0], rtol=0.02)


def test_the_trend_after_a_bend_goes_on():
    t = np.arange(300.0)
    y = np.maximum(3 * (t - 130), 0) + np.random.default_rng(0).normal(size=300)
    predictions = LinearTreeRegressor().fit(t[:, None], y).predict([[-50], [1130]])
    np.testing.assert_allclose(predictions, [0, 3000], rtol=0.02, atol=2)


@pytest.mark.parametrize(("bend", "least", "most"), [(0, 0, 3), (1.5, 27, 30)])
def test_noise_is_seldom_split_and_a_faint_bend_mostly_is(bend, least, most):
    rng, n_split = np.random.default_rng(0), 0
    for _ in range(30):
        X = rng.uniform(-1, 1, (300, 2))
        y = X[:, 1] + bend * abs(X[:, 0]) + rng.normal(size=300)
        n_split += LinearTreeRegressor(max_depth=1).fit(X, y).get_n_leaves() > 1
    assert least <= n_split <= most


@pytest.mark.parametrize("far", [9999, -1e9, 1e30])
@pytest.mark.parametrize("n_far", [20, 600])
def test_slopes_do_not_depend_on_the_spread_of_other_leaves(far, n_far):
    x = np.random.default_rng(0).uniform(0, 10, 2000)
    y = 3 * x
    x[:n_far], y[:n_far] = far, 15
    tree = LinearTreeRegressor().fit(x[:, None], y)
    assert np.median(tree.coef_[tree.apply(x[n_far:, None])]) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("significance", [0.05, 1])
def test_tiny_leaves_make_no_wild_predictions(significance):
    rng = np.random.default_rng(0)
    X, y = rng.standard_cauchy((400, 6)), rng.random(200)
    tree = LinearTreeRegressor(min_samples_leaf=2, max_depth=8, significance=significance)
    predictions = tree.fit(X[:200], y).predict(X)
    assert predictions.min() >= -1 and predictions.max() <= 2


def test_linear_features_are_checked():
    X = pd.DataFrame({"a": np.arange(30.0), "b": np.arange(30.0) % 7, "c": list("uvw") * 10})
    assert LinearTreeRegressor(linear_features=["b"]).fit(X, X["a"]).linear_features_ == [1]
    with pytest.raises(ValueError, match="linear_features lists 'c'"):
        LinearTreeRegressor(linear_features=["c"]).fit(X, X["a"])
    with pytest.raises(ValueError, match="at most 512 columns"):
        LinearTreeRegressor().fit(np.eye(3, 513), np.arange(3))
