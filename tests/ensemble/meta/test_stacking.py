"""Stacking: agreement with scikit-learn, and what the final estimator is allowed to see."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.datasets import make_classification, make_multilabel_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skensemble.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
)
from skensemble.ensemble._meta import held_out
from skensemble.tree import DecisionTreeClassifier, DecisionTreeRegressor

X, CODES = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
LABELS = np.array(["ash", "elm", "oak"])[CODES]
VALUES = X[:, 0] + np.random.default_rng(0).normal(size=120)
GROUPS = np.arange(120) % 10


class Records(BaseEstimator):
    """A final estimator that keeps what it was fitted on."""

    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weight_ = X, y, sample_weight
        return self

    def predict(self, X):
        return np.zeros(X.shape[0], dtype=int)


class RecordingRegressor(RegressorMixin, Records):
    pass


class RecordingClassifier(ClassifierMixin, Records):
    pass


class Remembers(RegressorMixin, BaseEstimator):
    """Predicts 1 where it has seen the value in the first column, and 0 elsewhere."""

    def fit(self, X, y, sample_weight=None):
        self.seen_ = X[:, 0]
        return self

    def predict(self, X):
        return np.isin(X[:, 0], self.seen_).astype(float)


@pytest.fixture
def joblib_calls(monkeypatch):
    """The number of fits in each call of joblib that a stack makes."""
    sizes, iter_parallel = [], held_out.iter_parallel

    def counted(function, tasks, **options):
        sizes.append(len(tasks))
        return iter_parallel(function, tasks, **options)

    monkeypatch.setattr(held_out, "iter_parallel", counted)
    return sizes


@pytest.mark.parametrize("y", [LABELS, CODES == 1])
@pytest.mark.parametrize("options", [{}, {"passthrough": True}, {"stack_method": "predict"}])
def test_classifier_agrees_with_scikit_learn(y, options):
    members = [("a", GaussianNB()), ("b", "drop"), ("c", RidgeClassifier()), ("d", Ridge())]
    weight = np.linspace(1, 3, 120)
    ours = StackingClassifier(members, cv=3, **options).fit(X, y, sample_weight=weight)
    theirs = sklearn.ensemble.StackingClassifier(members, cv=3, **options)
    theirs.fit(X, y, sample_weight=weight)
    for method in ("predict_proba", "decision_function", "transform"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert ours.stack_method_ == theirs.stack_method_


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array, sparse.coo_matrix])
def test_regressor_agrees_with_scikit_learn(container):
    X, y = make_regression(60, 3, noise=9, random_state=0)
    X, members = container(X), [("a", Ridge()), ("b", KNeighborsRegressor())]
    ours = StackingRegressor(members, passthrough=True).fit(X, y)
    theirs = sklearn.ensemble.StackingRegressor(members, passthrough=True).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)
    assert type(ours.transform(X)) is type(theirs.transform(X))


def test_all_fits_share_one_joblib_call_and_the_same_folds(joblib_calls):
    members = [("a", Ridge()), ("b", Ridge())]
    cv = KFold(4, shuffle=True)
    stack = StackingRegressor(members, RecordingRegressor(), cv=cv).fit(X, VALUES)
    assert joblib_calls == [2 * 5]
    assert_array_equal(*stack.final_estimator_.X_.T)
    assert cv.random_state is None


def test_result_does_not_depend_on_n_jobs_or_on_earlier_fits():
    cv = KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    stack = StackingClassifier([("a", GaussianNB()), ("b", KNeighborsClassifier())], cv=cv)
    expected = stack.fit(X, LABELS).predict_proba(X)
    assert_array_equal(stack.set_params(n_jobs=2).fit(X, LABELS).predict_proba(X), expected)


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3, gap=5),
        ShuffleSplit(3, test_size=0.2, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=3, random_state=0),
        [(np.arange(120) < 80, np.arange(120) >= 100)],
    ],
)
def test_final_estimator_gets_the_mean_prediction_for_each_held_out_row(cv):
    weight = np.linspace(1, 2, 120)
    members = [("linear", Ridge()), ("spy", Remembers())]
    stack = StackingRegressor(members, RecordingRegressor(), cv=cv, passthrough=True)
    final = stack.fit(X, VALUES, sample_weight=weight).final_estimator_
    predictions = {}
    for train, test in cv if isinstance(cv, list) else cv.split(X):
        model = Ridge().fit(X[train], VALUES[train], weight[train])
        for row in np.arange(120)[test]:
            predictions.setdefault(row, []).append(model.predict(X[[row]])[0])
    rows = sorted(predictions)
    assert_allclose(final.X_[:, 0], [np.mean(predictions[row]) for row in rows])
    assert not final.X_[:, 1].any()
    assert_array_equal(final.X_[:, 2:], X[rows])
    assert_array_equal(final.y_, VALUES[rows])
    assert_array_equal(final.weight_, weight[rows])


def test_labels_from_repeated_folds_are_not_averaged():
    cv = RepeatedKFold(n_splits=2, n_repeats=3, random_state=0)
    members = [("near", KNeighborsClassifier(1))]
    stack = StackingClassifier(members, RecordingClassifier(), cv=cv, stack_method="predict")
    assert set(stack.fit(X, LABELS).final_estimator_.X_[:, 0]) == {0, 1, 2}


@pytest.mark.parametrize(
    ("cv", "message"),
    [([(np.arange(70), np.arange(60, 120))], "its own training rows"), ([], "holds out no row")],
)
def test_unusable_folds_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        StackingRegressor([("a", Ridge())], cv=cv).fit(X, VALUES)


@pytest.mark.parametrize(
    ("cv", "routing"),
    [(GroupKFold(3), False), (GroupKFold(3), True), (LeaveOneGroupOut(), False), (None, False)],
)
@pytest.mark.parametrize(
    ("Stack", "Final"),
    [(StackingRegressor, RecordingRegressor), (StackingClassifier, RecordingClassifier)],
)
def test_no_member_predicts_a_group_that_it_saw(cv, routing, Stack, Final):
    stack = Stack([("spy", Remembers())], Final(), cv=cv)
    with config_context(enable_metadata_routing=routing):
        stack.fit(GROUPS[:, np.newaxis], CODES, groups=GROUPS)
    assert_array_equal(stack.final_estimator_.X_, np.zeros((120, 1)))


@pytest.mark.parametrize(("asks", "gets"), [(None, True), (True, True), (False, False)])
def test_routed_weights_of_the_final_estimator(asks, gets):
    with config_context(enable_metadata_routing=True):
        members = [("a", Ridge().set_fit_request(sample_weight=True))]
        final = RecordingRegressor().set_fit_request(sample_weight=asks)
        stack = StackingRegressor(members, final).fit(X, VALUES, sample_weight=np.ones(120))
    assert (stack.final_estimator_.weight_ is not None) == gets


def test_out_of_bag_members_are_fitted_once(joblib_calls):
    forest = RandomForestRegressor(30, random_state=0)
    bagging = BaggingRegressor(Ridge(), 30, random_state=0)
    piped = make_pipeline(StandardScaler(), RandomForestRegressor(3, random_state=0))
    unbagged = RandomForestRegressor(3, bootstrap=False, random_state=0)
    members = [("a", forest), ("b", bagging), ("c", piped), ("d", unbagged)]
    stack = StackingRegressor(members, RecordingRegressor(), cv="oob").fit(X, VALUES)
    assert joblib_calls == [1 + 1 + 6 + 6]
    expected = [
        *(
            clone(m).set_params(oob_score=True).fit(X, VALUES).oob_prediction_
            for m in (forest, bagging)
        ),
        *(cross_val_predict(member, X, VALUES) for member in (piped, unbagged)),
    ]
    assert_allclose(stack.final_estimator_.X_.T, expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["predict_proba", "predict"])
def test_rows_in_every_bag_are_left_out(method):
    forest = RandomForestClassifier(5, random_state=0)
    stack = StackingClassifier(
        [("a", forest)], RecordingClassifier(), cv="oob", stack_method=method
    )
    final = stack.fit(X, LABELS).final_estimator_
    shares = forest.set_params(oob_score=True).fit(X, LABELS).oob_decision_function_
    rows = ~np.isnan(shares[:, 0])
    assert not rows.all()
    assert_allclose(final.X_.squeeze(), (shares.argmax(1) if method == "predict" else shares)[rows])
    assert_array_equal(final.y_, CODES[rows])


class DoublingForest(RandomForestRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


class SquaringForest(RandomForestClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X) ** 2


@pytest.mark.parametrize(
    ("member", "method"),
    [
        (QuantileForestRegressor(3, random_state=0), "predict"),
        (DoublingForest(3, random_state=0), "predict"),
        (SquaringForest(3, random_state=0), "predict_proba"),
        (BaggingClassifier(LogisticRegression(), 2, random_state=0), "decision_function"),
    ],
)
def test_members_that_serve_no_plain_average_use_folds(member, method):
    if method == "predict":
        y, stack = VALUES, StackingRegressor([("a", member)], RecordingRegressor(), cv="oob")
    else:
        y, stack = CODES, StackingClassifier([("a", member)], RecordingClassifier(), cv="oob")
        stack.set_params(stack_method=method)
    expected = cross_val_predict(member, X, y, method=method)
    assert_allclose(stack.fit(X, y).final_estimator_.X_.squeeze(), expected)


@pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])
def test_hard_votes_are_learnt_as_votes(kind):
    shallow = {"max_depth": 1} if kind is RandomForestClassifier else {"estimator": GaussianNB()}
    member = kind(n_estimators=25, voting="hard", random_state=0, **shallow)
    stack = StackingClassifier([("a", member)], RecordingClassifier(), cv="oob").fit(X, CODES)
    fitted = stack.estimators_[0]
    votes = np.array([np.eye(3)[each.predict(X).astype(int)] for each in fitted])
    for own, bag in zip(votes, fitted.estimators_samples_, strict=True):
        own[bag] = np.nan
    assert_allclose(stack.final_estimator_.X_, np.nanmean(votes, axis=0))


def test_biased_out_of_bag_predictions_give_way_to_folds():
    X, y = make_classification(600, 4, weights=[0.98], flip_y=0, random_state=0)
    forest = RandomForestClassifier(10, class_weight="balanced", random_state=0)
    stack = StackingClassifier([("a", forest)], RecordingClassifier(), cv="oob").fit(X, y)
    expected = cross_val_predict(forest, X, y, method="predict_proba")[:, 1:]
    assert_allclose(stack.final_estimator_.X_, expected)


@pytest.mark.parametrize("method", ["predict_proba", "predict"])
def test_prefit_members_are_used_as_they_are(method):
    member = GaussianNB().fit(X[:60], LABELS[:60])
    stack = StackingClassifier([("a", member)], cv="prefit", stack_method=method)
    stack.fit(X[60:], LABELS[60:])
    assert stack.estimators_[0] is member
    shares = member.predict_proba(X)
    assert_array_equal(
        stack.transform(X).squeeze(), shares.argmax(1) if method == "predict" else shares
    )


def late_class():
    """Rows in an order that keeps "elm" out of the first half."""
    order = np.argsort(CODES == 1, kind="stable")
    return X[order], LABELS[order], [(np.arange(60), np.arange(60, 120))]


@pytest.mark.parametrize("method", ["predict_proba", "decision_function", "predict"])
def test_fold_that_lacks_a_class(method):
    X, y, cv = late_class()
    members = [("a", LogisticRegression(class_weight={"elm": 3, "oak": 9}))]
    stack = StackingClassifier(members, RecordingClassifier(), cv=cv, stack_method=method)
    with pytest.warns(RuntimeWarning, match="classes in training fold"):
        seen = stack.fit(X, y).final_estimator_.X_
    alone = LogisticRegression(class_weight={"oak": 9}).fit(X[:60], y[:60])
    winners = seen[:, 0].astype(int) if method == "predict" else seen.argmax(axis=1)
    assert_array_equal(stack.classes_[winners], alone.predict(X[60:]))
    assert np.abs(seen).max() < 100
    if method == "predict_proba":
        assert_allclose(seen[:, [0, 2]], alone.predict_proba(X[60:]))


def test_held_out_rows_that_lack_a_class():
    X, y, _ = late_class()
    cv = [(np.arange(60, 120), np.arange(60))]
    stack = StackingClassifier([("a", GaussianNB())], cv=cv).fit(X, y)
    shares = stack.predict_proba(X)
    assert shares.shape == (120, 3)
    assert not shares[:, 1].any()
    assert_array_equal(stack.predict(X), stack.classes_[shares.argmax(axis=1)])
    assert_array_equal(stack.decision_function(X).argmax(axis=1), shares.argmax(axis=1))


def test_class_weight_of_the_final_estimator():
    final = LogisticRegression(class_weight={"oak": 1000})
    stack = StackingClassifier([("a", DummyClassifier())], final).fit(X, LABELS)
    assert set(stack.predict(X)) == {"oak"}


def test_precomputed_kernel():
    def fitted(kernel, X):
        return StackingClassifier([("a", SVC(kernel=kernel))], cv=3).fit(X, LABELS).predict_proba(X)

    assert_allclose(fitted("precomputed", X @ X.T), fitted("linear", X), atol=1e-3)


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("final", [KNeighborsClassifier(), OneVsRestClassifier(GaussianNB())])
@pytest.mark.parametrize("cv", [3, "oob"])
def test_multilabel(n_labels, final, cv):
    X, y = make_multilabel_classification(80, 8, n_classes=n_labels, random_state=0)
    members = [
        ("list", RandomForestClassifier(20, random_state=0)),
        ("array", OneVsRestClassifier(GaussianNB())),
    ]
    stack = StackingClassifier(members, final, cv=cv).fit(X, y)
    assert stack.transform(X).shape == (80, 2 * n_labels)
    assert_array_equal(stack.predict_proba(X) > 0.5, stack.predict(X))
    assert (stack.predict(X) == y).mean() > 0.75


def test_multilabel_with_constant_labels():
    y = np.c_[CODES == 0, np.ones(120), np.zeros(120), np.arange(120) == 0].astype(int)
    stack = StackingClassifier([("a", KNeighborsClassifier())], KNeighborsClassifier()).fit(X, y)
    assert_array_equal(stack.predict_proba(X)[:, 1:3], y[:, 1:3])
    assert_array_equal(stack.predict(X)[:, 1:3], y[:, 1:3])


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("cv", [2, TimeSeriesSplit(2)])
def test_frames_stay_frames(library, cv):
    module = pytest.importorskip(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    frame = make({"size": X[:, 0], "wood": LABELS.tolist()})
    members = [("tree", DecisionTreeRegressor(max_depth=1))]
    stack = StackingRegressor(members, DecisionTreeRegressor(), cv=cv, passthrough=True)
    final = stack.fit(frame, CODES).final_estimator_
    assert stack.estimators_[0].is_categorical_.tolist() == [False, True]
    assert final.feature_names_in_.tolist() == ["stackingregressor_tree", "size", "wood"]
    assert final.is_categorical_.tolist() == [False, False, True]
    assert stack.score(frame, CODES) > 0.4
    assert type(stack.transform(frame)) is type(frame)


@pytest.mark.parametrize("columns", [None, list("abcdef")])
def test_numeric_frame_passed_through_transforms_to_an_array(columns):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=columns, index=np.arange(120)[::-1] // 2)
    stack = StackingRegressor([("a", Ridge())], passthrough=True).fit(frame, VALUES)
    plain = clone(stack).fit(X, VALUES)
    assert isinstance(stack.transform(frame), np.ndarray)
    assert_allclose(stack.transform(frame), plain.transform(X))
    assert_allclose(stack.predict(frame), plain.predict(X))
    named = stack.set_output(transform="pandas").transform(frame)
    assert_array_equal(named.columns, stack.get_feature_names_out())


def test_stacks_nest():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=list("abcdef"))
    inner = StackingRegressor([("a", Ridge())], cv=2, passthrough=True)
    outer = StackingRegressor([("a", Ridge())], inner, cv=2, passthrough=True).fit(frame, VALUES)
    assert_allclose(outer.predict(frame), clone(outer).fit(X, VALUES).predict(X))


def boosters(kind):
    lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")
    options = {"n_estimators": 4, "n_jobs": 1}
    return [
        ("lightgbm", getattr(lightgbm, f"LGBM{kind}")(min_child_samples=5, verbose=-1, **options)),
        ("xgboost", getattr(xgboost, f"XGB{kind}")(enable_categorical=True, **options)),
    ]


@pytest.mark.parametrize("name", ["StackingClassifier", "StackingRegressor", "VotingClassifier"])
def test_lightgbm_and_xgboost_as_members(name):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"first size": X[:, 0], "b": X[:, 1], "lot": pd.Categorical(GROUPS)})
    kind, y = ("Classifier", LABELS) if "Classifier" in name else ("Regressor", VALUES)
    Ours = VotingClassifier if name == "VotingClassifier" else globals()[name]
    ours = Ours(boosters(kind)).fit(frame, y)
    theirs = getattr(sklearn.ensemble, name)(boosters(kind)).fit(frame, y)
    assert_allclose(ours.transform(frame), theirs.transform(frame))
    method = "predict_proba" if name == "StackingClassifier" else "predict"
    assert getattr(ours, method)(frame) == pytest.approx(getattr(theirs, method)(frame), abs=1e-6)
    assert ours.feature_names_in_.tolist() == ["first size", "b", "lot"]


def test_xgboost_on_a_fold_that_lacks_a_class():
    X, y, cv = late_class()
    members = [*boosters("Classifier"), ("tree", DecisionTreeClassifier(max_depth=2))]
    with pytest.warns(RuntimeWarning, match="classes in training fold"):
        stack = StackingClassifier(members, RecordingClassifier(), cv=cv).fit(X, y)
    shares = stack.final_estimator_.X_.reshape(60, 3, 3)
    assert not shares[:, :, 1].any()
    assert_allclose(shares.sum(axis=2), 1, rtol=1e-6)
