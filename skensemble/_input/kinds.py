"""Deciding the kind of a column at fit, and converting later columns to it."""

from typing import Any

import numpy as np

from skensemble._input import levels as level_sets
from skensemble._input.columns import Column, ColumnError, object_array
from skensemble._input.notations import (
    INTERVALS,
    Notation,
    Reading,
    are_intervals,
    interpret,
    is_percentage,
    read_in,
    respell_intervals,
)
from skensemble._input.tables import Table
from skensemble._input.text import parse, spell, spells_nan

FINITE_ONLY = "must not hold infinity or a value too large for float64. Use NaN for missing."
_PLURAL = {"number": "numbers", "date": "dates", "duration": "durations"}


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


def infer(
    column: Column, declared: bool, text_is_levels: bool, all_texts: np.ndarray | None = None
) -> tuple[Column, np.ndarray | None]:
    """A training column in its final kind, and its levels if it is categorical.

    If it holds some of the rows of a text column, that column's `all_texts` decide.
    """
    if not declared and all_texts is not None:
        column = _like(interpret(all_texts), column)
    elif not declared and column.kind == "text":
        kind, values, notation = interpret(column.values)
        column = Column(kind, values, column.indices, notation)
    if not len(column.present()):
        return Column("empty", column.values, column.indices), np.empty(0) if declared else None
    if column.kind == "text" and not declared and not text_is_levels:
        texts = column.values if all_texts is None else all_texts
        example = texts[np.isnan(parse(texts, "number")).argmax()]
        raise ColumnError(
            f"is not in categorical_features, and could not convert string to float: {example!r}. "
            'List it there, or use categorical_features="from_dtype".'
        )
    if column.kind == "text" and are_intervals(column.values):
        column = column._replace(values=respell_intervals(column.values, None), notation=INTERVALS)
    return column, level_sets.collect(column) if declared or column.kind == "text" else None


def _like(whole: Reading, part: Column) -> Column:
    """A part of a column, in the kind and notation of the whole."""
    if part.kind != "text":
        values, indices = np.unique(part.values, return_inverse=True)
        is_present = ~np.isnan(values)  # NaN is sorted last.
        indices = np.where(is_present[indices], indices, -1)
        indices = indices if part.indices is None else np.append(indices, -1)[part.indices]
        part = Column("text", object_array(map(spell, values[is_present])), indices)
    if whole.kind == "text":
        return part
    if whole.notation is None:
        return Column(whole.kind, parse(part.values, whole.kind), part.indices)
    return decode(part, whole.kind, None, whole.notation)


def decode(
    column: Column, kind: str, levels: np.ndarray | None, notation: Notation | None
) -> Column:
    """Read later text in the notation that the column had at fit."""
    if notation is None or not len(column.present()):
        return column
    if column.kind == "number" and is_percentage(notation):
        raise ColumnError(
            "held text such as '12%' at fit, but now holds numbers, which could be percentages "
            "or shares. Pass the column as text."
        )
    if column.kind != "text":
        return column
    if notation == INTERVALS:
        return column._replace(values=respell_intervals(column.values, levels))
    values = read_in(notation, column.values, kind)
    unread = column.values[np.isnan(values)]
    if len(unread := unread[~spells_nan(unread)]):
        form = ", ".join(filter(None, notation))
        raise ColumnError(
            f"held {_PLURAL[kind]} at fit{form and f' ({form})'}, but {unread[0]!r} cannot be read "
            "as one without guessing. Correct the value, or convert the column."
        )
    return Column(kind, values, column.indices, notation)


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
