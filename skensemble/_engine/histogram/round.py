"""Grow trees side by side from histograms, so that each pass of NumPy calls serves them all."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from skensemble._engine.draws import drawn_features, root_seeds
from skensemble._engine.histogram.cuts import Found, Limits, best_cuts, steps
from skensemble._engine.histogram.growth import Growth, Node
from skensemble._engine.histogram.sums import Rows
from skensemble._engine.histogram.words import Words
from skensemble._engine.monotonic import child_bounds
from skensemble._engine.segments import Array, gather

if TYPE_CHECKING:
    from skensemble._engine.histogram.learner import Binned

# How many entries are worth summing on speculation to save a pass.
_PASS_COST = 8000
_CELLS_A_PASS = 1 << 16  # more would leave the cache


class Round:
    """`gradient` is the weighted (trees, rows) gradient behind the `words`."""

    def __init__(self, data: "Binned", words: Words, gradient: Array, min_hessian: float) -> None:
        self.data, self.words = data, words
        self.rules, self.layout, self.cells = data.rules, data.layout, data.bins.cells
        self.l2 = self.rules.l2 / words.hessian_unit
        self.min_hessian: Array | None = np.ceil(min_hessian / words.hessian_unit)
        if self.min_hessian.max() <= self.rules.min_samples_leaf:  # each row has at least one unit
            self.min_hessian = None
        elif words.dtype is np.int32:
            self.min_hessian = np.minimum(self.min_hessian, 2**31 - 1).astype(np.int32)
        self.least_rows = max(2 * self.rules.min_samples_leaf, self.rules.min_samples_split)
        self.scaled = None  # the gradients in the unit of the words, where levels need their noise
        if len(self.layout.level_widths):
            self.scaled = gradient / words.gradient_unit[:, None]

    def grow(self, rows: Rows, n_active: int, seeds: Sequence[int]) -> list[Growth]:
        """Grow on the first `n_active` of `rows`, and let the others follow."""
        data, rules = self.data, self.rules
        groups = None if rules.interactions is None else np.ones(len(rules.interactions), bool)
        roots = [
            Node(tree, rows, [0.0, 0.0, n_active], 0, int(seed), groups=groups)
            for tree, seed in enumerate(seeds)
        ]
        if self.layout.n_cells and self._may_split(roots[0]):
            for part in self._passes(roots, 1):
                self._search_roots(part, rows[:n_active])
        growths = growing = [Growth(root, rules.max_leaf_nodes or n_active) for root in roots]
        # A leaf expanded in vain costs its rows and two searches; one expanded later costs a pass.
        leaf_cost = n_active * (data.bins.entries_a_row + 8) / 32 + 8 * self.layout.n_cells
        boldness = min(1, _PASS_COST * (1 + (self.scaled is not None)) / (leaf_cost + _PASS_COST))
        while growing:
            bold = boldness / len(growing) ** 0.5 if rules.max_leaf_nodes else 1
            wanted = [(growth, growth.wanted(bold)) for growth in growing]
            growing, parents = [growth for growth, nodes in wanted if nodes], []
            for growth, nodes in wanted:
                for node in nodes:
                    left, right = node.children = self._divide(node)
                    if growth.splits_left > 1 and (self._may_split(left) or self._may_split(right)):
                        parents.append(node)
            for part in self._passes(parents, 2):
                self._search_children(part)
        return growths

    def _passes(self, nodes: list[Node], searches: int) -> list[list[Node]]:
        size = max(1, _CELLS_A_PASS // (searches * max(1, self.layout.n_cells)))
        return [nodes[first : first + size] for first in range(0, len(nodes), size)]

    def _may_split(self, node: Node) -> bool:
        return node.sums[2] >= self.least_rows and node.depth != self.rules.max_depth

    def _sides(self, node: Node, column: int) -> tuple[Array, Array]:
        """Return the places among the node's rows that go left, and those that go right."""
        layout, bins = self.layout, self.data.bins.column(column)
        if not isinstance(node.rows, range):
            bins = gather(bins, node.rows)
        if node.listed is not None:
            is_listed = np.zeros(self.cells.width[column], bool)
            is_listed[node.listed] = True
            is_left = gather(is_listed, bins)
        else:
            is_left = bins <= int(layout.bin[node.cell])
            if layout.missing_left[node.cell]:
                is_left |= bins == int(layout.missing_bin[column])
        return is_left.nonzero()[0], (~is_left).nonzero()[0]

    def _divide(self, node: Node) -> tuple[Node, Node]:
        rules, column = self.rules, self.layout.column[node.cell]
        assert node.left_sums is not None
        left_rows, right_rows = self._sides(node, column)
        if not isinstance(node.rows, range):
            left_rows, right_rows = gather(node.rows, left_rows), gather(node.rows, right_rows)
        right_sums = [whole - part for whole, part in zip(node.sums, node.left_sums, strict=True)]
        seed = (node.seed * 0x5851F42D4C957F2D + 1) % 2**63
        left = Node(node.tree, left_rows, node.left_sums, node.depth + 1, seed)
        right = Node(node.tree, right_rows, right_sums, node.depth + 1, seed + 1)
        if rules.interactions is not None:
            is_kept = rules.interactions[:, self.cells.feature[column]]
            left.groups = right.groups = node.groups & is_kept
        if rules.monotonic is not None:
            bounds = np.array([node.lower, node.upper])
            gradient, hessian, *_ = np.array([left.sums, right.sums], np.float64).T
            values = steps(gradient, hessian + self.l2[node.tree], bounds)
            direction = rules.monotonic[self.cells.feature[column]]
            own = child_bounds(bounds, direction, *values)
            (left.lower, left.upper), (right.lower, right.upper) = own
        return left, right

    def _search_roots(self, roots: list[Node], rows: Rows) -> None:
        histograms: Array = np.empty(
            (len(roots), len(self.words.fields), self.layout.n_cells), self.words.dtype
        )
        self.data.summer.fill(histograms, self.words, [(root.tree, rows) for root in roots])
        first_column = histograms[..., : self.cells.width[0]]
        totals = first_column[..., -1] if self.layout.n_cuts else first_column.sum(axis=-1)
        for root, sums in zip(roots, totals.tolist(), strict=True):
            root.sums, root.squares = sums, self._squares(root.tree, rows)
        self._search(roots, histograms)

    def _search_children(self, parents: list[Node]) -> None:
        """Sum the smaller child of each parent; the other is the difference."""
        children = (parent.children for parent in parents if parent.children)
        pairs = [(a, b) if a.sums[2] <= b.sums[2] else (b, a) for a, b in children]
        order = sorted(range(len(pairs)), key=lambda number: not self._may_split(pairs[number][0]))
        parents, pairs = [parents[number] for number in order], [pairs[number] for number in order]
        wanted = [(small.tree, small.rows[: int(small.sums[2])]) for small, _ in pairs]
        shape = 2 * len(parents), len(self.words.fields), self.layout.n_cells
        histograms: Array = np.empty(shape, self.words.dtype)
        of_small = histograms[len(parents) :]
        self.data.summer.fill(of_small, self.words, wanted)
        for number, (parent, (small, large)) in enumerate(zip(parents, pairs, strict=True)):
            assert parent.histogram is not None
            np.subtract(parent.histogram, of_small[number], out=histograms[number])
            parent.histogram, small.squares = None, self._squares(*wanted[number])
            large.squares = parent.squares - small.squares
        nodes = [large for _, large in pairs] + [
            small for small, _ in pairs if self._may_split(small)
        ]
        self._search(nodes, histograms[: len(nodes)])

    def _squares(self, tree: int, rows: Rows) -> float:
        if self.scaled is None:
            return 0.0
        gradient = self.scaled[tree] if isinstance(rows, range) else gather(self.scaled[tree], rows)
        return float(np.einsum("r,r", gradient, gradient))

    def _search(self, nodes: list[Node], histograms: Array) -> None:
        rules, trees = self.rules, np.array([node.tree for node in nodes])
        limits = Limits(
            rules.min_samples_leaf,
            self.l2[trees] if rules.l2 else None,
            None if self.min_hessian is None else self.min_hessian[trees],
            np.array([node.squares for node in nodes]),
        )
        allowed = self._allowed_features(nodes)
        if allowed is not None:
            limits.allowed = allowed[:, self.cells.feature]
        if rules.monotonic is not None:
            limits.direction = rules.monotonic[self.cells.feature]
            limits.bounds = np.array([(node.lower, node.upper) for node in nodes]).T
        found = self._best_cuts(
            nodes, histograms, np.array([node.sums for node in nodes], histograms.dtype), limits
        )
        cuts = zip(
            nodes, found.gain.tolist(), found.cell.tolist(), found.left.tolist(), strict=True
        )
        for number, (node, gain, cell, left_sums) in enumerate(cuts):
            if self._accepts(node, gain):
                node.gain, node.cell, node.left_sums = max(gain, 1e-300), cell, left_sums
                node.histogram, node.listed = histograms[number], found.listed.get(number)

    def _best_cuts(
        self, nodes: list[Node], histograms: Array, totals: Array, limits: Limits
    ) -> Found:
        return best_cuts(self.layout, histograms, totals, limits)

    def _accepts(self, node: Node, gain: float) -> bool:
        return gain > 0

    def _allowed_features(self, nodes: list[Node]) -> Array | None:
        """Apply the interaction constraints, then draw `max_features`' share of what is left."""
        rules, n_features = self.rules, self.data.n_features
        allowed = None
        if rules.interactions is not None:
            allowed = np.array([rules.interactions[node.groups].any(axis=0) for node in nodes])
        if rules.max_features and rules.max_features < n_features:
            if allowed is None:
                allowed = np.ones((len(nodes), n_features), bool)
            seeds = root_seeds([node.seed for node in nodes])
            order = drawn_features(seeds, n_features, np.arange(n_features)[:, None]).T
            in_order = np.take_along_axis(allowed, order, axis=1)
            quota = np.ceil(allowed.sum(axis=1, keepdims=True) * rules.max_features / n_features)
            np.put_along_axis(allowed, order, in_order & (in_order.cumsum(axis=1) <= quota), axis=1)
        return allowed
