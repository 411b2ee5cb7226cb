"""Grow the trees of a bagged ensemble in batches, on as many workers as pay off."""

import math
import sys
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from skensemble._engine import Coarse, Matrix, TreeEnsemble, batch_size, encode
from skensemble._engine.depthwise.forest import ForestPlan, grow_bags, isolate_bags
from skensemble._engine.model import have_all_columns
from skensemble._engine.reuse import reused
from skensemble._estimator.parallel import (
    Preference,
    backend_is_chosen,
    iter_parallel,
    n_workers,
    processes_are_running,
)
from skensemble._estimator.progress import Watcher
from skensemble._estimator.unseen import RareLevels
from skensemble._input.schema import Schema

# In units of `_work`, of which a core does about 1e8 a second. Below the first, a second worker
# costs more than it saves. Processes are slow to start, but do not queue for the GIL, which
# a fit holds for about a quarter of its time: two threads hardly feel that, and more do.
_MIN_WORK_FOR_THREADS = 5e7
_MIN_WORK_FOR_PROCESSES, _MIN_WORK_FOR_TWO_PROCESSES = 2e8, 4e8
# Fits share their processes, so several short ones together repay the start.
_work_on_threads = 0.0

# Isolation trees that share one table of drawn rows. Each gets a weight for each row of the table,
# so the cost of a batch has a term that is quadratic in this.
_ISOLATION_BATCH = 50


def grow_forest(
    matrix: Matrix,
    schema: Schema,
    plan: ForestPlan,
    features: tuple[np.ndarray, ...] | None = None,
    *,
    max_bins: int | None = None,
    n_jobs: int | None = None,
    watcher: Watcher | None = None,
) -> TreeEnsemble:
    """Grow a tree for each of the plan's bags, on one encoding of the matrix.

    `features` lists the columns of each tree. The `watcher` hears of each, and may end the fit.
    """
    bags, n_features, n_levels = plan.bags, schema.n_features, schema.n_levels
    seeds, trees = tuple(bags.seeds.tolist()), list[Any]()
    coarse = None if max_bins is None else reused(Coarse, matrix, n_levels, max_bins, bags.weight)
    task, most = _batch_task(coarse.matrix if coarse else matrix, n_levels, plan)
    is_whole = features is None or have_all_columns(features, n_features)
    draws = list(zip(seeds, repeat(None) if is_whole else features or (), strict=False))

    def grown() -> TreeEnsemble:
        model = TreeEnsemble(
            tuple(trees),
            n_features=n_features,
            n_classes=plan.target.n_classes,
            features=features,
            seeds=seeds,
            bags=(bags,),
        )
        return model.first(len(trees))

    n_jobs, prefer = choose_workers(n_jobs, _work(plan))
    batches = _even_batches(draws, most, n_workers(n_jobs))
    task = partial(RareLevels(schema).in_batch, task)
    for batch in iter_parallel(task, batches, n_jobs=n_jobs, prefer=prefer, is_plain=True):
        for tree in batch:
            trees.append(coarse.restore(tree) if coarse else tree)
            if watcher is not None and watcher(grown):
                return grown()
    return grown()


def _batch_task(
    matrix: Matrix, n_levels: np.ndarray, plan: ForestPlan
) -> tuple[Callable[..., Any], int]:
    """Return the function that grows a batch, and the largest batch."""
    bags = plan.bags
    # Isolation trees draw so few rows that encoding only those is cheaper than encoding all.
    n_drawn = bags.n_drawn * min(_ISOLATION_BATCH, len(bags.seeds))
    if plan.target.criterion == "isolation" and n_drawn < bags.n_rows:
        by_row = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        return partial(isolate_bags, by_row, n_levels, plan), _ISOLATION_BATCH
    columns = reused(encode, matrix, n_levels, plan.splitter)
    return partial(grow_bags, columns, plan), batch_size(columns, bags.n_drawn)


def _even_batches(draws: list[Any], most: int, workers: int) -> list[list[Any]]:
    """Cut the draws into batches of at most `most`, and as many batches for each worker."""
    count = min(len(draws), workers * math.ceil(len(draws) / (most * workers)))
    return [draws[len(draws) * i // count : len(draws) * (i + 1) // count] for i in range(count)]


def choose_workers(n_jobs: int | None, work: float) -> tuple[int | None, Preference]:
    """The `n_jobs` and the kind of worker for a job of this size. The user's backend is obeyed."""
    global _work_on_threads
    if n_jobs == 1 or backend_is_chosen():
        return n_jobs, None
    if work < _MIN_WORK_FOR_THREADS or n_workers(n_jobs) == 1:
        return 1, None
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return n_jobs, "threads"
    least = _MIN_WORK_FOR_TWO_PROCESSES if n_workers(n_jobs) == 2 else _MIN_WORK_FOR_PROCESSES
    if _work_on_threads + work < least and not processes_are_running():
        _work_on_threads += work
        return n_jobs, "threads"
    _work_on_threads = 0.0
    return n_jobs, "processes"


def _work(plan: ForestPlan) -> float:
    """Estimate how many values the split search reads."""
    rules, n_rows = plan.rules, plan.bags.n_drawn
    depth = min(math.log2(rules.max_leaf_nodes or n_rows + 1), rules.max_depth or math.inf)
    return len(plan.bags.seeds) * n_rows * depth * (rules.max_features or 1)
