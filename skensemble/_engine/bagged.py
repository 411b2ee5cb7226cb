"""Draw the bags of some trees and grow them: the task that a worker is sent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skensemble._engine.bags import Bags
from skensemble._engine.encoding.columns import encode
from skensemble._engine.grow import grow
from skensemble._engine.task import Rules, Sample, Target
from skensemble._engine.tree import Tree

# The seed of each tree of a batch, and its columns unless it has them all.
Batch = list[tuple[int, np.ndarray | None]]


@dataclass(frozen=True)
class Growth:
    """What the trees of one fit have in common, apart from X."""

    target: Target
    rules: Rules
    bags: Bags
    # Class weights: a factor on each row's count in a bag, or a function from counts to factors.
    factors: np.ndarray | Callable[[np.ndarray], Any] | None = None


def grow_batch(columns: Any, growth: Growth, batch: Batch) -> list[Tree]:
    weights = _tree_weights(growth, [seed for seed, _ in batch])
    samples = [
        Sample(seed, weight, features)
        for (seed, features), weight in zip(batch, weights, strict=True)
    ]
    rules = growth.rules
    if rules.monotonic is None or samples[0].features is None:
        return grow(columns, growth.target, samples, rules)
    # Constraints follow their columns, so that each tree has rules of its own.
    own_rules = (replace(rules, monotonic=rules.monotonic[each.features]) for each in samples)
    return [
        grow(columns, growth.target, [sample], rules)[0]
        for sample, rules in zip(samples, own_rules, strict=True)
    ]


def _tree_weights(growth: Growth, seeds: list[int]) -> list[np.ndarray | None]:
    bags, factors = growth.bags, growth.factors
    if bags.size is None:
        return [bags.weight] * len(seeds)
    weights: list[np.ndarray | None] = []
    for counts in bags.counts(seeds):
        factor = factors(counts) if callable(factors) else factors
        weight = counts if factor is None else counts * factor
        # A bag may hold nothing but classes of zero weight, which then count alike.
        weights.append(weight if factor is None or weight.any() else counts)
    return weights


def isolate_batch(
    X: Any, n_levels: np.ndarray, rules: Rules, bags: Bags, batch: Batch
) -> list[Tree]:
    drawn = np.stack(list(bags.rows(seed for seed, _ in batch)))
    rows, positions = np.unique(drawn, return_inverse=True)
    samples = [
        Sample(seed, np.bincount(bag, minlength=len(rows)), features)
        for (seed, features), bag in zip(batch, positions.reshape(drawn.shape), strict=True)
    ]
    return grow(encode(X[rows], n_levels, splitter="random"), no_target(len(rows)), samples, rules)


def no_target(n_rows: int) -> Target:
    return Target("isolation", np.zeros((n_rows, 1)))
