"""What the two gradient boosters share: their targets, their start, and their predictions."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from skensemble._compat import CallbackSupportMixin
from skensemble._estimator.base import TreeEstimator, read_rows
from skensemble._estimator.outputs import read_grid
from skensemble._estimator.seeds import root_seed
from skensemble._input.targets import read_labels, read_values
from skensemble._losses import Loss, PerOutput
from skensemble.ensemble._gradient.model import BoostedTrees, as_seen_by_loss
from skensemble.ensemble._gradient.offsets import read_offset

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
    return np.where(weight > 0, y.T, y[[weight.argmax()]].T).T


def _links(loss: Loss) -> list[Any]:
    return [type(each).predict for each in (loss, *getattr(loss, "losses", ()))]


class BaseBoosting(TreeEstimator, CallbackSupportMixin, metaclass=ABCMeta):
    """A sum of regression trees that were fitted to the gradient of a loss."""

    # A search's groups are meant for its splitter, unless the user asks for them here too.
    __metadata_request__fit: ClassVar = {"groups": False}

    categorical_features: Any
    random_state: Any
    n_trees_per_iteration_: int

    @abstractmethod
    def _make_loss(self) -> Loss:
        """Return the loss that the parameters ask for."""

    def _loss_for(self, target: np.ndarray) -> Loss:
        """Return that loss, once for each score column if those are boosted separately."""
        return self._make_loss()

    @abstractmethod
    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        """Return the target as the loss takes it, and set the attributes that describe it."""

    def _read_data(
        self, X: Any, y: Any, kept: BoostedTrees | None, has_offset: bool
    ) -> tuple[Any, np.ndarray, Any]:
        """Return the matrix, the target, and the model to add to. A new one has no start yet."""
        matrix = self._read_training(X, self.categorical_features, is_warm=kept is not None)
        kept = None if kept is None else self.model_  # It may have learnt of new levels.
        target = self._read_target(y, matrix.shape[0])
        loss = self._loss_for(target)
        if isinstance(loss, PerOutput):
            self.n_trees_per_iteration_ = len(loss.losses)
        if kept is None:
            shape: Any = {"n_features": matrix.shape[1], "n_columns": self.n_trees_per_iteration_}
            kept = BoostedTrees((), **shape, loss=loss, start=None, has_offset=has_offset)
        elif self.n_trees_per_iteration_ != kept.n_columns:
            raise ValueError(
                f"With warm_start=True, the number of outputs or quantiles must stay "
                f"{kept.n_columns}, but it is {self.n_trees_per_iteration_}."
            )
        elif _links(loss) != _links(kept.loss):
            raise ValueError(
                "With warm_start=True, loss cannot change to one whose scores are on another "
                "scale than those of the fitted trees."
            )
        seed = root_seed(self.random_state) if kept.seed is None else kept.seed
        return matrix, target, replace(kept, loss=loss, seed=seed, calibration=None)

    def _raw_predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the scores before the link, as (rows, n_trees_per_iteration_)."""
        scores = self._predict(X)
        offset = read_offset(offset, self.model_, len(scores))
        return scores if offset is None else scores + offset

    def _staged_raw_predict(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        model, matrix = self.model_, read_rows(self, X)
        offset, stages = read_offset(offset, model, matrix.shape[0]), model.staged(matrix)
        return stages if offset is None else map(offset.__add__, stages)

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


def _predictions(booster: Any, X: Any, offset: Any) -> np.ndarray:
    # The `predict` of a user's subclass may know of no offset.
    return booster.predict(X) if offset is None else booster.predict(X, offset=offset)


class BoostedRegressor(RegressorMixin, BaseBoosting):
    """The target and the predictions of a gradient-boosted regressor."""

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        self.n_trees_per_iteration_ = 1
        return np.ascontiguousarray(read_values(y, n_rows, multi_output=False)[:, 0])

    def _values(self, raw: np.ndarray) -> np.ndarray:
        loss = self.model_.loss
        return loss.predict(raw.T).T if isinstance(loss, PerOutput) else loss.predict(raw[:, 0])

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the target of each row of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values. A list of quantiles gives a column for each.

        See Also
        --------
        staged_predict : The predictions after each round.
        """
        return self._values(self._raw_predict(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Yields
        ------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values. A list of quantiles gives a column for each.

        See Also
        --------
        predict : The result after the last round.
        """
        yield from map(self._values, self._staged_raw_predict(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the R² of `predict`, averaged over the outputs.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true labels or values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts in the score.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Returns
        -------
        score : float
            One for perfect predictions, and zero for predicting the mean.
        """
        return r2_score(y, _predictions(self, X, offset), sample_weight=sample_weight)

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of each row's leaf in each tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_rounds)
            The number of each leaf among the nodes of its tree.
        """
        leaves = self._leaves(X)
        return leaves if isinstance(self.model_.loss, PerOutput) else leaves[:, :, 0]


class BoostedClassifier(ClassifierMixin, BaseBoosting):
    """The target and the predictions of a gradient-boosted classifier."""

    # Which of two classes a score of exactly zero gets differs between scikit-learn's boosters.
    _is_second_class: ClassVar[np.ufunc]

    classes_: np.ndarray

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        (classes,), codes = read_labels(y, n_rows, multi_output=False)
        self._set_classes(classes)
        self.n_trees_per_iteration_ = len(classes) if len(classes) > 2 else 1
        return self._as_target(codes[:, 0])

    def _set_classes(self, classes: np.ndarray) -> None:
        if not np.array_equal(classes, getattr(self, "classes_", classes)):
            raise ValueError(
                f"With warm_start=True, y must have the classes of the first fit, "
                f"{self.classes_.tolist()}, but it has {classes.tolist()}."
            )
        self.classes_ = classes

    def _as_target(self, codes: np.ndarray) -> np.ndarray:
        # Losses compute with the codes of two classes, and index with those of more.
        return codes.astype(np.intp if len(self.classes_) > 2 else np.float64, copy=False)

    def _labels(self, raw: np.ndarray) -> np.ndarray:
        if raw.shape[1] > 1:
            if isinstance(self.model_.loss, PerOutput):
                return (raw > 0).astype(int)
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

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the raw scores: the start value plus the sum of the trees.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores, in the order of `classes_`. For two classes there is one score, and a
            positive one favours the second class.

        See Also
        --------
        predict : The predicted labels.
        """
        raw = self._raw_predict(X, offset)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the most probable class of each row of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The predicted labels, with a column for each label of a multilabel target.

        See Also
        --------
        predict_proba : The probability of each class.
        """
        return self._labels(self._raw_predict(X, offset))

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the probability of each of `classes_`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict : The predicted labels.
        """
        return self._probabilities(self._raw_predict(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Yields
        ------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The predicted labels, with a column for each label of a multilabel target.

        See Also
        --------
        predict : The result after the last round.
        """
        yield from map(self._labels, self._staged_raw_predict(X, offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Yields
        ------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict_proba : The result after the last round.
        """
        yield from map(self._probabilities, self._staged_raw_predict(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the share of the rows for which `predict` is right.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true labels or values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts in the score.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Returns
        -------
        score : float
            The accuracy, from zero to one.
        """
        return accuracy_score(y, _predictions(self, X, offset), sample_weight=sample_weight)

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of each row's leaf in each tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_rounds, n_trees_per_iteration_)
            The number of each leaf among the nodes of its tree.
        """
        return self._leaves(X)
