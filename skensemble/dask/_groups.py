"""Put partitions into groups that each look like the whole, dealing out their rows if need be."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from dask import delayed
from scipy import sparse, stats

from skensemble._common.frames import take
from skensemble.dask._job import Job, Rows, Survey

# The tests look at this many of the fullest sparse columns, and fold levels into this many bins.
_SPARSE_COLUMNS, _LEVEL_BINS = 200, 32
# The chance that alike partitions fail. That costs an exchange of rows, and no accuracy.
_FALSE_ALARMS = 0.01


def make_groups(
    job: Job, surveys: list[Survey], rows: list[Any], n_groups: int
) -> tuple[list[list[Any]], np.ndarray]:
    """Return the delayed `Rows` of up to `n_groups` groups, and the groups' relative sizes."""
    sizes = np.array([survey.n_rows for survey in surveys])
    if n_groups == 1 or _are_alike(job, surveys):
        # Neighbours go together, and a small partition joins a larger one.
        group = (sizes.cumsum() - sizes / 2) * n_groups // sizes.sum()
        members = [np.flatnonzero(group == number) for number in np.unique(group)]
        groups = [[rows[i] for i in each] for each in members]
        return groups, np.array([sizes[each].sum() for each in members])
    deal = delayed(_deal, nout=n_groups)
    starts = (sizes.cumsum() - sizes).tolist()
    hands = [deal(*each, n_groups, job.seed) for each in zip(rows, starts, strict=True)]
    return [list(each) for each in zip(*hands, strict=True)], np.ones(n_groups)


def _are_alike(job: Job, surveys: list[Survey]) -> bool:
    """Whether the partitions could be random draws from the whole, by chi-squared tests."""
    tables = (table[:, table.any(axis=0)] for table in _count_tables(job, surveys))
    chances = [stats.chi2_contingency(table).pvalue for table in tables]
    return min(chances) * len(chances) > _FALSE_ALARMS


def _count_tables(job: Job, surveys: list[Survey]) -> Iterator[np.ndarray]:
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
