"""The calibration that all intervals share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skensemble.ensemble._conformal import Calibration


@pytest.mark.parametrize(("n_rows", "rank"), [(9, 9), (19, 18), (20, 19), (99, 90)])
def test_points_get_the_textbook_order_statistic(n_rows, rank):
    y, zeros = np.random.default_rng(0).normal(size=n_rows), np.zeros(n_rows)
    radius = np.sort(np.abs(y))[rank - 1]
    found = Calibration.of(y, zeros, zeros).intervals(np.ones(1), np.ones(1), 0.9)
    assert_allclose(found, [[1 - radius, 1 + radius]])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("half_width", [0, 0.1, 5])
def test_bands_of_any_width_come_to_cover(half_width, is_weighted):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 3, (2, 20_000))
    y, high = x**2 * rng.normal(size=x.shape), half_width * x
    weight = np.floor(x) ** 3 if is_weighted else np.ones_like(x)
    calibration = Calibration.of(y[0], -high[0], high[0], weight[0])
    for coverage in (0.2, 0.8, 0.95):
        start, end = calibration.intervals(-high[1], high[1], coverage).T
        assert (start <= end).all()
        is_inside = (start <= y[1]) & (y[1] <= end)
        assert np.average(is_inside, weights=weight[1]) == pytest.approx(coverage, abs=0.015)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_of_target_and_weights_do_not_matter(unit):
    y, high, weight = np.random.default_rng(0).random((3, 50))
    plain = Calibration.of(y, -high, high, weight).intervals(-high, high, 0.8)
    y, high = y * unit, high * unit
    scaled = Calibration.of(y, -high, high, weight * unit).intervals(-high, high, 0.8)
    assert_allclose(scaled / unit, plain)


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9", [0.8, 0.9], 0.9])
def test_impossible_coverage_is_refused(coverage):
    y = np.arange(8.0)
    message = "at most 0.888" if coverage == 0.9 else "coverage must be a number"
    with pytest.raises(ValueError, match=message):
        Calibration.of(y, y, y).intervals(y, y, coverage)


def test_rounding_leaves_no_heap_of_targets_outside():
    for y, low, width in np.random.default_rng(0).random((50, 3, 1)).repeat(20, axis=2):
        start, end = Calibration.of(y, low, low + width).intervals(low, low + width, 0.9).T
        assert ((start <= y) & (y <= end)).all()
