"""Forests on a real cluster of worker processes."""

import os
from contextlib import suppress

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

import skensemble
from skensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skensemble._estimator.parallel import iter_parallel

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
fit_forest = pytest.importorskip("skensemble.dask").fit_forest


@pytest.fixture
def in_process():
    """For tests of what does not depend on where the tasks run."""
    with dask.config.set({"scheduler": "synchronous", "dataframe.shuffle.method": "disk"}):
        yield


def classes(n_rows=3000):
    X, y = make_classification(n_rows + 1000, 8, n_informative=5, n_classes=4, random_state=0)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def values(n_rows=3000):
    X, y = make_friedman1(n_rows + 1000, 6, noise=0.5, random_state=0)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def chunked(X, y, n_rows=750):
    return da.from_array(X, chunks=(n_rows, -1)), da.from_array(y, chunks=n_rows)


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"k": rng.integers(0, 30, 600), "a": rng.random(600)})
    return frame.assign(y=(frame["a"] > 0.5) * 1, w=frame["a"] * 3)


def lookup():
    return dd.from_pandas(pd.DataFrame({"k": range(30), "extra": 1.0}), 4)


STEPS = {
    "merge": lambda frame: frame.merge(lookup(), on="k"),
    "sort": lambda frame: frame.sort_values("k"),
    "shuffle": lambda frame: frame.shuffle("k", ignore_index=True),
    "set_index": lambda frame: frame.set_index("k"),
    "filter": lambda frame: frame.shuffle("k").query("k > 20"),
    "sample": lambda frame: frame.sample(frac=0.8).repartition(npartitions=3),
    "drop_duplicates": lambda frame: frame.drop_duplicates(split_out=3),
}


def check_rows_keep_their_labels(frame):
    template = RandomForestClassifier(1, bootstrap=False)
    tree = fit_forest(template, frame[["a"]], frame["y"], frame["w"])[0].tree_
    rows = frame.compute()
    assert tree.node_count == 3
    assert tree.weighted_n_node_samples[1:] == pytest.approx(rows.groupby("y")["w"].sum().values)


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


def test_shared_data_leaves_for_the_cluster_once(client):
    sent = []

    class Counted:
        def __reduce__(self):
            sent.append(1)
            return int, (2,)

    with joblib.parallel_config(backend="dask"):
        results = list(iter_parallel(pow, range(20), shared=(Counted(),)))
    assert results == [2**task for task in range(20)]
    assert len(sent) == 1


