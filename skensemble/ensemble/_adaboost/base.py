"""The loop that both forms of AdaBoost share."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags

from skensemble._compat import (
    RoutingNotSupportedMixin,
    num_samples,
    raise_for_unsupported_routing,
)
from skensemble._engine import TreeEnsemble
from skensemble._estimator.base import atomic_fit
from skensemble._estimator.parameters import parameters, positional
from skensemble._estimator.progress import Progress
from skensemble._estimator.seeds import member_seeds
from skensemble._input.frames import read_for_members
from skensemble._input.targets import read_target, read_weights
from skensemble.ensemble._adaboost.trainers import ForeignTrainer, TreeTrainer
from skensemble.ensemble._base import BaseEnsemble
from skensemble.ensemble._members import is_engine_tree, tree_members

_EPS = float(np.finfo(np.float64).eps)


class Verdict(NamedTuple):
    """What a round makes of its member."""

    error: float
    estimator_weight: float | None  # None discards the member.
    row_factors: np.ndarray | None = None  # None ends the fit.


@parameters()
class BaseAdaBoost(RoutingNotSupportedMixin, BaseEnsemble, metaclass=ABCMeta):
    """Members fitted one after another, each to the rows that those before got wrong."""

    estimator: Any = positional(None)
    n_estimators: int = 50
    learning_rate: float = 1.0
    random_state: Any = None
    verbose: int = 0

    @abstractmethod
    def _template(self) -> Any:
        """Return the estimator that members are copies of."""

    @abstractmethod
    def _member_weights(self, weight: np.ndarray, seed: int) -> np.ndarray:
        """Return the row weights that a member is fitted to."""

    @abstractmethod
    def _judge(
        self, predicted: np.ndarray, target: np.ndarray, weight: np.ndarray, is_first: bool
    ) -> Verdict:
        """Weigh a member by its predictions of the training rows, whose weights sum to one."""

    @abstractmethod
    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Yields
        ------
        y : ndarray of shape (n_samples,)
            The predicted labels.

        See Also
        --------
        predict : The result after the last round.
        """

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members, one after another.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, in any form that `estimator` takes.

        y : array-like of shape (n_samples,)
            The labels or the values to predict.

        sample_weight : array-like of shape (n_samples,), default=None
            The weight that each row starts with. Zero drops the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        raise_for_unsupported_routing(self, "fit", sample_weight=sample_weight)
        trainer, y, given = self._read_data(X, y, sample_weight)
        weight = given / given.max()
        floor = _EPS if given.all() else _EPS * (given > 0)  # Keeps rows from underflowing away.
        seeds, members = member_seeds(self.random_state, 0, self.n_estimators), list[Any]()
        estimator_weights, errors = np.zeros(self.n_estimators), np.ones(self.n_estimators)

        def attributes() -> dict[str, Any]:
            model = trainer.model(
                members,
                n_features=vars(self).get("n_features_in_", 0),
                voting="hard",
                seeds=tuple(seeds[: len(members)]),
                weights=tuple(estimator_weights[: len(members)].tolist()),
                aggregation=vars(self).get("aggregation", "vote"),
            )
            weights = {"estimator_weights_": estimator_weights.copy()}
            return {"model_": model, "estimator_errors_": errors.copy(), **weights}

        with Progress(self, self.n_estimators, "round") as progress:
            for index, seed in enumerate(seeds):
                progress.begin()
                weight /= weight.sum()
                np.maximum(weight, floor, out=weight)
                member, predicted = trainer.fit(self._member_weights(weight, seed), seed)
                verdict = self._judge(predicted, y, weight, is_first=not members)
                if verdict.estimator_weight is None:
                    break
                members.append(member)
                estimator_weights[index], errors[index] = verdict.estimator_weight, verdict.error
                stop = progress.advance(error=verdict.error, state=attributes)
                if stop or verdict.row_factors is None or len(members) == self.n_estimators:
                    break
                if not _reweigh(weight, verdict.row_factors, index):
                    break
        self.__dict__.update(attributes())
        return self

    def _read_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return what fits the members, the class codes or values, and the rows' first weights."""
        self.estimator_ = template = self._template()
        if uses_engine := is_engine_tree(template, self):
            self.estimator_ = copy(template)  # Members are made from it later.
            data = self._read_training(X, template.categorical_features)
        else:
            data = read_for_members(self, X, reset=True)
        weight = read_weights(sample_weight, n_rows := num_samples(data))
        classes, y = read_target(self, y, n_rows, multi_output=False)
        y, first = np.ascontiguousarray(y[:, 0]), np.ones(n_rows) if weight is None else weight
        if classes is not None:
            self.classes_, self.n_classes_ = classes[0], len(classes[0])
        if uses_engine:
            return TreeTrainer(template, self.schema_, data, classes, y, weight), y, first
        return ForeignTrainer(template, data, classes, y), y, first

    def _members(self, model: Any, start: int) -> list[Any]:
        if not isinstance(model, TreeEnsemble):
            return list(model.members[start:])
        classes = [self.classes_] if is_classifier(self) else None
        return tree_members(self.estimator_, model, start, self.schema_, classes)

    def _settings(self) -> dict[str, Any]:
        state = vars(self)
        count = len(state.get("estimators_", state["model_"]))
        weights = tuple(np.asarray(self.estimator_weights_)[:count].tolist())
        return {"weights": weights, "aggregation": state.get("aggregation", "vote")}

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield what `score` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        y : array-like of shape (n_samples,)
            The true labels or values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts in the score.

        Yields
        ------
        score : float
            Accuracy for a classifier, and R² for a regressor.

        See Also
        --------
        score : The result after the last round.
        """
        metric = accuracy_score if is_classifier(self) else r2_score
        for predicted in self.staged_predict(X):
            yield metric(y, predicted, sample_weight=sample_weight)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weighted mean of the members' `feature_importances_`, if they have any."""
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=self.model_.weights)

    def __sklearn_tags__(self) -> Tags:
        tags, member = super().__sklearn_tags__(), self.estimator
        has_tags = hasattr(member, "__sklearn_tags__") and not isinstance(member, type)
        tags.input_tags.allow_nan = member is None or (
            has_tags and get_tags(member).input_tags.allow_nan
        )
        return tags


def _reweigh(weight: np.ndarray, factors: np.ndarray, index: int) -> bool:
    """Multiply the row weights in place, and return whether they can still be normalized."""
    with np.errstate(over="ignore", invalid="ignore"):
        weight *= factors
        total = weight.sum()
    if not np.isfinite(total):
        warnings.warn(
            f"Sample weights have reached infinite values in round {index}, which ends the fit. "
            "Lower learning_rate.",
            stacklevel=6,
        )
    return bool(0 < total < np.inf)
