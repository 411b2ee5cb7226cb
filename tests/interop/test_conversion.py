"""to_sklearn and from_sklearn give the same predictions, or refuse with the reason."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree._tree import Tree as StockTree

import skensemble
from skensemble import from_sklearn, to_sklearn
from skensemble._compat import stock_class
from skensemble.interop._nodes import float32_boundary
from skensemble.losses import Loss
from skensemble.tree._interop import stock_has_categories
from tests.interop.tables import (
    NAMES,
    assert_same_answers,
    fitted,
    frame,
    names_of,
    numbers,
    ours,
    stock,
)

X, Y = numbers()
NEW = numbers(1000, seed=1)[0]
WITH_CATEGORIES = names_of("HistGradientBoosting") + (
    names_of("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees") * stock_has_categories()
)
SETTINGS = [
    ("DecisionTreeRegressor", {"max_leaf_nodes": 12}),
    ("DecisionTreeRegressor", {"max_leaf_nodes": 30, "ccp_alpha": 0.02}),
    ("DecisionTreeRegressor", {"min_samples_split": 1000}),
    ("DecisionTreeRegressor", {"criterion": "absolute_error"}),
    ("RandomForestRegressor", {"monotonic_cst": [-1, 1, 0, 0]}),
    ("RandomForestClassifier", {"monotonic_cst": [-1, 1, 0, 0], "min_samples_leaf": 3}),
    ("RandomForestClassifier", {"class_weight": "balanced_subsample"}),
    ("BaggingClassifier", {"bootstrap_features": True, "max_features": 1.0}),
    ("IsolationForest", {"max_features": 2, "contamination": 0.1, "bootstrap": True}),
    ("AdaBoostClassifier", {}),
    ("GradientBoostingClassifier", {"loss": "exponential"}),
    ("GradientBoostingClassifier", {"init": "zero", "subsample": 0.5}),
    ("GradientBoostingRegressor", {"loss": "quantile", "alpha": 0.2}),
    ("GradientBoostingRegressor", {"loss": "huber", "n_iter_no_change": 1, "tol": 10.0}),
    ("HistGradientBoostingClassifier", {"class_weight": "balanced", "early_stopping": True}),
    ("HistGradientBoostingRegressor", {"loss": "gamma"}),
    ("HistGradientBoostingRegressor", {"loss": "quantile", "quantile": 0.8}),
    ("HistGradientBoostingRegressor", {"monotonic_cst": [-1, 1, 0, 0]}),
]


def converted_with_categories(model):
    with pytest.warns(UserWarning, match="category splits"):
        return to_sklearn(model)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_to_sklearn(name):
    model = fitted(ours(name), X, Y)
    converted = to_sklearn(model)
    assert type(converted) is stock_class(name)
    assert b"skensemble" not in pickle.dumps(converted)
    for rows in (X, NEW, NEW.astype(np.float32)):
        assert_same_answers(converted, model, rows)
    if hasattr(converted, "feature_importances_"):
        assert_allclose(converted.feature_importances_, model.feature_importances_, atol=1e-12)
    if hasattr(converted, "apply"):
        assert_array_equal(converted.apply(NEW), model.apply(NEW))
    assert_same_answers(from_sklearn(converted), model, NEW)
    assert fitted(clone(converted), X, Y).predict(NEW).shape == (len(NEW),)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_from_sklearn(name):
    source = fitted(stock(name), X, Y)
    model = pickle.loads(pickle.dumps(from_sklearn(source)))
    assert type(model) is getattr(skensemble, name)
    assert b"sklearn.tree" not in pickle.dumps(model)
    for rows in (X, NEW, NEW.astype(np.float32)):
        assert_same_answers(source, model, rows)
    if hasattr(source, "feature_importances_"):
        assert_allclose(model.feature_importances_, source.feature_importances_, atol=1e-12)
    if hasattr(source, "apply"):
        assert_array_equal(model.apply(NEW), source.apply(NEW))
    assert_same_answers(source, to_sklearn(model), NEW)
    assert_same_answers(fitted(model, X, -Y), fitted(ours(name), X, -Y), NEW)


@pytest.mark.parametrize(("name", "params"), SETTINGS)
def test_settings_in_both_directions(name, params):
    weight = np.arange(len(Y)) % 3 + 0.5
    model = fitted(ours(name, **params), X, Y + 10, n_classes=2, sample_weight=weight)
    assert_same_answers(to_sklearn(model), model, NEW)
    source = fitted(stock(name, **params), X, Y + 10, n_classes=2, sample_weight=weight)
    assert_same_answers(source, from_sklearn(source), NEW)
    if hasattr(source, "apply"):
        assert_array_equal(from_sklearn(source).apply(NEW), source.apply(NEW))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("RandomForestClassifier", {"voting": "hard", "max_depth": 2, "n_estimators": 5}),
        (
            "BaggingClassifier",
            {"voting": "hard", "estimator": ours("ExtraTreeClassifier", max_depth=2)},
        ),
        ("DecisionTreeClassifier", {"criterion": "gain_ratio"}),
        ("HistGradientBoostingRegressor", {"loss": "huber"}),
        ("HistGradientBoostingRegressor", {"loss": "tweedie", "subsample": 0.5}),
    ],
)
def test_our_own_settings_keep_their_predictions(name, params):
    model = fitted(ours(name, **params), X, Y + 10)
    assert_same_answers(to_sklearn(model), model, NEW)


@pytest.mark.parametrize("name", names_of("DecisionTree", "RandomForest", "HistGradientBoosting"))
def test_missing_values(name):
    train, new = numbers(gaps=True), numbers(500, seed=1, gaps=True)[0]
    new[::7, 2] = np.nan
    model, source = fitted(ours(name), *train), fitted(stock(name), *train)
    assert_same_answers(to_sklearn(model), model, new)
    assert_same_answers(source, from_sklearn(source), new)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestClassifier"])
def test_outputs_with_different_numbers_of_classes(name):
    y = np.column_stack([Y > 1, np.digitize(Y, [0, 1, 2])])
    model, source = ours(name, max_depth=3).fit(X, y), stock(name, max_depth=3).fit(X, y)
    for first, second in (to_sklearn(model), model), (source, from_sklearn(source)):
        assert_array_equal(first.predict(NEW), second.predict(NEW))
        assert_allclose(np.hstack(first.predict_proba(NEW)), np.hstack(second.predict_proba(NEW)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_column_names(name):
    table = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    model, source = fitted(ours(name), table, Y), fitted(stock(name), table, Y)
    for first, second in (to_sklearn(model), model), (from_sklearn(source), source):
        assert_same_answers(second, first, table)
        with pytest.raises(ValueError, match="feature names"):
            first.predict(table[list("bacd")])


def test_sparse_input():
    rows = sparse.csr_array(np.where(X > 0.1, X, 0))
    model = fitted(ours("RandomForestRegressor"), rows, Y)
    assert_same_answers(to_sklearn(model), model, rows)


@pytest.mark.parametrize("name", names_of("GradientBoosting"))
def test_the_init_estimator_is_converted_too(name):
    tree = name.replace("GradientBoosting", "DecisionTree")
    model = fitted(ours(name, init=ours(tree, min_samples_leaf=60)), X, Y, n_classes=2)
    converted = to_sklearn(model)
    assert b"skensemble" not in pickle.dumps(converted)
    assert_same_answers(converted, model, NEW)
    assert_same_answers(converted, from_sklearn(converted), NEW)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WITH_CATEGORIES)
def test_categories(name):
    train, new = frame(400), frame(400, seed=1, n_levels=45)[0]
    model = fitted(ours(name), *train)
    assert_same_answers(converted_with_categories(model), model, new)
    with warnings.catch_warnings(action="ignore"):  # Its forests warn about their own arrays.
        source = fitted(stock(name, categorical_features="from_dtype"), *train, n_classes=2)
    assert_same_answers(source, from_sklearn(source), new)
    assert_same_answers(source, converted_with_categories(from_sklearn(source)), new)


def test_levels_that_a_warm_start_appended():
    levels = np.array([[7.0], [9.0], [1.0], [8.0]]).repeat(20, axis=0)
    y = np.array([0.0, 1.0, 5.0, 2.0]).repeat(20)
    model = ours("HistGradientBoostingRegressor", categorical_features=[0], warm_start=True)
    model.fit(levels[:40], y[:40]).set_params(max_iter=8).fit(levels, y)
    assert_same_answers(converted_with_categories(model), model, np.arange(11.0)[:, None])


@pytest.mark.parametrize(
    "name", ["RandomForestRegressor", "BaggingRegressor", "GradientBoostingRegressor"]
)
def test_a_converted_model_can_be_warm_started(name):
    source = stock(name).fit(X, Y)
    model = from_sklearn(source).set_params(warm_start=True, n_estimators=7).fit(X, Y)
    assert len(model.estimators_) == 7
    first, kept = np.ravel(source.estimators_)[0], np.ravel(model.estimators_)[0]
    assert_array_equal(first.tree_.value, kept.tree_.value)
    assert model.score(X, Y) > 0.9 * source.score(X, Y)


def test_a_converted_histogram_model_has_the_stock_gains():
    source = stock("HistGradientBoostingRegressor").fit(X, Y)
    nodes = np.concatenate([predictors[0].nodes for predictors in source._predictors])
    splits = nodes[nodes["is_leaf"] == 0]
    gains = np.bincount(splits["feature_idx"], splits["gain"], 4)
    assert_allclose(from_sklearn(source).feature_importances_, gains / gains.sum())


def test_a_conversion_shares_nothing():
    model = fitted(ours("AdaBoostClassifier"), X, Y)
    before, converted = model.predict_proba(NEW), to_sklearn(model)
    converted.estimator_weights_[0] = 0
    converted.estimators_[1].tree_.value[:] = 0
    assert_array_equal(model.predict_proba(NEW), before)


def test_the_boundary_is_the_last_number_that_rounds_to_the_left():
    rng = np.random.default_rng(0)
    threshold = rng.normal(size=3000) * 10.0 ** rng.integers(-48, 37, 3000)
    threshold = np.concatenate([threshold, threshold.astype(np.float32), [0.0, 0.5, -1.0, 2.0**24]])
    boundary = float32_boundary(threshold)
    assert (boundary.astype(np.float32) <= threshold).all()
    assert (np.nextafter(boundary, np.inf).astype(np.float32) > threshold).all()
    assert float32_boundary(np.array([np.inf])) == np.inf


def test_from_sklearn_reproduces_the_rounding_of_timestamps():
    seconds = 1.7e9 + np.arange(2000.0)[:, None]
    source = stock("DecisionTreeRegressor").fit(seconds, np.sin(seconds[:, 0] / 50))
    model = from_sklearn(source)
    assert_same_answers(source, model, seconds)
    assert_same_answers(source, to_sklearn(model), seconds)


FINE_COLUMNS = {
    "timestamps": 1.7e9 + 10.0 * np.arange(200),
    "ids": 10**8 + np.arange(200),
    "tiny": 1e-50 * np.arange(200),
    "huge": 1e40 * np.arange(200),
}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("column", FINE_COLUMNS)
def test_columns_that_float32_blurs_are_refused_only_if_used(column, container):
    rows = np.column_stack([X[:, 0], FINE_COLUMNS[column]])
    model = ours("RandomForestRegressor", max_depth=1)
    with pytest.raises(ValueError, match="column 1.*float32"):
        to_sklearn(model.fit(container(rows), np.arange(200)))
    model.fit(container(rows), X[:, 0])
    assert to_sklearn(model).n_features_in_ == 2


def with_frequent_codes(codes, share, n_rows):
    """A column of many ordinary values and a few codes, which between them hold `share` of it."""
    column = np.random.default_rng(0).normal(size=n_rows)
    n_coded = int(share * n_rows)
    column[:n_coded] = np.resize(codes, n_coded)
    return column[:, None]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("share", "n_rows"), [(0.3, 100), (0.02, 10_000)])
@pytest.mark.parametrize("codes", [[3e7, 3e7 + 1], [3e7] + [3e7 + 1] * 500, [5.1, 5.1 + 1e-9]])
def test_frequent_values_that_collide_are_refused_if_parted(codes, share, n_rows, container):
    rows = with_frequent_codes(codes, share, n_rows)
    model = ours("DecisionTreeRegressor", max_depth=3).fit(container(rows), rows[:, 0] == codes[1])
    assert not isinstance(model.tree_, StockTree)
    with pytest.raises(ValueError, match="column 0.*float32"):
        to_sklearn(pickle.loads(pickle.dumps(model)))
    model.fit(container(rows), rows[:, 0] > 1)
    assert isinstance(model.tree_, StockTree)
    assert_same_answers(to_sklearn(model), model, rows)


@pytest.mark.parametrize(("n_coded", "is_refused"), [(6, False), (16, True)])
def test_a_handful_of_colliding_rows_is_no_obstacle(n_coded, is_refused):
    rows = with_frequent_codes([3e7, 3e7 + 1], n_coded / 2048, 2048)
    model = ours("DecisionTreeRegressor").fit(rows, rows[:, 0] > 3e7)
    assert isinstance(model.tree_, StockTree) != is_refused


@pytest.mark.parametrize(
    "name", ["ExtraTreesRegressor", "BaggingRegressor", "GradientBoostingRegressor"]
)
def test_frequent_values_that_collide_are_remembered_by_a_warm_start(name):
    rows = np.column_stack([X[:, :3], with_frequent_codes([3e7, 3e7 + 1], 0.3, len(X))])
    model = ours(name, n_estimators=3, warm_start=True).fit(rows, 1.0 * (rows[:, 3] > 3e7))
    model.set_params(n_estimators=4).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="column 3.*float32"):
        to_sklearn(model)


def test_a_blurred_column_is_found_through_the_features_of_a_member():
    rows = np.column_stack([X, FINE_COLUMNS["ids"]])
    with pytest.raises(ValueError, match="column 4.*float32"):
        to_sklearn(ours("BaggingRegressor", n_estimators=10).fit(rows, np.arange(200)))


def test_histogram_boosting_needs_no_float32():
    rows = FINE_COLUMNS["timestamps"][:, None]
    model = ours("HistGradientBoostingRegressor").fit(rows, Y)
    assert_same_answers(to_sklearn(model), model, rows)


def test_ordinary_float64_converts_however_many_rows_it_has():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.random(300_000), rng.normal(37, 0.5, 300_000)])
    model = ours("DecisionTreeRegressor", max_depth=3).fit(rows, rows.sum(axis=1))
    assert np.mean(to_sklearn(model).predict(rows) != model.predict(rows)) < 1e-4


class Squares(Loss):
    def value(self, y, raw):
        return (raw - y) ** 2 / 2

    def derivatives(self, y, raw):
        return raw - y, None


@pytest.mark.parametrize(
    ("name", "params", "reason"),
    [
        ("AdaBoostRegressor", {"aggregation": "mean"}, "median"),
        ("AdaBoostClassifier", {"estimator": LogisticRegression()}, "LogisticRegression"),
        ("BaggingRegressor", {"estimator": LinearRegression()}, "LinearRegression"),
        ("GradientBoostingRegressor", {"categorical_features": [0]}, "column 0 is categorical"),
        ("IsolationForest", {"categorical_features": [0]}, "column 0 is categorical"),
        ("HistGradientBoostingRegressor", {"loss": Squares()}, "Squares"),
    ],
)
def test_refusals(name, params, reason):
    with pytest.raises(ValueError, match=reason):
        to_sklearn(fitted(ours(name, **params), X.round(), Y))


@pytest.mark.parametrize("name", names_of("AdaBoost", "GradientBoosting"))
def test_gaps_are_refused_where_scikit_learn_takes_none(name):
    with pytest.raises(ValueError, match="missing values"):
        to_sklearn(fitted(ours(name), *numbers(gaps=True)))


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "HistGradientBoostingRegressor"])
def test_dates_and_wide_categories_are_refused(name):
    pd = pytest.importorskip("pandas")
    dated = pd.DataFrame({"day": pd.date_range("2020", periods=len(Y))})
    with pytest.raises(ValueError, match="'day' holds dates"):
        to_sklearn(ours(name).fit(dated, Y))
    with pytest.raises(ValueError, match="'town' (has more than|is categorical)"):
        to_sklearn(ours(name).fit(*frame(1500, n_levels=300)))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("LinearTreeRegressor", "linear"),
        ("MultiwayTreeClassifier", "multiway"),
        ("QuantileForestRegressor", "quantiles"),
    ],
)
def test_models_that_scikit_learn_lacks_are_refused(name, reason):
    with pytest.raises(ValueError, match=reason):
        to_sklearn(fitted(getattr(skensemble, name)(max_depth=2), X, Y))


def test_from_sklearn_refuses_other_members():
    with pytest.raises(ValueError, match="LinearRegression"):
        from_sklearn(stock("BaggingRegressor", estimator=LinearRegression()).fit(X, Y))


@pytest.mark.parametrize(
    ("convert", "own", "other"), [(to_sklearn, ours, stock), (from_sklearn, stock, ours)]
)
def test_wrong_arguments(convert, own, other):
    name = "RandomForestRegressor"
    with pytest.raises(NotFittedError):
        convert(own(name))
    subclass = type("Mine", (type(own(name)),), {})
    for model in (other(name), subclass(2), LinearRegression()):
        with pytest.raises(TypeError, match=type(model).__name__):
            convert(model.fit(X, Y))
