"""Tables as containers: their names and shape, and taking or adding parts without reading them."""

import warnings
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    is_into_dataframe,
    is_pandas_dataframe,
    is_pandas_series,
)
from scipy import sparse
from sklearn.utils import check_array

from skensemble._input.arrow import is_arrow_table, plain_pandas, plain_table
from skensemble._input.records import records_as_frame

_MOST_NAMES_SHOWN = 5
_RESHAPE = (
    "Reshape your data with X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is "
    "one sample."
)


def is_frame(X: Any) -> bool:
    """Whether X is a pandas, polars or pyarrow table."""
    return not isinstance(X, np.ndarray) and (is_into_dataframe(X) or is_arrow_table(X))


def as_narwhals(X: Any) -> nw.DataFrame[Any]:
    """Wrap a frame. Narwhals needs unique names, so pyarrow's repeats are numbered."""
    if is_arrow_table(X):
        X = plain_table(X, unique_names(X.column_names))
    return nw.from_native(X, eager_only=True)


def column_names(X: Any) -> list[str] | None:
    """The names of a frame's columns, if they are strings."""
    if not is_frame(X):
        return None
    if is_arrow_table(X):
        return list(X.column_names) or None
    names = X.columns.tolist() if is_pandas_dataframe(X) else nw.from_native(X).columns
    types = set(map(type, names))
    is_text = [issubclass(name_type, str) for name_type in types]
    if not any(is_text):
        return None
    if not all(is_text):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            f"names of types {sorted(t.__qualname__ for t in types)}. Convert them with "
            "X.columns = X.columns.astype(str)."
        )
    return names if types == {str} else list(map(str, names))


