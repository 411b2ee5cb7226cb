"""Gradient boosting with exact splits (Friedman 2001, and 2002 for subsampling)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from skensemble._compat import HasMethods, passes_for_stock
from skensemble._estimator.outputs import logarithm
from skensemble._estimator.parameters import (
    fraction,
    one_of,
    parameters,
)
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
from skensemble.ensemble._gradient.base import BoostedClassifier, BoostedRegressor
from skensemble.ensemble._gradient.exact_base import BaseGradientBoosting


@passes_for_stock
@parameters(
    loss=[one_of("log_loss", "exponential")],
    init=[one_of("zero"), None, HasMethods(["fit", "predict_proba"])],  # type: ignore[literal-required]
)
class GradientBoostingClassifier(BoostedClassifier, BaseGradientBoosting):
    """Gradient-boosted trees for classification, with exact splits.

    Each round fits a regression tree to the gradient of the loss, or one for each class if there
    are three or more, and gives each leaf a bounded Newton step.

    Parameters
    ----------
    loss : {'exponential', 'log_loss'}, default='log_loss'
        The loss. "exponential" is that of AdaBoost, and takes two classes only.

    learning_rate : float >= 0.0, default=0.1
        The factor on each tree. Less needs more rounds.

    n_estimators : int >= 1, default=100
        The most rounds to run.

    subsample : float in (0.0, 1.0], default=1.0
        The share of the rows that each round draws, without replacement. Below 1, the
        other rows give the out-of-bag attributes.

    criterion : {'squared_error'}, default='deprecated'
        Deprecated, as in scikit-learn. It has no effect.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1
        A split must leave this many rows on each side. A float is a share of the
        training rows, rounded up.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_depth : int >= 1 or None, default=3
        The most splits between the root and a leaf. None sets no limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    init : {'zero'} or None or estimator, default=None
        A classifier whose clone gives the probabilities to start from. None starts from
        the class shares, and "zero" from equal probabilities.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    max_features : int >= 1 or float in (0.0, 1.0] or {'log2', 'sqrt'} or None, default=None
        How many features are drawn as candidates at each node: a count, a share, a
        function of the number of features, or None for all. More are drawn if those are
        constant in the node.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    validation_fraction : float in (0.0, 1.0), default=0.1
        The share of the rows that early stopping sets aside.

    n_iter_no_change : int >= 1 or None, default=None
        Stop when the validation loss is no better than in any of this many rounds
        before. None turns early stopping off.

    tol : {'auto'} or float >= 0.0, default='auto'
        The least fall of the validation loss that counts as better. "auto" is 1e-4, and
        in regression that share of a typical row's loss, so that neither the unit of
        the target nor its outliers matter.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    keep_best : bool, default=False
        Whether to drop the rounds after `best_iteration_`. It needs early stopping.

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
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    n_classes_ : int
        The number of classes.

    estimators_ : ndarray of DecisionTreeRegressor of shape (n_estimators_, n_trees_per_iteration_)
        The trees. Their values do not include the learning rate.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the gain of all splits.

    oob_score_ : float
        The last of `oob_scores_`.

    max_features_ : int
        The count that `max_features` came to.

    n_trees_per_iteration_ : int
        The number of classes if there are three or more, and otherwise one.

    n_estimators_ : int
        The number of rounds that ran.

    init_ : estimator or "zero"
        The fitted model that boosting started from.

    train_score_ : ndarray of shape (n_estimators_,)
        The loss after each round, on the rows that the round drew.

    validation_score_ : ndarray of shape (n_estimators_,)
        Minus the loss on the validation rows after each round. Empty without early
        stopping.

    oob_scores_ : ndarray of shape (n_estimators_,)
        The loss after each round, on the rows that the round did not draw. This and the
        next two exist if `subsample` is below 1.

    oob_improvement_ : ndarray of shape (n_estimators_,)
        How far each of `oob_scores_` lies below the one before.

    best_iteration_ : int or None
        The number of rounds at which early stopping saw its best score. None without
        early stopping, or if every score was NaN.

    See Also
    --------
    GradientBoostingRegressor : The same method for values.
    HistGradientBoostingClassifier : Boosting on binned features, for large data.
    AdaBoostClassifier : Boosting by reweighting the rows.

    References
    ----------
    .. [1] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals
       of Statistics 29, 1189-1232, 2001.
    .. [2] J. Friedman, "Stochastic Gradient Boosting", Computational Statistics and Data
       Analysis 38, 367-378, 2002.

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

    def _check_target(self, loss: Loss, y: np.ndarray) -> None:
        self.n_classes_ = len(self.classes_)
        if y.min() == y.max():
            raise ValueError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, while "
                "a minimum of 2 classes are required."
            )

    def _constant_model(
        self, start: np.ndarray, y: np.ndarray, weight: np.ndarray | None
    ) -> DummyClassifier:
        totals = np.bincount(y.astype(np.intp), weight, self.n_classes_)
        rows = np.zeros((self.n_classes_, self.schema_.n_features))
        return DummyClassifier().fit(rows, np.arange(self.n_classes_, dtype=float), totals)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to predict.

        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            The logarithm of the probability of each of `classes_`.
        """
        given = {} if offset is None else {"offset": offset}  # A subclass may know of no offset.
        return logarithm(self.predict_proba(X, **given))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the raw scores after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to predict.

        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Yields
        ------
        scores : ndarray of shape (n_samples, n_trees_per_iteration_)
            The scores of the rounds so far.
        """
        yield from self._staged_raw_predict(X, offset)


