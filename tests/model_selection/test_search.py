"""All that scikit-learn's searches take, and how few fits it costs here."""

import pickle
import sys
from unittest.mock import Mock

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn import model_selection
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import skensemble
from skensemble._engine.histogram import bins
from skensemble._estimator import base
from skensemble.ensemble._bagged import growing
from skensemble.model_selection import GridSearchCV, validation_curve
from skensemble.model_selection._plan import plan
from tests import catalog
from tests.memory import peak_mb
from tests.model_selection.cases import assert_same_search

X, y = catalog.problem("RandomForestRegressor")
FOREST = catalog.make("RandomForestRegressor")
GRID = {"n_estimators": [2, 5], "max_depth": [2, None]}


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("DecisionTreeRegressor", {"ccp_alpha": [0.0, 0.1], "max_leaf_nodes": [4, 9]}),
        ("ExtraTreesRegressor", GRID | {"min_impurity_decrease": [0.0, 0.1]}),
        ("BaggingRegressor", {"n_estimators": [2, 5]}),
        ("AdaBoostRegressor", {"n_estimators": np.arange(1, 4)}),
        ("GradientBoostingRegressor", {"n_estimators": [2, 5]}),
        ("HistGradientBoostingRegressor", {"max_iter": [2, 5]}),
    ],
)
def test_a_grid_of_cuts_takes_one_fit_in_each_fold(name, grid, fits):
    assert_same_search(catalog.make(name), grid, X, y, scoring="neg_mean_absolute_error")
    assert fits == ["shared"] * 2


def test_subclasses_and_other_libraries_are_simply_fitted(fits):
    class Deeper(skensemble.DecisionTreeRegressor):
        def predict(self, X, check_input=True):
            return super().predict(X) * self.get_depth()

    assert_same_search(Deeper(random_state=0), {"max_depth": [1, 3]}, X, y)
    assert_same_search(Ridge(), {"max_iter": [1, 3]}, X, y)
    assert fits == ["plain"] * 8


@pytest.mark.parametrize("refit", ["r2", False, lambda results: 1])
def test_several_metrics(refit):
    metrics = ["r2", "neg_median_absolute_error"]
    assert_same_search(FOREST, GRID, X, y, scoring=metrics, refit=refit, return_train_score=True)


@catalog.each(["RandomForestRegressor", "BaggingRegressor", "AdaBoostRegressor"])
def test_a_scorer_may_look_at_the_model(name, fits):
    def scorer(model, X, y):
        last = pickle.loads(pickle.dumps(model)).estimators_[-1]
        seen = {"leaves": last.get_n_leaves(), "depth": last.max_depth or 0, "trees": len(model)}
        return seen | {"other rows": model.predict(X[:3] + 1).sum()}

    model, grid = catalog.make(name), GRID
    if "estimator" in model.get_params():
        model.set_params(estimator=skensemble.DecisionTreeRegressor())
        grid = {"n_estimators": [2, 5], "estimator__max_depth": [2, 4]}
    assert_same_search(model, grid, X, y, scoring=scorer, refit=False)
    assert "plain" not in fits


def test_a_scorer_may_look_at_the_record_of_a_fit():
    forest = catalog.make("RandomForestRegressor", oob_score=True)
    assert_same_search(forest, GRID, X, y, scoring=lambda model, X, y: model.oob_score_)


def test_a_model_is_cut_only_for_a_scorer_that_asks(monkeypatch, fits):
    monkeypatch.delattr("skensemble._engine.TreeEnsemble.cut")
    assert_same_search(FOREST, GRID, X, y, scoring=lambda model, X, y: model.score(X, y))
    assert fits == ["shared"] * 2


def test_a_bad_value_fails_alone():
    grid = {"min_samples_split": [1, 2, 9], "max_features": ["auto", 2]}
    assert_same_search(FOREST, grid, X, y, error_score=-7)
    with pytest.warns(FitFailedWarning, match="8 fits failed out of a total of 12"):
        GridSearchCV(FOREST, grid, cv=2, error_score=0).fit(X, y)
    with pytest.raises(ValueError, match="'max_features' parameter"):
        GridSearchCV(FOREST, grid, error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match="Invalid parameter 'max_iter'"):
        GridSearchCV(FOREST, {"max_iter": [1, 2]}).fit(X, y)


@pytest.mark.parametrize("target", [np.ones(80), y.astype(np.float32), np.c_[y, -y], list(y)])
def test_unusual_targets_are_scored_as_scikit_learn_does(target):
    assert_same_search(FOREST, GRID, X, target)


