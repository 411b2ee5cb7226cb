"""Each library's model for a job, with equal settings, and the jobs that are timed on it."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.measure import Job

OURS, STOCK = "skensemble", "scikit-learn"
PACKAGES = {
    "skensemble": "skensemble",
    "scikit-learn": "sklearn",
    "Intel": "sklearnex",
    "LightGBM": "lightgbm",
    "XGBoost": "xgboost",
    "CatBoost": "catboost",
    "quantile-forest": "quantile_forest",
    "shap": "shap",
}


def is_installed(library):
    return library not in PACKAGES or find_spec(PACKAGES[library]) is not None


def make_model(library, family, data, cores=1, **parameters):
    """Return the library's estimator. Histogram boosters get 31 leaves and no early stopping."""
    task = "Regressor" if data.is_regression else "Classifier"
    if family != "HistGradientBoosting":
        module = import_module(
            PACKAGES[library] + (".tree" if family == "DecisionTree" else ".ensemble")
        )
        return getattr(module, family + task)(random_state=0, **parameters)
    rounds = parameters.pop("n_estimators", 100)
    if library == "LightGBM":
        return getattr(import_module("lightgbm"), "LGBM" + task)(
            n_estimators=rounds, n_jobs=cores, verbose=-1
        )
    if library == "XGBoost":
        shape = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
        return getattr(import_module("xgboost"), "XGB" + task)(
            n_estimators=rounds, n_jobs=cores, **shape
        )
    if library == "CatBoost":
        levels = list(data.X.select_dtypes("category"))
        quiet = {"verbose": 0, "allow_writing_files": False}
        model = getattr(import_module("catboost"), "CatBoost" + task)
        return model(
            iterations=rounds, learning_rate=0.1, cat_features=levels, thread_count=cores, **quiet
        )
    if library == "skensemble":
        parameters["n_jobs"] = cores
    model = getattr(import_module(PACKAGES[library] + ".ensemble"), family + task)
    return model(max_iter=rounds, early_stopping=False, random_state=0, **parameters)


def held_out_error(data, model, by_probability=False):
    """RMSE, the share of wrong labels, or with `by_probability` the log loss."""
    X, y = data.test
    if data.is_regression:
        return root_mean_squared_error(y, model.predict(X))
    if not by_probability:
        return np.mean(np.ravel(model.predict(X)) != y)
    # The floor keeps one unanimous, wrong forest from deciding the mean.
    probability = np.full((len(y), data.y.max() + 1), 1e-4)
    probability[:, np.asarray(model.classes_, int)] += model.predict_proba(X)
    probability /= probability.sum(axis=1, keepdims=True)
    return log_loss(y, probability, labels=range(probability.shape[1]))


def fit_job(model, data, by_probability=False, **fit_parameters):
    X, y = data.train
    run = partial(model.fit, X, y, **fit_parameters)
    return Job(run, partial(held_out_error, data, by_probability=by_probability))


def predict_job(model, data, n_train, n_rows):
    """Time `predict_proba`, or `predict`, on rows that the fit has not seen."""
    model.fit(data.X[:n_train], data.y[:n_train])
    X = data.X[n_train : n_train + n_rows]
    return Job(partial(model.predict if data.is_regression else model.predict_proba, X))
