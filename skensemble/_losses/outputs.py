"""Losses for several outputs or quantiles, each of which has a score column of its own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skensemble._losses.base import Loss


@dataclass(frozen=True)
class PerOutput(Loss):
    """The mean of one loss for each column. `y` is (n_rows, n_columns), or a vector for all."""

    losses: tuple[Loss, ...]

    def parts(self, y: np.ndarray) -> Iterator[tuple[Loss, np.ndarray]]:
        """Yield the loss and the target of each column."""
        for column, loss in enumerate(self.losses):
            yield loss, y if y.ndim == 1 else y[:, column]

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        columns = zip(self.parts(y), np.atleast_2d(raw), strict=True)
        return np.mean([loss.value(own, scores) for (loss, own), scores in columns], axis=0)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, None]:
        raise TypeError("Each column is boosted by the derivatives of its own loss.")

    def start(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        return np.array([loss.start(own, weight) for loss, own in self.parts(y)])

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.array([loss.predict(own) for loss, own in zip(self.losses, raw, strict=True)])

    def lowest(self, y: np.ndarray) -> np.ndarray:
        return np.mean([loss.lowest(own) for loss, own in self.parts(y)], axis=0)

    def check_target(self, y: np.ndarray) -> None:
        for loss, own in self.parts(y):
            loss.check_target(own)


@dataclass(frozen=True)
class Quantiles(PerOutput):
    """Pinball losses at rising levels."""

    def predict(self, raw: np.ndarray) -> np.ndarray:
        # Sorting never raises a row's total pinball loss (Chernozhukov et al., 2010).
        return np.sort(raw, axis=0)
