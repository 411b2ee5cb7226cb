"""What is measured: each suite yields cases."""

from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.inspection import permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks import calls, datasets
from benchmarks.measure import Case, Job
from benchmarks.models import OURS, PACKAGES, STOCK, fit_job, make_model, predict_job

BOOSTERS = ("LightGBM", "XGBoost", STOCK)
HISTOGRAM = "HistGradientBoosting"
SUITES = {}


def suite(name, title):
    def register(cases):
        SUITES[name] = title, cases
        return cases

    return register


def _n_members(data, default, effort):
    """Large sets get fewer members, which keeps a run short and counts our encoding in full."""
    return int(np.clip(effort // (data.n_train * data.X.shape[1]), min(default, 4), default))


def _fit(family, data, library, cores=1, **parameters):
    model = make_model(library, family, data, cores, **parameters)
    return fit_job(model, data, by_probability="Gradient" in family)


def _fits(sets, family, peers, members=None, effort=0, rows=(0, np.inf), cores=1, **ours):
    for name, load in sets.items():
        data, parameters = load().coded(), {}
        if rows[0] <= len(data.y) < rows[1]:
            if members:
                a_round = data.y.max() + 1 if "Gradient" in family and not data.is_regression else 1
                parameters["n_estimators"] = _n_members(
                    data, members, effort // (a_round if a_round > 2 else 1)
                )
                name += f" ({parameters['n_estimators']})"

            def prepare(library, data=data, parameters=parameters):
                own = ours if library == OURS else {}
                return _fit(family, data, library, cores, **parameters, **own)

            yield Case(name, peers, prepare, cores)


for name, title, *settings in [
    ("forest", "Random forest fit", "RandomForest", (STOCK, "Intel"), 100, 1.2e7),
    ("tree", "Single tree fit, from 5k rows", "DecisionTree", (STOCK,), None, 0, (5000, np.inf)),
    ("tiny", "Single tree fit, up to 500 rows", "DecisionTree", (STOCK,), None, 0, (0, 500)),
    ("extra", "Extra trees fit", "ExtraTrees", (STOCK,), 100, 1e7),
    ("bagging", "Bagging fit", "Bagging", (STOCK,), 10, 1e7),
    ("adaboost", "AdaBoost fit", "AdaBoost", (STOCK,), 50, 6e7),
    ("gradient", "Gradient boosting fit", "GradientBoosting", (STOCK,), 100, 3e7),
    ("histogram", "Histogram boosting fit", HISTOGRAM, BOOSTERS, 100, 2e8, (5000, np.inf)),
    (
        "histogram2",
        "Histogram boosting fit, two cores",
        HISTOGRAM,
        BOOSTERS[:1],
        100,
        2e8,
        (5000, np.inf),
        2,
    ),
]:
    suite(name, title)(lambda sets, settings=settings: _fits(sets, *settings))


@suite("binned", "Random forest fit with max_bins=255, from 5k rows")
def _binned(sets):
    return _fits(sets, "RandomForest", ("Intel",), 100, 1.2e7, (5000, np.inf), max_bins=255)


def _predictions(n_rows, as_frame, sets):
    samples = {
        "2 classes": datasets.classes(20_000, 20),
        "5 classes": datasets.classes(20_000, 12, 5),
    }
    for name, data in (samples | {"regression": datasets.friedman(20_000, 10)}).items():
        if as_frame:
            data = replace(data, X=pd.DataFrame(data.X).add_prefix("x"))
        for family in ("RandomForest", "ExtraTrees", "AdaBoost", "GradientBoosting", HISTOGRAM):

            def prepare(library, family=family, data=data):
                return predict_job(
                    make_model(library, family, data), data, 3000 if n_rows > 100 else 1000, n_rows
                )

            is_batch = family == HISTOGRAM and n_rows > 100
            yield Case(f"{family}, {name}", (STOCK, *BOOSTERS[: 2 * is_batch]), prepare)


suite("predict", "Prediction, 20k rows")(partial(_predictions, 20_000, False))
suite("predict100", "Prediction, 100 rows")(partial(_predictions, 100, False))
suite("predict1", "Prediction, one row")(partial(_predictions, 1, False))
suite("predict1frame", "Prediction, a one-row frame")(partial(_predictions, 1, True))


@suite("million", "Fit on 1M x 28")
def _million(sets):
    data = datasets.classes(1_000_000, 28)
    yield Case("RandomForest (2)", (STOCK,), partial(_fit, "RandomForest", data, n_estimators=2))
    yield Case("ExtraTrees (2)", (STOCK,), partial(_fit, "ExtraTrees", data, n_estimators=2))
    yield Case(f"{HISTOGRAM} (50)", BOOSTERS, partial(_fit, HISTOGRAM, data, n_estimators=50))


def _frames(sets):
    for name, load in sets.items():
        data = load()
        if isinstance(data.X, pd.DataFrame) and (data.X.dtypes == "category").any():
            yield name, data.head(60_000)


@suite("categories", "Histogram boosting on frames with categories")
def _boosted_categories(sets):
    def prepare(data, library):
        if library == "CatBoost":  # it refuses missing levels
            levels = data.X.select_dtypes("category")
            data = replace(
                data,
                X=data.X.assign(**{k: v.cat.codes for k, v in levels.items()}).astype(
                    dict.fromkeys(levels, "category")
                ),
            )
        return _fit(HISTOGRAM, data, library)

    for name, data in _frames(sets):
        yield Case(name, ("LightGBM", "CatBoost"), partial(prepare, data))


@suite("forest-categories", "Random forests on frames with categories, against scikit-learn's")
def _forest_categories(sets):
    def prepare(data, n_trees, way):
        model = make_model(
            OURS if way == OURS else STOCK, "RandomForest", data, n_estimators=n_trees
        )
        if way == "one-hot":
            levels = (
                OneHotEncoder(handle_unknown="ignore"),
                make_column_selector(dtype_include="category"),
            )
            model = make_pipeline(make_column_transformer(levels, remainder="passthrough"), model)
            data = replace(data, X=data.X.fillna(dict.fromkeys(data.X.select_dtypes("number"), -1)))
        return fit_job(model, data.coded() if way == "ordinal codes" else data, by_probability=True)

    for name, data in _frames(sets):
        data = data.head(20_000)
        n_trees = _n_members(data, 100, 2e6 if data.is_regression else 1e7)
        yield Case(
            f"{name} ({n_trees})", ("one-hot", "ordinal codes"), partial(prepare, data, n_trees)
        )


@suite("sparse", "Random forest fit on CSR input")
def _sparse(sets):
    for name, load in sets.items():
        data = load().coded()
        if np.count_nonzero(data.X) < 0.05 * data.X.size:
            data = replace(data, X=sparse.csr_matrix(data.X))
            yield Case(f"{name} (100)", (STOCK,), partial(_fit, "RandomForest", data))
    data = datasets.word_counts(100_000, 50_000, 0.001)
    yield Case(
        "100k x 50k, 0.1% (4)", (STOCK,), partial(_fit, "RandomForest", data, n_estimators=4)
    )


suite("options", "Fits with other options, shapes and interfaces")(calls.fits)
suite("methods", "Other methods and functions")(calls.methods)


@suite("tools", "Isolation forests, quantile forests and inspection")
def _tools(sets):
    labels, values = datasets.classes(20_000, 16), datasets.friedman(5000, 8)

    def isolation(scores, library):
        model = import_module(PACKAGES[library] + ".ensemble").IsolationForest(random_state=0)
        return Job(partial(model.fit(labels.X).score_samples if scores else model.fit, labels.X))

    def quantiles(library):
        name = "QuantileForestRegressor" if library == OURS else "RandomForestQuantileRegressor"
        model = getattr(import_module(PACKAGES[library]), name)(
            30, min_samples_leaf=5, random_state=0
        )
        return Job(
            lambda: model.fit(*values.train).predict(values.test[0], quantiles=[0.1, 0.5, 0.9])
        )

    def importances(library):
        X, y = labels.head(5000).train
        forest = make_model(library, "RandomForest", labels).fit(X, y)
        own = import_module("skensemble.inspection").oob_permutation_importance
        return Job(partial(own if library == OURS else permutation_importance, forest, X, y))

    def shapley(family, n_rows, library, **parameters):
        model = make_model(OURS, family, values, **parameters).fit(*values.train)
        X = values.X[:n_rows]
        if library == OURS:
            return Job(partial(import_module("skensemble.inspection").shap_values, model, X))
        stock = import_module("skensemble").to_sklearn(model)
        explainer = import_module("shap").TreeExplainer
        return Job(lambda: explainer(stock).shap_values(X, check_additivity=False))

    yield Case("IsolationForest fit", (STOCK,), partial(isolation, False))
    yield Case("IsolationForest score", (STOCK,), partial(isolation, True))
    yield Case("quantile forest, fit and predict", ("quantile-forest",), quantiles)
    yield Case("permutation importance", (STOCK,), importances)
    yield Case("SHAP, GradientBoosting", ("shap",), partial(shapley, "GradientBoosting", 2000))
    yield Case("SHAP, histogram boosting", ("shap",), partial(shapley, HISTOGRAM, 2000))
    yield Case(
        "SHAP, deep forest", ("shap",), partial(shapley, "RandomForest", 100, n_estimators=10)
    )


@suite("cores", "Fit with n_jobs=2, against our own with one core")
def _cores(sets):
    def prepare(family, data, n_members, way):
        return _fit(family, data, OURS, n_estimators=n_members, n_jobs=2 if way == OURS else 1)

    for name, family, data, n_members in [
        ("RandomForest 500 x 10", "RandomForest", datasets.classes(500, 10), 100),
        ("RandomForest 10k x 16", "RandomForest", datasets.classes(10_000, 16), 100),
        ("RandomForest 100k x 28", "RandomForest", datasets.classes(100_000, 28), 80),
        ("Bagging 100k x 10", "Bagging", datasets.friedman(100_000, 10), 40),
    ]:
        yield Case(
            f"{name} ({n_members})", ("one core",), partial(prepare, family, data, n_members), 2
        )


@suite("growth", "Ten times the rows, columns, classes or trees, against our own base case")
def _growth(sets):
    base = datasets.classes(100_000, 20, 3)

    def prepare(family, n_members, larger, factor, way):
        data, n_members = (larger, n_members * factor) if way == OURS else (base, n_members)
        return _fit(family, data, OURS, n_estimators=n_members)

    families = {"RandomForest": 2, "AdaBoost": 2, "GradientBoosting": 2, HISTOGRAM: 3}
    for name, shape, factor in [
        ("rows", (1_000_000, 20, 3), 1),
        ("columns", (100_000, 200, 3), 1),
        ("classes", (100_000, 20, 30), 1),
        ("trees", (100_000, 20, 3), 10),
    ]:
        larger = datasets.classes(*shape)
        for family, n_members in families.items():
            job = partial(prepare, family, n_members, larger, factor)
            yield Case(f"{family}, {name}", ("base case",), job)
