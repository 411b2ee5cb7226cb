"""Kinds of fault that tree libraries have had, each tried on every estimator that could have it."""

import pickle

import numpy as np
import pytest
from joblib import parallel_config
from joblib.parallel import ThreadingBackend
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skensemble
from tests.catalog import (
    ALL,
    CLASSIFIERS,
    REGRESSORS,
    SUPERVISED,
    answer,
    each,
    make,
    problem,
    taking,
)

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings(
    "error",
    "ignore:.*recommended to use bootstrap=True",
    "ignore:.*options of the L-BFGS-B solver",  # LogisticRegression of scikit-learn 1.6
)

TREES = [name for name in ALL if name.startswith(("DecisionTree", "ExtraTreeC", "ExtraTreeR"))]
GRADIENT_BOOSTERS = [name for name in ALL if "GradientBoosting" in name]
HALVES = np.arange(80) % 2


def assert_learns(name, X, y=HALVES, weight=None, **params):
    """Fit a target of zeros and ones that X determines."""
    model = make(name, **params).fit(X, y, sample_weight=weight)
    assert_allclose(model.predict(X), y, atol=0.2)
    return model


# Precision


@each(SUPERVISED)
@pytest.mark.parametrize(
    "values",
    [1_900_000_000 + HALVES, 1e-12 * HALVES, (2 * 10**12 + HALVES).astype("M8[ms]")],
    ids=["identifiers", "tiny", "milliseconds"],
)
def test_close_values_are_told_apart(name, values):
    assert_learns(name, pd.DataFrame({"x": values}))


@each(TREES)
def test_the_published_threshold_is_the_boundary(name):
    for X in np.random.default_rng(0).random((20, 2, 1)):
        model = make(name).fit(X, [0, 1])
        threshold, tree = model.tree_.threshold[0], model.tree_
        reached = model.apply([[threshold], [np.nextafter(threshold, 2)]])
        assert reached.tolist() == [tree.children_left[0], tree.children_right[0]]


@each(REGRESSORS)
def test_signal_survives_a_huge_offset(name):
    model = make(name).fit(HALVES[:, None], 1e12 + HALVES)
    assert_allclose(model.predict([[0], [1]]) - 1e12, [0, 1], atol=0.1)


class CountedThreads(ThreadingBackend):
    n_tasks = 0

    def submit(self, *arguments, **options):
        self.n_tasks += 1
        return super().submit(*arguments, **options)


# Histogram boosting shares out rows, not members, and needs far more of them: see its own tests.
@each([name for name in taking("n_jobs") if not name.startswith("Hist")])
def test_threads_change_no_bit(name):
    X, y = problem(name)
    alone, threads = make(name, 12, n_jobs=1).fit(X, y), CountedThreads()
    with parallel_config(threads):  # left to choose, so small a fit would start no worker
        shared = make(name, 12, n_jobs=2).fit(X, y)
    assert threads.n_tasks > 1
    rows = np.random.default_rng(1).normal(size=(1500, 3))
    assert_array_equal(answer(alone, rows), answer(shared, rows))


# Weights


@each(SUPERVISED)
def test_small_weights_still_learn(name):
    assert_learns(name, HALVES[:, None], weight=np.full(80, 1e-12))


@each(REGRESSORS)
def test_only_the_weighted_row_counts(name):
    X, y = problem(name)
    model = make(name).fit(X, y, sample_weight=np.arange(80) == 17)
    assert_allclose(model.predict(X), y[17])


@each(taking("bootstrap"))
def test_zero_weight_without_replacement(name):
    X, y = problem(name, n_rows=20)
    model = make(name, bootstrap=False).fit(X, y, sample_weight=np.arange(20) > 0)
    assert np.isfinite(answer(model, X)).all()


@each(ALL)
def test_weights_over_thirty_orders_of_magnitude(name):
    X, y = problem(name)
    model = make(name).fit(X, y, sample_weight=np.logspace(-30, 0, 80))
    assert np.isfinite(answer(model, X)).all()
    assert np.isfinite(getattr(model, "feature_importances_", 0)).all()
    for member in np.ravel(getattr(model, "estimators_", [model])):
        if hasattr(member, "tree_"):
            # A histogram tree's nodes hold the change of the loss, which is a fall.
            sign = -1 if name.startswith("Hist") else 1
            assert (sign * member.tree_.impurity >= 0).all()


