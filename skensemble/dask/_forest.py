"""Forests on Dask collections.

The partitions are surveyed and joined into as few groups as the memory budget allows. Each group
grows its share of the trees, in as many tasks as keep the workers busy.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from dask import compute, delayed
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes
from sklearn.base import clone

from skensemble._engine import TreeEnsemble
from skensemble._estimator.progress import Progress
from skensemble._estimator.seeds import member_seeds, root_seed
from skensemble._input.targets import class_weights, multiply_weights
from skensemble.dask._groups import make_groups
from skensemble.dask._partitions import align_partitions, current_client
from skensemble.dask._reader import Reader, Rows, Survey, weights_of_classes
from skensemble.ensemble._bagged.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skensemble.ensemble._bagged.growing import grow_forest
from skensemble.ensemble._bagged.planning import (
    balances_each_bag,
    check_sampling,
    describe_forest,
    plan_forest,
)

Forest = TypeVar("Forest")

_FORESTS = (
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
)
_STEPS_SHOWN = 4  # for each thread, by a verbose fit


def fit_forest(
    estimator: Forest,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    memory_budget: int | str = "512MiB",
    n_groups: int | None = None,
) -> Forest:
    """Grow a forest on Dask collections, each tree on as many rows as the memory budget allows.

    Parameters
    ----------
    estimator : RandomForestClassifier, RandomForestRegressor or their ExtraTrees counterparts
        The parameters of the forest. It is left as it is. With `verbose`, progress is shown.
    X : Dask array or data frame of shape (n_samples, n_features)
        The training rows. It is computed more than once, unless it has been persisted.
    y : Dask array, series or data frame of shape (n_samples,) or (n_samples, n_outputs)
        The labels or values, in the same order.
    sample_weight : Dask array or series of shape (n_samples,), default=None
        How much each row counts, as in the forest's own `fit`.
    memory_budget : int or str, default="512MiB"
        The bytes that one group of rows may take, as numbers. Data within it gives the forest of
        a local fit. Larger data is divided into groups, and each tree sees one. A task needs
        several times this much memory.
    n_groups : int, default=None
        The number of groups, in place of `memory_budget`. There are no more groups than
        partitions or trees.

    Returns
    -------
    forest : estimator
        A fitted copy of `estimator`, which needs Dask no more.

    See Also
    --------
    skensemble.RandomForestClassifier : Its own `fit` serves data that fit in memory.
    """
    forest: Any = _checked_copy(estimator)
    budget = _read_budget(memory_budget)
    if n_groups is not None and (not isinstance(n_groups, Integral) or n_groups < 1):
        raise ValueError(f"n_groups must be a positive integer or None, got {n_groups!r}.")
    if y is None:
        raise TypeError("y must be a Dask array or frame, got None.")
    partitions = align_partitions(X, y=y, sample_weight=sample_weight)
    # Dask is in charge of the cores.
    own = {"n_jobs": 1, "verbose": 0, "warm_start": False}
    template = type(forest)(**forest.get_params(deep=False) | own)
    reader = Reader(template, root_seed(forest.random_state), len(partitions))
    surveys = reader.survey_all(partitions, forest.categorical_features)
    partitions = [each for each, survey in zip(partitions, surveys, strict=True) if survey]
    surveys = list(filter(None, surveys))

    if n_groups is None:
        n_groups = _count_groups(surveys, budget, forest.n_estimators)
    else:
        n_groups, budget = min(n_groups, len(surveys), forest.n_estimators), math.inf
    n_groups = min(n_groups, sum(survey.n_kept for survey in surveys))
    groups, shares = make_groups(reader, surveys, partitions, n_groups, budget)

    # Each group gets one tree, and its share of the others.
    others = np.rint(shares.cumsum() / shares.sum() * (forest.n_estimators - len(groups)))
    ends = others.astype(int) + np.arange(1, len(groups) + 1)
    seeds = np.split(np.array(member_seeds(reader.seed, 0, forest.n_estimators)), ends[:-1])
    # Each task encodes its group anew, so there are no more than the threads or the progress need.
    n_tasks = _n_threads() * (_STEPS_SHOWN if forest.verbose else 1)
    tasks_per_group = math.ceil(n_tasks / len(groups))
    totals = [table.sum(axis=0) for table in reader.class_tables(surveys, weighted=True)]
    shared = delayed(reader, traverse=False)
    tasks = [
        delayed(grow)(shared, group, batch, totals if len(groups) > 1 else None)
        for group, own_seeds in zip(groups, seeds, strict=True)
        for batch in np.array_split(own_seeds, min(tasks_per_group, len(own_seeds)))
    ]
    with Progress(forest, forest.n_estimators, "tree") as progress:
        grown = _compute_all(tasks, lambda model: progress.advance(len(model.trees)))

    reader.schema.publish(forest)
    forest.model_ = model = reduce(TreeEnsemble.followed_by, grown)
    n_outputs = model.trees[0].n_values if reader.classes is None else len(reader.classes)
    describe_forest(forest, reader.classes, n_outputs)
    return forest


def grow(
    reader: Reader, rows: Rows, seeds: np.ndarray, totals: list[np.ndarray] | None
) -> TreeEnsemble:
    """A forest with one tree for each seed.

    `totals` holds the weight of each class in the whole data, unless these rows are the whole.
    """
    matrix, target, weight = rows
    forest, classes = clone(reader.template), reader.classes
    reader.schema.publish(forest)
    describe_forest(forest, classes, target.shape[1])
    if classes is not None and not balances_each_bag(forest):
        weight = multiply_weights(
            weight, _class_factors(forest.class_weight, classes, rows, totals)
        )
    plan = plan_forest(forest, classes, target, weight, seeds.tolist())
    model = grow_forest(matrix, reader.schema, plan, max_bins=forest.max_bins, n_jobs=1)
    return replace(model, bags=())  # Their row numbers mean nothing outside this group.


def _class_factors(
    class_weight: Any, classes: list[np.ndarray], rows: Rows, totals: list[np.ndarray] | None
) -> np.ndarray | None:
    if totals is None or not isinstance(class_weight, str):
        return class_weights(class_weight, classes, rows.target, rows.weight)
    factors = None
    for labels, total, codes in zip(classes, totals, rows.target.T, strict=True):
        factors = multiply_weights(factors, weights_of_classes(class_weight, labels, total)[codes])
    return factors


def _count_groups(surveys: list[Survey], budget: float, n_trees: int) -> int:
    n_bytes = sum(survey.n_bytes for survey in surveys)
    needed = math.ceil(n_bytes / budget)
    if needed > n_trees:
        warnings.warn(
            f"Each row must reach one of the {n_trees} trees, so a group takes "
            f"{format_bytes(n_bytes // n_trees)}, which is over memory_budget. Raise that, or "
            f"raise n_estimators to {needed}.",
            stacklevel=3,
        )
    return min(needed, n_trees)


def _compute_all(tasks: list[Any], report: Callable[[Any], Any]) -> list[Any]:
    """Return the results of the tasks, and report each as it arrives."""
    if (client := current_client()) is None:
        keys = {task.key for task in tasks}
        with Callback(posttask=lambda key, result, *_: key in keys and report(result)):
            return list(compute(*tasks))
    from distributed import as_completed

    futures, results = client.compute(tasks), {}
    for future in as_completed(futures):
        results[future.key] = future.result()
        report(results[future.key])
    return [results[future.key] for future in futures]


def _n_threads() -> int:
    """How many tasks can run at once. The forest does not depend on it."""
    client = current_client()
    return CPU_COUNT if client is None else sum(client.nthreads().values()) or CPU_COUNT


def _read_budget(memory_budget: Any) -> float:
    budget = memory_budget
    if isinstance(budget, str):
        with suppress(ValueError):
            budget = parse_bytes(budget)
    if not isinstance(budget, Real) or not 1 <= float(budget) < math.inf:
        raise ValueError(
            f"memory_budget must be bytes, or a size such as '2GB', got {memory_budget!r}."
        )
    return float(budget)


def _checked_copy(estimator: Any) -> Any:
    if not isinstance(estimator, _FORESTS):
        names = ", ".join(kind.__name__ for kind in _FORESTS)
        raise TypeError(f"estimator must be one of skensemble's {names}, got {estimator!r}.")
    forest = clone(estimator)
    forest._validate_params()
    if forest.oob_score:
        raise ValueError("fit_forest cannot compute oob_score. Score the forest on held-out rows.")
    check_sampling(forest)
    return forest
