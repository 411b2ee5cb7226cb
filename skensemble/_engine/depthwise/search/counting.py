"""The counted route: add each row's words into the *cell* of its code. No sort is needed."""

from collections.abc import Iterator

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, owners, starts_of
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.run_table import Runs
from skensemble._engine.depthwise.search.runs import search_runs
from skensemble._engine.encoding.columns import RankedColumns


def search_counted(block: Block, codes: Array) -> Iterator[Finalists]:
    scorer, encoded = block.scorer, block.context.encoded
    assert isinstance(encoded, RankedColumns)
    widths = block.by_pair(gather(encoded.n_codes, block.columns))
    first = starts_of(widths)
    cell = block.nodes.spread(first.reshape(len(codes), -1))
    cell += codes
    sums = np.zeros((len(scorer.totals), first[-1] + widths[-1]), np.int64)
    if (only_word := scorer.only_word()) is None:
        for word_sums, words in zip(sums, scorer.row_words(), strict=True):
            _add(word_sums, cell, words)
    else:
        cell += only_word[0] * sums.shape[1]
        _add(sums.ravel(), cell, only_word[1])
    filled = nonzero_columns(sums)
    pair = gather(owners(widths), filled)
    codes = (filled - gather(first, pair)).astype(codes.dtype)
    return search_runs(block, Runs.of(pair, codes, gather(sums, filled, 1)))


def nonzero_columns(sums: Array) -> Array:
    """Return the cells of (words, cells) sums that any row was added to."""
    return flatnonzero((np.bitwise_or.reduce(sums) if len(sums) > 1 else sums[0]) != 0)


def _add(sums: Array, cell: Array, words: Array) -> None:
    # `add.at` has its fast loop for flat arguments only.
    if cell.shape[1] < 16 * len(cell):
        np.add.at(sums, cell.ravel(), np.tile(words, len(cell)))
    else:
        for slot in cell:
            np.add.at(sums, slot, words)