@each(taking("oob_score", SUPERVISED))
def test_rows_in_every_bag_are_left_out_of_the_score(name):
    X, y = problem(name)
    with pytest.warns(UserWarning, match="OOB"):
        model = make(name, 2, bootstrap=True, oob_score=True).fit(X, y)
    always = np.isin(np.arange(80), np.intersect1d(*model.estimators_samples_))
    if name in CLASSIFIERS:
        estimates = model.oob_decision_function_
        expected = np.mean(estimates[~always].argmax(axis=1) == y[~always])
    else:
        estimates = model.oob_prediction_[:, None]
        expected = r2_score(y[~always], estimates[~always])
    assert always.any()
    assert_array_equal(np.isnan(estimates).all(axis=1), always)
    assert model.oob_score_ == pytest.approx(expected)


# Missing values and containers


@each(SUPERVISED)
def test_missing_against_present_is_learned(name):
    assert_learns(name, np.where(HALVES, np.nan, 5.0)[:, None])


@each(SUPERVISED)
def test_column_of_gaps_is_ignored(name):
    model = assert_learns(name, np.column_stack([np.full(80, np.nan), HALVES]))
    assert_array_equal(answer(model, [[np.nan, 1]]), answer(model, [[-4.0, 1]]))


@pytest.mark.parametrize("seed", range(8))
def test_gain_counts_missing_rows(seed):
    X = np.column_stack([np.where(HALVES, np.nan, np.arange(80)), np.arange(80) % 3])
    model = make("DecisionTreeRegressor", min_impurity_decrease=0.249, random_state=seed)
    assert_allclose(model.fit(X, HALVES).tree_.impurity, [0.25, 0, 0])


@each(ALL)
def test_read_only_input_and_long_indices(name):
    X, y = problem(name)
    weight, stored = np.ones(80), sparse.csc_array(X)
    stored.indices, stored.indptr = stored.indices.astype("i8"), stored.indptr.astype("i8")
    for array in (X, y, weight, stored.data, stored.indices, stored.indptr):
        array.flags.writeable = False
    dense, packed = (answer(make(name).fit(Z, y, sample_weight=weight), Z) for Z in (X, stored))
    assert_allclose(dense, packed)


@each(SUPERVISED)
@pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean", "string", "category"])
def test_nullable_columns(name, dtype):
    assert_learns(name, pd.DataFrame({"x": pd.Series(HALVES).astype(dtype).mask(HALVES == 0)}))


@each([*CLASSIFIERS, "VotingClassifier", "StackingClassifier"])
@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("bool", "b"), ("boolean", "b"), ("Int64", "i"), ("string", "O"), ("datetime64[s]", "M")],
)
def test_labels_keep_their_type(name, dtype, kind):
    y = pd.Series(HALVES).astype(dtype)
    members = [("tree", make("DecisionTreeClassifier"))]
    model = make(name) if name in CLASSIFIERS else getattr(skensemble, name)(members)
    predicted = model.fit(HALVES[:, None], y).predict(HALVES[:, None])
    assert predicted.dtype.kind == kind
    assert list(predicted) == list(y)


# Categories


@each(ALL)
def test_levels_are_matched_by_value(name):
    def last_row(*levels):
        return answer(model, pd.DataFrame({"c": pd.Categorical(levels)}))[-1]

    model = make(name).fit(pd.DataFrame({"c": pd.Categorical(list("mnop") * 20)}), HALVES)
    assert_array_equal(last_row("n"), last_row("a", "z", "n"))
    if name == "IsolationForest":
        assert last_row("a") < last_row("m", None)
    else:  # No level is rare, so an unseen one goes with the missing values.
        assert_array_equal(last_row("a"), last_row("m", None))


