"""Any two-dimensional input behind one interface: a shape, names, numbers and columns."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_polars_lazyframe
from scipy import sparse

from skensemble._input.arrow import is_arrow_table
from skensemble._input.columns import Column, read_column
from skensemble._input.frames import as_array, as_narwhals, check_shape, column_names, is_frame
from skensemble._input.records import is_records, record_cells

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
# Up to this many rows, the fixed price of each array or frame call outweighs the work on the cells.
FEW_ROWS = 16
# What pandas raises for Arrow columns that it has no objects for, such as views and far dates.
_ARROW_FAILURES = (NotImplementedError, OverflowError)


def as_floats(array: Any) -> Any:
    """The same array if it is float32 or float64, else a float64 copy."""
    if array.dtype in FLOATS:
        return array
    with np.errstate(over="ignore"):  # a long double that overflows is refused as infinite
        return array.astype(np.float64)


class Table:
    """A dense array. Subclasses wrap the other containers."""

    names: list[str] | None = None
    is_frame = False

    def __init__(self, data: Any) -> None:
        check_shape(data.shape)
        self.data = data
        self.n_rows, self.n_columns = data.shape

    @property
    def is_matrix(self) -> bool:
        """Whether this is a dense or sparse array of numbers, with one dtype."""
        return not self.is_frame and self.data.dtype.kind in "biuf"

    @cached_property
    def is_numeric(self) -> np.ndarray:
        """Which columns have a numeric or boolean dtype."""
        return np.full(self.n_columns, self.is_matrix)

    def has_category_dtype(self) -> np.ndarray:
        """Which columns have a categorical dtype."""
        return np.zeros(self.n_columns, dtype=bool)

    def order(self, j: int) -> list[Any]:
        """The levels of column j, lowest first, if its dtype declares an order."""
        return []

    def numbers(self, columns: np.ndarray | None = None) -> Any:
        """Numeric columns (by default all) as one float matrix, which may be the caller's own."""
        return as_floats(self.data if columns is None else self.data[:, columns])

    def only_numbers(self) -> Any:
        """The whole table as a float matrix, or None if some column is not numeric."""
        return self.numbers() if self.is_numeric.all() else None

    def source(self, j: int) -> Any:
        """Column j as an array or a series."""
        return self.data[:, j]

    def column(self, j: int) -> Column:
        """Column j, read."""
        return read_column(self.source(j))

    def cells(self) -> list[Any]:
        """The rows, as sequences of Python objects. Only numbers and text can be relied on."""
        if self.data.dtype.kind in "Mm":  # tolist() would turn some of these into integers
            return [list(row) for row in self.data]
        return list(self.data.tolist())


class SparseTable(Table):
    """A sparse matrix, as CSR or CSC with sorted indices and no duplicates."""

    def __init__(self, data: Any) -> None:
        check_shape(data.shape)
        if data.dtype.kind == "c":
            raise ValueError("Complex data not supported: X holds complex numbers.")
        if data.format not in ("csr", "csc"):
            data = data.tocsr()
        # A new container, since SciPy notes on a matrix whether it is canonical.
        container = sparse.csr_array if data.format == "csr" else sparse.csc_array
        data = container(data)
        if not data.has_canonical_format:
            data = data.copy()
            data.sum_duplicates()
        super().__init__(data)

    @cached_property
    def by_column(self) -> Any:
        """The matrix as CSC."""
        return self.data.tocsc()

    def source(self, j: int) -> np.ndarray:
        """The stored values of column j, then one zero if the column has any that is not stored."""
        start, stop = self.by_column.indptr[j : j + 2]
        stored = self.by_column.data[start:stop]
        return np.append(stored, np.zeros(int(stop - start < self.n_rows), dtype=stored.dtype))

    def with_columns(self, replacements: dict[int, np.ndarray]) -> Any:
        """A float copy with new values for some columns, each laid out as `source` gives it."""
        matrix = as_floats(self.by_column).copy()
        filled_rows, filled_columns, fills = [], [], []
        for j, values in replacements.items():
            start, stop = matrix.indptr[j : j + 2]
            matrix.data[start:stop] = values[: stop - start]
            if stop - start < self.n_rows and values[-1] != 0:
                rows = np.delete(np.arange(self.n_rows), matrix.indices[start:stop])
                filled_rows.append(rows)
                filled_columns.append(np.full(len(rows), j))
                fills.append(np.full(len(rows), values[-1], dtype=matrix.dtype))
        if fills:
            positions = np.concatenate(filled_rows), np.concatenate(filled_columns)
            matrix = matrix + sparse.csc_array((np.concatenate(fills), positions), matrix.shape)
        matrix.eliminate_zeros()
        return matrix.asformat(self.data.format)


