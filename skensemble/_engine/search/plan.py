"""Draw each node's features, cut the frontier into blocks, and pick a route for each block."""

from collections.abc import Iterator

import numpy as np

from skensemble._engine.columns import Columns, RankedColumns, RawColumns, SparseColumns
from skensemble._engine.criteria import Criterion
from skensemble._engine.draws import drawn_features
from skensemble._engine.frontier import Frontier, Selection
from skensemble._engine.reading import Reader
from skensemble._engine.search.block import Block, Round
from skensemble._engine.search.choice import TIE, Splits, choose
from skensemble._engine.search.counting import search_counted
from skensemble._engine.search.drawn import search_drawn
from skensemble._engine.search.nonzeros import search_nonzeros
from skensemble._engine.search.sorting import search_sorted
from skensemble._engine.segments import Array, chunks, first_of_each, gather, where
from skensemble._engine.task import Rules

# Elements (slots x rows) in a block: enough to hide the cost of a NumPy call, few enough for cache.
BLOCK = 100_000
# Counting beats sorting while a pair has at most this many cells (codes x words) for each row.
CELLS_A_ROW = 0.5
# A block costs about as much as this many elements, so that much waste is worth one block less.
BLOCK_COST = 8000
_ROWS_TO_ORDER = 64  # in a node, for ordering its features to pay


