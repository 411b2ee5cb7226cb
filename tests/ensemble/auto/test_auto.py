import itertools
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import make_friedman1
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.svm import SVC

import skensemble
from skensemble import AutoEnsembleClassifier, AutoEnsembleRegressor
from skensemble.ensemble._auto import folds, task, trees

both = pytest.mark.parametrize("kind", [AutoEnsembleClassifier, AutoEnsembleRegressor])


def problem(kind, n_rows=150, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = 2 * X[:, 0] + (X[:, 1] > 0) + rng.normal(scale=0.3, size=n_rows)
    return X, np.where(y > 0.5, "yes", "no") if kind is AutoEnsembleClassifier else y


def answer(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def column(model, name):
    return dict(zip(model.leaderboard_["member"], model.leaderboard_[name], strict=True))


def test_the_blend_beats_a_booster_and_knows_its_own_loss():
    X, y = make_friedman1(2400, noise=1, random_state=0)
    model = AutoEnsembleRegressor(random_state=0).fit(X[:400], y[:400])
    booster = skensemble.HistGradientBoostingRegressor().fit(X[:400], y[:400])
    error, other = (root_mean_squared_error(y[400:], m.predict(X[400:])) for m in (model, booster))
    assert error < 0.85 * other
    assert list(column(model, "loss")) == ["additive", "forest", "kernel", "boosting", "blend"]
    assert 0.95 * error < column(model, "loss")["blend"] < 1.2 * error
    assert (model.leaderboard_["seconds"] >= 0).all()
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X[400:], coverage).T
        assert np.mean((low <= y[400:]) & (y[400:] <= high)) == pytest.approx(coverage, abs=0.06)


@both
@pytest.mark.parametrize("n_columns", [5, 100])
def test_the_estimate_is_not_optimistic_on_noise(kind, n_columns):
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(60, n_columns)), rng.permutation(60) % 2
        chance = np.log(2) if kind is AutoEnsembleClassifier else 0.5
        ratios.append(column(kind(random_state=seed).fit(X, y), "loss")["blend"] / chance)
    assert 0.99 < np.mean(ratios) < 1.1


def test_members_without_weight_are_dropped():
    X, _ = problem(AutoEnsembleRegressor)
    model = AutoEnsembleRegressor(random_state=0).fit(X, X[:, 0] > 0.3)
    weights = model.leaderboard_["weight"][:-1]
    assert 0 < len(model.model_) == np.count_nonzero(weights) < len(weights)