@pytest.mark.parametrize("member", ["tree", "foreign"])
def test_the_data_travels_once_to_each_worker(client, member, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.random((4000, 50)), rng.integers(2, size=4000)
    monkeypatch.setattr(
        "skensemble.ensemble._bagged.growing.batch_size", lambda *_: 1
    )  # a task a tree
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


@pytest.mark.parametrize("step", ["merge", "sort", "set_index"])
def test_rows_keep_their_labels_on_a_cluster(client, step):
    check_rows_keep_their_labels(STEPS[step](dd.from_pandas(table(), 4)))


def test_the_trees_of_one_group_spread_over_the_workers(client):
    X, y, X_test, _ = classes()
    template = RandomForestClassifier(20, random_state=0)
    forest, tasks = tasks_run(client, lambda: fit_forest(template, *chunked(X, y)))
    assert len({worker for name, worker in tasks if name == "grow"}) == 2
    assert_array_equal(forest.predict_proba(X_test), template.fit(X, y).predict_proba(X_test))


def test_trees_grow_where_the_partitions_lie(client):
    X, y, X_test, y_test = classes()
    parts = dask.persist(*chunked(X, y))
    distributed.wait(parts)
    template = RandomForestClassifier(22, random_state=0)
    forest, tasks = tasks_run(client, lambda: fit_forest(template, *parts, n_groups=4))
    assert len({worker for name, worker in tasks if name == "grow"}) == 2
    assert not [name for name, _ in tasks if "deal" in name]
    assert type(forest) is RandomForestClassifier and not hasattr(template, "estimators_")
    assert len({member.random_state for member in forest}) == 22
    assert {member.tree_.weighted_n_node_samples[0] for member in forest} == {750}
    assert forest.score(X_test, y_test) > template.fit(X, y).score(X_test, y_test) - 0.06
    with dask.config.set(scheduler="synchronous"):
        again = fit_forest(template, *chunked(X, y), n_groups=4)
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
    parts = chunked(X[order], y[order])
    forest, tasks = tasks_run(client, lambda: fit_forest(template, *parts, n_groups=4))
    assert [name for name, _ in tasks if "deal" in name]
    with dask.config.set(scheduler="synchronous"):
        shuffled = fit_forest(template, *chunked(X, y), n_groups=4)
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
    forest = fit_forest(template, parts.drop(columns="label"), parts["label"], n_groups=4)
    local = template.fit(X, frame["label"])
    assert forest.schema_.kinds == local.schema_.kinds
    assert list(forest.schema_.levels[0]) == list(local.schema_.levels[0])
    assert_array_equal(forest.classes_, local.classes_)
    assert_array_equal(forest.feature_names_in_, X.columns)
    assert_array_equal(forest.predict(X), frame["label"])
    skensemble.save(forest, tmp_path / "forest.npz")
    assert_array_equal(skensemble.load(tmp_path / "forest.npz").predict(X), frame["label"])


def test_a_dead_worker_does_not_end_a_fit_under_joblib(client, tmp_path):
    class EndsItsWorkerOnce(DecisionTreeClassifier):
        def fit(self, X, y, sample_weight=None):
            with suppress(FileExistsError):
                (tmp_path / "died").touch(exist_ok=False)
                os._exit(1)
            return super().fit(X, y, sample_weight)

    X, y, X_test, _ = classes(500)
    model = BaggingClassifier(EndsItsWorkerOnce(), 6, n_jobs=-1, random_state=0)
    with joblib.parallel_config(backend="dask"):
        found = model.fit(X, y).predict_proba(X_test)
    assert (tmp_path / "died").exists()
    assert_array_equal(found, model.set_params(n_jobs=1).fit(X, y).predict_proba(X_test))
    client.wait_for_workers(2)


@pytest.mark.usefixtures("in_process")
class TestInProcess:
    @pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample", {1: 3}])
    @pytest.mark.parametrize("is_weighted", [False, True])
    def test_data_within_the_budget_gives_the_local_model(self, class_weight, is_weighted):
        X, y, X_test, _ = classes(400)
        weight = np.arange(400) // 100 if is_weighted else None  # The first partition has none.
        template = RandomForestClassifier(5, class_weight=class_weight, random_state=0)
        parts = *chunked(X, y, 90), da.from_array(weight, 70) if is_weighted else None
        expected = template.fit(X, y, weight).predict_proba(X_test)
        assert_array_equal(fit_forest(template, *parts).predict_proba(X_test), expected)

    @pytest.mark.parametrize("chunks", [(600,), (100,) * 6, (600, 0)])
    @pytest.mark.parametrize(("budget", "n_groups"), [(33_600, 1), (33_599, 2), ("12kB", 3)])
    def test_groups_are_as_large_as_the_budget_allows(self, chunks, budget, n_groups):
        X, y, *_ = values(600)  # 56 bytes a row
        template = ExtraTreesRegressor(6, max_depth=1, random_state=0)
        forest = fit_forest(template, *chunked(X, y, chunks), memory_budget=budget)
        assert {member.tree_.n_node_samples[0] for member in forest} == {600 // n_groups}

    def test_a_partition_over_the_budget_is_divided(self):
        X, y, *_ = values(600)
        template = ExtraTreesRegressor(3, max_depth=1, random_state=0)
        forest = fit_forest(template, *chunked(X, y, (500, 50, 50)), memory_budget="12kB")
        assert {member.tree_.n_node_samples[0] for member in forest} == {200}

    def test_weights_stay_with_their_rows_in_groups(self):
        X = np.random.default_rng(0).random((600, 2))
        weight = np.where(np.arange(600) < 200, 0, X[:, 0])
        parts = *chunked(X, X[:, 1], 100), da.from_array(weight, 250)
        roots = [each.tree_ for each in fit_forest(ExtraTreesRegressor(4), *parts, n_groups=4)]
        assert [root.n_node_samples[0] for root in roots] == [100] * 4
        total = sum(root.weighted_n_node_samples[0] * root.value[0, 0, 0] for root in roots)
        assert total == pytest.approx(weight @ X[:, 1])

    @pytest.mark.parametrize("n_rare", [3, 20, 21, 400])  # Up to 20 rows are copied.
    def test_balanced_classes_have_equal_weight_in_the_whole_forest(self, n_rare):
        rng = np.random.default_rng(0)
        X, y, weight = rng.random((1000, 2)), rng.permutation(1000) < n_rare, rng.random(1000)
        template = ExtraTreesClassifier(5, max_depth=1, class_weight="balanced", random_state=0)
        forest = fit_forest(template, *chunked(X, y, 200), da.from_array(weight, 200), n_groups=5)
        roots = [each.tree_.weighted_n_node_samples[0] * each.tree_.value[0, 0] for each in forest]
        assert sum(roots) == pytest.approx([sum(roots).mean()] * 2)
        n_seen = sum(each.tree_.n_node_samples[0] for each in forest)
        assert n_seen == 1000 + (4 * n_rare if n_rare <= 20 else 0)

    @pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {True: 500}])
    def test_a_class_with_fewer_rows_than_groups_is_predicted(self, class_weight):
        X = np.random.default_rng(0).random((4000, 2))
        y = X[:, 0] > np.sort(X[:, 0])[-5]
        template = RandomForestClassifier(10, class_weight=class_weight, random_state=0)
        forest = fit_forest(template, *chunked(X, y, 400), n_groups=10)
        assert forest.predict(X[y]).mean() > 0.7 and forest.predict(X[~y]).mean() < 0.01

    @pytest.mark.parametrize("step", STEPS)
    def test_rows_keep_their_labels(self, step, tmp_path):
        with dask.config.set(temporary_directory=str(tmp_path)):
            check_rows_keep_their_labels(STEPS[step](dd.from_pandas(table(), 4)))

    def test_parquet_files(self, tmp_path):
        pytest.importorskip("pyarrow")
        dd.from_pandas(table(), 6).to_parquet(tmp_path)
        frame = dd.read_parquet(tmp_path)
        check_rows_keep_their_labels(frame)
        check_rows_keep_their_labels(frame[frame["k"] > 5])
        # Taken apart first, the columns come in different numbers of partitions.
        X, y = frame[["a", "k", "w"]].persist(), frame["y"].persist()
        assert X.npartitions != y.npartitions
        for parts in [(X, y), (X.values, y.values)]:
            forest = fit_forest(RandomForestClassifier(2, max_features=None), *parts)
            assert [member.get_n_leaves() for member in forest] == [2, 2]

    def test_rows_that_were_reordered_apart_are_refused(self):
        frame, forest = dd.from_pandas(table(), 3), RandomForestClassifier(2)
        shuffled = frame.shuffle("k")
        with pytest.raises(ValueError, match="X and y are shuffled.*separately"):
            fit_forest(forest, shuffled[["a"]].values, shuffled["y"].values)
        with pytest.raises(ValueError, match="same index in different orders"):
            fit_forest(forest, frame[["a"]], frame["y"].map_partitions(lambda part: part[::-1]))

    def test_a_rare_class_in_one_partition_reaches_every_tree(self):
        X = np.random.default_rng(0).random((8000, 2))
        y = np.arange(8000) >= 7980
        forest = fit_forest(ExtraTreesClassifier(4, max_depth=1), *chunked(X, y, 2000), n_groups=4)
        assert [member.tree_.value[0, 0, 1] for member in forest] == [5 / 2000] * 4

    @pytest.mark.parametrize("is_sorted", [False, True])
    def test_no_row_is_left_out_when_partitions_outnumber_trees(self, is_sorted):
        X, y, *_ = values(500)
        y = np.sort(y) if is_sorted else y
        template = ExtraTreesRegressor(3, random_state=0)
        with pytest.warns(UserWarning, match="over memory_budget.*n_estimators to 28"):
            forest = fit_forest(template, *chunked(X, y, 45), memory_budget="1kB")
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
        dense = fit_forest(template, X, y, n_groups=4)
        forest = fit_forest(template, X.map_blocks(sparse.csr_matrix), y, n_groups=4)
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
            (ValueError, "inconsistent", (forest, gaps[["y"]], gaps["y"][gaps["age"] != "?"])),
            (TypeError, "y must be a Dask", (forest, X, None)),
            (TypeError, "sample_weight must be a Dask", (forest, X, y, np.ones(200))),
            (ValueError, "Negative.*sample_weight", (forest, X, y, y - 1)),
            (ValueError, "sample_weight is zero", (forest, X, y, y * 0)),
        ]:
            with pytest.raises(error, match=words):
                fit_forest(*arguments)
        with pytest.raises(ValueError, match="n_groups"):
            fit_forest(forest, X, y, n_groups=0)
        for budget in (0, "plenty", None, np.nan):
            with pytest.raises(ValueError, match="memory_budget"):
                fit_forest(forest, X, y, memory_budget=budget)


@pytest.mark.parametrize("where", ["client", "in_process"])
def test_progress_counts_the_trees_and_changes_none(where, request, capsys):
    request.getfixturevalue(where)
    X, y, X_test, _ = values(300)
    forest = fit_forest(RandomForestRegressor(9, random_state=0, verbose=1), *chunked(X, y))
    assert "9/9" in "".join(capsys.readouterr())
    local = RandomForestRegressor(9, random_state=0).fit(X, y)
    assert_array_equal(forest.predict(X_test), local.predict(X_test))
