"""A round of histogram boosting in which each shard works on its own rows' scores.

Only requests of plain data reach the shards, so they may be threads or the workers of a cluster.
The trees are those that one shard with all rows would grow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._engine import Tree
from skensemble._engine.histogram.learner import ShardLearner
from skensemble._engine.histogram.shard import Shard
from skensemble._engine.histogram.shards import Shards
from skensemble._losses import (
    Binomial,
    Gamma,
    Loss,
    Multinomial,
    Poisson,
    SquaredError,
    Tweedie,
)
from skensemble.ensemble._gradient.model import as_seen_by_loss


def needs_all_rows(loss: Loss) -> bool:
    """Tell whether a loss must see all rows at once: quantiles do, and a user's own loss may."""
    return type(loss) not in (SquaredError, Poisson, Gamma, Tweedie, Binomial, Multinomial)


@dataclass
class RowScores:
    """What a shard keeps as its `scores`. `raw` is (n_columns, n_rows), and is updated in place."""

    y: np.ndarray
    weight: np.ndarray | None  # Zero for validation rows, which `raw` follows all the same.
    raw: np.ndarray
    keys: np.ndarray | None = None  # Of the latest bag, for the rows that have weight.

    @property
    def for_loss(self) -> tuple[np.ndarray, np.ndarray]:
        return self.y, as_seen_by_loss(self.raw)


def share_scores(shards: Shards, y: np.ndarray, weight: np.ndarray | None, raw: np.ndarray) -> None:
    """Give each shard in this process its stretch of the rows. `raw` then follows its rounds."""

    def share(shard: Shard) -> None:
        rows = shard.span
        shard.scores = RowScores(y[rows], None if weight is None else weight[rows], raw[:, rows])

    shards.ask(share)


class ShardRounds:
    """Adds rounds to the scores of the learner's shards, each of which holds `RowScores`."""

    def __init__(
        self, learner: ShardLearner, loss: Loss, learning_rate: float, subsample: float
    ) -> None:
        self._learner, self._shards = learner, learner.shards
        self._loss, self._learning_rate, self._subsample = loss, learning_rate, subsample
        counts = self._shards.ask(_count_training_rows)
        self._n_rows, firsts = sum(n for _, n in counts), np.cumsum([0] + [n for _, n in counts])
        # The number of training rows before each shard, by the shard's first row.
        self._before = {row: int(first) for (row, _), first in zip(counts, firsts, strict=False)}

    def grow(self, seeds: Sequence[int], bag_seed: Sequence[int]) -> list[Tree]:
        """Grow a round and add it to the scores. The trees' values include the learning rate."""
        last_key = self._draw_bag(bag_seed) if self._subsample < 1 else None
        trees = self._learner.grow_trees(seeds, _derive, self._loss, last_key)
        trees = [tree.replace(value=self._learning_rate * tree.value) for tree in trees]
        self._shards.ask(_add_steps, [tree.value[tree.is_leaf, 0] for tree in trees])
        return trees

    def mean_loss(self) -> float:
        """Return the present loss on the training rows."""
        totals = self._shards.totals(self._shards.ask(_begin_losses, self._loss))[0][:, 0]
        return float(totals[0] / (totals[1] if len(totals) > 1 else self._n_rows))

    def _draw_bag(self, seed: Sequence[int]) -> float:
        """Give each training row a random key, and return the highest key in the bag."""
        margin = 6 / self._n_rows**0.5  # Twelve standard errors of that key, at least.
        window = self._subsample - margin, self._subsample + margin
        below, near = zip(*self._shards.ask(_draw_keys, seed, self._before, window), strict=True)
        size = max(1, int(self._subsample * self._n_rows))
        return float(np.sort(np.concatenate(near))[size - 1 - sum(below)])


def bag_of(weight: np.ndarray | None, is_drawn: np.ndarray) -> np.ndarray:
    """Return a round's weights, given which of the rows that have weight are drawn."""
    if weight is None:
        return is_drawn.astype(np.float64)
    bag = np.zeros(len(weight))
    bag[np.flatnonzero(weight)] = is_drawn
    bag *= weight
    return bag


def _count_training_rows(shard: Shard) -> tuple[int, int]:
    shard.set_bag(shard.scores.weight)
    return shard.span.start, shard.n_active


def _draw_keys(
    shard: Shard, seed: Sequence[int], before: dict[int, int], window: tuple[float, float]
) -> tuple[int, np.ndarray]:
    """Draw the shard's stretch of the keys. Count those below the window; return those in it."""
    own = shard.scores
    rng = np.random.Generator(np.random.PCG64(seed).advance(before[shard.span.start]))
    own.keys = keys = rng.random(len(own.y) if own.weight is None else np.count_nonzero(own.weight))
    is_below = keys < window[0]
    return int(np.count_nonzero(is_below)), keys[~is_below & (keys <= window[1])]


def _derive(shard: Shard, loss: Loss, last_key: float | None) -> Any:
    own = shard.scores
    if last_key is not None:
        shard.set_bag(bag_of(own.weight, own.keys <= last_key))
    gradient, hessian = loss.derivatives(*own.for_loss)
    shape = own.raw.shape
    return shard.take_derivatives(
        gradient.reshape(shape), None if hessian is None else hessian.reshape(shape)
    )


def _add_steps(shard: Shard, steps: list[np.ndarray]) -> None:
    for tree, (column, of_leaves) in enumerate(zip(shard.scores.raw, steps, strict=True)):
        shard.add_by_leaf(tree, of_leaves, column)


def _begin_losses(shard: Shard, loss: Loss) -> np.ndarray:
    own = shard.scores
    losses = loss.value(*own.for_loss)
    if own.weight is not None:
        losses *= own.weight
    return shard.begin_sums(
        np.array([losses, own.weight]) if shard.table.is_weighted else losses[None]
    )