@both
def test_a_seed_gives_one_model_for_any_n_jobs(kind):
    X, y = problem(kind)
    one, two = (kind(random_state=0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(answer(one, X), answer(two, X))


@pytest.mark.parametrize("limit", [150, 300])
def test_the_time_limit_is_kept_and_gives_the_blend_so_far(limit, monkeypatch):
    X, y = make_friedman1(600, random_state=0)
    ticks = itertools.count()  # Each look at this clock takes a second, on any machine.
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    model = AutoEnsembleRegressor(time_limit=limit, random_state=0).fit(X, y)
    assert 0.9 * limit < next(ticks) < 1.1 * limit
    assert model.score(X, y) > 0.9


@both
def test_with_no_time_the_model_is_the_best_constant(kind):
    X, y = problem(AutoEnsembleRegressor)
    model = kind(time_limit=1e-9).fit(X, y > 1)
    assert list(model.leaderboard_["member"]) == ["blend"]
    assert_allclose(answer(model, X).reshape(len(X), -1)[:, -1], np.mean(y > 1))


def test_groups_keep_copies_of_a_row_from_flattering_the_estimate():
    rng, groups = np.random.default_rng(0), np.arange(200) // 5
    X, y = rng.normal(size=(40, 5))[groups], rng.normal(size=40)[groups]
    leaky, grouped = (
        column(AutoEnsembleRegressor(random_state=0).fit(X, y, groups=given), "loss")["blend"]
        for given in (None, groups)
    )
    assert leaky < 0.3 * y.std() and grouped > 0.9 * y.std()


def test_time_splits_still_learn_from_the_latest_rows():
    X = np.random.default_rng(0).random((200, 1))
    X[150::5] += 1  # Only the last test fold has such rows.
    y = 10 * X[:, 0]
    model = AutoEnsembleRegressor(cv=TimeSeriesSplit(3), random_state=0).fit(X, y)
    assert model.predict([[1.6]])[0] > 14 > y[:150].max()
    assert column(model, "loss")["blend"] > 1  # No fold saw them coming.


@pytest.mark.parametrize(
    "cv",
    [3, ShuffleSplit(1, random_state=0, test_size=0.3), RepeatedKFold(n_splits=2, n_repeats=2)],
)
def test_folds_may_hold_a_row_out_never_or_twice(cv):
    X, y = problem(AutoEnsembleRegressor, 400)
    members = [("line", LinearRegression())]
    model = AutoEnsembleRegressor(cv=cv, estimators=members, random_state=0).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.93


@both
def test_large_tables_get_two_folds_and_a_sample_for_the_cheap_members(kind, monkeypatch):
    monkeypatch.setattr(folds, "_MANY_ROWS", 500)
    monkeypatch.setattr(task, "_MOST_SAMPLED_ROWS", 300)
    X, y = problem(kind, 1500)
    model = kind(random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.92
    assert max(model.leaderboard_["loss"]) < (0.4 if is_classifier(model) else 1)


def test_a_member_of_the_users_gets_the_weight_that_it_earns():
    X = np.random.default_rng(0).normal(size=(100, 8))
    model = AutoEnsembleRegressor(estimators=[("line", LinearRegression())], random_state=0)
    model.fit(X, 100 + X.sum(axis=1))
    assert column(model, "weight")["line"] == pytest.approx(1, abs=0.01)
    assert_allclose(model.predict(X / 2), 100 + X.sum(axis=1) / 2, atol=0.02)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_a_classifier_of_the_users_keeps_the_order_of_the_classes(cuts):
    X = np.random.default_rng(0).normal(size=(150, 8))
    y = np.array(["c", "a", "b"])[np.digitize(X.sum(axis=1), cuts)]
    members = [("line", LogisticRegression())]
    model = AutoEnsembleClassifier(estimators=members, random_state=0).fit(X, y)
    assert column(model, "weight")["line"] > 0.2
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize(
    "estimators", [[LogisticRegression()], [("svm", SVC())], [("kernel", LogisticRegression())]]
)
def test_unfit_estimators_are_refused(estimators):
    with pytest.raises(ValueError, match=r"^estimators"):
        AutoEnsembleClassifier(estimators=estimators).fit(*problem(AutoEnsembleClassifier))


@both
def test_weights_decide_between_rows_that_disagree(kind):
    X, y = np.tile(np.arange(4.0), 50)[:, None], np.arange(200) // 100
    model = kind(random_state=0).fit(X, y, sample_weight=1e-20 * np.where(y, 9, 1))
    assert_allclose(answer(model, X).reshape(200, -1)[:, -1], 0.9, atol=0.03)


def test_rows_without_weight_do_no_harm():
    X, y = problem(AutoEnsembleRegressor)
    weight = np.arange(150) % 3
    one, two = (
        AutoEnsembleRegressor(random_state=0).fit(X, target, weight).predict(X)
        for target in (y, np.where(weight, y, 1e9))
    )
    assert_array_equal(one, two)


def test_many_classes_of_which_one_has_one_row_and_one_no_weight():
    rng, y = np.random.default_rng(0), np.append(np.arange(120) % 12, [12, 13])
    X = 4 * rng.normal(size=(14, 5))[y] + rng.normal(size=(122, 5))
    model = AutoEnsembleClassifier(cv=3, random_state=0).fit(X, y, sample_weight=y < 13)
    proba = model.predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)
    assert model.score(X[:120], y[:120]) > 0.95
    assert proba[120, 12] > 1e-3 and proba[:, 13].max() < 1e-6


@both
@pytest.mark.parametrize(("n_rows", "n_columns"), [(30, 4), (80, 200)])
def test_few_rows_and_more_columns_than_rows(kind, n_rows, n_columns):
    X, y = problem(kind, 400, n_columns)
    model = kind(random_state=0).fit(X[:n_rows], y[:n_rows])
    assert model.score(X[n_rows:], y[n_rows:]) > 0.75


@both
def test_sparse_input_gives_the_model_of_dense_input(kind):
    X, y = problem(kind)
    X[X < 0] = 0
    dense, stored = (kind(random_state=0).fit(each, y) for each in (X, sparse.csc_array(X)))
    assert_allclose(answer(stored, sparse.csc_array(X)), answer(dense, X), atol=1e-6)


def test_members_that_find_nothing_to_use_are_left_out():
    model = AutoEnsembleRegressor().fit(np.ones((40, 2)), np.arange(40))
    assert not {"additive", "kernel"} & set(model.leaderboard_["member"])
    assert model.predict([[1, 5]]) == pytest.approx(19.5, abs=0.5)


@both
def test_identifiers_free_text_gaps_and_strange_values(kind):
    pd = pytest.importorskip("pandas")
    X, y = problem(kind, 300)
    table = pd.DataFrame(
        {
            "id": [f"row-{at}" for at in range(300)],
            "note": [f"seen {at * 7919} times, they say" for at in range(300)],
            "size": X[:, 0],
            "side": np.where(X[:, 1] > 0, "left", "right"),
        }
    )
    model = kind(random_state=0).fit(table[:200], y[:200])
    assert model.score(table[200:], y[200:]) > 0.88
    row = table[:1]
    far, edge = (row.assign(size=size) for size in (1e300, X[:200, 0].max()))
    assert_allclose(answer(model, far), answer(model, edge), atol=1e-9)
    ends = answer(model, pd.concat([row.assign(size=size) for size in (-1.5, 1.5)]))
    for strange in row.assign(size=np.nan), row.assign(size=0.0, side="middle"):
        assert (ends.min(axis=0) <= answer(model, strange)).all()
        assert (answer(model, strange) <= ends.max(axis=0)).all()


@both
def test_a_saved_model_needs_no_skops(kind, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops", None)
    monkeypatch.setitem(sys.modules, "skops.io", None)
    X, y = problem(kind)
    model = kind(random_state=0).fit(X, y)
    skensemble.save(model, tmp_path / "model")
    loaded = skensemble.load(tmp_path / "model")
    assert_array_equal(answer(loaded, X), answer(model, X))
    assert column(loaded, "loss") == column(model, "loss")
    if not is_classifier(model):
        assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_verbose_shows_each_members_loss(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    model = AutoEnsembleRegressor(verbose=1).fit(*problem(AutoEnsembleRegressor))
    last = capsys.readouterr().out.splitlines()[-1]
    assert "member 4/4" in last and f"boosting={column(model, 'loss')['boosting']:.5g}" in last


def test_a_slow_forest_keeps_the_time_limit_and_its_trees(monkeypatch):
    clock, grow = [0.0], trees.grow

    def a_second_a_tree(columns, target, samples, rules):
        clock[0] += len(samples)
        return grow(columns, target, samples, rules)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(trees, "grow", a_second_a_tree)
    model = AutoEnsembleRegressor(time_limit=50).fit(*problem(AutoEnsembleRegressor))
    assert clock[0] <= 15 and "forest" in column(model, "loss")


def test_a_time_limit_that_is_not_reached_changes_nothing():
    X, y = problem(AutoEnsembleRegressor)
    free, limited = (
        AutoEnsembleRegressor(time_limit=limit, random_state=0).fit(X, y) for limit in (None, 1e6)
    )
    assert_array_equal(limited.leaderboard_["loss"], free.leaderboard_["loss"])


@both
def test_fewer_than_five_groups_get_a_fold_each(kind):
    (X, y), groups = problem(kind), np.arange(150) % 3
    found, expected = (kind(cv=cv, random_state=0).fit(X, y, groups=groups) for cv in (None, 3))
    assert_array_equal(answer(found, X), answer(expected, X))
    with pytest.raises(ValueError, match=r"^groups must have at least two"):
        kind().fit(X, y, groups=0 * groups)


def test_a_member_of_the_users_reads_records():
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=list("abc"))
    model = AutoEnsembleRegressor(estimators=[("line", LinearRegression())]).fit(X, X.sum(axis=1))
    assert column(model, "weight")["line"] > 0
    records = X[list("cab")].assign(request=7).to_dict("records")
    assert_allclose(model.predict(records), model.predict(X))


def test_a_member_of_the_users_that_does_not_suit_the_data_is_left_out():
    X, _ = problem(AutoEnsembleClassifier)
    model = AutoEnsembleClassifier(estimators=[("line", LogisticRegression())])
    with pytest.warns(FitFailedWarning, match="'line' of estimators is left out"):
        model.fit(X, np.arange(len(X)) == 0)
    assert "line" not in column(model, "loss") and "forest" in column(model, "loss")


def test_a_member_with_several_outputs_is_refused():
    member = skensemble.HistGradientBoostingRegressor("quantile", quantile=[0.1, 0.9], max_iter=1)
    with pytest.raises(ValueError, match=r"^estimators has 'band'"):
        AutoEnsembleRegressor(estimators=[("band", member)]).fit(*problem(AutoEnsembleRegressor))
