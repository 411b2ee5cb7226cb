"""Draw the bags of some trees and grow them: the task that a worker is sent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skensemble._engine.core.bags import Bags
from skensemble._engine.core.task import Rules, Sample, Target
from skensemble._engine.core.tree import Tree
from skensemble._engine.depthwise.grow import grow
from skensemble._engine.encoding.columns import encode

# The seed of each tree of a batch, and its columns unless it has them all.
Draws = list[tuple[int, Any]]


@dataclass(frozen=True)
class ForestPlan:
    """What the trees of one fit have in common, apart from X."""

    target: Target
    rules: Rules
    bags: Bags
    splitter: str
    # Class weights: a factor on each row's count in a bag, or a function from counts to factors.
    factors: np.ndarray | Callable[[np.ndarray], Any] | None = None


def grow_bags(columns: Any, plan: ForestPlan, batch: Draws) -> list[Tree]:
    """Grow a tree on the bag of each seed."""
    weights = _tree_weights(plan, [seed for seed, _ in batch])
    samples = [
        Sample(seed, weight, features)
        for (seed, features), weight in zip(batch, weights, strict=True)
    ]
    rules = plan.rules
    if rules.monotonic is None or samples[0].features is None:
        return grow(columns, plan.target, samples, rules)
    # Constraints follow their columns, so that each tree has rules of its own.
    own_rules = (replace(rules, monotonic=rules.monotonic[each.features]) for each in samples)
    return [
        grow(columns, plan.target, [sample], rules)[0]
        for sample, rules in zip(samples, own_rules, strict=True)
    ]


def _tree_weights(plan: ForestPlan, seeds: list[int]) -> list[np.ndarray | None]:
    bags, factors = plan.bags, plan.factors
    if bags.size is None:
        return [bags.weight] * len(seeds)
    weights: list[np.ndarray | None] = []
    member_weight = bags.member_weight
    for drawn in bags.counts(seeds):
        counts = drawn if member_weight is None else drawn * member_weight
        factor = factors(counts) if callable(factors) else factors
        weight = counts if factor is None else counts * factor
        # A bag may hold nothing but classes of zero weight, which then count alike.
        weights.append(weight if factor is None or weight.any() else counts)
    return weights


def isolate_bags(X: Any, n_levels: np.ndarray, plan: ForestPlan, batch: Draws) -> list[Tree]:
    """Grow isolation trees on an encoding of only the rows that they draw."""
    drawn = np.stack(list(plan.bags.rows(seed for seed, _ in batch)))
    rows, positions = np.unique(drawn, return_inverse=True)
    samples = [
        Sample(seed, np.bincount(bag, minlength=len(rows)), features)
        for (seed, features), bag in zip(batch, positions.reshape(drawn.shape), strict=True)
    ]
    columns = encode(X[rows], n_levels, splitter=plan.splitter)
    return grow(columns, no_target(len(rows)), samples, plan.rules)


def no_target(n_rows: int) -> Target:
    return Target("isolation", np.zeros((n_rows, 1)))
