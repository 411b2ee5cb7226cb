"""Grow the trees of one round of histogram boosting after another, on data that is binned once."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from skensemble._engine.core.monotonic import UNBOUNDED, bounds_of_pair
from skensemble._engine.core.segments import Array, search_settings
from skensemble._engine.core.task import Fit, Matrix, Rules
from skensemble._engine.core.threads import Threads, stretches
from skensemble._engine.core.tree import Tree
from skensemble._engine.histogram.bins import bin_columns
from skensemble._engine.histogram.cuts import shrunk
from skensemble._engine.histogram.grower import Grower
from skensemble._engine.histogram.nodes import GrowingTree
from skensemble._engine.histogram.shard import Shard, Table, overshoot
from skensemble._engine.histogram.shards import Shards
from skensemble._engine.histogram.words import (
    TIGHT_ROWS,
    TINY,
    Magnitudes,
    Packing,
    WordFormat,
    tightest_packing,
)

_COARSE_FROM_ROWS = 4096  # with fewer, the rows cost too little to be worth packing tightly
# Beside a penalty of more times the sum of the hessians, coarse gains would overflow float32.
_LARGEST_COARSE_L2 = 1e5
# Trees grow side by side up to this many rows and cells in all, which keeps them in cache.
_TREE_ROWS, _TREE_CELLS = 1 << 18, 1 << 15
# A thread needs this many rows and values, or it spends its time waiting for the GIL.
_ROWS_A_THREAD, _VALUES_A_THREAD = 1 << 15, 1 << 19


class ShardLearner:
    """Grows trees that take Newton steps, from rows that only its `shards` see."""

    def __init__(self, shards: Shards, rules: Rules) -> None:
        self.shards, self.table, self.rules = shards, shards.table, rules
        self._least_gains: dict[int, float] = {}  # of the splits of the latest round's trees
        n_rows, cells = self.table.n_rows, self.table.cells
        # Tight words are unpacked for every few thousand rows, which many cells would make slow.
        has_few_cells = min(n_rows, TIGHT_ROWS) * cells.entries_a_row > self.table.layout.n_cells
        self._may_be_coarse = _COARSE_FROM_ROWS <= n_rows < 2**24 and has_few_cells
        # Coarse sums of hessians cannot be held to a limit of the user's.
        self._may_be_coarse &= not rules.min_child_weight

    def grow_trees(self, seeds: Sequence[int], derive: Callable[..., Any], *how: Any) -> list[Tree]:
        """Grow a tree for each seed. Then the shards can `add_by_leaf`.

        ``derive(shard, *how)`` must hand the shard its derivatives, and return the answer.
        """
        with search_settings():
            largest, samples, n_active = zip(*self.shards.ask(derive, *how), strict=True)
            series = self._magnitudes(largest, np.concatenate(samples, axis=1))
            packings, pulls, min_hessian = self._plan(series, len(seeds))
            trees: dict[int, Tree] = {}
            for group in self._groups(packings):
                grower = Grower(self.shards, self.rules, group, min_hessian, sum(n_active))
                trees |= self._close(
                    dict(zip(group, grower.grow(seeds, pulls, self._least_gains), strict=True))
                )
        return [trees[number] for number in range(len(seeds))]

    def _magnitudes(self, largest: Sequence[Array], sample: Array) -> list[Magnitudes]:
        totals, of_all = self.shards.totals(largest)
        sample[sample == 0] = np.inf
        sample.sort()
        typical = sample[:, sample.shape[1] // 2] if sample.size else np.zeros(len(sample))
        # The totals must be upper bounds, though their addends were rounded.
        slack = self.table.n_rows**2 * 2.0**-61 + self.table.n_rows * 2.0**-49
        figures = zip(totals.tolist(), of_all.tolist(), typical.tolist(), strict=True)
        return [Magnitudes(total + most * slack, most, own) for (total,), (most,), own in figures]

    def _plan(
        self, series: list[Magnitudes], n_trees: int
    ) -> tuple[list[Packing], list[Magnitudes], float]:
        """Return each tree's packing and pulls, and the least hessian of a leaf."""
        table, rules = self.table, self.rules
        gradients, hessians, rest = (
            series[:n_trees],
            series[n_trees:][:n_trees],
            series[2 * n_trees :],
        )
        pulls = gradients
        if table.is_weighted and table.wide.n_cells:
            pulls, rest = rest[:n_trees], rest[n_trees:]
        packings = []
        for g, h in zip_longest(gradients, hessians):
            is_mild = rules.l2 <= _LARGEST_COARSE_L2 * (table.n_rows if h is None else h.total)
            packings.append(tightest_packing(g, h, table.n_rows, self._may_be_coarse and is_mild))
        # The least hessian keeps fitted rows from getting leaves. It is lifted if small hessians
        # mark rows that are confidently wrong. Lighter rows than usual could not reach it anyway.
        excess = sum(overshoot(g.total, h.total) for g, h in zip(gradients, hessians, strict=False))
        is_astray = (rest[0].total if rest else excess) > 0
        least = 0.0 if is_astray else rules.min_hessian * table.typical_weight
        # A sum that equals the user's limit must pass however it is rounded.
        return packings, pulls, max(least, rules.min_child_weight * (1 - 1e-9))

    def _groups(self, packings: list[Packing]) -> list[dict[int, Packing]]:
        """Return the trees that grow side by side."""
        if len(packings) == 1:
            return [{0: packings[0]}]
        n_rows, n_cells = self.table.n_rows, self.table.layout.n_cells + 1
        fitting = min(_TREE_ROWS / n_rows, _TREE_CELLS / n_cells) * self.shards.latency
        by_format: dict[WordFormat, list[tuple[int, Packing]]] = {}
        for tree, packing in enumerate(packings):
            by_format.setdefault(packing.format, []).append((tree, packing))
        return [
            dict(alike[stretch])
            for alike in by_format.values()
            for stretch in stretches(len(alike), int(len(alike) / max(fitting, 1)) + 1)
        ]

    def _close(self, grown: dict[int, GrowingTree]) -> dict[int, Tree]:
        paths = {number: tree.leaf_paths for number, tree in grown.items()}
        sums, first, trees = self.shards.totals(self.shards.ask(Shard.close, paths))[0], 0, {}
        for number, tree in grown.items():
            trees[number] = self._with_values(tree, sums[:, first : first + len(paths[number])])
            first += len(paths[number])
        return trees

    def _with_values(self, grown: GrowingTree, leaf_sums: Array) -> Tree:
        """Give the nodes their values, from the leaves' fine sums and not from the words."""
        rules, table = self.rules, self.table
        g, *others = map(grown.add_up, leaf_sums)
        g = shrunk(g, rules.l1) if rules.l1 else g
        h = others[0] if others else grown.counts
        weight = others[1] if table.is_weighted else grown.counts
        h = np.maximum(h + rules.l2, TINY)
        value = -g / h
        if rules.monotonic is not None:
            value = value.clip(*self._bounds(grown, rules.monotonic, value.tolist()))
        value = np.minimum(np.maximum(value, -rules.max_step), rules.max_step)
        impurity = value * (2 * g + h * value) / weight
        return grown.tree(table.cells, table.layout, (weight, impurity, value[:, None]))

    def _bounds(self, grown: GrowingTree, monotonic: Array, steps: list[float]) -> Array:
        """Return the (2, nodes) bounds that the true steps set.

        Those of the search are off by its rounding, and later trees could not undo such a step.
        """
        bounds = [UNBOUNDED]
        for place in grown.parents:
            direction = monotonic.item(self.table.layout.feature.item(grown.nodes[place].cell))
            bounds += bounds_of_pair(
                bounds[place], direction, *steps[len(bounds) : len(bounds) + 2]
            )
        return np.array(bounds).T


