"""From a model's output to what scikit-learn's methods return."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

# One array for a single output, and a list of arrays for several.
PerOutput = np.ndarray | list[np.ndarray]


def as_list(per_output: PerOutput) -> list[np.ndarray]:
    """One array for each output, however many there are."""
    return per_output if isinstance(per_output, list) else [per_output]


def split_outputs(fractions: np.ndarray, classes: PerOutput) -> PerOutput:
    """Cut the class fractions of all outputs, which lie side by side, into one array each."""
    if not isinstance(classes, list):
        return fractions
    return np.split(fractions, np.cumsum([len(labels) for labels in classes[:-1]]), axis=1)


def likeliest(proba: PerOutput, classes: PerOutput) -> np.ndarray:
    """The label with the highest probability; the first such label if several tie."""
    return labels_at([fractions.argmax(axis=1) for fractions in as_list(proba)], classes)


def labels_at(codes: Iterable[np.ndarray], classes: PerOutput) -> np.ndarray:
    """The labels that the codes of each output stand for, as a vector or as (rows, outputs)."""
    columns = [labels.take(own) for own, labels in zip(codes, as_list(classes), strict=True)]
    if len(columns) == 1:
        return columns[0]
    # Stacking numbers beside text would turn them into text.
    if len({column.dtype.kind for column in columns}) > 1:
        columns = [column.astype(object) for column in columns]
    return np.column_stack(columns)


def logarithm(proba: PerOutput) -> PerOutput:
    """The logarithm of probabilities, which is minus infinity for zero."""
    with np.errstate(divide="ignore"):
        return [np.log(each) for each in proba] if isinstance(proba, list) else np.log(proba)


def squeeze_outputs(values: np.ndarray) -> np.ndarray:
    """Regression predictions, without the axis of the outputs if there is only one."""
    return values[:, 0] if values.shape[1] == 1 else values


def public_sparse(matrix: Any) -> Any:
    """A CSR matrix or array, whichever scikit-learn is configured to return."""
    wants_array = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array(matrix) if wants_array else sparse.csr_matrix(matrix)


def read_grid(estimator: Any, grid: Any, features: Any) -> tuple[np.ndarray, np.ndarray]:
    """Convert a partial dependence grid, which holds the user's own levels and dates."""
    features = np.asarray(features, dtype=np.intp)
    schema = replace(estimator.schema_.select(features), names=None)
    return schema.read(estimator, np.asarray(grid)), features


def partial_dependence_hook(estimator: Any, grid: Any, target_features: Any) -> np.ndarray:
    """Answer `sklearn.inspection.partial_dependence`, with (values, points) or only the points."""
    means = estimator.model_.partial_dependence(*read_grid(estimator, grid, target_features))
    return squeeze_outputs(means).T
