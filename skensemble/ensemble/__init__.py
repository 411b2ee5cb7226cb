"""Forests, bagging, boosting, voting and stacking."""

from skensemble.ensemble._adaboost.estimators import AdaBoostClassifier, AdaBoostRegressor
from skensemble.ensemble._auto.estimators import AutoEnsembleClassifier, AutoEnsembleRegressor
from skensemble.ensemble._bagged.bagging import BaggingClassifier, BaggingRegressor
from skensemble.ensemble._bagged.embedding import RandomTreesEmbedding
from skensemble.ensemble._bagged.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skensemble.ensemble._bagged.isolation import IsolationForest
from skensemble.ensemble._bagged.quantile import QuantileForestRegressor
from skensemble.ensemble._gradient.exact import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from skensemble.ensemble._gradient.histogram import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from skensemble.ensemble._meta.stacking import StackingClassifier, StackingRegressor
from skensemble.ensemble._meta.voting import VotingClassifier, VotingRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoEnsembleClassifier",
    "AutoEnsembleRegressor",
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
