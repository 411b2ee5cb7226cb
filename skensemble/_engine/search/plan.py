"""Draw each node's features, cut the frontier into blocks, and pick a route for each block."""

from collections.abc import Iterator

import numpy as np

from skensemble._engine.columns import Columns, DenseColumns, RawColumns, SparseColumns
from skensemble._engine.criteria import Criterion
from skensemble._engine.draws import drawn_features
from skensemble._engine.frontier import Frontier, Selection
from skensemble._engine.reading import Reader
from skensemble._engine.search.block import Block, Round
from skensemble._engine.search.choice import TIE, Splits, choose
from skensemble._engine.search.counting import search_counted
from skensemble._engine.search.drawn import PADDED_BELOW, search_drawn
from skensemble._engine.search.nonzeros import search_nonzeros
from skensemble._engine.search.sorting import search_sorted
from skensemble._engine.segments import Array, chunks, first_of_each, gather, where
from skensemble._engine.task import Rules

# Elements (slots x rows) in a block: enough to hide the cost of a NumPy call, few enough for cache.
BLOCK = 250_000
# Counting beats sorting while a pair has at most this many cells (codes x words) for each row.
CELLS_A_ROW = 0.5
# A block costs about as much as this many elements, so that much waste is worth one block less.
BLOCK_COST = 16_000
# With at most this share of a column off its usual code, the rest is not worth summing.
MOSTLY_ZERO = 0.3
_COUNTED, _NONZEROS = 1, 2  # routes; 0 is the sorted one
_LEAST_ROWS = 256  # in a block, however many slots it has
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
        self.is_sparse = isinstance(encoded, SparseColumns) and criterion.is_additive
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
            self.encoded, self.criterion, self.rules, self.min_weight, frontier,
            np.empty(n_nodes), np.full(n_nodes, self.n_slots == self.n_features), [],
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
        if not self.is_sparse:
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
        is_little = work <= 2 * BLOCK_COST and not self.encoded.any_categorical
        layouts = self.criterion.layouts(index, is_little, self.encoded.random)
        if isinstance(self.encoded, RawColumns) and work > 2 * BLOCK_COST:
            # Padded nodes must be alike in size, as far as there are enough of them to pay.
            step = 0 if work > 4 * BLOCK else 1 if work > BLOCK else 2
            groups = _size_classes(np.minimum(sizes, PADDED_BELOW)) + (2**step - 1) >> step
            groups = (layouts.astype(np.intp) << 5) + groups + (sizes >= PADDED_BELOW)
        else:
            groups = layouts
        is_uniform = groups.min() == groups.max()
        if is_uniform and work <= 2 * BLOCK_COST:
            yield index, int(layouts[0])
            return
        # Nodes of like size need like numbers of bits in a key, and favour the same route.
        keys = (groups.astype(np.intp) << 6) + _size_classes(sizes)
        order = np.sort((keys << 32) + np.arange(len(keys))) & 0xFFFFFFFF
        index, costs = gather(index, order), gather(costs, order)
        edges = [*first_of_each(gather(groups, order)).tolist(), len(index)]
        for start, stop in zip(edges, edges[1:], strict=False):
            layout = int(layouts[order[start]])
            budget = 3 * BLOCK // (2 + self.criterion.n_words(layout))
            for part in chunks(
                costs[start:stop], max(budget, _LEAST_ROWS * n_slots * (not self.is_sparse))
            ):
                yield index[start:stop][part], layout

    def _route(self, block: Block) -> None:
        encoded, nodes = self.encoded, block.nodes
        if self.is_sparse:
            wanted = block.by_pair(block.columns).reshape(len(block.columns), -1)
            search_nonzeros(block, *self.reader.stored(wanted, nodes))
            return
        n_rows, n_words = len(nodes.entries), len(block.scorer.totals)
        slots_a_part = max(1, 5 * BLOCK // (n_rows * (1 + 2 * n_words)))
        if isinstance(encoded, RawColumns):
            for part in _parts(block, None, slots_a_part):
                search_drawn(part, self.reader)
            return
        routes = self._routes(block)
        # Checking monotonic constraints is dear, so the slots without any are kept apart.
        if self.rules.monotonic is not None and n_rows * len(routes) > BLOCK_COST:
            routes = routes + 4 * gather(self.rules.monotonic, block.features).any(axis=1)
        for route in set(routes.tolist()):
            for part in _parts(
                block, routes == route, slots_a_part * (3 if route & _NONZEROS else 1)
            ):
                codes = self.reader.read(part.columns, nodes)
                if route & _NONZEROS:
                    assert isinstance(encoded, DenseColumns)
                    zero = gather(encoded.zero_code, part.columns)
                    places = where(codes != (zero if zero.shape[1] == 1 else nodes.spread(zero)))
                    search_nonzeros(part, *part.pairs_at(places), gather(codes, places))
                elif route & _COUNTED:
                    search_counted(part, codes)
                else:
                    search_sorted(part, codes, needs_members=not self.criterion.is_additive)

    def _routes(self, block: Block) -> Array:
        """Pick the cheapest route for each slot of a block of dense columns."""
        encoded, nodes, n_slots = self.encoded, block.nodes, len(block.columns)
        n_rows, n_nodes = len(nodes.entries), len(nodes.sizes)
        if (
            not isinstance(encoded, DenseColumns)
            or not self.criterion.is_additive
            or n_rows * n_slots <= BLOCK_COST
        ):
            return np.zeros(n_slots, np.intp)
        if block.columns.shape[1] > 1 and n_rows > _ROWS_TO_ORDER * n_nodes:
            # With each node's slots in order of width, one wide column spoils only one slot.
            width = gather(encoded.n_codes * (encoded.density > MOSTLY_ZERO), block.columns)
            block.features = np.sort((width << 32) + block.features, axis=0) & 0xFFFFFFFF
            block.columns = self.columns_of(nodes.tree, block.features)
        some = block.columns[:, :: 1 + n_nodes // 64]
        cells = gather(encoded.n_codes, some).sum(axis=1) * (n_nodes / some.shape[1])
        cells *= (3 + len(block.scorer.totals)) / 4
        routes = (cells <= CELLS_A_ROW * n_rows) * _COUNTED
        routes[gather(encoded.density, some).sum(axis=1) <= MOSTLY_ZERO * some.shape[1]] = _NONZEROS
        # A few slots are not worth a block of their own, and any slot can be sorted.
        a_route = np.bincount(routes, minlength=3)
        if a_route[0]:
            routes *= gather(a_route, routes) * n_rows > BLOCK_COST
        return routes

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
                features = self._features(frontier, nodes, places % self.n_features)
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


def _size_classes(sizes: Array) -> Array:
    """Number sizes in classes that grow by at most half: a float's exponent and its first bit."""
    return (sizes.astype(np.float32).view(np.int32) >> 22) - 254
