"""Early stopping for both gradient boosters: the rows to set aside, and when to stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skensemble._losses import Loss, weighted_mean
from skensemble._losses.statistics import weighted_quantile
from skensemble.ensemble._gradient.model import as_seen_by_loss
from skensemble.ensemble._gradient.rounds import Booster


def stratified_rows(
    rows: np.ndarray, labels: np.ndarray | None, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw up to `size` of `rows`, from each class in proportion, but never a whole class."""
    rows = rng.permutation(rows)
    if labels is None:
        return np.sort(rows[:size])
    classes = labels[rows].astype(np.intp)
    counts = np.bincount(classes)
    # The largest remainders get the rows that rounding down leaves over.
    exact = counts * (size / len(rows))
    quota = np.floor(exact).astype(np.intp)
    room = np.flatnonzero(quota < counts - 1)
    by_remainder = room[np.argsort((quota - exact)[room], kind="stable")]
    n_left_over = size - quota.sum()
    quota[by_remainder[:n_left_over]] += 1

    by_class = np.argsort(classes.astype(np.min_scalar_type(len(counts))), kind="stable")
    ends = np.repeat(np.cumsum(counts) - counts + quota, counts)
    is_drawn = np.arange(len(rows)) < ends
    drawn = by_class[is_drawn]
    return np.sort(rows[drawn])


