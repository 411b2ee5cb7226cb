"""Bagged ensembles on several workers: the same model, progress, and fits that are cut short."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import parallel_config
from joblib.externals.loky.process_executor import TerminatedWorkerError
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from skensemble._engine.depthwise import forest as bagged
from skensemble._estimator import parallel
from skensemble.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skensemble.ensemble._bagged import growing

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 4))
Y = X[:, 0] + rng.normal(size=200)


@pytest.mark.parametrize("backend", ["threading", "loky"])
@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (RandomForestClassifier(class_weight="balanced_subsample"), Y > 1, "predict_proba"),
        (ExtraTreesRegressor(), Y, "predict"),
        (BaggingRegressor(max_features=2), Y, "predict"),
        (BaggingRegressor(KNeighborsRegressor()), Y, "predict"),
        (IsolationForest(max_samples=20), None, "score_samples"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_seed_gives_one_model_on_any_workers(backend, model, y, method, monkeypatch):
    model = clone(model).set_params(n_estimators=5, random_state=0)
    expected = getattr(model.fit(X, y), method)(X)
    monkeypatch.setattr(parallel, "_MIN_VISITS_PER_THREAD", 10)
    with parallel_config(backend=backend, n_jobs=2):
        assert_array_equal(getattr(model.fit(X, y), method)(X), expected)


def test_workers_follow_the_size_of_the_job_unless_the_user_chose(monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: True, raising=False)
    assert growing.choose_workers(2, work=1) == (1, None)
    assert growing.choose_workers(2, work=1e15) == (2, "processes")
    with parallel_config(backend="threading"):
        assert growing.choose_workers(2, work=1) == (2, None)


@pytest.mark.parametrize(
    ("has_gil", "are_running", "expected"),
    [
        (True, False, ["threads", "threads", "processes", "threads"]),
        (True, True, ["processes"] * 4),
        (False, True, ["threads"] * 4),
    ],
)
def test_short_fits_share_the_start_of_processes(has_gil, are_running, expected, monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: has_gil, raising=False)
    monkeypatch.setattr(growing, "processes_are_running", lambda: are_running)
    monkeypatch.setattr(growing, "_work_on_threads", 0.0)
    work = 0.4 * growing._MIN_WORK_FOR_TWO_PROCESSES
    assert [growing.choose_workers(2, work)[1] for _ in expected] == expected


def test_processes_are_seen_to_outlive_a_fit():
    with parallel_config(backend="loky", n_jobs=2):
        RandomForestRegressor(2).fit(X, Y)
    assert parallel.processes_are_running()


def test_a_worker_can_finish_trees_without_slow_imports():
    slow = {"sklearn", "scipy.sparse", "scipy.special"}
    code = f"import sys, skensemble._estimator.unseen; sys.exit(bool({slow} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_threads_may_share_a_model():
    forest = RandomForestRegressor(5, random_state=0)
    expected = forest.fit(X, Y).predict(X)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(forest.fit(X, Y).predict, [X] * 8)), [expected] * 8)


def test_an_interrupt_leaves_no_half_model(monkeypatch):
    warm = RandomForestRegressor(2, warm_start=True).fit(X, Y)
    expected, grow, calls = warm.predict(X), bagged.grow, []

    def interrupt_every_second_batch(*args):
        calls.append(None)
        if len(calls) % 2 == 0:
            raise KeyboardInterrupt
        return grow(*args)

    monkeypatch.setattr(growing, "batch_size", lambda *args: 1)
    monkeypatch.setattr("skensemble._engine.depthwise.forest.grow", interrupt_every_second_batch)
    cold = RandomForestRegressor(5)
    for model in (cold, warm.set_params(n_estimators=5)):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
    with pytest.raises(NotFittedError):
        cold.predict(X)
    assert_array_equal(warm.predict(X), expected)


def test_a_worker_that_dies_gives_an_error():
    parent = os.getpid()

    class Dies(Ridge):
        def fit(self, X, y):
            assert os.getpid() != parent
            os._exit(1)

    bagging = BaggingRegressor(Dies(), 2, n_jobs=2)
    with pytest.raises(TerminatedWorkerError):
        bagging.fit(X, Y)
    with pytest.raises(NotFittedError):
        bagging.predict(X)


@pytest.mark.parametrize("ensemble", [RandomForestRegressor, BaggingRegressor, IsolationForest])
def test_verbose_counts_the_members(ensemble, capsys):
    ensemble(n_estimators=6, verbose=1).fit(X, Y)
    assert "6/6" in "".join(capsys.readouterr())


@pytest.mark.parametrize("ensemble", [RandomForestRegressor, BaggingRegressor])
def test_a_callback_sees_each_member_and_can_stop_the_fit(ensemble):
    callback = pytest.importorskip("sklearn.callback")
    seen = []

    # In scikit-learn 1.9 this base class is a protocol, so that all hooks must be there.
    class StopAtThree(callback.FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context, *, fitted_estimator):
            seen.append(fitted_estimator.predict(X))
            return len(seen) == 3

    model = ensemble(n_estimators=6, random_state=0).set_callbacks(StopAtThree()).fit(X, Y)
    assert len(model) == len(model.estimators_samples_) == 3
    assert_array_equal(seen[1], ensemble(n_estimators=2, random_state=0).fit(X, Y).predict(X))
