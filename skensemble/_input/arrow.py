"""Arrow columns in the plain layouts, for which pyarrow has all its compute functions."""

from typing import Any

from narwhals.dependencies import get_pandas, get_pyarrow


def is_arrow_table(X: Any) -> bool:
    """Whether X is a pyarrow table, or a record batch, in which files are read piece by piece."""
    pa = get_pyarrow()
    return pa is not None and isinstance(X, pa.Table | pa.RecordBatch)


def plain_column(column: Any) -> Any:
    """The same values without views or runs, and with dates that NumPy can take."""
    pa, layout = get_pyarrow(), column.type
    if pa.types.is_run_end_encoded(layout):
        from pyarrow.compute import run_end_decode

        column = run_end_decode(column)
    if pa.types.is_dictionary(layout) and (values := _plain_type(layout.value_type)):
        chunks = [
            pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary.cast(values))
            for chunk in column.chunks
        ]
        return pa.chunked_array(chunks, pa.dictionary(layout.index_type, values))
    plain = _plain_type(column.type)
    return column if plain is None else column.cast(plain)


def plain_table(table: Any, names: list[str]) -> Any:
    """The table with plain columns under the given names."""
    pa = get_pyarrow()
    table = table if isinstance(table, pa.Table) else pa.Table.from_batches([table])
    if names == table.column_names and not any(map(_is_special, set(table.schema.types))):
        return table
    return pa.table(list(map(plain_column, table.columns)), names=names)


def plain_pandas(frame: Any) -> Any:
    """The pandas frame with plain Arrow columns."""
    for j, dtype in enumerate(frame.dtypes):
        if hasattr(dtype, "pyarrow_dtype") and _is_special(dtype.pyarrow_dtype):
            frame = frame.copy(deep=False)
            frame.isetitem(j, get_pandas().arrays.ArrowExtensionArray(column_of(frame.iloc[:, j])))
    return frame


def column_of(series: Any) -> Any:
    """The plain column behind a pandas series with an Arrow dtype."""
    return plain_column(series.array.__arrow_array__())


def _is_special(layout: Any) -> bool:
    types = get_pyarrow().types
    values = layout.value_type if types.is_dictionary(layout) else layout
    return types.is_run_end_encoded(layout) or _plain_type(values) is not None


def _plain_type(layout: Any) -> Any:
    plain = {"string_view": "large_string", "binary_view": "large_binary"}
    name = (plain | {"date64[ms]": "timestamp[ms]"}).get(str(layout))
    return name and get_pyarrow().type_for_alias(name)
