"""Each library's model for a job, with equal settings, and the jobs that are timed on it."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.measure import Job, cores_of

# A contender is a library, perhaps with the way in which it runs after a comma.
OURS, STOCK, INTEL, LIGHTGBM = "skensemble", "scikit-learn", "Intel", "LightGBM"
OURS_ON_TWO, LIGHTGBM_ON_TWO = f"{OURS}, two cores", f"{LIGHTGBM}, two cores"
FIRST_ON_TWO = f"{OURS_ON_TWO}, first fit"
PACKAGES = {
    OURS: "skensemble",
    STOCK: "sklearn",
    INTEL: "sklearnex",
    LIGHTGBM: "lightgbm",
    "quantile-forest": "quantile_forest",
    "shap": "shap",
}
TREE, FOREST, EXTRA = "DecisionTree", "RandomForest", "ExtraTrees"
BOOSTING, HISTOGRAM = "GradientBoosting", "HistGradientBoosting"


def library_of(contender):
    return contender.partition(",")[0]


def is_installed(contender):
    return find_spec(PACKAGES[library_of(contender)]) is not None


def module_of(contender, name=None):
    return import_module(".".join(filter(None, [PACKAGES[library_of(contender)], name])))


def make_model(contender, family, data, **parameters):
    """Return the contender's estimator. Histogram boosters get no early stopping."""
    library, cores = library_of(contender), cores_of(contender)
    task = "Regressor" if data.is_regression else "Classifier"
    if library == LIGHTGBM:
        return getattr(module_of(library), "LGBM" + task)(n_jobs=cores, verbose=-1, **parameters)
    if family == HISTOGRAM:
        parameters |= {"max_iter": parameters.pop("n_estimators", 100), "early_stopping": False}
    kind = getattr(module_of(library, "tree" if family == TREE else "ensemble"), family + task)
    model = kind(random_state=0, **parameters)
    return model.set_params(n_jobs=cores) if "n_jobs" in model.get_params() else model


def held_out_error(data, model, by_probability=False):
    """RMSE, the share of wrong labels, or with `by_probability` the log loss."""
    X, y = (each[:20_000] for each in data.test)
    if data.is_regression:
        return root_mean_squared_error(y, model.predict(X))
    if not by_probability:
        return np.mean(np.ravel(model.predict(X)) != y)
    # The floor keeps one unanimous, wrong forest from deciding the mean.
    probability = np.full((len(y), data.y.max() + 1), 1e-4)
    probability[:, np.asarray(model.classes_, int)] += model.predict_proba(X)
    probability /= probability.sum(axis=1, keepdims=True)
    return log_loss(y, probability, labels=range(probability.shape[1]))


def fit_job(model, data, **fit_parameters):
    by_probability = BOOSTING in type(model).__name__ or "LGBM" in type(model).__name__
    run = partial(model.fit, *data.train, **fit_parameters)
    return Job(run, partial(held_out_error, data, by_probability=by_probability))


def fit_family(family, data, contender, **parameters):
    return fit_job(make_model(contender, family, data, **parameters), data)


def call_job(call, model, X, contender):
    """Time ``call(model, X, contender)``. Peers get the very trees of our fitted model."""
    model = model if contender == OURS else module_of(OURS).to_sklearn(model)
    return Job(partial(call, model, X, contender))


def predict(model, X, contender):
    return getattr(model, "predict_proba", model.predict)(X)
