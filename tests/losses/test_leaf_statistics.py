"""Statistics of all leaves at once, against NumPy applied to one leaf at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skensemble._losses.statistics import leaf_quantiles, leaf_ratios

rng = np.random.default_rng(0)
VALUES = rng.normal(size=200).round(1)
LEAVES = rng.choice([1, 3, 4, 300], 200)
COUNTS = rng.integers(4, size=200)


def by_leaf(statistic, counts):
    result = np.zeros(301)
    for leaf in np.unique(LEAVES):
        result[leaf] = statistic(np.repeat(VALUES, counts * (leaf == LEAVES)))
    return result


@pytest.mark.parametrize("level", [0, 0.25, 0.5, 0.9, 1])
@pytest.mark.parametrize("scale", [1, 0.1, 1e-200])
def test_weighted_quantiles_equal_those_of_repeated_rows(level, scale):
    expected = by_leaf(lambda values: np.quantile(values, level, method="inverted_cdf"), COUNTS)
    assert_array_equal(leaf_quantiles(VALUES, COUNTS * scale, LEAVES, 301, level), expected)


@pytest.mark.parametrize("level", [0, 0.25, 0.5, 1])
@pytest.mark.parametrize("method", ["linear", "inverted_cdf"])
@pytest.mark.parametrize("weight", [None, 0.3 * (COUNTS > 0)])
def test_quantiles_under_equal_weights(level, method, weight):
    counts = 1 if weight is None else (weight > 0) * 1
    expected = by_leaf(lambda values: np.quantile(values, level, method=method), counts)
    found = leaf_quantiles(VALUES, weight, LEAVES, 301, level, interpolate=method == "linear")
    assert_allclose(found, expected, atol=1e-14)


def test_a_heavy_leaf_leaves_the_others_alone():
    heavy = COUNTS * np.where(LEAVES == 1, 1e30, 1)
    assert_array_equal(
        leaf_quantiles(VALUES, heavy, LEAVES, 301, 0.5),
        leaf_quantiles(VALUES, COUNTS, LEAVES, 301, 0.5),
    )


def test_ratios_without_a_denominator_are_means():
    assert_allclose(leaf_ratios(VALUES, None, COUNTS, LEAVES, 301), by_leaf(np.mean, COUNTS))
