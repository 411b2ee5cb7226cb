"""The counted route: add each row's words into the *cell* of its code. No sort is needed."""

import numpy as np

from skensemble._engine.columns import RankedColumns
from skensemble._engine.search.block import Block
from skensemble._engine.search.runs import Runs, search_runs
from skensemble._engine.segments import Array, gather, owners, starts_of, where


def search_counted(block: Block, codes: Array) -> None:
    nodes, scorer, encoded = block.nodes, block.scorer, block.round.encoded
    assert isinstance(encoded, RankedColumns)
    widths = block.by_pair(gather(encoded.n_codes, block.columns))
    first = starts_of(widths)
    n_cells = int(first[-1] + widths[-1])
    cell = nodes.spread(first.reshape(len(codes), -1))
    cell += codes
    sums = np.zeros((len(scorer.table), n_cells), np.int64)
    if scorer.only_word is None:
        for word_sums, words in zip(sums, scorer.row_words(), strict=True):
            _add(word_sums, cell, words)
    else:
        cell += scorer.only_word * n_cells
        words = scorer.table.sum(axis=0)
        _add(sums.ravel(), cell, words if scorer.kinds is None else gather(words, scorer.kinds))
    filled = where((np.bitwise_or.reduce(sums) if len(sums) > 1 else sums[0]) != 0)
    pair = gather(owners(widths), filled)
    run_codes = (filled - gather(first, pair)).astype(codes.dtype)
    search_runs(block, Runs.of(pair, run_codes, gather(sums, filled, axis=1)))


def _add(sums: Array, cell: Array, words: Array) -> None:
    # `add.at` has its fast loop for flat arguments only.
    if cell.shape[1] < 16 * len(cell):
        np.add.at(sums, cell.ravel(), np.tile(words, len(cell)))
    else:
        for slot in cell:
            np.add.at(sums, slot, words)
