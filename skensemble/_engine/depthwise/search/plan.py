"""The search from top to bottom: draw features, search block by block, and choose."""

from collections.abc import Iterator

import numpy as np

from skensemble._engine.core.frontier import Frontier
from skensemble._engine.core.segments import Array, chunks, gather
from skensemble._engine.core.task import Rules
from skensemble._engine.core.ties import TIE
from skensemble._engine.criteria import Criterion, Measures
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.block import Block, Context
from skensemble._engine.depthwise.search.categories import LevelJudge
from skensemble._engine.depthwise.search.choice import Finalists, Splits, choose
from skensemble._engine.depthwise.search.features import Features
from skensemble._engine.depthwise.search.grouping import group_nodes, search_costs
from skensemble._engine.depthwise.search.reading import reader_of
from skensemble._engine.depthwise.search.routing import search_block
from skensemble._engine.encoding.columns import Columns, RankedColumns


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
        self.reader = reader_of(encoded, len(tree_weights))
        self.features = Features(encoded.n_features, rules.max_features, views)
        # Real weights that sum to the limit must reach it in any unit, hence the allowance.
        least = rules.min_weight_fraction_leaf * (1 - TIE * (tree_weights.dtype.kind == "f"))
        self.min_weight = least * tree_weights if least else None
        self._levels: LevelJudge | None = None  # made when the roots are searched

    def best_splits(self, frontier: Frontier, measures: Measures, index: Array) -> Splits | None:
        """Search the nodes `index` of the frontier. Not each of them need have a split."""
        n_nodes, features, encoded = len(frontier.sizes), self.features, self.encoded
        if self._levels is None and encoded.any_categorical and self.rules.is_supervised:
            assert isinstance(encoded, RankedColumns)
            self._levels = LevelJudge(encoded, self.reader, measures, frontier)
        trust = self._levels.trust if self._levels else None
        context = Context(encoded, self.rules, self.min_weight, frontier, measures, trust)
        tolerance, varies = np.empty(n_nodes), np.zeros(n_nodes, bool)
        finalists: list[Finalists] = []
        place = None
        while len(index):
            for block in self._blocks(context, index, place):
                tolerance[block.nodes.index] = block.tolerance
                for found in search_block(block, self.reader):
                    finalists.append(found)
                    varies[found.shortlist.varying] = True
            if not features.are_drawn or not len(index := index[~gather(varies, index)]):
                break
            # As in scikit-learn, the search goes on past max_features until a feature varies.
            place = np.full(n_nodes, features.n_slots) if place is None else place + 1
            index = self._advance(frontier, index, place)
            place -= 1
        return choose(finalists, tolerance, frontier.seed) if finalists else None

    def _blocks(self, context: Context, index: Array, place: Array | None) -> Iterator[Block]:
        """Give the nodes their drawn features, or each the one at its `place` in their order."""
        n_slots = self.features.n_slots if place is None else 1
        sizes, measures = gather(context.frontier.sizes, index), context.measures
        for members, layout in group_nodes(self.encoded, measures, index, sizes, n_slots):
            nodes = context.frontier.select(members)
            places = np.arange(n_slots)[:, None] if place is None else gather(place, members)[None]
            features = self.features.at(places, nodes)
            columns = self.features.columns_of(nodes.tree, features)
            yield Block.of(context, nodes, layout, features, columns)

    def _advance(self, frontier: Frontier, index: Array, next_place: Array) -> Array:
        """Move each node's `next_place` just past the next feature that varies in it.

        Return the nodes that have such a feature. Each try looks four times as far as the last.
        """
        features, advanced = self.features, []
        n_slots = max(features.n_slots, 8)
        while len(index) and len(index := index[gather(next_place, index) < features.count]):
            n_slots = min(n_slots, features.count - int(gather(next_place, index).min()))
            sizes, stuck = gather(frontier.sizes, index), []
            costs = search_costs(self.encoded, self.criterion, sizes, n_slots)
            for part in chunks(costs, 2 * tuning.BLOCK):
                nodes = frontier.select(index[part])
                places = gather(next_place, nodes.index) + np.arange(n_slots)[:, None]
                tried = features.at(places % features.count, nodes)
                varies = self.reader.varies(features.columns_of(nodes.tree, tried), nodes)
                varies &= places < features.count
                has_any = varies.any(axis=0)
                next_place[nodes.index] += np.where(has_any, varies.argmax(axis=0) + 1, n_slots)
                advanced.append(nodes.index[has_any])
                stuck.append(nodes.index[~has_any])
            index, n_slots = np.concatenate(stuck), 4 * n_slots
        return np.concatenate(advanced) if advanced else index
