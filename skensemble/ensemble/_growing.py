"""Grow the trees of a bagged ensemble in batches, on as many workers as pay off."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from skensemble._common.parallel import Preference, backend_is_chosen, iter_parallel, n_workers
from skensemble._engine import Rules, Sample, Target, Tree, batch_size, encode, grow
from skensemble.ensemble._bags import Bags, with_features

# The seed of each tree of a batch, and its columns unless it has them all.
Batch = list[tuple[int, np.ndarray | None]]

# In units of `_work`. Below the first, a second worker costs more than it saves. Processes take
# about a second to start, but unlike threads they do not queue for the interpreter lock.
_MIN_WORK_FOR_THREADS = 2e7
_MIN_WORK_FOR_PROCESSES = 2e8

# Isolation trees that share one table of drawn rows. Each gets a weight for each row of the table,
# so the cost of a batch has a term that is quadratic in this.
_ISOLATION_BATCH = 50


@dataclass(frozen=True)
class Growth:
    """What the trees of one fit have in common, apart from X."""

    target: Target
    rules: Rules
    bags: Bags
    # Class weights: a factor on each row's count in a bag, or a function from counts to factors.
    factors: np.ndarray | Callable[[np.ndarray], Any] | None = None


def choose_workers(n_jobs: int | None, work: float) -> tuple[int | None, Preference]:
    """The `n_jobs` and the kind of worker for a job of this size. The user's backend is obeyed."""
    if n_jobs == 1 or backend_is_chosen():
        return n_jobs, None
    if work < _MIN_WORK_FOR_THREADS:
        return 1, None
    return n_jobs, "threads" if work < _MIN_WORK_FOR_PROCESSES else "processes"


def _work(n_trees: int, n_rows: int, rules: Rules) -> float:
    """Roughly how many values the split search reads."""
    depth = min(math.log2(rules.max_leaf_nodes or n_rows + 1), rules.max_depth or math.inf)
    return n_trees * n_rows * depth * (rules.max_features or 1)


def grow_trees(
    X: Any,
    n_levels: np.ndarray,
    splitter: str,
    growth: Growth,
    features: list[np.ndarray] | None,
    n_jobs: int | None,
) -> Iterator[Tree]:
    """Yield a tree for each seed of `growth.bags`, in order. X is encoded once for all of them."""
    bags = growth.bags
    n_rows = min(bags.size or bags.n_rows, bags.n_rows)
    columns = encode(X, n_levels, splitter=splitter)
    most = batch_size(columns, n_rows)
    return _in_batches(_grow_batch, (columns, growth), bags, growth.rules, features, most, n_jobs)


def grow_isolation_trees(
    X: Any,
    n_levels: np.ndarray,
    rules: Rules,
    bags: Bags,
    features: list[np.ndarray] | None,
    n_jobs: int | None,
) -> Iterator[Tree]:
    """As `grow_trees`, in a time that follows the size of the bags and not that of X."""
    if (bags.size or bags.n_rows) * min(_ISOLATION_BATCH, len(bags.seeds)) >= bags.n_rows:
        growth = Growth(_no_target(bags.n_rows), rules, bags)
        return grow_trees(X, n_levels, "random", growth, features, n_jobs)
    shared = (X if isinstance(X, np.ndarray) else X.tocsr(), n_levels, rules, bags)
    return _in_batches(_isolate_batch, shared, bags, rules, features, _ISOLATION_BATCH, n_jobs)


def _in_batches(
    function: Callable[..., list[Tree]],
    shared: tuple[Any, ...],
    bags: Bags,
    rules: Rules,
    features: list[np.ndarray] | None,
    most: int,
    n_jobs: int | None,
) -> Iterator[Tree]:
    """Call `function(*shared, batch)` on batches of at most `most` trees, spread evenly."""
    n_trees = len(bags.seeds)
    members = with_features(bags.seeds.tolist(), features)
    work = _work(n_trees, min(bags.size or bags.n_rows, bags.n_rows), rules)
    n_jobs, prefer = choose_workers(n_jobs, work)
    workers = n_workers(n_jobs)
    n_batches = min(n_trees, workers * math.ceil(n_trees / (most * workers)))
    batches = [
        members[n_trees * i // n_batches : n_trees * (i + 1) // n_batches] for i in range(n_batches)
    ]
    grown = iter_parallel(function, batches, shared=shared, n_jobs=n_jobs, prefer=prefer)
    return chain.from_iterable(grown)


def _grow_batch(columns: Any, growth: Growth, batch: Batch) -> list[Tree]:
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


def _isolate_batch(
    X: Any, n_levels: np.ndarray, rules: Rules, bags: Bags, batch: Batch
) -> list[Tree]:
    drawn = np.stack(list(bags.rows(seed for seed, _ in batch)))
    rows, positions = np.unique(drawn, return_inverse=True)
    samples = [
        Sample(seed, np.bincount(bag, minlength=len(rows)), features)
        for (seed, features), bag in zip(batch, positions.reshape(drawn.shape), strict=True)
    ]
    return grow(encode(X[rows], n_levels, splitter="random"), _no_target(len(rows)), samples, rules)


def _no_target(n_rows: int) -> Target:
    return Target("isolation", np.zeros((n_rows, 1)))
