"""Histogram gradient boosting (Ke et al. 2017): the estimators and their losses."""

from collections.abc import Iterator
from functools import partial
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score

from skensemble._compat import Interval, passes_for_stock
from skensemble._estimator.outputs import squeeze_outputs
from skensemble._estimator.parameters import (
    fraction,
    one_of,
    parameters,
    positional,
)
from skensemble._input.targets import (
    class_weights,
    has_several_outputs,
    read_labels,
    read_values,
)
from skensemble._losses import (
    AbsoluteError,
    Binomial,
    Gamma,
    Huber,
    Loss,
    Multinomial,
    PerOutput,
    Pinball,
    Poisson,
    Quantiles,
    SquaredError,
    Tweedie,
)
from skensemble.ensemble._gradient.base import BoostedClassifier, BoostedRegressor
from skensemble.ensemble._gradient.histogram_base import BaseHistGradientBoosting
from skensemble.ensemble._meta.labels import clone_for_codes


def _read_indicators(y: Any, n_rows: int) -> np.ndarray:
    classes, codes = read_labels(y, n_rows, multi_output=True)
    if not all(set(labels.tolist()) <= {0, 1} for labels in classes):
        raise ValueError(
            "A y of several columns must hold only 0 and 1, which tell whether a row has each "
            "label. For other classes, use sklearn.multioutput.MultiOutputClassifier."
        )
    return np.array(list(map(np.take, classes, codes.T)), float).T


