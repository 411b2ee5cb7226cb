"""The search from top to bottom: draw features, search block by block, and choose."""

import numpy as np

from skensemble._engine.core.frontier import Frontier
from skensemble._engine.core.segments import Array, chunks, gather
from skensemble._engine.core.task import Rules
from skensemble._engine.criteria import Criterion
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.block import Block, Round
from skensemble._engine.depthwise.search.categories import LevelJudge
from skensemble._engine.depthwise.search.choice import TIE, Splits, choose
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
        self._counts_rows = (
            rules.min_samples_leaf > 1 or encoded.any_categorical or not criterion.is_additive
        )

    def best_splits(self, frontier: Frontier, index: Array) -> Splits | None:
        """Search the nodes `index` of the frontier. Not each of them need have a split."""
        n_nodes, features = len(frontier.sizes), self.features
        tolerance, varies = np.empty(n_nodes), np.full(n_nodes, not features.are_drawn)
        found = Round(
            self.encoded, self.criterion, self.rules, self.min_weight, frontier, tolerance, varies
        )
        encoded = self.encoded
        if self._levels is None and encoded.any_categorical and not encoded.random:
            assert isinstance(encoded, RankedColumns)
            self._levels = LevelJudge(encoded, self.reader, self.criterion, frontier)
        found.levels = self._levels
        self._search(found, index, None)
        # As in scikit-learn, the search goes on past max_features until a feature varies.
        next_place = np.full(n_nodes, features.n_slots)
        while len(index := self._advance(frontier, index[~gather(varies, index)], next_place)):
            self._search(found, index, next_place - 1)
        return choose(found.finalists, tolerance, frontier.seed) if found.finalists else None

    def _search(self, found: Round, index: Array, place: Array | None) -> None:
        """Search the drawn features, or for each node the one at its `place`."""
        n_slots = self.features.n_slots if place is None else 1
        sizes = gather(found.frontier.sizes, index)
        for members, layout in group_nodes(self.encoded, self.criterion, index, sizes, n_slots):
            nodes = found.frontier.select(members)
            scorer = self.criterion.scorer(nodes, layout)
            if self._counts_rows:
                scorer.count_rows(nodes.sizes)
            found.tolerance[members] = TIE * scorer.risk
            places = np.arange(n_slots)[:, None] if place is None else gather(place, members)[None]
            features = self.features.at(places, nodes)
            columns = self.features.columns_of(nodes.tree, features)
            search_block(Block(found, nodes, scorer, features, columns), self.reader, self.features)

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
