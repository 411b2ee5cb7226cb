"""Group a frontier's nodes into blocks that can share a scorer and stay in cache."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from skensemble._engine.core.segments import Array, chunks, first_of_each, gather
from skensemble._engine.criteria import Criterion, Measures
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.encoding.columns import Columns, SparseColumns

_LEAST_ROWS = 256  # in a dense block, however many slots it has
_CLASS_BITS = 6  # hold any of `_size_classes`


def search_costs(encoded: Columns, criterion: Criterion, sizes: Array, n_slots: int) -> Array:
    """Estimate the elements that searching each node touches."""
    if not (isinstance(encoded, SparseColumns) and criterion.is_additive):
        return sizes * n_slots
    # A node scans its own rows or its columns, whichever hold fewer entries.
    rows = np.minimum(sizes, n_slots * encoded.n_rows / encoded.n_features)
    entries = rows * (encoded.by_column.nnz / encoded.n_rows)
    return ((entries + sizes) / 2).astype(np.intp) + (n_slots + encoded.n_features // 64)


def group_nodes(
    encoded: Columns, measures: Measures, index: Array, sizes: Array, n_slots: int
) -> Iterator[tuple[Array, int]]:
    """Yield the nodes of each block, out of `index`, and their layout."""
    a_node = 0
    if (flags := encoded.flags) is not None and measures.criterion.is_additive:
        # Flags cost a node something for each slot, but its rows only for each word.
        as_many = (flags.bits.shape[1] + 1) // 2 + round(n_slots * (1 - flags.share))
        a_node, n_slots = n_slots, min(n_slots, as_many)
    costs = search_costs(encoded, measures.criterion, sizes, n_slots) + a_node
    work = int(costs.sum())
    is_little = work <= 2 * tuning.BLOCK_COST
    # The order of levels must not depend on which nodes share a layout.
    groups = layouts = measures.layouts(
        index, is_little and not encoded.any_categorical, encoded.random
    )
    if is_little and layouts.min() == layouts.max():
        yield index, int(layouts[0])
        return
    if encoded.raw is not None and n_slots >= tuning.PADDED_SLOTS and not is_little:
        groups = (layouts.astype(np.intp) << _CLASS_BITS) + _padded_classes(sizes, work)
    # Nodes of like size need like numbers of bits in a key, and favour the same route.
    keys = (groups.astype(np.intp) << _CLASS_BITS) + _size_classes(sizes)
    order = np.sort((keys << 32) + np.arange(len(keys))) & 0xFFFFFFFF
    index, costs = gather(index, order), gather(costs, order)
    least = 0 if isinstance(encoded, SparseColumns) else _LEAST_ROWS * n_slots
    for start, stop in pairwise([*first_of_each(gather(groups, order)).tolist(), len(index)]):
        layout = layouts.item(order.item(start))
        # Beside its words, an element has a code and a key.
        budget = 3 * tuning.BLOCK // (2 + measures.n_words(layout))
        for part in chunks(costs[start:stop], max(budget, least)):
            yield index[start:stop][part], layout


def _size_classes(sizes: Array) -> Array:
    """Number sizes in classes that grow by at most half: a float's exponent and its first bit."""
    return (sizes.astype(np.float32).view(np.int32) >> 22) - 254


def _padded_classes(sizes: Array, work: int) -> Array:
    """Set padded nodes apart by size, the more finely the more of them there are to pay for it."""
    merged = 1 if work > 4 * tuning.BLOCK else 2 if work > tuning.BLOCK else 4
    classes = -(-_size_classes(np.minimum(sizes, tuning.PADDED_BELOW)) // merged)
    return classes + (sizes >= tuning.PADDED_BELOW)
