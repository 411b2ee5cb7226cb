"""The penalties and limits that histogram boosting shares with LightGBM, and named interactions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

rng = np.random.default_rng(0)
X = rng.integers(0, 12, size=(5000, 3)).astype(float)
y = rng.poisson(np.exp(np.sin(X[:, 0]) + X[:, 1] / 10 - 1))
WEIGHT = rng.uniform(0.5, 2, 5000)
PENALTIES = [
    {"l1_regularization": 30.0},
    {"l1_regularization": 20.0, "l2_regularization": 50.0},
    {"min_child_weight": 150.0},
    {"min_split_gain": 15.0},
]


def best_stump(gradient, hessian, l1_regularization=0, l2_regularization=0, **limits):
    """Try every cut, and return each row's step."""

    def step(rows):
        total = gradient[rows].sum()
        pull = np.sign(total) * max(abs(total) - l1_regularization, 0)
        return -pull / (hessian[rows].sum() + l2_regularization), pull

    def score(rows):
        return -np.prod(step(rows))

    everything = np.ones(len(X), bool)
    most, steps = limits.get("min_split_gain", 0), step(everything)[0] * everything
    for left in (column <= edge for column in X.T for edge in range(11)):
        gain = score(left) + score(~left) - score(everything)
        lightest = min(hessian[left].sum(), hessian[~left].sum())
        if gain > most and lightest >= limits.get("min_child_weight", 0):
            most, steps = gain, np.where(left, step(left)[0], step(~left)[0])
    return steps


@pytest.mark.parametrize("scale", [1, 2.0**-70])
@pytest.mark.parametrize(
    "penalty",
    [{"l1_regularization": 300, "l2_regularization": 500}, {"min_child_weight": 2000}]
    + [{"min_split_gain": 400}],
)
def test_stumps_are_those_of_a_full_search(penalty, scale):
    expected = np.full(len(y), np.average(y, weights=WEIGHT))
    for _ in range(4):
        expected += best_stump((expected - y) * WEIGHT, WEIGHT, **penalty)
    model = HistGradientBoostingRegressor(max_iter=4, max_depth=1, learning_rate=1)
    plain = model.fit(X, y, WEIGHT).predict(X)
    model.set_params(**{name: scale * value for name, value in penalty.items()})
    assert_allclose(model.fit(X, y, scale * WEIGHT).predict(X), expected)
    assert not np.allclose(plain, expected)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("is_classifier", [False, True])
def test_trees_are_lightgbms(penalty, is_classifier):
    lightgbm = pytest.importorskip("lightgbm")
    names = {"l1_regularization": "reg_alpha", "l2_regularization": "reg_lambda"}
    theirs = {names.get(name, name): value for name, value in penalty.items()}
    theirs |= {"objective": "binary" if is_classifier else "l2", "min_data_in_leaf": 1}
    target = y > 0 if is_classifier else y
    # One column, since LightGBM gives up a column for good where it has no cut worth making.
    rows = X[:, :1] * 12 + X[:, 1:2]
    data = lightgbm.Dataset(rows, target, weight=WEIGHT)
    expected = lightgbm.train(theirs | {"verbose": -1, "num_threads": 1}, data, 3)
    kind = HistGradientBoostingClassifier if is_classifier else HistGradientBoostingRegressor
    model = kind(max_iter=3, min_samples_leaf=1, **penalty).fit(rows, target, WEIGHT)
    scores = model.decision_function(rows) if is_classifier else model.predict(rows)
    assert_allclose(scores, expected.predict(rows, raw_score=True), atol=1e-6)


def test_a_leaf_may_weigh_exactly_the_least():
    model = HistGradientBoostingRegressor(min_samples_leaf=1, min_child_weight=0.6, max_iter=1)
    rows = np.arange(4.0)[:, None]
    assert len(set(model.fit(rows, rows[:, 0], np.full(4, 0.3)).predict(rows))) == 2


def test_constraints_hold_under_l1():
    model = HistGradientBoostingRegressor(
        l1_regularization=10, monotonic_cst=[1, -1, 0], max_iter=9
    )
    grid = np.stack(np.meshgrid(*[np.arange(12.0)] * 3, indexing="ij"), axis=-1).reshape(-1, 3)
    predicted = model.fit(X, y).predict(grid).reshape(12, 12, 12)
    assert np.diff(predicted, axis=0).min() >= 0 >= np.diff(predicted, axis=1).max()
    assert np.ptp(predicted) > 0


def test_interactions_by_name():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["age", "power", "zone"])
    model = HistGradientBoostingRegressor(max_iter=3, interaction_cst=[[0, 2], [1]])
    expected = model.fit(frame, y).predict(frame)
    model.set_params(interaction_cst=[{"age", 2}, ["power"]])
    assert_array_equal(model.fit(frame, y).predict(frame), expected)
    with pytest.raises(ValueError, match=r"no column of X has: \['age'\]"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="lists of names"):
        model.set_params(interaction_cst=["age", "zone"]).fit(frame, y)
