"""Models saved by earlier versions still open, and predict what they did."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skensemble
from skensemble._state.registry import VERSION
from tests.persistence.make_fixtures import FIXTURES
from tests.persistence.models import answer

MODELS = sorted(
    path for path in FIXTURES.glob("v*/*") if path.is_file() and path.stem != "predictions"
)


def test_every_format_version_has_fixtures():
    assert {path.parent.name for path in MODELS} == {f"v{n + 1}" for n in range(VERSION)}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_predicts_as_it_did(path):
    model = skensemble.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    with np.load(path.with_name("predictions.npz")) as saved:
        X = np.column_stack([saved["numbers"].astype(object), saved["texts"].astype(object)])
        # The last bits of `exp` depend on the machine.
        assert_allclose(answer(model, X), saved[path.stem], rtol=1e-10, atol=1e-12)