def test_groups_and_routed_metadata(fits):
    data = {"groups": np.arange(80) % 5, "sample_weight": 1.0 + np.arange(80) % 3}
    assert_same_search(FOREST, GRID, X, y, data, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        forest = sklearn.clone(FOREST).set_fit_request(sample_weight=True)
        scorer = make_scorer(r2_score).set_score_request(sample_weight="worth")
        data["worth"] = np.arange(80.0)
        assert_same_search(forest, GRID, X, y, data, cv=GroupKFold(2), scoring=scorer)
    assert "plain" not in fits


def test_earlier_steps_are_fitted_once_for_each_of_their_settings(monkeypatch):
    # These steps overwrite their input.
    steps = [("scale", StandardScaler(copy=False)), ("pca", PCA(copy=False)), ("m", FOREST)]
    grid = {"pca__n_components": [1, 2], "m__max_depth": [2, 4], "m__min_samples_leaf": [1, 3]}
    others = {"scale": ["passthrough", StandardScaler()], "m": [Ridge(), FOREST]}
    assert_same_search(Pipeline(steps), [grid, others], X.copy(), y, refit=False)
    calls = []
    for kind, name in [(StandardScaler, "fit"), (PCA, "fit_transform"), (PCA, "transform")]:

        def counted(*args, name=name, method=getattr(kind, name)):  # noqa: B008
            calls.append(name)
            return method(*args)

        monkeypatch.setattr(kind, name, counted)
    GridSearchCV(Pipeline(steps), grid, cv=2, refit=False, scoring=["r2"]).fit(X, y)
    assert calls == ["fit", *["fit_transform", "transform"] * 2] * 2


def test_the_fits_of_a_fold_read_and_encode_the_rows_once(monkeypatch):
    calls = []
    for module, name in [(base, "read_training"), (growing, "encode"), (bins, "_bin_columns")]:
        spy = Mock(side_effect=getattr(module, name))
        monkeypatch.setattr(module, name, spy)
        calls.append(spy)
    for model in (FOREST, catalog.make("HistGradientBoostingRegressor")):
        GridSearchCV(model, {"max_features": [0.4, 0.7, 1.0]}, cv=2, refit=False).fit(X, y)
    assert [spy.call_count for spy in calls] == [4, 2, 2]


def test_callbacks_follow_every_fit(fits):
    monitor = pytest.importorskip("sklearn.callback").ScoringMonitor(scoring_train="r2")
    search = GridSearchCV(FOREST, GRID, cv=2).set_callbacks(monitor).fit(X, y)
    assert not fits
    assert search.best_score_ == GridSearchCV(FOREST, GRID, cv=2).fit(X, y).best_score_


def test_a_frame_with_text():
    frame = pytest.importorskip("pandas").DataFrame({"x": X[:, 0], "t": list("abcdefgh" * 10)})
    labels = frame["x"].gt(X[:, 1]).map({True: "yes", False: "no"})
    forest = catalog.make("RandomForestClassifier")
    search = assert_same_search(forest, GRID | {"max_features": [1, 2]}, frame, labels)
    assert search.feature_names_in_.tolist() == ["x", "t"]


def test_nested_cross_validation_on_threads():
    with joblib.parallel_config("threading"):
        ours, theirs = (
            cross_val_score(module.GridSearchCV(FOREST, GRID, cv=2, n_jobs=2), X, y, cv=2)
            for module in (skensemble, model_selection)
        )
    assert_array_equal(ours, theirs)


def test_without_a_seed_the_candidates_of_a_fold_share_one():
    forest = skensemble.RandomForestRegressor(3)
    results = GridSearchCV(forest, {"verbose": [0, False]}, cv=2).fit(X, y).cv_results_
    assert results["rank_test_score"].tolist() == [1, 1]


def test_validation_curve(fits):
    options = {"param_name": "max_depth", "param_range": np.arange(1, 5), "cv": GroupKFold(2)}
    options |= {"groups": np.arange(80) % 4, "params": {"sample_weight": np.arange(80) % 3}}
    expected = model_selection.validation_curve(FOREST, X, y, **options)
    assert_array_equal(validation_curve(FOREST, X, y, **options), expected)
    assert fits == ["shared"] * 2


def test_verbose_shows_the_time_left_and_the_best_score(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    search = GridSearchCV(FOREST, GRID, cv=2, verbose=1).fit(X, y)
    first, last = capsys.readouterr().out.splitlines()
    assert first.startswith("GridSearchCV: score 4/8")
    assert last.endswith(f"left, best={search.best_score_:.5g}")


@pytest.mark.parametrize("small", [{"max_depth": 2}, {"ccp_alpha": 0.1}, {"max_leaf_nodes": 4}])
def test_many_small_trees_and_few_large_ones_share_no_fit(small):
    candidates = [{"n_estimators": 500} | small, {"n_estimators": 10}]
    assert len(plan(FOREST, candidates, 5000, may_cut=True)) == 2


def test_memory_stays_within_twice_that_of_the_largest_fit():
    X, y = catalog.problem("RandomForestClassifier", n_rows=4000)
    forest = catalog.make("RandomForestClassifier", 10)
    grid = {"max_depth": range(1, 30), "min_samples_split": [2, 9], "n_estimators": [5, 10]}
    search = GridSearchCV(forest, grid, return_train_score=True, cv=2)
    assert peak_mb(lambda: search.fit(X, y)) < 2 * peak_mb(lambda: forest.fit(X, y))


@pytest.mark.parametrize("in_pandas", [False, True])
def test_text_in_arrow_views_is_searched_as_plain_text(in_pandas):
    def scores(layout):
        text = pa.array(np.where(y > np.median(y), "high", "low").tolist(), layout)
        table = pa.table({"text": text, "x": X[:, 0]})
        table = table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table
        # The second kind of candidate shares nothing, and is fitted by scikit-learn's code.
        grid = [GRID, {"max_features": [1]}]
        search = GridSearchCV(FOREST, grid, cv=2, error_score="raise").fit(table, y)
        curve = validation_curve(FOREST, table, y, param_name="max_features", param_range=[1, 2])
        return np.append(search.cv_results_["mean_test_score"], curve)

    assert_array_equal(scores(pa.string_view()), scores(pa.string()))
