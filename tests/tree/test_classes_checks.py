from skensemble.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from tests.checks import estimator_checks


@estimator_checks(
    [DecisionTreeClassifier(), DecisionTreeRegressor(), ExtraTreeClassifier(), ExtraTreeRegressor()]
)
def test_estimator_checks(estimator, check):
    check(estimator)
