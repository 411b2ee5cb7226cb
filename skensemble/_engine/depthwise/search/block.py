"""A block of pairs, and the one place where cuts are scored and held against the rules."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from skensemble._engine.core.frontier import Frontier, Selection
from skensemble._engine.core.segments import Array, chunks, flatnonzero, gather, zero_unless
from skensemble._engine.core.task import Rules
from skensemble._engine.core.ties import TIE
from skensemble._engine.criteria import Measures, Scorer
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.choice import Shortlist
from skensemble._engine.depthwise.search.cuts import Cuts
from skensemble._engine.depthwise.search.run_table import Runs
from skensemble._engine.encoding.columns import Columns

# Weights and means this close count as equal, so that a change of unit cannot tip a limit.
_SLACK = 1e-11


@dataclass(eq=False)
class Context:
    """What all blocks of one frontier share."""

    encoded: Columns
    rules: Rules
    min_weight: Array | None  # (trees,)
    frontier: Frontier
    measures: Measures
    trust: Callable[["Block", Runs], Array | None] | None  # in levels, if those are judged

    @property
    def is_additive(self) -> bool:
        return self.measures.criterion.is_additive


@dataclass(eq=False)
class Block:
    """Some nodes, each with a feature in each *slot*. Its size keeps the work in cache."""

    context: Context
    nodes: Selection
    layout: int
    scorer: Scorer
    features: Array  # (slots, nodes), or (slots, 1) if all nodes have the same
    columns: Array  # likewise: the features' places in the data

    @classmethod
    def of(
        cls, context: Context, nodes: Selection, layout: int, features: Array, columns: Array
    ) -> "Block":
        encoded, scorer = context.encoded, context.measures.scorer(nodes, layout)
        # Beside a table of raw numbers, categories are searched in blocks of their own.
        has_levels = encoded.any_categorical and (
            encoded.raw is None or gather(encoded.is_categorical, columns).all()
        )
        if context.rules.min_samples_leaf > 1 or has_levels or not context.is_additive:
            scorer.count_rows(nodes.sizes)
        return cls(context, nodes, layout, scorer, features, columns)

    def some_slots(self, slots: Array | slice) -> "Block":
        features, columns = self.features[slots], self.columns[slots]
        return Block(self.context, self.nodes, self.layout, self.scorer, features, columns)

    def some_pairs(self, is_wanted: Array) -> Iterator["Block"]:
        """Yield the pairs that a mask shaped like `features` marks, in blocks of their own."""
        node, slot = np.divmod(flatnonzero(is_wanted.T), len(is_wanted))
        if len(slot) == is_wanted.size:
            yield self
        elif len(slot) and is_wanted.shape[1] == 1:
            some = self.some_slots(slot)
            yield self.of(self.context, self.nodes, self.layout, some.features, some.columns)
        elif len(slot):
            yield from self._one_by_one(node, slot * is_wanted.shape[1] + node)

    def _one_by_one(self, node: Array, pair: Array) -> Iterator["Block"]:
        """Yield blocks of one slot, which list a node once for each of its pairs."""
        for part in chunks(gather(self.nodes.sizes, node), tuning.BLOCK):
            nodes = self.context.frontier.select(gather(self.nodes.index, node[part]))
            features, columns = (gather(a, pair[None, part]) for a in (self.features, self.columns))
            yield Block.of(self.context, nodes, self.layout, features, columns)

    @property
    def is_unconstrained(self) -> bool:
        rules = self.context.rules
        limits_size = rules.min_samples_leaf > 1 or self.context.min_weight is not None
        return not limits_size and rules.monotonic is None

    @property
    def tolerance(self) -> Array:
        """The width of a tie in each node, in the unit of its scores."""
        return TIE * self.scorer.risk

    def by_pair(self, per_slot: Array) -> Array:
        """Flatten an array shaped like `features` to one element a pair."""
        if per_slot.shape[1] == len(self.nodes.sizes):
            return per_slot.ravel()
        return per_slot.repeat(len(self.nodes.sizes))

    def spread_pairs(self, per_slot: Array) -> Array:
        """Make an array shaped like `features` broadcast against (slots, rows)."""
        return per_slot if per_slot.shape[1] == 1 else self.nodes.spread(per_slot)

    def pairs_at(self, places: Array) -> tuple[Array, Array]:
        """Return the pair and the row of flat places in a (slots, rows) array."""
        n_nodes, n_rows = len(self.nodes.sizes), len(self.nodes.entries)
        pair = places // n_rows
        row = places - pair * n_rows
        pair *= n_nodes
        pair += gather(self.nodes.owner, row)
        return pair, row

    def shortlist(self, cuts: Cuts, credit: Array | None = None) -> Shortlist:
        """Score the cuts, and keep those that may tie with their node's best.

        `credit` scales the scores, and a cut without credit does not count.
        """
        scorer, tolerance, varies = self.scorer, self.tolerance, None
        valid = cuts.valid if credit is None else credit > 0
        if (allowed := self._allowed(cuts)) is not None:
            varies = cuts.nodes_with(valid) if self.context.rules.max_features else None
            valid = allowed if valid is None else valid & allowed
        n_needed = tuning.SCREENED_FROM + tuning.SCREENED_A_NODE * len(tolerance)
        is_large = cuts.left[0].size >= n_needed
        if is_large and credit is None and (bounds := scorer.screen(cuts)) is not None:
            least = scorer.screened_below(_best(cuts, bounds[0], valid)) - tolerance
            hits = _reaching(cuts, bounds[1], valid, least.astype(bounds[1].dtype))
            return self.listing(cuts, hits, scorer.score(cuts.take(hits)), varies)
        score = scorer.score(cuts) if credit is None else scorer.score(cuts) * credit
        hits = _reaching(cuts, score, valid, _best(cuts, score, valid) - tolerance)
        return self.listing(cuts, hits, gather(score, hits), varies)

    def listing(self, cuts: Cuts, hits: Array, score: Array, varies: Array | None) -> Shortlist:
        """Look up the nodes and features of some cuts. `varies` marks nodes that had others."""
        slot, node = cuts.pairs(hits)
        width = self.features.shape[1]
        feature = gather(self.features, slot if width == 1 else slot * width + node)
        node = gather(self.nodes.index, node)
        varying = node if varies is None else self.nodes.index[varies]
        return Shortlist(hits, node, feature, score, varying)

    def _allowed(self, cuts: Cuts) -> Array | None:
        """Tell which cuts leave both children large enough and keep the monotonic constraints."""
        scorer, rules, min_weight = self.scorer, self.context.rules, self.context.min_weight
        allowed = scorer.admits(cuts)
        checks = []
        if rules.min_samples_leaf > 1:
            checks.append(cuts.left[-1] >= rules.min_samples_leaf)
            checks.append(cuts.left[-1] <= cuts.spread(self.nodes.sizes - rules.min_samples_leaf))
        if min_weight is not None:
            least = cuts.spread(gather(min_weight, self.nodes.tree))
            checks += [
                scorer.describe(s, cuts)[0] >= least for s in (cuts.left, scorer.right(cuts))
            ]
        if rules.monotonic is not None:
            direction = gather(rules.monotonic, self.features)
            if direction.any():
                checks.append(self._keeps_direction(cuts, cuts.spread_pairs(direction)))
        for check in checks:
            allowed = check if allowed is None else allowed & check
        return allowed

    def _keeps_direction(self, cuts: Cuts, direction: Array) -> Array:
        assert self.context.frontier.bounds is not None
        bounds = gather(self.context.frontier.bounds, self.nodes.index, axis=1)
        scorer = self.scorer
        unit = np.ones(bounds.shape[1]) if scorer.variance is None else np.sqrt(scorer.variance)
        if scorer.centre is not None:
            bounds = bounds - scorer.centre
        slack = cuts.spread(_SLACK * unit)
        lower, upper = cuts.spread(bounds[0]) - slack, cuts.spread(bounds[1]) + slack
        left, right = scorer.side_values(cuts)
        within = (np.minimum(left, right) >= lower) & (np.maximum(left, right) <= upper)
        return (direction == 0) | (within & (direction * (right - left) >= -slack))


def _best(cuts: Cuts, score: Array, valid: Array | None) -> Array:
    """Return each node's best score, having set those of invalid cuts to zero."""
    if valid is not None:
        zero_unless(score, valid)
    return cuts.best(score)


def _reaching(cuts: Cuts, score: Array, valid: Array | None, least: Array) -> Array:
    is_hit = score >= cuts.spread(least)
    if valid is not None:
        is_hit &= valid
    return flatnonzero(is_hit)
