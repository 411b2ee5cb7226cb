"""Bagging (Breiman, 1996), with random subspaces and patches, over any estimator."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from skensemble._compat import estimator_has, passes_for_stock
from skensemble._engine import TreeEnsemble
from skensemble._estimator.base import read_rows
from skensemble._estimator.outputs import likeliest, logarithm, squeeze_outputs
from skensemble._estimator.parameters import parameters
from skensemble.ensemble._bagged.bagging_base import BaseBagging
from skensemble.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor


@passes_for_stock
@parameters()
class BaggingClassifier(ClassifierMixin, BaseBagging):
    """Averages classifiers that are each fitted on a random draw of the rows and columns.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The model that each member is a clone of. None means a decision tree.

    n_estimators : int >= 1, default=10
        The number of members.

    max_samples : int >= 1 or float in (0.0, 1.0] or None, default=None
        How many rows are drawn for each member. A float is a share of the sum of the
        sample weights, or of the number of rows with positive weight if that is larger.
        None draws as many as there are rows. If `fit` is given `groups`, this counts
        groups instead.

    max_features : int >= 1 or float in (0.0, 1.0], default=1.0
        How many columns are drawn for each member: a count or a share.

    bootstrap : bool, default=True
        Whether each member's rows are drawn with replacement.

    bootstrap_features : bool, default=False
        Whether each member's features are drawn with replacement.

    oob_score : bool or str or callable, default=False
        Whether to score each training row with the members that did not draw it. A
        scorer, its name such as "roc_auc", or a function `metric(y_true, y_pred)`
        replaces accuracy or R².

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    voting : {'hard', 'soft'}, default='soft'
        How members are combined: "soft" averages their probabilities, and "hard" gives
        each one vote.

    Attributes
    ----------
    model_ : object
        The fitted model as one value, which this package's tools read. Its fields may
        change between releases.

    schema_ : object
        What each column was at fit, by which later input is read. Its fields may change
        between releases.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is. It exists only if the ensemble reads X
        itself, as it does for skensemble's decision trees.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. The members know them by their positions.

    n_classes_ : int
        The number of classes.

    estimator_ : estimator
        The model that the members are clones of.

    estimators_ : list of estimators
        The fitted members.

    estimators_samples_ : list of ndarray
        The rows that each member drew.

    estimators_features_ : list of ndarray
        The columns that each member drew.

    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions: by default accuracy
        for classes and R² for values. It is NaN if weights keep enough rows in every
        bag to bias it.

    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With `oob_score`, the out-of-bag probabilities; NaN for rows that are in every
        bag.

    See Also
    --------
    BaggingRegressor : The same method for values.
    RandomForestClassifier : Bagged trees that draw features at each node.

    References
    ----------
    .. [1] L. Breiman, "Bagging Predictors", Machine Learning 24, 123-140, 1996.
    .. [2] T. K. Ho, "The Random Subspace Method for Constructing Decision Forests", IEEE
       Transactions on Pattern Analysis and Machine Intelligence 20, 832-844, 1998.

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

    def _settings(self) -> dict[str, Any]:
        return {"voting": self.voting}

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

    def _member_outputs(self, method: str, X: Any, params: dict[str, Any]) -> Iterator[np.ndarray]:
        routed = self._member_params(method, method, params)
        return self.model_.outputs(method, read_rows(self, X), self.n_jobs, **routed)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return the label to which `predict_proba` gives the most.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        **params : dict
            With metadata routing, what the members request for this method.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted labels.

        See Also
        --------
        predict_proba : The probability of each class.
        """
        return likeliest(self._mean_output("predict", X, params), self.classes_)

    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """Return the mean of the members' probabilities, in the order of `classes_`.

        Under `voting="hard"`, or if members have no probabilities, it is each class's share of
        their votes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        **params : dict
            With metadata routing, what the members request for this method.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict : The predicted labels.
        """
        return self._mean_output("predict_proba", X, params)

    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        **params : dict
            With metadata routing, what the members request for this method.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            The natural logarithms of the probabilities, in the order of `classes_`.

        See Also
        --------
        predict_proba : The probabilities themselves.
        """
        method, model = "predict_log_proba", self.model_
        if isinstance(model, TreeEnsemble) or self._callees()[method] != method:
            return logarithm(self._mean_output(method, X, params))
        # The members' own logarithms keep probabilities that are too small for a float.
        return reduce(np.logaddexp, self._member_outputs(method, X, params)) - np.log(len(model))

    @available_if(estimator_has("decision_function", delegates=("estimators_", "estimator")))
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """Return the mean of the members' decision functions.

        Each class is averaged over the members that drew it, and is minus infinity if none did.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        **params : dict
            With metadata routing, what the members request for this method.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            The mean scores. For two classes the members usually give one score for each row.

        See Also
        --------
        predict : The predicted labels.
        """
        total: Any = 0
        n_known: Any = 0
        for scores in self._member_outputs("decision_function", X, params):
            is_known = ~np.isnan(scores)
            total, n_known = total + np.where(is_known, scores, 0), n_known + is_known
        return np.divide(total, n_known, out=np.full(total.shape, -np.inf), where=n_known > 0)


