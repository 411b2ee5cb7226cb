"""What all members of one fit share: the table, the target, the folds and the clock."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skensemble._engine import Matrix
from skensemble._engine.core.segments import Array
from skensemble._input.schema import Schema
from skensemble._losses import weighted_mean
from skensemble.ensemble._auto.model import Link
from skensemble.ensemble._gradient.model import as_seen_by_loss
from skensemble.ensemble._meta.held_out import Fold

# The cheap members learn from no more rows than this. Beyond it, only boosting gains much.
_MOST_SAMPLED_ROWS = 20_000
_ROWS_A_COLUMN = 10  # A table with fewer is wide.
_BLOCK_ROWS = 8192
_LEAST_GAIN = 5e-4  # As a share of the loss.


class Fitted(NamedTuple):
    """A member, and its (columns, rows) scores for the rows `Task.held`."""

    model: Any
    scores: Array
    favour: float = 1.0  # A factor on its share of the blend, if those scores understate it.


@dataclass(frozen=True)
class Deadline:
    """The moment, by `time.monotonic`, at which a member must end."""

    moment: float

    def has_passed(self) -> bool:
        return time.monotonic() > self.moment

    def check(self) -> None:
        """Give up a member that has nothing to show yet."""
        if self.has_passed():
            raise OutOfTimeError

    def share(self, share: float) -> "Deadline":
        """Return the deadline that allows a share of the time that is left."""
        now = time.monotonic()
        return Deadline(now + share * (self.moment - now))


class OutOfTimeError(Exception):
    """A member could not predict its held-out rows in time."""


@dataclass(frozen=True, eq=False)
class Task:
    """The training data. The folds list only rows that have weight."""

    matrix: Matrix
    schema: Schema
    y: Array  # As the loss takes it. A regressor's is standardized.
    weight: Array  # Its mean over the rows that have any is one.
    link: Link
    folds: list[Fold]
    seed: int
    n_jobs: int | None

    @cached_property
    def start(self) -> Array:
        """What the loss adds to the scores. A standardized target needs nothing."""
        return self.link.start if self.link.n_classes else np.zeros(1)

    @cached_property
    def rows(self) -> Array:
        """The rows that have weight."""
        return np.flatnonzero(self.weight)

    @property
    def is_wide(self) -> bool:
        return len(self.rows) < _ROWS_A_COLUMN * self.schema.n_features

    @cached_property
    def sample(self) -> Array:
        """The rows that the cheap members learn from, in a random order."""
        return np.random.default_rng(self.seed).permutation(self.rows)[:_MOST_SAMPLED_ROWS]

    @cached_property
    def held(self) -> Array:
        """The held-out rows of one fold after another."""
        return np.concatenate([test for _, test in self.folds])

    @cached_property
    def fold_of_held(self) -> Array:
        return np.arange(len(self.folds)).repeat([len(test) for _, test in self.folds])

    @cached_property
    def fit_weights(self) -> Array:
        """The (fits, rows) weights of a member's fits, of which the first are those of the folds.

        Time splits never train on the latest rows, so such folds get one more fit, on all rows.
        """
        weights = np.zeros((len(self.folds), len(self.y)))
        for own, (train, _) in zip(weights, self.folds, strict=True):
            own[train] = self.weight[train]
        covers_all = weights.any(axis=0)[self.rows].all()
        return weights if covers_all else np.vstack([weights, self.weight])

    @property
    def kept_fits(self) -> slice:
        """The fits whose mean is the member."""
        return slice(None) if len(self.fit_weights) == len(self.folds) else slice(-1, None)

    def losses(self, scores: Array, rows: Array) -> Array:
        """Return the loss of each of some rows, given their (columns, rows) scores."""
        return self.link.loss.value(self.y[rows], as_seen_by_loss(scores + self.start[:, None]))

    def gradient(self, scores: Array, rows: Array) -> Array:
        """Return the derivatives of those losses by the scores."""
        raw = as_seen_by_loss(scores + self.start[:, None])
        return self.link.loss.derivatives(self.y[rows], raw)[0].reshape(scores.shape)

    def held_out_scores(self, models: list[Any], deadline: Deadline) -> Array:
        """Return the scores that the model of each fold gives the rows that it has not seen."""
        scores = []
        for model, (_, test) in zip(models, self.folds, strict=False):
            for at in range(0, len(test), _BLOCK_ROWS):
                deadline.check()
                scores.append(model.predict(self.matrix[test[at : at + _BLOCK_ROWS]]))
        return np.concatenate(scores).T.copy()

    def held_out_loss(self, scores: Array) -> float:
        """Return the log loss, or the root mean squared error in the unit of the target."""
        mean = weighted_mean(self.losses(scores, self.held), self.weight[self.held])
        return mean if self.link.n_classes else self.link.unit * (2 * mean) ** 0.5


class BestStep:
    """Follows a member that is refined step by step, such as by rounds of boosting.

    The member keeps the step with the least held-out loss. Each fold reports its scores of the
    step that is best for the *other* folds, since its own best would flatter it.
    """

    def __init__(self, task: Task, rival: Array | None = None) -> None:
        """`rival` holds the scores of the blend so far, if the steps are dear."""
        self._task, self._weight = task, task.weight[task.held]
        self._rival = np.inf if rival is None else task.losses(rival, task.held) @ self._weight
        self._least_of_others = np.full(len(task.folds), np.inf)
        self.scores = np.zeros((len(task.start), len(task.held)))
        self._least, self.best, self.latest = np.inf, 0, -1
        # A step must gain more than one row's loss, and a loss near zero is not worth halving.
        self._tolerance = max(_LEAST_GAIN, 1 / len(task.held))
        self._negligible = 0.01 * task.losses(self.scores, task.held) @ self._weight

    def add(self, scores: Array) -> None:
        """Take note of a step's held-out scores."""
        task, self.latest = self._task, self.latest + 1
        losses = task.losses(scores, task.held) * self._weight
        by_fold = np.bincount(task.fold_of_held, losses, len(task.folds))
        total = by_fold.sum()
        # While the member is behind its rival, a step must also close a tenth of the gap.
        needed = max(self._tolerance * (total + self._negligible), 0.1 * (total - self._rival))
        if total < self._least - needed:
            self._least, self.best = total, self.latest
        of_others = total - by_fold if len(by_fold) > 1 else by_fold
        is_better = of_others < self._least_of_others
        self._least_of_others[is_better] = of_others[is_better]
        np.copyto(self.scores, scores, where=is_better[task.fold_of_held])
