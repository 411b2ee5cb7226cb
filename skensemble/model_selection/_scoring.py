"""Score many candidates on the same rows.

scikit-learn's metrics check the target anew in each call, which takes longer than reading a
candidate off a fit. So once a metric has accepted the rows, the commonest ones are computed here.
"""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import numpy as np
from sklearn.base import is_classifier


def _squares(y: np.ndarray, predicted: Any) -> Any:
    return ((y - predicted) ** 2).sum()


_FORMULAS: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    "accuracy": lambda y, predicted: np.mean(y == predicted),
    "r2": lambda y, predicted: 1 - _squares(y, predicted) / _squares(y, y.mean()),
    "neg_mean_squared_error": lambda y, predicted: -_squares(y, predicted) / len(y),
    "neg_root_mean_squared_error": lambda y, predicted: -np.sqrt(_squares(y, predicted) / len(y)),
    "neg_mean_absolute_error": lambda y, predicted: -np.abs(y - predicted).mean(),
}


class ScoredRows:
    """Some rows, their target, and the metadata for a scorer."""

    def __init__(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        self.X, self.y, self.params = X, y, params
        self._accepted: set[str] = set()

    def score(self, scorer: Any, scoring: Any, estimator: Any, last: Any, last_X: Any) -> Any:
        """Return what the scorer gives an estimator, whose `last` step gets the rows `last_X`."""
        default = "accuracy" if is_classifier(last) else "r2"
        name = default if scoring is None else scoring if isinstance(scoring, str) else ""
        if name in self._accepted:
            with np.errstate(all="ignore"):
                score = float(_FORMULAS[name](np.asarray(self.y), last.predict(last_X)))
            if np.isfinite(score):
                return score
        target = () if self.y is None else (self.y,)
        scores = scorer(estimator, self.X, *target, **self.params)
        if name in _FORMULAS and not self.params and self._suits(name == "accuracy", last):
            self._accepted.add(name)
        if isinstance(scores, dict):
            return {metric: float(score) for metric, score in scores.items()}
        return float(scores)

    def digest(self, scoring: Any, output: np.ndarray | None) -> bytes | None:
        """Return a key to an output, if the score follows from it alone and is slow to compute."""
        is_named = isinstance(scoring, str | list | tuple | None)
        if output is None or not is_named or self._accepted:
            return None
        return blake2b(output.tobytes()).digest()

    def _suits(self, is_labels: bool, last: Any) -> bool:
        y = np.asarray(self.y)
        is_plain = is_labels or y.dtype in (np.float64, np.int64)
        return y.ndim == 1 and is_plain and is_classifier(last) == is_labels
