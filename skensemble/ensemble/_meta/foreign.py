"""The one adapter for members that are not our trees: their labels, outputs and weights.

Bagging, AdaBoost and stacking all meet members that have seen only some of the classes.
"""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from skensemble._engine import Model
from skensemble._engine.model import RowMap
from skensemble._estimator.parallel import iter_parallel
from skensemble._input.frames import take


@dataclass(frozen=True, eq=False, repr=False)
class ForeignEnsemble(Model):
    """The mean of estimators of any kind, which read their columns of the table themselves."""

    members: tuple[Any, ...]
    _: KW_ONLY
    labels: np.ndarray | None = None  # What classifiers were fitted on, in the ensemble's order.

    _per_member = (*Model._per_member, "members")

    def __len__(self) -> int:
        return len(self.members)

    def predict(self, matrix: Any, n_jobs: int | None = 1, **params: Any) -> np.ndarray:
        total: Any = sum(self.outputs(self._method, matrix, n_jobs, **params))
        return total / len(self)

    def member_outputs(
        self,
        matrix: Any,
        rows: Iterable[np.ndarray] | None = None,
        map_rows: RowMap = operator.call,
    ) -> Iterator[np.ndarray]:
        if rows is None:
            yield from self.outputs(self._method, matrix, 1)
            return
        for job, own in zip(self._jobs(), rows, strict=True):
            # Estimators refuse an empty table, so a member without rows gets the first.
            table = take(matrix, own if len(own) else [0])
            yield _output(self.labels, self._method, table, job)[: len(own)]

    def outputs(
        self, method: str, table: Any, n_jobs: int | None, **params: Any
    ) -> Iterator[np.ndarray]:
        """Yield what a method of each member returns, with a column for each of the labels."""
        output = partial(_output, self.labels, method, **params)
        return iter_parallel(output, self._jobs(), shared=(table,), n_jobs=n_jobs, prefer="threads")

    @property
    def _method(self) -> str:
        return "predict_proba" if self.labels is not None and self.voting == "soft" else "predict"

    def _jobs(self) -> Iterator[tuple[Any, np.ndarray | None]]:
        return zip(self.members, self.columns or [None] * len(self), strict=True)


def _output(
    labels: np.ndarray | None, method: str, table: Any, job: tuple[Any, Any], /, **params: Any
) -> np.ndarray:
    member, table = job[0], take(table, columns=job[1])
    if labels is None:
        return np.asarray(member.predict(table, **params), np.float64).reshape(table.shape[0], -1)
    if method == "predict" or not hasattr(member, method):
        votes = np.reshape(member.predict(table, **params), (-1, 1)) == labels
        if not votes.any(axis=1).all():
            raise ValueError(
                f"estimator must be a classifier, but {member!r} predicts other values."
            )
        return votes.astype(np.float64)
    present = np.searchsorted(labels, getattr(member, "classes_", labels))
    if method == "decision_function" and len(present) == 1 < len(labels):
        return np.full((table.shape[0], len(labels))[: 1 + (len(labels) > 2)], np.nan)
    with np.errstate(divide="ignore"):
        output = np.asarray(getattr(member, method)(table, **params), dtype=np.float64)
    if len(present) == len(labels) and (output.ndim == 1 or method != "predict_proba"):
        return output
    absent = {"predict_proba": 0.0, "predict_log_proba": -np.inf}.get(method, np.nan)
    return to_all_classes(member, method, output, present, len(labels), absent)


def to_all_classes(
    member: Any, method: str, output: np.ndarray, present: np.ndarray, n_classes: int, absent: Any
) -> np.ndarray:
    """Give the output of a member that knows the classes `present` a column for every class."""
    if method == "decision_function":
        output = np.column_stack([-output, output]) if output.ndim == 1 else output
        is_pairwise = getattr(member, "decision_function_shape", None) == "ovo"
        if output.shape[1] != len(present) or (is_pairwise and len(present) > 2):
            raise ValueError(
                f"A member's bag or fold lacks a class: it has {len(present)} of {n_classes}, and "
                "its decision_function does not give one score for each. Use stratified folds, "
                "or larger bags."
            )
    widened = np.full((len(output), n_classes), absent, np.float64)
    widened[:, present] = output[:, : len(present)]
    return widened
