"""The long tail: other criteria, losses, shapes and methods, each beside scikit-learn's."""

import pickle
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skensemble
from benchmarks import datasets
from benchmarks.measure import Case, Job
from benchmarks.models import (
    BOOSTING,
    EXTRA,
    FOREST,
    HISTOGRAM,
    OURS,
    STOCK,
    TREE,
    call_job,
    fit_job,
    make_model,
    module_of,
    predict,
)

RISING = [0, 0, 0, 1, 1, 0, 0, 0, 0]
# What scikit-learn runs in the place of an option that it lacks.
STAND_INS = {"gain_ratio": "gini", "misclassification": "gini", "tweedie": "poisson"}


@cache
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
    *[(FOREST, "8 classes", {"criterion": name}) for name in ("gain_ratio", "misclassification")],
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
    *[
        (HISTOGRAM, "regression", {"loss": name})
        for name in ("absolute_error", "poisson", "gamma", "tweedie")
    ],
    (HISTOGRAM, "regression", {"l2_regularization": 1.0}),
    (HISTOGRAM, "regression", {"monotonic_cst": RISING}),
    (HISTOGRAM, "2 classes", {"sample_weight": True}),
    (HISTOGRAM, "categories", {}),
]


def _model(contender, family, data, **parameters):
    if family != TREE:
        parameters["n_estimators"] = 100 if len(data.y) < 1000 else 20
    if isinstance(data.X, pd.DataFrame):
        parameters["categorical_features"] = "from_dtype"
    return make_model(contender, family, data, **parameters)


def _fit(family, data, parameters, contender):
    parameters, weight = dict(parameters), None
    if parameters.pop("sample_weight", False):
        weight = np.random.default_rng(0).uniform(0.1, 1, data.n_train)
    for name in {"criterion", "loss"} & set(parameters) if contender == STOCK else ():
        parameters[name] = STAND_INS.get(parameters[name], parameters[name])
    return fit_job(_model(contender, family, data, **parameters), data, sample_weight=weight)


def fits(families):
    for family, name, parameters in FITS:
        if family in families:
            words = [key if own is RISING else f"{key}={own}" for key, own in parameters.items()]
            title = ", ".join([family, name, *words]).replace("=True", "")
            yield Case(title, (STOCK,), partial(_fit, family, _sets()[name], parameters))


def compositions():
    data = _sets()["2 classes"].head(5000)

    def search(contender):
        steps = make_pipeline(StandardScaler(), _model(contender, FOREST, data))
        grid = {"randomforestclassifier__max_features": [2, 4]}
        return fit_job(GridSearchCV(steps, grid, cv=3), data)

    def combine(kind, contender):
        members = [(family, _model(contender, family, data)) for family in (FOREST, BOOSTING)]
        return fit_job(getattr(module_of(contender, "ensemble"), kind)(members), data)

    yield Case("grid search over a pipeline", (STOCK,), search)
    for kind in ("VotingClassifier", "StackingClassifier"):
        yield Case(kind, (STOCK,), partial(combine, kind))


def _export(name, **options):
    return lambda model, X, contender: getattr(module_of(contender, "tree"), name)(model, **options)


def _plot(model, X, contender):
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    return module_of(contender, "tree").plot_tree(model, max_depth=5, ax=axes)


def _dependence(model, X, contender):
    return partial_dependence(model, X[:1000], [0, 3], grid_resolution=50)


def _unpickled(model, X, contender):
    return pickle.loads(pickle.dumps(model)).predict(X)


# The family, the set, how many times its rows are repeated, and the call.
METHODS = {
    "predict, single tree": (TREE, "regression", 100, predict),
    "predict, forest, 8 classes": (FOREST, "8 classes", 5, predict),
    "predict, forest, NaN": (FOREST, "NaN", 5, predict),
    "predict, forest, categories": (FOREST, "categories", 5, predict),
    "apply, forest": (FOREST, "2 classes", 5, lambda model, X, _: model.apply(X)),
    "decision_path, forest": (FOREST, "2 classes", 1, lambda model, X, _: model.decision_path(X)),
    "staged_predict": (HISTOGRAM, "2 classes", 10, lambda model, X, _: [*model.staged_predict(X)]),
    "pickle, load and predict": (FOREST, "regression", 3, _unpickled),
    "partial_dependence, forest": (FOREST, "regression", 1, _dependence),
    "partial_dependence, histogram boosting": (HISTOGRAM, "regression", 1, _dependence),
    "export_text": (TREE, "regression", 1, _export("export_text", max_depth=99)),
    "export_graphviz": (TREE, "regression", 1, _export("export_graphviz")),
    "plot_tree": (TREE, "regression", 1, _plot),
}


def _method(family, data, repeats, call, contender):
    model, rows = _model(contender, family, data).fit(*data.train), np.arange(len(data.y))
    rows = np.tile(rows, repeats)
    X = data.X.iloc[rows] if isinstance(data.X, pd.DataFrame) else data.X[rows]
    return Job(partial(call, model, X, contender))


def _save(model, folder, contender):
    (skensemble.save if contender == OURS else joblib.dump)(model, folder / contender)


def _loading(model, folder, contender):
    call_job(_save, model, folder, contender).run()
    return Job(partial(skensemble.load if contender == OURS else joblib.load, folder / contender))


def methods():
    for title, (family, name, repeats, call) in METHODS.items():
        yield Case(title, (STOCK,), partial(_method, family, _sets()[name], repeats, call))
    data = _sets()["8 classes"]
    forest = make_model(OURS, FOREST, data).fit(*data.train)
    with TemporaryDirectory() as folder:
        path = Path(folder)
        yield Case("save, against joblib", (STOCK,), partial(call_job, _save, forest, path))
        yield Case("load, against joblib", (STOCK,), partial(_loading, forest, path))


def tools():
    labels, values = datasets.classes(20_000, 16), datasets.friedman(5000, 8)

    def isolation(scores, contender):
        model = module_of(contender, "ensemble").IsolationForest(random_state=0)
        return Job(partial(model.fit(labels.X).score_samples if scores else model.fit, labels.X))

    def quantiles(contender):
        name = "QuantileForestRegressor" if contender == OURS else "RandomForestQuantileRegressor"
        model = getattr(module_of(contender), name)(20, min_samples_leaf=5, random_state=0)
        return Job(
            lambda: model.fit(*values.train).predict(values.test[0], quantiles=[0.1, 0.5, 0.9])
        )

    def importances(contender):
        X, y = labels.head(5000).train
        forest = _model(contender, FOREST, labels).fit(X, y)
        own = skensemble.inspection.oob_permutation_importance
        return Job(partial(own if contender == OURS else permutation_importance, forest, X, y))

    def shapley(model, X, contender):
        if contender == OURS:
            return skensemble.inspection.shap_values(model, X)
        return module_of(contender).TreeExplainer(model).shap_values(X, check_additivity=False)

    yield Case("IsolationForest fit", (STOCK,), partial(isolation, False))
    yield Case("IsolationForest score", (STOCK,), partial(isolation, True))
    yield Case("permutation importance", (STOCK,), importances)
    yield Case("quantile forest, fit and predict", ("quantile-forest",), quantiles)
    for family, n_rows in {BOOSTING: 2000, HISTOGRAM: 2000, FOREST: 30}.items():
        model = _model(OURS, family, values).fit(*values.train)
        job = partial(call_job, shapley, model, values.X[:n_rows])
        yield Case(f"SHAP, {family}", ("shap",), job)
