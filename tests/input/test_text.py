"""Text that is numbers, dates or levels, and later batches that were parsed differently."""

import datetime as dt

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.input.helpers import LIBRARIES, column, fit, frame, read

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan
DAYS = [dt.datetime(2026, 1, 1, 9, 30) + dt.timedelta(days=3 * i, minutes=i) for i in range(60)]
NUMBERS = np.linspace(1000, 90_000, 60)

DISGUISED = {
    "strays": [f"{x:.2f}" for x in NUMBERS] + ["?"],
    "ISO with strays": [day.isoformat() for day in DAYS] + ["unknown"],
    "prices with strays": [f"${x:,.0f}" for x in NUMBERS] + ["on request"],
    "weights with strays": [f"{x:.0f} kg" for x in NUMBERS] + ["heavy"],
    "thousands or decimals": [f"{x:,.0f}" for x in NUMBERS],
    **{
        form: [day.strftime(form) for day in DAYS]
        for form in ["%m/%d/%y %I:%M %p", "%d-%b-%y", "%Y%m%dT%H%M%S", "%a %b %d %H:%M:%S %Y"]
    },
}


@pytest.mark.parametrize("form", DISGUISED)
def test_disguised_quantities_are_refused_unless_declared(form):
    texts = DISGUISED[form]
    X = frame("pandas", price=texts)
    with pytest.raises(ValueError, match="Column 'price'.*convert.*categorical_features") as error:
        fit(X)
    assert any(repr(text) in str(error.value) for text in texts)
    for schema, _ in (fit(X, ["price"], pool=False), fit(X.astype("category"), pool=False)):
        assert schema.n_levels == len(texts)


def test_the_error_shows_the_stray():
    with pytest.raises(ValueError, match=r"'\?'"):
        fit(column([*map(str, range(60)), "nan", "?"]))


@pytest.mark.parametrize(
    "texts",
    [
        ["1", "2", "3+"],
        ["1_2", "12"],
        ["2026-02-28", "2026-02-30"],
        [*map(str, range(49)), "?"],
        [*map(str, range(89)), *"abcdefghijk"],
        [f"{row}{seat}" for row in range(20) for seat in "ABCD"],
        [f"N{i}UA" for i in range(99)],
        [f"10.0.{i}.1" for i in range(99)],
        [f"555-010-{i:04}" for i in range(99)],
    ],
)
def test_codes_are_levels(texts):
    assert fit(column(texts), pool=False)[0].levels[0].tolist() == sorted(texts)


@pytest.mark.parametrize(
    "texts", [[*map(str, range(50)), "?"], [*map(str, range(90)), *"abcdefghij"]]
)
def test_limits_of_the_rule(texts):
    with pytest.raises(ValueError, match="looks like numbers"):
        fit(column(texts))


@pytest.mark.parametrize("library", LIBRARIES)
def test_text_of_numbers_is_numeric(library):
    schema, matrix = fit(frame(library, a=[" 1.5", "1e3", "", None, "nan", "-007"]))
    assert schema.is_categorical is None
    assert_array_equal(matrix[:, 0], [1.5, 1000, nan, nan, nan, -7])


@pytest.mark.parametrize("declared", [None, [0]])
def test_text_outside_an_explicit_declaration_is_refused(declared):
    with pytest.raises(ValueError, match="Column 1 of X is not in categorical_features.*'red'"):
        fit([[1, "7"], [2, "red"]], declared)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([7, 2, 9], [0, 2, nan]),
        ([2.0, nan, 1.5], [2, nan, 1]),
        ([True, None], [5, nan]),
        ([dt.date(2026, 3, 4)], [3]),
        (["3+", 2, "new"], [4, 2, nan]),
        ([None, None], [nan, nan]),
    ],
)
def test_batch_of_another_type_matches_text_levels(later, expected):
    schema, _ = fit(column(["007", "1.50", "2", "2026-03-04", "3+", "True"] * 10))
    assert_array_equal(read(schema, column(later))[:, 0], expected)


def test_number_that_could_be_two_levels_is_refused():
    schema, _ = fit(column(["01", "001", "2", "02", "x"]))
    assert read(schema, [[2]]) == schema.levels[0].tolist().index("2")
    with pytest.raises(ValueError, match="Column 0.*'001' or '01'"):
        read(schema, [[1]])


def test_later_text_is_converted_to_numbers():
    schema, _ = fit(frame("pandas", a=[1.0], b=[True]))
    later = frame("pandas", a=["2.5", " "], b=["False", "TRUE"])
    assert_array_equal(read(schema, later), [[2.5, 0], [nan, 1]])
    with pytest.raises(ValueError, match="Column 'a' of X must hold numbers.*'2,5'"):
        read(schema, frame("pandas", a=["1", "2,5"], b=[True, True]))


def test_iso_dates_against_the_standard_library():
    rng = np.random.default_rng(0)
    zones = [dt.timezone(dt.timedelta(minutes=int(m))) for m in rng.integers(-48, 48, 200) * 15]
    seconds = rng.integers(-(2**32), 2**33, 200) + rng.integers(0, 8, 200) / 8
    texts = [
        dt.datetime.fromtimestamp(s, z).isoformat() for s, z in zip(seconds, zones, strict=True)
    ]
    schema, matrix = fit(column(texts))
    assert schema.kinds == ("date",)
    assert_array_equal(matrix[:, 0], seconds)


def test_spellings_of_one_moment():
    texts = ["1970-02", "1970-02-01", "1970-02-01 00:00", "1970-02-01T00:00:00.000Z"]
    texts += ["1970-01-31T23:30-0030", "1970-02-01 02:00:00+02", "1970-02-01 00:00:00 UTC"]
    assert fit(column(texts))[1].ravel().tolist() == [31 * 86400] * len(texts)


def test_later_text_is_converted_to_durations():
    schema, _ = fit(column([1], "m8[s]"))
    texts = ["P1DT2H", "1 days 02:00:00", "-PT0.5S", "-1 days +23:59:59.500000"]
    assert read(schema, column(texts)).ravel().tolist() == [93600, 93600, -0.5, -0.5]


def test_padding_makes_no_level_unseen():
    schema, matrix = fit(column([" a", "b", "b ", "c"]))
    assert matrix.ravel().tolist() == [0, 1, 2, 3]
    assert_array_equal(read(schema, column(["a", "b", "b ", " c ", "d"]))[:, 0], [0, 1, 2, 3, nan])
