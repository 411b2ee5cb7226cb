"""What the two gradient boosters share: their targets, the loop over rounds, and prediction.

A model's raw score is its start value plus `_shrinkage` times the sum of its trees.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skensemble._common.attributes import COLUMNS, attributes
from skensemble._common.base import Ensemble, root_seed
from skensemble._common.progress import Progress, State
from skensemble._common.schema import Schema, read_training
from skensemble._common.targets import read_labels, read_values
from skensemble._engine import Predictor, Tree, partial_dependence
from skensemble._losses import Loss, weighted_mean
from skensemble.ensemble._rounds import Booster, as_seen_by_loss
from skensemble.ensemble._staged import add_rounds
from skensemble.tree._outputs import read_grid

# Weights whose largest is further than this many binary digits from one are rescaled.
_MAX_WEIGHT_EXPONENT = 30


def moderate_weights(weight: np.ndarray | None) -> tuple[np.ndarray | None, int]:
    """Return weights that cannot overflow a sum, and the power of two they were multiplied by."""
    exponent = 0 if weight is None else -int(np.frexp(weight.max())[1])
    if weight is None or abs(exponent) <= _MAX_WEIGHT_EXPONENT:
        return weight, 0
    return np.ldexp(weight, exponent), exponent


def without_dropped_targets(y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Give rows of zero weight the target of a row that counts, so theirs can do no harm."""
    if weight is None or weight.all():
        return y
    return np.where(weight > 0, y, y[weight.argmax()])


