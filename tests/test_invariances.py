"""What must not change a model, and input at the edge of what is possible."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.catalog import ALL, CLASSIFIERS, REGRESSORS, SUPERVISED, answer, each, make, problem

pytestmark = pytest.mark.filterwarnings("error", "ignore:The number of unique classes")

# A weight of two is two rows only where nothing is drawn or binned by row.
COUNTS_WEIGHTS_AS_ROWS = [
    name
    for name in SUPERVISED
    if name.startswith(("DecisionTree", "ExtraTree", "Gradient", "AdaBoostC", "Multiway", "Linear"))
]


def outcome(name, X, y, weight=None, at=None):
    return answer(make(name).fit(X, y, sample_weight=weight), X if at is None else at)


def assert_same(actual, expected):
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-6, equal_nan=False)


def table(name, seed):
    pd = pytest.importorskip("pandas")
    X, y = problem(name, seed)
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 0] > 1, np.nan, X[:, 1])})
    frame["c"] = np.array(list("qwert"))[np.digitize(X[:, 2], [-1, -0.3, 0.3, 1])]
    return frame, y


@each(ALL)
@pytest.mark.parametrize("seed", [0, 1])
def test_unit_and_offset_of_features(name, seed):
    X, y = problem(name, seed)
    expected = outcome(name, X, y)
    assert_same(outcome(name, X * [3e-100, 7e100, 0.1], y), expected)
    assert_same(outcome(name, X + [1e7, -3e5, 0.1], y), expected)


@each(REGRESSORS)
@pytest.mark.parametrize(("unit", "offset"), [(3e-100, 0), (7e100, 0), (1, 2.0**30)])
def test_unit_and_offset_of_the_target(name, unit, offset):
    X, y = problem(name)
    y = np.round(y * 2**20) / 2**20  # so that the offset loses no digit
    moved = (outcome(name, X, y * unit + offset) - offset) / unit
    assert_allclose(moved, outcome(name, X, y), atol=1e-5)


@each(ALL)
@pytest.mark.parametrize("scale", [3e-150, 0.1, 7e150])
def test_scale_of_weights(name, scale):
    X, y = problem(name)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    assert_same(outcome(name, X, y, weight * scale), outcome(name, X, y, weight))


@each(COUNTS_WEIGHTS_AS_ROWS)
@pytest.mark.parametrize("seed", [0, 1])
def test_integer_weights_are_repeated_rows(name, seed):
    X, y = problem(name, seed)
    counts = np.random.default_rng(seed).integers(1, 4, len(y))
    # The limits that count rows would tell the two apart.
    limit = {"min_samples_leaf": 1} if name.startswith(("Gradient", "Linear")) else {}
    weighted = make(name, **limit).fit(X, y, sample_weight=counts)
    repeated = make(name, **limit).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same(answer(weighted, X), answer(repeated, X))


@each(ALL)
def test_zero_weights_are_dropped_rows(name):
    X, y = problem(name)
    kept = np.random.default_rng(1).random(len(y)) < 0.7
    dropped = outcome(name, X[kept], y[kept], np.ones(kept.sum()), at=X)
    spoiled = np.where(kept[:, None], X, 1e6 * X), y if name in CLASSIFIERS else y + 1e12 * ~kept
    assert_same(outcome(name, *spoiled, kept.astype(float), at=X), dropped)


@each(ALL)
def test_column_names_level_order_and_library(name):
    X, y = table(name, seed=2)
    expected = outcome(name, X, y)
    assert_array_equal(outcome(name, X.set_axis(["z", "y 1", "<x>"], axis=1), y), expected)
    assert_array_equal(outcome(name, X.to_numpy(), y), expected)
    reordered = X.assign(c=X["c"].astype("category").cat.set_categories(list("wxtrqe")))
    assert_array_equal(outcome(name, reordered, y, at=X), expected)
    polars = pytest.importorskip("polars").DataFrame(X.to_dict("list"))
    assert_array_equal(outcome(name, polars, y), expected)


@each(ALL)
def test_storage(name):
    X, y = problem(name)
    X = np.where(np.abs(X) < 0.5, 0, X).astype(np.float32)
    X[::9, 1] = np.nan
    expected = outcome(name, X.astype(float), y)
    for store in (np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix):
        assert_allclose(outcome(name, store(X), y), expected, rtol=1e-12, atol=1e-12)


@each(ALL)
def test_rows_are_answered_independently(name):
    X, y = table(name, seed=3)
    model = make(name).fit(X, y)
    one_by_one = np.concatenate([answer(model, X[i : i + 1]) for i in range(10)])
    assert_allclose(one_by_one, answer(model, X)[:10], rtol=1e-12, atol=1e-12)


@each(CLASSIFIERS)
def test_spelling_of_labels(name):
    X, y = problem(name)
    assert_array_equal(outcome(name, X, np.array(["a", "b", "c"])[y]), outcome(name, X, y))


@each(ALL)
@pytest.mark.parametrize("n_rows", [1, 12])
def test_one_row_or_one_target_value(name, n_rows):
    X, _ = problem(name, n_rows=n_rows)
    try:
        model = make(name).fit(X, np.full(n_rows, 3))
    except ValueError as error:
        assert "Boost" in name and name in CLASSIFIERS and "class" in str(error)
        return
    assert np.isfinite(answer(model, X + 1)).all()
    if name in SUPERVISED:
        assert_allclose(model.predict(X + 1), 3)


@each(ALL)
@pytest.mark.parametrize("value", [0, 1e300, np.nan, "text"])
def test_nothing_to_split_on(name, value):
    X, y = np.full((30, 2), value), np.arange(30) % 3 == 0
    result = outcome(name, X, y)
    assert np.isfinite(result).all()
    assert (result == result[0]).all()


@each(ALL)
def test_more_columns_than_rows(name):
    X, y = np.random.default_rng(0).normal(size=(6, 300)), np.arange(6) % 2
    assert np.isfinite(outcome(name, X, y)).all()


@each(ALL)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("pair", ["widest", "largest", "smallest", "adjacent"])
def test_features_near_the_float_limits(name, dtype, pair):
    limits = np.finfo(dtype)
    low, high = {
        "widest": (limits.min, limits.max),
        "largest": (limits.max / 2, limits.max),
        "smallest": (0, limits.smallest_subnormal),
        "adjacent": (1 + limits.eps, 1 + 2 * limits.eps),
    }[pair]
    y = np.arange(60) % 2
    X = np.array([low, high], dtype)[y, None]
    model = make(name).fit(X, y)
    assert np.isfinite(answer(model, X)).all()
    if name in SUPERVISED:
        assert_allclose(model.predict(X), y, atol=0.1)


@each(REGRESSORS)
@pytest.mark.parametrize("size", [1e-310, 1e-100, 1e200, 1.7e308])
def test_targets_near_the_float_limits(name, size):
    signs = np.resize([-1.0, 1.0], 60)
    try:
        predicted = outcome(name, signs[:, None], signs * size)
    except ValueError as error:
        assert size != 1e-100 and "y" in str(error).replace(".", " ").split()
    else:
        assert_allclose(predicted / size, signs, atol=0.1)


@each(ALL)
@pytest.mark.parametrize("size", [1e-310, 1e306, 1e308])
def test_weights_near_the_float_limits(name, size):
    X, y = problem(name)
    try:
        result = outcome(name, X, y, np.full(len(y), size))
    except ValueError as error:
        assert size == 1e308 and "weight" in str(error)
    else:
        assert np.isfinite(result).all()