class Search:
    """Finds splits for one batch of trees."""

    def __init__(
        self,
        encoded: Columns,
        criterion: Criterion,
        rules: Rules,
        tree_weights: Array,
        views: Array | None,
    ) -> None:
        self.encoded, self.criterion, self.rules = encoded, criterion, rules
        self.reader = Reader(encoded, len(tree_weights))
        self.views = views  # (trees, features): the column behind each feature
        self.n_features = encoded.n_features if views is None else views.shape[1]
        self.n_slots = min(rules.max_features or self.n_features, self.n_features)
        # Real weights that sum to the limit must reach it in any unit, hence the allowance.
        least = rules.min_weight_fraction_leaf * (1 - TIE * (tree_weights.dtype.kind == "f"))
        self.min_weight = least * tree_weights if least else None
        self.counts_rows = (
            rules.min_samples_leaf > 1 or encoded.any_categorical or not criterion.is_additive
        )
        # A column that a tree sees twice is always searched as the first of its features.
        self.first_twin = None if views is None else _first_twins(views)

    def columns_of(self, trees: Array, features: Array) -> Array:
        if self.views is None:
            return features
        return gather(self.views, trees * self.n_features + features)

    def best_splits(self, frontier: Frontier, index: Array) -> Splits | None:
        """Search the nodes `index` of the frontier. Not each of them need have a split."""
        n_nodes = len(frontier.sizes)
        found = Round(
            self.encoded, self.rules, self.min_weight, frontier,
            np.empty(n_nodes), np.zeros(n_nodes, bool), [],
        )  # fmt: skip
        self._search(found, index, None)
        # As in scikit-learn, the search goes on past max_features until a feature varies.
        next_place = np.full(n_nodes, self.n_slots)
        while self.n_slots < self.n_features:
            index = index[~gather(found.varies, index)]
            if len(index):
                index = self._advance(frontier, index, next_place)
            if not len(index):
                break
            self._search(found, index, next_place - 1)
        return choose(found.finalists, found.tolerance, frontier.seed) if found.finalists else None

    def _features(self, frontier: Frontier, nodes: Selection, places: Array) -> Array:
        """Return the features at `places` (slots, nodes or 1) of the nodes' random orders."""
        features = places
        if self.n_slots < self.n_features:
            features = drawn_features(gather(frontier.seed, nodes.index), self.n_features, places)
        if self.first_twin is not None:
            features = gather(self.first_twin, nodes.tree * self.n_features + features)
        return features

    def _search(self, found: Round, index: Array, place: Array | None) -> None:
        """Search the drawn features, or for each node the one at its `place`."""
        frontier = found.frontier
        n_slots = self.n_slots if place is None else 1
        for members, layout in self._blocks(frontier, index, n_slots):
            nodes = frontier.select(members)
            scorer = self.criterion.scorer(nodes, layout)
            if self.counts_rows:
                scorer.count_rows(nodes.sizes)
            found.tolerance[members] = TIE * scorer.risk
            places = np.arange(n_slots)[:, None] if place is None else gather(place, members)[None]
            features = self._features(frontier, nodes, places)
            self._route(
                Block(found, nodes, scorer, features, self.columns_of(nodes.tree, features))
            )

    def _costs(self, sizes: Array, n_slots: int) -> Array:
        """Estimate the elements that searching each node touches."""
        encoded = self.encoded
        if not (isinstance(encoded, SparseColumns) and self.criterion.is_additive):
            return sizes * n_slots
        a_row = self.reader.entries_a_row
        scanned = np.minimum(sizes, n_slots * encoded.n_rows / encoded.n_features) * a_row
        return (scanned // 2).astype(np.intp) + sizes // 2 + n_slots + encoded.n_features // 64

    def _blocks(
        self, frontier: Frontier, index: Array, n_slots: int
    ) -> Iterator[tuple[Array, int]]:
        """Group the nodes by layout and, within it, by size."""
        sizes = gather(frontier.sizes, index)
        costs = self._costs(sizes, n_slots)
        work = int(costs.sum())
        # The order of levels must not depend on which nodes share a layout.
        layouts = self.criterion.layouts(index, BLOCK if self.encoded.any_categorical else work)
        is_uniform = layouts.min() == layouts.max()
        is_padded = isinstance(self.encoded, RawColumns)
        if is_uniform and (len(index) * int(costs.max()) if is_padded else work) <= 2 * BLOCK_COST:
            yield index, int(layouts[0])
            return
        # Size classes grow by a factor of at most 1.5: the float's exponent and its first bit.
        keys = ((sizes.astype(np.float32).view(np.int32) >> 22) - 254).astype(np.uint8)
        order = keys.argsort(kind="stable")
        if not is_uniform:
            order = gather(order, gather(layouts, order).astype(np.uint32).argsort(kind="stable"))
        index, costs, layouts = gather(index, order), gather(costs, order), gather(layouts, order)
        edges = [*first_of_each(layouts).tolist(), len(index)]
        for start, stop in zip(edges, edges[1:], strict=False):
            layout = int(layouts[start])
            budget = 3 * BLOCK // (2 + self.criterion.n_words(layout))
            divide = _padded_chunks if is_padded else chunks
            for part in divide(costs[start:stop], budget):
                yield index[start:stop][part], layout

    def _route(self, block: Block) -> None:
        encoded, nodes = self.encoded, block.nodes
        if isinstance(encoded, SparseColumns) and self.criterion.is_additive:
            wanted = block.by_pair(block.columns).reshape(len(block.columns), -1)
            search_nonzeros(block, *self.reader.stored(wanted, nodes))
            return
        n_rows, n_words = len(nodes.entries), len(block.scorer.totals)
        slots_a_part = max(1, 6 * BLOCK // (n_rows * (2 + n_words)))
        if isinstance(encoded, RawColumns):
            for part in _parts(block, None, slots_a_part):
                search_drawn(part)
            return
        assert isinstance(encoded, RankedColumns)
        is_counted = np.zeros(len(block.columns), bool)
        if self.criterion.is_additive and n_rows * len(is_counted) > BLOCK_COST:
            if block.columns.shape[1] > 1 and n_rows > _ROWS_TO_ORDER * len(nodes.sizes):
                self._narrowest_first(block, encoded.n_codes)
            widths = gather(encoded.n_codes, block.columns)
            cells = widths.sum(axis=1) * (len(nodes.sizes) // widths.shape[1]) * (3 + n_words) // 4
            is_counted = cells <= CELLS_A_ROW * n_rows
            if n_rows * min(is_counted.sum(), (~is_counted).sum()) < BLOCK_COST:
                is_counted[:] = cells.mean() <= CELLS_A_ROW * n_rows
        for part in _parts(block, is_counted, slots_a_part):
            search_counted(part, self.reader.read(part.columns, nodes))
        for part in _parts(block, ~is_counted, slots_a_part):
            codes = self.reader.read(part.columns, nodes)
            search_sorted(part, codes, needs_members=not self.criterion.is_additive)

    def _narrowest_first(self, block: Block, n_codes: Array) -> None:
        """Order each node's slots by width, so that one wide column spoils only one of them."""
        keys = np.sort((gather(n_codes, block.columns) << 32) + block.features, axis=0)
        block.features = keys & 0xFFFFFFFF
        block.columns = self.columns_of(block.nodes.tree, block.features)

    def _advance(self, frontier: Frontier, index: Array, next_place: Array) -> Array:
        """Move each node's `next_place` just past the next feature that varies in it.

        Return the nodes that have such a feature.
        """
        advanced, n_slots = [], max(self.n_slots, 8)
        while len(index := index[gather(next_place, index) < self.n_features]):
            n_slots = min(n_slots, self.n_features - int(gather(next_place, index).min()))
            stuck = []
            for part in chunks(self._costs(gather(frontier.sizes, index), n_slots), 2 * BLOCK):
                nodes = frontier.select(index[part])
                places = gather(next_place, nodes.index) + np.arange(n_slots)[:, None]
                features = self._features(frontier, nodes, places)
                varies = self.reader.varies(self.columns_of(nodes.tree, features), nodes)
                varies &= places < self.n_features
                has_any = varies.any(axis=0)
                next_place[nodes.index] += np.where(has_any, varies.argmax(axis=0) + 1, n_slots)
                advanced.append(nodes.index[has_any])
                stuck.append(nodes.index[~has_any])
            index, n_slots = np.concatenate(stuck), 4 * n_slots
        return np.concatenate(advanced) if advanced else index


def _first_twins(views: Array) -> Array:
    keys = views + (np.arange(len(views)) * (int(views.max()) + 1))[:, None]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return (first[inverse] % views.shape[1]).reshape(views.shape)


def _parts(block: Block, is_wanted: Array | None, slots_a_part: int) -> Iterator[Block]:
    """Yield the wanted slots of a block, a few at a time."""
    slots = np.arange(len(block.features)) if is_wanted is None else where(is_wanted)
    if len(slots) == len(block.features) <= slots_a_part:
        yield block
        return
    for first in range(0, len(slots), slots_a_part):
        part = slots[first : first + slots_a_part]
        yield Block(
            block.round, block.nodes, block.scorer, block.features[part], block.columns[part]
        )


def _padded_chunks(costs: Array, budget: int) -> Iterator[slice]:
    """Cut nodes, ordered by size class, into slices that waste little when padded."""
    longest, spent = np.maximum.accumulate(costs), costs.cumsum()
    start = 0
    while start < len(costs):
        window = slice(start, start + max(1, 2 * budget // int(longest[start])))
        padded = longest[window] * np.arange(1, len(longest[window]) + 1)
        real = spent[window] - (spent[start] - costs[start])
        fits = (padded <= 2 * budget) & (padded <= real + real // 3 + 2 * BLOCK_COST)
        stop = start + (len(fits) if fits.all() else max(1, int(fits.argmin())))
        yield slice(start, stop)
        start = stop
