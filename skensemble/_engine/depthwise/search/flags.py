"""The route of flags: one pass over a row's bits serves all the flags that its node has drawn.

A flag has one cut. Only the rows that differ from their node's usual value are summed, so a flag
that is constant in a node costs nothing.
"""

from collections.abc import Iterator

import numpy as np

from skensemble._engine.core.draws import draw
from skensemble._engine.core.segments import Array, flatnonzero, gather, narrowest
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.choice import Finalists, Shortlist
from skensemble._engine.depthwise.search.counting import nonzero_columns
from skensemble._engine.depthwise.search.cuts import CutList
from skensemble._engine.depthwise.search.drawn import drawn_thresholds
from skensemble._engine.encoding.columns import RankedColumns
from skensemble._engine.encoding.flags import Flags


def search_flags(block: Block, flags: Flags) -> Iterator[Finalists]:
    """Search the block's flags, and pass over its other columns."""
    nodes, n_nodes = block.nodes, len(block.nodes.sizes)
    place, bits = gather(flags.place, block.columns), gather(flags.bits, nodes.rows, 0)
    # A vote of three rows finds most of a node's usual values. A wrong one only costs time.
    a, b, c = (gather(bits, nodes.starts + (nodes.sizes - 1) * k // 2, 0) for k in range(3))
    usual = (a & b) | (c & (a | b))
    bits ^= usual.repeat(nodes.sizes, axis=0)
    sums = _sum_set_bits(block, bits, place)
    pair = nonzero_columns(sums)
    if not len(pair):
        return
    cuts = CutList(gather(sums, pair, 1), pair, n_nodes)
    columns = cuts.spread_pairs(block.columns)
    is_left = flags.bit(usual, cuts.node, columns)
    cuts.left = np.where(is_left, cuts.left, block.scorer.right(cuts))
    best = block.shortlist(cuts)
    yield _finalists(block, flags, best, gather(columns, best.hits))


def _sum_set_bits(block: Block, bits: Array, place: Array) -> Array:
    """Return the (words, pairs) sums of the rows that have the bit at each pair's `place` set."""
    nodes, scorer, (n_slots, n_own) = block.nodes, block.scorer, place.shape
    n_nodes, n_words = len(nodes.sizes), bits.shape[1]
    # For each node and bit, one more than its slot. Columns that are no flags get a spare word.
    slots = np.zeros((n_own, 64 * (n_words + 1)), narrowest(n_slots))
    slots[np.arange(n_own), place] = np.arange(1, n_slots + 1)[:, None]
    is_drawn = np.packbits(slots != 0, bitorder="little").view("<u8").reshape(n_own, -1)[:, :-1]
    bits &= is_drawn if n_own == 1 else is_drawn.repeat(nodes.sizes, axis=0)

    sums = np.zeros((len(scorer.totals), n_slots * n_nodes), np.int64)
    word = flatnonzero(bits != 0)
    row, bits = word // n_words, gather(bits, word)
    node, source = gather(nodes.owner, row), gather(scorer.row_source(len(nodes.rows)), row)
    # Where each word's bits begin in `slots`, less the one that counting up to a bit adds.
    first = (word - row * n_words + node * ((n_own > 1) * (n_words + 1))) * 64 - 1
    node -= n_nodes  # takes the one off the slot again
    while len(bits):  # each turn takes the lowest bit off each word
        less = bits - 1
        pair = gather(slots, first + np.bitwise_count(bits ^ less)) * np.intp(n_nodes)
        pair += node
        for word_sums, words in zip(sums, scorer.words(source), strict=True):
            np.add.at(word_sums, pair, words)
        bits &= less
        left_over = flatnonzero(bits != 0)
        bits, first, node, source = (
            gather(each, left_over) for each in (bits, first, node, source)
        )
    return sums


def _finalists(block: Block, flags: Flags, best: Shortlist, columns: Array) -> Finalists:
    encoded, (low, high) = block.context.encoded, gather(flags.codes, columns, 1)
    if encoded.random:
        bits = draw(gather(block.context.frontier.seed, best.node), best.feature)
        if isinstance(encoded, RankedColumns):
            least, most = (encoded.scales.value(columns, code) for code in (low, high))
        else:
            least, most = low.astype(np.float64), high.astype(np.float64)
        high = drawn_thresholds(least, most, None, bits)[0]
    return Finalists(best, low, high, np.zeros(len(low), bool))
