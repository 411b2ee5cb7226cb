"""Bagging over our own trees, and over other estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

from skensemble.ensemble import BaggingClassifier, BaggingRegressor
from skensemble.tree import DecisionTreeClassifier, DecisionTreeRegressor

# The logistic regression of scikit-learn 1.6 passes options that SciPy has deprecated.
pytestmark = pytest.mark.filterwarnings("error", "ignore:scipy.optimize:DeprecationWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 4))
VALUES = X[:, 0] - X[:, 1] + rng.normal(size=90)
LABELS = np.array(["no", "yes"])[(VALUES > 0.5).astype(int)]


class MemberByMember(DecisionTreeClassifier):
    """A subclass, which bagging has to fit as it would any other estimator."""


class Recorder(RegressorMixin, BaseEstimator):
    def fit(self, X, y, tag=None):
        self.X_, self.tag_ = X, tag
        return self

    def predict(self, X, shift=0.0):
        assert type(X) is type(self.X_)
        return np.full(X.shape[0], shift)


@pytest.mark.parametrize(
    ("tree", "bagging"),
    [
        ({}, {}),
        ({"max_features": 0.5}, {"max_features": 3, "bootstrap": False, "max_samples": 0.6}),
        ({"splitter": "random"}, {"max_features": 3}),
        # A stump, since a repeated column changes how ties in small nodes are broken.
        ({"max_depth": 1}, {"bootstrap_features": True}),
        ({"class_weight": {"no": 1, "yes": 5}, "max_depth": 2}, {}),
        ({"max_depth": 2}, {"voting": "hard"}),
    ],
    ids=str,
)
def test_the_batched_engine_equals_fitting_each_tree(tree, bagging):
    batched, one_by_one = (
        BaggingClassifier(kind(**tree), 5, random_state=0, **bagging).fit(X, LABELS)
        for kind in (DecisionTreeClassifier, MemberByMember)
    )
    assert hasattr(batched, "schema_") and not hasattr(one_by_one, "schema_")
    assert_allclose(batched.predict_proba(X), one_by_one.predict_proba(X), atol=1e-12)
    assert_allclose(batched.predict_log_proba(X), one_by_one.predict_log_proba(X), atol=1e-12)


def test_class_weight_of_a_member_means_the_users_labels():
    member = LogisticRegression(class_weight={"no": 1, "yes": 1000})
    bagging = BaggingClassifier(member, 3, random_state=0).fit(X * 0, LABELS)
    assert set(bagging.predict(X * 0)) == {"yes"}


def test_constraints_and_categories_follow_their_columns():
    data = np.column_stack([X[:, :3], np.arange(90) % 3])
    tree = DecisionTreeRegressor(monotonic_cst=[0, 1, 0, 0], categorical_features=[3])
    bagging = BaggingRegressor(tree, 8, max_features=2, random_state=0).fit(data, VALUES)
    line = np.tile(data[0], (30, 1))
    line[:, 1] = np.linspace(-3, 3, 30)
    assert np.diff(bagging.predict(line)).min() >= -1e-12
    members = list(zip(bagging, bagging.estimators_features_, strict=True))
    assert all((tree.is_categorical_ is not None) == (3 in columns) for tree, columns in members)
    expected = np.mean([tree.predict(data[:, columns]) for tree, columns in members], axis=0)
    assert_allclose(bagging.predict(data), expected)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_members_get_frames_with_unique_names(library):
    frame = pytest.importorskip(library).DataFrame({"x": X[:, 0], "c": list("uvw") * 30})
    params = {"n_estimators": 8, "bootstrap_features": True, "random_state": 0}
    others = BaggingRegressor(Recorder(), **params).fit(frame, VALUES)
    trees = BaggingRegressor(**params).fit(frame, VALUES)
    assert any(len(set(columns)) == 1 for columns in others.estimators_features_)
    for other, tree in zip(others, trees, strict=True):
        assert type(other.X_) is type(frame) and len(set(other.X_.columns)) == 2
        assert tree.feature_names_in_.tolist() == list(other.X_.columns)
    assert_array_equal(others.predict(frame), np.zeros(90))


def test_members_that_lack_a_class_are_aligned():
    y = np.r_[0, 1 + np.arange(89) % 2]
    bagging = BaggingClassifier(KNeighborsClassifier(1), 30, oob_score=True, random_state=0)
    bagging.fit(X, y)
    has_drawn = np.mean([0 in rows for rows in bagging.estimators_samples_])
    assert 0 < has_drawn < 1
    assert bagging.predict_proba(X)[0, 0] == pytest.approx(has_drawn)
    assert bagging.oob_decision_function_[0, 0] == 0
    assert_allclose(bagging.oob_decision_function_.sum(axis=1), 1)


def test_decision_function_averages_each_class_over_the_members_that_drew_it():
    class Unweighted(LogisticRegression):
        def fit(self, X, y):
            return super().fit(X, y)

    y = np.r_[0, 1 + np.arange(89) % 2]
    bagging = BaggingClassifier(Unweighted(), 8, random_state=0).fit(X, y)
    complete = [member for member in bagging if len(member.classes_) == 3]
    assert 0 < len(complete) < 8
    expected = np.mean([member.decision_function(X)[:, 0] for member in complete], axis=0)
    assert_allclose(bagging.decision_function(X)[:, 0], expected)
    assert_allclose(np.exp(bagging.predict_log_proba(X)), bagging.predict_proba(X))


def test_new_classes_are_refused_for_members_that_cannot_be_widened():
    bagging = BaggingClassifier(KNeighborsClassifier(), 2, warm_start=True).fit(X, LABELS)
    with pytest.raises(ValueError, match="maybe"):
        bagging.set_params(n_estimators=3).fit(X, ["maybe", "no", "yes"] * 30)
    assert len(bagging) == 2


def test_warm_start_may_change_the_estimator():
    bagging = BaggingRegressor(n_estimators=1, warm_start=True).fit(X, VALUES)
    bagging.set_params(estimator=Ridge(), n_estimators=2).fit(X, VALUES)
    assert_allclose(bagging.predict(X), (bagging[0].predict(X) + bagging[1].predict(X)) / 2)


def test_metadata_is_routed_and_follows_the_rows():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BaggingRegressor(Recorder()).fit(X, VALUES, tag=np.arange(90))
    with config_context(enable_metadata_routing=True):
        member = Recorder().set_fit_request(tag=True).set_predict_request(shift=True)
        bagging = BaggingRegressor(member, 2).fit(X, VALUES, tag=np.arange(90))
        assert_array_equal(bagging[1].tag_, bagging.estimators_samples_[1])
        assert_array_equal(bagging.predict(X, shift=3.0), np.full(90, 3.0))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_features": 5}, "max_features must be <= n_features"),
        ({"max_samples": 91, "bootstrap": False}, "without replacement"),
        ({"oob_score": True, "bootstrap": False}, "bootstrap=True"),
        ({"oob_score": True, "warm_start": True}, "warm_start=False"),
        ({"estimator": DecisionTreeRegressor(max_depth=0)}, "max_depth"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        BaggingRegressor(**params).fit(X, VALUES)