@each(["DecisionTreeClassifier", "RandomForestRegressor", *GRADIENT_BOOSTERS])
def test_hundreds_of_levels(name):
    level = np.arange(300).repeat(20)
    y = np.random.default_rng(0).integers(0, 2, 300)[level]
    assert_learns(name, pd.DataFrame({"c": pd.Categorical(level)}), y)


@each(taking("categorical_features", REGRESSORS))
def test_partial_dependence_follows_category_splits(name):
    X = np.column_stack([np.arange(80) % 4, np.zeros(80)])
    model = make(name, categorical_features=[0]).fit(X, 10.0 * HALVES)
    curve = partial_dependence(model, X, [0], categorical_features=[0])["average"][0]
    expected = model.predict(X[:4])
    assert_allclose(curve - curve[0], expected - expected[0], atol=1e-9)


# Constraints


@each([name for name in taking("monotonic_cst", SUPERVISED) if "Quantile" not in name])
@pytest.mark.parametrize("place", [0, 1])
def test_monotonic_constraint_stays_with_its_column(name, place):
    rng = np.random.default_rng(0)
    order = [place, 1 - place]
    X = np.column_stack([np.tile(np.arange(40), 3), np.arange(3).repeat(40)])
    y = X[:, 0] + rng.normal(scale=15, size=120) > 20
    model = make(name, categorical_features=[1 - place], monotonic_cst=np.array([1, 0])[order])
    curves = answer(model.fit(X[:, order], y), X[:, order]).reshape(3, 40, -1)[..., -1]
    assert np.diff(curves).min() >= -1e-12
    assert np.diff(curves).max() > 0


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"]
)
def test_monotonic_constraint_holds_under_every_loss(loss):
    x = np.linspace(0, 8, 150)
    y = np.exp(x / 4 + np.cos(4 * x) + np.random.default_rng(0).normal(scale=0.5, size=150))
    params = {"quantile": 0.2} if loss == "quantile" else {}
    model = make("HistGradientBoostingRegressor", 15, loss=loss, monotonic_cst=[1], **params)
    steps = np.diff(model.fit(x[:, None], y).predict(x[:, None]))
    assert steps.min() >= 0 < steps.max()


@each(taking("interaction_cst"))
def test_interaction_constraint_stays_with_its_column(name):
    X = np.random.default_rng(0).integers(0, 2, (150, 3))
    model = make(name, categorical_features=[2], interaction_cst=[[0], [1, 2]])
    model.fit(X, X[:, 0] & X[:, 1])
    raw = getattr(model, "decision_function", model.predict)
    both, first, second, neither = raw([[1, 1, 1], [1, 0, 1], [0, 1, 1], [0, 0, 1]])
    assert both - first == pytest.approx(second - neither)
    assert both > neither


# Classes


@each([name for name in GRADIENT_BOOSTERS if name in CLASSIFIERS])
def test_many_small_classes_do_not_diverge(name):
    X, y = np.random.default_rng(1).random((150, 3)), np.arange(150) % 15
    model = make(name, 10, learning_rate=1.0, max_depth=3, min_samples_leaf=5).fit(X, y)
    assert max(log_loss(y, stage) for stage in model.staged_predict_proba(X)) < np.log(15)


@pytest.mark.parametrize(
    ("name", "params"),
    [(name, {}) for name in CLASSIFIERS]
    + [("HistGradientBoostingClassifier", {"early_stopping": True})]
    + [("GradientBoostingClassifier", {"n_iter_no_change": 2})],
)
def test_class_of_one_row(name, params):
    y = np.append(2 * HALVES, 1)
    model = make(name, **params).fit(y[:, None], y)
    assert model.predict_proba([[0]]).shape == (1, 3)
    assert model.predict([[0], [2]]).tolist() == [0, 2]


def test_members_that_lack_a_class_are_aligned():
    y = np.append(2 * HALVES, 1)
    X = np.array([0, 9, 1])[y, None]
    model = make("BaggingClassifier", 25, estimator=KNeighborsClassifier(1), oob_score=True)
    model.fit(X, y)
    assert min(len(member.classes_) for member in model) == 2
    assert_array_equal(model.predict_proba(X)[:-1], np.eye(3)[y[:-1]])
    assert_array_equal(model.oob_decision_function_[:-1], np.eye(3)[y[:-1]])


