"""AdaBoost: SAMME for classes (Zhu et al. 2009) and AdaBoost.R2 for values (Drucker 1997)."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import has_fit_parameter

from skensemble._compat import passes_for_stock
from skensemble._estimator.base import read_rows
from skensemble._estimator.outputs import logarithm, squeeze_outputs
from skensemble._estimator.parameters import one_of, parameters
from skensemble._losses import Multinomial, weighted_mean
from skensemble.ensemble._adaboost.base import BaseAdaBoost, Verdict
from skensemble.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor

# An error this close to that of guessing equals it but for rounding.
_ROUNDING = 1e-12


@passes_for_stock
@parameters()
class AdaBoostClassifier(ClassifierMixin, BaseAdaBoost):
    """A weighted vote of classifiers, each fitted with more weight on the mistakes of the last.

    This is SAMME, which for two classes is Freund and Schapire's AdaBoost.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The classifier that each member is a clone of. Its `fit` must take
        `sample_weight`. None means a tree with one split.

    n_estimators : int >= 1, default=50
        The most members to fit. A perfect member, or one no better than chance, ends
        the fit sooner.

    learning_rate : float > 0.0, default=1.0
        The factor on each member's weight. Smaller values need more members.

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

    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    n_classes_ : int
        The number of classes.

    estimator_ : estimator
        The model that the members are clones of.

    estimators_ : list of estimators
        The fitted members.

    estimator_weights_ : ndarray of shape (n_estimators,)
        The weight of each member; zero for rounds that did not run.

    estimator_errors_ : ndarray of shape (n_estimators,)
        The weighted training error of each member; one for rounds that did not run.

    feature_importances_ : ndarray of shape (n_features_in_,)
        The weighted mean of the members' importances, if they have any.

    See Also
    --------
    AdaBoostRegressor : The same method for values.
    GradientBoostingClassifier : Boosting by the gradient of a loss.

    References
    ----------
    .. [1] Y. Freund and R. Schapire, "A Decision-Theoretic Generalization of On-Line
       Learning and an Application to Boosting", Journal of Computer and System Sciences 55,
       119-139, 1997.
    .. [2] J. Zhu, H. Zou, S. Rosset and T. Hastie, "Multi-class AdaBoost", Statistics and
       Its Interface 2, 349-360, 2009.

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
        estimator_weight = self.learning_rate * math.log(
            (1 - error) / error * (self.n_classes_ - 1)
        )
        with np.errstate(over="ignore"):
            return Verdict(
                error, estimator_weight, np.exp([0.0, estimator_weight]).take(is_wrong, mode="wrap")
            )

    def _decision(self, output: np.ndarray) -> np.ndarray:
        return output[:, 0] if self.n_classes_ == 2 else output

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
        """Return the weighted vote for each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores, in the order of `classes_`. For two classes there is one score, and a
            positive one favours the second class.

        See Also
        --------
        predict : The predicted labels.
        """
        return self._decision(self._predict(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class that wins the weighted vote.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted labels.

        See Also
        --------
        predict_proba : The probability of each class.
        """
        return self._labels(self.decision_function(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict : The predicted labels.
        """
        return self._probabilities(self.decision_function(X))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            The natural logarithms of the probabilities, in the order of `classes_`.

        See Also
        --------
        predict_proba : The probabilities themselves.
        """
        return logarithm(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Yields
        ------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores, in the order of `classes_`. For two classes there is one score, and a
            positive one favours the second class.

        See Also
        --------
        decision_function : The result after the last round.
        """
        yield from map(self._decision, self.model_.staged(read_rows(self, X)))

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
        yield from map(self._labels, self.staged_decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Yields
        ------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict_proba : The result after the last round.
        """
        yield from map(self._probabilities, self.staged_decision_function(X))


@passes_for_stock
@parameters(
    loss=[one_of("linear", "square", "exponential")], aggregation=[one_of("median", "mean")]
)
class AdaBoostRegressor(RegressorMixin, BaseAdaBoost):
    """Regressors fitted to resamples that favour the rows with large errors (AdaBoost.R2).

    Parameters
    ----------
    estimator : estimator or None, default=None
        The regressor that each member is a clone of. None means a tree of depth 3.

    n_estimators : int >= 1, default=50
        The most members to fit. A perfect member, or one no better than chance, ends
        the fit sooner.

    learning_rate : float > 0.0, default=1.0
        The factor on each member's weight. Smaller values need more members.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    loss : {'exponential', 'linear', 'square'}, default='linear'
        How a row's error, as a share of the largest error, becomes its loss.

    aggregation : {'mean', 'median'}, default='median'
        Whether the prediction is the weighted median or the weighted mean of the
        members'.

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

    estimator_weights_ : ndarray of shape (n_estimators,)
        The weight of each member; zero for rounds that did not run.

    estimator_errors_ : ndarray of shape (n_estimators,)
        The weighted training error of each member; one for rounds that did not run.

    feature_importances_ : ndarray of shape (n_features_in_,)
        The weighted mean of the members' importances, if they have any.

    See Also
    --------
    AdaBoostClassifier : The same method for classes.
    GradientBoostingRegressor : Boosting by the gradient of a loss.

    References
    ----------
    .. [1] Y. Freund and R. Schapire, "A Decision-Theoretic Generalization of On-Line
       Learning and an Application to Boosting", Journal of Computer and System Sciences 55,
       119-139, 1997.
    .. [2] H. Drucker, "Improving Regressors using Boosting Techniques", International
       Conference on Machine Learning, 1997.

    Examples
    --------
    >>> from skensemble.ensemble import AdaBoostRegressor
    >>> model = AdaBoostRegressor(random_state=0).fit([[0], [1]] * 10, [2, 5] * 10)
    >>> model.predict([[0], [1]]).tolist()
    [2.0, 5.0]
    """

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
        estimator_weight = self.learning_rate * math.log((1 - error) / error)
        loss -= 1
        loss *= estimator_weight
        return Verdict(error, estimator_weight, np.exp(loss, out=loss))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the weighted median, or mean, of the members.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted values.

        See Also
        --------
        staged_predict : The predictions after each round.
        """
        return squeeze_outputs(self._predict(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Yields
        ------
        y : ndarray of shape (n_samples,)
            The predicted values.

        See Also
        --------
        predict : The result after the last round.
        """
        yield from map(squeeze_outputs, self.model_.staged(read_rows(self, X)))
