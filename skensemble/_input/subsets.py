"""Lets a member that is fitted on some of the rows read its columns as all the rows would be read.

::

    with rows_of(X):
        member.fit(take(X, rows), y[rows])

A fold without the one "4+" would otherwise take "1", "2" and "3" for numbers. The whole table is
kept in a context variable, so that it reaches our estimators inside pipelines and other wrappers,
while all other estimators get the data as the user gave it.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skensemble._input.columns import CellTypeError, Column, ColumnError
from skensemble._input.tables import Table, open_table
from skensemble._input.text import spell

_DIGIT = re.compile(r"\d")
# The outermost ensemble's table comes first.
WHOLE_TABLES: ContextVar[tuple[Any, ...]] = ContextVar("whole_tables", default=())


@contextmanager
def rows_of(*tables: Any) -> Iterator[None]:
    """Within the block, training data is taken to be some of the rows of these tables."""
    token = WHOLE_TABLES.set((*WHOLE_TABLES.get(), *filter(may_hold_text, tables)))
    try:
        yield
    finally:
        WHOLE_TABLES.reset(token)


def call_with_rows_of(tables: tuple[Any, ...], function: Callable[..., Any], *args: Any) -> Any:
    """Call a function in a worker, which does not inherit the context."""
    with rows_of(*tables):
        return function(*args)


def may_hold_text(X: Any) -> bool:
    """Whether X is anything but an array of numbers, which leaves nothing to decide."""
    return not (isinstance(X, np.ndarray) or sparse.issparse(X)) or X.dtype.kind in "OUST"


def open_part(X: Any) -> Table:
    """Wrap training input. Rows from a list with text keep their cells, even if all are numbers."""
    table = open_table(X)
    if isinstance(X, list) and table.is_matrix and WHOLE_TABLES.get():
        return Table(np.array(X, dtype=object))
    return table


class Origins:
    """Finds the columns from which those of a member's table were taken."""

    def __init__(self, part: Table) -> None:
        self._part = part
        self._columns: dict[tuple[int, int], Column | None] = {}

    @cached_property
    def _wholes(self) -> list[Table]:
        tables = filter(None, map(_open, WHOLE_TABLES.get()))
        return [table for table in tables if not table.is_numeric.all()]

    def texts(self, j: int, column: Column) -> np.ndarray | None:
        """All texts of the column that column j is a part of, if there is one."""
        values = column.present()
        if not self._wholes or not len(values):
            return None
        if column.kind == "text" and not any(map(_DIGIT.search, values)):
            return None  # Words are levels in any company.
        for at, whole in enumerate(self._wholes):
            same = self._same_place(whole, j)
            # A pipeline may have moved or renamed the column, which its texts then identify.
            others = np.flatnonzero(~whole.is_numeric).tolist() if column.kind == "text" else []
            for k in same + others:
                origin = self._column(at, k)
                if origin is not None and set(origin.values).issuperset(map(spell, values)):
                    return origin.values
        return None

    def _same_place(self, whole: Table, j: int) -> list[int]:
        names = self._part.names
        if names is None or whole.names is None:
            return [j] if whole.n_columns == self._part.n_columns else []
        # A column transformer puts the name of its step in front.
        own = (names[j], names[j].partition("__")[2])
        return [k for k, name in enumerate(whole.names) if name in own]

    def _column(self, at: int, k: int) -> Column | None:
        """Column k of a whole table, if it is text."""
        if (at, k) not in self._columns:
            whole = self._wholes[at]
            try:
                column = None if whole.is_numeric[k] else whole.column(k)
            except (ColumnError, CellTypeError):
                column = None  # It is meant for some other member.
            self._columns[at, k] = column if column and column.kind == "text" else None
        return self._columns[at, k]


def _open(X: Any) -> Table | None:
    try:
        return open_table(X)
    except (TypeError, ValueError):
        return None  # A pipeline may start from documents, for instance.
