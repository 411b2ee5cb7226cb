"""Members that are fitted on some of the rows read each column as the whole table is read."""

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from skensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    DecisionTreeRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from skensemble._input.subsets import rows_of
from tests.input.helpers import LIBRARIES, column, fit, frame

ROOMS = ["1", "2", "3"] * 13 + ["4+"]
NOISE = np.random.default_rng(0).random(40)
TARGET = (np.array(ROOMS) == "2") + NOISE / 10
TREE = DecisionTreeRegressor(random_state=0)
FOREST = RandomForestRegressor(3, random_state=0)
REORDER = make_column_transformer(("passthrough", [1]), ("passthrough", [0]))
PIPELINE = make_pipeline(REORDER, TREE)
ENSEMBLES = {
    "stack": StackingRegressor([("forest", FOREST)], cv=2),
    "pipeline": StackingRegressor([("pipeline", PIPELINE)], cv=2),
    "nested": StackingRegressor([("vote", VotingRegressor([("a", TREE)], n_jobs=2))], cv=2),
    "bagging": BaggingRegressor(PIPELINE, 6, random_state=0, n_jobs=2),
    "adaboost": AdaBoostRegressor(FOREST, n_estimators=6, random_state=0),
    "init": GradientBoostingRegressor(
        init=TREE, n_estimators=2, n_iter_no_change=1, validation_fraction=0.7, random_state=1
    ),
}
TABLES = {
    "frame": lambda: frame("pandas", rooms=ROOMS, x=NOISE),
    "mixed rows": lambda: [
        [int(rooms) if rooms.isdigit() else rooms, x] for rooms, x in zip(ROOMS, NOISE, strict=True)
    ],
}


@pytest.mark.parametrize(
    ("name", "table"),
    [*((name, "frame") for name in ENSEMBLES), ("stack", "mixed rows"), ("adaboost", "mixed rows")],
)
def test_a_rare_band_does_not_split_the_members(name, table):
    X = TABLES[table]()
    with parallel_config("threading"):
        assert ENSEMBLES[name].fit(X, TARGET).score(X, TARGET) > 0.8


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_part_takes_the_notation_of_the_whole(library):
    days = ["01/02/2026", "01/03/2026", "01/04/2026", "13/04/2026"]
    with rows_of(frame(library, day=days)):
        schema, matrix = fit(frame(library, day=days[:3]))
    assert schema.notations == (("day first", ""),)
    assert_array_equal(matrix, fit(column(days))[1][:3])


def test_columns_with_the_same_texts_keep_their_own_kinds():
    with rows_of(frame("pandas", a=["1", "2", "3+"], b=["1", "2", "3"])):
        assert fit(frame("pandas", b=["1", "2"], a=["1", "2"]))[0].kinds == ("number", "text")
    assert fit(frame("pandas", a=["1", "2"]))[0].kinds == ("number",)


def test_dask_partitions_agree_on_a_notation():
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    fit_forest = pytest.importorskip("skensemble.dask").fit_forest

    def fitted(prices):
        table = dd.from_pandas(frame("pandas", price=prices, y=[1, 2, 3, 4]), npartitions=2)
        with dask.config.set(scheduler="synchronous"):
            return fit_forest(FOREST, table[["price"]], table["y"])

    forest = fitted(["1 €", "2 €", "3,5 €", "1.000 €"])
    assert forest.schema_.read(forest, frame("pandas", price=["2.000 €"])) == 2000
    with pytest.raises(ValueError, match="'price'.*decimal comma and decimal point"):
        fitted(["1.5 €", "2 €", "3,5 €", "4 €"])
