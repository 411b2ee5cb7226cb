"""Forests on data that fits no single machine. Needs the optional package Dask.

The partitions are surveyed and put into groups, and each group grows its share of the trees. A
tree sees one group only, so every group must look like the whole. If the partitions differ, their
rows are dealt out anew.
"""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask import compute, delayed, is_dask_collection
from scipy import sparse, stats
from sklearn.base import clone, is_classifier

from skensemble._common.base import member_seeds, root_seed
from skensemble._common.columns import Column, ColumnError
from skensemble._common.frames import take
from skensemble._common.kinds import infer
from skensemble._common.schema import Schema, read_training
from skensemble._common.targets import class_weights, read_labels, read_values
from skensemble._engine.bags import Bags
from skensemble.ensemble._bagged import bag_size
from skensemble.ensemble._class_votes import recode
from skensemble.ensemble._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skensemble.tree._outputs import has_several_outputs, read_regression_target

__all__ = ["fit_forest"]

Forest = TypeVar("Forest")
Rows = tuple[Any, np.ndarray]  # the engine's matrix, and the class codes or values

_FORESTS = (
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
)
# How the partitions are compared. A false alarm costs an exchange of rows, and no accuracy.
_SAMPLE_ROWS, _ALL_SAMPLES_ROWS, _FEWEST_SAMPLE_ROWS = 1000, 100_000, 100
_SPARSE_COLUMNS, _LEVEL_BINS, _FALSE_ALARMS = 200, 32, 0.01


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
    partitions = _pair_partitions(X, y)
    job = _Job(forest, len(partitions))
    surveys = job.survey_all(partitions, forest.categorical_features)
    partitions = [each for each, survey in zip(partitions, surveys, strict=True) if survey]
    surveys = list(filter(None, surveys))
    sizes = np.array([survey.n_rows for survey in surveys])
    n_groups = min(n_groups or len(sizes), len(sizes), forest.n_estimators)

    shared = delayed(job, traverse=False)
    rows = [shared.read(*partition) for partition in partitions]
    if n_groups == 1 or _are_alike(job, surveys):
        # Neighbours go together, and a small partition joins a larger one.
        group = (sizes.cumsum() - sizes / 2) * n_groups // sizes.sum()
        members = [np.flatnonzero(group == number) for number in np.unique(group)]
        groups = [[rows[i] for i in each] for each in members]
        shares = np.array([sizes[each].sum() for each in members])
    else:
        deal = delayed(_deal, nout=n_groups)
        starts = (sizes.cumsum() - sizes).tolist()
        hands = [deal(*each, n_groups, job.seed) for each in zip(rows, starts, strict=True)]
        groups, shares = [list(each) for each in zip(*hands, strict=True)], np.ones(n_groups)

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


def _pair_partitions(X: Any, y: Any) -> list[tuple[Any, Any]]:
    """The delayed partitions of X, each with the same rows of y."""
    for name, data, n_axes in (("X", X, (2,)), ("y", y, (1, 2))):
        if not is_dask_collection(data) or not hasattr(data, "ndim"):
            raise TypeError(f"{name} must be a Dask array or frame, got {type(data).__name__}.")
        if data.ndim not in n_axes:
            raise ValueError(f"{name} cannot have {data.ndim} dimensions.")
    X, y = (
        each.rechunk({1: -1}) if _is_array(each) and each.ndim == 2 else each for each in (X, y)
    )
    is_known = [_is_array(each) and not np.isnan(each.shape[0]) for each in (X, y)]
    if any(is_known):
        # An array whose lengths are known can be cut to fit the other.
        lengths = _lengths(X if is_known[1] else y)
        if sum(lengths) != (y if is_known[1] else X).shape[0]:
            raise ValueError("X and y have inconsistent numbers of samples.")
        X, y = (X, y.rechunk({0: lengths})) if is_known[1] else (X.rechunk({0: lengths}), y)
    parts = [_partitions(X), _partitions(y)]
    if len(parts[0]) != len(parts[1]):
        raise ValueError(
            f"X has {len(parts[0])} partitions and y has {len(parts[1])}. Partition them alike."
        )
    return list(zip(*parts, strict=True))


def _is_array(data: Any) -> bool:
    return hasattr(data, "chunks") and hasattr(type(data), "rechunk")


def _partitions(data: Any) -> list[Any]:
    return list(data.to_delayed().ravel() if _is_array(data) else data.to_delayed())


