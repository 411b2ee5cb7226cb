"""A monotonic constraint on an ordered categorical column, against a column of its ranks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skensemble
from skensemble import DecisionTreeRegressor, HistGradientBoostingRegressor

pd = pytest.importorskip("pandas")

rng = np.random.default_rng(0)
RANKS = rng.choice([0, 1, 3, 4, -1], 300)  # The middle level is in no training row.
y = RANKS % 4 + rng.normal(size=300)
GRADES = ["poor", "fair", "good", "great", "best"]


def frame(levels, ranks=RANKS):
    return pd.DataFrame({"grade": pd.Categorical.from_codes(ranks, levels, ordered=True)})


@pytest.mark.parametrize(
    "levels",
    [GRADES, [5, 4, 3, 2, 1], range(5), pd.interval_range(8, 13), pd.date_range("2020", periods=5)],
)
@pytest.mark.parametrize(
    "name", ["HistGradientBoostingRegressor", "DecisionTreeRegressor", "RandomForestRegressor"]
)
def test_levels_are_split_as_their_ranks(name, levels, tmp_path):
    model = getattr(skensemble, name)(monotonic_cst=[1], random_state=0)
    model.set_params(**dict.fromkeys({"max_iter", "n_estimators"} & vars(model).keys(), 3))
    model.fit(np.where(RANKS < 0, np.nan, RANKS)[:, None], y)
    expected = model.predict(np.array([[0, 1, 2, 3, 4, np.nan]]).T)
    skensemble.save(model.fit(frame(levels), y), tmp_path / "model")
    later, model = frame(levels, [0, 1, 2, 3, 4, -1]), skensemble.load(tmp_path / "model")
    assert_array_equal(model.predict(later), expected)
    assert_array_equal(model.predict(later[:5].astype(object)), expected[:5])
    assert np.diff(expected[:5]).min() >= 0 < np.ptp(expected[:5])


def test_polars_names_and_warm_starts():
    pl = pytest.importorskip("polars")
    model = HistGradientBoostingRegressor(monotonic_cst={"grade": -1}, max_iter=4)
    expected = model.fit(frame(GRADES), -y).predict(frame(GRADES))
    grades = [GRADES[rank] if rank >= 0 else None for rank in RANKS]
    table = pl.DataFrame({"grade": pl.Series(grades, dtype=pl.Enum(GRADES))})
    model.set_params(max_iter=2).fit(table, -y).set_params(max_iter=4, warm_start=True)
    assert_array_equal(model.fit(table, -y).predict(table), expected)


def test_a_tree_is_written_with_the_levels():
    tree = DecisionTreeRegressor(monotonic_cst=[1], max_depth=1).fit(
        frame(GRADES[:2], [0, 1]), [0, 1]
    )
    assert "grade <= poor" in skensemble.export_text(tree)


def test_refusals():
    model = HistGradientBoostingRegressor(monotonic_cst=[1], max_iter=1).fit(frame(GRADES), y)
    with pytest.raises(ValueError, match=r"'grade'.*'awful' has no place"):
        model.predict(pd.DataFrame({"grade": ["awful"]}))
    with pytest.raises(ValueError, match="order of its levels"):
        skensemble.to_sklearn(model)
    with pytest.raises(ValueError, match="Categorical features cannot have monotonic"):
        model.fit(frame(GRADES).astype(object), y)
