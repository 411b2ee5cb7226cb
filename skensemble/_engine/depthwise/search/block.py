"""A block of pairs, and the one place where cuts are scored and held against the rules."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from skensemble._engine.core.frontier import Frontier, Selection
from skensemble._engine.core.segments import Array, flatnonzero, gather, zero_unless
from skensemble._engine.core.task import Rules
from skensemble._engine.criteria import Criterion, Scorer
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.cuts import Cuts
from skensemble._engine.encoding.columns import Columns

if TYPE_CHECKING:
    from skensemble._engine.depthwise.search.categories import LevelJudge

# Weights and means this close count as equal, so that a change of unit cannot tip a limit.
_SLACK = 1e-11


@dataclass(eq=False)
class Round:
    """The search of one frontier: what all its blocks share, and what they have found."""

    encoded: Columns
    criterion: Criterion
    rules: Rules
    min_weight: Array | None  # (trees,)
    frontier: Frontier
    tolerance: Array  # (frontier nodes,) the width of a tie, in the unit of the node's scores
    varies: Array  # (frontier nodes,) whether a cut was seen, be it against the rules
    levels: "LevelJudge | None" = None  # if the best subsets of levels are searched
    finalists: list[Finalists] = field(default_factory=list)


@dataclass(eq=False)
class Block:
    """Some nodes, each with a feature in each *slot*. Its size keeps the work in cache."""

    round: Round
    nodes: Selection
    scorer: Scorer
    features: Array  # (slots, nodes), or (slots, 1) if all nodes have the same
    columns: Array  # likewise: the features' places in the data

    @property
    def is_unconstrained(self) -> bool:
        rules = self.round.rules
        return (
            rules.min_samples_leaf == 1
            and self.round.min_weight is None
            and rules.monotonic is None
        )

    @property
    def only_ascends(self) -> bool:
        """Whether the cuts are all those of the ascending order: no gaps, levels or draws."""
        encoded = self.round.encoded
        if encoded.random or not (encoded.any_missing or encoded.any_categorical):
            return not encoded.random
        return not gather(encoded.has_missing | encoded.is_categorical, self.columns).any()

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
        pair += gather(self.nodes.spread(np.arange(n_nodes)), row)
        return pair, row

    def shortlist(self, cuts: Cuts, credit: Array | None = None) -> tuple[Array, Array]:
        """Score the cuts; return those that may tie with their node's best, and their scores.

        `credit` scales the scores, and a cut without credit does not count.
        """
        scorer, valid = self.scorer, cuts.valid if credit is None else credit > 0
        if (allowed := self._allowed(cuts)) is not None:
            if not gather(self.round.varies, self.nodes.index).all():
                seen = np.ones(allowed.shape, np.uint8) if valid is None else valid.view(np.uint8)
                self.round.varies[self.nodes.index[cuts.best(seen) > 0]] = True
            valid = allowed if valid is None else valid & allowed
        tolerance = gather(self.round.tolerance, self.nodes.index)
        n_cuts = cuts.left.size // len(cuts.left)
        is_large = n_cuts >= tuning.SCREENED_FROM + tuning.SCREENED_A_NODE * len(tolerance)
        if is_large and credit is None and (bounds := scorer.screen(cuts)) is not None:
            least = scorer.screened_below(_best(cuts, bounds[0], valid)) - tolerance
            hits = _reaching(cuts, bounds[1], valid, least.astype(bounds[1].dtype))
            return hits, scorer.score(cuts.take(hits))
        score = scorer.score(cuts) if credit is None else scorer.score(cuts) * credit
        hits = _reaching(cuts, score, valid, _best(cuts, score, valid) - tolerance)
        return hits, gather(score, hits)

    def nominate(
        self,
        cuts: Cuts,
        hits: Array,
        score: Array,
        low: Array,
        high: Array,
        missing_left: Array | None = None,
        listed: tuple[Array, Array, Array] | None = None,
    ) -> None:
        """Enter the shortlisted cuts for the final choice."""
        slot, node = cuts.pairs(hits)
        width = self.features.shape[1]
        feature = gather(self.features, slot if width == 1 else slot * width + node)
        if missing_left is None:
            missing_left = np.zeros(len(hits), bool)
        node = gather(self.nodes.index, node)
        self.round.varies[node] = True
        self.round.finalists.append(
            Finalists(node, feature, score, low, high, missing_left, listed)
        )

    def _allowed(self, cuts: Cuts) -> Array | None:
        """Tell which cuts leave both children large enough and keep the monotonic constraints."""
        scorer, rules, min_weight = self.scorer, self.round.rules, self.round.min_weight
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
        assert self.round.frontier.bounds is not None
        bounds = gather(self.round.frontier.bounds, self.nodes.index, axis=1)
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
