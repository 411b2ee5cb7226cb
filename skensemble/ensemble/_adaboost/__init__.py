"""AdaBoost: members that are fitted one after another, to the rows that those before got wrong."""

from skensemble.ensemble._adaboost.estimators import AdaBoostClassifier, AdaBoostRegressor

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor"]
