"""The workers' tasks: survey the partitions, read them in common codes, and grow trees."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask import compute, delayed
from scipy import sparse
from sklearn.base import clone, is_classifier

from skensemble._common.base import root_seed
from skensemble._common.columns import Column, ColumnError
from skensemble._common.frames import take
from skensemble._common.kinds import infer
from skensemble._common.schema import Schema, read_training
from skensemble._common.targets import class_weights, has_several_outputs, read_labels, read_values
from skensemble._engine.bags import Bags
from skensemble.ensemble._bagged import bag_size
from skensemble.ensemble._class_votes import recode
from skensemble.tree._outputs import read_regression_target

Rows = tuple[Any, np.ndarray]  # the engine's matrix, and the class codes or values

# The rows that a survey samples: from one partition at most, from all together, and at least.
_SAMPLE_ROWS, _ALL_SAMPLES_ROWS, _FEWEST_SAMPLE_ROWS = 1000, 100_000, 100


class Survey(NamedTuple):
    """What the client needs to know of one partition."""

    n_rows: int
    schema: Schema
    classes: list[np.ndarray] | None
    class_counts: list[np.ndarray]
    sample: Any  # of X, as it was given
    sample_values: np.ndarray  # of a regression target


class Job:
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

    def survey(self, X: Any, y: Any, categorical: Any) -> Survey | None:
        n_rows = X.shape[0]
        if n_rows == y.shape[0] == 0:
            return None
        schema, _ = read_training(self.template, X, categorical)
        classes, target = self._read_target(y, n_rows)
        rng = np.random.default_rng(self.seed)
        rows = rng.choice(n_rows, min(n_rows, self.sample_rows), replace=False)
        counts = [] if classes is None else [np.bincount(codes) for codes in target.T]
        values = target[rows] if classes is None else np.empty((len(rows), 0))
        return Survey(n_rows, schema, classes, counts, take(X, rows), values)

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
        elif sparse.issparse(matrices[0]):
            matrix = sparse.vstack(matrices, "csr")
        else:
            matrix = np.concatenate(matrices)
        target, forest, weight = np.concatenate(targets), clone(self.template), None
        self.schema.publish(forest)
        if self.classes is None:
            read_regression_target(target, len(target), forest.criterion, None)  # only to check it
        elif not forest._balances_each_bag():
            weight = class_weights(forest.class_weight, self.classes, target)
        size = bag_size(forest.max_samples, len(target), weight) if forest.bootstrap else None
        bags = Bags(seeds, len(target), size, forest.bootstrap, weight, like_sklearn=True)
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
