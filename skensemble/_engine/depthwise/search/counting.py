"""The counted route: add each row's words into the *cell* of its code. No sort is needed."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, owners, starts_of
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.run_table import Runs
from skensemble._engine.depthwise.search.runs import search_runs
from skensemble._engine.encoding.columns import RankedColumns


def search_counted(block: Block, codes: Array) -> Iterator[Finalists]:
    nodes, scorer, cells = block.nodes, block.scorer, Tally(block)
    cell = nodes.spread(cells.first.reshape(len(codes), -1))
    cell += codes
    sums = cells.zeros()
    if (only_word := scorer.only_word()) is None:
        for word_sums, words in zip(sums, scorer.row_words(), strict=True):
            _add(word_sums, cell, words)
    else:
        cell += only_word[0] * cells.n_cells
        _add(sums.ravel(), cell, only_word[1])
    return cells.search(sums, codes.dtype)


class Tally:
    """One cell for each code of each pair of a block."""

    def __init__(self, block: Block) -> None:
        encoded = block.context.encoded
        assert isinstance(encoded, RankedColumns)
        self._block, self.widths = block, block.by_pair(gather(encoded.n_codes, block.columns))
        self.first = starts_of(self.widths)
        self.n_cells = int(self.first[-1] + self.widths[-1])

    def zeros(self) -> Array:
        return np.zeros((len(self._block.scorer.totals), self.n_cells), np.int64)

    def search(self, sums: Array, code_type: np.dtype[Any]) -> Iterator[Finalists]:
        filled = flatnonzero((np.bitwise_or.reduce(sums) if len(sums) > 1 else sums[0]) != 0)
        pair = gather(owners(self.widths), filled)
        codes = (filled - gather(self.first, pair)).astype(code_type)
        return search_runs(self._block, Runs.of(pair, codes, gather(sums, filled, 1)))


def _add(sums: Array, cell: Array, words: Array) -> None:
    # `add.at` has its fast loop for flat arguments only.
    if cell.shape[1] < 16 * len(cell):
        np.add.at(sums, cell.ravel(), np.tile(words, len(cell)))
    else:
        for slot in cell:
            np.add.at(sums, slot, words)
