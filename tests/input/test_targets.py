"""Labels, regression targets and weights."""

import datetime as dt

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from skensemble._input.targets import class_weights, read_labels, read_values, read_weights
from tests.input.helpers import LIBRARIES, frame

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan


def labels(y, multi_output=False):
    return read_labels(y, len(y), multi_output=multi_output)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i8", "f2", "f4", "U9", "S9", "T", "M8[D]"])
@pytest.mark.parametrize("values", [[1, 0, 1], [3, 1, 3, 3], [127, -128, 0] * 90])
def test_array_labels_equal_numpy_unique(dtype, values):
    y = np.array(values).astype(dtype)
    (classes,), codes = labels(y)
    assert classes.dtype == y.dtype
    assert_array_equal(classes, np.unique(y))
    assert_array_equal(classes[codes[:, 0]], y)


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (["b", "a", "b"], "U"),
        ([2**62 + 1, 2**62, 2**62 + 1], "i"),
        (np.array([5, 3, 5], object), "i"),
        (pd.Series([True, False, True], dtype="boolean"), "b"),
        (pd.Series([True, False, True], dtype=object), "b"),
        (pd.Series([5, 3, 5], dtype="Int64"), "i"),
        (pd.Series(["10", "1", "10"], dtype="string"), "O"),
        (pd.Series(pd.Categorical([5, 3, 5], [9, 5, 3])), "i"),
        (pd.Series([1.5, 0.5, 1.5], dtype="category"), "f"),
        (pd.Categorical(["b", "a", "b"], ["b", "a"]), "O"),
        (pd.Series(pd.cut([7, 1, 7], [0, 5, 10])), "O"),
        (pd.Series(pd.to_datetime(["2027", "2026", "2027"])), "M"),
        (pd.Series(pd.to_datetime(["2027", "2026", "2027"], utc=True)), "O"),
        ([dt.date(2027, 1, 1), dt.date(2026, 1, 1), dt.date(2027, 1, 1)], "O"),
    ],
)
def test_labels_come_back_in_their_own_type(y, kind):
    (classes,), codes = labels(y)
    assert classes.dtype.kind == kind
    assert codes.tolist() == [[1], [0], [1]]
    assert list(classes[codes[:, 0]]) == list(y)


def test_a_blank_label_is_a_class_with_a_warning():
    with pytest.warns(UserWarning, match="blank label ''"):
        test_labels_come_back_in_their_own_type(pd.Series(["a", "", "a"]), "O")


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_output_keeps_its_type(library):
    y = frame(library, a=["y", "x"], b=[False, True], c=[9, 4])
    classes, codes = labels(y, multi_output=True)
    assert [c.tolist() for c in classes] == [["x", "y"], [False, True], [4, 9]]
    assert [c.dtype.kind for c in classes] == ["O", "b", "i"]
    assert codes.tolist() == [[1, 0, 1], [0, 1, 0]]
    assert labels(y["a"])[1].tolist() == [[1], [0]]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("label", ["a", 1, True, dt.datetime(2026, 1, 1)])
def test_missing_labels_in_series(library, label):
    with pytest.raises(ValueError, match="y contains NaN"):
        labels(frame(library, y=[label, None])["y"])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", nan], "y contains NaN"),
        (["a", pd.NA], "y contains NaN"),
        ([1, nan], "y contains NaN"),
        ([1, np.inf], "y contains infinity"),
        ([0.5, 1], "Unknown label type: continuous"),
        (np.array([1, "a"], object), "Unknown label type"),
        ([{}, {}], "Unknown label type"),
        ([1j, 1], "Complex data not supported"),
        ([1, 2, 3], r"inconsistent numbers of samples: \[2, 3\]"),
        (np.eye(2), "y should be a 1d array"),
        (sparse.eye_array(2), "sparse"),
        (None, "requires y to be passed"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y, 2, multi_output=False)


