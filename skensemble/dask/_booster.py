"""The booster, its record and its early stopping, where only the shards see the rows.

They inherit all decisions, and replace only the sums over rows, by requests. Those sums are exact,
so the number of shards cannot change them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skensemble._engine.histogram.learner import ShardLearner
from skensemble._engine.histogram.levels import LevelSums
from skensemble._engine.histogram.shard import Shard
from skensemble._engine.histogram.shards import Shards
from skensemble._engine.histogram.words import Magnitudes
from skensemble._losses import Loss
from skensemble._losses.statistics import weighted_quantile
from skensemble.ensemble._gradient.histogram_record import RULE, HistogramRecord
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._gradient.rounds import Booster
from skensemble.ensemble._gradient.sharded import RowScores, ShardRounds
from skensemble.ensemble._gradient.stopping import Patience, ScoredRows, Stopper

_SAMPLED_ROWS = 1 << 17


def sampled_rows(first_row: int, n_rows: int) -> slice:
    """Return the part, from `first_row` on, of one even sample of all `n_rows`."""
    stride = n_rows // _SAMPLED_ROWS | 1
    return slice(-first_row % stride, None, stride)


@dataclass(kw_only=True)
class WatchedScores(RowScores):
    validation: ScoredRows
    held: np.ndarray  # the places of the validation rows
    losses: Any = 0.0  # of the rows that decide when to stop, at the latest look

    def deciding(self, is_validated: bool) -> ScoredRows:
        return (
            self.validation if is_validated else ScoredRows(self.y, self.weight, lambda: self.raw)
        )


class ClusterBooster(Booster):
    """`estimator` gives the parameters and the schema."""

    def __init__(self, model: BoostedTrees, learner: ShardLearner, estimator: Any) -> None:
        self.earlier, self.loss, self.seed = model, model.loss, model.seed or 0
        self.learner, self.shards, self.schema = learner, learner.shards, estimator.schema_
        self.subsample = estimator.subsample
        self._trees, self._followed, self._proven = [], [], None
        self._sharded = ShardRounds(learner, self.loss, estimator.learning_rate, self.subsample)

    def is_finite(self) -> bool:
        return all(self.shards.ask(_is_finite))

    def _level_sums(self, shards: Shards, raw: Callable[[], np.ndarray]) -> list[LevelSums]:
        totals, largest = shards.totals(shards.ask(_begin_pulls, self.loss))
        of_all = list(map(Magnitudes, totals[:, 0].tolist(), largest[:, 0].tolist()))
        by_column = zip(*shards.ask(_sum_levels, self.loss, of_all), strict=True)
        added: Any = [tuple(map(sum, zip(*parts, strict=True))) for parts in by_column]
        return list(added)


class ClusterStopper(Stopper):
    """Decides by the loss on the validation rows, or else on the training rows."""

    def __init__(
        self, booster: ClusterBooster, patience: Patience, is_validated: bool, scores: list[float]
    ) -> None:
        self._rule, self._scorer, self._patience = RULE, None, patience
        self._shards, self._how = booster.shards, (booster.loss, is_validated)
        self.scores, self._gains = scores, []

    def _add_loss(self) -> None:
        loss, change = self._means(_begin_changes)
        if self.scores:
            self._gains.append(-change)
        self.scores.append(-loss)

    @cached_property
    def _best_score(self) -> float:
        return -self._means(_begin_lowest)[0]

    def _typical_share(self) -> float:
        excess, weight = np.hstack(self._shards.ask(_sample_unfitted, *self._how))
        if not weight.any():
            return 1.0
        # A sample tells the median, but would miss the outliers that inflate the mean.
        return weighted_quantile(excess, weight, 0.5) / self._means(_begin_unfitted)[0]

    def _means(self, request: Callable[..., np.ndarray]) -> list[float]:
        totals = self._shards.totals(self._shards.ask(request, *self._how))[0][:, 0]
        return [float(total / totals[0]) for total in totals[1:]]


class ClusterRecord(HistogramRecord):
    """`patience` turns early stopping on."""

    def __init__(
        self, booster: ClusterBooster, patience: Patience | None, is_validated: bool
    ) -> None:
        super().__init__(booster, {})
        if patience is None:
            return
        if is_validated:
            self._score_training = lambda: -booster.mean_loss()
        deciding = self._scores["validation_score_" if is_validated else "train_score_"]
        self._stopper = ClusterStopper(booster, patience, is_validated, deciding)
        self.add()

    def shown_loss(self) -> float:
        known = self._scores["train_score_"]
        return -known[-1] if known else self._booster.mean_loss()


def _is_finite(shard: Shard) -> bool:
    return bool(np.isfinite(shard.scores.raw).all())


def _pulls(shard: Shard, loss: Loss) -> Any:
    own = shard.scores
    pulls = loss.derivatives(*own.for_loss)[0].reshape(own.raw.shape)
    return pulls if own.weight is None else pulls * np.minimum(own.weight, shard.table.evidence_cap)


def _begin_pulls(shard: Shard, loss: Loss) -> np.ndarray:
    return shard.begin_sums(np.abs(_pulls(shard, loss)))


def _sum_levels(shard: Shard, loss: Loss, of_all: list[Magnitudes]) -> list[LevelSums]:
    wide, weight = shard.table.wide, shard.scores.weight
    bins = list(map(shard.bins.column, wide.columns))
    columns = zip(_pulls(shard, loss), of_all, strict=True)
    return [wide.level_sums(bins, pull, weight, magnitudes) for pull, magnitudes in columns]


def _begin_means(shard: Shard, weight: np.ndarray | None, *series: np.ndarray) -> np.ndarray:
    """Begin the sums of the weights, and of each weighted series."""
    values = np.array([np.ones(len(series[0])), *series])
    return shard.begin_sums(values if weight is None else values * weight)


def _begin_changes(shard: Shard, loss: Loss, is_validated: bool) -> np.ndarray:
    own, rows = shard.scores, shard.scores.deciding(is_validated)
    before, own.losses = own.losses, rows.losses(loss)
    return _begin_means(shard, rows.weight, own.losses, own.losses - before)


def _begin_lowest(shard: Shard, loss: Loss, is_validated: bool) -> np.ndarray:
    rows = shard.scores.deciding(is_validated)
    return _begin_means(shard, rows.weight, loss.lowest(rows.y))


def _begin_unfitted(shard: Shard, loss: Loss, is_validated: bool) -> np.ndarray:
    excess, weight = shard.scores.deciding(is_validated).unfitted(loss)
    return _begin_means(shard, weight, excess)


def _sample_unfitted(shard: Shard, loss: Loss, is_validated: bool) -> np.ndarray:
    own, is_sampled = shard.scores, np.zeros(len(shard.scores.y), bool)
    is_sampled[sampled_rows(shard.span.start, shard.table.n_rows)] = True
    unfitted = np.array(own.deciding(is_validated).unfitted(loss))
    return unfitted.compress(is_sampled[own.held] if is_validated else is_sampled, axis=1)
