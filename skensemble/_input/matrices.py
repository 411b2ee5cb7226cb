"""Put converted columns together into a matrix, and name the column in any error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skensemble._input.columns import CellTypeError, ColumnError
from skensemble._input.kinds import (
    FINITE_ONLY,
)
from skensemble._input.tables import SparseTable, Table


def assemble(
    table: Table,
    plain: np.ndarray,
    converted: Callable[[int], np.ndarray],
    names: np.ndarray | None,
) -> Any:
    """A new matrix with the `plain` columns as they are, and the others converted one by one."""
    others = np.flatnonzero(~plain).tolist()
    if isinstance(table, SparseTable):
        return table.with_columns({j: naming_column(converted, j, names) for j in others})
    if table.is_matrix:
        matrix = table.numbers()
        matrix = matrix.copy(order="K") if matrix is table.data else matrix
    else:
        matrix = np.empty((table.n_rows, table.n_columns), order="F")
        if plain.any():
            matrix[:, plain] = table.numbers(np.flatnonzero(plain))
    for j in others:
        matrix[:, j] = naming_column(converted, j, names)
    return matrix


def naming_column(
    converted: Callable[[int], np.ndarray], j: int, names: np.ndarray | None
) -> np.ndarray:
    try:
        return converted(j)
    except (ColumnError, CellTypeError) as error:
        error_type = ValueError if isinstance(error, ValueError) else TypeError
        raise error_type(f"{title(j, names)} {error}") from None


def title(j: int, names: np.ndarray | None) -> str:
    return f"Column {j if names is None else repr(names[j])} of X"


def stored(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.data[: matrix.nnz]


def columns_with(flags: np.ndarray, matrix: Any) -> np.ndarray:
    """Which columns hold a flagged one of the stored values."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(flags.any(axis=0))
    return np.bincount(matrix.tocoo().col[flags], minlength=matrix.shape[1]) > 0


def check_finite(matrix: Any, names: np.ndarray | None) -> Any:
    infinite = np.isinf(stored(matrix))
    if np.count_nonzero(infinite):
        j = int(columns_with(infinite, matrix).argmax())
        raise ValueError(f"Input X contains infinity. {title(j, names)} {FINITE_ONLY}")
    return matrix
