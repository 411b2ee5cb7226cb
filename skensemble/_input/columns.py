"""One column of any container, reduced to a kind and plain values."""

import datetime as dt
import numbers
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from skensemble._input.arrow import column_of
from skensemble._input.text import spell
from skensemble._input.times import object_seconds, to_seconds

_TYPES_OF_KIND: dict[str, tuple[type, ...]] = {
    "text": (str, bytes),
    "duration": (dt.timedelta, dt.time, np.timedelta64),  # timedelta64 is an Integral too
    "date": (dt.date, np.datetime64),
    "number": (numbers.Real, Decimal, np.bool_),
    "complex": (numbers.Complex,),
}

_GAP = np.array([np.nan])


class ColumnError(ValueError):
    """A column cannot be read. The caller, who knows its name, puts that before the message."""


class CellTypeError(TypeError):
    """As `ColumnError`, for a cell of a type that no column can hold."""


class Column(NamedTuple):
    """Row i holds `values[indices[i]]`. It is missing if its index is -1 or its value NaN.

    Text is an object array of str with indices, so that each distinct text is looked at once.
    Dates and durations are seconds. Every one of `values` is held by some row.
    """

    kind: str  # number, date, duration or text
    values: np.ndarray
    indices: np.ndarray | None = None  # None: the values are the rows
    notation: tuple[str, str] | None = None  # how the text that they came from was written

    def spread(self, per_value: np.ndarray) -> np.ndarray:
        """Turn one number a value into one a row."""
        return per_value if self.indices is None else np.append(per_value, _GAP)[self.indices]

    def present(self) -> np.ndarray:
        """The values that are not missing."""
        values = self.values
        return values[~np.isnan(values)] if values.dtype.kind == "f" else values


def read_column(source: Any) -> Column:
    """Read a one-dimensional array, a pandas series or a narwhals series."""
    source = unwrap_arrow(source)
    if isinstance(source, np.ndarray):
        return _from_array(source)
    return _from_narwhals(source) if isinstance(source, nw.Series) else _from_pandas(source)


def unwrap_arrow(source: Any) -> Any:
    """A pandas series with an Arrow dtype as a narwhals one, since pandas supports only some."""
    if not hasattr(source.dtype, "pyarrow_dtype"):
        return source
    return nw.from_native(column_of(source), series_only=True)


def factorize(source: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, in no set order, and each row's position among them (-1 for a null)."""
    if isinstance(source, nw.Series):
        source = source.alias("").cast(nw.String)  # polars reads some names as patterns
        texts = source.drop_nulls().unique().to_list()
        if not texts:
            return np.empty(0, dtype=object), np.full(len(source), -1)
        indices = source.replace_strict(texts, range(len(texts)), default=-1, return_dtype=nw.Int64)
        return object_array(texts), indices.fill_null(-1).to_numpy()
    if not isinstance(source, np.ndarray):
        indices, distinct = source.factorize()
        if distinct.dtype.name == "category":
            distinct = distinct.categories[distinct.codes]
        return distinct.to_numpy(), indices
    cells = source.tolist()
    position = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    indices = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
    return object_array(position), indices


def object_array(items: Iterable[Any]) -> np.ndarray:
    """A one-dimensional array of the items, even if they are sequences."""
    return np.fromiter(items, dtype=object)


def is_missing(cell: Any) -> bool:
    """Whether a cell is None, NaN, NaT or pandas' NA."""
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def holds_text(series: nw.Series[Any]) -> bool:
    """Whether a series is of strings or of categories that are; pyarrow's need not be."""
    if series.dtype == nw.Categorical:
        return all(isinstance(cell, str) for cell in series.drop_nulls().head(1).to_list())
    return series.dtype in (nw.String, nw.Enum)


def _from_array(values: np.ndarray) -> Column:
    code = values.dtype.kind
    if code in "biuf":
        return Column("number", values)
    if code in "Mm":
        return Column("date" if code == "M" else "duration", to_seconds(values))
    if code == "O" and set(map(type, values)) <= {float}:
        return Column("number", values.astype(np.float64))
    return _from_cells(values)


def _from_cells(source: Any) -> Column:
    try:
        cells, indices = factorize(source)
    except TypeError as error:
        raise _bad_cell(f"one is of an {error}") from error
    if cells.dtype.kind != "O":
        return _from_array(cells)._replace(indices=indices)
    if set(map(type, cells)) == {str}:
        keep = np.fromiter(map(bool, map(str.strip, cells)), bool, len(cells))
        kind, values = "text", cells[keep]
    else:
        keep = ~np.fromiter(map(_is_gap, cells), bool, len(cells))
        kind, values = _unify(cells[keep])
    if len(values) < len(cells):
        indices = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)[indices]
    return Column(kind, values, indices)


