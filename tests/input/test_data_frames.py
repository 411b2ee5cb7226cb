"""Column types of pandas, polars and pyarrow, and the checks of their names."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.input.helpers import LIBRARIES, Model, column, fit, frame, read

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan

# name: (values, the numbers they stand for)
COLUMNS = {
    "float": ([0.1, None, 2.5], [0.1, nan, 2.5]),
    "int": ([2**40 + 1, None, 3], [2**40 + 1, nan, 3]),
    "bool": ([True, None, False], [1, nan, 0]),
    "decimal": ([Decimal("0.10"), None, Decimal("2.30")], [0.1, nan, 2.3]),
    "text": (["b", None, "a"], [1, nan, 0]),
    "date": ([dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)], [86400, nan, -86400]),
    "datetime": ([dt.datetime(1970, 1, 1, 0, 1, 0, 500_000), None, None], [60.5, nan, nan]),
    "zoned": ([dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC), None, None], [3600, nan, nan]),
    "duration": ([dt.timedelta(days=1), None, dt.timedelta(seconds=-0.25)], [86400, nan, -0.25]),
    "time": ([dt.time(1, 0, 1), None, dt.time()], [3601, nan, 0]),
    "null": ([None] * 3, [nan] * 3),
    "constant": ([7] * 3, [7] * 3),
}
EXPECTED = np.array([numbers for _, numbers in COLUMNS.values()]).T


def every_type(form):
    values = {name: values for name, (values, _) in COLUMNS.items()}
    if form == "object":
        return pd.DataFrame(values, dtype=object)
    if form == "nullable":
        return pd.DataFrame(values).convert_dtypes()
    if form == "arrow-backed":
        return frame("pyarrow", **values).to_pandas(types_mapper=pd.ArrowDtype)
    return frame(form, **values)


@pytest.mark.parametrize("form", [*LIBRARIES, "object", "nullable", "arrow-backed"])
def test_every_type_in_every_library(form):
    X = every_type(form)
    schema, matrix = fit(X)
    assert_array_equal(matrix, EXPECTED)
    assert schema.names.tolist() == list(COLUMNS)
    assert schema.names[schema.is_categorical].tolist() == ["text"]
    assert_array_equal(read(fit(every_type("pandas"))[0], X), EXPECTED)


@pytest.mark.parametrize("form", [*LIBRARIES, "nullable", "arrow-backed"])
def test_every_type_can_be_declared_categorical(form):
    schema, matrix = fit(every_type(form), list(COLUMNS))
    ranks = pd.DataFrame(EXPECTED).rank(method="dense") - 1
    assert_array_equal(matrix, ranks)
    assert_array_equal(read(schema, every_type("object")), ranks)
    assert schema.levels[list(COLUMNS).index("date")][0] == np.datetime64("1969-12-31")


@pytest.mark.parametrize("library", LIBRARIES)
def test_numeric_frames_are_not_rounded(library):
    values = {
        "a": np.float32([0.5, 1]),
        "b": np.int32([2**30 + 1, 0]),
        "c": np.array([True, False]),
    }
    X = frame(library, **values)
    schema, matrix = fit(X)
    assert matrix.tolist() == read(schema, X).tolist() == [[0.5, 2**30 + 1, 1], [1, 0, 0]]
    assert fit(frame(library, a=values["a"]))[1].dtype == np.float32


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("levels", [["a", "b", "c"], [2, 10, 30]])
def test_category_order_and_unused_categories_do_not_count(library, levels):
    low, unused, high = levels
    X = pd.DataFrame({"c": pd.Categorical([high, None, low], [high, unused, low], ordered=True)})
    if library != "pandas":
        X = pytest.importorskip("pyarrow").table(X)
    if library == "polars":
        X = pytest.importorskip("polars").from_arrow(X)
    schema, matrix = fit(X, ["c"] if library == "polars" else "from_dtype")
    assert schema.levels[0].tolist() == [low, high]
    assert_array_equal(matrix[:, 0], [1, nan, 0])
    assert_array_equal(read(schema, X), matrix)
    later = pd.DataFrame({"c": pd.Categorical([unused, high])})
    assert_array_equal(read(schema, later)[:, 0], [nan, 1])


def test_undeclared_categorical_numbers_are_read_by_value():
    assert fit(pd.DataFrame({"c": pd.Categorical([30, 10])}), None)[1].tolist() == [[30], [10]]


def test_intervals_and_periods():
    X = pd.DataFrame(
        {
            "bin": pd.cut([1, 9], [0, 5, 10]),
            "month": pd.period_range("1970-01", periods=2, freq="M"),
        }
    )
    schema, matrix = fit(X)
    assert matrix.tolist() == read(schema, X).tolist() == [[0, 0], [1, 31 * 86400]]


@pytest.mark.parametrize("library", LIBRARIES)
def test_long_identifiers_with_gaps_stay_distinct(library):
    ids = [2**62, None, 2**62 + 1]
    X = frame(library, id=pd.array(ids, "Int64") if library == "pandas" else ids)
    schema, matrix = fit(X, ["id"])
    assert_array_equal(matrix[:, 0], [0, nan, 1])
    assert_array_equal(read(schema, X), matrix)


@pytest.mark.parametrize("library", LIBRARIES)
def test_one_moment_is_one_number(library):
    ticks = np.random.default_rng(0).integers(-(10**12), 2 * 10**12, 12)
    moments = pd.Series(ticks.astype("M8[ms]"))
    schema, matrix = fit(pd.DataFrame({"t": moments}))
    np.testing.assert_allclose(matrix[:, 0], ticks / 1000, rtol=1e-15)
    zoned = moments.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    for later in (moments.dt.as_unit("ns"), zoned.dt.as_unit("us"), zoned.astype(str)):
        assert_array_equal(read(schema, frame(library, t=later)), matrix)
    assert_array_equal(read(schema, pd.DataFrame({"t": zoned.astype(object)})), matrix)


def test_describe():
    schema, _ = fit([[dt.date(2026, 1, 1), dt.timedelta(1), 3.0]])
    assert schema.describe(0, 86400.5) == dt.datetime(1970, 1, 2, 0, 0, 0, 500_000)
    assert schema.describe(1, -90.0) == dt.timedelta(seconds=-90)
    assert (schema.describe(2, 1.5), schema.describe(0, np.inf)) == (1.5, np.inf)


@pytest.mark.parametrize("gap", [nan, None, pd.NA, pd.NaT])
def test_all_missing_column_fits_any_kind(gap):
    X = every_type("pandas")
    gaps = pd.DataFrame({name: [gap] for name in X})
    assert np.isnan(read(fit(X)[0], gaps)).all()
    schema, _ = fit(gaps)
    assert schema.read(Model(), X).shape == X.shape


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (dt.date(2026, 3, 4), 20260304, "held dates at fit, but now holds numbers"),
        (dt.date(2026, 3, 4), "03/04/2026", "must hold dates.*'03/04/2026'"),
        (1.5, dt.datetime(2026, 3, 4), "held numbers at fit, but now holds dates"),
        (dt.timedelta(1), 86400, "held durations at fit"),
    ],
)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("n_rows", [1, 30])
def test_unconvertible_column_is_named(first, later, message, library, n_rows):
    schema, _ = fit(frame(library, a=[0.0], b=[first]))
    with pytest.raises(ValueError, match=f"Column 'b' of X {message}"):
        schema.read(Model(), frame(library, a=[0.0] * n_rows, b=[later] * n_rows))


@pytest.mark.parametrize("library", LIBRARIES)
def test_bad_cells_are_named(library):
    with pytest.raises(ValueError, match="infinity. Column 'b'"):
        fit(frame(library, a=["x"], b=[np.inf]))
    with pytest.raises(TypeError, match="Column 'b'"):
        fit(frame(library, a=[1], b=[[1, 2]]))
    with pytest.raises(ValueError, match="item value 'c'"):
        fit(frame(library, a=[1]), ["c"])


@pytest.mark.parametrize("library", LIBRARIES)
def test_names_are_checked(library):
    schema, _ = fit(frame(library, a=[1], b=[2]))
    with pytest.raises(ValueError, match="unseen at fit time:\n- c\n.*now missing:\n- b\n"):
        schema.read(Model(), frame(library, a=[1], c=[2]))
    with pytest.raises(ValueError, match="same order"):
        schema.read(Model(), frame(library, b=[1], a=[2]))
    with pytest.warns(UserWarning, match="X does not have valid feature names, but Model"):
        schema.read(Model(), np.ones((1, 2)))
    with pytest.warns(UserWarning, match="X has feature names, but Model"):
        fit([[1, 2]])[0].read(Model(), frame(library, a=[1], b=[2]))


def test_names_must_all_be_text_or_none_of_them():
    assert fit(pd.DataFrame([[1, "a"]]))[0].names is None
    with pytest.raises(TypeError, match="string names"):
        fit(pd.DataFrame({"a": [1], 0: [2]}))


def test_publish_replaces_an_earlier_fit():
    model = Model()
    fit(pd.DataFrame({"a": ["x"], "b": [1]}))[0].publish(model)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.is_categorical_.tolist() == [True, False]
    fit(column([1.0]))[0].publish(model)
    assert (model.n_features_in_, model.is_categorical_) == (1, None)
    assert not hasattr(model, "feature_names_in_")


def test_sparse_frame_stays_sparse():
    X = pd.get_dummies(pd.Series([f"v{i:02}" for i in range(40)]), sparse=True)
    schema, matrix = fit(X)
    assert matrix.nnz == 40
    assert_array_equal(matrix.toarray(), np.eye(40))
    assert_array_equal(schema.read(Model(), X[:2]), np.eye(40)[:2])


def test_frame_is_left_as_it_was():
    X = every_type("pandas")
    before = X.copy(deep=True)
    read(fit(X, ["text", "float", "constant"])[0], X)
    pd.testing.assert_frame_equal(X, before)


def test_lazy_frame_is_refused_clearly():
    with pytest.raises(TypeError, match="collect"):
        fit(frame("polars", a=[1]).lazy())


def test_names_that_polars_would_read_as_patterns():
    X = frame("polars", **{"*": [5, 6], "^a$": ["y", "x"]})
    assert fit(X)[1].tolist() == [[5, 1], [6, 0]]
