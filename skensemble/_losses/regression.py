"""Losses for real targets. Constant terms and factors are those of scikit-learn's scores."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy

from skensemble._losses.base import MAX_LOG_STEP, Loss
from skensemble._losses.statistics import (
    leaf_quantiles,
    leaf_ratios,
    weighted_mean,
    weighted_quantile,
)

Weight = np.ndarray | None

# Beyond this, or below its inverse, sums of squares leave the range of float64.
_MAX_MAGNITUDE = 1e145


def _check_magnitude(y: np.ndarray) -> None:
    largest = np.abs(y).max()
    if largest > _MAX_MAGNITUDE or 0 < largest < 1 / _MAX_MAGNITUDE:
        raise ValueError(
            f"The largest magnitude in y is {largest:.3g}, whose square is too near the limits "
            "of float64 for gradient boosting. Rescale y."
        )


@dataclass(frozen=True)
class SquaredError(Loss):
    """Half the squared error, for the conditional mean."""

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        loss = raw - y
        loss *= loss
        loss *= 0.5
        return loss

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, None]:
        return raw - y, None

    def start(self, y: np.ndarray, weight: Weight) -> float:
        rough = weighted_mean(y, weight)
        return rough + weighted_mean(y - rough, weight)  # Exact for a constant target.

    def check_target(self, y: np.ndarray) -> None:
        _check_magnitude(y)


@dataclass(frozen=True)
class Pinball(Loss):
    """The pinball loss, for the conditional quantile at `level`.

    `interpolate` makes a leaf of equally weighted rows interpolate between two residuals.
    """

    level: float = 0.5
    interpolate: bool = False

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return (raw - y) * self.derivatives(y, raw)[0]

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, None]:
        return (raw > y) - float(self.level), None

    def start(self, y: np.ndarray, weight: Weight) -> float:
        return weighted_quantile(y, weight, self.level, interpolate=True)

    def correct_leaves(
        self, y: np.ndarray, raw: np.ndarray, weight: Weight, leaves: np.ndarray, n_nodes: int
    ) -> np.ndarray:
        return leaf_quantiles(y - raw, weight, leaves, n_nodes, self.level, self.interpolate)

    def check_target(self, y: np.ndarray) -> None:
        _check_magnitude(y)


@dataclass(frozen=True)
class AbsoluteError(Pinball):
    """The absolute error, for the conditional median: twice the pinball loss at one half."""

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, None]:
        gradient, _ = super().derivatives(y, raw)
        gradient *= 2
        return gradient, None


@dataclass(frozen=True)
class Huber(Loss):
    """Squared for residuals up to `delta`, linear beyond (Friedman 2001, algorithm 4).

    Each round moves `delta` to the quantile of the absolute residuals at `level`.
    """

    level: float = 0.9
    delta: float = np.inf

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        error = raw - y
        clipped = error.clip(-self.delta, self.delta)
        return clipped * (error - 0.5 * clipped)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, None]:
        return (raw - y).clip(-self.delta, self.delta), None

    def start(self, y: np.ndarray, weight: Weight) -> float:
        return weighted_quantile(y, weight, 0.5, interpolate=True)

    def correct_leaves(
        self, y: np.ndarray, raw: np.ndarray, weight: Weight, leaves: np.ndarray, n_nodes: int
    ) -> np.ndarray:
        residual = y - raw
        medians = leaf_quantiles(residual, weight, leaves, n_nodes, 0.5)
        pull = (residual - medians.take(leaves)).clip(-self.delta, self.delta)
        return medians + leaf_ratios(pull, None, weight, leaves, n_nodes)

    def adapt(self, y: np.ndarray, raw: np.ndarray, weight: Weight) -> "Huber":
        error = np.abs(y - raw)
        delta = weighted_quantile(error, weight, self.level)
        if delta == 0:
            # A mostly constant target. With no gradient left, the other rows would go unlearnt.
            wrong = (error > 0) * (1.0 if weight is None else weight)
            delta = weighted_quantile(error, wrong, self.level) if wrong.any() else 0.0
        return replace(self, delta=delta)

    def check_target(self, y: np.ndarray) -> None:
        _check_magnitude(y)


class _LogLink(Loss):
    """A loss for a positive mean, of which `raw` is the logarithm."""

    max_step = MAX_LOG_STEP

    def start(self, y: np.ndarray, weight: Weight) -> float:
        mean = weighted_mean(y, weight)
        if mean <= 0:
            raise ValueError("This loss needs a positive y in at least one training row.")
        return float(np.log(mean))

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw)


def _check_not_negative(y: np.ndarray, name: str) -> None:
    if y.min() < 0 or not y.any():
        raise ValueError(f"loss='{name}' requires non-negative y and sum(y) > 0.")
    _check_magnitude(y)


@dataclass(frozen=True)
class Poisson(_LogLink):
    """Half the Poisson deviance, up to a constant, for counts and rates."""

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw) - y * raw

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.exp(raw)
        return mean - y, mean

    def lowest(self, y: np.ndarray) -> np.ndarray:
        return y - xlogy(y, y)

    def check_target(self, y: np.ndarray) -> None:
        _check_not_negative(y, "poisson")


@dataclass(frozen=True)
class Gamma(_LogLink):
    """Half the gamma deviance, up to a constant, for positive amounts."""

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return raw + y * np.exp(-raw)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratio = np.exp(-raw)
        ratio *= y
        return 1 - ratio, ratio

    def lowest(self, y: np.ndarray) -> np.ndarray:
        return np.log(y) + 1

    def check_target(self, y: np.ndarray) -> None:
        if y.min() <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        _check_magnitude(y)


@dataclass(frozen=True)
class Tweedie(_LogLink):
    """Half the Tweedie deviance, up to a constant, for amounts with exact zeros.

    `power` lies strictly between 1 (the Poisson loss) and 2 (the gamma loss).
    """

    power: float = 1.5

    def _terms(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp((2 - self.power) * raw), y * np.exp((1 - self.power) * raw)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        rising, falling = self._terms(y, raw)
        return rising / (2 - self.power) + falling / (self.power - 1)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rising, falling = self._terms(y, raw)
        return rising - falling, (2 - self.power) * rising + (self.power - 1) * falling

    def lowest(self, y: np.ndarray) -> np.ndarray:
        return y ** (2 - self.power) / ((2 - self.power) * (self.power - 1))

    def check_target(self, y: np.ndarray) -> None:
        _check_not_negative(y, "tweedie")
