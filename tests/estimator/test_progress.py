import pickle
import sys

import numpy as np
import pytest
import sklearn
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV

from skensemble._compat import SKLEARN_VERSION
from tests.estimator.toy import Toy

X, y = np.zeros((4, 1)), np.array([0.0, 1.0, 2.0, 9.0])


@pytest.fixture
def without_tqdm(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)


@pytest.fixture
def recorder():
    callback = pytest.importorskip("sklearn.callback")

    class Recorder(callback.FitCallback):
        stop_at = None

        def __init__(self):
            self.events = []

        def setup(self, estimator, context):
            self.events.append("setup")

        def teardown(self, estimator, context):
            self.events.append("teardown")

        def on_fit_task_begin(self, estimator, context):
            self.events.append(f"begin {context.task_name}")

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            self.events.append(f"end {context.task_name} {len(fitted_estimator.estimators_)}")
            return len(fitted_estimator.estimators_) == self.stop_at

    return Recorder()


def test_a_fit_is_silent_by_default(capsys):
    Toy().fit()
    assert capsys.readouterr() == ("", "")


def test_the_bar_shows_the_count_the_time_left_and_the_loss(capsys):
    pytest.importorskip("tqdm")
    Toy(4, verbose=1).fit()
    last = capsys.readouterr().err.split("\r")[-1]
    for part in ("Toy: 100%", "4/4", "<00:00", "loss=0.25"):
        assert part in last


@pytest.mark.parametrize(("verbose", "n_lines"), [(1, 12), (2, 105)])
def test_plain_lines_replace_the_bar(without_tqdm, capsys, verbose, n_lines):
    Toy(105, verbose=verbose).fit()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == n_lines
    assert lines[0].startswith("Toy: seed 1/105, ")
    assert lines[-1].startswith("Toy: seed 105/105, ")
    assert lines[-1].endswith("0:00:00 left, loss=0.0095238")


def test_callbacks_hear_of_each_step_and_can_stop_the_fit(recorder):
    recorder.stop_at = 2
    model = Toy(5).set_callbacks(recorder).fit(X, y)
    assert len(model.estimators_) == 2
    assert recorder.events == [
        *("setup", "begin fit"),
        *("begin seed", "end seed 1", "begin seed", "end seed 2"),
        *("end fit 2", "teardown"),
    ]
    assert len(model.set_callbacks().fit(X, y).estimators_) == 5
    assert vars(pickle.loads(pickle.dumps(model))).keys() == Toy().fit().__getstate__().keys()


def test_callbacks_are_torn_down_after_a_failure(recorder):
    with pytest.raises(RuntimeError):
        Toy(interrupt=RuntimeError()).set_callbacks(recorder).fit(X, y)
    assert recorder.events[-1] == "teardown"


def test_callbacks_follow_the_estimator_into_a_search(recorder):
    model = Toy().set_callbacks(recorder)
    GridSearchCV(model, {"n_estimators": [1, 2]}, cv=2, refit=False).fit(X, y)
    assert recorder.events.count("begin seed") == 6


def test_a_scoring_monitor_gets_the_sample_weights():
    callback = pytest.importorskip("sklearn.callback")
    is_new = SKLEARN_VERSION >= (1, 10)
    keyword = "scoring_train" if is_new else "scoring"
    monitor = callback.ScoringMonitor(**{keyword: "neg_mean_absolute_error"})
    weight = [1.0, 1.0, 1.0, 5.0]
    Toy(2).set_callbacks(monitor).fit(X, y, weight)
    log = monitor.get_logs()
    scores = {row["neg_mean_absolute_error"] for row in (log.train_scores if is_new else log.data)}
    assert scores == {-mean_absolute_error(y, [n] * 4, sample_weight=weight) for n in (1, 2)}


def test_routing_does_not_push_weights_on_callbacks_that_take_none(recorder):
    with sklearn.config_context(enable_metadata_routing=True):
        Toy(1).set_callbacks(recorder).fit(X, y, sample_weight=np.ones(4))
    assert "end fit 1" in recorder.events
