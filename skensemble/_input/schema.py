"""What each column was at fit, and how later tables are converted to the engine's matrix.

In the matrix NaN is missing, dates and durations are seconds, and a categorical column holds level
codes.
"""

import math
import warnings
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from skensemble._input import levels as level_sets
from skensemble._input import unseen
from skensemble._input.columns import Column, ColumnError
from skensemble._input.float32 import Fragile
from skensemble._input.frames import check_names, check_width, set_or_remove, unique_names
from skensemble._input.kinds import (
    convert,
    decode,
)
from skensemble._input.matrices import (
    assemble,
    check_finite,
    naming_column,
    title,
)
from skensemble._input.notations import Notation, is_percentage
from skensemble._input.orders import ranked
from skensemble._input.tables import FEW_ROWS, FLOATS, SparseTable, Table, open_table
from skensemble._input.times import from_seconds

_PLAIN_NUMBERS = {float, int, bool}
_LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True, eq=False)
class Schema:
    """What each column was at fit.

    `kinds[j]` is "number", "date", "duration", "text" or "empty" (all missing at fit, so never
    split on). `levels[j]` holds the value of each code of a categorical column, and is None for
    any other. Text is always categorical; the other kinds are when the user says so.
    `has_missing[j]` tells whether the training column had a gap, and `collides[j]` whether
    float32 would blur its values (None if no column's). `notations[j]` tells how its text was
    written, if it held prices, intervals or dates that are not ISO 8601 (None if no column did).

    The following are unset without categorical columns, and in converted models and those of
    version 0.2, which read a value that is no level as missing. `counts[j]` is as in `unseen`, out
    of `n_rows` rows.
    `codes_unseen[j]` tells whether such a value gets the code after the last level, and not NaN.
    `refuses_numbers[j]` is true of text levels of which none spelt a number.
    """

    names: np.ndarray | None
    kinds: tuple[str, ...]
    levels: tuple[np.ndarray | None, ...]
    has_missing: np.ndarray
    collides: np.ndarray | None = None
    counts: tuple[np.ndarray | None, ...] | None = None
    codes_unseen: np.ndarray | None = None
    refuses_numbers: np.ndarray | None = None
    n_rows: int = 0
    notations: tuple[Notation | None, ...] | None = None
    fragile: Fragile = None  # the frequent values that float32 could move across a threshold
    # The levels of each ordered column that is read as their ranks, if there is such a column.
    orders: tuple[np.ndarray | None, ...] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves the cached properties out.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return len(self.kinds)

    @cached_property
    def n_levels(self) -> np.ndarray:
        """Zero for a numeric column, else the number of its codes at fit and at least one."""
        sizes = [0 if levels is None else max(len(levels), 1) for levels in self.levels]
        for j, counts in self.counted.items():
            sizes[j] = len(counts) if counts[-1] else sizes[j]
        return np.array(sizes, dtype=np.intp)

    @cached_property
    def counted(self) -> dict[int, np.ndarray]:
        """The counts of the columns that have them."""
        return {j: counts for j, counts in enumerate(self.counts or ()) if counts is not None}

    @cached_property
    def rare_levels(self) -> dict[int, np.ndarray]:
        """The masks of the levels that unseen values follow, for the columns that have such."""
        masks = {j: unseen.rare_levels(counts) for j, counts in self.counted.items()}
        return {j: is_rare for j, is_rare in masks.items() if is_rare is not None}

    @cached_property
    def unpooled_columns(self) -> list[int]:
        """The categorical columns in which no training row had the code of unseen values."""
        return [j for j, counts in self.counted.items() if not counts[-1]]

    def unseen_code(self, feature: int) -> int:
        """The code after the last level of a categorical column."""
        return len(np.asarray(self.levels[feature]))

    def level_values(self, feature: int, codes: np.ndarray) -> tuple[Any, ...]:
        """The levels that sorted codes stand for. Those after the last are `UNSEEN` together."""
        levels = np.asarray(self.levels[feature])
        known = tuple(levels[codes[codes < len(levels)]])
        return known if len(known) == len(codes) else (*known, unseen.UNSEEN)

    @cached_property
    def is_categorical(self) -> np.ndarray | None:
        """The mask of the categorical columns, or None if there are none."""
        return self.n_levels > 0 if self.n_levels.any() else None

    @cached_property
    def takes_numbers(self) -> np.ndarray:
        """The columns in which a number stands for itself."""
        takes = np.array([kind in ("number", "empty") for kind in self.kinds])
        takes[[j for j, notation in self.written.items() if is_percentage(notation)]] = False
        takes[list(self.ordered)] = False
        return takes & (self.n_levels == 0)

    @cached_property
    def ordered(self) -> dict[int, np.ndarray]:
        """The levels, lowest first, of the columns that are read as ranks."""
        return {j: order for j, order in enumerate(self.orders or ()) if order is not None}

    @cached_property
    def written(self) -> dict[int, Notation]:
        return {j: each for j, each in enumerate(self.notations or ()) if each is not None}

    @cached_property
    def _is_plain(self) -> bool:
        return bool(self.takes_numbers.all())

    @cached_property
    def _code_tables(self) -> dict[int, dict[Any, int]]:
        """The code of each level, for the columns whose cells can be looked up as they are."""
        return {
            j: level_sets.code_table(levels)
            for j, levels in enumerate(self.levels)
            if levels is not None and self.kinds[j] in ("text", "number")
        }

    @cached_property
    def _caseless_tables(self) -> dict[int, dict[str, float]]:
        return {}

    def _caseless_codes(self, j: int) -> dict[str, float]:
        if j not in self._caseless_tables:
            self._caseless_tables[j] = unseen.caseless_table(np.asarray(self.levels[j]))
        return self._caseless_tables[j]

    def publish(self, estimator: Any) -> None:
        """Set the fitted attributes that describe the input."""
        estimator.schema_ = self
        estimator.n_features_in_ = len(self.kinds)
        estimator.is_categorical_ = self.is_categorical
        set_or_remove(estimator, "feature_names_in_", self.names)

    def select(self, features: Any) -> "Schema":
        """The schema of some columns, given by position; repeats are named as by `frames.take`."""
        positions = np.asarray(features, dtype=np.intp).tolist()
        names = self.names
        if names is not None:
            names = np.array(unique_names(names[positions].tolist()), dtype=object)
        return Schema(
            names,
            tuple(map(self.kinds.__getitem__, positions)),
            tuple(map(self.levels.__getitem__, positions)),
            self.has_missing[positions],
            None if self.collides is None else self.collides[positions],
            None if self.counts is None else tuple(map(self.counts.__getitem__, positions)),
            None if self.codes_unseen is None else self.codes_unseen[positions],
            None if self.refuses_numbers is None else self.refuses_numbers[positions],
            self.n_rows,
            None if self.notations is None else tuple(map(self.notations.__getitem__, positions)),
            None if self.fragile is None else tuple(map(self.fragile.__getitem__, positions)),
            None if self.orders is None else tuple(map(self.orders.__getitem__, positions)),
        )

    def coded(self) -> "Schema":
        """The schema of the matrices that `read` returns: no names, and codes for levels."""
        if self.names is None and self._is_plain:
            return self
        codes = tuple(None if lv is None else np.arange(len(lv)) for lv in self.levels)
        return Schema(
            None,
            ("number",) * self.n_features,
            codes,
            self.has_missing,
            self.collides,
            fragile=self.fragile,
        )

    def describe(self, feature: int, threshold: float) -> Any:
        """A threshold in the column's own terms: a level, a time (UTC), a duration or itself."""
        if feature in self.ordered:
            return self.ordered[feature][int(threshold)]
        kind = self.kinds[feature]
        if kind in ("date", "duration") and abs(threshold) < 2**63 / 1e6:
            moment = from_seconds(threshold, kind)[()]
            # Python has no datetime outside the years 1 to 9999.
            return moment if isinstance(moment.item(), int) else moment.item()
        return threshold

    def read(self, estimator: Any, X: Any, *, allow_inf: bool = False) -> Any:
        """Convert later input to the kinds and codes of the fit."""
        is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.dtype in FLOATS and X.size
        if is_matrix and self._is_plain:
            check_names(estimator, self.names, None)
            check_width(estimator, len(self.kinds), X.shape[1])
            matrix = X
        else:
            table = open_table(X, self.names)
            check_names(estimator, self.names, table.names)
            check_width(estimator, len(self.kinds), table.n_columns)
            matrix = self._convert(table, allow_inf)
        return matrix if allow_inf else check_finite(matrix, self.names)

    def _convert(self, table: Table, allow_inf: bool) -> Any:
        def converted(j: int) -> np.ndarray:
            column = ranked(table.column(j), self.ordered.get(j))
            column = decode(column, self.kinds[j], self.levels[j], self.written.get(j))
            values = convert(column, self.kinds[j], self.levels[j], allow_inf)
            if j in self.counted:
                self._place_unseen(j, column, values, table.n_rows)
            return values

        if self._is_plain and (matrix := table.only_numbers()) is not None:
            return matrix
        if table.n_rows <= FEW_ROWS and not isinstance(table, SparseTable):
            matrix, pending = self._convert_cells(table)
            for j in pending:
                matrix[:, j] = naming_column(converted, j, self.names)
            return matrix
        return assemble(table, self.takes_numbers & table.is_numeric, converted, self.names)

    def _place_unseen(self, j: int, column: Column, codes: np.ndarray, n_rows: int) -> None:
        """Fill in the codes of the values that matched no level, or object to them."""
        rows = unseen.find_unseen(codes, self.kinds[j], column, partial(self._caseless_codes, j))
        if not len(rows):
            return
        if column.kind == "number" and self.refuses_numbers is not None and self.refuses_numbers[j]:
            raise ColumnError(
                f"held text at fit, but now holds numbers, such as {column.present()[0]}. Pass the "
                "levels themselves, not codes for them."
            )
        codes[rows] = self.unseen_code(j)
        found = unseen.count_codes(codes, self.unseen_code(j), n_rows)
        codes[rows] = self.code_for_unseen(j)
        if unseen.is_suspicious(found[-1], found.sum(), self.counted[j]):
            warnings.warn(
                f"{title(j, self.names)} has {found[-1]} of {found.sum()} values that were not "
                "seen at fit. Check that it is spelt and coded as it was then.",
                stacklevel=2,
            )

    def code_for_unseen(self, j: int) -> float:
        """What a value of a categorical column is read as if it is no level."""
        has_code = self.codes_unseen is not None and self.codes_unseen[j]
        return self.unseen_code(j) if has_code else np.nan

    def _text_code(self, j: int, text: str) -> float:
        code = level_sets.text_code(self._code_tables[j], text)
        if math.isnan(code) and j in self.counted and (form := unseen.caseless(text)):
            code = self._caseless_codes(j).get(form, np.nan)
            return self.code_for_unseen(j) if math.isnan(code) else code
        return code

    def _convert_cells(self, table: Table) -> tuple[np.ndarray, set[int]]:
        """Convert plain numbers and levels; also return the columns that hold more."""
        takes_numbers, code_tables = self.takes_numbers.tolist(), self._code_tables
        rows, pending = [], set()
        for cells in table.cells():
            row = [np.nan] * len(cells)
            for j, cell in enumerate(cells):
                cell_type = type(cell)
                if cell is None or (cell_type is float and math.isnan(cell)):
                    continue
                if takes_numbers[j] and cell_type in _PLAIN_NUMBERS and abs(cell) <= _LARGEST:
                    row[j] = cell
                elif cell_type is str and self.kinds[j] == "text" and j not in self.written:
                    row[j] = self._text_code(j, cell)
                elif cell_type in _PLAIN_NUMBERS and cell in code_tables.get(j, ()):
                    row[j] = code_tables[j][cell]
                else:
                    pending.add(j)
            rows.append(row)
        return np.array(rows, dtype=np.float64), pending
