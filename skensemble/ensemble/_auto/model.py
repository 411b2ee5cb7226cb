"""A fitted blend: a start value plus a weighted sum of its members' scores."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, cast

import numpy as np

from skensemble._engine import Matrix, Model
from skensemble._engine.core.segments import Array
from skensemble._losses import Binomial, Loss, Multinomial, SquaredError, weighted_mean
from skensemble.ensemble._conformal import Calibration
from skensemble.ensemble._gradient.model import as_seen_by_loss
from skensemble.ensemble._meta.foreign import ForeignEnsemble


@dataclass(frozen=True, eq=False, repr=False)
class Link:
    """Converts between predictions and *scores*, which are zero for the best constant model.

    Scores are log odds or standardized values, as (rows, columns). There is one column for
    regression and for two classes, and otherwise one for each class.
    """

    loss: Loss
    start: Array  # (columns,) in the unit of the target.
    n_classes: int = 0  # Zero for regression, to which the other fields belong.
    unit: float = 1.0
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of(cls, y: Array, weight: Array, n_classes: int) -> Self:
        if n_classes:
            loss = Multinomial(n_classes) if n_classes > 2 else Binomial()
            return cls(loss, np.atleast_1d(loss.start(y, weight)), n_classes)
        SquaredError().check_target(y)
        mean = SquaredError().start(y, weight)
        unit = float(np.sqrt(weighted_mean((y - mean) ** 2, weight))) or 1.0
        return cls(SquaredError(), np.array([mean]), 0, unit, (float(y.min()), float(y.max())))

    def predictions(self, scores: Array) -> Array:
        """Return (rows, classes) probabilities, or (rows, 1) values within the training range."""
        raw = self.start + self.unit * scores
        if not self.n_classes:
            return raw.clip(*self.bounds)
        shares = self.loss.predict(as_seen_by_loss(raw.T)).T
        if self.n_classes == 1:
            return np.ones_like(raw)
        return shares if self.n_classes > 2 else np.column_stack([1 - shares, shares])

    def scores(self, predictions: Array, doubt: float) -> Array:
        """Invert `predictions`. A share `doubt` goes to the prior, since zero has no logarithm."""
        if not self.n_classes:
            return (predictions.clip(*self.bounds) - self.start) / self.unit
        prior = self.predictions(np.zeros((1, len(self.start))))
        shares = ((1 - doubt) * predictions + doubt * prior).T
        loss = cast(Binomial | Multinomial, self.loss)
        return loss.link(shares[-len(self.start) :]).T - self.start


@dataclass(frozen=True, eq=False, repr=False)
class Scored:
    """A model of probabilities or values, as a member that gives scores."""

    model: Model
    link: Link
    doubt: float

    def predict(self, matrix: Any) -> Array:
        return self.link.scores(self.model.predict(matrix), self.doubt)


@dataclass(frozen=True, eq=False, repr=False)
class Blend(Model):
    """The members that have weight. Each has a `predict` that returns scores."""

    members: tuple[Any, ...]
    _: KW_ONLY
    weights: Array
    link: Link
    calibration: Calibration | None = None  # Of a regressor's held-out errors.

    def __len__(self) -> int:
        return len(self.members)

    def predict(self, matrix: Matrix, table: Any = None) -> Array:
        """The user's own members read the `table` that the matrix was made from."""
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        scores = np.zeros((matrix.shape[0], len(self.link.start)))
        for member, weight in zip(self.members, self.weights, strict=True):
            is_foreign = isinstance(member, Scored) and isinstance(member.model, ForeignEnsemble)
            scores += weight * member.predict(table if is_foreign else matrix)
        return self.link.predictions(scores)
