"""The draws of rows and columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skensemble._engine.core.bags import Bags, _inverse_distribution, draw_features
from skensemble.ensemble._bagged.sampling import bag_size

pytestmark = pytest.mark.filterwarnings("error")

WEIGHT = np.array([1.0, 0, 2, 5, 0, 1, 11])


@pytest.fixture(params=[False, True], ids=["own stream", "like sklearn"])
def bags(request):
    def make(size, replace=True, weight=None):
        n_rows = len(WEIGHT if weight is None else weight)
        return Bags(np.arange(0), n_rows, size, replace, weight, like_sklearn=request.param)

    return make


@pytest.mark.parametrize("size", [20, 10**12])
@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_chances_follow_the_weights(bags, size, weight):
    counts = np.array(list(bags(size, weight=weight).counts(range(1000))))
    assert (counts.sum(axis=1) == size).all()
    expected = np.full(7, 1 / 7) if weight is None else weight / weight.sum()
    assert_allclose(counts.mean(axis=0) / size, expected, rtol=0.08)


def test_weighted_draw_without_replacement_is_successive_sampling(bags):
    drawn = np.array(list(bags(2, False, WEIGHT).rows(range(4000))))
    assert (drawn[:, 0] != drawn[:, 1]).all()
    p = WEIGHT / WEIGHT.sum()
    first_or_second = p + p * ((p / (1 - p)).sum() - p / (1 - p))
    assert_allclose(np.bincount(drawn.ravel()) / 4000, first_or_second, rtol=0.12)


@pytest.mark.parametrize(("size", "replace"), [(3, False), (9, True), (500, True)])
@pytest.mark.parametrize("weight", [WEIGHT, np.sign(WEIGHT)])
def test_scale_and_zero_weights_change_nothing(bags, size, replace, weight):
    kept = np.flatnonzero(weight)
    expected = [kept[rows] for rows in bags(size, replace, weight[kept]).rows(range(20))]
    for scale in (1e-300, 0.1, 1e307):
        assert_array_equal(list(bags(size, replace, weight * scale).rows(range(20))), expected)


@pytest.mark.parametrize("size", [9, 500, 600_000])
def test_a_bag_depends_on_its_seed_alone(bags, size):
    (rows,) = bags(size).rows([7])
    assert_array_equal(list(bags(size).counts([3, 7]))[1], np.bincount(rows, minlength=7))


def test_guide_table_equals_binary_search():
    rng = np.random.default_rng(0)
    chance, uniform = 10 ** rng.uniform(-12, 0, 300), np.r_[0, rng.random(5000), 1 - 2**-53]
    expected = np.searchsorted(chance.cumsum() / chance.cumsum()[-1], uniform, side="right")
    assert_array_equal(_inverse_distribution(chance)(uniform), expected)


def test_features():
    assert all(len(set(each)) == 4 for each in draw_features(range(30), 6, 4, replace=False))
    assert any(len(set(each)) < 6 for each in draw_features(range(30), 6, 6, replace=True))


@pytest.mark.parametrize(
    ("max_samples", "weight", "size"),
    [
        (None, np.repeat([0.0, 9.0], 50), 50),
        (7, None, 7),
        (1.5, None, 150),
        (0.5, np.full(100, 3.0), 150),
        (0.5, np.full(100, 0.01), 50),
        (0.5, np.full(100, 1e308), 2**53),
    ],
)
def test_bag_size(max_samples, weight, size):
    assert bag_size(max_samples, 100, weight) == size
