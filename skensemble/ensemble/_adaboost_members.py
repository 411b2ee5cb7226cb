"""How AdaBoost fits a member to reweighted rows: our trees on the engine, others by their `fit`.

Both trainers read the data once. `target` is then a class index or a float for each row, `fit`
returns a member with its predictions in the same terms, and `estimators` turns the members that
were kept into `estimators_`.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array

from skensemble._common.base import seeded_clone
from skensemble._common.compat import num_samples
from skensemble._common.frames import as_array, check_table, is_frame, take
from skensemble._common.schema import read_training
from skensemble._common.subsets import rows_of
from skensemble._common.targets import read_labels, read_values, read_weights
from skensemble._engine import ExactLearner, Tree
from skensemble._engine.bags import count_rows
from skensemble.tree._members import engine_criterion, make_members, make_rules
from skensemble.tree._outputs import multiply_weights, read_regression_target


def for_foreign_members(X: Any) -> Any:
    """Return X as a frame, an array, or a sparse matrix that rows can be taken from."""
    if is_frame(X):
        return X
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    return check_array(as_array(X), dtype=None, ensure_all_finite=False, allow_nd=True)


def class_indices(classes: np.ndarray, labels: Any) -> np.ndarray:
    """Return the positions in the sorted `classes` of a member's predictions."""
    return np.searchsorted(classes, np.ravel(labels))


class Trainer:
    """The target and the weights of a fit. `classes` is None in regression."""

    def __init__(self, model: Any, y: Any, sample_weight: Any, n_rows: int) -> None:
        self.template = model.estimator_
        self.weight = read_weights(sample_weight, n_rows)
        self.classes: np.ndarray | None = None
        if is_classifier(model):
            (self.classes,), target = read_labels(y, n_rows, multi_output=False)
        else:
            target = read_values(y, n_rows, multi_output=False)
        self.target = np.ascontiguousarray(target[:, 0])


class TreeTrainer(Trainer):
    """Grows our own trees on columns that are encoded and sorted once for all rounds."""

    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
        template = model.estimator_
        template._validate_params()
        self._schema, matrix = read_training(model, X, template.categorical_features)
        self._schema.publish(model)
        super().__init__(model, y, sample_weight, matrix.shape[0])

        n_rows, n_classes, self._class_weight = len(self.target), None, None
        if self.classes is None:
            read_regression_target(self.target, n_rows, template.criterion, self.weight)
        else:
            n_classes = len(self.classes)
            codes = self.target[:, None]
            self._class_weight = template._class_weights([self.classes], codes, self.weight)
        n_used = count_rows(n_rows, self.weight)
        self._learner = ExactLearner(
            matrix,
            self._schema.n_levels,
            make_rules(template, self._schema, n_used, 1, n_classes),
            criterion=engine_criterion(template.criterion),
            n_classes=None if n_classes is None else (n_classes,),
            splitter=template.splitter,
        )

    def fit(self, weight: np.ndarray, seed: int) -> tuple[Tree, np.ndarray]:
        """Fit to weighted rows, or in regression to the counts of a resample."""
        row_weight = multiply_weights(weight, self._class_weight)
        (fit,) = self._learner.grow(self.target[None], row_weight, [seed])
        value = fit.tree.value
        by_node = value[:, 0] if self.classes is None else value.argmax(axis=1)
        return fit.tree, by_node.take(fit.leaves, mode="wrap")

    def estimators(self, members: list[Tree], seeds: list[int]) -> list[Any]:
        classes = None if self.classes is None else [self.classes]
        return make_members(
            self.template, members, seeds[: len(members)], self._schema, classes=classes
        )


class ForeignTrainer(Trainer):
    """Fits a clone of any estimator, on the user's own table and labels."""

    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._X = for_foreign_members(X)
        check_table(model, self._X, reset=True)
        super().__init__(model, y, sample_weight, num_samples(self._X))

    def fit(self, weight: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        """Fit to weighted rows, or in regression to the rows of a resample."""
        member = seeded_clone(self.template, seed)
        if self.classes is None:
            rows = np.random.default_rng(seed).permutation(np.arange(len(weight)).repeat(weight))
            with rows_of(self._X):
                member.fit(take(self._X, rows), self.target[rows])
            return member, np.ravel(member.predict(self._X))
        member.fit(self._X, self.classes[self.target], sample_weight=weight.copy())
        return member, class_indices(self.classes, member.predict(self._X))

    def estimators(self, members: list[Any], seeds: list[int]) -> list[Any]:
        return list(members)
