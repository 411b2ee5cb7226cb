"""Reading what comes with X: labels, regression targets, groups, and weights."""

import numbers
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_into_series, is_pandas_dataframe, is_pandas_series
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning

from skensemble._input.columns import (
    CellTypeError,
    ColumnError,
    factorize,
    holds_text,
    is_missing,
    object_array,
    read_column,
    unwrap_arrow,
)
from skensemble._input.frames import as_array, as_narwhals, is_frame
from skensemble._input.kinds import convert
from skensemble._input.unseen import caseless

_MISSING = "Input y contains NaN or another missing value. Drop those rows before fitting."
_INFINITE = "Input y contains infinity or a value too large for float64."
_WIDE_INTEGERS = (nw.Int128, nw.UInt128)  # NumPy has no such types.


def has_several_outputs(y: Any) -> bool:
    """False for a vector, and for a single column, which ensembles take with a warning."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape
    return shape[1:] not in ((), (1,))


def read_target(
    estimator: Any, y: Any, n_rows: int, *, multi_output: bool
) -> tuple[list[np.ndarray] | None, np.ndarray]:
    """A classifier's classes and codes, or None and a regressor's values."""
    if is_classifier(estimator):
        return read_labels(y, n_rows, multi_output=multi_output)
    return None, read_values(y, n_rows, multi_output=multi_output)


def check_outputs(n_outputs: int, n_fitted: int) -> None:
    """Refuse a target whose width is not that of the earlier fit."""
    if n_outputs != n_fitted:
        raise ValueError(f"y has {n_outputs} outputs, but the model was fitted on {n_fitted}.")


def recode(classes: list[np.ndarray], codes: np.ndarray, known: list[np.ndarray]) -> np.ndarray:
    """Turn positions in `classes` into positions in `known`, for each output."""
    check_outputs(len(classes), len(known))
    outputs = zip(classes, known, codes.T, strict=True)
    return np.column_stack([positions_in(own, other)[column] for own, other, column in outputs])


def positions_in(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The position of each label among the `known` ones."""
    position = {label: code for code, label in enumerate(known.tolist())}
    if unknown := [label for label in labels.tolist() if label not in position]:
        raise ValueError(f"y has classes that the fitted members do not know: {unknown}.")
    return np.array([position[label] for label in labels.tolist()])