@attributes(
    *COLUMNS,
    "n_trees_per_iteration_",
    feature_importances_="Each feature's share of the gain of all splits.",
)
class BaseBoosting(Ensemble, metaclass=ABCMeta):
    """A sum of regression trees that were fitted to the gradient of a loss."""

    _private_state = (
        *Ensemble._private_state,
        "_loss",
        "_baseline",
        "_random_seed",
        "_held_out_losses",
    )
    _allow_inf: ClassVar[bool] = False

    categorical_features: Any
    random_state: Any
    _schema: Schema
    _loss: Loss
    _baseline: np.ndarray | None

    @abstractmethod
    def _tree_list(self) -> list[Tree]:
        """Return all trees, round by round."""

    @abstractmethod
    def _extend_levels(self, earlier: Schema, schema: Schema) -> None:
        """Make the fitted trees take the levels that a warm start adds for unseen ones."""

    @abstractmethod
    def _make_loss(self) -> Loss:
        """Return the loss that the parameters ask for."""

    @abstractmethod
    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        """Return the target as the loss takes it, and set the attributes that describe it."""

    @property
    def _shrinkage(self) -> float:
        return 1.0

    def _read_training(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        """Read the data, and set what follows from it and from the parameters."""
        earlier = getattr(self, "_schema", None)
        schema, matrix = read_training(
            self, X, self.categorical_features, allow_inf=self._allow_inf, extend=earlier
        )
        if earlier is not None and earlier.codes_unseen is not None:
            self._extend_levels(earlier, schema)
        schema.publish(self)
        target = self._read_target(y, matrix.shape[0])
        loss = self._make_loss()
        if earlier is not None and type(loss).predict is not type(self._loss).predict:
            raise ValueError(
                "With warm_start=True, loss cannot change to one whose scores are on another "
                "scale than those of the fitted trees."
            )
        self._loss = loss
        if not hasattr(self, "_random_seed"):
            self._random_seed = root_seed(self.random_state)
        return matrix, target

    def _resume(self, raw: np.ndarray, matrix: Any) -> np.ndarray:
        """Add the fitted trees to the start scores, with the very arithmetic of their fit."""
        for _ in add_rounds(raw, self._tree_list(), matrix, self._shrinkage):
            pass
        return raw

    def _boost(
        self,
        booster: Booster,
        rounds: range,
        record: Callable[[int, list[Tree]], bool],
        state: State,
        log: Callable[[int], Iterable[str]] | None = None,
    ) -> None:
        """Run the rounds. `record` keeps a round's trees, and returns whether to stop.

        `log` gives the lines that a verbose fit prints after a round.
        """
        with Progress(self, len(rounds), "round", logs=log is not None) as progress:
            for index in rounds:
                progress.begin()
                stop = record(index, booster.add_round(index))
                if log is not None and progress.shown:
                    for line in log(index):
                        progress.write(line)
                loss = self._shown_loss(booster) if progress.shown else None
                if progress.advance(loss=loss, state=state) or stop:
                    break
        if not np.isfinite(booster.raw).all():
            raise ValueError("Boosting diverged: some scores are not finite. Lower learning_rate.")

    def _shown_loss(self, booster: Booster) -> float:
        return weighted_mean(booster.row_losses(), booster.weight)

    def _check_fitted(self) -> None:
        if "_schema" not in vars(self):  # The general check is slow beside a one-row prediction.
            check_is_fitted(self, "_schema")

    def _read(self, X: Any) -> Any:
        self._check_fitted()
        return self._schema.read(self, X, allow_inf=self._allow_inf)

    def _predictor(self) -> Predictor:
        trees, n_columns = self._tree_list(), self.n_trees_per_iteration_

        return self._cached("predictor", trees, lambda: Predictor(trees, n_columns=n_columns))

    def _start_scores(self, X: Any) -> np.ndarray:
        """Return the scores before any tree, with shape (n_columns,) or (n_rows, n_columns)."""
        assert self._baseline is not None
        return self._baseline

    def _start_raw(self, X: Any, n_rows: int) -> np.ndarray:
        """Return `_start_scores` as a new array of shape (n_columns, n_rows)."""
        raw = np.empty((self.n_trees_per_iteration_, n_rows))
        raw.T[:] = self._start_scores(X)
        return raw

    def _raw_predict(self, X: Any) -> np.ndarray:
        """Return the scores, with shape (n_rows, n_columns)."""
        matrix = self._read(X)
        return self._start_scores(X) + self._shrinkage * self._predictor().total(matrix)

    def _staged_raw_predict(self, X: Any) -> Iterator[np.ndarray]:
        matrix = self._read(X)
        start = self._start_scores(X)
        total = np.zeros((self.n_trees_per_iteration_, matrix.shape[0]))
        for _ in add_rounds(total, self._tree_list(), matrix):
            yield start + self._shrinkage * total.T

    def _leaves(self, X: Any) -> np.ndarray:
        """Return the node numbers of the leaves, with shape (n_rows, n_rounds, n_columns)."""
        matrix = self._read(X)
        predictor = self._predictor()
        leaves = predictor.leaves(matrix).astype(np.intp, copy=False)
        for column, tree in zip(leaves.T, predictor.trees, strict=True):
            column[:] = tree.public_ids().take(column)
        return leaves.reshape(len(leaves), -1, self.n_trees_per_iteration_)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits; zeros if no tree has a split."""
        self._check_fitted()
        n_features = self._schema.n_features
        gains = np.zeros(n_features)
        for tree in self._tree_list():
            gains += tree.importances(n_features, normalize=False)
        return gains / gains.sum() if gains.any() else gains

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        """Return shape (n_columns, n_grid). As in scikit-learn, the start value is left out."""
        features = np.asarray(target_features, dtype=np.intp)
        points = read_grid(self, grid, features)
        trees, n_columns = self._tree_list(), self.n_trees_per_iteration_
        by_column = (trees[column::n_columns] for column in range(n_columns))
        total = np.array([partial_dependence(own, points, features)[:, 0] for own in by_column])
        return self._shrinkage * total

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class BoostedRegressor(RegressorMixin, BaseBoosting):
    """The target and the predictions of a gradient-boosted regressor."""

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        self.n_trees_per_iteration_ = 1
        return np.ascontiguousarray(read_values(y, n_rows, multi_output=False)[:, 0])

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row of X, as an array of shape (n_samples,)."""
        raw = self._raw_predict(X)
        return self._loss.predict(raw[:, 0])

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""
        for raw in self._staged_raw_predict(X):
            yield self._loss.predict(raw[:, 0])

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of each row's leaf in each tree, with shape (n_samples, n_rounds)."""
        return self._leaves(X)[:, :, 0]


class BoostedClassifier(ClassifierMixin, BaseBoosting):
    """The target and the predictions of a gradient-boosted classifier."""

    # Which of two classes a score of exactly zero gets differs between scikit-learn's boosters.
    _is_second_class: ClassVar[np.ufunc]

    classes_: np.ndarray

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        (classes,), codes = read_labels(y, n_rows, multi_output=False)
        if not np.array_equal(classes, getattr(self, "classes_", classes)):
            raise ValueError(
                f"With warm_start=True, y must have the classes of the first fit, "
                f"{self.classes_.tolist()}, but it has {classes.tolist()}."
            )
        self.classes_ = classes
        self.n_trees_per_iteration_ = len(classes) if len(classes) > 2 else 1
        return self._as_target(codes[:, 0])

    def _as_target(self, codes: np.ndarray) -> np.ndarray:
        # Losses compute with the codes of two classes, and index with those of more.
        return codes.astype(np.intp if len(self.classes_) > 2 else np.float64, copy=False)

    def _labels(self, raw: np.ndarray) -> np.ndarray:
        if raw.shape[1] > 1:
            return self.classes_.take(raw.argmax(axis=1))
        return self.classes_.take(self._is_second_class(raw[:, 0], 0), mode="clip")

    def _probabilities(self, raw: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 1:
            return np.ones((len(raw), 1))
        predicted = self._loss.predict(as_seen_by_loss(np.ascontiguousarray(raw.T)))
        if predicted.ndim == 2:
            return np.ascontiguousarray(predicted.T)
        probabilities = np.empty((len(raw), 2))
        probabilities[:, 0], probabilities[:, 1] = 1 - predicted, predicted
        return probabilities

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the raw scores of X, with shape (n_samples, n_classes).

        For two classes the shape is (n_samples,), and a positive score favours the second.
        """
        raw = self._raw_predict(X)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row of X, with shape (n_samples,)."""
        return self._labels(self._raw_predict(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, with shape (n_samples, n_classes)."""
        return self._probabilities(self._raw_predict(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""
        yield from map(self._labels, self._staged_raw_predict(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round."""
        yield from map(self._probabilities, self._staged_raw_predict(X))

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of each row's leaf in each tree.

        The shape is (n_samples, n_rounds, n_trees_per_iteration_).
        """
        return self._leaves(X)
