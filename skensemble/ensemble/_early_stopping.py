"""The rows that early stopping sets aside, and the least gain that counts as progress."""

import math
from numbers import Integral

import numpy as np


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


def hold_out(
    n_rows: int, weight: np.ndarray | None, labels: np.ndarray | None, share: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the validation rows, and training weights that are zero on them.

    `share` is a fraction, or as an integer a number, of the rows with positive weight.
    """
    rows = np.arange(n_rows) if weight is None else np.flatnonzero(weight)
    size = int(share) if isinstance(share, Integral) else math.ceil(share * len(rows))
    if size >= len(rows):
        raise ValueError(
            f"validation_fraction={share} sets aside {size} of n_samples={len(rows)} rows for "
            "early stopping, which leaves none to train on."
        )
    held = stratified_rows(rows, labels, size, np.random.default_rng(seed))
    if not len(held):
        raise ValueError("Early stopping needs a validation row, but each class has only one row.")
    training_weight = np.ones(n_rows) if weight is None else weight.copy()
    training_weight[held] = 0
    return held, training_weight


def least_gain(tol: float, default: float, magnitude: float | None) -> float:
    """Return by how much a score must improve.

    A `tol` that the user chose is in the unit of the score. The default cannot know that unit,
    so it is a share of `magnitude`, the size of the score; None marks a score with no unit.
    """
    return tol * abs(magnitude) if tol == default and magnitude is not None else tol
