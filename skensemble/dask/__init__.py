"""Forests on data that fits no single machine. Needs the optional package Dask.

The partitions are surveyed and put into groups, and each group grows its share of the trees. A
tree sees one group only, so every group must look like the whole. If the partitions differ, their
rows are dealt out anew.
"""

from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from dask import compute, delayed
from sklearn.base import clone

from skensemble._common.base import member_seeds
from skensemble.dask._groups import make_groups
from skensemble.dask._job import Job
from skensemble.dask._partitions import pair_partitions
from skensemble.ensemble._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = ["fit_forest"]

Forest = TypeVar("Forest")

_FORESTS = (
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
)


def fit_forest(estimator: Forest, X: Any, y: Any, *, n_groups: int | None = None) -> Forest:
    """Grow a forest on Dask collections, each tree on one group of partitions.

    Parameters
    ----------
    estimator : RandomForestClassifier, RandomForestRegressor or their ExtraTrees counterparts
        The parameters of the forest. It is left as it is.
    X : Dask array or data frame of shape (n_samples, n_features)
        The training rows. It is computed twice, unless it has been persisted.
    y : Dask array, series or data frame of shape (n_samples,) or (n_samples, n_outputs)
        The labels or values, in the same order.
    n_groups : int, default=None
        The most groups to make. By default each partition is a group, as long as there are enough
        trees. Fewer groups give better trees, and need more memory on a worker.

    Returns
    -------
    forest : estimator
        A fitted copy of `estimator`, which needs Dask no more.
    """
    forest: Any = _checked_copy(estimator)
    if n_groups is not None and (not isinstance(n_groups, Integral) or n_groups < 1):
        raise ValueError(f"n_groups must be a positive integer or None, got {n_groups!r}.")
    partitions = pair_partitions(X, y)
    job = Job(forest, len(partitions))
    surveys = job.survey_all(partitions, forest.categorical_features)
    partitions = [each for each, survey in zip(partitions, surveys, strict=True) if survey]
    surveys = list(filter(None, surveys))
    n_groups = min(n_groups or len(surveys), len(surveys), forest.n_estimators)

    shared = delayed(job, traverse=False)
    rows = [shared.read(*partition) for partition in partitions]
    groups, shares = make_groups(job, surveys, rows, n_groups)

    # Each group gets one tree, and its share of the others.
    others = np.rint(shares.cumsum() / shares.sum() * (forest.n_estimators - len(groups)))
    ends = others.astype(int) + np.arange(1, len(groups) + 1)
    seeds = np.split(np.array(member_seeds(job.seed, 0, forest.n_estimators)), ends[:-1])
    grown = compute(*(shared.grow(*each) for each in zip(groups, seeds, strict=True)))

    job.schema.publish(forest)
    forest.estimator_, forest.n_outputs_ = grown[0].estimator_, grown[0].n_outputs_
    forest.estimators_ = [member for part in grown for member in part.estimators_]
    if job.classes is not None:
        n_classes = [len(labels) for labels in job.classes]
        forest.classes_ = job.classes if forest.n_outputs_ > 1 else job.classes[0]
        forest.n_classes_ = n_classes if forest.n_outputs_ > 1 else n_classes[0]
    return forest


def _checked_copy(estimator: Any) -> Any:
    if not isinstance(estimator, _FORESTS):
        names = ", ".join(kind.__name__ for kind in _FORESTS)
        raise TypeError(f"estimator must be one of skensemble's {names}, got {estimator!r}.")
    forest = clone(estimator)
    forest._validate_params()
    if forest.oob_score:
        raise ValueError("fit_forest cannot compute oob_score. Score the forest on held-out rows.")
    if forest.max_samples is not None and not forest.bootstrap:
        raise ValueError("max_samples cannot be set if bootstrap=False.")
    return forest
