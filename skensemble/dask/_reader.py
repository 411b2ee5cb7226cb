"""Agree on the columns and classes of all partitions, and read each in those common codes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask import compute, delayed
from scipy import sparse
from sklearn.base import is_classifier

from skensemble._input import unseen
from skensemble._input.columns import Column, ColumnError
from skensemble._input.float32 import join_fragile
from skensemble._input.frames import take
from skensemble._input.kinds import infer
from skensemble._input.notations import Notation, common_notation
from skensemble._input.schema import Schema
from skensemble._input.targets import (
    class_weights,
    has_several_outputs,
    read_target,
    read_weights,
    recode,
)
from skensemble._input.training import pool_rule, read_training, with_counts

# The rows that a survey samples: from one partition at most, from all together, and at least.
_SAMPLE_ROWS, _ALL_SAMPLES_ROWS, _FEWEST_SAMPLE_ROWS = 1000, 100_000, 100


class Rows(NamedTuple):
    """Training rows as the engine takes them."""

    matrix: Any
    target: np.ndarray  # class codes or values, a column for each output
    weight: np.ndarray | None

    def take(self, positions: np.ndarray) -> "Rows":
        weight = None if self.weight is None else self.weight[positions]
        return Rows(take(self.matrix, positions), self.target[positions], weight)

    @property
    def n_bytes(self) -> int:
        matrix = self.matrix
        stored = [matrix.data, matrix.indices] if sparse.issparse(matrix) else [matrix]
        return sum(each.nbytes for each in (*stored, self.target, self.weight) if each is not None)


def join(pieces: list[Rows]) -> Rows:
    """The rows of all pieces, in order."""
    if len(pieces) == 1:
        return pieces[0]
    matrices, targets, weights = zip(*pieces, strict=True)
    return Rows(
        sparse.vstack(matrices, "csr")
        if sparse.issparse(matrices[0])
        else np.concatenate(matrices),
        np.concatenate(targets),
        None if weights[0] is None else np.concatenate(weights),
    )


class Survey(NamedTuple):
    """What the client needs to know of one partition."""

    n_rows: int
    n_kept: int  # the rows of positive weight
    n_bytes: int  # of its `Rows`
    schema: Schema
    classes: list[np.ndarray] | None
    class_counts: list[np.ndarray]  # for each output, of the rows of positive weight
    class_totals: list[np.ndarray]  # for each output, of the sample weights
    sample: Any  # of X, as it was given
    sample_values: np.ndarray  # of a regression target, and of the weights


class Reader:
    """Reads partitions for an estimator. It is no dataclass, which Dask would take apart."""

    schema: Schema
    classes: list[np.ndarray] | None

    def __init__(
        self, template: Any, seed: int, n_partitions: int, allow_inf: bool = False
    ) -> None:
        self.template, self.seed, self.allow_inf = template, seed, allow_inf
        sample_rows = max(_ALL_SAMPLES_ROWS // n_partitions, _FEWEST_SAMPLE_ROWS)
        self.sample_rows = min(sample_rows, _SAMPLE_ROWS)

    def survey_all(self, partitions: list[Any], categorical: Any) -> list[Any]:
        """Agree on the columns and the classes. The survey of an empty partition is None."""
        shared = delayed(self, traverse=False)
        surveys = list(compute(*(shared.survey(each, categorical) for each in partitions)))
        if not (found := list(filter(None, surveys))):
            raise ValueError("X has no rows.")
        if not any(survey.n_kept for survey in found):
            raise ValueError("sample_weight is zero for every row.")
        schemas = [survey.schema for survey in found]
        if len({(each.n_features, str(_names(each))) for each in schemas}) > 1:
            raise ValueError("The partitions of X do not all have the same columns.")
        if (
            len({str([(j, own.tolist()) for j, own in each.ordered.items()]) for each in schemas})
            > 1
        ):
            raise ValueError(
                "The partitions of X order the levels of a column under monotonic_cst differently. "
                "Give it one ordered CategoricalDtype that lists all levels."
            )
        kinds = np.array([each.kinds for each in schemas]).T
        if disputed := [j for j, each in enumerate(kinds) if len(set(each) - {"empty"}) > 1]:
            title = f"Column {_names(schemas[0])[disputed[0]]!r} of X"
            if not isinstance(categorical, str) or not (kinds[disputed] == "text").any(1).all():
                raise ValueError(f"{title} holds different kinds of values in its partitions.")
            # Text such as "7" and "7b" reads as numbers in a partition that lacks the second.
            mask = np.any([each.n_levels for each in schemas], axis=0)
            surveys = self.survey_all(partitions, mask)
            unpooled = _merge_schemas([survey.schema for survey in surveys if survey])
            for j in disputed:
                _check_levels_are_meant(unpooled, j)
            return surveys
        self.schema = _pool_singles(_merge_schemas(schemas), found, self.template)
        self.classes = None
        if is_classifier(self.template):
            per_output = zip(*(survey.classes for survey in found), strict=True)
            self.classes = [np.unique(np.concatenate(each)) for each in per_output]
        return surveys

    def survey(self, partition: dict[str, Any], categorical: Any) -> Survey | None:
        X = partition["X"]
        if not (n_rows := X.shape[0]):
            return None
        schema, matrix = read_training(
            self.template, X, categorical, allow_inf=self.allow_inf, pool=False
        )
        classes, target = self._read_target(partition["y"], n_rows)
        weight = _read_weights(partition.get("sample_weight"), n_rows)
        is_kept = np.ones(n_rows, bool) if weight is None else weight > 0
        outputs = [] if classes is None else list(target.T)
        values = ([] if outputs else list(target.T)) + ([] if weight is None else [weight])
        rng = np.random.default_rng(self.seed)
        rows = rng.choice(n_rows, min(n_rows, self.sample_rows), replace=False)
        return Survey(
            n_rows,
            int(is_kept.sum()),
            Rows(matrix, target, weight).n_bytes,
            schema,
            classes,
            [np.bincount(codes, is_kept) for codes in outputs],
            [np.bincount(codes, weight) for codes in outputs],
            take(X, rows),
            np.array([each[rows] for each in values]).reshape(len(values), len(rows)).T,
        )

    def read(self, partition: dict[str, Any]) -> Rows:
        """One partition, in the codes that were agreed."""
        X = partition["X"]
        classes, target = self._read_target(partition["y"], X.shape[0])
        if classes is not None and self.classes is not None:
            target = recode(classes, target, self.classes)
        weight = _read_weights(partition.get("sample_weight"), X.shape[0])
        return Rows(self.schema.read(self.template, X, allow_inf=self.allow_inf), target, weight)

    def _read_target(self, y: Any, n_rows: int) -> tuple[list[np.ndarray] | None, np.ndarray]:
        return read_target(self.template, y, n_rows, multi_output=has_several_outputs(y))

    def class_tables(self, surveys: list[Survey], weighted: bool = False) -> list[np.ndarray]:
        """For each output, the count or weight of each class as (n_partitions, n_classes)."""
        tables = []
        for output, labels in enumerate(self.classes or []):
            tables.append(np.zeros((len(surveys), len(labels))))
            for line, survey in zip(tables[-1], surveys, strict=True):
                assert survey.classes is not None
                sums = survey.class_totals if weighted else survey.class_counts
                line[labels.searchsorted(survey.classes[output])] = sums[output]
        return tables


def _read_weights(weight: Any, n_rows: int) -> np.ndarray | None:
    """As `read_weights`, but one partition may have no weight at all."""
    if weight is not None and (np.asarray(weight) == 0).all():
        return np.zeros(n_rows)
    return read_weights(weight, n_rows)


def _names(schema: Schema) -> list[Any]:
    return list(range(schema.n_features) if schema.names is None else schema.names)


def _check_levels_are_meant(schema: Schema, j: int) -> None:
    """Refuse what a local fit refuses, such as numbers with "?" for a gap."""
    try:
        texts = Column("text", np.asarray(schema.levels[j]))
        if (kind := infer(texts, declared=False, text_is_levels=True)[0].kind) != "text":
            raise ColumnError(f"holds {kind}s, which only some partitions show. Convert it.")
    except ColumnError as error:
        raise ValueError(f"Column {_names(schema)[j]!r} of X {error}") from None


def _merge_notations(schemas: list[Schema]) -> tuple[Notation | None, ...] | None:
    merged = []
    for j, found in enumerate(
        zip(*filter(None, (each.notations for each in schemas)), strict=True)
    ):
        try:
            merged.append(common_notation(found))
        except ColumnError as error:
            raise ValueError(f"Column {_names(schemas[0])[j]!r} of X {error}") from None
    return tuple(merged) or None


def _pool_singles(merged: Schema, surveys: list[Survey], estimator: Any) -> Schema:
    """Count the levels over all partitions, and pool those of one row where a local fit would."""
    levels = list(merged.levels)
    counts: list[np.ndarray | None] = [None] * len(levels)
    refuses_numbers = np.zeros(len(levels), dtype=bool)
    for j, found in enumerate(merged.levels):
        if found is None or merged.kinds[j] == "empty":
            continue
        rows = np.zeros(len(found) + 1, np.intp)
        for each in (survey.schema for survey in surveys):
            if each.counts is not None and (own := each.counts[j]) is not None:
                np.add.at(rows, found.searchsorted(np.asarray(each.levels[j])), own[:-1])
        is_kept = unseen.kept_levels(rows, pool_rule(estimator))
        levels[j], counts[j] = found[is_kept], np.append(rows[:-1][is_kept], (~is_kept).sum())
        refuses_numbers[j] = merged.kinds[j] == "text" and unseen.lacks_numbers(found)
    pooled, n_rows = replace(merged, levels=tuple(levels)), sum(each.n_rows for each in surveys)
    return with_counts(pooled, estimator, counts, refuses_numbers, n_rows)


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
        fragile=join_fragile([each.fragile for each in schemas]),
        notations=_merge_notations(schemas),
    )


def weights_of_classes(class_weight: Any, labels: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Class weights depend only on the totals, so one weighted row stands for each class."""
    return np.asarray(
        class_weights(class_weight, [labels], np.arange(len(labels))[:, None], totals)
    )
