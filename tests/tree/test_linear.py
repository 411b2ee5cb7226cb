import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from skensemble.tree import DecisionTreeRegressor, LinearTreeRegressor, export_text


def ridge_fit(Z, y, w, alpha):
    model = Ridge(alpha * w.sum()).fit(Z, y, sample_weight=w)
    error = w @ (y - model.predict(Z)) ** 2 + alpha * w.sum() * model.coef_ @ model.coef_
    return model, error


@pytest.mark.parametrize("seed", range(3))
def test_the_split_and_the_leaves_are_those_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(5, [1, 20], (40, 2)), rng.uniform(0.5, 2, 40)
    y = abs(X[:, 0] - 5) + rng.normal(size=40)
    Z = (X - np.average(X, 0, w)) / np.sqrt(np.cov(X.T, aweights=w, bias=True).diagonal())
    sides = [x <= value for x in X.T for value in np.sort(x)[4:-5]]
    best = min(sides, key=lambda s: sum(ridge_fit(Z[r], y[r], w[r], 0.1)[1] for r in (s, ~s)))
    tree = LinearTreeRegressor(max_depth=1, min_samples_leaf=5, alpha=0.1, max_bins=50)
    tree.fit(X, y, sample_weight=w)
    for rows in (best, ~best):
        expected = ridge_fit(Z[rows], y[rows], w[rows], 0.1)[0].predict(Z[rows])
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


def test_tiny_leaves_make_no_wild_predictions():
    rng = np.random.default_rng(0)
    X, y = rng.standard_cauchy((400, 6)), rng.random(200)
    predictions = LinearTreeRegressor(min_samples_leaf=2, max_depth=8).fit(X[:200], y).predict(X)
    assert predictions.min() >= -1 and predictions.max() <= 2


def test_linear_features_are_checked():
    X = pd.DataFrame({"a": np.arange(30.0), "b": np.arange(30.0) % 7, "c": list("uvw") * 10})
    assert LinearTreeRegressor(linear_features=["b"]).fit(X, X["a"]).linear_features_ == [1]
    with pytest.raises(ValueError, match="linear_features lists 'c'"):
        LinearTreeRegressor(linear_features=["c"]).fit(X, X["a"])
    with pytest.raises(ValueError, match="at most 512 columns"):
        LinearTreeRegressor().fit(np.eye(3, 513), np.arange(3))
