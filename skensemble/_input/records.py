"""Records: rows as a list of dicts, the form in which a web service receives them."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, get_polars

from skensemble._input.columns import object_array

_LONE_RECORD = (
    "X is a dict. Pass a list with one dict for each row, as [record], or make a dict of columns "
    "into a data frame."
)


def is_records(X: Any) -> bool:
    """Whether X is a list of dicts. A lone dict is refused."""
    if isinstance(X, Mapping) and not hasattr(X, "shape"):  # A DOK matrix is a dict too.
        raise TypeError(_LONE_RECORD)
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def record_cells(records: Any, names: Any) -> np.ndarray:
    """Return the (rows, columns) objects under the given keys. Other keys are ignored."""
    if names is None:
        raise ValueError(
            "X is a list of dicts, which only a model that was fitted on a data frame can match "
            "to its columns. Fit on a data frame, such as pandas.DataFrame(records)."
        )
    rows, keys = [], list(names)
    if len(set(keys)) < len(keys):
        raise ValueError(
            f"The model has several columns named {max(keys, key=keys.count)!r}, which a dict "
            "cannot tell apart. Pass a data frame."
        )
    for position, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"Record {position} of X is a {type(record).__name__}, not a dict.")
        if absent := [key for key in keys if key not in record]:
            raise ValueError(
                f"Record {position} of X has no key {', '.join(map(repr, absent))}. Give None for "
                "a value that is missing."
            )
        rows.append([record[key] for key in keys])
    return object_array(chain.from_iterable(rows)).reshape(len(rows), -1)


def records_as_frame(estimator: Any, X: Any) -> Any:
    """Turn records into a frame, for members that were fitted on one. Other input is kept."""
    names, library = vars(estimator).get("feature_names_in_"), get_pandas() or get_polars()
    if names is None or library is None or not is_records(X):
        return X
    columns = dict(zip(names, record_cells(X, names).T.tolist(), strict=True))
    if library is get_pandas():
        return library.DataFrame(columns)
    return library.DataFrame(
        [library.Series(name, cells, _polars_dtype(cells)) for name, cells in columns.items()]
    )


def _polars_dtype(cells: list[Any]) -> Any:
    """Polars takes the first cell's type for all, and JSON writes 2.0 as 2 beside 2.5."""
    types = set(map(type, cells)) - {type(None)}
    if len(types) < 2:
        return None
    return get_polars().Float64 if types == {int, float} else get_polars().Object
