"""What the two gradient boosters share: their targets, their start, and their predictions."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from skensemble._compat import CallbackSupportMixin
from skensemble._estimator.base import TreeEstimator, read_rows
from skensemble._estimator.outputs import read_grid
from skensemble._estimator.seeds import root_seed
from skensemble._input.targets import read_labels, read_values
from skensemble._losses import Loss
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._gradient.rounds import as_seen_by_loss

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


class BaseBoosting(TreeEstimator, CallbackSupportMixin, metaclass=ABCMeta):
    """A sum of regression trees that were fitted to the gradient of a loss."""

    categorical_features: Any
    random_state: Any
    n_trees_per_iteration_: int

    @abstractmethod
    def _make_loss(self) -> Loss:
        """Return the loss that the parameters ask for."""

    @abstractmethod
    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        """Return the target as the loss takes it, and set the attributes that describe it."""

    def _read_data(self, X: Any, y: Any, kept: BoostedTrees | None) -> tuple[Any, np.ndarray, Any]:
        """Return the matrix, the target, and the model to add to. A new one has no start yet."""
        matrix = self._read_training(X, self.categorical_features, is_warm=kept is not None)
        kept = None if kept is None else self.model_  # It may have learnt of new levels.
        target, loss = self._read_target(y, matrix.shape[0]), self._make_loss()
        if kept is None:
            n_features, n_columns = matrix.shape[1], self.n_trees_per_iteration_
            kept = BoostedTrees(
                (), n_features=n_features, n_columns=n_columns, loss=loss, start=None
            )
        elif type(loss).predict is not type(kept.loss).predict:
            raise ValueError(
                "With warm_start=True, loss cannot change to one whose scores are on another "
                "scale than those of the fitted trees."
            )
        seed = root_seed(self.random_state) if kept.seed is None else kept.seed
        return matrix, target, replace(kept, loss=loss, seed=seed)

    def _scores(self, X: Any) -> np.ndarray:
        """Return the scores before the link, as (rows, n_trees_per_iteration_)."""
        return self._predict(X)

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        return self.model_.staged(read_rows(self, X))

    def _leaves(self, X: Any) -> np.ndarray:
        model = self.model_
        return model.apply(read_rows(self, X)).reshape(-1, model.n_rounds, model.n_columns)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits; zeros if no tree has a split."""
        return self.model_.feature_importances()

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        return self.model_.partial_dependence(*read_grid(self, grid, target_features)).T


def loss_of(booster: BaseBoosting) -> Loss:
    """Return the loss that a booster's parameters ask for, given its classes."""
    return booster._make_loss()


class BoostedRegressor(RegressorMixin, BaseBoosting):
    """The target and the predictions of a gradient-boosted regressor."""

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        self.n_trees_per_iteration_ = 1
        return np.ascontiguousarray(read_values(y, n_rows, multi_output=False)[:, 0])

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row of X, as an array of shape (n_samples,)."""
        raw = self._scores(X)
        return self.model_.loss.predict(raw[:, 0])

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""
        for raw in self._staged_scores(X):
            yield self.model_.loss.predict(raw[:, 0])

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
        predicted = self.model_.loss.predict(as_seen_by_loss(np.ascontiguousarray(raw.T)))
        if predicted.ndim == 2:
            return np.ascontiguousarray(predicted.T)
        probabilities = np.empty((len(raw), 2))
        probabilities[:, 0], probabilities[:, 1] = 1 - predicted, predicted
        return probabilities

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the raw scores of X, with shape (n_samples, n_classes).

        For two classes the shape is (n_samples,), and a positive score favours the second.
        """
        raw = self._scores(X)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row of X, with shape (n_samples,)."""
        return self._labels(self._scores(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, with shape (n_samples, n_classes)."""
        return self._probabilities(self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""
        yield from map(self._labels, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round."""
        yield from map(self._probabilities, self._staged_scores(X))

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of each row's leaf in each tree.

        The shape is (n_samples, n_rounds, n_trees_per_iteration_).
        """
        return self._leaves(X)
