"""Columns of many levels: their signal is used, and their noise crowds out nothing."""

import numpy as np
import pandas as pd
import pytest

from tests.catalog import each, make

MODELS = ["DecisionTree", "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"]


def labels(name, signal):
    return signal if name.endswith("Regressor") else np.digitize(signal, [-0.6, 0.6])


@pytest.mark.parametrize("n_ids", [40, 400, 4000])
@each([model + task for model in MODELS for task in ("Classifier", "Regressor")])
def test_random_ids_take_no_signal(name, n_ids):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    y = labels(name, X["a"] + 0.5 * X["b"] + rng.normal(scale=0.7, size=3000))
    with_ids = X.assign(id=pd.Categorical(rng.integers(0, n_ids, 3000)))
    plain, noisy = (
        make(name, 10, max_depth=4).fit(data[:1500], y[:1500]) for data in (X, with_ids)
    )
    assert noisy.feature_importances_[2] < 0.03
    assert noisy.score(with_ids[1500:], y[1500:]) > plain.score(X[1500:], y[1500:]) - 0.02


@each([model + task for model in MODELS for task in ("Classifier", "Regressor")])
def test_signal_in_a_thousand_levels_is_learnt(name):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 1000, 11_000)
    X = pd.DataFrame({"level": pd.Categorical(level), "noise": rng.random(len(level))})
    y = labels(name, rng.normal(size=1000)[level])
    assert make(name, 8).fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:]) > 0.9


def table(level, **numbers):
    return pd.DataFrame({"level": pd.Categorical(level), **numbers})


SEARCHERS = [*MODELS, "Bagging", "AdaBoost"]
REGRESSORS = [f"{model}Regressor" for model in SEARCHERS]


@pytest.mark.parametrize("n_levels", [16, 17, 24, 32, 48, 255, 256])
@each(REGRESSORS)
def test_two_rows_a_level_suffice_at_any_number_of_levels(name, n_levels):
    level = np.tile(np.arange(n_levels), 2)
    y = np.random.default_rng(0).permutation(n_levels)[level]
    assert make(name, 20).fit(table(level), y).score(table(level), y) > 0.85


@each([f"{model}Regressor" for model in MODELS])
def test_one_strong_level_is_found_and_the_others_are_left_alone(name):
    rng, level = np.random.default_rng(0), np.arange(5000) % 250
    y = 3.0 * (level == 3) + rng.normal(size=5000)
    found = make(name, 8).fit(table(level), y).predict(table(np.arange(250)))
    assert found[3] > 2
    assert np.delete(found, 3).std() < 0.12  # the levels' own means have 0.22


@each([f"{model}Regressor" for model in MODELS])
@pytest.mark.parametrize("weights", ["long-tailed", "one huge", "tiny on junk"])
def test_levels_are_learnt_under_uneven_weights(name, weights):
    rng, level = np.random.default_rng(0), np.arange(2000) % 50
    effect = rng.normal(size=50)
    y, weight = effect[level] + 0.2 * rng.normal(size=2000), np.ones(2000)
    if weights == "long-tailed":
        weight = rng.lognormal(0, 2, 2000)
    elif weights == "one huge":
        weight[0] = 2000
    else:
        y[1000:], weight[1000:] = 100 * rng.normal(size=1000), 1e-9
    model = make(name, 10).fit(table(level), y, sample_weight=weight)
    assert model.score(table(np.arange(50)), effect) > 0.9


@each(["RandomForestClassifier", "HistGradientBoostingClassifier", "DecisionTreeClassifier"])
def test_levels_of_a_rare_class_are_learnt_under_balanced_weights(name):
    rng, level = np.random.default_rng(0), np.arange(10_000) % 100
    y = rng.random(10_000) < np.where(level < 10, 0.08, 0.002)
    model = make(name, class_weight="balanced").fit(table(level), y)
    risk = model.predict_proba(table(np.arange(100)))[:, 1]
    assert risk[:10].mean() > risk[10:].mean() + 0.5


@each(["DecisionTreeClassifier", "MultiwayTreeClassifier"])
@pytest.mark.parametrize("n_classes", [2, 3, 8, 9, 40])
def test_levels_tell_any_number_of_classes(name, n_classes):
    rng, level = np.random.default_rng(0), np.arange(600) % 200
    y = rng.integers(0, n_classes, 200)[level]
    assert make(name).fit(table(level), y).score(table(level), y) > 0.95


@each(
    [f"{model}{task}" for model in MODELS for task in ("Classifier", "Regressor")]
    + ["MultiwayTreeClassifier"]
)
@pytest.mark.parametrize("n_ids", [200, 1500])
def test_ids_earn_nothing_under_rare_classes_and_long_tails(name, n_ids):
    rng = np.random.default_rng(0)
    X = table(rng.integers(0, n_ids, 3000), x=rng.normal(size=3000))
    y = np.exp(X["x"] + rng.normal(size=3000))
    y = y if name.endswith("Regressor") else y > y.quantile(0.98)
    assert make(name, max_depth=4).fit(X, y).feature_importances_[0] < 0.03


