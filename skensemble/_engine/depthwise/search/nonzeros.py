"""The sparse route: only stored entries are sorted and summed.

The run of a pair's zeros is what its entries leave of the node's totals.
"""

from collections.abc import Iterator

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.segments import Array, chunks, first_of_each, flatnonzero, gather
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.run_table import Runs
from skensemble._engine.depthwise.search.runs import search_runs
from skensemble._engine.depthwise.search.sorting import search_sorted
from skensemble._engine.encoding.columns import SparseColumns


def search_nonzeros(block: Block, pair: Array, row: Array, code: Array) -> Iterator[Finalists]:
    """Search the entries at these pairs and rows of the block."""
    encoded, width, n_nodes = block.context.encoded, block.scorer.width, len(block.nodes.sizes)
    assert isinstance(encoded, SparseColumns)
    if not memory.is_bulky(width, len(pair)):
        yield from _search_entries(block, pair, row, code)
        return
    order, n_entries = pair.argsort(), np.bincount(pair // n_nodes)
    edges = np.append(0, n_entries.cumsum())
    for slots in chunks(n_entries * width, memory.PIECE):
        part = block.some_slots(slots)
        own = order[edges[slots.start] : edges[slots.stop]]
        own_pair = pair[own] - slots.start * n_nodes
        if not memory.is_bulky(width, len(own)):
            yield from _search_entries(part, own_pair, row[own], code[own])
            continue
        # The first of these columns is too full. It is written out, and the others follow.
        n_full = int(n_entries[slots.start])
        full = part.some_slots(slice(1))
        codes = np.empty((1, len(block.nodes.entries)), code.dtype)
        codes[:] = full.spread_pairs(gather(encoded.zero_code, full.columns))
        codes[0, row[own[:n_full]]] = code[own[:n_full]]
        yield from search_sorted(full, codes)
        rest = part.some_slots(slice(1, None))
        yield from search_nonzeros(
            rest, own_pair[n_full:] - n_nodes, row[own[n_full:]], code[own[n_full:]]
        )


def _search_entries(block: Block, pair: Array, row: Array, code: Array) -> Iterator[Finalists]:
    encoded = block.context.encoded
    assert isinstance(encoded, SparseColumns)
    if not len(pair):
        return
    zero_code = block.by_pair(gather(encoded.zero_code, block.columns))
    nodes, scorer, code_bits = block.nodes, block.scorer, encoded.code_bits
    kind = row if scorer.kinds is None else gather(scorer.kinds, row)
    n_nodes, kind_bits = len(nodes.sizes), (scorer.n_kinds - 1).bit_length()
    n_stored = np.bincount(pair)
    pairs = flatnonzero(n_stored != 0)
    node = pairs - pairs // n_nodes * n_nodes
    has_zeros = flatnonzero(gather(n_stored, pairs) < gather(nodes.sizes, node))
    with_zeros = gather(pairs, has_zeros)

    # Each pair that has zeros gets one stand-in entry for them, of any kind.
    keys = np.concatenate([pair, with_zeros]) << code_bits
    keys += np.concatenate([code, gather(zero_code, with_zeros)])
    n_bits = len(n_stored).bit_length() + code_bits + kind_bits
    if n_bits < 64:
        keys <<= kind_bits
        keys[: len(kind)] += kind
        keys = keys.astype(np.uint32) if n_bits <= 32 else keys
        keys.sort()
        keys, kind = keys >> kind_bits, keys & ((1 << kind_bits) - 1)
    else:
        order = keys.argsort()
        keys, kind = keys[order], gather(kind, order)

    starts = first_of_each(keys)
    keys = gather(keys, starts).astype(np.intp, copy=False)
    pair, code = keys >> code_bits, (keys & ((1 << code_bits) - 1)).astype(code.dtype)

    # Whatever the stand-in added, its run is then set to make up the node's totals.
    running = np.zeros((len(scorer.totals), len(kind) + 1), np.int64)
    scorer.words(kind).cumsum(axis=1, out=running[:, 1:])
    edges = np.append(starts, len(kind))
    sums = np.diff(gather(running, edges, 1))
    stored = np.diff(gather(running, gather(edges, np.append(first_of_each(pair), len(pair))), 1))
    rest = gather(gather(scorer.totals, node, 1) - stored, has_zeros, 1)
    stand_in = np.full(len(n_stored), -1)
    stand_in[with_zeros] = gather(zero_code, with_zeros)
    zeros = flatnonzero(code == gather(stand_in, pair))
    for word_sums, word_rest in zip(sums, rest, strict=True):
        word_sums[zeros] += word_rest
    yield from search_runs(block, Runs.of(pair, code, sums))
