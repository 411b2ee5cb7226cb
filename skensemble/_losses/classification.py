"""Losses for classes. `link` is the inverse of `predict`: it turns probabilities into scores."""

from dataclasses import dataclass

import numpy as np

from skensemble._losses.base import MAX_EXPONENT, MAX_LOG_STEP, Loss
from skensemble._losses.statistics import weighted_mean

_EPS = float(np.finfo(np.float64).eps)

# Keeps Newton steps defined where a probability has rounded to zero or one.
_MIN_HESSIAN = float(np.exp(-MAX_EXPONENT))


def _odds_against(raw: np.ndarray) -> np.ndarray:
    odds = raw.clip(-MAX_EXPONENT, MAX_EXPONENT)
    np.negative(odds, out=odds)
    return np.exp(odds, out=odds)


@dataclass(frozen=True)
class Binomial(Loss):
    """The log loss of two classes. `raw` is the log odds of the second."""

    max_step = MAX_LOG_STEP

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        # log(1 + exp(raw)) - y raw, split so that nothing overflows or cancels.
        tail = np.abs(raw)
        np.negative(tail, out=tail)
        np.log1p(np.exp(tail, out=tail), out=tail)
        loss = np.maximum(raw, 0)
        loss -= y * raw
        loss += tail
        return loss

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds = _odds_against(raw)
        probability = odds + 1
        np.divide(1, probability, out=probability)
        odds *= probability  # Now 1 - p, without the cancellation of a subtraction.
        hessian = np.multiply(odds, probability, out=odds)
        return np.subtract(probability, y, out=probability), hessian

    def start(self, y: np.ndarray, weight: np.ndarray | None) -> float:
        return float(self.link(np.asarray(weighted_mean(y, weight))))

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return 1 / (1 + _odds_against(raw))

    def link(self, probability: np.ndarray) -> np.ndarray:
        probability = probability.clip(_EPS, 1 - _EPS)
        return np.log(probability / (1 - probability))


@dataclass(frozen=True)
class Exponential(Binomial):
    """AdaBoost's loss for two classes. `raw` is half the log odds of the second."""

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return _odds_against((2 * y - 1) * raw)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        loss = self.value(y, raw)
        return (1 - 2 * y) * loss, loss

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return super().predict(2 * raw)

    def link(self, probability: np.ndarray) -> np.ndarray:
        return super().link(probability) / 2


@dataclass(frozen=True)
class Multinomial(Loss):
    """The log loss of three or more classes, with the diagonal of its hessian."""

    n_classes: int
    max_step = MAX_LOG_STEP

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        shifted = raw - raw.max(axis=0)
        own = shifted[y, np.arange(len(y))]
        return np.log(np.exp(shifted, out=shifted).sum(axis=0)) - own

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probability = self.predict(raw)
        hessian = 1 - probability
        hessian *= probability
        hessian += _MIN_HESSIAN
        probability[y, np.arange(len(y))] -= 1
        return probability, hessian

    def start(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        totals = np.bincount(y, weight, self.n_classes)
        return self.link(totals / totals.sum())

    def predict(self, raw: np.ndarray) -> np.ndarray:
        probability = raw - raw.max(axis=0)
        np.exp(probability, out=probability)
        probability /= probability.sum(axis=0)
        return probability

    def link(self, probability: np.ndarray) -> np.ndarray:
        logarithm = np.log(probability.clip(_EPS, 1 - _EPS))
        return logarithm - logarithm.mean(axis=0)
