"""Forests on a real cluster of worker processes."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyClassifier

import skensemble
from skensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
fit_forest = pytest.importorskip("skensemble.dask").fit_forest


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        # The memory manager drops a worker's copy if it finds that worker between two tasks.
        dask.config.set({"distributed.scheduler.active-memory-manager.start": False}),
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def in_process():
    """For tests of what does not depend on where the tasks run."""
    with dask.config.set(scheduler="synchronous"):
        yield


def classes(n_rows=3000):
    X, y = make_classification(n_rows + 1000, 8, n_informative=5, n_classes=4, random_state=0)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def values(n_rows=3000):
    X, y = make_friedman1(n_rows + 1000, 6, noise=0.5, random_state=0)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def chunked(X, y, n_rows=750):
    return da.from_array(X, chunks=(n_rows, -1)), da.from_array(y, chunks=n_rows)


def tasks_run(client, action):
    """The result of `action()`, and the (name, worker) of each task that it ran."""
    with distributed.get_task_stream(client) as stream:
        result = action()
    return result, [(dask.utils.key_split(task["key"]), task["worker"]) for task in stream.data]


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier, BaggingClassifier])
def test_the_joblib_backend_gives_the_local_model(client, kind):
    X, y, X_test, _ = classes(500)
    local = kind(n_estimators=8, random_state=0).fit(X, y)
    with joblib.parallel_config(backend="dask"):
        model = kind(n_estimators=8, random_state=0, n_jobs=-1)
        _, tasks = tasks_run(client, lambda: model.fit(X, y))
        assert_array_equal(model.predict_proba(X_test), local.predict_proba(X_test))
    assert len(tasks) >= 2


@pytest.mark.parametrize("member", ["tree", "foreign"])
def test_the_data_travels_once_to_each_worker(client, member, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.random((4000, 50)), rng.integers(2, size=4000)
    monkeypatch.setattr("skensemble.ensemble._growing.batch_size", lambda *_: 1)  # a task a tree
    model = RandomForestClassifier(24, max_depth=1, n_jobs=-1)
    if member == "foreign":
        model = BaggingClassifier(DummyClassifier(), 24, n_jobs=-1)

    # All that a worker gets, from the client or from its peer, passes through this function.
    def count_arrivals(dask_worker):
        from distributed.comm import tcp

        original = vars(dask_worker).setdefault("from_frames", tcp.from_frames)
        dask_worker.n_received = 0

        def counting(frames, *args, **kwargs):
            dask_worker.n_received += sum(memoryview(frame).nbytes for frame in frames)
            return original(frames, *args, **kwargs)

        tcp.from_frames = counting

    client.run(count_arrivals)
    with joblib.parallel_config(backend="dask"):
        model.fit(X, y)
    received = client.run(lambda dask_worker: dask_worker.n_received).values()
    assert X.nbytes / 4 < max(received) < 2 * X.nbytes


def test_trees_grow_where_the_partitions_lie(client):
    X, y, X_test, y_test = classes()
    parts = dask.persist(*chunked(X, y))
    distributed.wait(parts)
    template = RandomForestClassifier(22, random_state=0)
    forest, tasks = tasks_run(client, lambda: fit_forest(template, *parts))
    assert len({worker for name, worker in tasks if name == "grow"}) == 2
    assert not [name for name, _ in tasks if "deal" in name]
    assert type(forest) is RandomForestClassifier and not hasattr(template, "estimators_")
    assert len({member.random_state for member in forest}) == 22
    assert {member.tree_.weighted_n_node_samples[0] for member in forest} == {750}
    assert forest.score(X_test, y_test) > template.fit(X, y).score(X_test, y_test) - 0.06
    with dask.config.set(scheduler="synchronous"):
        again = fit_forest(template, *chunked(X, y))
    assert_array_equal(again.predict_proba(X_test), forest.predict_proba(X_test))


@pytest.mark.parametrize("key", ["target", "feature", "spread"])
@pytest.mark.parametrize(
    ("kind", "problem"), [(RandomForestClassifier, classes), (ExtraTreesRegressor, values)]
)
def test_sorted_partitions_give_as_good_a_model(client, kind, problem, key):
    X, y, X_test, y_test = problem()
    keys = {"target": y, "feature": X[:, 3], "spread": abs(X[:, 3] - X[:, 3].mean())}
    order = keys[key].argsort()
    template = kind(20, random_state=0)
    forest, tasks = tasks_run(client, lambda: fit_forest(template, *chunked(X[order], y[order])))
    assert [name for name, _ in tasks if "deal" in name]
    with dask.config.set(scheduler="synchronous"):
        shuffled = fit_forest(template, *chunked(X, y))
    assert forest.score(X_test, y_test) > shuffled.score(X_test, y_test) - 0.025


def test_classes_and_levels_are_agreed(client, tmp_path):
    rng = np.random.default_rng(0)
    town = np.sort(rng.choice(["1", "2", "3b", "Oslo", "Pisa", "Rome"], 600))
    frame = pd.DataFrame({"town": town, "x": rng.random(600), "late": np.nan})
    frame["size"] = pd.Categorical(rng.choice(["s", "m"], 600))
    frame.loc[450:, "late"] = 1.0
    frame["label"] = np.select([town == "Rome", town == "2"], ["rare", "two"], "other")
    parts = dd.from_pandas(frame, npartitions=4)
    X = frame.drop(columns="label")
    template = RandomForestClassifier(12, max_features=None, random_state=0)
    forest = fit_forest(template, parts.drop(columns="label"), parts["label"])
    local = template.fit(X, frame["label"])
    assert forest._schema.kinds == local._schema.kinds
    assert list(forest._schema.levels[0]) == list(local._schema.levels[0])
    assert_array_equal(forest.classes_, local.classes_)
    assert_array_equal(forest.feature_names_in_, X.columns)
    assert_array_equal(forest.predict(X), frame["label"])
    skensemble.save(forest, tmp_path / "forest.npz")
    assert_array_equal(skensemble.load(tmp_path / "forest.npz").predict(X), frame["label"])


@pytest.mark.usefixtures("in_process")
class TestInProcess:
    @pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample", {1: 3}])
    def test_one_group_gives_the_local_model(self, class_weight):
        X, y, X_test, _ = classes(400)
        template = RandomForestClassifier(5, class_weight=class_weight, random_state=0)
        forest = fit_forest(template, *chunked(X, y, 90), n_groups=1)
        assert_array_equal(forest.predict_proba(X_test), template.fit(X, y).predict_proba(X_test))

    def test_a_rare_class_in_one_partition_reaches_every_tree(self):
        X = np.random.default_rng(0).random((8000, 2))
        y = np.arange(8000) >= 7980
        forest = fit_forest(ExtraTreesClassifier(4, max_depth=1), *chunked(X, y, 2000))
        assert [member.tree_.value[0, 0, 1] for member in forest] == [5 / 2000] * 4

    @pytest.mark.parametrize("is_sorted", [False, True])
    def test_no_row_is_left_out_when_partitions_outnumber_trees(self, is_sorted):
        X, y, *_ = values(500)
        y = np.sort(y) if is_sorted else y
        forest = fit_forest(ExtraTreesRegressor(3, random_state=0), *chunked(X, y, 45))
        assert len(forest) == 3
        assert sum(member.tree_.n_node_samples[0] for member in forest) == 500

    def test_any_chunks_and_empty_partitions(self):
        X, y, X_test, _ = values(300)
        y = np.column_stack([y, -y])
        template = RandomForestRegressor(3, random_state=0)
        expected = template.fit(X, y).predict(X_test)
        frame = dd.from_pandas(pd.DataFrame(X), npartitions=3)
        for parts in [
            (da.from_array(X, ((100, 0, 200), (2, 4))), da.from_array(y, (70, 1))),
            (frame, da.from_array(y, 70)),
            (da.from_array(X, 70), dd.from_pandas(pd.DataFrame(y), npartitions=3)),
            (frame.to_dask_array(), dd.from_pandas(pd.DataFrame(y), npartitions=3)),
        ]:
            assert_array_equal(fit_forest(template, *parts, n_groups=1).predict(X_test), expected)

    def test_sparse_blocks_give_the_dense_model(self):
        X, y, X_test, _ = classes(400)
        X, y = chunked(X.clip(0), np.sort(y), 100)
        template = RandomForestClassifier(4, random_state=0)
        dense = fit_forest(template, X, y)
        forest = fit_forest(template, X.map_blocks(sparse.csr_matrix), y)
        assert_array_equal(forest.predict_proba(X_test), dense.predict_proba(X_test))

    def test_the_forest_can_grow_on_locally(self):
        X, y, *_ = classes(200)
        forest = fit_forest(RandomForestClassifier(4, warm_start=True), *chunked(X, y, 100))
        assert not hasattr(forest, "estimators_samples_")
        first = forest[0]
        assert len(forest.set_params(n_estimators=6).fit(X, y)) == 6 and forest[0] is first

    def test_bad_input(self):
        X, y = chunked(*classes(200)[:2], 100)
        forest = RandomForestClassifier(2)
        gaps = pd.DataFrame({"age": [*map(str, range(100, 150)), *["?"] * 50], "y": 0})
        gaps = dd.from_pandas(gaps, npartitions=2)
        for error, words, arguments in [
            (TypeError, "estimator must be", (BaggingClassifier(), X, y)),
            (TypeError, "X must be a Dask", (forest, X.compute(), y)),
            (ValueError, "inconsistent numbers", (forest, X, y[1:])),
            (ValueError, "no rows", (forest, X[:0], y[:0])),
            (ValueError, "oob_score", (RandomForestClassifier(oob_score=True), X, y)),
            (ValueError, "max_depth", (RandomForestClassifier(max_depth=-1), X, y)),
            (ValueError, "negative", (RandomForestRegressor(criterion="poisson"), X, y - 1)),
            (ValueError, "'age'.*looks like numbers", (forest, gaps[["age"]], gaps["y"])),
            (ValueError, "partitions", (forest, gaps[["y"]], gaps["y"].repartition(npartitions=1))),
        ]:
            with pytest.raises(error, match=words):
                fit_forest(*arguments)
        with pytest.raises(ValueError, match="n_groups"):
            fit_forest(forest, X, y, n_groups=0)