def _lengths(data: Any) -> tuple[int, ...]:
    if _is_array(data) and not np.isnan(data.shape[0]):
        return data.chunks[0]
    return compute(*(part.shape[0] for part in _partitions(data)))


class _Survey(NamedTuple):
    """What the client needs to know of one partition."""

    n_rows: int
    schema: Schema
    classes: list[np.ndarray] | None
    class_counts: list[np.ndarray]
    sample: Any  # of X, as it was given
    sample_values: np.ndarray  # of a regression target


class _Job:
    """What the workers are sent. It is no dataclass, because Dask would take that apart."""

    schema: Schema
    classes: list[np.ndarray] | None

    def __init__(self, forest: Any, n_partitions: int) -> None:
        self.seed = root_seed(forest.random_state)
        # Dask is in charge of the cores.
        own = {"n_jobs": 1, "verbose": 0, "warm_start": False}
        self.template = type(forest)(**forest.get_params(deep=False) | own)
        sample_rows = max(_ALL_SAMPLES_ROWS // n_partitions, _FEWEST_SAMPLE_ROWS)
        self.sample_rows = min(sample_rows, _SAMPLE_ROWS)

    def survey_all(self, partitions: list[tuple[Any, Any]], categorical: Any) -> list[Any]:
        """Agree on the columns and the classes. The survey of an empty partition is None."""
        shared = delayed(self, traverse=False)
        surveys = list(compute(*(shared.survey(*each, categorical) for each in partitions)))
        if not (found := list(filter(None, surveys))):
            raise ValueError("X has no rows.")
        schemas = [survey.schema for survey in found]
        if len({(each.n_features, str(_names(each))) for each in schemas}) > 1:
            raise ValueError("The partitions of X do not all have the same columns.")
        kinds = np.array([each.kinds for each in schemas]).T
        if disputed := [j for j, each in enumerate(kinds) if len(set(each) - {"empty"}) > 1]:
            title = f"Column {_names(schemas[0])[disputed[0]]!r} of X"
            if not isinstance(categorical, str) or not (kinds[disputed] == "text").any(1).all():
                raise ValueError(f"{title} holds different kinds of values in its partitions.")
            # Text such as "7" and "7b" reads as numbers in a partition that lacks the second.
            mask = np.any([each.n_levels for each in schemas], axis=0)
            surveys = self.survey_all(partitions, mask)
            for j in disputed:
                _check_levels_are_meant(self.schema, j)
            return surveys
        self.schema = _merge_schemas(schemas)
        self.classes = None
        if is_classifier(self.template):
            per_output = zip(*(survey.classes for survey in found), strict=True)
            self.classes = [np.unique(np.concatenate(each)) for each in per_output]
        return surveys

    def survey(self, X: Any, y: Any, categorical: Any) -> _Survey | None:
        n_rows = X.shape[0]
        if n_rows == y.shape[0] == 0:
            return None
        schema, _ = read_training(self.template, X, categorical)
        classes, target = self._read_target(y, n_rows)
        rng = np.random.default_rng(self.seed)
        rows = rng.choice(n_rows, min(n_rows, self.sample_rows), replace=False)
        counts = [] if classes is None else [np.bincount(codes) for codes in target.T]
        values = target[rows] if classes is None else np.empty((len(rows), 0))
        return _Survey(n_rows, schema, classes, counts, take(X, rows), values)

    def _read_target(self, y: Any, n_rows: int) -> tuple[list[np.ndarray] | None, np.ndarray]:
        if is_classifier(self.template):
            return read_labels(y, n_rows, multi_output=has_several_outputs(y))
        return None, read_values(y, n_rows, multi_output=has_several_outputs(y))

    def read(self, X: Any, y: Any) -> Rows:
        """One partition, in the codes that were agreed."""
        classes, target = self._read_target(y, X.shape[0])
        if classes is not None and self.classes is not None:
            target = recode(classes, target, self.classes)
        return self.schema.read(self.template, X), target

    def grow(self, pieces: list[Rows], seeds: np.ndarray) -> Any:
        """A forest with one tree for each seed, on the rows of all pieces."""
        matrices, targets = zip(*pieces, strict=True)
        if len(pieces) == 1:
            matrix = matrices[0]
        else:
            matrix = sparse.vstack(matrices, "csr") if sparse.issparse(matrices[0]) else None
            matrix = np.concatenate(matrices) if matrix is None else matrix
        target, forest, weight = np.concatenate(targets), clone(self.template), None
        self.schema.publish(forest)
        if self.classes is None:
            read_regression_target(target, len(target), forest.criterion, None)  # only to check it
        elif not forest._balances_each_bag():
            weight = class_weights(forest.class_weight, self.classes, target)
        size = bag_size(forest.max_samples, len(target), weight) if forest.bootstrap else None
        bags = Bags(seeds, len(target), size, forest.bootstrap, weight)
        forest._grow(matrix, target, bags, self.classes, forest._bag_factors(self.classes, target))
        del forest._bags  # Its row numbers mean nothing outside this group.
        return forest


def _names(schema: Schema) -> list[Any]:
    return list(range(schema.n_features) if schema.names is None else schema.names)


def _check_levels_are_meant(schema: Schema, j: int) -> None:
    """Refuse what a local fit refuses, such as numbers with "?" for a gap."""
    try:
        infer(Column("text", np.asarray(schema.levels[j])), declared=False, text_is_levels=True)
    except ColumnError as error:
        raise ValueError(f"Column {_names(schema)[j]!r} of X {error}") from None


def _merge_schemas(schemas: list[Schema]) -> Schema:
    """The schema of all partitions together, which agree on the kind of each column."""
    kinds, levels = list(schemas[0].kinds), list(schemas[0].levels)
    for j in range(len(kinds)):
        if filled := [each for each in schemas if each.kinds[j] != "empty"]:
            kinds[j] = filled[0].kinds[j]
            known = [found for each in filled if (found := each.levels[j]) is not None]
            levels[j] = np.unique(np.concatenate(known)) if known else None
    collides = [each.collides for each in schemas if each.collides is not None]
    return replace(
        schemas[0],
        kinds=tuple(kinds),
        levels=tuple(levels),
        has_missing=np.any([each.has_missing for each in schemas], axis=0),
        collides=np.any(collides, axis=0) if collides else None,
    )


def _are_alike(job: _Job, surveys: list[_Survey]) -> bool:
    """Whether the partitions could be random draws from the whole, by chi-squared tests."""
    tables = (table[:, table.any(axis=0)] for table in _count_tables(job, surveys))
    chances = [stats.chi2_contingency(table).pvalue for table in tables]
    return min(chances) * len(chances) > _FALSE_ALARMS


def _count_tables(job: _Job, surveys: list[_Survey]) -> Iterator[np.ndarray]:
    """For each output and column, how often each class or range occurs in each partition."""
    # Classes are counted in full, because a sample would miss a rare one.
    for output, labels in enumerate(job.classes or []):
        table = np.zeros((len(surveys), len(labels)))
        for counts, survey in zip(table, surveys, strict=True):
            assert survey.classes is not None
            counts[labels.searchsorted(survey.classes[output])] = survey.class_counts[output]
        yield table

    samples = [job.schema.read(job.template, survey.sample) for survey in surveys]
    n_levels = job.schema.n_levels
    if sparse.issparse(samples[0]):
        stacked = sparse.vstack(samples, "csc")
        fullest = np.diff(stacked.indptr).argsort()[-_SPARSE_COLUMNS:]
        matrix, n_levels = stacked[:, fullest].toarray(), n_levels[fullest]
    else:
        matrix = np.concatenate(samples)
    values = np.concatenate([survey.sample_values for survey in surveys])
    partition = np.repeat(np.arange(len(samples)), [sample.shape[0] for sample in samples])
    columns = [*zip(matrix.T, n_levels > 0, strict=True), *((each, False) for each in values.T)]
    for column, is_categorical in columns:
        if is_categorical:
            bins = np.nan_to_num(column % _LEVEL_BINS, nan=-1)
        else:
            # NaN sorts last. Ties with a decile get a bin of their own.
            deciles = np.sort(column)[np.arange(1, 10) * len(column) // 10]
            bins = deciles.searchsorted(column, "left") + deciles.searchsorted(column, "right")
            bins[np.isnan(column)] = -1
        yield stats.contingency.crosstab(partition, bins).count


def _deal(rows: Rows, start: int, n_groups: int, seed: int) -> list[Rows]:
    """Hand out a partition's rows at random, but each class or range of values evenly."""
    matrix, target = rows
    order = np.random.default_rng([seed, start]).permutation(len(target))
    order = order[target[order, 0].argsort(kind="stable")]
    # Going on where the partitions before left off keeps the groups equal.
    hands = [order[(group - start) % n_groups :: n_groups] for group in range(n_groups)]
    return [(take(matrix, hand), target[hand]) for hand in hands]
