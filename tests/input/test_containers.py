"""Checking, cutting and extending tables for members that read them themselves."""

import narwhals as nw
import numpy as np
import pytest
from scipy import sparse

from skensemble._input.frames import append_columns, check_table, is_frame, take
from tests.input.helpers import LIBRARIES, Model, fit, frame

pytestmark = pytest.mark.filterwarnings("error")


def content(X):
    return list(nw.from_native(X).to_dict(as_series=False).items())


@pytest.mark.parametrize("library", LIBRARIES)
def test_take_keeps_frames_and_makes_names_unique(library):
    X = frame(library, a=[1, 2], a_2=["x", "y"])
    taken = take(X, [1, 1, 0], [0, 1, 0])
    assert is_frame(taken) and type(taken) is type(X)
    assert content(taken) == [("a", [2, 2, 1]), ("a_2", ["y", "y", "x"]), ("a_3", [2, 2, 1])]
    assert fit(X)[0].select([0, 1, 0]).names.tolist() == ["a", "a_2", "a_3"]
    assert content(take(X, [False, True])) == [("a", [2]), ("a_2", ["y"])]
    assert content(X) == [("a", [1, 2]), ("a_2", ["x", "y"])]


@pytest.mark.parametrize("container", [np.array, list, sparse.coo_array, sparse.csc_matrix])
def test_take_from_arrays(container):
    taken = take(container([[1, 2], [3, 4]]), [1, 0], [1, 1])
    assert (taken.toarray() if sparse.issparse(taken) else taken).tolist() == [[4, 4], [2, 2]]


def test_take_documents():
    assert take(["one", "two"], [1, 1]) == ["two", "two"]


@pytest.mark.parametrize("library", LIBRARIES)
def test_append_to_frames(library):
    X = take(frame(library, a=["x", "y", "z"]), [2, 2])  # pandas' index now repeats
    new = np.array([[1.0, 2], [3, 4]])
    expected = [("a", ["z", "z"]), ("a_2", [1, 3]), ("b", [2, 4])]
    assert content(append_columns(X, new, ["a", "b"])) == expected
    assert content(append_columns(X, new, ["a", "b"], first=True)) == expected[1:] + expected[:1]


def test_append_to_arrays():
    new = np.array([[0.5]])
    assert append_columns(np.array([["x"]]), new, ["p"]).tolist() == [["x", 0.5]]
    stacked = append_columns(sparse.coo_array([[2]]), new, ["p"], first=True)
    assert stacked.toarray().tolist() == [[0.5, 2]]


def test_check_table():
    model = Model()
    check_table(model, frame("pandas", a=[{}], b=[np.inf]), reset=True)
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (2, ["a", "b"])
    with pytest.raises(ValueError, match="now missing:\n- b"):
        check_table(model, frame("pandas", a=[1]), reset=False)
    check_table(model, [[1, 2, 3]], reset=True)
    with pytest.raises(ValueError, match="X has 2 features, but Model is expecting 3"):
        check_table(model, sparse.eye_array(2), reset=False)
    with pytest.raises(ValueError, match="Reshape your data"):
        check_table(model, np.ones(3), reset=False)
    check_table(model, ["a document", "another"], reset=True)
    check_table(model, ["a third"], reset=False)
    assert not vars(model)
