"""Stacked generalization (Wolpert, 1992): a final model learns from the members' predictions."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils.metaestimators import available_if

from skensemble._compat import (
    HasMethods,
    estimator_has,
)
from skensemble._estimator.parameters import one_of, parameters, positional
from skensemble._input.targets import has_several_outputs, read_labels
from skensemble.ensemble._meta.stack_features import label_probabilities
from skensemble.ensemble._meta.stacking_base import METHODS, BaseStacking

_SHARED_CONSTRAINTS: dict[str, list[Any]] = {
    "final_estimator": [HasMethods("fit"), None],
    "cv": ["cv_object", one_of("oob", "prefit")],
    "passthrough": ["boolean"],
}


def _final_has(method: str) -> Any:
    return available_if(estimator_has(method, delegates=("final_estimator_", "_unfitted_final")))


@parameters(**_SHARED_CONSTRAINTS, stack_method=[one_of("auto", *METHODS)])
class StackingClassifier(ClassifierMixin, BaseStacking):
    """A classifier that learns how to combine other models, from predictions on held-out rows.

    Members are fitted on the positions of the labels in `classes_`, as XGBoost needs. The keys of
    their `class_weight` are translated to match, so write those with your own labels. A member may
    be a regressor, which suits ordered classes.

    Parameters
    ----------
    estimators : list
        The members, as (name, estimator) pairs. `set_params(name="drop")` leaves one
        out, and `set_params(name__parameter=value)` tunes it.

    final_estimator : estimator or None, default=None
        Combines the members. None means `LogisticRegression()`.

    cv : int, splitter, iterable or None or {'oob', 'prefit'}, default=None
        How rows are held out from the members, to train the final estimator. An integer
        is a number of folds and None is five; they are stratified for classes, and keep
        `groups` together. A splitter need not cover every row. "oob" fits skensemble's
        forests and bagging once and takes their out-of-bag predictions; other members
        use five folds. "prefit" takes the members as already fitted, so X should be
        data that they have not seen.

    stack_method : {'auto', 'decision_function', 'predict', 'predict_proba'}, default='auto'
        The members' method whose output the final estimator gets. "auto" takes the
        first that a member has of `predict_proba`, `decision_function` and `predict`.

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    passthrough : bool, default=False
        Whether the final estimator gets the columns of X after the members'
        predictions. A data frame stays a data frame.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns, if the first member records it.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.

    classes_ : ndarray of shape (n_classes,), or a list of them for a multilabel target
        The labels, sorted.

    estimators_ : list of estimators
        The members, fitted on all rows, without dropped ones.

    named_estimators_ : Bunch
        The fitted members, or "drop", by name.

    final_estimator_ : estimator
        The fitted final estimator.

    final_input_ : object
        The layout of the columns that the final estimator was fitted on.

    stack_method_ : list of str
        The method that is called on each of `estimators_`.

    See Also
    --------
    StackingRegressor : The same method for values.
    VotingClassifier : Combines the members with fixed weights.

    References
    ----------
    .. [1] D. Wolpert, "Stacked Generalization", Neural Networks 5, 241-259, 1992.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble import RandomForestClassifier, StackingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> members = [("bayes", GaussianNB()), ("forest", RandomForestClassifier(random_state=0))]
    >>> StackingClassifier(members, cv="oob").fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    estimators: list[tuple[str, Any]] = positional()
    final_estimator: Any = positional(None)
    cv: Any = None
    stack_method: str = "auto"
    n_jobs: int | None = None
    passthrough: bool = False
    verbose: int = 0

    _default_final = LogisticRegression

    @_final_has("predict")
    def predict(self, X: Any, **predict_params: Any) -> np.ndarray:
        """Return the final estimator's classes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.
        **predict_params : dict
            Passed to the final estimator's `predict`.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The predicted labels, with a column for each label of a multilabel target.

        See Also
        --------
        predict_proba : The probability of each class.
        """
        codes = np.asarray(self._final_output("predict", X, **predict_params), dtype=np.intp)
        if not isinstance(self.classes_, list):
            return self.classes_[codes.ravel()]
        return np.column_stack([labels[codes[:, at]] for at, labels in enumerate(self.classes_)])

    @_final_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, or for a multilabel target of having each label.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes) or (n_samples, n_labels)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict : The predicted labels.
        """
        output = self._final_output("predict_proba", X)
        if not isinstance(self.classes_, list):
            return output
        if isinstance(output, list):
            output = label_probabilities(output, self.final_estimator_)
        # A label that every row has is the only class of its column, so it was coded as 0.
        return np.where([labels.tolist() == [1] for labels in self.classes_], 1.0, output)

    @_final_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the final estimator's scores.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            What the final estimator's `decision_function` gives.

        See Also
        --------
        predict : The predicted labels.
        """
        return self._final_output("decision_function", X)

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        is_multilabel = has_several_outputs(y)
        classes, codes = read_labels(y, n_rows, multi_output=is_multilabel)
        if is_multilabel and max(map(len, classes)) > 2:
            raise ValueError("A y with several columns must be multilabel: two classes in each.")
        self.classes_: Any = classes if is_multilabel else classes[0]
        return codes if is_multilabel else codes[:, 0]