def test_copies_of_a_row_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    forest = make("RandomForestRegressor").fit(table(np.arange(500)), rng.normal(size=500))
    assert [tree.get_n_leaves() for tree in forest.estimators_] == [1] * 5


@each(["RandomForestRegressor", "HistGradientBoostingRegressor"])
@pytest.mark.parametrize("has_usual_level", [False, True])
def test_ids_earn_nothing_beyond_the_group_that_they_reveal(name, has_usual_level):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 10**6 if has_usual_level else 1000, 6000)
    group, x = ids % 2, rng.normal(size=6000)
    X = table(ids * group if has_usual_level else ids, group=group, x=x)
    y = 4 * group + 0.5 * x + rng.normal(size=6000)

    def error(data):
        model = make(name, 8, min_samples_leaf=20).fit(data[:3000], y[:3000])
        return np.mean((model.predict(data[3000:]) - y[3000:]) ** 2)

    assert error(X) < 1.04 * error(X.drop(columns="level"))


@pytest.mark.parametrize("n_levels", [17, 250])
def test_extra_trees_learn_many_levels(n_levels):
    rng, level = np.random.default_rng(0), np.arange(10 * n_levels) % n_levels
    X = table(level, x=rng.normal(size=len(level)), z=rng.normal(size=len(level)))
    y = rng.normal(size=n_levels)[level]
    half = len(y) // 2
    assert make("ExtraTreesRegressor").fit(X[:half], y[:half]).score(X[half:], y[half:]) > 0.9


@each(["IsolationForest", "RandomTreesEmbedding"])
def test_trees_without_a_target_split_many_levels(name):
    model = make(name).fit(table(np.arange(400) % 100))
    assert min(tree.get_n_leaves() for tree in model.estimators_) > 16


def one_strong_level(n_levels, rows_a_level, seed, slope=0):
    rng, level = np.random.default_rng(seed), np.arange(n_levels * rows_a_level) % n_levels
    X = table(level, x=rng.normal(size=len(level)))
    return X, 2.0 * (level == 23) + slope * X["x"] + rng.normal(size=len(level)), level == 23


@pytest.mark.parametrize(
    ("n_levels", "rows_a_level", "slope", "subsample"),
    [(250, 20, 0, 1), (250, 20, 3, 1), (250, 20, 0, 0.8), (100, 12, 0, 1), (30, 30, 0, 1)],
)
def test_boosting_fits_a_strong_level_in_full(n_levels, rows_a_level, slope, subsample):
    X, y, is_strong = one_strong_level(n_levels, rows_a_level, 0, slope)
    model = make("HistGradientBoostingRegressor", 50, max_leaf_nodes=8, subsample=subsample)
    left_over = y - model.fit(X, y).predict(X)
    assert left_over[is_strong].mean() < 0.4  # of 2


def test_boosting_fits_the_odds_of_a_strong_level_in_full():
    rng, level = np.random.default_rng(0), np.arange(6000) % 100
    y = 2.0 * (level == 3) - 1 + rng.logistic(size=6000) > 0
    model = make("HistGradientBoostingClassifier", 50).fit(table(level), y)
    assert model.predict_proba(table([3]))[0, 1] == pytest.approx(y[level == 3].mean(), abs=0.02)


@pytest.mark.parametrize("n_first", [1, 4, 11])
def test_a_warm_start_recalls_the_levels_that_stood_out(n_first):
    X, y, _ = one_strong_level(50, 20, 0, slope=3)
    whole = make("HistGradientBoostingRegressor", 30, max_leaf_nodes=8).fit(X, y)
    warm = make("HistGradientBoostingRegressor", n_first, max_leaf_nodes=8, warm_start=True)
    warm.fit(X, y).set_params(max_iter=30).fit(X, y)
    np.testing.assert_array_equal(warm.predict(X), whole.predict(X))


@pytest.mark.parametrize(("n_levels", "n_rows"), [(16, 64), (17, 68)])
def test_boosting_leaves_the_noise_in_a_few_small_levels_alone(n_levels, n_rows):
    def importance(seed):
        rng = np.random.default_rng(seed)
        X = table(np.arange(n_rows) % n_levels, x=rng.normal(size=n_rows))
        model = make("HistGradientBoostingRegressor", 30).fit(X, X["x"] + rng.normal(size=n_rows))
        return model.feature_importances_[0]

    assert np.median([importance(seed) for seed in range(5)]) < 0.05