def multiply_weights(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """The product of two sets of row weights, where None stands for ones."""
    if first is None or second is None:
        return second if first is None else first
    return first * second


def read_labels(y: Any, n_rows: int, *, multi_output: bool) -> tuple[list[np.ndarray], np.ndarray]:
    """The sorted classes of each output, in their own type, and codes (n_rows, n_outputs)."""
    encoded = [_encode(output) for output in _outputs(y, n_rows, multi_output)]
    classes = [output_classes for output_classes, _ in encoded]
    if n_rows > 20 and 2 * max(map(len, classes)) > n_rows + 1:
        warnings.warn(
            "The number of unique classes is greater than 50% of the number of samples. "
            "If y is a quantity, use a regressor.",
            stacklevel=3,
        )
    for own in classes:
        _warn_of_look_alikes(own)
    return classes, _side_by_side((codes for _, codes in encoded), len(encoded))


def _warn_of_look_alikes(classes: np.ndarray) -> None:
    """Labels are never altered, but a blank, or "Yes" beside "yes ", is most often a slip."""
    first: dict[str, str] = {}
    for label in classes.tolist() if classes.dtype.kind in "OUT" else ():
        if isinstance(label, str) and not label.strip():  # how pyarrow reads an empty CSV field
            warnings.warn(
                f"y has the blank label {label!r}, which is taken as a class. If it stands for a "
                "missing label, drop those rows.",
                stacklevel=4,
            )
        elif isinstance(label, str) and len(label) > 1:  # "A" and "a" may well be two letters.
            form = caseless(unicodedata.normalize("NFKC", label)).removesuffix(".")
            if (other := first.setdefault(form, label)) != label:
                warnings.warn(
                    f"y has the labels {other!r} and {label!r}, which are taken as two classes. If "
                    "they are one, spell them alike.",
                    stacklevel=4,
                )
                return


def read_values(y: Any, n_rows: int, *, multi_output: bool) -> np.ndarray:
    """A finite regression target, as float64 (n_rows, n_outputs). It may be a view of y."""
    outputs = _outputs(y, n_rows, multi_output)
    if len(outputs) > 1 and type(y) is np.ndarray and y.dtype == np.float64:
        values = y
    else:
        values = _side_by_side((_floats(output, "y") for output in outputs), len(outputs))
    _check_finite(values)
    return values


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Finite weights, none negative and not all zero, as float64. They may be the caller's own."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, np.ndarray) and sample_weight.ndim == 0:
        raise TypeError(
            "sample_weight must be a number or hold one for each row. Input should have at least "
            "1 dimension i.e. satisfy `len(x.shape) > 0`, got scalar "
            f"`{sample_weight.astype(np.float64)!r}` instead."
        )
    source = _series_or_array(sample_weight, "sample_weight")
    if source.shape == ():
        source = np.broadcast_to(source, n_rows)
    if len(source.shape) != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, got shape {source.shape}.")
    if source.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {source.shape}, expected {(n_rows,)}!")
    weights = np.ascontiguousarray(_floats(source, "sample_weight"))
    _check_weights(weights, "sample_weight")
    with np.errstate(over="ignore"):
        if np.isinf(weights.sum()):
            raise ValueError("The sum of sample_weight is too large for float64. Scale it down.")
    return weights


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group as a code from 0, in order of first appearance, whatever the labels are."""
    if groups is None:
        return None
    if is_frame(groups) or (source := _series_or_array(groups, "groups")).shape != (n_rows,):
        raise ValueError(
            f"groups must hold one label for each of the {n_rows} rows, got shape "
            f"{np.shape(groups)}."
        )
    try:
        column = read_column(source)
    except (ColumnError, CellTypeError) as error:
        raise ValueError(f"groups {error}") from None
    codes = np.unique(column.values, return_inverse=True)[1]
    codes = column.spread(np.where(column.values == column.values, codes, np.nan))
    if np.isnan(codes).any():
        raise ValueError(
            f"groups has no label for row {np.isnan(codes).argmax()}. Give each such row a label "
            "of its own, or drop it."
        )
    _, first_rows, codes = np.unique(codes, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[codes]


def class_weights(
    class_weight: Any,
    classes: list[np.ndarray],
    codes: np.ndarray,
    sample_weight: np.ndarray | None = None,
) -> np.ndarray | None:
    """The weight that each row gets from its classes, to be multiplied by its sample weight.

    `sample_weight` only decides what is balanced: each class that has any weight gets the same.
    """
    if class_weight is None:
        return None
    if isinstance(class_weight, str | Mapping):
        if len(classes) > 1 and not isinstance(class_weight, str):
            raise ValueError(
                "For multi-output, class_weight should be a list of dicts, or the string "
                "'balanced'."
            )
        class_weight = [class_weight] * len(classes)
    elif len(class_weight) != len(classes):
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs. "
            f"Got {len(class_weight)} element(s) while having {len(classes)} outputs."
        )
    weights = np.ones(len(codes))
    for choice, labels, column in zip(class_weight, classes, codes.T, strict=True):
        if isinstance(choice, Mapping):
            weights *= _weights_by_label(choice, labels)[column]
        elif choice in ("balanced", "balanced_subsample"):
            weights *= _balanced(column, sample_weight)[column]
        else:
            raise ValueError(f"class_weight must be 'balanced' or dicts, got {choice!r}.")
    if not (weights if sample_weight is None else weights[sample_weight > 0]).any():
        raise ValueError("class_weight leaves every row with a weight of zero.")
    return weights


def _balanced(codes: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    totals = np.bincount(
        codes, None if sample_weight is None else sample_weight / sample_weight.max()
    )
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)


def _weights_by_label(weight_of: Mapping[Any, Any], labels: np.ndarray) -> np.ndarray:
    if labels.dtype in ("M8[ns]", "m8[ns]"):  # these never equal Python's dates and durations
        labels = labels.astype(f"{labels.dtype.kind}8[us]")
    n_keys = len(weight_of)
    if labels.dtype.kind in "Mm":  # Older NumPy hashes these unlike the equal Python values.
        pairs = weight_of.items()
        weight_of = {label: weight for label in labels for key, weight in pairs if label == key}
    is_listed = np.array([label in weight_of for label in labels])
    # A fold may lack a listed class, and a class may be left at 1. Both at once is a misspelling.
    if not is_listed.all() and is_listed.sum() < n_keys:
        raise ValueError(f"The classes, {labels[~is_listed].tolist()}, are not in class_weight")
    weights = _floats(object_array(weight_of.get(label, 1.0) for label in labels), "class_weight")
    _check_weights(weights, "class_weight")
    return weights


def _check_weights(weights: np.ndarray, name: str) -> None:
    lowest, highest = weights.min(), weights.max()
    if not (np.isfinite(lowest) and np.isfinite(highest)):
        raise ValueError(f"Input {name} contains {'NaN' if np.isnan(lowest) else 'infinity'}.")
    if lowest < 0:
        raise ValueError(f"Negative values in data passed to `{name}`: the lowest is {lowest}.")
    if highest == 0:
        raise ValueError(f"Sample weights must contain at least one non-zero number: {name} is 0.")


def _series_or_array(values: Any, name: str) -> Any:
    if (pd := get_pandas()) and isinstance(values, pd.Categorical | pd.CategoricalIndex):
        return pd.Series(values)
    if isinstance(values, np.ndarray) or not is_into_series(values):
        return as_array(values, name)
    return values if is_pandas_series(values) else nw.from_native(values, series_only=True)


def _outputs(y: Any, n_rows: int, multi_output: bool) -> list[Any]:
    """The columns of y, as arrays or series."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported. Pass y.toarray().")
    given, y = y, y if is_frame(y) else _series_or_array(y, "y")
    if isinstance(given, list | tuple) and y.dtype == object and _is_text(y):
        y = y.astype(str)
    shape = y.shape
    if len(shape) not in (1, 2) or 0 in shape[1:] or not (multi_output or shape[1:] in ((), (1,))):
        expected = "a 1d or 2d" if multi_output else "a 1d"
        raise ValueError(f"y should be {expected} array, got an array of shape {shape} instead.")
    if shape[0] != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {shape[0]}]. "
            f"Number of labels={shape[0]} does not match number of samples={n_rows}."
        )
    if len(shape) == 1:
        return [y]
    if not multi_output:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples, ), for example using ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
    if isinstance(y, np.ndarray):
        return list(y.T)
    if is_pandas_dataframe(y):
        return [column for _, column in y.items()]
    return list(as_narwhals(y).iter_columns())


