"""Voting, and the handling of members that it shares with stacking."""

import inspect

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr, get_tags

from skensemble.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from skensemble.tree import DecisionTreeClassifier

X, CODES = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
LABELS = np.array(["ash", "elm", "oak"])[CODES]
CLASSIFIERS = [
    ("linear", LogisticRegression()),
    ("gone", "drop"),
    ("bayes", GaussianNB()),
    ("near", KNeighborsClassifier()),
]
ALL = [VotingClassifier, VotingRegressor, StackingClassifier, StackingRegressor]


def members_for(Ensemble):
    return CLASSIFIERS if "Classifier" in Ensemble.__name__ else [("linear", Ridge())]


@pytest.mark.parametrize("Ensemble", ALL)
def test_signature_and_tags_are_scikit_learns(Ensemble):
    def parameters(cls):
        return [(p.name, p.kind, p.default) for p in inspect.signature(cls).parameters.values()]

    Stock = getattr(sklearn.ensemble, Ensemble.__name__)
    assert parameters(Ensemble) == parameters(Stock)
    assert get_tags(Ensemble(members_for(Ensemble))) == get_tags(Stock(members_for(Ensemble)))


@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("weights", [None, [1, 9, 2, 1], np.array([0.1, 0, 0.2, 0.3])])
def test_classifier_agrees_with_scikit_learn(voting, weights):
    options = {"voting": voting, "weights": weights}
    ours = VotingClassifier(CLASSIFIERS, **options).fit(X, LABELS)
    theirs = sklearn.ensemble.VotingClassifier(CLASSIFIERS, **options).fit(X, LABELS)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.transform(X), theirs.transform(X))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_array_equal(ours.le_.transform(LABELS), CODES)
    assert hasattr(ours, "predict_proba") == (voting == "soft")
    assert ours.named_estimators_.gone == "drop"


def test_regressor_agrees_with_scikit_learn():
    X, y = make_regression(60, 3, random_state=0)
    members = [("linear", Ridge()), ("near", KNeighborsRegressor())]
    ours = VotingRegressor(members, weights=[3, 1]).fit(X, y)
    theirs = sklearn.ensemble.VotingRegressor(members, weights=[3, 1]).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.transform(X), theirs.transform(X))


@pytest.mark.parametrize("Ensemble", [VotingClassifier, StackingClassifier])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: LogisticRegression(class_weight=weights),
        lambda weights: DecisionTreeClassifier(max_depth=2, class_weight=weights, random_state=0),
        lambda weights: make_pipeline(StandardScaler(), LogisticRegression(class_weight=weights)),
        lambda weights: GridSearchCV(LogisticRegression(), {"class_weight": [weights]}, cv=2),
        lambda weights: VotingClassifier(
            [("inner", LogisticRegression(class_weight=weights))], voting="soft"
        ),
    ],
)
@pytest.mark.parametrize(("y", "heavy"), [(LABELS, "elm"), (CODES + 1, 1)])
def test_class_weight_is_keyed_by_the_users_labels(Ensemble, wrap, y, heavy):
    member = wrap({heavy: 20})
    before = repr(member)
    ensemble = Ensemble([("member", member)]).fit(X, y)
    assert repr(member) == before
    expected = member.fit(X, y).predict_proba(X)
    assert_allclose(ensemble.estimators_[0].predict_proba(X), expected, atol=1e-9)


def test_class_weight_keyed_by_codes_works_as_in_scikit_learn():
    members = [("linear", LogisticRegression(class_weight={0: 1, 1: 20, 2: 1}))]
    for y in (LABELS, CODES + 1):
        theirs = sklearn.ensemble.VotingClassifier(members).fit(X, y)
        assert_array_equal(VotingClassifier(members).fit(X, y).predict(X), theirs.predict(X))
    with pytest.raises(ValueError, match=r"class_weight has the keys \['elk'\]"):
        VotingClassifier([("a", LogisticRegression(class_weight={"elk": 2}))]).fit(X, LABELS)


def test_class_weight_inside_one_against_the_rest_is_left_alone():
    member = OneVsRestClassifier(LogisticRegression(class_weight={1: 9}))
    voter = VotingClassifier([("rest", member)], voting="soft").fit(X, CODES + 1)
    assert_allclose(voter.predict_proba(X), member.fit(X, CODES + 1).predict_proba(X))


