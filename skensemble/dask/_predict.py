"""Predict the partitions of a Dask collection where they are."""

from typing import Any

import numpy as np
from dask import delayed
from narwhals.dependencies import get_pandas
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skensemble.dask._partitions import check_collection, is_array

_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples")


def predict(model: Any, X: Any, *, method: str = "predict") -> Any:
    """Predict each partition of a Dask collection, when the result is computed.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of skensemble. It is sent to each worker once.
    X : Dask array or data frame of shape (n_samples, n_features)
        The rows, with the columns that the model was fitted on.
    method : str, default="predict"
        The model's method to call: "predict", "predict_proba", "predict_log_proba",
        "decision_function" or "score_samples".

    Returns
    -------
    predictions : Dask array, series or data frame
        An array for an array. For a frame, a series or a frame with its index, whose columns are
        the classes if there is one for each. The partitions are those of `X`.

    See Also
    --------
    fit_boosting : Fit histogram boosting on Dask collections.
    fit_forest : Grow a forest on Dask collections.
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, got {method!r}.")
    check_collection(X, "X")
    check_is_fitted(model)
    # A made-up row shows the type and the width of the result, and whether the columns are right.
    example = getattr(model, method)(_example_row(X, get_tags(model).input_tags.allow_nan))
    if isinstance(example, list):
        raise ValueError(f"{method} gives an array for each output, which is no Dask collection.")
    how = delayed(model, traverse=False), method, example[:0]
    if not is_array(X):
        return X.map_partitions(_predict_frame, *how, meta=_predict_frame(X._meta, model, *how[1:]))
    X = X.rechunk({1: -1})
    return X.map_blocks(
        _predict_rows,
        *how,
        chunks=(X.chunks[0], *((width,) for width in example.shape[1:])),
        drop_axis=1 if example.ndim == 1 else None,
        meta=example[:0],
    )


def _example_row(X: Any, may_be_missing: bool) -> Any:
    if is_array(X):
        return np.full((1, X.shape[1]), np.nan if may_be_missing else 1.0)
    return X._meta.reset_index(drop=True).reindex([0]) if may_be_missing else X._meta_nonempty


def _predict_rows(X: Any, model: Any, method: str, empty: np.ndarray) -> Any:
    return getattr(model, method)(X) if X.shape[0] else empty


def _predict_frame(X: Any, model: Any, method: str, empty: np.ndarray) -> Any:
    values, pandas = _predict_rows(X, model, method, empty), get_pandas()
    if values.ndim == 1:
        return pandas.Series(values, X.index)
    classes = getattr(model, "classes_", ())
    is_by_class = method != "predict" and len(classes) == values.shape[1]
    return pandas.DataFrame(values, X.index, classes if is_by_class else None)
