"""The counted route: add each row's words into the *cell* of its code. No sort is needed."""

import numpy as np

from skensemble._engine.columns import RankedColumns
from skensemble._engine.search.block import Block
from skensemble._engine.search.cuts import CutList
from skensemble._engine.search.runs import Runs, search_runs, search_thresholds
from skensemble._engine.segments import Array, gather, owners, starts_of, where


def search_counted(block: Block, codes: Array) -> None:
    nodes, scorer, encoded = block.nodes, block.scorer, block.round.encoded
    assert isinstance(encoded, RankedColumns)
    widths = block.by_pair(gather(encoded.n_codes, block.columns))
    first = starts_of(widths)
    n_cells = int(first[-1] + widths[-1])
    cell = nodes.spread(first.reshape(len(codes), -1))
    cell += codes
    sums = np.zeros((len(scorer.totals), n_cells), np.int64)
    if (only_word := scorer.only_word()) is None:
        for word_sums, words in zip(sums, scorer.row_words(), strict=True):
            _add(word_sums, cell, words)
    else:
        cell += only_word[0] * n_cells
        _add(sums.ravel(), cell, only_word[1])
    filled = where((np.bitwise_or.reduce(sums) if len(sums) > 1 else sums[0]) != 0)
    pair = gather(owners(widths), filled)
    run_codes = (filled - gather(first, pair)).astype(codes.dtype)
    sums = gather(sums, filled, 1)
    if encoded.random or encoded.any_missing or encoded.any_categorical:
        search_runs(block, Runs.of(pair, run_codes, sums))
        return
    # Only ascending cuts are left, and every pair has a run, which spares the general bookkeeping.
    is_inner = pair[1:] == pair[:-1]
    after, starts = where(is_inner), where(~is_inner) + 1
    if len(after):
        sums[:, starts] -= np.tile(scorer.totals, len(codes))[:, :-1]
        left = gather(sums.cumsum(axis=1, out=sums), after, 1)
        cuts = CutList(left, gather(pair, after), len(nodes.sizes))
        search_thresholds(block, cuts, run_codes, after)


def _add(sums: Array, cell: Array, words: Array) -> None:
    # `add.at` has its fast loop for flat arguments only.
    if cell.shape[1] < 16 * len(cell):
        np.add.at(sums, cell.ravel(), np.tile(words, len(cell)))
    else:
        for slot in cell:
            np.add.at(sums, slot, words)
