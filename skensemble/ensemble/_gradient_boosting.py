"""Gradient boosting with exact splits (Friedman 2001, and 2002 for subsampling)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from skensemble._common.attributes import attributes
from skensemble._common.compat import HasMethods
from skensemble._common.params import Param, fraction, one_of, parameters
from skensemble._losses import (
    AbsoluteError,
    Binomial,
    Exponential,
    Huber,
    Loss,
    Multinomial,
    Pinball,
    SquaredError,
)
from skensemble.ensemble._boosting import BoostedClassifier, BoostedRegressor
from skensemble.ensemble._exact_base import BaseGradientBoosting
from skensemble.tree._interop import passes_for_stock
from skensemble.tree._outputs import logarithm


@passes_for_stock
@parameters(
    loss=Param(
        [one_of("log_loss", "exponential")],
        """The loss. "exponential" is that of AdaBoost, and takes two classes only.""",
    ),
    init=Param(
        [one_of("zero"), None, HasMethods(["fit", "predict_proba"])],
        """A classifier whose clone gives the probabilities to start from. None starts from the
        class shares, and "zero" from equal probabilities.""",
    ),
)
@attributes("classes_", "n_classes_")
@dataclass(eq=False, repr=False, kw_only=True)
class GradientBoostingClassifier(BoostedClassifier, BaseGradientBoosting):
    """Gradient-boosted trees for classification, with exact splits.

    Each round fits a regression tree to the gradient of the loss, or one for each class if there
    are three or more, and gives each leaf a bounded Newton step.

    Examples
    --------
    >>> from skensemble.ensemble import GradientBoostingClassifier
    >>> model = GradientBoostingClassifier().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[2.5]]).tolist()
    ['b']
    """

    loss: str = "log_loss"

    _is_second_class = np.greater_equal

    def _make_loss(self) -> Loss:
        n_classes = len(self.classes_)
        if self.loss == "log_loss":
            return Multinomial(n_classes) if n_classes > 2 else Binomial()
        if n_classes > 2:
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification, and y has "
                f"{n_classes} classes. Use loss='log_loss'."
            )
        return Exponential()

    def _check_target(self, y: np.ndarray) -> None:
        self.n_classes_ = len(self.classes_)
        if y.min() == y.max():
            raise ValueError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, while "
                "a minimum of 2 classes are required."
            )

    def _constant_model(self, y: np.ndarray, weight: np.ndarray | None) -> DummyClassifier:
        totals = np.bincount(y.astype(np.intp), weight, self.n_classes_)
        rows = np.zeros((self.n_classes_, self._schema.n_features))
        return DummyClassifier().fit(rows, np.arange(self.n_classes_, dtype=float), totals)

    def _init_scores(self, X: Any) -> np.ndarray:
        assert isinstance(self._loss, Binomial | Multinomial)
        predicted = np.asarray(self.init_.predict_proba(X), dtype=np.float64)
        # A class whose rows all have zero weight may be unknown to it.
        codes = np.asarray(getattr(self.init_, "classes_", range(self.n_classes_)), dtype=np.intp)
        probabilities = np.zeros((self.n_classes_, len(predicted)))
        probabilities[codes] = predicted.T
        return self._loss.link(probabilities[-self.n_trees_per_iteration_ :]).T

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        return logarithm(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the raw scores after each round, with shape (n_samples, n_trees_per_iteration_)."""
        yield from self._staged_raw_predict(X)


@passes_for_stock
@parameters(
    loss=Param(
        [one_of("squared_error", "absolute_error", "huber", "quantile")],
        """The loss. The first two estimate the mean and the median. "huber" is squared for small
        errors and absolute for large ones, and "quantile" estimates the quantile `alpha`.""",
    ),
    init=Param(
        [one_of("zero"), None, HasMethods(["fit", "predict"])],
        """A regressor whose clone gives the predictions to start from. None starts from a
        constant that suits the loss, and "zero" from zero.""",
    ),
    alpha=Param(
        [fraction("neither")],
        """For "quantile", the quantile to estimate. For "huber", the share of the rows whose
        errors count as small.""",
    ),
)
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class GradientBoostingRegressor(BoostedRegressor, BaseGradientBoosting):
    """Gradient-boosted trees for regression, with exact splits.

    Each round fits a tree to the gradient of the loss, and gives each leaf the step that suits
    the loss.

    Examples
    --------
    >>> from skensemble.ensemble import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor().fit([[0], [1], [2], [3]], [0, 0, 10, 10])
    >>> model.predict([[2.5]]).round(2)
    array([10.])
    """

    loss: str = "squared_error"
    alpha: float = 0.9

    def _make_loss(self) -> Loss:
        return {
            "squared_error": SquaredError(),
            "absolute_error": AbsoluteError(),
            "huber": Huber(self.alpha),
            "quantile": Pinball(self.alpha),
        }[self.loss]

    def _constant_model(self, y: np.ndarray, weight: np.ndarray | None) -> DummyRegressor:
        level = self.alpha if self.loss == "quantile" else 0.5
        is_mean = self.loss == "squared_error"
        model = DummyRegressor() if is_mean else DummyRegressor(strategy="quantile", quantile=level)
        return model.fit(np.zeros((1, self._schema.n_features)), self._baseline)

    def _init_scores(self, X: Any) -> np.ndarray:
        return np.asarray(self.init_.predict(X), dtype=np.float64).reshape(-1, 1)
