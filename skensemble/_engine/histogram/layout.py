"""How the cells of a node's histogram are arranged."""

from functools import lru_cache

import numpy as np

from skensemble._engine.core.segments import (
    Segments,
    SegmentSorter,
    flatnonzero,
    ranges,
    starts_of,
)
from skensemble._engine.encoding.binning import Cells


class Layout:
    """The cells of a node's histogram, arranged so that the sums of children add up.

    The first `n_cuts` hold the sums left of a numeric cut: for each numeric column, and again for
    those with missing values, with these moved to the front. The rest hold each level's own sums.
    """

    def __init__(self, cells: Cells) -> None:
        numeric = np.arange(cells.n_numeric)
        again = flatnonzero(cells.has_missing[numeric] & (cells.width[numeric] > 2))
        column = np.concatenate([numeric, again, np.arange(cells.n_numeric, len(cells.width))])
        width, n_numeric = cells.width[column], len(numeric) + len(again)
        self.n_cells, self.n_cuts = int(width.sum()), int(width[:n_numeric].sum())
        self.starts, self.level_widths = starts_of(width)[:n_numeric], width[n_numeric:]
        self.restarts = self.starts[1:]
        self.level_starts = starts_of(self.level_widths)
        self._sorters: dict[int, SegmentSorter] = {}
        self.column = column.repeat(width)
        self.widths, self.feature_of_column = width, cells.feature[column]
        self.feature = self.feature_of_column.repeat(width)
        self.missing_left = np.zeros(self.n_cells, bool)
        self.first_missing_left = int(width[numeric].sum())
        self.missing_left[self.first_missing_left : self.n_cuts] = True
        self.bin = ranges(np.zeros_like(width), width) - self.missing_left
        self.bin += (self.bin < 0) * width.repeat(width)
        # Missing alone on the left mirrors an earlier cut; those cells only start the sums.
        self.mirrors = self.starts[len(numeric) :]
        self.is_plain = len(column) == len(numeric)  # without levels or missing values
        self.source = cells.first[self.column] + self.bin if len(again) else None
        self.edge = cells.edge[cells.first[self.column] + self.bin]
        self.missing_bin = np.where(cells.has_missing, cells.width - 1, -1)

    def level_sorter(self, n_columns: int) -> SegmentSorter:
        """Return a sorter for the cells of the first few categorical columns."""
        if n_columns not in self._sorters:
            self._sorters[n_columns] = SegmentSorter(Segments(self.level_widths[:n_columns]))
        return self._sorters[n_columns]


@lru_cache(maxsize=256)
def tiled(widths: tuple[int, ...], n_nodes: int) -> Segments:
    """Return the segments of some columns' cells, for one node after another."""
    return Segments(np.array(widths * n_nodes))