@passes_for_stock
@parameters(loss=[one_of("log_loss"), Loss], class_weight=[dict, one_of("balanced"), None])
class HistGradientBoostingClassifier(BoostedClassifier, BaseHistGradientBoosting):
    """Gradient-boosted trees for classification, on binned features.

    The fastest booster from a few thousand rows up. Each round grows one tree, or one for each
    class if there are three or more, with a bounded Newton step in each leaf.

    Parameters
    ----------
    loss : {'log_loss'} or Loss, default='log_loss'
        The log loss, or a `skensemble.losses.Loss` of your own.

    learning_rate : float > 0.0, default=0.1
        The factor on each round's contribution. Smaller values need more rounds.

    max_iter : int >= 1, default=100
        The most rounds to run.

    max_leaf_nodes : int >= 2 or None, default=31
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    max_depth : int >= 1 or None, default=None
        The most splits between the root and a leaf. None sets no limit.

    min_samples_leaf : int >= 1, default=20
        A split must leave this many rows on each side.

    l2_regularization : float >= 0.0, default=0.0
        A penalty on leaf values. It is added to each leaf's weighted sum of hessians,
        so it is in the unit of the weights.

    max_features : float in (0.0, 1.0], default=1.0
        The share of the features drawn as candidates at each node.

    max_bins : int in [2, 255], default=255
        The most bins for a numeric feature. Missing values get one more, and
        categorical features may have any number of levels.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    monotonic_cst : array-like or dict or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free; or a dict of these by feature name. Not for three or
        more classes.

    interaction_cst : list or tuple or {'no_interactions', 'pairwise'} or None, default=None
        Groups of feature positions or names: the splits on a path to a leaf all come
        from one group. Unlisted features form a further group. "pairwise" allows any
        two features, and "no_interactions" one.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    early_stopping : {'auto'} or bool, default='auto'
        Whether to stop when the score stalls. "auto" does so above 10,000 rows, or if
        `fit` is given `X_val`.

    scoring : str or callable or None, default='loss'
        What early stopping watches: "loss", the name of a scorer, a scorer, or None for
        the estimator's `score`.

    validation_fraction : float in (0.0, 1.0) or int >= 1 or None, default=0.1
        The share, or the number, of rows that early stopping sets aside unless `fit` is
        given `X_val`. None watches the training rows.

    n_iter_no_change : int >= 1, default=10
        Stop when none of this many rounds beats the score before them.

    tol : {'auto'} or float >= 0.0, default='auto'
        The least rise of the score that counts. "auto" is 1e-7, and in regression that
        share of a typical row's score, so that the target's unit and outliers do not
        matter.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    subsample : float in (0.0, 1.0], default=1.0
        The share of the rows that each round draws, without replacement.

    n_jobs : int or None, default=None
        The number of threads; -1 means one for each core. None means the cores that
        threadpoolctl, OMP_NUM_THREADS and an enclosing parallel search leave free.
        Results do not depend on it.

    keep_best : bool, default=False
        Whether to drop the rounds after `best_iteration_`. It needs early stopping.

    l1_regularization : float >= 0.0, default=0.0
        A penalty on the absolute leaf values. Each leaf's weighted sum of gradients is
        moved this far towards zero.

    min_child_weight : float >= 0.0, default=0.0
        A split must leave this weighted sum of hessians on each side. Under squared
        error that is the weight of the rows, and under the Poisson loss their expected
        count.

    min_split_gain : float >= 0.0, default=0.0
        A split must gain more than this. The gain is twice the fall that it promises in
        the weighted sum of the losses: under squared error, the fall of the sum of
        squares.

    class_weight : dict or {'balanced'} or None, default=None
        A factor on the sample weights of each class, as `{label: weight}`. "balanced"
        makes it inversely proportional to the class's number of rows.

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
        The labels, sorted. For a multilabel target, the positions of its columns.

    estimators_ : ndarray of DecisionTreeRegressor of shape (n_iter_, n_trees_per_iteration_)
        The trees, to print and plot. Their values include the learning rate. It cannot
        be edited.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the gain of all splits.

    n_trees_per_iteration_ : int
        The number of outputs, labels or quantiles, or of classes if there are three or
        more.

    train_score_ : ndarray of shape (n_iter_ + 1,)
        The score on the training rows at the start and after each round; for
        `scoring="loss"` that is minus the loss. Empty without early stopping.

    validation_score_ : ndarray of shape (n_iter_ + 1,)
        The same on the validation rows. Empty if there are none.

    n_iter_ : int
        The number of rounds that ran.

    best_iteration_ : int or None
        The number of rounds at which early stopping saw its best score. None without
        early stopping, or if every score was NaN.

    do_early_stopping_ : bool
        Whether early stopping was on.

    See Also
    --------
    HistGradientBoostingRegressor : The same method for values.
    GradientBoostingClassifier : Boosting that tries every threshold.
    skensemble.losses.Loss : The base class for a loss of your own.

    References
    ----------
    .. [1] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals
       of Statistics 29, 1189-1232, 2001.
    .. [2] G. Ke and others, "LightGBM: A Highly Efficient Gradient Boosting Decision Tree",
       Advances in Neural Information Processing Systems 30, 2017.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import HistGradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> HistGradientBoostingClassifier().fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    loss: Any = positional("log_loss")
    class_weight: Any = None

    _is_second_class = np.greater

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        if not has_several_outputs(y):
            return super()._read_target(y, n_rows)
        indicators = _read_indicators(y, n_rows)
        if self.class_weight is not None:
            raise ValueError(
                "class_weight is not supported with several outputs, which share their row weights."
            )
        self._set_classes(np.arange(indicators.shape[1]))
        return indicators

    def _loss_for(self, target: np.ndarray) -> Loss:
        if target.ndim == 1:
            return self._make_loss()
        return PerOutput((self._make_loss(n_classes=2),) * target.shape[1])

    def _make_loss(self, n_classes: int | None = None) -> Loss:
        n_classes = n_classes or len(self.classes_)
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
        if has_several_outputs(y):
            return _read_indicators(y, n_rows)
        (labels,), codes = read_labels(y, n_rows, multi_output=False)
        code_of = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in code_of]:
            raise ValueError(f"y_val has labels that y lacks: {unknown}.")
        return self._as_target(np.array([code_of[label] for label in labels.tolist()])[codes[:, 0]])

    def _as_given(self, y: np.ndarray) -> np.ndarray:
        return self.classes_[y.astype(np.intp)]

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would return after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Yields
        ------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores, in the order of `classes_`. For two classes there is one score, and a
            positive one favours the second class.

        See Also
        --------
        decision_function : The result after the last round.
        """
        for raw in self._staged_raw_predict(X, offset):
            yield raw[:, 0] if raw.shape[1] == 1 else raw


