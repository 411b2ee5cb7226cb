"""Send each pair of a block down its cheapest route."""

from collections.abc import Iterator

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.counting import search_counted
from skensemble._engine.depthwise.search.drawn import search_drawn
from skensemble._engine.depthwise.search.flags import search_flags
from skensemble._engine.depthwise.search.nonzeros import search_nonzeros
from skensemble._engine.depthwise.search.reading import Reader
from skensemble._engine.depthwise.search.sorting import search_sorted
from skensemble._engine.depthwise.search.stored import SparseReader
from skensemble._engine.encoding.columns import DenseColumns

_NODES_PROBED = 64


def search_block(block: Block, reader: Reader) -> Iterator[Finalists]:
    """Search the flags by their bits, and the other columns by their values."""
    flags, n_slots, nodes = block.context.encoded.flags, len(block.columns), block.nodes
    is_bulky = memory.is_bulky(block.scorer.width, n_slots * len(nodes.sizes) + len(nodes.entries))
    if flags is None or n_slots == 1 or is_bulky or not block.context.is_additive:
        yield from _search_values(block, reader)
        return
    yield from search_flags(block, flags)
    for others in block.some_pairs(gather(flags.place, block.columns) < 0):
        yield from _search_values(others, reader)


def _search_values(block: Block, reader: Reader) -> Iterator[Finalists]:
    """Draw thresholds on raw numbers if there are any. All else is searched by its codes."""
    encoded = block.context.encoded
    if encoded.raw is None:
        yield from _search_codes(block, reader)
        return
    has_levels = gather(encoded.is_categorical, block.columns)
    yield from map(search_drawn, _parts(block, flatnonzero(~has_levels.all(axis=1))))
    if encoded.any_categorical:
        for levels in block.some_pairs(has_levels):
            yield from _search_codes(levels, reader)


def _search_codes(block: Block, reader: Reader) -> Iterator[Finalists]:
    nodes, n_slots = block.nodes, len(block.columns)
    if isinstance(reader, SparseReader) and block.context.is_additive:
        wanted = block.by_pair(block.columns).reshape(n_slots, -1)
        yield from search_nonzeros(block, *reader.stored(wanted, nodes))
        return
    if len(nodes.entries) * n_slots <= tuning.BLOCK_COST:
        yield from search_sorted(block, reader.read(block.columns, nodes))
        return
    groups = np.zeros(n_slots, np.intp) + _is_counted(block)
    if (monotonic := block.context.rules.monotonic) is not None:
        # Checking constraints is expensive, so the slots without any are kept apart.
        groups += 2 * gather(monotonic, block.features).any(axis=1)
    for group in set(groups.tolist()):
        route = search_counted if group % 2 else search_sorted
        for part in _parts(block, flatnonzero(groups == group)):
            yield from route(part, reader.read(part.columns, nodes))


def _is_counted(block: Block) -> Array | bool:
    """Tell which slots have so few codes that counting them beats sorting."""
    encoded, n_words = block.context.encoded, len(block.scorer.totals)
    n_rows, n_nodes = len(block.nodes.entries), len(block.nodes.sizes)
    is_bulky = memory.is_bulky(n_words, n_rows) and block.scorer.only_word() is None
    if is_bulky or not block.context.is_additive or not isinstance(encoded, DenseColumns):
        return False
    probe = block.columns[:, :: 1 + n_nodes // _NODES_PROBED]
    # Each word after the first adds a quarter to the cost of a cell.
    a_code = n_nodes / probe.shape[1] * (3 + n_words) / 4
    is_counted = gather(encoded.n_codes, probe).sum(axis=1) * a_code <= tuning.CELLS_A_ROW * n_rows
    # A few slots are not worth a block of their own.
    return is_counted if is_counted.sum() * n_rows > tuning.BLOCK_COST else False


def _parts(block: Block, slots: Array) -> Iterator[Block]:
    """Yield some slots of a block, a few at a time, since one large node can overfill it."""
    a_slot = len(block.nodes.entries) * (1 + 2 * len(block.scorer.totals))  # words are held twice
    at_once = max(1, 5 * tuning.BLOCK // a_slot)
    if len(slots) == len(block.columns) <= at_once:
        yield block
        return
    for first in range(0, len(slots), at_once):
        yield block.some_slots(slots[first : first + at_once])