def _is_text(cells: np.ndarray) -> bool:
    """Whether a list of labels is text, as NumPy would have it, unless that would hide a gap."""
    types = set(map(type, cells.flat))
    if not any(issubclass(cell_type, str) for cell_type in types):
        return False
    is_plain = all(issubclass(cell_type, str | numbers.Real) for cell_type in types)
    return types == {str} or (is_plain and not any(map(is_missing, cells.flat)))


def _side_by_side(columns: Iterator[np.ndarray], n_columns: int) -> np.ndarray:
    """Join columns of one type as they come, so that many outputs are not held twice."""
    first = next(columns)
    if n_columns == 1:
        return first[:, None]
    joined = np.empty((n_columns, len(first)), first.dtype)
    for place, column in zip(joined, chain([first], columns), strict=True):
        place[:] = column
    return joined.T


def _floats(source: Any, name: str) -> np.ndarray:
    try:
        column = read_column(source)
        if column.kind in ("date", "duration"):
            raise ColumnError(f"holds {column.kind}s. Convert them to numbers, in your own unit.")
        if column.kind == "number":
            return column.spread(column.values).astype(np.float64, copy=False)
        return convert(column, "number", None, allow_inf=True)
    except (ColumnError, CellTypeError) as error:
        raise ValueError(f"{name} {error}") from None


def _check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError(_MISSING if np.isnan(values).any() else _INFINITE)


def _encode(source: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of one output, and the position of each row's label among them."""
    source, is_declared = unwrap_arrow(source), False
    if isinstance(source, nw.Series):
        if source.null_count():
            raise ValueError(_MISSING)
        dtype = source.dtype
        if getattr(dtype, "time_zone", None) or dtype.is_nested() or dtype in _WIDE_INTEGERS:
            source = object_array(source.to_list())
        elif not holds_text(source):
            source = source.to_numpy()
    elif is_pandas_series(source):
        is_declared = source.dtype.name == "category"
        if isinstance(source.dtype, np.dtype) and source.dtype != object:
            source = source.to_numpy()
    if isinstance(source, np.ndarray) and source.dtype.kind not in "OUST":
        classes, codes = _unique(source)
    else:
        classes, codes = _unique_objects(source)
    _check_classes(classes, is_declared)
    return classes, codes


def _unique(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique`, by counting instead of sorting where the labels are small whole numbers."""
    if labels.dtype.kind in "biuf":
        lowest, highest = float(labels.min()), float(labels.max())
        if highest - lowest <= len(labels) and max(-lowest, highest) < 2**31:
            whole = labels.astype(np.intp)
            if labels.dtype.kind != "f" or (whole == labels).all():
                whole -= int(lowest)
                is_class = np.bincount(whole) > 0
                classes = (np.flatnonzero(is_class) + int(lowest)).astype(labels.dtype)
                return classes, whole if is_class.all() else (np.cumsum(is_class) - 1)[whole]
    return np.unique(labels, return_inverse=True)


def _unique_objects(source: Any) -> tuple[np.ndarray, np.ndarray]:
    """Hash the rows, and sort only the distinct labels."""
    try:
        labels, index = factorize(source)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y holds a value of an {error}.") from None
    if index.min() < 0 or any(map(is_missing, labels)):
        raise ValueError(_MISSING)
    if isinstance(source, np.ndarray) and source.dtype != object:
        labels = labels.astype(source.dtype)
    elif labels.dtype == object and all(isinstance(x, numbers.Number | np.bool_) for x in labels):
        labels = np.array(labels.tolist())
    try:
        classes, rank = np.unique(labels, return_inverse=True)
    except TypeError:
        types = sorted({type(label).__name__ for label in labels})
        raise ValueError(f"Unknown label type: y holds {types}, which cannot be sorted.") from None
    return classes, rank[index]


def _check_classes(classes: np.ndarray, is_declared: bool) -> None:
    code = classes.dtype.kind
    if code == "c":
        raise ValueError("Complex data not supported: y holds complex numbers.")
    if code in "Mm" and np.isnat(classes).any():
        raise ValueError(_MISSING)
    if code == "f":
        _check_finite(classes)
        if not is_declared and (classes != np.floor(classes)).any():
            raise ValueError(
                "Unknown label type: continuous. y holds fractions, and a classifier needs "
                "classes. Use a regressor, or pass the labels as text."
            )
