"""Requests for metadata: the defaults are scikit-learn's, and copies keep what a user has set."""

import copy
import json
import pickle

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn import clone, config_context
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

import skensemble
from skensemble._compat import SKLEARN_VERSION
from skensemble._state import Decoder, Encoder

STOCK = {
    name: getattr(module, name)
    for module in (sklearn.tree, sklearn.ensemble)
    for name in module.__all__
    if name[0].isupper() and not name.startswith("Base")
}
X, Y = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 2
METHODS = ["fit", "fit_transform", "fit_predict", "transform", "score", "decision_function"]
METHODS += ["predict", "predict_proba", "predict_log_proba"]
UNTOUCHED = "untouched"


@pytest.fixture(autouse=True)
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def requests(model):
    return get_routing_for_object(model)._serialize()


def build(cls):
    if cls.__name__.startswith(("Voting", "Stacking")):
        return cls([("member", LogisticRegression())])
    return cls()


def without_additions(by_method):
    """Drop the metadata that only we take, if groups are declined and offsets are left unset."""
    additions = [("groups", False), ("offset", None), ("offset_val", None)]
    kept = {
        method: dict(item for item in own.items() if item not in additions)
        for method, own in by_method.items()
    }
    return {method: own for method, own in kept.items() if own}


def outcome(cls):
    """What each method takes, and what the estimator asks for itself."""
    model = build(cls)
    try:
        routing = get_routing_for_object(model)
    except NotImplementedError:
        return "unsupported"
    names = ["sample_weight", "X_val", "y_val", "sample_weight_val", "monitor", "check_input"]
    methods = filter(lambda method: hasattr(build(STOCK[cls.__name__]), method), METHODS)
    taken = {method: routing.consumes(method, names) for method in methods}
    if cls.__name__.startswith(("Voting", "Stacking")):
        return taken  # They only pass metadata on.
    own = without_additions(model._get_metadata_request()._serialize())
    if SKLEARN_VERSION < (1, 7) and cls.__name__.startswith("Hist"):
        own["fit"] = own["fit"]["sample_weight"]  # Validation rows came with 1.7.
    return taken, own


@pytest.mark.parametrize("name", STOCK)
def test_default_requests_are_those_of_scikit_learn(name):
    assert outcome(getattr(skensemble, name)) == outcome(STOCK[name])


@pytest.mark.parametrize(
    "name", ["MultiwayTreeClassifier", "LinearTreeRegressor", "QuantileForestRegressor"]
)
def test_our_own_estimators_request_weights_like_the_others(name):
    ours, stock = requests(getattr(skensemble, name)()), requests(STOCK["RandomForestRegressor"]())
    ours = without_additions(ours)
    assert (ours["fit"], ours["score"]) == (stock["fit"], stock["score"])


def through_a_file(model, path):
    skensemble.save(model, path)
    kinds = ("MetadataRequest", "MethodMetadataRequest")
    return skensemble.load(path, trusted=[f"{MetadataRequest.__module__}.{kind}" for kind in kinds])


COPIES = {
    "pickle": lambda model, path: pickle.loads(pickle.dumps(model)),
    "clone": lambda model, path: clone(model),
    "deepcopy": lambda model, path: copy.deepcopy(model),
    "file": through_a_file,
}


@pytest.mark.parametrize("way", COPIES)
@pytest.mark.parametrize("alias", [False, True, "other_weight", None, UNTOUCHED])
def test_a_copy_keeps_requests(way, alias, tmp_path):
    if way == "file":
        pytest.importorskip("skops")
    members = [
        skensemble.DecisionTreeClassifier(),
        skensemble.HistGradientBoostingClassifier(max_iter=1).set_fit_request(X_val=False),
        skensemble.BaggingClassifier(n_estimators=1),
        LogisticRegression(),  # It is saved like our own.
        RidgeClassifier(),  # It is left to pickle or skops.
    ]
    for member in members:
        member.set_score_request(sample_weight=False)
        if alias != UNTOUCHED:
            member.set_fit_request(sample_weight=alias)
    vote = skensemble.VotingClassifier([(f"m{i}", each) for i, each in enumerate(members)])
    for model in (members[0], vote.fit(X, Y)):
        twin = COPIES[way](model, tmp_path / "model.npz")
        assert requests(twin) == requests(clone(twin)) == requests(model)
    if alias != UNTOUCHED:
        assert requests(twin.estimators[0][1])["fit"]["sample_weight"] == alias


def test_a_state_that_does_not_say_what_was_set_keeps_a_declined_request():
    encoder = Encoder()
    model = skensemble.RandomForestRegressor().set_fit_request(sample_weight=False)
    state = encoder.finish(encoder.value(model))
    document = json.loads(state.document)
    for entry in document["objects"]:
        entry.pop("explicit", None)
    decoder = Decoder(state._replace(document=json.dumps(document)))
    assert requests(decoder.value(decoder.read_objects())) == requests(model)
