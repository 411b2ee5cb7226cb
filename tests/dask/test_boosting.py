"""Histogram boosting on a real cluster, held against local fits."""

import pickle
import pkgutil
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error

from skensemble import HistGradientBoostingClassifier as Classifier
from skensemble import HistGradientBoostingRegressor as Regressor
from skensemble import RandomForestRegressor

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
fit_boosting = pytest.importorskip("skensemble.dask").fit_boosting

SMALL = {"max_iter": 4, "max_leaf_nodes": 8, "random_state": 0}


def table(n_rows=2000):
    """Text, gaps, infinity, and a wide column of which one level stands out."""
    rng = np.random.default_rng(0)
    a, b, shop = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.integers(0, 150, n_rows)
    y = a + (b > 0) * a + 3 * (shop == 7) + rng.normal(size=n_rows)
    X = pd.DataFrame({"a": a, "b": b, "shop": [f"s{each}" for each in shop]})
    X.loc[rng.random(n_rows) < 0.1, "b"] = np.nan
    X.loc[5, "a"], X.loc[n_rows - 1, "shop"] = np.inf, None
    return X, y, rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.9)


def spread(X, y, weight=None, n_partitions=3):
    frame = dd.from_pandas(X.assign(y=y, w=weight), npartitions=n_partitions)
    return frame[list(X)], frame["y"], None if weight is None else frame["w"]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def keys_in_memory(client):
    return {key for key, workers in client.who_has().items() if workers}


def three_classes(y):
    return np.array(["low", "mid", "top"])[np.digitize(y, [-1, 1.5])]


@pytest.mark.parametrize(
    ("model", "target", "scale"),
    [
        (Regressor(), np.asarray, None),
        (Regressor(subsample=0.6, max_features=0.7, l2_regularization=1e60), np.asarray, 1e60),
        (Regressor(monotonic_cst={"a": 1}, interaction_cst=[["a", "shop"]]), np.asarray, None),
        (Regressor(loss="poisson"), lambda y: np.maximum(y, 0), 1),
        (Classifier(class_weight={True: 3}), lambda y: y > 1, None),
        (Classifier(class_weight="balanced"), three_classes, 1),
    ],
)
def test_columns_of_few_values_give_the_local_model(client, model, target, scale):
    X, y, weight = table()
    y, weight = target(y), scale and weight * scale
    model = clone(model).set_params(**SMALL)
    fitted, local = fit_boosting(model, *spread(X, y, weight)), clone(model).fit(X, y, weight)
    assert_allclose(scores(pickle.loads(pickle.dumps(fitted)), X), scores(local, X), atol=1e-9)
    assert_array_equal(fitted.predict(X) == y, local.predict(X) == y)
    assert vars(fitted).keys() >= {name for name in vars(local) if name.endswith("_")}
    assert not hasattr(model, "n_iter_")


def test_one_strong_level_among_many_is_fitted_as_far_as_locally(client):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 200, 6000)
    X = pd.DataFrame({"shop": [f"s{each}" for each in shop]})
    y = 3.0 * (shop == 7) + rng.normal(size=6000)
    model = Regressor(max_iter=20, learning_rate=0.3, max_leaf_nodes=3)
    predicted = fit_boosting(model, *spread(X, y)).predict(X)
    assert_allclose(predicted, clone(model).fit(X, y).predict(X), atol=1e-9)
    assert predicted[shop == 7].mean() == pytest.approx(y[shop == 7].mean(), abs=0.05)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (Regressor(keep_best=True), np.asarray),
        (Regressor(loss="gamma", validation_fraction=None, tol=0.02), lambda y: np.exp(y / 4)),
        (Classifier(validation_fraction=300), three_classes),
    ],
)
def test_early_stopping_on_one_partition_is_the_local_one(client, model, target):
    X, y, weight = table()
    stopping = {"max_iter": 40, "learning_rate": 0.7, "early_stopping": True, "n_iter_no_change": 2}
    model, y = clone(model).set_params(**SMALL | stopping), target(y)
    fitted, local = fit_boosting(model, *spread(X, y, weight, 1)), clone(model).fit(X, y, weight)
    assert fitted.n_iter_ == local.n_iter_ < 40
    assert fitted.best_iteration_ == local.best_iteration_
    assert_allclose(fitted.validation_score_, local.validation_score_)
    assert_allclose(fitted.train_score_, local.train_score_)


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_sorted_uneven_and_empty_partitions_lose_nothing(client, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 4))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=len(X))
    y = y if kind is Regressor else y > 0
    order, chunks = np.argsort(y[:40_000]), (0, 25_000, 1, 0, 99, 14_900)
    parts = da.from_array(X[order], (chunks, 4)), da.from_array(y[order], (chunks,))
    model = kind(max_iter=10, learning_rate=0.3, random_state=0)
    losses = [
        mean_squared_error(y[40_000:], each.predict(X[40_000:]))
        if kind is Regressor
        else log_loss(y[40_000:], each.predict_proba(X[40_000:]))
        for each in (fit_boosting(model, *parts), clone(model).fit(X[order], y[order]))
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.005)


def test_an_ordered_column_takes_a_constraint_if_the_partitions_agree_on_it(client):
    y = table()[1]
    sizes = pd.Categorical.from_codes(np.digitize(y, [-1, 1]), ["s", "m", "l"], ordered=True)
    X, model = pd.DataFrame({"size": sizes}), Regressor(**SMALL, monotonic_cst={"size": 1})
    fitted = fit_boosting(model, *spread(X, y))
    assert_allclose(fitted.predict(X), clone(model).fit(X, y).predict(X), atol=1e-9)
    other = X.assign(size=sizes.reorder_categories(["l", "m", "s"]))
    parts = [dask.delayed(each.assign(y=y)) for each in (X, other)]
    frame = dd.from_delayed(parts, verify_meta=False)
    with pytest.raises(ValueError, match="differently"):
        fit_boosting(model, frame[["size"]], frame["y"])