class HistogramLearner(ShardLearner):
    """Bins `X` into a shard for each thread. Rows of zero `weight` shape no bin."""

    def __init__(
        self,
        X: Matrix,
        n_levels: Array,
        rules: Rules,
        max_bins: int,
        weight: Array | None,
        n_threads: int = 1,
    ) -> None:
        n_rows, n_features = map(int, X.shape)
        threads = Threads(max(1, min(n_threads, X.size // _VALUES_A_THREAD)))
        cells, bins_of = bin_columns(X, n_levels, max_bins, rules.min_samples_leaf, weight, threads)
        table = Table.of(cells, n_rows, n_features, weight)
        spans = stretches(n_rows, max(1, min(threads.count, n_rows // _ROWS_A_THREAD)))
        shards = threads.map(lambda rows: Shard(table, bins_of(rows), rows.start), spans)
        super().__init__(Shards(table, shards, threads), rules)
        self._weight: Array | None = None

    def grow(
        self, gradient: Array, hessian: Array | None, weight: Array | None, seeds: Sequence[int]
    ) -> list[Fit]:
        """Grow a tree for each row of the unweighted (trees, rows) derivatives.

        No hessian means ones. `weight` is that of the bins, of which more may be zero. Such a row
        is left out, but is still given its leaf.
        """
        if weight is not self._weight:
            self._weight = weight
            self.shards.ask(lambda own: own.set_bag(None if weight is None else weight[own.span]))

        def derive(shard: Shard) -> Any:
            own = None if hessian is None else hessian[:, shard.span]
            return shard.take_derivatives(gradient[:, shard.span], own)

        def leaves(shard: Shard, number: int, tree: Tree) -> Array:
            zeros = np.zeros(shard.bins.n_rows, np.intp)
            return shard.add_by_leaf(number, tree.is_leaf.nonzero()[0], zeros)

        return [
            Fit(tree, np.concatenate(self.shards.ask(leaves, number, tree)))
            for number, tree in enumerate(self.grow_trees(seeds, derive))
        ]
