"""Values that were no level at fit."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skensemble as sk
from skensemble._input.training import read_training
from skensemble.inspection import export_rules, shap_values

MODELS = {
    "tree": lambda **kw: sk.DecisionTreeRegressor(max_depth=2, **kw),
    "linear": lambda **kw: sk.LinearTreeRegressor(max_depth=2, **kw),
    "forest": lambda **kw: sk.RandomForestRegressor(8, max_depth=3, random_state=0, **kw),
    "bagging": lambda: sk.BaggingRegressor(n_estimators=8, random_state=0),
    "adaboost": lambda: sk.AdaBoostRegressor(n_estimators=5, random_state=0),
    "exact": lambda **kw: sk.GradientBoostingRegressor(n_estimators=8, learning_rate=0.5, **kw),
    "hist": lambda **kw: sk.HistGradientBoostingRegressor(max_iter=8, learning_rate=0.5, **kw),
}


def column(*values):
    return pd.DataFrame({"c": pd.Series(values, dtype=object)})


def tailed(rows_a_level, n_rare=40, gaps=True):
    """Common levels and gaps have the target 0, and rare levels 10."""
    common = ["a", "b", None if gaps else "c"] * 200
    rare = [f"rare {i} z" for i in range(n_rare)] * rows_a_level
    return column(*common, *rare), np.repeat([0.0, 10.0], [len(common), len(rare)])


@pytest.mark.parametrize("gaps", [True, False])
@pytest.mark.parametrize(("rows_a_level", "n_rare"), [(1, 60), (4, 12)])
@pytest.mark.parametrize("name", MODELS)
def test_an_unseen_level_goes_where_the_rare_ones_went(name, rows_a_level, n_rare, gaps):
    model = MODELS[name]().fit(*tailed(rows_a_level, n_rare, gaps))
    few = model.predict(column("never", None, "a"))
    assert_allclose(few, [10, 0, 0], atol=1.5)
    assert_allclose(model.predict(column(*["never", None, "a"] * 10))[:3], few)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(column("never", None, "a")), few)


@pytest.mark.parametrize(("rows_a_level", "n_rare"), [(20, 3), (1, 4)])
def test_without_enough_rare_levels_it_goes_with_the_missing_values(rows_a_level, n_rare):
    model = sk.DecisionTreeRegressor().fit(*tailed(rows_a_level, n_rare))
    assert model.predict(column("never")) == 0


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_it_follows_the_rare_levels_below_a_split_on_another_column(name):
    X, y = tailed(4, 12)
    X["x"] = np.arange(len(X)) // 12 % 2
    model = MODELS[name]().fit(X, 100 * X["x"] + y * (1 + X["x"]))
    assert_allclose(model.predict(column("never", "never").assign(x=[0, 1])), [10, 120], atol=3)


def test_a_multiway_tree_has_one_child_for_free_text():
    X, y = tailed(1, 60)
    model = sk.MultiwayTreeClassifier().fit(X, y)
    assert model.predict(column("never", None)).tolist() == [10, 0]
    assert "<unseen>" in sk.export_text(model)


@pytest.mark.parametrize(
    ("n_singles", "n_pairs", "is_pooled"),
    [(16, 0, False), (17, 0, True), (40, 19, True), (40, 20, False)],
)
def test_singles_are_pooled_if_they_are_many_and_outweigh_other_rare_levels(
    n_singles, n_pairs, is_pooled
):
    pairs = [f"pair {i} z" for i in range(n_pairs)]
    X = column(*["a"] * 50, *pairs * 2, *(f"one {i} z" for i in range(n_singles)))
    (levels,) = sk.DecisionTreeRegressor().fit(X, np.arange(len(X))).categories_
    assert set(levels) == ({"a", *pairs} if is_pooled else set(X["c"]))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("rows_a_level", "n_rare"), [(1, 40), (3, 10)])
def test_declared_numbers(container, rows_a_level, n_rare):
    codes = np.concatenate([np.zeros(300), np.arange(5, 5 + n_rare).repeat(rows_a_level)])
    model = sk.DecisionTreeRegressor(categorical_features=[0])
    model.fit(container(codes[:, None]), codes > 0)
    for n_repeats in (1, 10):
        later = container(np.tile([999, 0, np.nan], n_repeats)[:, None])
        assert model.predict(later)[:3].tolist() == [1, 0, 0]


@pytest.mark.parametrize("rows_a_level", [1, 4])
def test_the_tools_agree_with_predict(rows_a_level, tmp_path):
    X, y = tailed(rows_a_level, 40 if rows_a_level == 1 else 12)
    model, later = MODELS["tree"]().fit(X, y), column("never", None, "a")
    explained = shap_values(model, later)
    assert_allclose(explained.base_values + explained.values[:, 0], [10, 0, 0], atol=1e-9)
    assert "<unseen>" in sk.export_text(model)
    assert "<unseen>" in export_rules(model)
    sk.save(model, tmp_path / "model")
    assert sk.load(tmp_path / "model").predict(later).tolist() == [10, 0, 0]


@pytest.mark.filterwarnings("ignore:The model has category splits")
@pytest.mark.parametrize("rows_a_level", [1, 4])
@pytest.mark.parametrize("name", ["tree", "forest", "hist"])
def test_to_sklearn_keeps_the_way_of_unseen_levels(name, rows_a_level):
    from skensemble.tree._interop import stock_has_categories

    if name != "hist" and not stock_has_categories():
        pytest.skip("scikit-learn's trees have category splits from version 1.10")
    X, y = tailed(rows_a_level, 40 if rows_a_level == 1 else 12)
    X["d"] = np.arange(len(X)) % 20
    model = MODELS[name](categorical_features=["c", "d"]).fit(X, y + X["d"] % 2)
    later = column("never", np.nan, "a", "rare 1 z", "a").assign(d=[1, 2, 77, 3, np.nan])
    assert_allclose(sk.to_sklearn(model).predict(later), model.predict(later))


@pytest.mark.parametrize("name", ["forest", "exact", "hist"])
def test_the_levels_that_a_warm_start_adds_are_unseen_to_the_earlier_trees(name):
    X, y = tailed(1)
    model = MODELS[name](warm_start=True).fit(X, y)
    more = {"max_iter" if name == "hist" else "n_estimators": 9}
    model.set_params(**more).fit(pd.concat([X, column(*["p", "q"] * 5)]), np.append(y, [10] * 10))
    assert model.categories_[0].tolist() == ["a", "b", "p", "q"]
    assert_allclose(model.predict(column("p", "q", "never", None)), [10, 10, 10, 0], atol=0.5)


@pytest.mark.parametrize(
    "levels", [["a"], ["a", "b"], ["a", "b", None], list("abcdefghijklmnopqrst")]
)
def test_an_unseen_level_is_an_outlier(levels):
    rng = np.random.default_rng(0)
    X = column(*levels * 60, "rare").assign(x=lambda table: rng.normal(size=len(table)))
    model = sk.IsolationForest(n_estimators=20, random_state=0).fit(X)
    later = column("never", "rare", "a").assign(x=0.0)
    never, rare, usual = model.score_samples(later)
    assert never < min(rare, usual, -0.8)
    explained = shap_values(model, later)
    paths = explained.base_values + explained.values.sum(axis=1)
    assert_allclose(paths / paths[0], np.log2(-model.score_samples(later)) / np.log2(-never))


def test_a_new_identifier_is_no_outlier():
    X = column(*(f"id {i} z" for i in range(300))).assign(x=np.linspace(-1, 1, 300) ** 3)
    model = sk.IsolationForest(n_estimators=20, random_state=0).fit(X)
    assert model.predict(column("id new").assign(x=0.0)) == 1


@pytest.mark.parametrize("n_repeats", [1, 10])
def test_letter_case_is_ignored_where_that_is_unambiguous(n_repeats):
    X = column(*["Straße", "mb", "MB", None] * 20)
    model = sk.DecisionTreeRegressor().fit(X, [1, 2, 3, 4] * 20)
    later = column(*[" STRASSE ", "mb", "MB", "Mb"] * n_repeats)
    assert model.predict(later)[:4].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("values", [[0], [0.5, np.nan], [True], range(40)])
def test_numbers_in_place_of_text_are_refused(values):
    model = sk.DecisionTreeRegressor().fit(column("north", "south"), [1, 2])
    with pytest.raises(ValueError, match="'c' of X held text at fit, but now holds numbers"):
        model.predict(pd.DataFrame({"c": values}))


def test_numbers_pass_where_a_text_spelt_one():
    model = sk.DecisionTreeRegressor().fit(column("007", "x", "x"), [1, 2, 2])
    assert model.predict(pd.DataFrame({"c": [7, 8]})).tolist() == [1, 2]
    pooled = column("007", *(f"id {i} z" for i in range(30)), *[None] * 40)
    model.fit(pooled, pooled["c"].notna())
    assert model.predict(pd.DataFrame({"c": [8, np.nan]})).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("rows_a_level", "n_unseen", "n_known", "warns"),
    [(5, 20, 0, True), (5, 19, 0, False), (5, 90, 10, True), (5, 89, 11, False), (1, 99, 0, False)],
)
def test_a_batch_of_unseen_levels_warns(rows_a_level, n_unseen, n_known, warns):
    X = column(*[f"v {i} z" for i in range(30)] * rows_a_level)
    model = sk.DecisionTreeRegressor().fit(X, np.arange(len(X)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(column(*["new"] * n_unseen, *["v 1 z"] * n_known, *[None] * 50))
    assert ["Column 'c'" in str(each.message) for each in caught] == [True] * warns


@pytest.mark.parametrize("name", MODELS)
def test_categories(name):
    X = column(*"bab" * 10).assign(x=1.0)
    model = MODELS[name]()
    assert not hasattr(model, "categories_")
    levels, numeric = model.fit(X, np.arange(30)).categories_
    assert (levels.tolist(), numeric) == (["a", "b"], None)
    assert model.fit(X[["x"]], np.arange(30)).categories_ is None


def test_a_schema_without_counts_reads_all_other_values_as_missing():
    model = sk.DecisionTreeRegressor()
    schema, _ = read_training(model, tailed(4, 12)[0])
    earlier = replace(schema, counts=None, codes_unseen=None, refuses_numbers=None)
    for later in (column("A", "never"), column(*["A"] * 30), column(1, 2)):
        assert np.isnan(earlier.read(model, later)).all()


def test_dask_counts_the_levels_of_all_partitions():
    dd = pytest.importorskip("dask.dataframe")
    from dask import config

    from skensemble.dask import fit_forest

    X, y = tailed(1, 60)
    order = np.random.default_rng(0).permutation(len(X))
    table = X.assign(y=y).iloc[order].reset_index(drop=True)
    table.loc[[0, len(table) - 1], "c"] = "twice"
    parts = dd.from_pandas(table, npartitions=6)
    with config.set(scheduler="synchronous"):
        model = fit_forest(MODELS["forest"](), parts[["c"]], parts["y"])
    assert model.categories_[0].tolist() == ["a", "b", "twice"]
    assert_allclose(model.predict(column("never", None)), [10, 0], atol=0.5)
