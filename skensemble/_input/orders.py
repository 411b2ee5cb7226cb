"""Ordered categorical columns under a monotonic constraint, which are read as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skensemble._input import levels as level_sets
from skensemble._input.columns import Column, ColumnError, object_array, read_column
from skensemble._input.tables import Table
from skensemble._input.times import from_seconds


def constrained_orders(constraints: Any, table: Table) -> dict[int, np.ndarray]:
    """The declared levels, lowest first, of each ordered column that has a constraint."""
    if constraints is None or not table.is_frame:
        return {}
    if isinstance(constraints, Mapping):
        constraints = [constraints.get(name, 0) for name in table.names or ()]
    orders = {}
    for j, sign in enumerate(np.ravel(constraints)[: table.n_columns]):
        if sign and len(declared := table.order(j)):
            kind, values = read_column(object_array(declared))[:2]
            orders[j] = from_seconds(values, kind) if kind in ("date", "duration") else values
    return orders


def are_rising_numbers(order: np.ndarray) -> bool:
    """Whether the levels can stand for themselves, and need no ranks."""
    return order.dtype.kind in "biuf" and bool((order[1:] > order[:-1]).all())


def ranked(column: Column, order: np.ndarray | None) -> Column:
    """The column with each value's place in the order, if it has one."""
    if order is None or not len(column.present()):
        return column
    kind = {"O": "text", "M": "date", "m": "duration"}.get(order.dtype.kind, "number")
    ranks = level_sets.match(order, kind, column)
    if len(unknown := column._replace(values=column.values[np.isnan(ranks)]).present()):
        raise ColumnError(
            f"has a monotonic constraint by the order of its levels, in which {unknown.item(0)!r} "
            "has no place. Declare all levels in the column's dtype at fit."
        )
    return Column("number", ranks, column.indices)