@parameters(**_SHARED_CONSTRAINTS)
class StackingRegressor(RegressorMixin, BaseStacking):
    """A regressor that learns how to combine other regressors, from predictions on held-out rows.

    Parameters
    ----------
    estimators : list
        The members, as (name, estimator) pairs. `set_params(name="drop")` leaves one
        out, and `set_params(name__parameter=value)` tunes it.

    final_estimator : estimator or None, default=None
        Combines the members. None means `RidgeCV()`.

    cv : int, splitter, iterable or None or {'oob', 'prefit'}, default=None
        How rows are held out from the members, to train the final estimator. An integer
        is a number of folds and None is five; they are stratified for classes, and keep
        `groups` together. A splitter need not cover every row. "oob" fits skensemble's
        forests and bagging once and takes their out-of-bag predictions; other members
        use five folds. "prefit" takes the members as already fitted, so X should be
        data that they have not seen.

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    passthrough : bool, default=False
        Whether the final estimator gets the columns of X after the members'
        predictions. A data frame stays a data frame.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns, if the first member records it.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.

    estimators_ : list of estimators
        The members, fitted on all rows, without dropped ones.

    named_estimators_ : Bunch
        The fitted members, or "drop", by name.

    final_estimator_ : estimator
        The fitted final estimator.

    final_input_ : object
        The layout of the columns that the final estimator was fitted on.

    stack_method_ : list of str
        "predict", for each of `estimators_`.

    See Also
    --------
    StackingClassifier : The same method for classes.
    VotingRegressor : Combines the members with fixed weights.

    References
    ----------
    .. [1] D. Wolpert, "Stacked Generalization", Neural Networks 5, 241-259, 1992.
    .. [2] L. Breiman, "Stacked Regressions", Machine Learning 24, 49-64, 1996.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> from skensemble import DecisionTreeRegressor, StackingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> members = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3))]
    >>> StackingRegressor(members, cv=TimeSeriesSplit(3)).fit(X, y).get_feature_names_out()
    array(['stackingregressor_ridge', 'stackingregressor_tree'], dtype=object)
    """

    estimators: list[tuple[str, Any]] = positional()
    final_estimator: Any = positional(None)
    cv: Any = None
    n_jobs: int | None = None
    passthrough: bool = False
    verbose: int = 0

    _default_final = RidgeCV

    @_final_has("predict")
    def predict(self, X: Any, **predict_params: Any) -> Any:
        """Return the final estimator's predictions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.
        **predict_params : dict
            Passed to the final estimator's `predict`.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            What the final estimator's `predict` gives.
        """
        return self._final_output("predict", X, **predict_params)
