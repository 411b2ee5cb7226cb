"""Deciding the kind of a column at fit, and converting later columns to it."""

from typing import Any

import numpy as np

from skensemble._common import levels as level_sets
from skensemble._common.columns import Column, ColumnError
from skensemble._common.tables import Table
from skensemble._common.text import find_disguise, parse, recognize, spells_nan

FINITE_ONLY = "must not hold infinity or a value too large for float64. Use NaN for missing."
_PLURAL = {"number": "numbers", "date": "dates", "duration": "durations"}
_CONVERTER = {"number": "pandas.to_numeric", "date": "pandas.to_datetime"}


def declared_categorical(categorical_features: Any, table: Table) -> np.ndarray:
    """The mask of the columns that the user made categorical, by parameter or by dtype."""
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":
        return table.has_category_dtype()
    mask = np.zeros(table.n_columns, dtype=bool)
    chosen = np.asarray([] if categorical_features is None else categorical_features)
    if not chosen.size:
        return mask
    types = sorted({type(item).__name__ for item in chosen.ravel().tolist()})
    if chosen.ndim != 1 or types not in (["bool"], ["int"], ["str"]):
        found = ", ".join(types) if chosen.dtype == object else chosen.dtype.name
        raise ValueError(
            "categorical_features must be an array-like of bool, int or str, got: "
            f"{found if chosen.ndim == 1 else repr(categorical_features)}."
        )
    if types == ["str"]:
        return _mask_of_names(chosen.tolist(), table.names)
    if types == ["bool"]:
        if chosen.shape != mask.shape:
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), got: "
                f"{chosen.shape}"
            )
        return chosen.astype(bool)
    if chosen.min() < 0 or chosen.max() >= table.n_columns:
        raise ValueError(
            "categorical_features set as integer indices must be in [0, n_features - 1], and X "
            f"has {table.n_columns} features."
        )
    mask[chosen.astype(np.intp)] = True
    return mask


def _mask_of_names(chosen: list[str], names: list[str] | None) -> np.ndarray:
    if names is None:
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    if unknown := set(chosen).difference(names):
        raise ValueError(
            f"categorical_features has an item value '{min(unknown)}' which is not a valid "
            f"feature name of the training data. Observed feature names: {names}"
        )
    return np.isin(names, chosen)


def infer(column: Column, declared: bool, text_is_levels: bool) -> tuple[Column, np.ndarray | None]:
    """A training column in its final kind, and its levels if it is categorical."""
    if column.kind == "text" and not declared:
        kind, values = recognize(column.values)
        column = Column(kind, values, column.slots)
    if not len(column.present()):
        return column._replace(kind="empty"), np.empty(0) if declared else None
    if column.kind == "text" and not declared:
        _check_levels_are_meant(column.values, text_is_levels)
    return column, level_sets.collect(column) if declared or column.kind == "text" else None


def _check_levels_are_meant(texts: np.ndarray, text_is_levels: bool) -> None:
    if disguise := find_disguise(texts):
        kind, example = disguise
        raise ColumnError(
            f"is text that looks like {_PLURAL[kind]}, but {example!r} cannot be read as one "
            f"without guessing. Either convert the column (with {_CONVERTER[kind]}, say), or, if "
            "its values are levels, give it a categorical dtype or list it in categorical_features."
        )
    if not text_is_levels:
        example = texts[np.isnan(parse(texts, "number")).argmax()]
        raise ColumnError(
            f"is not in categorical_features, and could not convert string to float: {example!r}. "
            'List it there, or use categorical_features="from_dtype".'
        )


def check_convertible(column: Column, kind: str) -> None:
    """Refuse numbers for dates and the like: their unit would be a guess."""
    if kind != column.kind and {kind, column.kind} <= _PLURAL.keys() and len(column.present()):
        raise ColumnError(f"held {_PLURAL[kind]} at fit, but now holds {_PLURAL[column.kind]}.")


def convert(column: Column, kind: str, levels: np.ndarray | None, allow_inf: bool) -> np.ndarray:
    """The column as the engine takes it: numbers, seconds or level codes, with NaN for missing."""
    values = column.values
    check_convertible(column, kind)
    if kind == "empty" or not len(column.present()):
        return column.spread(np.full(len(values), np.nan))
    if levels is not None:
        if values.dtype.kind == "f" and not allow_inf and np.isinf(values).any():
            raise ColumnError(FINITE_ONLY)
        return column.spread(level_sets.match(levels, kind, column))
    if column.kind == "text":
        values = parse(values, kind)
        unread = column.values[np.isnan(values)]
        if len(unread := unread[~spells_nan(unread)]):
            form = (
                "could not convert string to float" if kind == "number" else "this is not ISO 8601"
            )
            raise ColumnError(f"must hold {_PLURAL[kind]}, but {form}: {unread[0]!r}.")
    return column.spread(values)
