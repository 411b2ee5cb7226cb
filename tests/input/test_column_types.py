"""The rarer types of pyarrow and polars, in long and short batches and in folds."""

import numpy as np
import pytest

from skensemble import DecisionTreeRegressor, StackingRegressor
from tests.input.helpers import fit, read

pa = pytest.importorskip("pyarrow")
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


@pytest.mark.parametrize("name", COLUMNS)
def test_values_are_read(name):
    values, expected = COLUMNS[name]
    columns = {"a": values, "b": STEP * 0}
    X = pl.DataFrame(columns) if isinstance(values, pl.Series) else pa.table(columns)
    schema, matrix = fit(X)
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
