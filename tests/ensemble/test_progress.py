"""Every ensemble reports its progress, and survives an interruption, in the same way."""

import inspect

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import skensemble
import skensemble.ensemble

X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] + X[:, 1] > 0).astype(int)

each_ensemble = pytest.mark.parametrize("name", skensemble.ensemble.__all__)


def small(name):
    cls = getattr(skensemble, name)
    names = inspect.signature(cls).parameters
    if "time_limit" in names:
        return cls(cv=2, random_state=0)
    if "estimators" in names:
        kind = "Regressor" if name.endswith("Regressor") else "Classifier"
        tree = getattr(skensemble, f"DecisionTree{kind}")
        return cls([("stump", tree(max_depth=1)), ("deep", tree())])
    return cls(**{"max_iter" if "max_iter" in names else "n_estimators": 4}, random_state=0)


def target(model):
    return X[:, 0] ** 2 if is_regressor(model) else y


@each_ensemble
def test_verbose_shows_a_finished_bar(name, capsys):
    pytest.importorskip("tqdm")
    model = small(name)
    if "verbose" not in model.get_params():
        pytest.skip("has no verbose parameter")
    with parallel_config(backend="threading", n_jobs=2):
        model.set_params(verbose=1).fit(X, target(model))
    output = capsys.readouterr().err
    assert f"{name}: 100%" in output
    assert ("loss=" in output) == ("GradientBoosting" in name)
    assert ("error=" in output) == ("AdaBoost" in name)


@each_ensemble
def test_an_interruption_at_the_first_step_leaves_nothing_fitted(name):
    callback = pytest.importorskip("sklearn.callback")

    class Interrupt(callback.FitCallback):
        def on_fit_task_end(self, estimator, context):
            if context.parent is not None:
                raise KeyboardInterrupt

    model = small(name).set_callbacks(Interrupt())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, target(model))
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


@each_ensemble
def test_the_models_that_callbacks_see_are_usable(name):
    callback = pytest.importorskip("sklearn.callback")
    method = "transform" if name == "RandomTreesEmbedding" else "predict"
    outputs = []

    class Use(callback.FitCallback):
        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            if fitted_estimator is not None:
                outputs.append(getattr(fitted_estimator, method)(X))

    model = small(name).set_callbacks(Use())
    final = getattr(model.fit(X, target(model)), method)(X)
    assert all(output.shape[0] == len(X) for output in outputs)
    assert (outputs[-1] != final).sum() == 0
    assert len(outputs) == 5 or "Boost" not in name
