"""Members' predictions as columns for the final model of a stack, whichever classes they saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from skensemble.ensemble._meta.foreign import to_all_classes
from skensemble.ensemble._meta.labels import Classes, clone_for_subset, predicted_codes


@dataclass(frozen=True, eq=False)
class FinalInput:
    """What a stack's final estimator was fitted on."""

    widths: tuple[int, ...]  # The number of columns from each member.
    is_frame: bool  # Whether X was a data frame.
    classes: np.ndarray | None  # The codes of the classes that it saw, unless it saw all.


def member_columns(member: Any, method: str, X: Any, classes: Classes | None) -> np.ndarray:
    """What `member` says about X, (n_rows, n_columns)."""
    # A member that was fitted elsewhere may answer in text.
    is_text = isinstance(classes, np.ndarray) and classes.dtype.kind not in "biuf"
    if is_text and method == "predict" and is_classifier(member):
        return predicted_codes(member, X, np.asarray(classes))[:, np.newaxis]
    return as_columns(getattr(member, method)(X), member, method, classes)


def as_columns(output: Any, member: Any, method: str, classes: Classes | None) -> np.ndarray:
    """Arrange an output as columns. Of two probabilities that add up to one, keep the second."""
    if isinstance(output, list) and isinstance(classes, list):
        return label_probabilities(output, member)
    output = np.asarray(output)
    if output.ndim == 1:
        return output[:, np.newaxis]
    is_binary = isinstance(classes, np.ndarray) and len(classes) == 2
    return output[:, 1:] if is_binary and method == "predict_proba" else output


def label_probabilities(per_label: list[np.ndarray], model: Any) -> np.ndarray:
    """The probability of each label, from a multilabel model's list of one array a label."""
    return np.column_stack(
        [
            shares[:, -1] if shares.shape[1] > 1 else shares[:, 0] * (model.classes_[at][0] == 1)
            for at, shares in enumerate(per_label)
        ]
    )


def restrict_classes(
    model: Any, y: np.ndarray, classes: Classes | None
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """Prepare a fit on some of the rows, which may lack a class.

    Returns the model, its target and, if a class is absent, the codes of those present. These are
    then numbered afresh, because XGBoost takes no gaps in its labels.
    """
    if not isinstance(classes, np.ndarray) or isinstance(model, FrozenEstimator):
        return model, y, None
    present = np.flatnonzero(np.bincount(y))
    if len(present) == len(classes) or not is_classifier(model):
        return model, y, None
    return clone_for_subset(model, present), np.searchsorted(present, y), present


def widen(model: Any, output: Any, method: str, present: np.ndarray | None, classes: Any) -> Any:
    """Restate the output of a model from `restrict_classes` in terms of all the classes."""
    if present is None:
        return output
    if method == "predict":
        return present[np.ravel(output).astype(np.intp)]
    absent: Any = 0.0
    if method == "decision_function":
        # No higher than any real score, yet on their scale, so that a final model can be fitted.
        absent = -np.abs(output).reshape(len(output), -1).max(axis=1, keepdims=True)
    return to_all_classes(model, method, output, present, len(classes), absent)
