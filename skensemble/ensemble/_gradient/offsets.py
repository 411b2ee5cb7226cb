"""Offsets: known terms that are added to each row's scores, before the link."""

from typing import Any

import numpy as np

from skensemble._input.targets import read_values
from skensemble._losses import Loss, PerOutput, weighted_mean
from skensemble.ensemble._gradient.model import BoostedTrees, as_seen_by_loss

_MOST_STEPS = 100


def read_offset(
    offset: Any, model: BoostedTrees, n_rows: int, name: str = "offset"
) -> np.ndarray | None:
    """Return a (rows, n_columns) offset, which must be given if and only if the fit had one."""
    if offset is None:
        if model.has_offset:
            raise ValueError(
                f"This model is fitted with an offset, so it needs {name}= for these rows too. "
                "For none, pass 0. A search or a pipeline passes it on under metadata routing."
            )
        return None
    if not model.has_offset:
        raise ValueError(f"{name} was given, but this model is fitted without an offset.")
    try:
        given = np.full(n_rows, offset) if np.isscalar(offset) else offset
        values = read_values(given, n_rows, multi_output=True)
        return np.broadcast_to(values, (n_rows, model.n_columns))
    except ValueError as error:
        raise ValueError(
            f"{name} must be a finite number, or finite numbers of shape ({n_rows},) or "
            f"({n_rows}, {model.n_columns})."
        ) from error


def best_start(
    loss: Loss, y: np.ndarray, weight: np.ndarray | None, offset: np.ndarray | None
) -> np.ndarray:
    """Return the constants that have the least loss when they are added to the offset."""
    if offset is None:
        return np.atleast_1d(np.asarray(loss.start(y, weight), float))
    if isinstance(loss, PerOutput):
        parts = zip(loss.parts(y), offset.T, strict=True)
        return np.hstack([best_start(*part, weight, own[:, None]) for part, own in parts])

    def scores(start: np.ndarray) -> np.ndarray:
        return as_seen_by_loss(offset.T + start[:, None])

    start = loss.start(y, weight) - _means(offset.T, weight)
    adapted = loss.adapt(y, scores(start), weight)
    least, share = weighted_mean(adapted.value(y, scores(start)), weight), 1.0
    for _ in range(_MOST_STEPS):
        trial = start + share * _step(adapted, y, scores(start), weight)
        if (value := weighted_mean(adapted.value(y, scores(trial)), weight)) < least:
            start, least = trial, value
        elif value == least or share < 1e-3:
            break
        else:
            share /= 2
    return start


def _means(columns: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    return np.array([weighted_mean(column, weight) for column in np.atleast_2d(columns)])


def _step(loss: Loss, y: np.ndarray, raw: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Return the value of a tree that is one leaf."""
    step = loss.correct_leaves(y, raw, weight, np.zeros(len(y), np.intp), 1)
    if step is None:
        gradient, hessian = loss.derivatives(y, raw)
        step = -_means(gradient, weight) / (1 if hessian is None else _means(hessian, weight))
    return step.clip(-loss.max_step, loss.max_step)
