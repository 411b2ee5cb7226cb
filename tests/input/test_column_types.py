"""The rarer types of pandas, pyarrow and polars, in long and short batches and in folds."""

import datetime as dt

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skensemble import DecisionTreeRegressor, StackingRegressor
from skensemble._input.targets import read_labels
from tests.input.helpers import fit, read

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

STEP = np.arange(20) % 2
LARGE, FAR = 2**60 + 1 + STEP * 2**40, 3_000_000 + STEP
VIEWS = pa.array(["a", "b"], pa.string_view())
COLUMNS = {
    "large integers": (pa.array(LARGE), LARGE.astype(float)),
    "string view": (pa.array(["a", "b"] * 10, pa.string_view()), STEP),
    "dictionary of views": (pa.DictionaryArray.from_arrays(STEP, VIEWS), STEP),
    "runs": (pa.RunEndEncodedArray.from_arrays(np.arange(1, 21), STEP), STEP),
    "far date64": (pa.array(FAR * 86_400_000, pa.date64()), FAR * 86400),
    "far date32": (pa.array(FAR.astype(np.int32), pa.date32()), FAR * 86400),
    "UInt128": (pl.Series([0, 2**127] * 10, dtype=pl.UInt128), STEP * 2.0**127),
    "far Date": (pl.Series(FAR * 200).cast(pl.Date), FAR * 200 * 86400),
    "far Datetime": (pl.Series(FAR * 86_400_000).cast(pl.Datetime("ms", "UTC")), FAR * 86400),
}


ARROW_NAMES = [name for name, (values, _) in COLUMNS.items() if isinstance(values, pa.Array)]


def in_pandas(values):
    return pd.Series(pd.arrays.ArrowExtensionArray(values))


def arrow_backed_frame(columns):
    return pd.DataFrame(columns | {"a": in_pandas(columns["a"])})


@pytest.mark.parametrize(
    ("name", "container"),
    [
        (name, container)
        for name in COLUMNS
        for container in (
            [pa.table, pa.record_batch, arrow_backed_frame]
            if name in ARROW_NAMES
            else [pl.DataFrame]
        )
    ],
)
@pytest.mark.filterwarnings("error")
def test_values_are_read(name, container):
    values, expected = COLUMNS[name]
    X = container({"a": values, "b": STEP * 0})
    schema, matrix = fit(X)
    assert schema.names.tolist() == ["a", "b"]
    assert matrix[:, 0].tolist() == expected.tolist()
    assert schema.read(None, X[:2])[:, 0].tolist() == expected[:2].tolist()
    stack = StackingRegressor([("tree", DecisionTreeRegressor())], cv=2)
    assert stack.fit(X, STEP).score(X, STEP) > 0.99


@pytest.mark.filterwarnings("error")
def test_repeated_names_in_arrow_are_read_as_in_pandas():
    X = pa.table([STEP * 0, ["a", "b"] * 10], names=["a", "a"])
    stack = StackingRegressor([("tree", DecisionTreeRegressor())], cv=2).fit(X, STEP)
    assert stack.feature_names_in_.tolist() == ["a", "a"]
    assert stack.score(X, STEP) > 0.99
    assert read(fit(X)[0], X.to_pandas()[:2]).tolist() == [[0, 0], [0, 1]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("gappy", "other"),
    [
        (pd.Categorical([1, None]), 1),
        (pd.Categorical([True, None]), True),
        (pd.arrays.SparseArray([1, np.nan], dtype=pd.SparseDtype(int, np.nan)), 1),
    ],
)
def test_a_gap_beside_whole_numbers_stays_a_gap(gappy, other):
    schema, _ = fit(pd.DataFrame({"a": [1.0, 2.0], "b": [0, 1]}))
    assert_array_equal(read(schema, pd.DataFrame({"a": gappy, "b": other})), [[1, 1], [np.nan, 1]])


def test_sparse_dummies_beside_sparse_numbers():
    X = pd.get_dummies(pd.Series(["a", "b"] * 10), sparse=True)
    X["size"] = pd.arrays.SparseArray(STEP * 2.5, fill_value=0)
    assert fit(X)[1].toarray().tolist() == [[1, 0, 0], [0, 1, 2.5]] * 10


@pytest.mark.parametrize("dtype", ["Float32", "float32[pyarrow]", "Sparse[float32]"])
def test_single_precision_finds_its_levels(dtype):
    schema, _ = fit(pd.DataFrame({"a": pd.Categorical([0.1, 0.2])}))
    assert read(schema, pd.DataFrame({"a": [0.2, 0.1]}, dtype=dtype)).tolist() == [[1], [0]]


def test_times_of_day_may_come_back_as_text():
    schema, _ = fit(pa.table({"at": [dt.time(9), dt.time(10)]}))
    assert read(schema, [{"at": "09:30:00"}, {"at": "0:00:01.5"}]).tolist() == [[34200], [1.5]]
    with pytest.raises(ValueError, match=r"'at'.*'20:30'"):
        read(schema, [{"at": "20:30"}])


def test_dates_that_can_match_no_level_are_refused():
    X = pd.DataFrame({"quarter": pd.period_range("2020", periods=3, freq="Q")})
    with pytest.raises(ValueError, match=r"'quarter'.*'2020Q1' at fit, but now holds dates"):
        read(fit(X.astype("category"))[0], X)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (in_pandas(VIEWS), ["a", "b"]),
        (in_pandas(pa.RunEndEncodedArray.from_arrays([1, 2], ["a", "b"])), ["a", "b"]),
        (in_pandas(pa.array([dt.date(2020, 1, 1)] * 2)), [dt.date(2020, 1, 1)]),
        (pl.Series([0, 1], dtype=pl.Int128), [0, 1]),
        (pd.Categorical([0.5, 1.5]), [0.5, 1.5]),
        (pa.record_batch({"y": VIEWS}), ["a", "b"]),
    ],
)
def test_labels_are_read(y, classes):
    assert read_labels(y, 2, multi_output=True)[0][0].tolist() == classes


@pytest.mark.parametrize("cells", [[[1], [2]], [{"a": 1}, {"a": 2}]])
@pytest.mark.parametrize("series", [pl.Series, lambda cells: in_pandas(pa.array(cells))])
def test_nested_labels_are_refused(cells, series):
    with pytest.raises(ValueError, match="Unknown label type: y holds a value of an unhashable"):
        read_labels(series(cells), 2, multi_output=True)
