"""Dates, prices and intervals in the spellings of people and spreadsheets."""

import datetime as dt
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skensemble import DecisionTreeRegressor, RandomForestRegressor, load, save
from tests.input.helpers import LIBRARIES, column, fit, frame, read

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan
MOMENTS = [dt.datetime(2025, 1, 13, 9, 30) + dt.timedelta(days=33 * i, hours=i) for i in range(70)]
SWAP = str.maketrans(",.", ".,")


def seconds(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize("n_values", [2, 36, 60])
@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y"]
    + ["%b %Y", "%m/%Y", "%Y-%b", "%a, %d %b %Y %H:%M:%S GMT", "%Y年%m月%d日"],
)
def test_dates_are_read_as_the_standard_library_reads_them(form, n_values):
    texts = [moment.strftime(form) for moment in MOMENTS]
    moments = [dt.datetime.strptime(text, form).replace(tzinfo=dt.UTC) for text in texts]
    expected = [moment.timestamp() for moment in moments]
    schema, matrix = fit(column(texts[:n_values]))
    assert schema.kinds == ("date",)
    assert_array_equal(matrix[:, 0], expected[:n_values])
    assert_array_equal(read(schema, column(texts[-9:]))[:, 0], expected[-9:])
    assert read(schema, column(["2026-03-04"])) == seconds(2026, 3, 4)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Q2 2026", "2026-Q4", "nan"], [seconds(2026, 4, 1), seconds(2026, 10, 1), nan]),
        (["2026-W02", "1. März 2026"], [seconds(2026, 1, 5), seconds(2026, 3, 1)]),
        (
            ["12.2025", "01.2026", "02.2026"],
            [seconds(2025, 12, 1), seconds(2026, 1, 1), seconds(2026, 2, 1)],
        ),
        (["3Q2026", "2026_02"], [seconds(2026, 7, 1), seconds(2026, 2, 1)]),
        (["5,- €", "5,50 €"], [5, 5.5]),
        (["12:15 AM", "9:30 pm", "13:00"], [900, 77400, 46800]),
        (["$5", "$1,200", "-$3", "($7)", "0"], [5, 1200, -3, -7, 0]),
        (["$1.5M", "$20K", "$3"], [1.5e6, 2e4, 3]),
        (["1.200,50 €", "3 €", "1.000 €"], [1200.5, 3, 1000]),
        (["1\u202f200,5", "7"], [1200.5, 7]),
        (["CHF 1'200.50", "CHF 2"], [1200.5, 2]),
        (["₹12,34,567", "₹1,000"], [1234567, 1000]),
        (["1,200,300", "1,200"], [1200300, 1200]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["5%", "12.5 %"], [5, 12.5]),
        ([f"{n} kg" for n in range(21)], range(21)),
    ],
)
def test_other_spellings(texts, expected):
    schema, matrix = fit(column(texts))
    assert_array_equal(matrix[:, 0], expected)
    assert_array_equal(read(schema, column(texts))[:, 0], expected)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("spell", ["${:,.2f}".format, lambda x: f"{x:,.2f}".translate(SWAP)])
def test_random_amounts(library, spell):
    amounts = np.round(10 ** np.random.default_rng(0).uniform(-1, 8, 80), 2)
    texts = list(map(spell, amounts))
    schema, matrix = fit(frame(library, price=texts[:70]))
    assert_allclose(matrix[:, 0], amounts[:70])
    assert_allclose(read(schema, frame(library, price=texts[70:]))[:, 0], amounts[70:])


