"""Grow a batch of trees, one depth at a time."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skensemble._engine.core import missing
from skensemble._engine.core.draws import child_seeds, root_seeds
from skensemble._engine.core.frontier import ROW_BITS, Frontier
from skensemble._engine.core.levels import LevelSets
from skensemble._engine.core.monotonic import child_bounds
from skensemble._engine.core.segments import (
    Array,
    flatnonzero,
    gather,
    owners,
    search_settings,
    starts_of,
)
from skensemble._engine.core.task import Rules, Sample, Target
from skensemble._engine.core.tree import Tree
from skensemble._engine.core.weights import weighted_rows
from skensemble._engine.criteria import CRITERIA, Measures
from skensemble._engine.depthwise.assemble import Layer, assemble
from skensemble._engine.depthwise.best_first import Standings
from skensemble._engine.depthwise.guide import Guide
from skensemble._engine.depthwise.limits import gains_enough, has_room
from skensemble._engine.depthwise.search import Search, Splits
from skensemble._engine.encoding.columns import Columns, DenseColumns, RankedColumns, encode

# Rows in a batch: enough that the deep, thin layers of its trees still fill blocks.
BATCH_ROWS = 1 << 19


def batch_size(columns: Columns, n_rows_per_tree: int) -> int:
    """Return how many trees are best grown in one call."""
    return max(
        1, min(BATCH_ROWS // max(n_rows_per_tree, 1), 8 * BATCH_ROWS // columns.n_rows, 4096)
    )


def grow(columns: Columns, target: Target, samples: Sequence[Sample], rules: Rules) -> list[Tree]:
    """Grow one tree for each sample. A tree does not depend on the others in its batch."""
    if columns.raw is not None and not CRITERIA[target.criterion].is_additive:
        columns = encode(columns.raw.T.astype(float), columns.is_categorical, "random", ranked=True)
    n_outputs = target.y.shape[1]
    at_once = max(1, BATCH_ROWS // (n_outputs * columns.n_rows))
    if n_outputs > 1 and len(samples) > at_once:  # a batch holds each output of each of its rows
        batches = (samples[first : first + at_once] for first in range(0, len(samples), at_once))
        return [tree for batch in batches for tree in grow(columns, target, batch, rules)]
    if not target.stride and all(sample.weight is samples[0].weight for sample in samples):
        drawn = [weighted_rows(samples[0].weight, columns.n_rows)]
    else:
        drawn = [weighted_rows(sample.weight, columns.n_rows) for sample in samples]
    if len({weight.dtype for _, weight, _ in drawn}) > 1:  # counts and real weights score apart
        return [grow(columns, target, [sample], rules)[0] for sample in samples]
    return DepthwiseGrower(columns, target, samples, drawn, rules).grow()


class DepthwiseGrower:
    """`drawn` holds the `weighted_rows` of each sample, or the one that all of them share."""

    def __init__(
        self,
        columns: Columns,
        target: Target,
        samples: Sequence[Sample],
        drawn: list[tuple[Array, Array, float]],
        rules: Rules,
    ) -> None:
        self.columns, self.rules = columns, rules
        rows, weight = (np.concatenate([some[part] for some in drawn]) for part in (0, 1))
        sizes = np.array([len(some[0]) for some in drawn])
        own_rows = rows + target.stride * owners(sizes) if target.stride else rows
        self.criterion = CRITERIA[target.criterion](target, own_rows, weight)
        entries = (self.criterion.kinds << ROW_BITS) | rows
        n_sharing = len(samples) // len(drawn)  # then the criterion's tables stay in cache
        self.weight_units = np.array([some[2] for some in drawn] * n_sharing)
        self.tree_weights = np.add.reduceat(weight, starts_of(sizes)).repeat(n_sharing)
        sizes = sizes.repeat(n_sharing)
        self.frontier = Frontier(
            np.tile(entries, n_sharing) if n_sharing > 1 else entries,
            sizes,
            np.arange(len(sizes)),
            root_seeds([sample.seed for sample in samples]),
        )
        if rules.monotonic is not None:
            self.frontier.bounds = np.array([[-np.inf], [np.inf]]).repeat(len(sizes), axis=1)
        views = None if samples[0].features is None else np.array([s.features for s in samples])
        self.search = Search(columns, self.criterion, rules, self.tree_weights, views)
        self.guide = Guide.of(columns, samples, weight, rules)
        self.standings = (
            Standings(rules.max_leaf_nodes, len(sizes)) if rules.max_leaf_nodes else None
        )

    @search_settings()
    def grow(self) -> list[Tree]:
        layers: list[Layer] = []
        while (splits := self._add_layer(layers)) is not None and len(splits.node):
            self._divide(layers[-1], splits)
            if self.guide:
                self.guide.record(splits, self.frontier.sizes)
        return assemble(layers, self.columns, self.rules, self.weight_units, self.criterion)

    def _add_layer(self, layers: list[Layer]) -> Splits | None:
        """Measure the frontier, record it as a layer, and search its open nodes."""
        frontier = self.frontier
        measures = self.criterion.measure(frontier)
        is_open = self.may_split(frontier, measures, len(layers))
        if layers:
            self._review(layers[-1], measures, is_open)
        statistics = measures.weight, measures.impurity, measures.value
        layers.append(Layer(frontier.tree, frontier.sizes, *statistics, frontier.bounds))
        return self.best_splits(measures, flatnonzero(is_open)) if is_open.any() else None

    def best_splits(self, measures: Measures, index: Array) -> Splits | None:
        search = partial(self.search.best_splits, self.frontier, measures)
        return self.guide.best_splits(search, index) if self.guide else search(index)

    def may_split(self, frontier: Frontier, measures: Measures, depth: int | Array) -> Array:
        is_open = has_room(self.rules, frontier.sizes, depth)
        is_open &= measures.is_mixed
        if self.search.min_weight is not None:
            is_open &= measures.weight >= 2 * gather(self.search.min_weight, frontier.tree)
        return is_open

    def _review(self, parents: Layer, children: Measures, is_open: Array) -> None:
        """Apply the rules that need a split's children: bounds, least gain and best-first order."""
        rules, frontier, splits = self.rules, self.frontier, parents.splits
        assert splits is not None
        if rules.monotonic is not None:
            assert frontier.bounds is not None
            left, right = self.criterion.values(children.value, children.weight)[:, -1].reshape(
                2, -1
            )
            direction = gather(rules.monotonic, splits.feature)
            frontier.bounds = np.hstack(child_bounds(frontier.bounds, direction, left, right))
        if not (rules.min_impurity_decrease or self.standings):
            return
        tree = frontier.tree[: len(splits.node)]
        risk = gather(parents.weight * parents.impurity, splits.node)
        gain = risk - (children.weight * children.impurity).reshape(2, -1).sum(axis=0)
        least = rules.min_impurity_decrease / self.criterion.impurity_unit
        parents.is_kept = gains_enough(gain, risk, least * gather(self.tree_weights, tree))
        if self.standings:
            parents.is_kept = self.standings.admit(tree, splits.node, gain, parents.is_kept)
        is_open &= np.tile(parents.is_kept, 2)

    def _divide(self, layer: Layer, splits: Splits) -> None:
        """Make the frontier of the children: all left ones, then all right ones."""
        frontier, index = self.frontier, splits.node
        tree = gather(frontier.tree, index)
        layer.splits, layer.columns = splits, self.search.features.columns_of(tree, splits.feature)
        is_left, has_missing = self._sides(layer, splits)
        is_right = ~is_left
        if len(index) < len(frontier.sizes):
            is_split = np.zeros(len(frontier.sizes), bool)
            is_split[index] = True
            is_split = frontier.spread(is_split)
            is_left &= is_split
            is_right &= is_split
        left, right = flatnonzero(is_left), flatnonzero(is_right)
        entries = np.empty(len(left) + len(right), np.int64)
        frontier.entries.take(left, None, entries[: len(left)], "wrap")
        frontier.entries.take(right, None, entries[len(left) :], "wrap")
        n_left = gather(frontier.count(is_left, left), index)
        n_right = gather(frontier.sizes, index) - n_left
        splits.missing_left = missing.goes_left(splits.missing_left, has_missing, n_left, n_right)
        sizes = np.concatenate([n_left, n_right])
        self.frontier = Frontier(
            entries,
            sizes,
            np.concatenate([tree, tree]),
            child_seeds(gather(frontier.seed, index)),
            None if frontier.bounds is None else gather(frontier.bounds, index, axis=1),
        )

    def _sides(self, layer: Layer, splits: Splits) -> tuple[Array, Array]:
        """Tell which rows go left, and which splits already have a side for missing values."""
        frontier, encoded, columns = self.frontier, self.columns, layer.columns

        def of_nodes(per_split: Array) -> Array:
            if len(per_split) == len(frontier.sizes):
                return per_split
            per_node = np.zeros(len(frontier.sizes), per_split.dtype)
            per_node[splits.node] = per_split
            return per_node

        if isinstance(encoded, DenseColumns) and encoded.raw is not None:
            splits.low = encoded.scales.last_code(columns, splits.high).astype(splits.low.dtype)
        codes = self.search.reader.read(of_nodes(columns)[None], frontier)[0]
        is_left = codes <= frontier.spread(of_nodes(splits.low))
        if isinstance(encoded, DenseColumns) and encoded.source is not None:
            layer.gaps = np.empty((2, len(columns)))
            for values, code in zip(layer.gaps, (splits.low, splits.high), strict=True):
                places = flatnonzero(codes == frontier.spread(of_nodes(code)))
                first = gather(places, places.searchsorted(gather(frontier.starts, splits.node)))
                values[:] = encoded.source[gather(frontier.rows, first), columns]
        has_missing = gather(encoded.has_missing, columns)
        if encoded.any_missing and has_missing.any():
            if isinstance(encoded, RankedColumns):
                missing_code = gather(encoded.scales.missing_code, columns).astype(codes.dtype)
                is_missing = codes == frontier.spread(of_nodes(missing_code))
            else:
                is_missing = np.isnan(codes)
            has_missing = gather(frontier.any(is_missing), splits.node)
            is_left |= is_missing & frontier.spread(of_nodes(splits.missing_left))
        if len(splits.level_split):
            by_level = gather(encoded.is_categorical, columns)
            sets = LevelSets(splits.level_split, splits.level_code, len(columns))
            rows = flatnonzero(frontier.spread(of_nodes(by_level)))
            split = flatnonzero(by_level)
            split = split.repeat(gather(frontier.sizes, splits.node[split]))
            is_left[rows] = sets.contain(split, gather(codes, rows))
            has_missing |= by_level
        return is_left, has_missing
