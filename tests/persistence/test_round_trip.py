"""A model comes back from a pickle and from a file as it was."""

import copy
import os
import pickle
import sys
from dataclasses import fields, is_dataclass

import joblib
import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skensemble
from skensemble import RandomForestClassifier, VotingClassifier, load, save
from skensemble._engine import Tree
from skensemble._state import decode, encode, migrations, registry
from tests import catalog
from tests.persistence.models import NAMES, answer, fitted, table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def without_skops(monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)


@pytest.fixture(params=["pickle", "file"])
def reloaded(request, path, without_skops):
    def through_file(model):
        save(model, path)
        return load(path)

    return through_file if request.param == "file" else lambda m: pickle.loads(pickle.dumps(m))


def assert_same(got, expected):
    assert isinstance(got, Tree) if isinstance(expected, Tree) else type(got) is type(expected)
    if isinstance(expected, Tree):
        for field in fields(Tree):
            assert_array_equal(getattr(got, field.name), getattr(expected, field.name))
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype == object:
            assert_same(got.tolist(), expected.tolist())
        else:
            assert got.tobytes() == expected.tobytes()
    elif isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict):
        assert got.keys() == expected.keys()
        for key in expected:
            assert_same(got[key], expected[key])
    elif isinstance(expected, BaseEstimator):
        assert_same(*({k: v for k, v in vars(m).items() if k != "_cache"} for m in (got, expected)))
    elif is_dataclass(expected):
        for field in fields(expected):
            assert_same(getattr(got, field.name), getattr(expected, field.name))
    else:
        assert repr(got) == repr(expected)


@catalog.each(NAMES)
def test_every_estimator_comes_back_whole_without_extras(name, reloaded):
    model, X = fitted(name), table(100)[0]
    expected = answer(model, X)
    loaded = reloaded(model)
    assert_array_equal(answer(loaded, X), expected)
    assert_same(loaded, model)
    assert_same(reloaded(loaded), model)
    assert_same(reloaded(clone(model)), clone(model))


@catalog.each(
    ["ExtraTreesClassifier", "GradientBoostingRegressor", "HistGradientBoostingClassifier"]
)
def test_converted_models_come_back(name, reloaded):
    X, y = catalog.problem(name)
    stock = getattr(sklearn.ensemble, name)(**{"max_iter" if "Hist" in name else "n_estimators": 3})
    model = skensemble.from_sklearn(stock.fit(X, y))
    loaded = reloaded(model)
    assert_same(loaded, model)
    assert_array_equal(answer(loaded, X), answer(model, X))


def test_every_public_estimator_is_registered():
    kinds = [getattr(skensemble, name) for name in skensemble.__all__ if "Search" not in name]
    estimators = [kind for kind in kinds if isinstance(kind, type) and hasattr(kind, "fit")]
    assert [kind for kind in estimators if registry.name_of(kind) is None] == []


@pytest.mark.parametrize("name", ["RandomForestRegressor", "HistGradientBoostingRegressor"])
def test_a_warm_start_goes_on_as_if_never_saved(name, reloaded):
    X, y = catalog.problem(name)
    model = catalog.make(name, 3, warm_start=True, random_state=np.random.RandomState(1)).fit(X, y)
    loaded = reloaded(model)
    more = {"max_iter" if "Hist" in name else "n_estimators": 6}
    assert_array_equal(*(m.set_params(**more).fit(X, y).predict(X) for m in (loaded, model)))


def test_plain_values_keep_their_types(reloaded):
    model = RandomForestClassifier()
    model.notes = [
        *(np.float32(0.1), np.str_("é"), np.datetime64("2020-01"), np.bool_(True), -0.0, 2**80),
        *(float("nan"), -np.inf, b"\0", "\ud800", range(1, 9, 2), (1, True, 1.0, 1), (None,) * 9),
        *({(1, 2): {3}, "object": 0}, np.array([b"a"]), np.empty((0, 3)), np.array(2.5)),
        *(np.arange(6, dtype=">i4").reshape(2, 3).T, np.array([[1, "a"], [None, 2.5]], object)),
        *(np.resize([0.1, -0.0, 0.0, np.nan], (40, 30)).T, np.repeat(np.arange(300) / 7, 9)),
    ]
    assert_same(reloaded(model), model)


def test_data_frames_keep_their_names_and_levels(reloaded):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=50)
    when = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(codes, "D")
    X = pd.DataFrame({"when": when, "id": codes + 2**60, 'a "b"': pd.Categorical(codes % 2)})
    model = RandomForestClassifier(3, categorical_features=X.columns).fit(X, codes > 1)
    loaded = reloaded(model)
    assert_same(loaded.schema_, model.schema_)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert list(loaded.categorical_features) == list(X.columns)


def test_members_stay_one_object_and_attributes_stay_editable(reloaded):
    stack = reloaded(fitted("StackingClassifier"))
    assert stack.named_estimators_.RandomForest is stack.estimators_[0]
    reloaded(fitted("AdaBoostClassifier")).estimator_weights_[0] = 0


def test_metadata_requests_are_kept(reloaded):
    with sklearn.config_context(enable_metadata_routing=True):
        model = RandomForestClassifier().set_fit_request(sample_weight="w")
        assert reloaded(model).get_metadata_routing().fit.requests == {
            "sample_weight": "w",
            "groups": False,
        }


