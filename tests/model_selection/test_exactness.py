"""The searches give what scikit-learn's give over the same estimators, to the last bit."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

import skensemble
from skensemble._engine import Rules
from skensemble._engine.core.tree import FIELDS
from skensemble._engine.depthwise.guide import Guide
from tests import catalog
from tests.model_selection.cases import VALUES, assert_same_search, table

SEEDS = range(int(os.environ.get("SEARCH_SEEDS", 2)))
LIMITS = ["max_depth", "min_samples_split", "min_impurity_decrease", "max_leaf_nodes", "ccp_alpha"]
REGROWN = [
    "DecisionTreeClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "BaggingRegressor",
]
CRITERIA = {True: ["gini", "entropy"], False: ["squared_error", "absolute_error"]}
METRICS = {
    True: [None, "accuracy", "neg_log_loss", "f1_macro"],
    False: [None, *(f"neg_{each}_error" for each in ("mean_squared", "root_mean_squared"))],
}


def pick(rng, values):
    return values[rng.integers(len(values))]


def weights(rng, n_rows):
    return pick(rng, [None, rng.integers(0, 3, n_rows), rng.uniform(0.2, 3, n_rows)])


def random_estimator(rng, name):
    """An estimator with random settings, and the values that each of its parameters may take."""
    estimator = catalog.make(name, random_state=int(rng.integers(99)))
    classifies = is_classifier(estimator)
    if name.startswith(("Bagging", "AdaBoost")):
        tree = "DecisionTreeClassifier" if classifies else "DecisionTreeRegressor"
        estimator.set_params(estimator=getattr(skensemble, tree)(max_depth=4))
    options = dict(VALUES)
    if "Boosting" not in name and "Multiway" not in name:
        options["criterion"] = CRITERIA[classifies]
    if "Hist" in name:
        estimator.set_params(early_stopping=pick(rng, [False, True]), n_iter_no_change=2)
    elif "Boosting" in name:
        estimator.set_params(n_iter_no_change=pick(rng, [None, 2]))
    if "Boosting" in name:
        stops = estimator.get_params().get("early_stopping", estimator.n_iter_no_change)
        estimator.set_params(keep_best=bool(stops and rng.integers(2)))
    space = {
        name: options[short]
        for name in estimator.get_params()
        if (short := name.split("__")[-1]) in options
    }
    if "max_iter" in space:
        del space["max_bins" if rng.integers(2) else "subsample"]
    settings = {name: pick(rng, values) for name, values in space.items() if rng.random() < 0.3}
    return estimator.set_params(**settings), space


@pytest.mark.parametrize("seed", SEEDS)
@catalog.each(catalog.SUPERVISED)
def test_any_search_has_the_results_of_scikit_learns(name, seed, fits):
    rng = np.random.default_rng([seed, catalog.SUPERVISED.index(name)])
    estimator, space = random_estimator(rng, name)
    classifies, prefix = is_classifier(estimator), ""
    X, y = table(rng, classifies)
    if rng.random() < 0.25 and "categorical" not in repr(estimator):
        space = {name: values for name, values in space.items() if "categorical" not in name}
        estimator, prefix = Pipeline([("scale", MaxAbsScaler()), ("m", estimator)]), "m__"
        X = sparse.csr_array(X) if rng.integers(2) and "Tree" not in name else X
    cutting = [
        each for each in space if each.split("__")[-1] in (*LIMITS, "n_estimators", "max_iter")
    ]
    varied = [*rng.permutation(cutting)[:3].tolist(), pick(rng, list(space))]
    grid = {prefix + each: space[each] for each in varied}
    weight = weights(rng, len(y))
    search = assert_same_search(
        estimator,
        grid,
        X,
        y,
        fit={} if weight is None else {f"{prefix}sample_weight": weight},
        kind="RandomizedSearchCV",
        n_iter=8,
        random_state=seed,
        scoring=pick(rng, METRICS[classifies]),
        return_train_score=bool(rng.integers(2)),
    )
    assert "plain" not in fits or np.isnan(search.cv_results_["mean_test_score"]).any()


@pytest.mark.parametrize("seed", SEEDS)
@catalog.each(["DecisionTreeRegressor", "RandomForestClassifier", "ExtraTreesRegressor"])
def test_a_cut_model_is_the_one_that_the_limits_grow(name, seed):
    rng = np.random.default_rng(seed)
    estimator = catalog.make(name, 3, categorical_features=[3])
    X, y = table(rng, is_classifier(estimator), 200)
    if "Regressor" in name and rng.integers(2):
        estimator.set_params(monotonic_cst=[1, 0, 0, 0])
    estimator.set_params(criterion=pick(rng, CRITERIA[is_classifier(estimator)]))
    weight = weights(rng, len(y))
    whole = estimator.fit(X, y, weight).model_
    for _ in range(6):
        limits = {each: pick(rng, VALUES[each][:3]) for each in LIMITS if rng.random() < 0.4}
        grown = clone(estimator).set_params(**limits).fit(X, y, weight).model_
        for cut, expected in zip(whole.cut(Rules(**limits)).trees, grown.trees, strict=True):
            for field in FIELDS:
                assert_array_equal(getattr(cut, field), getattr(expected, field), f"{limits}")


@pytest.mark.parametrize("unit", [1e-200, 1e-20, 1e20, 1e200, 1e307])
def test_the_unit_of_the_target_does_not_matter(unit):
    X, y = table(np.random.default_rng(0), False)
    grid = {"max_leaf_nodes": [3, 8, None], "n_estimators": [2, 9]}
    forest, y = catalog.make("RandomForestRegressor"), (y / 10 + 5) * unit
    assert_same_search(forest, grid, X, y, scoring=lambda m, X, y: np.sum(m.predict(X) / unit))


def test_each_alpha_of_the_pruning_path_prunes_as_a_fit_does(fits):
    rng = np.random.default_rng(1)
    (X, y), weight = table(rng, True), rng.uniform(1, 2, 90)
    tree, rows = skensemble.DecisionTreeClassifier(random_state=0), np.arange(90)
    grid = {"ccp_alpha": tree.cost_complexity_pruning_path(X, y, weight).ccp_alphas}
    options = {"cv": [(rows, rows)], "scoring": "neg_log_loss"}
    assert_same_search(tree, grid, X, y, {"sample_weight": weight}, **options)
    assert fits == ["shared"]


@pytest.mark.parametrize("seed", SEEDS)
@catalog.each(REGROWN)
def test_trees_regrown_under_a_larger_leaf_are_those_of_a_fit(name, seed, monkeypatch, fits):
    rng = np.random.default_rng(seed)
    estimator = random_estimator(rng, name)[0]
    prefix = "estimator__" * name.startswith("Bagging")
    estimator.set_params(**{f"{prefix}categorical_features": "from_dtype"})
    X, y = table(rng, is_classifier(estimator), 150)
    X = sparse.csr_array(np.maximum(X, 0)) if rng.random() < 0.3 else X
    grid = {f"{prefix}min_samples_leaf": [5, 1, 0.03, 2], f"{prefix}max_features": [2, 4]}
    followed, leads = [], Guide._leads
    monkeypatch.setattr(Guide, "_leads", lambda *two: followed.append(leads(*two)) or followed[-1])

    def thresholds(model, X, y):
        trees = model.model_.trees
        return sum(
            tree.threshold[tree.step > 0].clip(-9, 99).sum() + tree.value.sum() for tree in trees
        )

    weight = weights(rng, len(y))
    fit = {} if weight is None else {"sample_weight": weight}
    assert_same_search(estimator, grid, X, y, fit, scoring=thresholds, refit=False)
    assert any(followed)
    assert "plain" not in fits


@pytest.mark.parametrize("seed", SEEDS)
@catalog.each(["HistGradientBoostingClassifier", "GradientBoostingRegressor"])
def test_boosters_with_offsets_groups_and_several_outputs(name, seed, fits):
    rng = np.random.default_rng(seed)
    estimator, space = random_estimator(rng, name)
    X, y = table(rng, False)
    if is_classifier(estimator):
        y = np.c_[y > 0, y > 1].astype(int) if seed % 2 else y > 0.5
    count = "max_iter" if "max_iter" in space else "n_estimators"
    grid, data = {count: [1, 4, 9], "learning_rate": [0.1, 0.5]}, {"groups": np.arange(90) // 3}
    with config_context(enable_metadata_routing=True):
        estimator.set_fit_request(groups=True, offset=True).set_score_request(offset=True)
        data["offset"] = rng.normal(size=y.shape)
        search = assert_same_search(estimator, grid, X, y, data, refit=False, error_score="raise")
    assert np.isfinite(search.best_score_)
    assert "plain" not in fits


def test_a_list_of_quantiles(fits):
    X, y = table(np.random.default_rng(0), False)
    booster = catalog.make("HistGradientBoostingRegressor", loss="quantile", quantile=[0.2, 0.8])
    assert_same_search(
        booster, {"max_iter": [1, 5]}, X, y, scoring=lambda m, X, y: m.predict(X).sum()
    )
    assert fits == ["shared"] * 2


@catalog.each(["RandomForestRegressor", "BaggingRegressor"])
def test_bags_of_whole_groups(name, fits):
    rng = np.random.default_rng(0)
    (X, y), (estimator, space) = table(rng, False), random_estimator(rng, name)
    grid = {each: space[each] for each in space if each.endswith(("_split", "n_estimators"))}
    data = {"groups": np.arange(90) // 3, "sample_weight": rng.integers(0, 3, 90)}
    with config_context(enable_metadata_routing=True):
        estimator.set_fit_request(groups=True, sample_weight=True).set_score_request(
            sample_weight=True
        )
        assert_same_search(estimator.set_params(bootstrap=True), grid, X, y, data)
    assert "plain" not in fits
