"""What `cv="oob"` refuses: whatever would let a row's target into its own prediction, or bias."""

from typing import Any

import numpy as np

from skensemble.ensemble._bagged.out_of_bag import LeakError, OutOfBag
from skensemble.model_selection._plan import is_bagged, last_step


def check_estimator(estimator: Any, is_shared: bool) -> None:
    """Refuse a candidate that has no out-of-bag rows."""
    last = last_step(estimator)[1]
    if not (is_shared and is_bagged(last) and last.bootstrap):
        raise ValueError(
            'cv="oob" needs one of skensemble\'s forests or bagging estimators with '
            f"bootstrap=True and no callbacks, alone or at the end of a Pipeline. Got {last!r}."
        )


def without_target(
    fit_transform: Any, step: Any, X: Any, y: Any, /, *args: Any, **more: Any
) -> Any:
    """Fit an earlier step of a pipeline, which sees all rows, and so may not see their target."""
    try:
        return fit_transform(step, X, None, *args, **more)
    except Exception as error:
        fit_transform(step, X, y, *args, **more)  # If this fails too, the target is not the reason.
        raise LeakError(
            f'cv="oob" would leak: {step!r} learns from the target of all rows. Cross-validate '
            "instead."
        ) from error


def scored_rows(out_of_bag: OutOfBag, codes: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Return the rows that have an out-of-bag output, unless leaving out the others is a bias."""
    is_lost = out_of_bag.has_weight & np.isnan(output[:, 0])
    if is_lost.any() and (bias := out_of_bag.bias(codes, is_lost)):
        raise ValueError(f'cv="oob" cannot score {out_of_bag.ensemble!r}: {bias}')
    return np.flatnonzero(out_of_bag.has_weight & ~is_lost)
