"""AdaBoost: SAMME for classes (Zhu et al. 2009) and AdaBoost.R2 for values (Drucker 1997)."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import has_fit_parameter

from skensemble._common.attributes import attributes
from skensemble._common.params import Param, one_of, parameters
from skensemble._engine import Predictor, Tree
from skensemble._losses import Multinomial, weighted_mean
from skensemble.ensemble._adaboost_base import BaseAdaBoost, Verdict
from skensemble.ensemble._adaboost_median import TreeMedian, median_of_members
from skensemble.ensemble._adaboost_members import class_indices
from skensemble.ensemble._staged import iter_leaves
from skensemble.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from skensemble.tree._interop import passes_for_stock
from skensemble.tree._outputs import logarithm

# An error this close to that of guessing equals it but for rounding.
_ROUNDING = 1e-12


@passes_for_stock
@parameters(
    estimator="""The classifier that each member is a clone of. Its `fit` must take
    `sample_weight`. None means a tree with one split."""
)
@attributes("classes_", "n_classes_")
@dataclass(eq=False, repr=False)
class AdaBoostClassifier(ClassifierMixin, BaseAdaBoost):
    """A weighted vote of classifiers, each fitted with more weight on the mistakes of the last.

    This is SAMME, which for two classes is Freund and Schapire's AdaBoost.

    Examples
    --------
    >>> from skensemble.ensemble import AdaBoostClassifier
    >>> model = AdaBoostClassifier().fit([[0], [1], [2], [3]], ["a", "b", "b", "a"])
    >>> model.predict([[0], [1.5], [3]]).tolist()
    ['a', 'b', 'a']
    """

    def _template(self) -> Any:
        if self.estimator is None:
            return DecisionTreeClassifier(max_depth=1)
        if not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(
                f"{type(self.estimator).__name__} doesn't support sample_weight, which "
                "AdaBoostClassifier needs of its estimator."
            )
        return self.estimator

    def _member_weights(self, weight: np.ndarray, seed: int) -> np.ndarray:
        return weight

    def _judge(
        self, predicted: np.ndarray, target: np.ndarray, weight: np.ndarray, is_first: bool
    ) -> Verdict:
        is_wrong = predicted != target
        error = weighted_mean(is_wrong.astype(np.float64), weight)
        if error == 0:
            return Verdict(0.0, 1.0)
        if error >= 1 - 1 / self.n_classes_ - _ROUNDING:
            if is_first:
                raise ValueError(
                    "The first member of AdaBoostClassifier is worse than random, or no better, "
                    "so there is nothing to boost. Give it a stronger estimator."
                )
            return Verdict(error, None)
        say = self.learning_rate * math.log((1 - error) / error * (self.n_classes_ - 1))
        with np.errstate(over="ignore"):
            return Verdict(error, say, np.exp([0.0, say]).take(is_wrong, mode="wrap"))

    def _ballots(self) -> np.ndarray:
        """Return, in row k, what a vote for class k adds to the decision function."""
        if self.n_classes_ <= 2:
            return np.array([[-2.0], [2.0]]) if self.n_classes_ == 2 else np.zeros((1, 1))
        return np.where(np.eye(self.n_classes_), 1.0, -1 / (self.n_classes_ - 1))

    def _node_votes(self, trees: list[Tree]) -> list[np.ndarray]:
        ballots = self._ballots()
        pairs = zip(trees, self._says(), strict=True)
        return [say * ballots[tree.value.argmax(axis=1)] for tree, say in pairs]

    def _staged_decisions(self, data: Any) -> Iterator[np.ndarray]:
        says, trees = self._says(), self._trees_or_none()
        if trees is None:
            ballots = self._ballots()
            votes = (
                say * ballots[class_indices(self.classes_, member.predict(data))]
                for member, say in zip(self.estimators_, says, strict=True)
            )
        else:
            pairs = zip(self._node_votes(trees), iter_leaves(trees, data), strict=True)
            votes = (by_node.take(leaves, axis=0) for by_node, leaves in pairs)
        total: Any = 0.0
        for vote, total_say in zip(votes, np.cumsum(says), strict=True):
            total += vote
            yield self._decision(total, total_say)

    def _decision(self, total: np.ndarray, total_say: float) -> np.ndarray:
        return (total[:, 0] if self.n_classes_ == 2 else total) / total_say

    def _labels(self, decision: np.ndarray) -> np.ndarray:
        return self.classes_.take(decision > 0 if decision.ndim == 1 else decision.argmax(axis=1))

    def _probabilities(self, decision: np.ndarray) -> np.ndarray:
        """Return the softmax of Zhu et al.'s equation 15."""
        if decision.ndim == 1:
            scores = np.multiply.outer([-0.5, 0.5], decision)
        else:
            scores = np.ascontiguousarray(decision.T) / max(self.n_classes_ - 1, 1)
        return np.ascontiguousarray(Multinomial(self.n_classes_).predict(scores).T)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the weighted vote for each class, with shape (n_samples, n_classes).

        For two classes the shape is (n_samples,), and a positive value favours the second.
        """
        data, trees = self._read(X), self._trees_or_none()
        if trees is None:
            return deque(self._staged_decisions(data), maxlen=1).pop()
        predictor = self._cached_by_says(
            "votes", trees, lambda: Predictor(trees, values=self._node_votes(trees))
        )
        return self._decision(predictor.total(data), self._says().cumsum()[-1])

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class that wins the weighted vote, with shape (n_samples,)."""
        return self._labels(self.decision_function(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, with shape (n_samples, n_classes)."""
        return self._probabilities(self.decision_function(X))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        return logarithm(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would return after each round."""
        yield from self._staged_decisions(self._read(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""
        yield from map(self._labels, self.staged_decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round."""
        yield from map(self._probabilities, self.staged_decision_function(X))


@passes_for_stock
@parameters(
    estimator="The regressor that each member is a clone of. None means a tree of depth 3.",
    loss=Param(
        [one_of("linear", "square", "exponential")],
        "How a row's error, as a share of the largest error, becomes its loss.",
    ),
    aggregation=Param(
        [one_of("median", "mean")],
        "Whether the prediction is the weighted median or the weighted mean of the members'.",
    ),
)
@attributes()
@dataclass(eq=False, repr=False)
class AdaBoostRegressor(RegressorMixin, BaseAdaBoost):
    """Regressors fitted to resamples that favour the rows with large errors (AdaBoost.R2).

    Examples
    --------
    >>> from skensemble.ensemble import AdaBoostRegressor
    >>> model = AdaBoostRegressor(random_state=0).fit([[0], [1]] * 10, [2, 5] * 10)
    >>> model.predict([[0], [1]]).tolist()
    [2.0, 5.0]
    """

    _: KW_ONLY
    loss: str = "linear"
    aggregation: str = "median"

    def _template(self) -> Any:
        return DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator

    def _member_weights(self, weight: np.ndarray, seed: int) -> np.ndarray:
        """Return how often each row comes up in a resample, with one draw for each row in use."""
        draws = np.random.default_rng(seed).random(np.count_nonzero(weight))
        draws.sort()
        ends = np.cumsum(weight)
        ends /= ends[-1]
        return np.bincount(ends.searchsorted(draws, side="right"), minlength=len(weight))

    def _judge(
        self, predicted: np.ndarray, target: np.ndarray, weight: np.ndarray, is_first: bool
    ) -> Verdict:
        loss = np.abs(predicted / 2 - target / 2)  # Halves, whose difference cannot overflow.
        loss *= weight > 0
        largest = loss.max()
        if not np.isfinite(largest):
            raise ValueError("A member of AdaBoostRegressor predicted NaN or infinity.")
        if largest == 0:
            return Verdict(0.0, 1.0)
        loss /= largest
        if self.loss == "square":
            loss *= loss
        elif self.loss == "exponential":
            loss = 1 - np.exp(-loss)
        error = weighted_mean(loss, weight)
        if error >= 0.5 - _ROUNDING:
            return Verdict(error, 1.0 if is_first else None)
        say = self.learning_rate * math.log((1 - error) / error)
        loss -= 1
        loss *= say
        return Verdict(error, say, np.exp(loss, out=loss))

    def _member_predictions(self, data: Any) -> np.ndarray:
        """Return an array of shape (n_rows, n_members)."""
        trees = self._trees_or_none()
        if trees is None:
            return np.column_stack([member.predict(data) for member in self.estimators_])
        pairs = zip(trees, iter_leaves(trees, data), strict=True)
        return np.column_stack([tree.value[:, 0].take(leaves) for tree, leaves in pairs])

    def _aggregate(self, predictions: np.ndarray) -> np.ndarray:
        says = self._says()[: predictions.shape[1]]
        if self.aggregation == "mean":
            return np.einsum("ij,j->i", predictions, says / says.sum())
        return median_of_members(predictions, says)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the weighted median, or mean, of the members, with shape (n_samples,)."""
        data, trees = self._read(X), self._trees_or_none()
        if trees is None:
            return self._aggregate(self._member_predictions(data))
        says = self._says()
        if self.aggregation == "median":
            return self._cached_by_says("median", trees, lambda: TreeMedian(trees, says))(data)

        def build() -> Predictor:
            pairs = zip(trees, says / says.sum(), strict=True)
            return Predictor(trees, values=[share * tree.value for tree, share in pairs])

        return self._cached_by_says("mean", trees, build).total(data)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""
        predictions = self._member_predictions(self._read(X))
        for count in range(1, predictions.shape[1] + 1):
            yield self._aggregate(predictions[:, :count])
