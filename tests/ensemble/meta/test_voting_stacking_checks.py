from sklearn.linear_model import Ridge, RidgeClassifier

from skensemble.ensemble import (
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from skensemble.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.checks import estimator_checks

CLASSIFIERS = [
    ("linear", RidgeClassifier()),
    ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
]
REGRESSORS = [("linear", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3, random_state=0))]


@estimator_checks(
    [
        VotingClassifier(CLASSIFIERS),
        VotingClassifier(CLASSIFIERS[1:], voting="soft"),
        VotingRegressor(REGRESSORS),
        StackingClassifier(CLASSIFIERS, cv=2),
        StackingRegressor(REGRESSORS, cv=2),
        StackingRegressor([("forest", RandomForestRegressor(8, random_state=0))], cv="oob"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
