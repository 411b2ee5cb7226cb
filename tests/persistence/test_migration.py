"""Models of each format version open whole: with their bags, tools and warm starts."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skensemble
from tests.persistence.details import X, details, target
from tests.persistence.make_fixtures import FIXTURES

PATHS = sorted(
    path
    for path in FIXTURES.glob("v*/unusual/*")
    if path.suffix in (".npz", ".pickle") and path.stem != "answers"
)
each_path = pytest.mark.parametrize("path", PATHS, ids=lambda path: "/".join(path.parts[-3::2]))


def opened(path):
    return skensemble.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())


def assert_answers_as_saved(model, folder, name):
    with np.load(folder / "answers.npz") as saved:
        expected = {key.split()[1]: saved[key] for key in saved if key.split()[0] == name}
    found = details(model)
    assert found.keys() >= expected.keys() >= {"predict"}
    for key, answer in expected.items():
        assert_allclose(found[key], answer, rtol=1e-9, atol=1e-12, err_msg=key)


@each_path
def test_a_saved_model_gives_every_answer_that_it_gave(path, tmp_path):
    assert_answers_as_saved(model := opened(path), path.parent, path.stem)
    skensemble.save(model, tmp_path / "again.npz")
    assert_answers_as_saved(skensemble.load(tmp_path / "again.npz"), path.parent, path.stem)


@each_path
def test_a_saved_model_has_no_private_state(path):
    assert [name for name in vars(opened(path)) if name.startswith("_")] == []


@each_path
def test_a_warm_start_adds_to_a_saved_model(path):
    model = opened(path)
    if "warm_start" not in model.get_params():
        return
    before, bags = model.model_, getattr(model, "estimators_samples_", [])
    size = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
    model.set_params(warm_start=True, **{size: 12}).fit(X, target(model))
    n_rounds = getattr(before, "n_rounds", len(before))
    assert getattr(model.model_, "n_rounds", len(model.model_)) > n_rounds
    if path.stem != "quantiles":  # Its leaves are filled anew.
        assert_array_equal(model.model_.first(n_rounds).predict(X), before.predict(X))
    for earlier, now in zip(bags, getattr(model, "estimators_samples_", []), strict=False):
        assert_array_equal(now, earlier)


def test_the_default_tolerance_of_version_1_gets_its_name():
    for name in ("stopped", "median"):
        assert opened(FIXTURES / "v1" / "unusual" / f"{name}.npz").tol == "auto"


def test_what_skops_wrote_for_version_1_finds_its_classes():
    skops = pytest.importorskip("skops.io")
    folder = FIXTURES / "v1" / "unusual"
    path = folder / "weighted-forest.skops"
    model = skops.load(path, trusted=skops.get_untrusted_types(file=path))
    assert_answers_as_saved(model, folder, path.stem)