@each(taking("warm_start", CLASSIFIERS))
@pytest.mark.parametrize("later", [[0, 2], [0, 1, 2, 3], [1, 2, 3]])
def test_warm_start_on_other_classes_is_refused_or_aligned(name, later):
    y, later = np.arange(90) % 3, np.resize(later, 90)
    model = make(name, warm_start=True).fit(y[:, None], y)
    model.set_params(**make(name, 6, warm_start=True).get_params())
    try:
        model.fit(later[:, None], later)
    except ValueError as error:
        assert "class" in str(error)
    else:
        assert model.predict([[0], [1], [2]]).tolist() == [0, 1, 2]


@each(taking("warm_start"))
def test_warm_start_equals_one_fit(name):
    X, y = problem(name)
    params = {"subsample": 0.7} if name in GRADIENT_BOOSTERS else {}
    stepwise = make(name, 2, warm_start=True, **params).fit(X, y)
    stepwise.set_params(**make(name, 6, warm_start=True, **params).get_params()).fit(X, y)
    assert_allclose(answer(stepwise, X), answer(make(name, 6, **params).fit(X, y), X), atol=1e-12)


# Members of other libraries


@each(["VotingClassifier", "StackingClassifier", "BaggingClassifier", "AdaBoostClassifier"])
def test_class_weight_of_a_member_names_the_real_labels(name):
    y = np.array(["ham", "ham", "spam"] * 20)
    member = make("DecisionTreeClassifier", class_weight={"ham": 1, "spam": 50})
    if name in CLASSIFIERS:
        model = make(name, 1, estimator=member)
    else:
        model = getattr(skensemble, name)([("tree", member)])
    X = np.arange(60)[:, None] % 3 > 0  # where it is true, the classes are tied
    fitted = model.fit(X, y).estimators_[0]
    assert fitted.predict_proba([[True]])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("suffix", "linear"), [("Classifier", LogisticRegression()), ("Regressor", Ridge())]
)
@pytest.mark.parametrize("family", ["Bagging", "Voting", "Stacking"])
def test_members_get_the_data_frame(family, suffix, linear):
    X = pd.DataFrame({"side": np.where(HALVES, "up", "down")})
    by_name = make_pipeline(make_column_transformer((OneHotEncoder(), ["side"])), clone(linear))
    model = getattr(skensemble, family + suffix)(
        by_name if family == "Bagging" else [("m", by_name)]
    )
    if family == "Stacking":
        model.set_params(final_estimator=clone(by_name), passthrough=True)
    assert_allclose(model.fit(X, HALVES).predict(X), HALVES, atol=0.1)


@pytest.mark.parametrize("suffix", ["Classifier", "Regressor"])
def test_stacking_with_folds_that_skip_rows(suffix):
    members = [("tree", make(f"DecisionTree{suffix}"))]
    model = getattr(skensemble, f"Stacking{suffix}")(members, cv=TimeSeriesSplit(3))
    assert_allclose(model.fit(HALVES[:, None], HALVES).predict([[0], [1]]), [0, 1], atol=0.1)


# Exports


@each(["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_nothing_recurses_on_depth(name):
    X, y = np.arange(1100)[:, None], np.arange(1100) % 2
    model = pickle.loads(pickle.dumps(make(name).fit(X, y)))
    assert model.get_depth() > 1000
    assert_array_equal(model.predict(X), y)
    assert skensemble.export_graphviz(model).count(" -> ") == model.tree_.node_count - 1
    assert skensemble.export_text(model, max_depth=2000).count("\n") > model.tree_.node_count


@each(["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize("export", ["export_text", "export_graphviz"])
def test_exports_name_the_side_of_missing_values(name, export):
    model = make(name).fit([[1], [1], [2], [2], [np.nan]], [0, 0, 1, 1, 0])
    text = getattr(skensemble, export)(model).lower()
    assert "missing" in text or "nan" in text
