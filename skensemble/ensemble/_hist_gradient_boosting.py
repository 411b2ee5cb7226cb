"""Histogram gradient boosting (Ke et al. 2017): the estimators and their losses."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from skensemble._common.attributes import attributes
from skensemble._common.compat import Interval
from skensemble._common.params import Param, fraction, one_of, parameters
from skensemble._common.targets import class_weights, read_labels
from skensemble._losses import (
    AbsoluteError,
    Binomial,
    Gamma,
    Huber,
    Loss,
    Multinomial,
    Pinball,
    Poisson,
    SquaredError,
    Tweedie,
)
from skensemble.ensemble._boosting import BoostedClassifier, BoostedRegressor
from skensemble.ensemble._hist_base import BaseHistGradientBoosting
from skensemble.ensemble._labels import clone_for_codes
from skensemble.tree._interop import passes_for_stock


@passes_for_stock
@parameters(
    loss=Param(
        [one_of("log_loss"), Loss],
        "The log loss, or a `skensemble.losses.Loss` of your own.",
    ),
    class_weight=Param(
        [dict, one_of("balanced"), None],
        """A factor on the sample weights of each class, as `{label: weight}`. "balanced" makes it
        inversely proportional to the class's number of rows.""",
    ),
)
@attributes("classes_")
@dataclass(eq=False, repr=False)
class HistGradientBoostingClassifier(BoostedClassifier, BaseHistGradientBoosting):
    """Gradient-boosted trees for classification, on binned features.

    The fastest booster from a few thousand rows up. Each round grows one tree, or one for each
    class if there are three or more, with a bounded Newton step in each leaf.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import HistGradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> HistGradientBoostingClassifier().fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    loss: Any = "log_loss"
    _: KW_ONLY
    class_weight: Any = None

    _is_second_class = np.greater

    def _make_loss(self) -> Loss:
        n_classes = len(self.classes_)
        if not isinstance(self.loss, Loss):
            return Multinomial(n_classes) if n_classes > 2 else Binomial()
        # The defaults of these suit only regression, and only one score a row.
        for method in ("predict", "start") if n_classes > 2 else ("predict",):
            if getattr(type(self.loss), method) is getattr(Loss, method):
                raise ValueError(f"A loss for {n_classes} classes must define `{method}`.")
        return self.loss

    def _class_weights(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray | None:
        if self.class_weight is None:
            return None
        by_code = clone_for_codes(self, self.classes_).class_weight
        is_used = None if weight is None else np.sign(weight)
        classes, codes = np.arange(len(self.classes_)), y.astype(np.intp)
        by_class = np.zeros(len(classes))
        by_class[codes] = class_weights(by_code, [classes], codes[:, None], is_used)
        return by_class

    def _read_validation_target(self, y: Any, n_rows: int) -> np.ndarray:
        (labels,), codes = read_labels(y, n_rows, multi_output=False)
        code_of = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in code_of]:
            raise ValueError(f"y_val has labels that y lacks: {unknown}.")
        return self._as_target(np.array([code_of[label] for label in labels.tolist()])[codes[:, 0]])

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would return after each round."""
        for raw in self._staged_raw_predict(X):
            yield raw[:, 0] if raw.shape[1] == 1 else raw


@passes_for_stock
@parameters(
    loss=Param(
        [
            one_of(
                "squared_error",
                "absolute_error",
                "huber",
                "quantile",
                "poisson",
                "tweedie",
                "gamma",
            ),
            Loss,
        ],
        """The loss, by name or as a `skensemble.losses.Loss` of your own. "huber" is squared for
        small errors and absolute for large ones. "poisson", "tweedie" and "gamma" predict a
        positive mean; the first two need `y >= 0`, and the last `y > 0`.""",
    ),
    quantile=Param(
        [fraction("both"), None],
        """For "quantile", the quantile to estimate. For "huber", the share of the rows whose
        errors count as small, where None means 0.9.""",
    ),
    power=Param(
        [Interval(Real, 1, 2, closed="both")],
        """For "tweedie", the power of the mean that the variance grows with: 1 is "poisson" and 2
        is "gamma".""",
    ),
)
@attributes()
@dataclass(eq=False, repr=False)
class HistGradientBoostingRegressor(BoostedRegressor, BaseHistGradientBoosting):
    """Gradient-boosted trees for regression, on binned features.

    The fastest booster from a few thousand rows up.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble.ensemble import HistGradientBoostingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> HistGradientBoostingRegressor().fit(X, y).score(X, y) > 0.9
    True
    """

    loss: Any = "squared_error"
    _: KW_ONLY
    quantile: float | None = None
    power: float = 1.5

    def _make_loss(self) -> Loss:
        if isinstance(self.loss, Loss):
            return self.loss
        if self.loss == "quantile":
            if self.quantile is None or not 0 < self.quantile < 1:
                error = TypeError if self.quantile is None else ValueError
                raise error(f"loss='quantile' needs 0 < quantile < 1, got {self.quantile}.")
            return Pinball(self.quantile, interpolate=True)
        if self.loss == "tweedie":
            ends: dict[float, Loss] = {1: Poisson(), 2: Gamma()}
            return ends.get(self.power, Tweedie(self.power))
        return {
            "squared_error": SquaredError(),
            "absolute_error": AbsoluteError(interpolate=True),
            "huber": Huber(0.9 if self.quantile is None else self.quantile),
            "poisson": Poisson(),
            "gamma": Gamma(),
        }[self.loss]
