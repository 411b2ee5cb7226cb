"""The sparse route: sort the stored entries, and get the run of zeros by subtraction."""

import numpy as np

from skensemble._engine.columns import SparseColumns
from skensemble._engine.search.block import Block
from skensemble._engine.search.runs import Runs, search_runs
from skensemble._engine.segments import Array, first_of_each, gather, where


def search_nonzeros(block: Block, pair: Array, row: Array, code: Array) -> None:
    nodes, scorer, encoded = block.nodes, block.scorer, block.round.encoded
    assert isinstance(encoded, SparseColumns)
    if not len(pair):
        return
    n_nodes, n_kinds = len(nodes.sizes), scorer.table.shape[1]
    n_stored = np.bincount(pair)
    pairs = where(n_stored != 0)
    pairs = pairs[gather(n_stored, pairs) < gather(nodes.sizes, pairs % n_nodes)]
    zero_codes = gather(encoded.zero_code, gather(block.by_pair(block.columns), pairs))

    # Each pair that has zeros gets one stand-in entry for them.
    kind_bits = (n_kinds - 1).bit_length()
    keys = np.concatenate([pair, pairs]) << encoded.code_bits
    keys += np.concatenate([code, zero_codes])
    source = np.zeros(len(keys), np.intp)
    source[: len(row)] = row if scorer.kinds is None else gather(scorer.kinds, row)
    if len(n_stored).bit_length() + encoded.code_bits + kind_bits < 64:
        keys = np.sort((keys << kind_bits) + source)
        keys, source = keys >> kind_bits, keys & ((1 << kind_bits) - 1)
    else:
        order = keys.argsort()
        keys, source = keys[order], source[order]

    starts = first_of_each(keys)
    keys = gather(keys, starts)
    sums = np.add.reduceat(gather(scorer.table, source, axis=1), starts, axis=1)
    codes = (keys & ((1 << encoded.code_bits) - 1)).astype(code.dtype)
    runs = Runs.of(keys >> encoded.code_bits, codes, sums)
    zero_codes = gather(encoded.zero_code, gather(block.by_pair(block.columns), runs.pairs))
    rest = gather(scorer.totals, runs.pairs % n_nodes, axis=1)
    rest -= np.add.reduceat(sums, runs.starts, axis=1)
    sums += rest.repeat(runs.lengths, axis=1) * (codes == zero_codes.repeat(runs.lengths))
    search_runs(block, runs)