@passes_for_stock
@parameters()
class BaggingRegressor(RegressorMixin, BaseBagging):
    """Averages regressors that are each fitted on a random draw of the rows and columns.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The model that each member is a clone of. None means a decision tree.

    n_estimators : int >= 1, default=10
        The number of members.

    max_samples : int >= 1 or float in (0.0, 1.0] or None, default=None
        How many rows are drawn for each member. A float is a share of the sum of the
        sample weights, or of the number of rows with positive weight if that is larger.
        None draws as many as there are rows. If `fit` is given `groups`, this counts
        groups instead.

    max_features : int >= 1 or float in (0.0, 1.0], default=1.0
        How many columns are drawn for each member: a count or a share.

    bootstrap : bool, default=True
        Whether each member's rows are drawn with replacement.

    bootstrap_features : bool, default=False
        Whether each member's features are drawn with replacement.

    oob_score : bool or str or callable, default=False
        Whether to score each training row with the members that did not draw it. A
        scorer, its name such as "roc_auc", or a function `metric(y_true, y_pred)`
        replaces accuracy or R².

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    Attributes
    ----------
    model_ : object
        The fitted model as one value, which this package's tools read. Its fields may
        change between releases.

    schema_ : object
        What each column was at fit, by which later input is read. Its fields may change
        between releases.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is. It exists only if the ensemble reads X
        itself, as it does for skensemble's decision trees.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    estimator_ : estimator
        The model that the members are clones of.

    estimators_ : list of estimators
        The fitted members.

    estimators_samples_ : list of ndarray
        The rows that each member drew.

    estimators_features_ : list of ndarray
        The columns that each member drew.

    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions: by default accuracy
        for classes and R² for values. It is NaN if weights keep enough rows in every
        bag to bias it.

    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With `oob_score`, the out-of-bag predictions; NaN for rows that are in every
        bag.

    See Also
    --------
    BaggingClassifier : The same method for classes.
    RandomForestRegressor : Bagged trees that draw features at each node.

    References
    ----------
    .. [1] L. Breiman, "Bagging Predictors", Machine Learning 24, 123-140, 1996.
    .. [2] T. K. Ho, "The Random Subspace Method for Constructing Decision Forests", IEEE
       Transactions on Pattern Analysis and Machine Intelligence 20, 832-844, 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble.ensemble import BaggingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> BaggingRegressor(n_estimators=50, oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.3
    True
    """

    _default_estimator = DecisionTreeRegressor

    def _callees(self) -> dict[str, str]:
        return {"predict": "predict"}

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return the mean of the members' predictions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        **params : dict
            With metadata routing, what the members request for this method.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted values.
        """
        return squeeze_outputs(self._mean_output("predict", X, params))
