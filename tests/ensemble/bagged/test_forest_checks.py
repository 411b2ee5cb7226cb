from skensemble.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
)
from tests.checks import estimator_checks


@estimator_checks(
    [ExtraTreesClassifier(5), ExtraTreesRegressor(5), RandomTreesEmbedding(5)],
    resampling=[
        RandomForestClassifier(5),
        RandomForestRegressor(5),
        BaggingClassifier(n_estimators=5),
        BaggingRegressor(n_estimators=5),
        IsolationForest(n_estimators=5),
    ],
)
def test_estimator_checks(estimator, check):
    check(estimator)
