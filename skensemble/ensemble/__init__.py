"""Forests, bagging, boosting, voting and stacking."""

from skensemble.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from skensemble.ensemble._bagging import BaggingClassifier, BaggingRegressor
from skensemble.ensemble._embedding import RandomTreesEmbedding
from skensemble.ensemble._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skensemble.ensemble._gradient_boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from skensemble.ensemble._hist_gradient_boosting import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from skensemble.ensemble._isolation import IsolationForest
from skensemble.ensemble._quantile import QuantileForestRegressor
from skensemble.ensemble._stacking import StackingClassifier, StackingRegressor
from skensemble.ensemble._voting import VotingClassifier, VotingRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "IsolationForest",
    "QuantileForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomTreesEmbedding",
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
]
