"""Grow a tree whose categorical tests have one child for each level.

Such a test is stored as a subtree of binary category splits that halve the levels, so that the
tree is an ordinary `Tree`. The splits of that subtree below its top are *inner* nodes.
"""

import numpy as np

from skensemble._engine.core.frontier import Frontier
from skensemble._engine.core.segments import (
    Array,
    first_of_each,
    flatnonzero,
    gather,
    ranges,
    sizes_of,
)
from skensemble._engine.core.task import Rules, Sample, Target
from skensemble._engine.core.tree import Tree
from skensemble._engine.core.weights import weighted_rows
from skensemble._engine.criteria import Measures
from skensemble._engine.depthwise.grow import DepthwiseGrower
from skensemble._engine.depthwise.search import Splits
from skensemble._engine.encoding.columns import Columns


def grow_multiway(columns: Columns, target: Target, sample: Sample, rules: Rules) -> Tree:
    """Grow one classification tree. `rules.multiway` names its criterion."""
    drawn = weighted_rows(sample.weight, columns.n_rows)
    return _MultiwayGrower(columns, target, [sample], [drawn], rules).grow()[0]


def inner_nodes(tree: Tree) -> Array:
    """Tell which nodes only carry on their parent's test."""
    parents, by_level = tree.parents(), np.isnan(tree.threshold)
    return (parents >= 0) & by_level & by_level[parents] & (tree.feature == tree.feature[parents])


class _MultiwayGrower(DepthwiseGrower):
    depth = np.zeros(1, np.intp)  # of each frontier node, counting a multiway test as one
    testing = np.full(1, -1)  # the feature whose levels its parent halved, if any

    def may_split(self, frontier: Frontier, measures: Measures, depth: int | Array) -> Array:
        children = flatnonzero(self.testing >= 0)
        if len(children):
            nodes = frontier.select(children)
            has_levels = self.search.reader.varies(self.testing[children][None], nodes)[0]
            self.testing[children[~has_levels]] = -1
        return super().may_split(frontier, measures, self.depth) | (self.testing >= 0)

    def best_splits(self, measures: Measures, index: Array) -> Splits | None:
        is_inner, n_nodes = self.testing >= 0, len(self.testing)
        free = index[~is_inner[index]]
        found = super().best_splits(measures, free) if len(free) else None
        feature, (low, high) = self.testing.copy(), np.zeros((2, n_nodes), np.intp)
        missing_left = np.zeros(n_nodes, bool)
        if found is not None:
            feature[found.node], missing_left[found.node] = found.feature, found.missing_left
            low[found.node], high[found.node] = found.low, found.high
        index = flatnonzero(feature >= 0)
        by_level = self.columns.is_categorical[feature[index]]
        halved = flatnonzero(by_level)
        split, code = self._first_halves(index[halved], feature[index[halved]])
        self.depth = np.tile(self.depth[index] + ~is_inner[index], 2)
        testing = np.where(by_level, gather(feature, index), -1)
        self.testing = np.tile(testing, 2)
        chosen = feature[index], low[index], high[index], missing_left[index]
        return Splits(index, *chosen, halved[split], code)

    def _first_halves(self, index: Array, feature: Array) -> tuple[Array, Array]:
        """Return half of each node's levels, never the missing one or else the largest.

        That one stays on the right throughout, and so receives the levels that are not listed.
        """
        if not len(index):
            return index, index
        nodes, scales = self.frontier.select(index), self.columns.scales  # type: ignore[attr-defined]
        codes = self.search.reader.read(feature[None], nodes)[0]
        keys, counts = np.unique((nodes.owner << 32) + codes, return_counts=True)
        node, code = keys >> 32, keys & 0xFFFFFFFF
        order = np.lexsort((counts, code == scales.missing_code[feature][node], node))
        starts = first_of_each(node)
        listed = order[ranges(starts, sizes_of(starts, len(node)) // 2)]
        return node[listed], code[listed]