def _in_drawn_groups(
    groups: np.ndarray, classes: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Mark whole groups of about `size` rows in all, but never a whole class."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # Groups are stratified by their rarest class.
    by_rarity, strata = np.bincount(classes).argsort().argsort(), np.full(len(sizes), classes.max())
    np.minimum.at(strata, groups, by_rarity[classes])
    # A giant group would leave too little to train on.
    eligible = np.flatnonzero(sizes <= max(size, 2 * np.median(sizes)))
    count = np.clip(round(size / sizes[eligible].mean()), 1, len(eligible))
    is_drawn = np.isin(np.arange(len(sizes)), stratified_rows(eligible, strata, count, rng))
    for lost in np.setdiff1d(classes, classes[~is_drawn[groups]]):
        is_drawn[groups[np.argmax(classes == lost)]] = False
    return is_drawn[groups]


def count_held(share: float, n_rows: int) -> int:
    """Return the number of validation rows that a fraction, or an integer, asks for."""
    size = int(share) if isinstance(share, Integral) else math.ceil(share * n_rows)
    if size >= n_rows:
        raise ValueError(
            f"validation_fraction={share} sets aside {size} of n_samples={n_rows} rows for "
            "early stopping, which leaves none to train on."
        )
    return size


def hold_out(
    n_rows: int,
    weight: np.ndarray | None,
    labels: np.ndarray | None,
    groups: np.ndarray | None,
    share: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the validation rows, and training weights that are zero on them.

    `share` is a fraction, or as an integer a number, of the rows with positive weight.
    """
    rows = np.arange(n_rows) if weight is None else np.flatnonzero(weight)
    size, rng = count_held(share, len(rows)), np.random.default_rng(seed)
    if groups is None:
        held = stratified_rows(rows, labels, size, rng)
    else:
        classes = np.zeros(len(rows), np.intp) if labels is None else labels[rows].astype(np.intp)
        held = rows[_in_drawn_groups(groups[rows], classes, size, rng)]
    if not len(held):
        unit = "row" if groups is None else "group"
        whole = "the data have" if labels is None else "each class has"
        raise ValueError(f"Early stopping needs a validation {unit}, but {whole} only one {unit}.")
    training_weight = np.ones(n_rows) if weight is None else weight.copy()
    training_weight[held] = 0
    return held, training_weight


@dataclass
class ScoredRows:
    """Rows to score. `raw()` gives their present scores; `X` is only for a scorer."""

    y: np.ndarray
    weight: np.ndarray | None
    raw: Callable[[], np.ndarray]
    X: Any = None

    def losses(self, loss: Loss) -> np.ndarray:
        """Return each row's present loss."""
        # Not the round's loss: as Huber's adapts, its values fall even where the errors do not.
        return loss.value(self.y, as_seen_by_loss(self.raw()))

    def unfitted(self, loss: Loss) -> tuple[np.ndarray, np.ndarray]:
        """Return by how much each row's loss could fall, and weights that are zero if by none."""
        excess = self.losses(loss) - loss.lowest(self.y)
        return excess, (excess > 0) * (1.0 if self.weight is None else self.weight)


def own_rows(
    booster: Booster, weight: np.ndarray | None, rows: np.ndarray, X: Any = None
) -> ScoredRows:
    """Return some of the rows that the booster follows. `X` holds only those rows."""
    own_weight = None if weight is None else weight[rows]
    return ScoredRows(booster.y[rows], own_weight, lambda: booster.raw.take(rows, axis=1), X)


@dataclass(frozen=True)
class StoppingRule:
    """What scikit-learn's two boosters do differently.

    `gain` measures the progress in the last `n_iter_no_change + 1` scores. `auto_tol` is the
    number behind `tol="auto"`, and `loss_factor` multiplies the losses that are scored.
    """

    gain: Callable[[Sequence[float]], float]
    auto_tol: float
    loss_factor: float = 1


@dataclass(frozen=True)
class Patience:
    """An estimator's parameters for early stopping."""

    n_rounds: int
    tol: Any
    is_unitless: bool  # A classifier's score has no unit.

    @classmethod
    def of(cls, estimator: Any) -> "Patience":
        return cls(estimator.n_iter_no_change, estimator.tol, is_classifier(estimator))


class Stopper:
    """The scores on the rows that decide, round by round. Higher is better.

    `scores` holds those of earlier fits, and is appended to. Without a `scorer` a score is minus
    the loss.
    """

    def __init__(
        self,
        loss: Loss,
        patience: Patience,
        rule: StoppingRule,
        rows: ScoredRows,
        scores: list[float],
        scorer: Callable[[ScoredRows], float] | None = None,
    ) -> None:
        self._rule, self._rows, self._scorer = rule, rows, scorer
        self._loss, self._patience, self.scores = loss, patience, scores
        self._losses = rows.losses(loss)
        self._gains = np.diff(self.scores).tolist()  # Each round's fall of the loss.

    def add(self) -> bool:
        """Score the model as it stands, and return whether the latest rounds gained too little."""
        if self._scorer is None:
            self._add_loss()
        else:
            self.scores.append(self._scorer(self._rows))
        patience = self._patience.n_rounds
        if len(self.scores) <= patience:
            return False
        recent = self.scores[-patience - 1 :]
        if self._scorer is None:
            recent = list(accumulate(self._gains[-patience:], initial=0.0))
        return not self._is_enough(self._rule.gain(recent))

    def best_round(self, n_rounds: int) -> int | None:
        """Return the first round, from 1 to `n_rounds`, that has the best score, if any has one."""
        if np.isnan(self.scores[-n_rounds:]).all():
            return None
        scores = self.scores if self._scorer else np.cumsum([0.0, *self._gains])
        scores = np.nan_to_num(scores[-n_rounds:], nan=-np.inf)
        return n_rounds - len(scores) + 1 + int(scores.argmax())

    def _add_loss(self) -> None:
        before, self._losses = self._losses, self._rows.losses(self._loss)
        if self.scores:
            # Row by row, because one huge outlier rounds all change out of the mean loss.
            self._gains.append(self._score_of(self._losses - before))
        self.scores.append(self._score_of(self._losses))

    def _score_of(self, losses: np.ndarray) -> float:
        return -self._rule.loss_factor * weighted_mean(losses, self._rows.weight)

    def _is_enough(self, gain: float) -> bool:
        if self._patience.tol != "auto":
            return bool(gain > self._patience.tol)
        if self._patience.is_unitless:
            return gain > self._rule.auto_tol
        # A regressor's score has a unit, so the gain is measured against the score's own size.
        best = 0.0 if self._scorer else self._best_score
        least = self._rule.auto_tol * abs(best - self.scores[-1])
        # The second test sorts the rows, so it waits until the first has failed.
        return gain > least or gain > least * self._typical_share()

    @cached_property
    def _best_score(self) -> float:
        return self._score_of(self._loss.lowest(self._rows.y))

    def _typical_share(self) -> float:
        """Return the median loss as a share of the mean, which outliers inflate."""
        excess, unfitted = self._rows.unfitted(self._loss)
        if not unfitted.any():
            return 1.0
        return weighted_quantile(excess, unfitted, 0.5) / weighted_mean(excess, unfitted)