def test_an_old_state_is_migrated_and_new_parameters_get_their_defaults(monkeypatch, path):
    model, X = fitted("RandomForestClassifier"), table()[0]
    old = copy.copy(model)
    old.trees_of_old = vars(old).pop("model_")
    del old.voting
    pickled = pickle.dumps(old)
    save(old, path)

    def migrate(name, attributes):
        if name == "RandomForestClassifier":
            attributes["model_"] = attributes.pop("trees_of_old")
        return attributes

    monkeypatch.setitem(migrations.MIGRATIONS, registry.VERSION, migrate)
    monkeypatch.setattr(decode, "VERSION", registry.VERSION + 1)
    for loaded in (pickle.loads(pickled), load(path)):
        assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        assert vars(loaded)["voting"] == "soft"


def test_a_newer_state_is_refused(monkeypatch, path):
    monkeypatch.setattr(encode, "VERSION", registry.VERSION + 1)
    save(RandomForestClassifier(), path)
    for read in (lambda: load(path), lambda: pickle.loads(pickle.dumps(RandomForestClassifier()))):
        with pytest.raises(ValueError, match="newer skensemble"):
            read()


def test_equal_models_hash_alike():
    for model in (RandomForestClassifier(8), fitted("StackingClassifier")):
        assert joblib.hash(model) == joblib.hash(copy.deepcopy(model))


def test_a_pickle_names_no_module_of_the_estimators():
    pickled = pickle.dumps(fitted("StackingClassifier"))
    assert pickled.count(b"skensemble.") == pickled.count(b"skensemble._state") == 1


def test_copies_and_subclasses(monkeypatch, path):
    model, X = fitted("RandomForestClassifier"), table()[0]
    assert copy.copy(model).model_ is model.model_
    assert copy.deepcopy(model)[0] is not model[0]
    model.__class__ = type("Mine", (RandomForestClassifier,), {"__module__": "sklearn"})
    monkeypatch.setattr(sklearn, "Mine", type(model), raising=False)
    model.wrapper = CalibratedClassifierCV(model)  # a cycle
    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded) is type(model) and loaded.wrapper.estimator is loaded
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(TypeError, match="sklearn.Mine"):
        save(model, path)


def committee_with_strangers():
    X, y = catalog.problem("RandomForestClassifier")
    scaled = make_pipeline(StandardScaler(), RandomForestClassifier(2))
    return VotingClassifier([("a", GaussianNB()), ("b", scaled)], voting="soft").fit(X, y), X


def test_foreign_members_are_refused_by_name_without_skops(path, without_skops):
    with pytest.raises(TypeError, match=r"GaussianNB.*StandardScaler.*pip install skops"):
        save(committee_with_strangers()[0], path)
    assert not path.exists()


def test_foreign_members_go_through_skops(path, monkeypatch):
    pytest.importorskip("skops.io")
    model, X = committee_with_strangers()
    save(model, path)
    assert_array_equal(load(path).predict_proba(X), model.predict_proba(X))
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(ValueError, match="only skops can load"):
        load(path)


def test_our_models_inside_foreign_ones(path):
    skops = pytest.importorskip("skops.io")
    X, y = catalog.problem("RandomForestClassifier")
    wrapped = CalibratedClassifierCV(RandomForestClassifier(2), cv=2)
    model = VotingClassifier([("a", wrapped)], voting="soft").fit(X, y)
    for version in (model, pickle.loads(pickle.dumps(model))):
        save(version, path)
        with np.load(path) as archive:
            unknown = skops.get_untrusted_types(data=archive["skops"].tobytes())
        assert_array_equal(load(path, trusted=unknown).predict_proba(X), model.predict_proba(X))


def own_metric(y, predicted):
    return f1_score(y, predicted)


def test_own_functions_must_be_trusted_and_lambdas_are_refused(path):
    pytest.importorskip("skops.io")
    save(RandomForestClassifier(oob_score=f1_score), path)
    assert load(path).oob_score is f1_score
    save(RandomForestClassifier(oob_score=own_metric), path)
    with pytest.raises(ValueError, match="not trusted.*own_metric"):
        load(path)
    assert load(path, trusted=[f"{__name__}.own_metric"]).oob_score is own_metric
    with pytest.raises(TypeError, match="lambda"):
        save(RandomForestClassifier(oob_score=lambda y, predicted: 0), path)


@pytest.mark.parametrize("step", ["numpy.savez", "os.fsync", "os.replace"])
def test_an_interrupted_save_leaves_the_old_file(step, path, monkeypatch):
    save(RandomForestClassifier(7), path)

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(RandomForestClassifier(8), path)
    assert load(path).n_estimators == 7
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_saving_keeps_the_name_the_mode_and_links(tmp_path):
    target, link = tmp_path / "no-suffix", tmp_path / "latest"
    save(RandomForestClassifier(7), str(target))
    target.chmod(0o600)
    link.symlink_to(target)
    save(RandomForestClassifier(8), link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert load(target).n_estimators == 8


def test_bad_arguments(path):
    for model in (path, [1], None, GaussianNB()):
        with pytest.raises(TypeError, match="model must be"):
            save(model, path)
    with pytest.raises(ValueError, match="regular file"):
        save(RandomForestClassifier(), path.parent)
    with pytest.raises(FileNotFoundError):
        load(path)
    with pytest.raises(TypeError, match="trusted"):
        load(path, trusted="builtins.abs")
