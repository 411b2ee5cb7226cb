"""Grow the trees of a bagged ensemble in batches, on as many workers as pay off."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from skensemble._common.parallel import Preference, backend_is_chosen, iter_parallel, n_workers
from skensemble._engine import Rules, Tree, batch_size, encode
from skensemble._engine.bagged import Growth, grow_batch, isolate_batch, no_target
from skensemble._engine.bags import Bags, with_features

# In units of `_work`, of which a core does about 1e8 a second. Below the first, a second worker
# costs more than it saves. Processes are slow to start, but do not queue for the GIL, which
# a fit holds for about a quarter of its time: two threads hardly feel that, and more do.
_MIN_WORK_FOR_THREADS = 5e7
_MIN_WORK_FOR_PROCESSES, _MIN_WORK_FOR_TWO_PROCESSES = 2e8, 4e8

# Isolation trees that share one table of drawn rows. Each gets a weight for each row of the table,
# so the cost of a batch has a term that is quadratic in this.
_ISOLATION_BATCH = 50


def choose_workers(n_jobs: int | None, work: float) -> tuple[int | None, Preference]:
    """The `n_jobs` and the kind of worker for a job of this size. The user's backend is obeyed."""
    if n_jobs == 1 or backend_is_chosen():
        return n_jobs, None
    if work < _MIN_WORK_FOR_THREADS:
        return 1, None
    least = _MIN_WORK_FOR_TWO_PROCESSES if n_workers(n_jobs) == 2 else _MIN_WORK_FOR_PROCESSES
    return n_jobs, "threads" if work < least else "processes"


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
    return _in_batches(grow_batch, (columns, growth), bags, growth.rules, features, most, n_jobs)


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
        growth = Growth(no_target(bags.n_rows), rules, bags)
        return grow_trees(X, n_levels, "random", growth, features, n_jobs)
    shared = (X if isinstance(X, np.ndarray) else X.tocsr(), n_levels, rules, bags)
    return _in_batches(isolate_batch, shared, bags, rules, features, _ISOLATION_BATCH, n_jobs)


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
    grown = iter_parallel(
        function, batches, shared=shared, n_jobs=n_jobs, prefer=prefer, is_plain=True
    )
    return chain.from_iterable(grown)
