"""Share out the folds and groups of a search among workers, and show how far it has come."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from skensemble._compat import num_samples
from skensemble._estimator.parallel import iter_parallel, n_workers
from skensemble._estimator.progress import Progress
from skensemble._estimator.seeds import member_seeds
from skensemble.model_selection._fold import Fold, Problem, Results
from skensemble.model_selection._out_of_bag import check_estimator
from skensemble.model_selection._plan import Group, configured, plan

# Groups in one task share the fold's steps and encoding, but few tasks would leave workers idle.
_TASKS_A_WORKER = 4

# The number of a fold, its rows and its seed, and some groups.
Task = tuple[int, tuple[Any, Any], int, list[Group]]


def evaluate(search: Any, problem: Problem, splits: list[Any]) -> list[dict[str, Any]]:
    """Return the record of each candidate in each fold, candidate after candidate."""
    if not problem.candidates or not splits:
        raise ValueError(
            "No fits were performed. Was the CV iterator empty? Were there no candidates?"
        )
    # A function among the arguments of `fit`, such as a monitor, may act on any parameter.
    may_cut = not any(map(callable, problem.fit_params.values()))
    groups = plan(problem.estimator, problem.candidates, num_samples(problem.X), may_cut)
    for group in groups if splits[0][1] is None else ():
        check_estimator(configured(problem.estimator, group.params), group.steps is not None)

    records = np.empty((len(problem.candidates), len(splits)), object)
    totals, counts = np.zeros(len(records)), np.zeros(len(records))
    with Progress(search, records.size, "score") as progress:
        for number, results in _results(search, problem, splits, groups):
            for index, result in results.items():
                records[index, number] = result
                totals[index] += _deciding_score(result["test_scores"], search.refit)
                counts[index] += 1
                if search.verbose > 1:
                    params, scores = problem.candidates[index], result["test_scores"]
                    progress.write(f"[fold {number + 1}/{len(splits)}] {params}: {scores}")
            best = np.fmax.reduce(totals[counts > 0] / counts[counts > 0])
            progress.advance(len(results), best=best)
    return records.ravel().tolist()


def _deciding_score(scores: Any, refit: Any) -> Any:
    if not isinstance(scores, dict):
        return scores
    return scores.get(refit if isinstance(refit, str) else None, next(iter(scores.values())))


def _results(
    search: Any, problem: Problem, splits: list[Any], groups: list[Group]
) -> Iterator[tuple[int, Results]]:
    """Yield the number of a fold and the results of some candidates in it, as they come."""
    # The global generator is left alone unless one of our estimators may need it.
    is_ours = any(group.steps is not None for group in groups)
    seeds, workers = member_seeds(None if is_ours else 0, 0, len(splits)), n_workers(search.n_jobs)
    n_parts = math.ceil(_TASKS_A_WORKER * workers / len(splits)) if is_ours else len(groups)
    size = len(groups) if workers == 1 else math.ceil(len(groups) / n_parts)
    tasks = (
        (number, split, seeds[number], groups[first : first + size])
        for number, split in enumerate(splits)
        for first in range(0, len(groups), size)
    )
    for part in iter_parallel(
        _run if workers == 1 else _run_whole,
        tasks,
        shared=(problem,),
        n_jobs=search.n_jobs,
        pre_dispatch=search.pre_dispatch,
    ):
        yield from part


def _run(problem: Problem, task: Task) -> Iterator[tuple[int, Results]]:
    number, (train, test), seed, groups = task
    fold = Fold(problem, train, test, seed)
    for group in groups:
        yield number, fold.evaluate(group)


def _run_whole(problem: Problem, task: Task) -> list[tuple[int, Results]]:
    return list(_run(problem, task))
