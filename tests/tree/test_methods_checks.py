from skensemble.tree import LinearTreeRegressor, MultiwayTreeClassifier
from tests.checks import estimator_checks


@estimator_checks([LinearTreeRegressor(), MultiwayTreeClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)