@pytest.mark.parametrize(
    ("model", "X", "y", "weight"),
    [
        (Regressor(), [[1.0]], [2.0], [1.0]),
        (Regressor(), [[np.nan, 1.0]] * 60, np.arange(60.0), np.ones(60)),
        (Classifier(), np.arange(60.0)[:, None], np.ones(60), np.ones(60)),
        (Classifier(), np.arange(90.0)[:, None], np.arange(90) // 30, np.arange(90) // 30),
        (Regressor(loss="gamma"), np.arange(90.0)[:, None], np.arange(-30, 60), np.arange(90) > 40),
    ],
)
def test_degenerate_data_gives_the_local_model(client, model, X, y, weight):
    model, data = clone(model).set_params(**SMALL), list(map(np.array, (X, y, weight)))
    fitted = fit_boosting(model, *(da.from_array(each, 30) for each in data))
    assert_allclose(scores(fitted, X), scores(model.fit(*data), X), atol=1e-9)


def test_a_rare_flag_and_a_rare_gap_keep_their_bins(client):
    X = np.zeros((200_000, 2))
    X[1000:1030, 0], X[-30:, 1] = 1, np.nan
    y = X[:, 0] - np.isnan(X[:, 1])
    model = Regressor(max_iter=1, learning_rate=1, early_stopping=False)
    fitted = fit_boosting(model, da.from_array(X, (20_000, 2)), da.from_array(y, 20_000))
    assert_allclose(fitted.predict(X), y, atol=1e-9)


def test_any_number_of_workers_and_threads_gives_one_model(client, monkeypatch):
    X, y, weight = table(20_000)
    parts, model = spread(X, three_classes(y), weight), Classifier(**SMALL, subsample=0.8)
    on_two = fit_boosting(model, *parts)
    monkeypatch.setattr("skensemble.dask._shards._ROWS_A_THREAD", 1000)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.Client(processes=False, n_workers=1, threads_per_worker=3, **options):
        on_one = fit_boosting(model, *parts)
    assert_array_equal(on_one.decision_function(X), on_two.decision_function(X))
    assert_array_equal(on_one.validation_score_, on_two.validation_score_)


def test_progress_is_shown_and_the_workers_keep_only_their_shards(client, monkeypatch, capsys):
    held = []

    def note_keys(booster):
        held.extend(keys_in_memory(client))
        return True

    monkeypatch.setattr("skensemble.dask._booster.ClusterBooster.is_finite", note_keys)
    before = keys_in_memory(client)
    fit_boosting(Regressor(**SMALL, verbose=1), *spread(*table()))
    shown = "".join(capsys.readouterr())
    assert "4/4" in shown
    assert "loss=" in shown
    assert [dask.utils.key_split(key) for key in set(held) - before] == ["Host"] * 2
    assert keys_in_memory(client) <= before


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Regressor(loss="absolute_error"), "loss='absolute_error'"),
        (Regressor(loss="huber"), "loss='huber'"),
        (Regressor(loss="quantile", quantile=[0.1, 0.9]), "loss='quantile'"),
        (Regressor(early_stopping=True, scoring="r2"), "scoring='r2'"),
        (Regressor(early_stopping=False, keep_best=True), "keep_best"),
        (Regressor(loss="poisson"), "non-negative y"),
        (Regressor(monotonic_cst=[1]), "monotonic_cst"),
        (Regressor(max_iter=0), "max_iter"),
        (RandomForestRegressor(), "model must be"),
    ],
)
def test_parameters_that_cannot_work_are_refused(client, model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_boosting(model, *spread(*table(100), n_partitions=1))


def test_data_that_cannot_work_is_refused(client):
    X = np.random.default_rng(0).random((50, 2))
    parts = da.from_array(X), da.from_array(X[:, 0])
    with pytest.raises(ValueError, match="one column"):
        fit_boosting(Regressor(), parts[0], parts[0])
    with pytest.raises(ValueError, match="warm_start"):
        fit_boosting(Regressor(max_iter=1, warm_start=True).fit(X, X[:, 0]), *parts)
    with pytest.raises(TypeError, match="sparse"):
        fit_boosting(Regressor(), parts[0].map_blocks(sparse.csr_matrix), parts[1])
    with dask.config.set(scheduler="synchronous"), pytest.raises(ValueError, match="Client"):
        fit_boosting(Regressor(), *parts)


@pytest.mark.parametrize(
    "moment", ["_shards.ClusterShards.__enter__", "_booster.Booster.add_round"]
)
def test_a_dead_worker_ends_the_fit_at_once(client, monkeypatch, moment):
    psutil = pytest.importorskip("psutil")
    path, started = f"skensemble.dask.{moment}", []
    method = pkgutil.resolve_name(path)

    def kill_a_worker(*arguments):
        if not started:
            started.append(time.monotonic())
            psutil.Process(client.cluster.workers[0].pid).kill()
        return method(*arguments)

    parts = spread(*table())
    with monkeypatch.context() as patch:
        patch.setattr(path, kill_a_worker)
        with pytest.raises(RuntimeError, match="A worker died"):
            fit_boosting(Regressor(**SMALL), *parts)
    assert time.monotonic() - started[0] < 10
    assert fit_boosting(Regressor(**SMALL), *parts).n_iter_ == 4
    client.wait_for_workers(2, timeout=60)