def as_array(X: Any, name: str = "X") -> np.ndarray:
    """An ndarray of anything but a frame, in which numbers beside text stay numbers."""
    if isinstance(X, np.ma.MaskedArray):
        if not np.ma.is_masked(X):
            return X.data
        gap = np.array(None).astype(X.dtype if X.dtype.kind in "fMm" else object)
        return np.where(X.mask, gap, X.data)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must have the same length: {error}") from error
    if array.dtype.kind in "USm" and isinstance(X, list | tuple):
        return np.array(X, dtype=object)
    return array


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse anything but a table with at least one row and one column."""
    if len(shape) > 2:
        raise ValueError(f"Found array with dim {len(shape)}, while X must have 2 dimensions.")
    if len(shape) < 2:
        found = "1D" if shape else "scalar"
        raise ValueError(f"Expected 2D array, got {found} array instead. {_RESHAPE}")
    if 0 in shape:
        what = "feature" if shape[0] else "sample"
        raise ValueError(
            f"Found array with 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
        )


def check_names(estimator: Any, fitted: np.ndarray | None, given: list[str] | None) -> None:
    """Compare the names of later input with those of the fit, as scikit-learn does."""
    if fitted is None and given is None:
        return
    owner = type(estimator).__name__
    if fitted is None:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, stacklevel=4)
    elif given is None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=4)
    elif fitted.tolist() != given:
        unseen = _listing("unseen at fit time", set(given) - set(fitted))
        missing = _listing("seen at fit time, yet now missing", set(fitted) - set(given))
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (unseen + missing or "Feature names must be in the same order as they were in fit.\n")
        )


def _listing(heading: str, names: set[str]) -> str:
    shown = sorted(names)[:_MOST_NAMES_SHOWN] + ["..."] * (len(names) > _MOST_NAMES_SHOWN)
    lines = "".join(f"- {name}\n" for name in shown)
    return lines and f"Feature names {heading}:\n{lines}"


def check_width(estimator: Any, fitted: int, given: int) -> None:
    """Compare the number of columns of later input with that of the fit."""
    if given != fitted:
        owner = type(estimator).__name__
        raise ValueError(
            f"X has {given} features, but {owner} is expecting {fitted} features as input."
        )


def set_or_remove(estimator: Any, attribute: str, value: Any) -> None:
    """Set a fitted attribute, or for None remove what an earlier fit left."""
    if value is None:
        vars(estimator).pop(attribute, None)
    else:
        setattr(estimator, attribute, value)


def check_table(estimator: Any, X: Any, reset: bool) -> None:
    """Record (`reset`) or compare the names and width of X, leaving its content to the members.

    X need not be a table: members may take a list of documents, for instance.
    """
    names, width = column_names(X), _width(X)
    if reset:
        recorded = None if names is None else np.array(names, dtype=object)
        set_or_remove(estimator, "feature_names_in_", recorded)
        set_or_remove(estimator, "n_features_in_", width)
        return
    check_names(estimator, getattr(estimator, "feature_names_in_", None), names)
    if (fitted := getattr(estimator, "n_features_in_", None)) is not None:
        if width is None:
            raise ValueError(f"Expected 2D array with {fitted} features. {_RESHAPE}")
        check_width(estimator, fitted, width)


def read_for_members(estimator: Any, X: Any, reset: bool) -> Any:
    """Check X as `check_table` does, and return it in a form that rows can be taken from."""
    if not is_frame(X := X if reset else records_as_frame(estimator, X)):
        X = X if sparse.issparse(X) else as_array(X)
        options = {"dtype": None, "ensure_all_finite": False, "allow_nd": True}
        X = check_array(X, accept_sparse=["csr", "csc"], **options)
    check_table(estimator, X, reset)
    return X


def _width(X: Any) -> int | None:
    if isinstance(X, list | tuple):
        # Rows of unequal length are documents or sequences, not a table.
        are_rows = all(isinstance(row, list | tuple | np.ndarray) for row in X)
        widths = set(map(len, X)) if are_rows else set()
        return widths.pop() if len(widths) == 1 else None
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    return int(shape[1]) if len(shape) > 1 else None


def plain_frame(X: Any) -> Any:
    """X without the Arrow layouts from which other libraries cannot take rows."""
    if is_arrow_table(X):
        return plain_table(X, X.column_names)
    return plain_pandas(X) if is_pandas_dataframe(X) else X


def take(X: Any, rows: Any = None, columns: Any = None) -> Any:
    """Some rows and columns, by position or mask. A frame stays a frame, with unique names."""
    rows, columns = _positions(rows), _positions(columns)
    if is_frame(X):
        return _take_from_frame(X, rows, columns)
    if rows is None and columns is None:
        return X
    if columns is None and is_pandas_series(X):
        return X.iloc[rows]
    if columns is None and isinstance(X, list | tuple):
        return [X[i] for i in rows]
    if sparse.issparse(X):
        X = X if X.format in ("csr", "csc") else X.tocsr()
    else:
        X = as_array(X)
        if rows is not None and columns is not None:
            return X[np.ix_(rows, columns)]
    X = X if rows is None else X[rows]
    return X if columns is None else X[:, columns]


def _positions(selection: Any) -> Any:
    if selection is None:
        return None
    selection = np.asarray(selection)
    return np.flatnonzero(selection) if selection.dtype == bool else selection.astype(np.intp)


def _take_from_frame(X: Any, rows: Any, columns: Any) -> Any:
    if is_pandas_dataframe(X):
        if columns is not None:
            X = X.iloc[:, columns]
            if X.columns.has_duplicates:
                names = column_names(X)
                X = X.set_axis(unique_names(names) if names else range(len(columns)), axis=1)
        return X if rows is None else plain_pandas(X).iloc[rows]
    frame = as_narwhals(X)
    if columns is not None:
        names = np.array(frame.columns, dtype=object)[columns].tolist()
        frame = frame.select(
            **dict(zip(unique_names(names), map(frame.get_column, names), strict=True))
        )
    taken = (frame if rows is None else frame[rows]).to_native()
    keeps_names = columns is None and is_arrow_table(X)
    return taken.rename_columns(X.column_names) if keeps_names else taken


def unique_names(names: Sequence[str]) -> list[str]:
    """Keep the first of each name and number the repeats: a, a_2, a_3."""
    taken, counts, result = set(names), dict.fromkeys(names, 0), []
    for name in names:
        counts[name] += 1
        new_name = name
        while counts[name] > 1 and new_name in taken:
            new_name = f"{name}_{counts[name]}"
            counts[name] += new_name in taken
        taken.add(new_name)
        result.append(new_name)
    return result


def append_columns(X: Any, array: np.ndarray, names: Sequence[str], *, first: bool = False) -> Any:
    """X with the columns of `array` after its own, or before them, in the same kind of container.

    A new name that X has already is numbered.
    """
    order = slice(None, None, -1 if first else 1)
    if sparse.issparse(X):
        return sparse.hstack([X, array][order], format="csr")
    if not is_frame(X):
        X = as_array(X)
        return np.hstack([X if X.dtype.kind in "biuf" else X.astype(object), array][order])
    old_names = column_names(X) or list(map(str, X.columns))
    all_names = unique_names([*old_names, *names])
    old_names, new_names = all_names[: len(old_names)], all_names[len(old_names) :]
    frame = as_narwhals(X.set_axis(old_names, axis=1) if is_pandas_dataframe(X) else X)
    added = nw.from_numpy(array, schema=new_names, backend=frame.implementation)
    if is_pandas_dataframe(X):
        parts = [frame.to_native(), added.to_native().set_axis(X.index)]
        return nw.get_native_namespace(frame).concat(parts[order], axis=1)
    return nw.concat([frame, added][order], how="horizontal").to_native()