@passes_for_stock
@parameters(
    loss=[
        one_of(
            "squared_error", "absolute_error", "huber", "quantile", "poisson", "tweedie", "gamma"
        ),
        Loss,
    ],
    quantile=[fraction("both"), "array-like", None],
    power=[Interval(Real, 1, 2, closed="both")],
)
class HistGradientBoostingRegressor(BoostedRegressor, BaseHistGradientBoosting):
    """Gradient-boosted trees for regression, on binned features.

    The fastest booster from a few thousand rows up.

    Parameters
    ----------
    loss : str or Loss, default='squared_error'
        The loss: "squared_error", "absolute_error", "huber", "quantile", "poisson",
        "tweedie", "gamma", or a `skensemble.losses.Loss` of your own. "huber" is
        squared for small errors and absolute for large ones. "poisson", "tweedie" and
        "gamma" predict a positive mean; the first two need `y >= 0`, and the last `y >
        0`.

    learning_rate : float > 0.0, default=0.1
        The factor on each round's contribution. Smaller values need more rounds.

    max_iter : int >= 1, default=100
        The most rounds to run.

    max_leaf_nodes : int >= 2 or None, default=31
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    max_depth : int >= 1 or None, default=None
        The most splits between the root and a leaf. None sets no limit.

    min_samples_leaf : int >= 1, default=20
        A split must leave this many rows on each side.

    l2_regularization : float >= 0.0, default=0.0
        A penalty on leaf values. It is added to each leaf's weighted sum of hessians,
        so it is in the unit of the weights.

    max_features : float in (0.0, 1.0], default=1.0
        The share of the features drawn as candidates at each node.

    max_bins : int in [2, 255], default=255
        The most bins for a numeric feature. Missing values get one more, and
        categorical features may have any number of levels.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    monotonic_cst : array-like or dict or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free; or a dict of these by feature name. Not for three or
        more classes.

    interaction_cst : list or tuple or {'no_interactions', 'pairwise'} or None, default=None
        Groups of feature positions or names: the splits on a path to a leaf all come
        from one group. Unlisted features form a further group. "pairwise" allows any
        two features, and "no_interactions" one.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    early_stopping : {'auto'} or bool, default='auto'
        Whether to stop when the score stalls. "auto" does so above 10,000 rows, or if
        `fit` is given `X_val`.

    scoring : str or callable or None, default='loss'
        What early stopping watches: "loss", the name of a scorer, a scorer, or None for
        the estimator's `score`.

    validation_fraction : float in (0.0, 1.0) or int >= 1 or None, default=0.1
        The share, or the number, of rows that early stopping sets aside unless `fit` is
        given `X_val`. None watches the training rows.

    n_iter_no_change : int >= 1, default=10
        Stop when none of this many rounds beats the score before them.

    tol : {'auto'} or float >= 0.0, default='auto'
        The least rise of the score that counts. "auto" is 1e-7, and in regression that
        share of a typical row's score, so that the target's unit and outliers do not
        matter.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    subsample : float in (0.0, 1.0], default=1.0
        The share of the rows that each round draws, without replacement.

    n_jobs : int or None, default=None
        The number of threads; -1 means one for each core. None means the cores that
        threadpoolctl, OMP_NUM_THREADS and an enclosing parallel search leave free.
        Results do not depend on it.

    keep_best : bool, default=False
        Whether to drop the rounds after `best_iteration_`. It needs early stopping.

    l1_regularization : float >= 0.0, default=0.0
        A penalty on the absolute leaf values. Each leaf's weighted sum of gradients is
        moved this far towards zero.

    min_child_weight : float >= 0.0, default=0.0
        A split must leave this weighted sum of hessians on each side. Under squared
        error that is the weight of the rows, and under the Poisson loss their expected
        count.

    min_split_gain : float >= 0.0, default=0.0
        A split must gain more than this. The gain is twice the fall that it promises in
        the weighted sum of the losses: under squared error, the fall of the sum of
        squares.

    quantile : float in [0.0, 1.0] or array-like or None, default=None
        For "quantile", the quantile to estimate, or a rising list of them, for which
        `predict` gives columns that never cross. For "huber", the share of the rows
        whose errors count as small, where None means 0.9.

    power : float in [1, 2], default=1.5
        For "tweedie", the power of the mean that the variance grows with: 1 is
        "poisson" and 2 is "gamma".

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

    estimators_ : ndarray of DecisionTreeRegressor of shape (n_iter_, n_trees_per_iteration_)
        The trees, to print and plot. Their values include the learning rate. It cannot
        be edited.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the gain of all splits.

    n_trees_per_iteration_ : int
        The number of outputs, labels or quantiles, or of classes if there are three or
        more.

    train_score_ : ndarray of shape (n_iter_ + 1,)
        The score on the training rows at the start and after each round; for
        `scoring="loss"` that is minus the loss. Empty without early stopping.

    validation_score_ : ndarray of shape (n_iter_ + 1,)
        The same on the validation rows. Empty if there are none.

    n_iter_ : int
        The number of rounds that ran.

    best_iteration_ : int or None
        The number of rounds at which early stopping saw its best score. None without
        early stopping, or if every score was NaN.

    do_early_stopping_ : bool
        Whether early stopping was on.

    See Also
    --------
    HistGradientBoostingClassifier : The same method for classes.
    GradientBoostingRegressor : Boosting that tries every threshold.
    skensemble.losses.Loss : The base class for a loss of your own.

    References
    ----------
    .. [1] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals
       of Statistics 29, 1189-1232, 2001.
    .. [2] G. Ke and others, "LightGBM: A Highly Efficient Gradient Boosting Decision Tree",
       Advances in Neural Information Processing Systems 30, 2017.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble.ensemble import HistGradientBoostingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> HistGradientBoostingRegressor().fit(X, y).score(X, y) > 0.9
    True
    """

    loss: Any = positional("squared_error")
    quantile: Any = None
    power: float = 1.5

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        self.n_trees_per_iteration_ = 1
        return self._read_validation_target(y, n_rows)

    def _read_validation_target(self, y: Any, n_rows: int) -> np.ndarray:
        values = read_values(y, n_rows, multi_output=has_several_outputs(y))
        return np.asfortranarray(squeeze_outputs(values))

    def _loss_for(self, target: np.ndarray) -> Loss:
        if not np.ndim(self.quantile) or self.loss not in ("quantile", "huber"):
            loss = self._make_loss()
            return loss if target.ndim == 1 else PerOutput((loss,) * target.shape[1])
        if self.loss != "quantile" or target.ndim > 1:
            raise ValueError("A list for quantile needs loss='quantile' and a y of one column.")
        levels = list(self.quantile)
        are_numbers = levels and all(isinstance(level, Real) for level in levels)
        if not (are_numbers and (np.diff([0, *levels, 1]) > 0).all()):
            raise ValueError(f"quantile must list rising numbers between 0 and 1, got {levels}.")
        return Quantiles(tuple(Pinball(float(level), interpolate=True) for level in levels))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the R² of `predict`, or for a list of quantiles their mean D² of pinball loss.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts in the score.
        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function. A model
            that was fitted with an offset needs one.

        Returns
        -------
        score : float
            One for perfect predictions, and zero for the best constant.
        """
        if not isinstance(loss := self.model_.loss, Quantiles):
            return super().score(X, y, sample_weight, offset=offset)
        levels, predicted = (
            [vars(each)["level"] for each in loss.losses],
            self.predict(X, offset=offset),
        )
        score = partial(d2_pinball_score, y, sample_weight=sample_weight)
        return fmean(
            score(own, alpha=level) for own, level in zip(predicted.T, levels, strict=True)
        )

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> np.ndarray:
        """Predict intervals that hold a given share of new targets.

        The model needs a list for `quantile`, and validation rows. Its outer quantiles are moved
        until they cover that share of those rows. This assumes that new rows are exchangeable
        with them, which a time series is not.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        coverage : float in (0.0, 1.0), default=0.9
            The share of new targets that their intervals should hold. After a weighted fit it
            is a share of the weight.
        offset : float or array-like of shape (n_samples,), default=None
            The rows' offsets, if the model was fitted with some.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2)
            The lower and the upper end for each row.

        See Also
        --------
        predict : The quantiles, which are not calibrated.
        """
        model = self.model_
        if not isinstance(model.loss, Quantiles):
            raise ValueError(
                "predict_interval needs a fit with loss='quantile' and a list for quantile, such "
                "as [0.1, 0.5, 0.9]."
            )
        if model.calibration is None:
            raise ValueError(
                "predict_interval needs validation rows, and none were set aside for all of "
                "these trees. Fit with early_stopping=True and a validation_fraction, the same "
                "in each warm start, or with X_val."
            )
        scores = self._raw_predict(X, offset)
        return model.calibration.intervals(scores.min(axis=1), scores.max(axis=1), coverage)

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
