"""Lazy prediction, held against the model's own."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from skensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingRegressor,
)

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
predict = pytest.importorskip("skensemble.dask").predict

X = np.random.default_rng(0).random((90, 3))
LABELS = np.array(["ant", "bee", "cicada"])[(3 * X[:, 0]).astype(int)]


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (HistGradientBoostingClassifier(max_iter=2), LABELS, "predict"),
        (HistGradientBoostingClassifier(max_iter=2), LABELS, "predict_proba"),
        (RandomForestRegressor(2), X[:, :2], "predict"),
        (VotingRegressor([("ridge", Ridge())]), X[:, 0], "predict"),
    ],
)
def test_arrays(client, model, y, method):
    expected = getattr(model.fit(X, y), method)(X)
    lazy = predict(model, da.from_array(X, ((40, 0, 50), 2)), method=method)
    assert (lazy.shape, lazy.dtype, lazy.chunks[0]) == (expected.shape, expected.dtype, (40, 0, 50))
    assert_array_equal(lazy.compute(), expected)


def test_frames_keep_their_index_and_name_the_classes(client):
    table = pd.DataFrame({"a": X[:, 1], "kind": LABELS, "n": 1, "flag": X[:, 2] > 0.5})
    table["day"] = pd.date_range("2020-01-01", periods=90)
    table["code"] = pd.Categorical(np.arange(90) % 3)
    table.index += 100
    model = RandomForestClassifier(3).fit(table, LABELS)
    frame, kept = dd.from_pandas(table, npartitions=3).query("index > 140"), table.loc[141:]
    assert predict(model, frame).compute().tolist() == model.predict(kept).tolist()
    expected = pd.DataFrame(model.predict_proba(kept), kept.index, model.classes_)
    pd.testing.assert_frame_equal(predict(model, frame, method="predict_proba").compute(), expected)


def test_nothing_is_computed_and_mistakes_show_at_once():
    model = RandomForestClassifier(2).fit(X, np.c_[LABELS, LABELS])
    broken = da.from_delayed(dask.delayed(divmod)(1, 0), X.shape, float)
    assert predict(model, broken).shape == (90, 2)
    with pytest.raises(ValueError, match="features"):
        predict(model, broken[:, :2])
    with pytest.raises(ValueError, match="each output"):
        predict(model, broken, method="predict_proba")
    with pytest.raises(ValueError, match="method"):
        predict(model, broken, method="fit")
    with pytest.raises(TypeError, match="Dask"):
        predict(model, X)
    with pytest.raises(NotFittedError):
        predict(RandomForestClassifier(), broken)