@pytest.mark.parametrize("y", [LABELS, CODES + 1])
def test_frozen_member_votes_with_its_own_labels(y):
    member = GaussianNB().fit(X, y)
    voter = VotingClassifier([("frozen", FrozenEstimator(member))]).fit(X, y)
    assert_array_equal(voter.predict(X), member.predict(X))


@pytest.mark.parametrize("Ensemble", [VotingClassifier, StackingClassifier])
def test_members_may_take_documents(Ensemble):
    texts, y = ["good film", "bad film"] * 10, ["yes", "no"] * 10
    ensemble = Ensemble([("words", make_pipeline(CountVectorizer(), MultinomialNB()))])
    assert ensemble.fit(texts, y).predict(["good", "bad"]).tolist() == ["yes", "no"]


@pytest.mark.parametrize("Ensemble", ALL)
def test_set_output_and_diagram(Ensemble):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(120) + 7)
    ensemble = Ensemble(members_for(Ensemble)).fit(frame, CODES)
    plain, predictions = ensemble.transform(frame), ensemble.predict(frame)
    named = ensemble.set_output(transform="pandas").transform(frame)
    assert_array_equal(named, plain)
    assert_array_equal(named.columns, ensemble.get_feature_names_out())
    assert_array_equal(named.index, frame.index)
    assert_array_equal(ensemble.predict(frame), predictions)
    assert_array_equal(ensemble.feature_names_in_, frame.columns)
    assert not hasattr(ensemble.fit(X, CODES), "feature_names_in_")
    assert ">linear<" in estimator_html_repr(ensemble)


def test_weights_reach_the_members_that_request_them():
    weight = np.where(CODES == 2, 100.0, 1.0)
    with config_context(enable_metadata_routing=True):
        members = [
            ("takes", DummyClassifier().set_fit_request(sample_weight="w")),
            ("declines", DummyClassifier().set_fit_request(sample_weight=False)),
        ]
        takes, declines = VotingClassifier(members).fit(X, CODES, w=weight).estimators_
    assert takes.class_prior_[2] > 0.9
    assert declines.class_prior_[2] < 0.4
    with pytest.raises(TypeError, match="KNeighborsClassifier does not support sample weights"):
        VotingClassifier(CLASSIFIERS).fit(X, CODES, sample_weight=weight)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimators": []}, "non-empty list"),
        ({"estimators": [GaussianNB()]}, "non-empty list"),
        ({"estimators": [("a", "drop")]}, "All estimators are dropped"),
        ({"estimators": [("a", None)]}, "'a' should be an estimator instance"),
        ({"estimators": [("a", Ridge())]}, "'a' should be a classifier"),
        ({"estimators": [("a", GaussianNB())] * 2}, "not unique"),
        ({"weights": [1, 2]}, "weights must be equal"),
        ({"weights": [0, 1, 0, 0]}, "add up to zero"),
        ({"weights": [1, 1, np.nan, 1]}, "weights contains NaN"),
        ({"voting": "loud"}, "voting"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        VotingClassifier(**{"estimators": CLASSIFIERS, **params}).fit(X, LABELS)


@pytest.mark.parametrize("Ensemble", ALL)
def test_failed_fit_leaves_no_half_model(Ensemble):
    ensemble = Ensemble(members_for(Ensemble))
    with pytest.raises(ValueError, match="NaN"):
        ensemble.fit(X * np.nan, CODES)
    with pytest.raises(NotFittedError):
        ensemble.predict(X)


@pytest.mark.parametrize(("Ensemble", "n_fits"), [(VotingClassifier, 3), (StackingClassifier, 19)])
def test_progress_counts_the_fits(Ensemble, n_fits, capsys):
    pytest.importorskip("tqdm")
    Ensemble(CLASSIFIERS, verbose=1).fit(X, LABELS)
    assert f"{n_fits}/{n_fits}" in capsys.readouterr().err


@pytest.mark.parametrize(("Ensemble", "n_fits"), [(VotingClassifier, 3), (StackingClassifier, 19)])
def test_callbacks_hear_of_each_fit(Ensemble, n_fits):
    callback = pytest.importorskip("sklearn.callback")
    ended = []

    class Listener(callback.FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            ended.append(context.task_name)

    clone(Ensemble(CLASSIFIERS)).set_callbacks(Listener()).fit(X, LABELS)
    assert len(ended) == n_fits + 1
