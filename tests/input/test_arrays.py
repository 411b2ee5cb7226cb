"""Dense arrays, lists and sparse matrices."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tests.input.helpers import Model, column, fit, read

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_float_arrays_are_not_copied(dtype, order):
    X = np.array([[1, nan], [3, 4]], dtype=dtype, order=order)
    X.flags.writeable = False
    schema, matrix = fit(X)
    assert matrix is X
    assert schema.read(Model(), X) is X
    assert schema.has_missing.tolist() == [False, True]
    assert schema.is_categorical is None


def test_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "X.npy", np.eye(3))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    schema, matrix = fit(X)
    assert np.shares_memory(matrix, X)
    assert np.shares_memory(schema.read(Model(), X), X)


@pytest.mark.parametrize("dtype", ["i4", "u8", ">f8", "g", "O", "U20", "S20", "T"])
def test_other_dtypes_become_float64_unrounded(dtype):
    X = np.array([[1_700_000_001], [1_700_000_002]]).astype(dtype)
    schema, matrix = fit(X)
    assert matrix.dtype == np.float64
    assert matrix.tolist() == read(schema, X).tolist() == [[1_700_000_001], [1_700_000_002]]


def test_masked_values_are_missing():
    X = np.ma.masked_equal([[1, -999], [3, 4]], -999)
    for dtype in ("i8", "f4", "M8[s]"):
        assert_array_equal(fit(X.astype(dtype))[1], [[1, nan], [3, 4]])


def test_list_keeps_numbers_and_gaps_beside_text():
    X = [[0.1, "b", True], [np.float32(nan), "a", False], [None, nan, True]]
    schema, matrix = fit(X)
    assert_array_equal(matrix, [[0.1, 1, 1], [nan, 0, 0], [nan, nan, 1]])
    assert_array_equal(read(schema, X), matrix)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones(3), ValueError, "(?s)Expected 2D array, got 1D.*Reshape your data"),
        (None, ValueError, "got scalar array"),
        (np.ones((2, 2, 2)), ValueError, "dim 3"),
        (np.ones((0, 2)), ValueError, r"0 sample\(s\)"),
        (np.ones((2, 0)), ValueError, r"0 feature\(s\) \(shape=\(2, 0\)\)"),
        ([[1, 2], [3]], ValueError, "same length"),
        (np.ones((2, 2), complex), ValueError, "Complex data not supported"),
        (np.array([[1, 1j]], object), ValueError, "Column 1.*Complex data not supported"),
        (sparse.csr_array(np.eye(2) * 1j), ValueError, "Complex data not supported"),
        ([[1, {}]], TypeError, "Column 1.*argument must be .* string.* number"),
        ([[1, object()]], TypeError, "Column 1.*'object'"),
        ([[1, 10**400]], ValueError, "Column 1.*too large"),
        ([[1, np.inf]], ValueError, "infinity. Column 1"),
        ([["a", "-inf"]], ValueError, "infinity. Column 1"),
        (sparse.csr_array([[1, np.inf]]), ValueError, "infinity. Column 1"),
    ],
)
def test_bad_input_is_refused_at_fit_and_later(X, error, message):
    with pytest.raises(error, match=message):
        fit(X)
    schema, _ = fit([["a", 1.0], ["1", 1.0]] if isinstance(X, list) else np.ones((1, 2)))
    with pytest.raises(error, match=message):
        schema.read(Model(), X)


def test_infinity_can_be_allowed():
    X = np.array([[np.inf, -np.inf]])
    schema, matrix = fit(X, allow_inf=True)
    assert matrix is schema.read(Model(), X, allow_inf=True) is X
    assert not schema.has_missing.any()


def test_width_is_checked():
    with pytest.raises(ValueError, match="X has 3 features, but Model is expecting 2 features"):
        fit(np.eye(2))[0].read(Model(), np.eye(3))


@pytest.mark.parametrize("declared", [[1], [False, True], np.array([1], "u1")])
@pytest.mark.parametrize("dtype", ["f4", "f8", "O"])
def test_declared_columns_are_coded_by_value(declared, dtype):
    X = np.array([[5, 0.1], [6, -7], [7, nan], [8, 30]], dtype=dtype)
    before = X.copy()
    schema, matrix = fit(X, declared)
    assert_array_equal(matrix, [[5, 1], [6, 0], [7, nan], [8, 2]])
    assert_array_equal(X.astype(float), before.astype(float))
    assert matrix.dtype == ("f4" if dtype == "f4" else "f8")
    assert schema.n_levels.tolist() == [0, 3]
    for later in ("f4", "f8"):
        assert_array_equal(read(schema, np.array([[0, 0.1], [0, 2]], later)), [[0, 1], [0, nan]])


def test_long_identifiers_stay_distinct_levels():
    ids = [2**62, 2**62 + 1]
    schema, matrix = fit(column(ids, "i8"), [0])
    assert matrix.tolist() == [[0], [1]]
    for later in (ids + [None], [str(i) for i in ids] + ["other"]):
        assert_array_equal(read(schema, column(later))[:, 0], [0, 1, nan])


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ([2], r"must be in \[0, n_features - 1\]"),
        ([-1], r"must be in \[0, n_features - 1\]"),
        ([True], r"must have shape \(n_features,\), got: \(1,\)"),
        ([0.5], "bool, int or str, got: float64"),
        (np.array([0, "a"], object), "bool, int or str, got: int, str"),
        (["a"], "fitted on data without feature names"),
        ("all", "bool, int or str, got: 'all'"),
    ],
)
def test_bad_declarations(declared, message):
    with pytest.raises(ValueError, match=message):
        fit(np.eye(2), declared)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
def test_every_sparse_format(layout, container):
    dense = np.array([[0, 2, nan], [4, 0, 0]])
    schema, matrix = fit(container(dense).asformat(layout))
    assert matrix.format in ("csr", "csc")
    assert_array_equal(matrix.toarray(), dense)
    assert schema.has_missing.tolist() == [False, False, True]


def test_sparse_duplicates_are_summed_in_a_copy():
    parts = np.array([1.0, 2, 3]), np.array([1, 0, 1], "i8"), np.array([0, 3], "i8")
    X = sparse.csr_array(parts, shape=(1, 2))
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    matrix = fit(X)[1]
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([2, 4], [0, 1])
    assert X.data.tolist() == [1, 2, 3]


def test_canonical_sparse_input_shares_its_values():
    X = sparse.eye_array(50_000, format="csc", dtype=np.float32)
    assert np.shares_memory(fit(X)[1].data, X.data)
    assert fit(X, [0, 7])[1].nnz == X.nnz


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("seed", range(4))
def test_sparse_categories_equal_dense_ones(layout, seed):
    rng = np.random.default_rng(seed)
    X, later = rng.choice([0, 0, 0, 2, -1, 5, nan], (2, 8, 5))
    X[:, 0] = 3  # zero is an unseen level here
    schema, matrix = fit(X, [0, 1, 3])
    sparse_schema, sparse_matrix = fit(sparse.csr_array(X).asformat(layout), [0, 1, 3])
    assert sparse_matrix.has_canonical_format
    assert_array_equal(sparse_matrix.toarray(), matrix)
    converted = sparse_schema.read(Model(), sparse.coo_array(later))
    assert_array_equal(converted.toarray(), schema.read(Model(), later))


def test_select_and_coded():
    schema, matrix = fit([["b", 1.5, "2020-01-01"], ["a", nan, "2020-01-02"]])
    picked = schema.select([1, 0, 0])
    assert picked.n_levels.tolist() == [0, 2, 2]
    assert picked.has_missing.tolist() == [True, False, False]
    assert_array_equal(read(picked, [[2, "a", "b"]]), [[2, 0, 1]])
    assert_array_equal(read(schema.coded(), matrix), matrix)
    assert_array_equal(schema.coded().n_levels, schema.n_levels)


def test_pickle_leaves_caches_out():
    schema, _ = fit(column(["a", "b"]))
    size = len(pickle.dumps(schema))
    read(schema, [["b"]])
    assert len(pickle.dumps(schema)) == size
    assert read(pickle.loads(pickle.dumps(schema)), [["b"]]) == 1


def test_warm_start_appends_levels():
    first, _ = fit([["m", 5, None], ["z", 9, None]], [0, 1])
    second, matrix = fit([["z", 1, 3.5], ["a", 5, 4], [7, nan, 5]], [0, 1], extend=first)
    assert [second.levels[j].tolist() for j in (0, 1)] == [["m", "z", "7", "a"], [5, 9, 1]]
    assert_array_equal(matrix, [[1, 2, 3.5], [3, 0, 4], [2, nan, 5]])
    assert second.has_missing.tolist() == [False, True, True]
    assert_array_equal(read(second, [["a", 1, 0], ["m", 9, 0]]), [[3, 2, 0], [0, 1, 0]])
    assert first.n_levels.tolist() == [2, 2, 0]


def test_warm_start_keeps_kinds():
    first, _ = fit(column(["1", "2", "3+"]))
    second, matrix = fit(column([2, 4], int), extend=first)
    assert second.levels[0].tolist() == ["1", "2", "3+", "4"]
    assert matrix.tolist() == [[1], [3]]
    with pytest.raises(ValueError, match="Column 0 of X must hold numbers"):
        fit(column(["many"]), extend=fit(column([1.0]))[0])
    with pytest.raises(ValueError, match="expecting 1 features"):
        fit(np.eye(2), extend=first)


def test_float32_scalars_in_a_list():
    assert_array_equal(fit([[np.float32(0.5), "a"], [None, "a"]])[1], [[0.5, 0], [nan, 0]])