def test_list_of_text_and_numbers_is_text_as_in_scikit_learn():
    assert labels(["a", 1, "a"])[0][0].tolist() == ["1", "a"]


def test_warnings_about_the_shape_and_nature_of_y():
    with pytest.warns(DataConversionWarning, match="column-vector"):
        labels([[0], [1]])
    with pytest.warns(UserWarning, match="number of unique classes"):
        labels(np.arange(30))


@pytest.mark.parametrize("y", [[1, 0], ["1", "0.0"], np.array([True, False]), pd.array([1, 0])])
def test_values(y):
    values = read_values(y, 2, multi_output=False)
    assert values.dtype == np.float64
    assert values.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, None], "y contains NaN"),
        (pd.Series([1, None], dtype="Int64"), "y contains NaN"),
        ([1, -np.inf], "y contains infinity"),
        (["1", "a"], "y must hold numbers.*'a'"),
        (np.array([1, 2], "m8[D]"), "y holds durations"),
        ([1j, 1], "Complex data not supported"),
    ],
)
def test_bad_values(y, message):
    with pytest.raises(ValueError, match=message):
        read_values(y, 2, multi_output=True)


def test_weights():
    assert read_weights(None, 2) is None
    assert read_weights(3, 2).tolist() == read_weights(np.float32(3), 2).tolist() == [3, 3]
    with pytest.raises(TypeError, match="sample_weight must be a number"):
        read_weights(np.array(3), 2)
    assert read_weights(pd.Series([0, 2], dtype="Int64"), 2).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "Negative values.*sample_weight"),
        ([1, nan], "sample_weight contains NaN"),
        ([1, np.inf], "sample_weight contains infinity"),
        ([1e308, 1e308], "sum of sample_weight is too large"),
        ([0, 0], "weight.*zero"),
        ([1, 1, 1], r"expected \(2,\)"),
        ([[1], [1]], "1D array or scalar"),
        (["a", "b"], "sample_weight must hold numbers"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        read_weights(weights, 2)


@pytest.mark.parametrize("choice", ["balanced", [{0: 2, 1: 3, 2: 0}, {1: 5}]])
def test_class_weights_equal_scikit_learn(choice):
    y = np.random.default_rng(0).integers(0, 3, (40, 2))
    weights = class_weights(choice, *labels(y, multi_output=True))
    assert_allclose(weights, compute_sample_weight(choice, y))


def test_class_weights_keyed_by_dates():
    y = np.array(["2026", "2027"], "M8[ns]")
    assert class_weights({dt.datetime(2026, 1, 1): 3}, *labels(y)).tolist() == [3, 1]


@pytest.mark.parametrize("scale", [1e-300, 1, 5e307])
def test_balance_counts_sample_weights(scale):
    weights = np.array([1.0, 3, 2, 0]) * scale
    factors = class_weights("balanced", *labels(["a", "a", "b", "c"]), weights)
    assert_allclose(factors, [0.75, 0.75, 1.5, 0])


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"a": 1, "B": 2}, r"The classes, \['b'\], are not in class_weight"),
        ({"a": -1}, "Negative values.*class_weight"),
        ({"a": 0, "b": 0}, "non-zero"),
        ([{}, {}], "number of outputs"),
    ],
)
def test_bad_class_weights(choice, message):
    with pytest.raises(ValueError, match=message):
        class_weights(choice, *labels(["a", "b"]))


@pytest.mark.parametrize("slip", [" café ", "Café", "café.", "cafe\u0301", "\uff43afé"])
def test_labels_that_look_alike_are_named(slip):
    with pytest.warns(UserWarning, match="taken as two classes") as caught:
        (classes,), _ = read_labels(["café", "bar", slip], 3, multi_output=False)
    assert len(classes) == 3
    assert repr(slip) in str(caught[0].message)


@pytest.mark.filterwarnings("error")
def test_single_letters_may_differ_in_case_alone():
    (classes,), _ = read_labels(["a", "A", "3.1", "31"], 4, multi_output=False)
    assert len(classes) == 4