@passes_for_stock
@parameters(
    loss=[one_of("squared_error", "absolute_error", "huber", "quantile")],
    init=[one_of("zero"), None, HasMethods(["fit", "predict"])],  # type: ignore[literal-required]
    alpha=[fraction("neither")],
)
class GradientBoostingRegressor(BoostedRegressor, BaseGradientBoosting):
    """Gradient-boosted trees for regression, with exact splits.

    Each round fits a tree to the gradient of the loss, and gives each leaf the step that suits
    the loss.

    Parameters
    ----------
    loss : {'absolute_error', 'huber', 'quantile', 'squared_error'}, default='squared_error'
        The loss. The first two estimate the mean and the median. "huber" is squared for
        small errors and absolute for large ones, and "quantile" estimates the quantile
        `alpha`.

    learning_rate : float >= 0.0, default=0.1
        The factor on each tree. Less needs more rounds.

    n_estimators : int >= 1, default=100
        The most rounds to run.

    subsample : float in (0.0, 1.0], default=1.0
        The share of the rows that each round draws, without replacement. Below 1, the
        other rows give the out-of-bag attributes.

    criterion : {'squared_error'}, default='deprecated'
        Deprecated, as in scikit-learn. It has no effect.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1
        A split must leave this many rows on each side. A float is a share of the
        training rows, rounded up.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_depth : int >= 1 or None, default=3
        The most splits between the root and a leaf. None sets no limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    init : {'zero'} or None or estimator, default=None
        A regressor whose clone gives the predictions to start from. None starts from a
        constant that suits the loss, and "zero" from zero.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    max_features : int >= 1 or float in (0.0, 1.0] or {'log2', 'sqrt'} or None, default=None
        How many features are drawn as candidates at each node: a count, a share, a
        function of the number of features, or None for all. More are drawn if those are
        constant in the node.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    validation_fraction : float in (0.0, 1.0), default=0.1
        The share of the rows that early stopping sets aside.

    n_iter_no_change : int >= 1 or None, default=None
        Stop when the validation loss is no better than in any of this many rounds
        before. None turns early stopping off.

    tol : {'auto'} or float >= 0.0, default='auto'
        The least fall of the validation loss that counts as better. "auto" is 1e-4, and
        in regression that share of a typical row's loss, so that neither the unit of
        the target nor its outliers matter.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    keep_best : bool, default=False
        Whether to drop the rounds after `best_iteration_`. It needs early stopping.

    alpha : float in (0.0, 1.0), default=0.9
        For "quantile", the quantile to estimate, or a rising list of them, for which
        `predict` gives columns that never cross. For "huber", the share of the rows
        whose errors count as small.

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
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    estimators_ : ndarray of DecisionTreeRegressor of shape (n_estimators_, n_trees_per_iteration_)
        The trees. Their values do not include the learning rate.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the gain of all splits.

    oob_score_ : float
        The last of `oob_scores_`.

    max_features_ : int
        The count that `max_features` came to.

    n_trees_per_iteration_ : int
        The number of classes if there are three or more, and otherwise one.

    n_estimators_ : int
        The number of rounds that ran.

    init_ : estimator or "zero"
        The fitted model that boosting started from.

    train_score_ : ndarray of shape (n_estimators_,)
        The loss after each round, on the rows that the round drew.

    validation_score_ : ndarray of shape (n_estimators_,)
        Minus the loss on the validation rows after each round. Empty without early
        stopping.

    oob_scores_ : ndarray of shape (n_estimators_,)
        The loss after each round, on the rows that the round did not draw. This and the
        next two exist if `subsample` is below 1.

    oob_improvement_ : ndarray of shape (n_estimators_,)
        How far each of `oob_scores_` lies below the one before.

    best_iteration_ : int or None
        The number of rounds at which early stopping saw its best score. None without
        early stopping, or if every score was NaN.

    See Also
    --------
    GradientBoostingClassifier : The same method for classes.
    HistGradientBoostingRegressor : Boosting on binned features, for large data.
    AdaBoostRegressor : Boosting by reweighting the rows.

    References
    ----------
    .. [1] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals
       of Statistics 29, 1189-1232, 2001.
    .. [2] J. Friedman, "Stochastic Gradient Boosting", Computational Statistics and Data
       Analysis 38, 367-378, 2002.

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

    def _constant_model(
        self, start: np.ndarray, y: np.ndarray, weight: np.ndarray | None
    ) -> DummyRegressor:
        level = self.alpha if self.loss == "quantile" else 0.5
        is_mean = self.loss == "squared_error"
        model = DummyRegressor() if is_mean else DummyRegressor(strategy="quantile", quantile=level)
        return model.fit(np.zeros((1, self.schema_.n_features)), start)
