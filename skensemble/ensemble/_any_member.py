"""Fit and query one member of a bagging ensemble, whatever kind of estimator it is."""

from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skensemble._common.base import seeded_clone
from skensemble._common.compat import check_method_params, routing_enabled
from skensemble._common.frames import as_array, is_frame, take
from skensemble._common.subsets import may_hold_text, rows_of
from skensemble._engine.bags import Bags


def as_table(X: Any) -> Any:
    """A frame as it is, and anything else as a two-dimensional array or sparse matrix."""
    if is_frame(X):
        return X
    X = as_array(X) if isinstance(X, list | tuple) else X
    return check_array(X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False)


def takes_weights(estimator: Any) -> bool:
    """Whether a bag can be handed to `estimator.fit` as weights, instead of as repeated rows."""
    if routing_enabled():
        return bool(get_routing_for_object(estimator).consumes("fit", ("sample_weight",)))
    return has_fit_parameter(estimator, "sample_weight")


def fit_member(
    template: Any,
    X: Any,
    y: np.ndarray,
    bags: Bags,
    params: dict[str, Any],
    draw: tuple[int, np.ndarray | None],
) -> Any:
    """Fit a clone of `template` on the bag of a seed, and on some or all of the columns."""
    seed, features = draw
    member = seeded_clone(template, seed)
    if takes_weights(member):
        (counts,) = bags.counts([seed])
        member.fit(take(X, columns=features), y, **{**params, "sample_weight": counts})
    else:
        (rows,) = bags.rows([seed])
        with rows_of(take(X, columns=features) if may_hold_text(X) else X):
            member.fit(take(X, rows, features), y[rows], **check_method_params(X, params, rows))
    return member


def probabilities(member: Any, X: Any, n_classes: int, voting: str, **params: Any) -> np.ndarray:
    """The member's probabilities, or its vote, with a column for each class of the ensemble."""
    if voting == "soft" and hasattr(member, "predict_proba"):
        return _spread(member, member.predict_proba(X, **params), n_classes, 0.0)
    votes = np.reshape(member.predict(X, **params), (-1, 1)) == np.arange(n_classes)
    if not votes.any(axis=1).all():
        raise ValueError(f"estimator must be a classifier, but {member!r} predicts other values.")
    return votes.astype(np.float64)


def log_probabilities(member: Any, X: Any, n_classes: int, **params: Any) -> np.ndarray:
    """The member's log probabilities, with a column for each class of the ensemble."""
    with np.errstate(divide="ignore"):
        return _spread(member, member.predict_log_proba(X, **params), n_classes, -np.inf)


def decisions(member: Any, X: Any, n_classes: int, **params: Any) -> np.ndarray:
    """The member's decision function, with NaN for the classes that its bag lacked."""
    n_known = len(getattr(member, "classes_", range(n_classes)))
    if n_known == n_classes:
        return np.asarray(member.decision_function(X, **params), dtype=np.float64)
    if n_known == 1:
        return np.full((X.shape[0], n_classes) if n_classes > 2 else X.shape[0], np.nan)
    scores = member.decision_function(X, **params)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if scores.shape[1] != n_known or getattr(member, "decision_function_shape", None) == "ovo":
        raise ValueError(
            "A member's bag lacks a class, and its decision_function does not have one column "
            "for each class, so that the members cannot be averaged."
        )
    return _spread(member, scores, n_classes, np.nan)


def values(member: Any, X: Any, **params: Any) -> np.ndarray:
    """A regressor's predictions as (n_rows, n_outputs)."""
    return np.asarray(member.predict(X, **params), dtype=np.float64).reshape(X.shape[0], -1)


def _spread(member: Any, columns: Any, n_classes: int, absent: float) -> np.ndarray:
    columns = np.asarray(columns, dtype=np.float64)
    if columns.shape[1] == n_classes and len(getattr(member, "classes_", columns.T)) == n_classes:
        return columns
    spread = np.full((len(columns), n_classes), absent)
    spread[:, np.asarray(member.classes_, dtype=np.intp)] = columns[:, : len(member.classes_)]
    return spread
