"""scikit-learn's estimator checks on the boosters."""

from sklearn.linear_model import LinearRegression, LogisticRegression

from skensemble.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from tests.checks import estimator_checks


@estimator_checks(
    [
        AdaBoostClassifier(n_estimators=5),
        AdaBoostClassifier(LogisticRegression(), n_estimators=1),
        GradientBoostingClassifier(n_estimators=5),
        GradientBoostingRegressor(n_estimators=5, learning_rate=0.5),
    ],
    resampling=[
        AdaBoostRegressor(n_estimators=5),
        AdaBoostRegressor(LinearRegression(), n_estimators=2, aggregation="mean"),
        HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5),
        HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=5, learning_rate=0.5),
    ],
)
def test_estimator_checks(estimator, check):
    check(estimator)
