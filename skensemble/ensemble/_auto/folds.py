"""The folds that all members share."""

from numbers import Integral
from typing import Any

import numpy as np

from skensemble._engine.core.segments import Array
from skensemble.ensemble._meta.held_out import Data, Fold, make_folds

_N_FOLDS = 5
# With more rows, averaging five boosters gains little, and two tenths are enough to judge by.
_MANY_ROWS = 50_000


def shared_folds(cv: Any, data: Data, weight: Array, seed: int) -> list[Fold]:
    """Return the folds that `cv` asks for, without the rows of zero weight."""
    n_rows = np.count_nonzero(weight)
    if data.groups is not None and cv is None:
        cv = min(_N_FOLDS, len(np.unique(data.groups)))
        if cv < 2:
            raise ValueError("groups must have at least two labels, so that one can be held out.")
    if data.groups is not None or not (cv is None or isinstance(cv, Integral)):
        folds = make_folds(cv, data, {} if data.groups is None else {"groups": data.groups})
    elif cv is None and n_rows > _MANY_ROWS:
        folds = dealt_folds(data.y, weight, 10, seed)[:2]
    else:
        folds = dealt_folds(data.y, weight, int(cv or _N_FOLDS), seed)
    folds = [(train[weight[train] > 0], test[weight[test] > 0]) for train, test in folds]
    if not (folds := [(train, test) for train, test in folds if len(train) and len(test)]):
        raise ValueError(
            f"With n_samples={n_rows} of positive weight, cv has no fold with a row to train on "
            "and a row to hold out."
        )
    return folds


def dealt_folds(y: Array, weight: Array, n_folds: int, seed: int) -> list[Fold]:
    """Deal the rows to the folds in the order of their targets, so that the folds are alike.

    Unlike scikit-learn's stratified folds, these take numbers, and classes of any size.
    """
    rng = np.random.default_rng([seed, 1])
    rows = rng.permutation(np.flatnonzero(weight))
    rows = rows[y[rows].argsort(kind="stable")]
    turns = np.tile(np.arange(n_folds), (len(rows) // n_folds + 1, 1))
    fold = np.full(len(y), -1)
    fold[rows] = rng.permuted(turns, axis=1).ravel()[: len(rows)]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]
