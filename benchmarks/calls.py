"""The long tail: other criteria, losses, shapes and methods, each beside scikit-learn's."""

import pickle
from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets
from benchmarks.measure import Case, Job
from benchmarks.models import PACKAGES, STOCK, fit_job, make_model

TREE, FOREST, EXTRA = "DecisionTree", "RandomForest", "ExtraTrees"
BOOSTING, HISTOGRAM = "GradientBoosting", "HistGradientBoosting"
RISING = [0, 0, 0, 1, 1, 0, 0, 0, 0]


def _sets():
    labels, values = (
        datasets.mixed(data) for data in (datasets.classes(12_000, 15), datasets.friedman(6000, 9))
    )
    is_gap = np.random.default_rng(0).random(labels.X.shape) < 0.1
    frame = pd.DataFrame(labels.X).add_prefix("x")
    levels = {name: "category" for name in frame if frame[name].nunique() < 60}
    return {
        "2 classes": labels,
        "8 classes": datasets.mixed(datasets.classes(8000, 15, 8)),
        "100 classes": datasets.classes(8000, 20, 100),
        "regression": replace(values, y=np.abs(values.y)),
        "200 rows": values.head(250),
        "NaN": replace(labels, X=np.where(is_gap, np.nan, labels.X)),
        "categories": replace(labels, X=frame.astype(levels)),
        "sparse": datasets.texts(8000, 4000, 25),
    }


FITS = [
    *[(FOREST, name, {}) for name in ("100 classes", "200 rows", "NaN", "categories", "sparse")],
    *[(FOREST, name, {"criterion": "entropy"}) for name in ("2 classes", "8 classes")],
    *[(FOREST, "regression", {"criterion": name}) for name in ("poisson", "absolute_error")],
    (FOREST, "2 classes", {"min_samples_leaf": 5}),
    (FOREST, "2 classes", {"max_depth": 6}),
    (FOREST, "2 classes", {"max_leaf_nodes": 100}),
    (FOREST, "2 classes", {"ccp_alpha": 1e-3}),
    (FOREST, "2 classes", {"oob_score": True}),
    (FOREST, "2 classes", {"sample_weight": True}),
    (FOREST, "8 classes", {"class_weight": "balanced_subsample"}),
    (FOREST, "regression", {"monotonic_cst": RISING}),
    *[(EXTRA, name, {}) for name in ("NaN", "categories", "sparse")],
    (EXTRA, "2 classes", {"sample_weight": True}),
    (TREE, "8 classes", {"class_weight": "balanced"}),
    (TREE, "sparse", {}),
    ("Bagging", "regression", {"max_features": 0.6, "bootstrap_features": True}),
    ("AdaBoost", "sparse", {}),
    *[(BOOSTING, "regression", {"loss": name}) for name in ("absolute_error", "huber", "quantile")],
    (BOOSTING, "2 classes", {"subsample": 0.5}),
    (BOOSTING, "2 classes", {"max_features": "sqrt"}),
    (BOOSTING, "2 classes", {"sample_weight": True}),
    (BOOSTING, "regression", {"max_depth": 8}),
    (BOOSTING, "sparse", {}),
    *[(HISTOGRAM, "regression", {"loss": name}) for name in ("absolute_error", "poisson")],
    (HISTOGRAM, "regression", {"l2_regularization": 1.0}),
    (HISTOGRAM, "regression", {"monotonic_cst": RISING}),
    (HISTOGRAM, "2 classes", {"sample_weight": True}),
    (HISTOGRAM, "categories", {}),
]


def _model(library, family, data, **parameters):
    if family != TREE:
        parameters["n_estimators"] = 100 if len(data.y) < 1000 else 30
    if isinstance(data.X, pd.DataFrame):
        parameters["categorical_features"] = "from_dtype"
    return make_model(library, family, data, **parameters)


def _fit(family, data, parameters, library):
    parameters, weight = dict(parameters), None
    if parameters.pop("sample_weight", False):
        weight = np.random.default_rng(0).uniform(0.1, 1, data.n_train)
    model = _model(library, family, data, **parameters)
    return fit_job(model, data, by_probability="Gradient" in family, sample_weight=weight)


def fits(_):
    sets = _sets()
    for family, name, parameters in FITS:
        words = [key if value is RISING else f"{key}={value}" for key, value in parameters.items()]
        title = ", ".join([family, name, *words]).replace("=True", "")
        yield Case(title, (STOCK,), partial(_fit, family, sets[name], parameters))

    def search(library):
        data = sets["2 classes"].head(4000)
        steps = make_pipeline(StandardScaler(), _model(library, FOREST, data))
        grid = {"randomforestclassifier__max_features": [2, 4]}
        return fit_job(GridSearchCV(steps, grid, cv=3), data)

    yield Case("grid search over a pipeline", (STOCK,), search)


def _export(name, **options):
    return lambda model, X, tree: getattr(tree, name)(model, **options)


def _dependence(model, X, tree):
    return partial_dependence(model, X[:1000], [0, 3], grid_resolution=50)


# The family, the set, how many times its rows are repeated, and the call.
METHODS = {
    "predict, single tree": (TREE, "regression", 100, lambda m, X, _: m.predict(X)),
    "predict, forest, 8 classes": (FOREST, "8 classes", 5, lambda m, X, _: m.predict(X)),
    "predict, forest, NaN": (FOREST, "NaN", 5, lambda m, X, _: m.predict(X)),
    "predict, forest, categories": (FOREST, "categories", 5, lambda m, X, _: m.predict(X)),
    "predict, forest, sparse": (FOREST, "sparse", 3, lambda m, X, _: m.predict(X)),
    "apply, forest": (FOREST, "2 classes", 5, lambda m, X, _: m.apply(X)),
    "decision_path, forest": (FOREST, "2 classes", 2, lambda m, X, _: m.decision_path(X)),
    "staged_predict": (HISTOGRAM, "2 classes", 10, lambda m, X, _: list(m.staged_predict(X))),
    "pickle, load and predict": (
        FOREST,
        "regression",
        3,
        lambda m, X, _: pickle.loads(pickle.dumps(m)).predict(X),
    ),
    "partial_dependence, forest": (FOREST, "regression", 1, _dependence),
    "partial_dependence, histogram boosting": (HISTOGRAM, "regression", 1, _dependence),
    "export_text": (TREE, "regression", 1, _export("export_text", max_depth=99)),
    "export_graphviz": (TREE, "regression", 1, _export("export_graphviz")),
}


def _method(family, data, repeats, call, library):
    model, rows = _model(library, family, data).fit(*data.train), np.arange(len(data.y))
    rows = np.tile(rows, repeats)
    X = data.X.iloc[rows] if isinstance(data.X, pd.DataFrame) else data.X[rows]
    return Job(partial(call, model, X, import_module(PACKAGES[library] + ".tree")))


def methods(_):
    sets = _sets()
    for title, (family, name, repeats, call) in METHODS.items():
        yield Case(title, (STOCK,), partial(_method, family, sets[name], repeats, call))
