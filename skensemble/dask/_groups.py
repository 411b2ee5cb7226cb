"""Put partitions into groups that each look like the whole, dealing out their rows if need be."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from dask import delayed
from scipy import sparse, stats

from skensemble._input.targets import multiply_weights
from skensemble.dask._reader import Reader, Rows, Survey, join
from skensemble.ensemble._bagged.planning import balances_each_bag

# The tests look at this many of the fullest sparse columns, and fold levels into this many bins.
_SPARSE_COLUMNS, _LEVEL_BINS = 200, 32
# The chance that partitions from one distribution are judged to differ. Such a mistake costs an
# exchange of rows, and no accuracy.
_FALSE_ALARMS = 0.01
# The share of a group's rows that the copies of rare classes may add to it.
_COPIED_SHARE = 0.1


def make_groups(
    reader: Reader, surveys: list[Survey], partitions: list[Any], n_groups: int, budget: float
) -> tuple[list[Any], np.ndarray]:
    """Return the delayed `Rows` of up to `n_groups` groups, and the groups' relative sizes.

    Partitions stay whole only if that takes no group over `budget` bytes.
    """
    shared = delayed(reader, traverse=False)
    rows = [shared.read(each) for each in partitions]
    if n_groups == 1:
        return [delayed(join)(rows)], np.ones(1)

    sizes = np.array([survey.n_kept for survey in surveys])
    # Consecutive partitions form a group, so a small partition joins a larger one.
    group = ((sizes.cumsum() - sizes / 2) * n_groups // sizes.sum()).astype(int)
    fits = np.bincount(group, [survey.n_bytes for survey in surveys]).max() <= budget
    has_dropped_rows = any(survey.n_kept < survey.n_rows for survey in surveys)
    rare = _rare_classes(reader, surveys, n_groups)
    if fits and not has_dropped_rows and not any(map(np.any, rare)) and _are_alike(reader, surveys):
        members = [np.flatnonzero(group == number) for number in np.unique(group)]
        groups = [delayed(join)([rows[i] for i in each]) for each in members]
        return groups, np.array([sizes[each].sum() for each in members])

    # The copies of a row share its weight, unless each bag's classes are balanced anyway.
    copy_weight = 1.0 if rare and balances_each_bag(reader.template) else 1 / n_groups
    deal = delayed(_deal, nout=n_groups)
    starts = (sizes.cumsum() - sizes).tolist()
    hands = [
        deal(*each, n_groups, reader.seed, rare, copy_weight)
        for each in zip(rows, starts, strict=True)
    ]
    return [delayed(join)(list(each)) for each in zip(*hands, strict=True)], np.ones(n_groups)


def _rare_classes(reader: Reader, surveys: list[Survey], n_groups: int) -> list[np.ndarray]:
    """For each output, the mask of the classes that every group gets in full.

    No class weight can make a tree vote for a class of which its group has no rows.
    """
    if getattr(reader.template, "class_weight", None) is None:
        return []
    counts = [table.sum(axis=0) for table in reader.class_tables(surveys)]
    ascending = np.sort(np.concatenate(counts))
    room = _COPIED_SHARE * counts[0].sum() / n_groups
    too_many = ascending[ascending.cumsum().searchsorted(room, "right")]
    return [(each > 0) & (each < too_many) for each in counts]


def _are_alike(reader: Reader, surveys: list[Survey]) -> bool:
    """Whether the partitions could be random draws from the whole, by chi-squared tests."""
    tables = (table[:, table.any(axis=0)] for table in _count_tables(reader, surveys))
    chances = [stats.chi2_contingency(table).pvalue for table in tables]
    return min(chances) * len(chances) > _FALSE_ALARMS


def _count_tables(reader: Reader, surveys: list[Survey]) -> Iterator[np.ndarray]:
    """For each output and column, how often each class or range occurs in each partition."""
    # Classes are counted in full, because a sample would miss a rare one.
    yield from reader.class_tables(surveys)

    samples = [reader.schema.read(reader.template, survey.sample) for survey in surveys]
    n_levels = reader.schema.n_levels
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


def _deal(
    rows: Rows, start: int, n_groups: int, seed: int, rare: list[np.ndarray], copy_weight: float
) -> list[Rows]:
    """Hand out a partition's rows at random, but each class or range of values evenly."""
    n_rows = len(rows.target)
    order = np.random.default_rng([seed, start]).permutation(n_rows)
    order = order[rows.target[order, 0].argsort(kind="stable")]
    if rows.weight is not None:
        order = order[rows.weight[order] > 0]
    is_copied = np.zeros(n_rows, bool)
    for is_rare, codes in zip(rare, rows.target.T, strict=False):
        is_copied |= is_rare[codes]
    if any(map(np.any, rare)):
        factors = np.where(is_copied, copy_weight, 1.0)
        rows = rows._replace(weight=multiply_weights(rows.weight, factors))
    copied, order = order[is_copied[order]], order[~is_copied[order]]
    # Rows go to the groups in turn. Starting where the last partition ended keeps sizes equal.
    hands = [order[(group - start) % n_groups :: n_groups] for group in range(n_groups)]
    return [rows.take(np.concatenate([hand, copied])) for hand in hands]
