"""Weigh the members by their held-out scores, and estimate the loss of the result."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from skensemble._engine.core.segments import Array
from skensemble.ensemble._auto.task import Fitted, Task

_PULL = 4.0  # Towards equal weights, in the unit of the log likelihood.
_LEAST_WEIGHT = 0.02  # A lighter member is not worth its time to predict.
_MOST_SCORES = 100_000  # Of a member. So few weights are known well enough from these.


class Weighing(NamedTuple):
    """The members' weights, and the held-out scores of the blend."""

    weights: Array
    scores: Array


def weigh(task: Task, members: list[Fitted]) -> Weighing:
    """Blend the members. No row is scored with weights that it helped choose.

    Each fold gets the weights of the other folds. A single fold is cut in halves for that.
    """
    blended, n_held = np.zeros((len(task.start), len(task.held))), len(task.held)
    if not members:
        return Weighing(np.zeros(0), blended)
    scores = np.array([each.scores for each in members])

    def weights_from(places: Array) -> Array:
        best = _best_weights(task, scores, places)
        kept = np.where(best < _LEAST_WEIGHT, 0, best) * [each.favour for each in members]
        return kept * (best.sum() / (kept.sum() or 1))

    used = np.random.default_rng(task.seed).permutation(n_held)[: _MOST_SCORES // len(blended)]
    part = task.fold_of_held if len(task.folds) > 1 else np.arange(n_held) * 2 // n_held
    for number in np.unique(part):
        weights = weights_from(used[part[used] != number])
        blended[:, part == number] = np.tensordot(weights, scores[:, :, part == number], 1)
    return Weighing(weights_from(used), blended)


def _best_weights(task: Task, scores: Array, places: Array) -> Array:
    """Return the weights, none negative, with the least penalized loss on some held-out rows."""
    scores, rows = scores.take(places, axis=2), task.held[places]
    weight, even = task.weight[rows], np.full(len(scores), 1 / len(scores))
    if not len(rows):
        return even
    flat = scores.reshape(len(scores), -1)
    least = max(min(task.losses(own, rows) @ weight for own in scores), 1e-12)
    # A squared error becomes a likelihood through the noise, which the best member tells.
    pull = _PULL * (1 if task.link.n_classes else 2 * least / weight.sum())

    def objective(shares: Array) -> tuple[float, Array]:
        blended, away = (shares @ flat).reshape(scores.shape[1:]), shares - even
        value = task.losses(blended, rows) @ weight + pull * (away @ away) / 2
        gradient = flat @ (task.gradient(blended, rows) * weight).ravel() + pull * away
        return value / least, gradient / least

    bounds = [(0, None)] * len(even)
    return minimize(objective, even, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
