"""Searches that fit one large model in each fold, and read the smaller candidates off it."""

from skensemble.model_selection._search import GridSearchCV, RandomizedSearchCV, validation_curve

__all__ = ["GridSearchCV", "RandomizedSearchCV", "validation_curve"]
