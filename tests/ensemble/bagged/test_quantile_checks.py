from skensemble.ensemble import QuantileForestRegressor
from tests.checks import estimator_checks


@estimator_checks(resampling=[QuantileForestRegressor(5)])
def test_estimator_checks(estimator, check):
    check(estimator)