@pytest.mark.parametrize(
    ("texts", "shown"),
    [
        (["01/01/2026", "02/01/2026", "03/01/2026"], "02/01/2026"),
        (["13/01/2026", "14/01/2026", "01/15/2026"], "01/15/2026"),
        (["13/01/26", "14/01/26", "15/01/26"], "13/01/26"),
        (["01/26", "02/26", "10/26"], "01/26"),
        (["Jan-26", "Feb-26", "Mar-26"], "Jan-26"),
        (["2026-01-01", "2026-01-02", "2026-01-03", "soon"], "soon"),
        (["950", "1,200", "2,400"], "1,200"),
        (["$5", "$6", "€7"], "€7"),
        (["$5", "$6", "$7", "free"], "free"),
        ([f"{n}.5" for n in range(20)] + ["?"], r"\?"),
        ([f"{n * 5}" for n in range(21)] + ["?"], r"\?"),
        ([f"3.{n}" for n in range(21)], "3.10?' and '3.10?"),
    ],
)
def test_what_needs_a_guess_is_refused_unless_declared(texts, shown):
    X = frame("pandas", when=texts * 2)
    with pytest.raises(ValueError, match=f"Column 'when'.*'{shown}'.*convert.*categorical_feat"):
        fit(X)
    assert fit(X, ["when"])[0].levels[0].tolist() == sorted(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["1", "2", "3+"],
        ["1", "1.5", "2", "2.5", "3+"],
        [f"{n} months" for n in range(20)],
        ["$10", "$20", "$30", "$50+"],
        ["$0-$10", "$10-$20", "$20-$30"],
        ["<=50K", ">50K"],
        ["5K", "10K", "21K"],
        ["1.2.10", "1.2.11", "1.3.10"],
        [f"Decile {n}" for n in range(1, 11)],
        ["Jan", "Feb", "Mar"],
        ["2019/20", "2020/21", "2021/22"],
        ["01-04", "05-09", "10-14"],
        ["1,2", "1,3", "2,3", "1,2,3"],
        ["03/04/2026"],
        ["3.1", "3.10"],
        ["7", "007", "8"],
        ["1E3", "1000"],
        ["70000000000000000001", "70000000000000000002"],
    ],
)
def test_bands_and_codes_stay_distinct_levels(texts):
    assert fit(column(texts * 2))[0].levels[0].tolist() == sorted(texts)


def test_padding_and_signed_zeros_are_one_number():
    assert fit(column(["-0.0", "0.0", " 1", "1", "+1"]))[1].ravel().tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("training", "later"),
    [
        (["13/01/2026"], "01/13/2026"),
        (["4 Mar 2026"], "03/04/2026"),
        (["$5.50"], "€5.50"),
        (["1,5"], "1.5"),
        (["5 €"], "1.200 €"),
        (["5%"], "0.05"),
        (["5%"], 0.05),
    ],
)
def test_later_values_in_another_notation_are_refused(training, later):
    schema, _ = fit(frame("pandas", a=training))
    for n_rows in (1, 40):
        with pytest.raises(ValueError, match="Column 'a'"):
            read(schema, frame("pandas", a=[later] * n_rows))


def test_the_notation_survives_saving_and_a_warm_start(tmp_path):
    X = frame("pandas", day=["13/01/2026", "01/06/2026"] * 9, price=["1,5 €", "2 €"] * 9)
    model = RandomForestRegressor(2, max_features=1, warm_start=True, random_state=0)
    model.fit(X, [0, 1] * 9)
    later = frame("pandas", day=["02/01/2026", "01/07/2026"] * 9, price=["1,000 €", "1.000 €"] * 9)
    model.set_params(n_estimators=6).fit(later, [0, 1] * 9)
    save(model, tmp_path / "model")
    for each in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert each.predict(later[:2]).tolist() == [0, 1]


def test_intervals_are_matched_by_value():
    pd = pytest.importorskip("pandas")
    whole, real = (pd.cut([5, 15] * 2, edges) for edges in ([0, 10, 20], [0.0, 10.0, 20.0]))
    model = DecisionTreeRegressor().fit(pd.DataFrame({"band": whole}), [1, 2] * 2)
    for later in (real, real.astype(object), ["(0.0,10.0]", "(1e1, 20]"] * 2):
        assert model.predict(pd.DataFrame({"band": later})).tolist() == [1, 2] * 2
    assert model.schema_.read(model, frame("pandas", band=["[0, 10)"])) not in (0, 1)
    earlier = replace(model.schema_, notations=None)
    assert earlier.read(model, frame("pandas", band=["(0.0, 10.0]"])) != 0


def test_an_accent_finds_its_level_in_either_encoding():
    schema, _ = fit(column(["bar", "caf\u00e9"] * 9), pool=True)
    assert read(schema, column(["cafe\u0301"])) == 1
