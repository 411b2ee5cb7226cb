"""Send each slot of a block down its cheapest route."""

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
from skensemble._engine.depthwise.search.nonzeros import search_nonzeros, search_unusual
from skensemble._engine.depthwise.search.reading import Reader
from skensemble._engine.depthwise.search.sorting import search_sorted
from skensemble._engine.depthwise.search.stored import SparseReader
from skensemble._engine.encoding.columns import DenseColumns

_ROUTES = search_sorted, search_counted, search_unusual
_SORTED, _COUNTED, _UNUSUAL = range(len(_ROUTES))
_NODES_PROBED = 64


def search_block(block: Block, reader: Reader) -> Iterator[Finalists]:
    flags, n_slots, nodes = block.context.encoded.flags, len(block.columns), block.nodes
    is_bulky = memory.is_bulky(block.scorer.width, n_slots * len(nodes.sizes) + len(nodes.entries))
    if flags is None or n_slots == 1 or is_bulky or not block.context.is_additive:
        yield from _search_values(block, reader)
        return
    yield from search_flags(block, flags)
    for others in block.some_pairs(gather(flags.place, block.columns) < 0):
        yield from _search_values(others, reader)


def _search_values(block: Block, reader: Reader) -> Iterator[Finalists]:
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
    encoded = block.context.encoded
    nodes = block.nodes
    is_additive = block.context.is_additive
    if isinstance(reader, SparseReader) and is_additive:
        wanted = block.by_pair(block.columns).reshape(len(block.columns), -1)
        yield from search_nonzeros(block, *reader.stored(wanted, nodes))
        return
    n_rows, n_slots = len(nodes.entries), len(block.columns)
    routes, is_large = np.full(n_slots, _SORTED), n_rows * n_slots > tuning.BLOCK_COST
    if isinstance(encoded, DenseColumns) and is_additive and is_large:
        routes = _cheapest_routes(block, encoded)
    if memory.is_bulky(len(block.scorer.totals), n_rows) and block.scorer.only_word() is None:
        routes[routes == _COUNTED] = _SORTED  # counting would hold all words of all rows
    if (monotonic := block.context.rules.monotonic) is not None and is_large:
        # Checking constraints is expensive, so the slots without any are kept apart.
        routes += len(_ROUTES) * gather(monotonic, block.features).any(axis=1)
    for group in set(routes.tolist()):
        route = group % len(_ROUTES)
        for part in _parts(block, flatnonzero(routes == group), 3 if route == _UNUSUAL else 1):
            yield from _ROUTES[route](part, reader.read(part.columns, nodes))


def _cheapest_routes(block: Block, encoded: DenseColumns) -> Array:
    n_rows, n_nodes = len(block.nodes.entries), len(block.nodes.sizes)
    probe = block.columns[:, :: 1 + n_nodes // _NODES_PROBED]
    # A further word costs a cell a quarter of what the first does.
    a_code = n_nodes / probe.shape[1] * (3 + len(block.scorer.totals)) / 4
    cells = gather(encoded.n_codes, probe).sum(axis=1) * a_code
    routes = np.where(cells <= tuning.CELLS_A_ROW * n_rows, _COUNTED, _SORTED)
    density = gather(encoded.density, probe).sum(axis=1) / probe.shape[1]
    routes[density <= tuning.MOSTLY_ZERO] = _UNUSUAL
    # A few slots are not worth a block of their own, and any slot can be sorted.
    n_slots = np.bincount(routes)
    if n_slots[_SORTED]:
        routes[gather(n_slots, routes) * n_rows <= tuning.BLOCK_COST] = _SORTED
    return routes


def _parts(block: Block, slots: Array, room: int = 1) -> Iterator[Block]:
    """Yield some slots of a block, a few at a time, since one large node can overfill it."""
    a_slot = len(block.nodes.entries) * (1 + 2 * len(block.scorer.totals))  # words are held twice
    at_once = room * max(1, 5 * tuning.BLOCK // a_slot)
    if len(slots) == len(block.features) <= at_once:
        yield block
        return
    for first in range(0, len(slots), at_once):
        yield block.some_slots(slots[first : first + at_once])
