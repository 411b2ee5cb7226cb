"""The losses of gradient boosting. Arrays in, arrays out; imports only NumPy and SciPy."""

from skensemble._losses.base import Loss
from skensemble._losses.classification import Binomial, Exponential, Multinomial
from skensemble._losses.outputs import PerOutput, Quantiles
from skensemble._losses.regression import (
    AbsoluteError,
    Gamma,
    Huber,
    Pinball,
    Poisson,
    SquaredError,
    Tweedie,
)
from skensemble._losses.statistics import weighted_mean

__all__ = [
    "AbsoluteError",
    "Binomial",
    "Exponential",
    "Gamma",
    "Huber",
    "Loss",
    "Multinomial",
    "PerOutput",
    "Pinball",
    "Poisson",
    "Quantiles",
    "SquaredError",
    "Tweedie",
    "weighted_mean",
]