class NarwhalsTable(Table):
    """A polars or pyarrow frame."""

    is_frame = True

    def __init__(self, frame: Any) -> None:
        super().__init__(as_narwhals(frame))
        self._unique_names = self.data.columns
        self.names = frame.column_names if is_arrow_table(frame) else self._unique_names
        self.dtypes = self.data.schema.dtypes()

    @cached_property
    def is_numeric(self) -> np.ndarray:
        return np.array([type(dtype) in _NUMPY_NUMBERS for dtype in self.dtypes])

    def has_category_dtype(self) -> np.ndarray:
        return np.array([dtype in (nw.Categorical, nw.Enum) for dtype in self.dtypes])

    def order(self, j: int) -> list[Any]:
        return list(dtype.categories) if isinstance(dtype := self.dtypes[j], nw.Enum) else []

    def numbers(self, columns: np.ndarray | None = None) -> Any:
        frame, dtypes = self.data, self.dtypes
        if columns is not None:
            frame, dtypes = frame[:, columns.tolist()], [dtypes[j] for j in columns]
        types = set(map(type, dtypes))
        if frame.implementation.is_pyarrow() and types != {nw.Float32}:
            # pyarrow refuses to round an integer to a float, and NumPy does not.
            arrays = [column.to_numpy() for column in frame.to_native().columns]
            return np.array(arrays, dtype=np.float64).T
        # Libraries convert booleans to objects, and may meet integers and float32 in float32.
        if nw.Boolean in types or (nw.Float64 not in types and types != {nw.Float32}):
            frame = frame.select(nw.all().cast(nw.Float64))
        return as_floats(frame.to_numpy())

    def source(self, j: int) -> Any:
        return self.data.get_column(self._unique_names[j])

    def cells(self) -> list[Any]:
        is_time = [type(dtype) in _TIMES for dtype in self.dtypes]
        if not any(is_time):
            return list(self.data.iter_rows())
        # Python has no object for a far date, so these cells only say that there is more to read.
        columns = [
            [...] * self.n_rows if skip else self.source(j).to_list()
            for j, skip in enumerate(is_time)
        ]
        return list(zip(*columns, strict=True))


_TIMES = {nw.Date, nw.Datetime, nw.Duration}
_NUMPY_NUMBERS = {
    *(nw.Float32, nw.Float64, nw.Boolean),
    *(nw.Int8, nw.Int16, nw.Int32, nw.Int64),
    *(nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64),
}


class PandasTable(Table):
    """A pandas frame, whose object columns and non-text categories narwhals does not describe."""

    is_frame = True

    def __init__(self, frame: Any) -> None:
        super().__init__(frame)
        self.names = column_names(frame)

    @cached_property
    def dtypes(self) -> list[Any]:
        """The dtype of each column."""
        return list(self.data.dtypes.tolist())

    @cached_property
    def is_numeric(self) -> np.ndarray:
        return np.array([dtype.kind in "biuf" for dtype in self.dtypes])

    def has_category_dtype(self) -> np.ndarray:
        names = {dtype: dtype.name for dtype in set(self.dtypes) if dtype.kind == "O"}
        if not names:
            return super().has_category_dtype()
        prefixes = ("category", "dictionary")
        return np.array([names.get(dtype, "").startswith(prefixes) for dtype in self.dtypes])

    def order(self, j: int) -> list[Any]:
        return list(dtype.categories) if getattr(dtype := self.dtypes[j], "ordered", False) else []

    def numbers(self, columns: np.ndarray | None = None) -> Any:
        frame = self.data if columns is None else self.data.iloc[:, columns]
        dtypes = set(self.dtypes)
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return frame.to_numpy(np.float32 if dtypes == {FLOATS[1]} else np.float64)
        return frame.to_numpy(np.float64, na_value=np.nan)

    def only_numbers(self) -> Any:
        if self.n_rows <= FEW_ROWS:
            # Cheaper than asking for the dtypes. Only floats can be trusted: pandas casts the gap
            # of a categorical or sparse column to an integer or to True.
            with suppress(*_ARROW_FAILURES), np.errstate(invalid="ignore"):
                if (array := self.data.to_numpy()).dtype.kind == "f":
                    return as_floats(array)
        return super().only_numbers()

    def source(self, j: int) -> Any:
        return self.data.iloc[:, j]

    def cells(self) -> list[Any]:
        try:
            return list(self.data.to_numpy(object).tolist())
        except _ARROW_FAILURES:
            return [[...] * self.n_columns] * self.n_rows  # Each column is then read whole.


def _is_sparse_around_zero(dtype: Any) -> bool:
    return dtype.kind in "biuf" and (getattr(dtype, "fill_value", None) == 0) is True


def open_table(X: Any, keys: Any = None) -> Table:
    """Wrap the input, after checking that it has rows and columns. Records are read by `keys`."""
    if is_records(X):
        table = Table(record_cells(X, keys))
        table.names = list(keys)
        return table
    if sparse.issparse(X):
        return SparseTable(X)
    if not is_frame(X):
        if is_polars_lazyframe(X):
            raise TypeError("X is a lazy frame, whose rows are not known yet. Pass X.collect().")
        return Table(as_array(X))
    if not is_pandas_dataframe(X):
        return NarwhalsTable(X)
    table = PandasTable(X)
    if table.n_rows > FEW_ROWS and all(map(_is_sparse_around_zero, table.dtypes)):
        if len({dtype.kind == "b" for dtype in table.dtypes}) > 1:  # They would meet as objects.
            X = X.astype(get_pandas().SparseDtype(np.float64, 0))
        table_of_sparse = SparseTable(X.sparse.to_coo())
        table_of_sparse.names = table.names
        return table_of_sparse
    return table
