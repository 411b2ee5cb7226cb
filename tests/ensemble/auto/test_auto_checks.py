from skensemble import AutoEnsembleClassifier, AutoEnsembleRegressor
from tests.checks import estimator_checks


@estimator_checks(resampling=[AutoEnsembleClassifier(cv=2), AutoEnsembleRegressor(cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)