def _is_gap(cell: Any) -> bool:
    # CSV readers disagree on whether an empty field is null or "", so both are missing.
    return not cell.strip() if isinstance(cell, str | bytes) else is_missing(cell)


def _unify(cells: np.ndarray) -> tuple[str, np.ndarray]:
    """Give Python objects one kind. A mixture is text."""
    kinds = set(map(_kind_of, set(map(type, cells))))
    if kinds <= {"number"}:
        values = np.array(cells.tolist())  # keeps integers exact
        return "number", values if values.dtype.kind in "biuf" else _floats(cells)
    if kinds in ({"date"}, {"duration"}):
        return kinds.pop(), np.fromiter(map(object_seconds, cells), np.float64, len(cells))
    return "text", object_array(map(spell, cells))


def _floats(cells: np.ndarray) -> np.ndarray:
    try:
        return cells.astype(np.float64)
    except OverflowError as error:
        raise ColumnError("contains a value too large for float64.") from error


@lru_cache(maxsize=256)
def _kind_of(cell_type: type) -> str:
    for kind, types in _TYPES_OF_KIND.items():
        if issubclass(cell_type, types):
            if kind == "complex":
                raise ColumnError("holds complex numbers. Complex data not supported.")
            return kind
    # Intervals, enumerations and UUIDs have a text that identifies them; a bare object has none.
    if not any("__str__" in vars(t) or "__repr__" in vars(t) for t in cell_type.__mro__[:-1]):
        raise _bad_cell(f"one is of type {cell_type.__name__!r}")
    return "text"


def _bad_cell(reason: str) -> CellTypeError:
    return CellTypeError(
        f"cannot be read: each cell of the argument must be a string, a number or a date; {reason}."
    )


def _from_pandas(series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_array(series.to_numpy())
    if dtype.name.startswith("period"):
        return _from_array(series.dt.to_timestamp().to_numpy())
    if dtype.kind == "M" and getattr(dtype, "tz", None) is not None:
        return _from_array(series.dt.tz_convert(None).to_numpy())
    if dtype.kind == "f":  # Levels are matched in the lower of two precisions, so it is kept.
        return Column("number", series.to_numpy(dtype=dtype.type, na_value=np.nan))
    return _from_cells(series)


def _from_narwhals(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    if holds_text(series):
        return _from_cells(series)
    if dtype.is_nested():
        raise _bad_cell(f"they are of type {dtype}")
    if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Datetime, nw.Date, nw.Duration)):
        return _from_cells(object_array(series.to_list()))
    indices = None
    if series.null_count():
        # Filling the nulls would round large integers to floats.
        present = ~series.is_null().to_numpy()
        series, indices = series.drop_nulls(), np.where(present, np.cumsum(present) - 1, -1)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        series = series.cast(nw.String).cast(nw.Float64)  # through text, to round only once
    column = _from_array(series.to_numpy())
    if indices is None or column.indices is None:
        return column if indices is None else column._replace(indices=indices)
    return column._replace(indices=np.append(column.indices, -1)[indices])
