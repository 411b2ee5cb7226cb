"""Read a training table: fix the kind and levels of each column in a `Schema`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from skensemble._input import levels as level_sets
from skensemble._input import unseen
from skensemble._input.float32 import colliding_columns, fragile_values, join_fragile
from skensemble._input.frames import check_names, check_width
from skensemble._input.kinds import (
    check_convertible,
    convert,
    declared_categorical,
    decode,
    infer,
)
from skensemble._input.matrices import assemble, check_finite, columns_with, stored
from skensemble._input.orders import are_rising_numbers, constrained_orders, ranked
from skensemble._input.schema import Schema
from skensemble._input.subsets import Origins, open_part


def read_training(
    estimator: Any,
    X: Any,
    categorical_features: Any = "from_dtype",
    *,
    allow_inf: bool = False,
    extend: Schema | None = None,
    pool: bool = True,
) -> tuple[Schema, Any]:
    """Read training input into a schema and a matrix. Nothing is set on the estimator.

    For a warm start, `extend` is the schema of the earlier fit: kinds and codes stay as they
    were, and new levels get the next codes. Without `pool`, every value stays a level of its own.
    An ordered column under the estimator's `monotonic_cst` becomes numeric.
    """
    table = open_part(X)
    origins = Origins(table)
    notations = {} if extend is None else dict(extend.written)
    names = None if table.names is None else np.array(table.names, dtype=object)
    kinds = ["number"] * table.n_columns
    levels: list[np.ndarray | None] = [None] * table.n_columns
    counts: list[np.ndarray | None] = [None] * table.n_columns
    refuses_numbers = np.zeros(table.n_columns, dtype=bool)
    declared = declared_categorical(categorical_features, table)
    constraints = getattr(estimator, "monotonic_cst", None)
    orders = constrained_orders(constraints, table)
    declared[list(orders)] = False
    orders = {j: order for j, order in orders.items() if not are_rising_numbers(order)}
    plain = table.is_numeric & ~declared
    if extend is not None:
        check_names(estimator, extend.names, table.names)
        check_width(estimator, extend.n_features, table.n_columns)
        names, levels, orders = extend.names, list(extend.levels), extend.ordered
        declared = declared | (extend.n_levels > 0)
        plain &= extend.takes_numbers

    def converted(j: int) -> np.ndarray:
        column = ranked(table.column(j), orders.get(j))
        if extend is None or extend.kinds[j] == "empty":
            all_texts = None if declared[j] or j in orders else origins.texts(j, column)
            text_is_levels = isinstance(categorical_features, str)
            column, levels[j] = infer(column, declared[j], text_is_levels, all_texts)
            kinds[j] = column.kind
            if column.notation is not None:
                notations[j] = column.notation
        else:
            kinds[j] = extend.kinds[j]
            column = decode(column, kinds[j], levels[j], notations.get(j))
            if (old_levels := levels[j]) is not None:
                check_convertible(column, kinds[j])
                levels[j] = level_sets.extended(old_levels, kinds[j], column)
        values = convert(column, kinds[j], levels[j], allow_inf)
        if (found := levels[j]) is None or kinds[j] == "empty":
            return values
        refuses_numbers[j] = kinds[j] == "text" and unseen.lacks_numbers(found)
        counts[j] = rows = unseen.count_codes(values, len(found), table.n_rows)
        n_earlier = 0 if extend is None or extend.levels[j] is None else extend.unseen_code(j)
        is_kept = unseen.kept_levels(rows, pool_rule(estimator), n_earlier)
        if pool and not is_kept.all():
            # The pooled values are read as they will be later, when they are no levels.
            levels[j] = kept = found[is_kept]
            values = convert(column, kinds[j], kept, allow_inf)
            caseless_codes = partial(unseen.caseless_table, kept)
            values[unseen.find_unseen(values, kinds[j], column, caseless_codes)] = len(kept)
            counts[j] = unseen.count_codes(values, len(kept), table.n_rows)
        return values

    matrix = table.numbers() if plain.all() else assemble(table, plain, converted, names)
    has_missing = np.zeros(table.n_columns, dtype=bool)
    if not np.isfinite(stored(matrix)).all():
        if not allow_inf:
            check_finite(matrix, names)
        has_missing = columns_with(np.isnan(stored(matrix)), matrix)
    if isinstance(matrix, np.ndarray) and has_missing.any():
        for j in np.flatnonzero(plain & np.isnan(matrix[0])):
            if (extend is None or extend.kinds[j] == "empty") and np.isnan(matrix[:, j]).all():
                kinds[j] = "empty"
    collides, fragile = colliding_columns(matrix), fragile_values(matrix)
    if extend is not None:
        has_missing |= extend.has_missing
        collides = collides if extend.collides is None else collides | extend.collides
        fragile = join_fragile([fragile, extend.fragile])
    flags = has_missing, collides if collides.any() else None
    written = tuple(map(notations.get, range(table.n_columns))) if notations else None
    schema = Schema(names, tuple(kinds), tuple(levels), *flags, notations=written, fragile=fragile)
    if orders:
        schema = replace(schema, orders=tuple(map(orders.get, range(table.n_columns))))
    return with_counts(schema, estimator, counts, refuses_numbers, table.n_rows, extend), matrix


def pool_rule(estimator: Any) -> unseen.PoolRule:
    """When the estimator makes one level of the values that occur once."""
    rule: unseen.PoolRule = getattr(estimator, "_pools", unseen.pools_singles)
    return rule


def with_counts(
    schema: Schema,
    estimator: Any,
    counts: list[np.ndarray | None],
    refuses_numbers: np.ndarray,
    n_rows: int,
    earlier: Schema | None = None,
) -> Schema:
    """Complete a schema with what decides the fate of later values that are no levels."""
    if all(each is None for each in counts):
        return schema
    codes_unseen = np.zeros(schema.n_features, dtype=bool)
    for j, rows in enumerate(counts):
        if rows is not None:
            has_guide = rows[-1] > 0 or unseen.rare_levels(rows) is not None
            codes_unseen[j] = has_guide or isinstance(estimator, OutlierMixin)
    if earlier is not None and earlier.codes_unseen is not None:
        codes_unseen |= earlier.codes_unseen
        # The earlier pool may have held numbers, which its levels do not show.
        was_text = np.array(earlier.kinds) == "text"
        refuses_numbers = refuses_numbers & (~was_text | earlier.refuses_numbers)
    return replace(
        schema,
        counts=tuple(counts),
        codes_unseen=codes_unseen,
        refuses_numbers=refuses_numbers,
        n_rows=n_rows,
    )
