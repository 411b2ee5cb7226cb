"""Grow one tree from histograms, always splitting the leaf that gains most."""

import heapq
from functools import partial
from operator import sub
from typing import TYPE_CHECKING

import numpy as np

from skensemble._engine.core.categories import lists_left
from skensemble._engine.core.segments import Array, gather
from skensemble._engine.depthwise.best_first import rounded
from skensemble._engine.histogram.bins import Rows, of_rows
from skensemble._engine.histogram.cuts import Cut, Limits, best_cut, shrunk, split_bounds
from skensemble._engine.histogram.growth import Growth, Node
from skensemble._engine.histogram.levels import LevelMoments
from skensemble._engine.histogram.words import Words

if TYPE_CHECKING:
    from skensemble._engine.histogram.learner import Binned

# Wide columns of no more cells than this are quicker to search than to judge, and seldom win.
_QUICK_CELLS = 100


class Grower:
    """`gradient` is the gradient behind the `words`, times the `weight`.

    A split takes some fifty NumPy calls, so on small data each line here counts. Calls on one
    node's flat arrays cost a third of those that broadcast over several nodes.
    """

    def __init__(
        self,
        data: "Binned",
        words: Words,
        gradient: Array,
        weight: Array | None,
        min_hessian: float,
        seed: int,
    ) -> None:
        self.data, self.words = data, words
        self.rules = rules = data.rules
        self.layout, self.cells = data.layout, data.bins.cells
        least = int(min(np.ceil(min_hessian / words.hessian_unit), 2**62))
        if least <= rules.min_samples_leaf:  # each row has at least one unit
            least = 0
        l2 = float(np.divide(rules.l2, words.hessian_unit))
        l1, unit = float(rules.l1 / words.gradient_unit), words.gradient_unit
        self.limits = Limits(rules.min_samples_leaf, l2, least, direction=data.direction, l1=l1)
        self._min_gain = rules.min_gain / unit * words.hessian_unit / unit
        self._least_rows = max(2 * rules.min_samples_leaf, rules.min_samples_split)
        self._levels = LevelMoments(data.wide, gradient, weight) if data.wide.bins else None
        draws = rules.max_features and rules.max_features < data.n_features
        self._random = np.random.default_rng(seed) if draws else None

    def grow(self, rows: Rows, n_active: int) -> Growth:
        """Grow on the first `n_active` of `rows`, and let the others follow."""
        rules, root = self.rules, Node(rows, [0, 0, n_active], 0)
        growth = Growth(root)
        if not (self.layout.n_cells and self.may_split(root)):
            return growth
        if rules.interactions is not None:
            root.groups = np.ones(len(rules.interactions), bool)
        first_column = self._sum(root)[:, : self.cells.width[0]]
        totals = first_column[:, -1] if self.layout.n_cuts else first_column.sum(axis=1)
        root.sums = totals.tolist()
        waiting: list[tuple[float, int]] = []
        self._offer(root, 0, waiting)
        for splits_left in range((rules.max_leaf_nodes or n_active) - 2, -1, -1):
            if not waiting:
                break
            place = heapq.heappop(waiting)[1]
            parent = growth.nodes[place]
            left, right = self._divide(parent)
            first = growth.split(place, left, right)
            if splits_left and (self.may_split(left) or self.may_split(right)):
                # Only the smaller child is summed; the other is the difference.
                small, large = (left, right) if left.sums[2] <= right.sums[2] else (right, left)
                large.histogram = parent.histogram
                large.histogram -= self._sum(small)
                if self._levels is not None:
                    large.moments = parent.moments
                    large.moments -= small.moments
                self._offer(left, first, waiting)
                self._offer(right, first + 1, waiting)
            del parent.histogram
        return growth

    def may_split(self, node: Node) -> bool:
        return node.sums[2] >= self._least_rows and node.depth != self.rules.max_depth

    def _sum(self, node: Node) -> Array:
        rows = node.rows[: int(node.sums[2])]
        node.histogram = self.data.summer.histogram(self.words, rows)
        if self._levels is not None:
            node.moments = self._levels.sum(rows)
        return node.histogram

    def _offer(self, node: Node, place: int, waiting: list[tuple[float, int]]) -> None:
        """Let a node wait for its turn, if it has a cut worth making."""
        if self.may_split(node) and (cut := self._search(node)) is not None:
            node.cut = cut
            heapq.heappush(waiting, (-rounded(cut.gain), place))
        else:
            del node.histogram

    def _best_cut(self, node: Node, limits: Limits) -> Cut | None:
        search = partial(best_cut, self.layout, node.histogram, node.sums, limits=limits)
        if self._levels is None:
            return search(None)
        wide = self.data.wide
        if node.depth and wide.n_cells <= _QUICK_CELLS:
            # Doubt only lowers gains, so it matters only if a wide column wins without it.
            cut = search(None)
            if cut is None or cut.cell < self.layout.n_cells - wide.n_cells:
                return cut
        return search(self._levels.trust(node.moments, node.histogram, node.sums[2]))

    def _search(self, node: Node) -> Cut | None:
        cut = self._best_cut(node, self._limits(node))
        return cut if cut is not None and cut.gain > self._min_gain else None

    def _limits(self, node: Node) -> Limits:
        """Apply the interaction constraints, then draw `max_features`' share of what is left."""
        rules, n_features, limits = self.rules, self.data.n_features, self.limits
        limits.bounds = node.bounds
        if rules.interactions is None and self._random is None:
            return limits
        is_allowed = np.ones(n_features, bool)
        if rules.interactions is not None:
            is_allowed = node.groups @ rules.interactions
        if rules.max_features and self._random is not None:
            features = self._random.permutation(is_allowed.nonzero()[0])
            is_allowed[features[-(-len(features) * rules.max_features // n_features) :]] = False
        limits.is_allowed = is_allowed[self.layout.feature_of_column].repeat(self.layout.widths)
        return limits

    def _divide(self, node: Node) -> tuple[Node, Node]:
        rules, rows, column = self.rules, node.rows, self.layout.column.item(node.cut.cell)
        left_rows, right_rows = self._sides(node, column)
        if not isinstance(rows, range):
            left_rows, right_rows = gather(rows, left_rows), gather(rows, right_rows)
        left = Node(left_rows, node.cut.left, node.depth + 1)
        right = Node(right_rows, list(map(sub, node.sums, left.sums)), left.depth)
        if rules.interactions is not None:
            is_kept = rules.interactions[:, self.cells.feature[column]]
            left.groups = right.groups = node.groups & is_kept
        if rules.monotonic is not None:
            l1, l2 = self.limits.l1, self.limits.l2
            sums = ((shrunk(side.sums[0], l1), side.sums[1] + l2) for side in (left, right))
            direction = rules.monotonic[self.cells.feature[column]]
            left.bounds, right.bounds = split_bounds(node.bounds, direction, *sums)
        return left, right

    def _sides(self, node: Node, column: int) -> tuple[Array, Array]:
        """Return the places among the node's rows that go left, and those that go right."""
        layout, cut, bins = self.layout, node.cut, of_rows(self.data.bins.column(column), node.rows)
        if cut.order is not None:
            is_left = gather(self._list_levels(node, cut.order, column), bins)
        else:
            is_left = bins <= layout.bin.item(cut.cell)
            if layout.missing_left.item(cut.cell):
                is_left |= bins == layout.missing_bin.item(column)
        return is_left.nonzero()[0], (~is_left).nonzero()[0]

    def _list_levels(self, node: Node, order: Array, column: int) -> Array:
        """Settle which side of a category split is listed and goes left. Tell it for each bin."""
        layout, cut, width = self.layout, node.cut, self.cells.width.item(column)
        first = cut.cell - layout.bin.item(cut.cell)
        start, last = first - layout.n_cuts, cut.cell - layout.n_cuts
        is_listed, is_present = np.zeros(width, bool), node.histogram[2, first : first + width] > 0
        is_listed[order[start : last + 1] - start] = True
        has_missing = self.cells.has_missing[column] and is_present[-1]
        if not lists_left(cut.left[2], node.sums[2], has_missing, is_listed[-1]):
            is_listed, cut.left = ~is_listed, list(map(sub, node.sums, cut.left))
        is_listed &= is_present
        node.levels = layout.edge[first : first + width][is_listed]
        return is_listed
