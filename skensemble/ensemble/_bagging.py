"""Bagging (Breiman, 1996), with random subspaces and patches, over any estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from skensemble._common.attributes import attributes
from skensemble._common.compat import estimator_has
from skensemble._common.params import parameters
from skensemble._common.targets import has_several_outputs, read_labels
from skensemble._engine import Tree
from skensemble.ensemble._any_member import decisions, log_probabilities, probabilities, values
from skensemble.ensemble._bagging_base import BaseBagging
from skensemble.ensemble._class_votes import align_classes, check_outputs, node_votes, recode
from skensemble.ensemble._labels import clone_for_codes
from skensemble.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from skensemble.tree._interop import passes_for_stock
from skensemble.tree._outputs import (
    likeliest,
    logarithm,
    read_regression_target,
    squeeze_outputs,
)


@passes_for_stock
@parameters()
@attributes(
    "oob_decision_function_",
    "n_classes_",
    classes_="The labels, sorted. The members know them by their positions.",
)
@dataclass(eq=False, repr=False, kw_only=True)
class BaggingClassifier(ClassifierMixin, BaseBagging):
    """Averages classifiers that are each fitted on a random draw of the rows and columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skensemble.ensemble import BaggingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> bagging = BaggingClassifier(KNeighborsClassifier(), max_features=3, random_state=0)
    >>> bagging.fit(X, y).predict(X[:1]).tolist()
    [0]
    """

    _default_estimator = DecisionTreeClassifier

    voting: str = "soft"

    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[Any, np.ndarray]:
        classes, codes = read_labels(y, n_rows, multi_output=False)
        if self._kept() and self._schema is not None:
            classes, codes = align_classes(self, classes, codes)
        elif self._kept():
            classes, codes = [self.classes_], recode(classes, codes, [self.classes_])
        self.classes_: np.ndarray = classes[0]
        self.n_classes_ = len(self.classes_)
        return clone_for_codes(self.estimator_, self.classes_), codes

    def _node_values(self, tree: Tree) -> np.ndarray:
        return node_votes(tree, self.classes_, self.voting)

    def _question(self, **params: Any) -> Callable[[Any, Any], np.ndarray]:
        return partial(probabilities, n_classes=self.n_classes_, voting=self.voting, **params)

    def _callees(self) -> dict[str, str]:
        def first_of(*methods: str) -> str:
            offered = (name for name in methods if hasattr(self._base_estimator(), name))
            return next(offered, "predict") if self.voting == "soft" else "predict"

        return {
            "predict": first_of("predict_proba"),
            "predict_proba": first_of("predict_proba"),
            "predict_log_proba": first_of("predict_log_proba", "predict_proba"),
            "decision_function": "decision_function",
        }

    def _probabilities(self, caller: str, X: Any, params: dict[str, Any]) -> np.ndarray:
        routed = params and self._member_params(caller, self._callees()[caller], params)
        return self._mean_answer(X, routed)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return the label to which `predict_proba` gives the most. `params` is routed metadata."""
        return likeliest(self._probabilities("predict", X, params), self.classes_)

    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """Return the mean of the members' probabilities, in the order of `classes_`.

        Under `voting="hard"`, or if members have no probabilities, it is each class's share of
        their votes. `params` is routed metadata.
        """
        return self._probabilities("predict_proba", X, params)

    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """Return the logarithm of `predict_proba`. `params` is routed metadata."""
        self._check_fitted()
        method = "predict_log_proba"
        if self._schema is not None or self._callees()[method] != method:
            return logarithm(self._probabilities(method, X, params))
        # The members' own logarithms keep probabilities that are too small for a float.
        routed = self._member_params(method, method, params)
        ask = partial(log_probabilities, n_classes=self.n_classes_, **routed)
        return reduce(np.logaddexp, self._answers(ask, self._table(X))) - np.log(len(self))

    @available_if(estimator_has("decision_function", delegates=("estimators_", "estimator")))
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """Return the mean of the members' decision functions. `params` is routed metadata.

        Each class is averaged over the members that drew it, and is minus infinity if none did.
        """
        routed = self._member_params("decision_function", "decision_function", params)
        self._check_fitted()
        total: Any = 0
        n_known: Any = 0
        ask = partial(decisions, n_classes=self.n_classes_, **routed)
        for scores in self._answers(ask, self._table(X)):
            is_known = ~np.isnan(scores)
            total, n_known = total + np.where(is_known, scores, 0), n_known + is_known
        return np.divide(total, n_known, out=np.full(total.shape, -np.inf), where=n_known > 0)


@passes_for_stock
@parameters()
@attributes("oob_prediction_")
@dataclass(eq=False, repr=False, kw_only=True)
class BaggingRegressor(RegressorMixin, BaseBagging):
    """Averages regressors that are each fitted on a random draw of the rows and columns.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble.ensemble import BaggingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> BaggingRegressor(n_estimators=50, oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.3
    True
    """

    _default_estimator = DecisionTreeRegressor

    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[Any, np.ndarray]:
        on_engine = self._schema is not None
        criterion = self.estimator_.criterion if on_engine else "squared_error"
        target = read_regression_target(
            y, n_rows, criterion, weight, multi_output=has_several_outputs(y)
        )
        if on_engine and self._kept():
            check_outputs(target.shape[1], self.estimators_[0].n_outputs_)
        return self.estimator_, target

    def _question(self, **params: Any) -> Callable[[Any, Any], np.ndarray]:
        return partial(values, **params)

    def _callees(self) -> dict[str, str]:
        return {"predict": "predict"}

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return the mean of the members' predictions. `params` is routed metadata."""
        routed = self._member_params("predict", "predict", params)
        return squeeze_outputs(self._mean_answer(X, routed))
