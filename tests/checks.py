"""scikit-learn's estimator checks, with the only failures that the project allows.

In a file named ``test_*_checks.py``::

    from tests.checks import estimator_checks

    @estimator_checks([DecisionTreeClassifier()], resampling=[RandomForestClassifier(5)])
    def test_estimator_checks(estimator, check):
        check(estimator)
"""

from sklearn.utils.estimator_checks import parametrize_with_checks

WEIGHT_EQUIVALENCE = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "Resampling and binning treat a weight of two like two rows only in distribution.",
)


def estimator_checks(estimators=(), *, resampling=()):
    """Parametrize a test by estimator and check. `resampling` lists those that resample or bin."""
    excused = {id(estimator) for estimator in resampling}
    return parametrize_with_checks(
        [*estimators, *resampling],
        expected_failed_checks=lambda each: WEIGHT_EQUIVALENCE if id(each) in excused else {},
    )
