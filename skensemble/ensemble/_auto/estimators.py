"""The public estimators that need no tuning."""

import time
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier

from skensemble._compat import CallbackSupportMixin
from skensemble._estimator.base import TreeEstimator, atomic_fit, read_rows
from skensemble._estimator.outputs import likeliest
from skensemble._estimator.parameters import POSITIVE, parameters
from skensemble._estimator.progress import Progress
from skensemble._estimator.seeds import root_seed
from skensemble._input.records import records_as_frame
from skensemble._input.targets import read_groups, read_target, read_weights
from skensemble.ensemble._auto.folds import shared_folds
from skensemble.ensemble._auto.members import OWN_NAMES, Lineup
from skensemble.ensemble._auto.model import Link
from skensemble.ensemble._auto.task import Deadline, Task
from skensemble.ensemble._gradient.base import without_dropped_targets
from skensemble.ensemble._meta.held_out import Data


@parameters(time_limit=[POSITIVE, None], cv=["cv_object"], estimators=[list, None])
class BaseAutoEnsemble(TreeEstimator, CallbackSupportMixin):
    """The parameters and the fit of both blends."""

    time_limit: float | None = None
    cv: Any = None
    estimators: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the members on folds, and blend them by their predictions for held-out rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing, and a data frame may hold text and dates.
        y : array-like of shape (n_samples,)
            The labels or the values to predict.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts beside the others. Zero drops the row.
        groups : array-like of shape (n_samples,), default=None
            A label for each row. The folds keep the rows of a group together.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        deadline = Deadline(time.monotonic() + (self.time_limit or np.inf))
        self._check_estimators()
        matrix = self._read_training(X, "from_dtype")
        n_rows = matrix.shape[0]
        classes, y = read_target(self, y, n_rows, multi_output=False)
        if classes is not None:
            self.classes_ = classes[0]
        data = Data(X, y[:, 0], classes and classes[0], read_groups(groups, n_rows))
        weight = read_weights(sample_weight, n_rows)
        task = self._make_task(matrix, data, np.ones(n_rows) if weight is None else weight)

        lineup = Lineup(task, deadline)
        fitters = lineup.fitters(self.estimators or [], data, weight) if np.ptp(task.y) else {}
        with Progress(self, len(fitters), "member") as progress:
            for name, fit in fitters.items():
                progress.begin()
                shown: dict[str, Any] = {name: lineup.add(name, fit)}
                if progress.advance(state=lineup.attributes, **shown):
                    break
        self.__dict__.update(lineup.attributes())
        return self

    def _check_estimators(self) -> None:
        taken, method = set(OWN_NAMES), "predict_proba" if is_classifier(self) else "predict"
        for pair in self.estimators or ():
            is_pair = isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)
            if not is_pair or not hasattr(pair[1], method):
                raise ValueError(
                    f"estimators must hold pairs of a name and an estimator with {method}, "
                    f"got {pair!r}."
                )
            if pair[0] in taken:
                raise ValueError(f"estimators has the name {pair[0]!r}, which is taken.")
            taken.add(pair[0])

    def _make_task(self, matrix: Any, data: Data, weight: np.ndarray) -> Task:
        weight = weight / weight.max()
        weight *= np.count_nonzero(weight) / weight.sum()
        n_classes, seed = (
            0 if data.classes is None else len(data.classes),
            root_seed(self.random_state),
        )
        y = without_dropped_targets(data.y, weight).astype(np.intp if n_classes > 2 else np.float64)
        link = Link.of(y, weight, n_classes)
        return Task(
            matrix if isinstance(matrix, np.ndarray) else matrix.tocsr(),
            self.schema_,
            y if n_classes else (y - link.start) / link.unit,
            weight,
            link,
            shared_folds(self.cv, data, weight, seed),
            seed,
            self.n_jobs,
        )

    def _predict(self, X: Any) -> np.ndarray:
        table = records_as_frame(self, X) if self.estimators else X
        return self.model_.predict(read_rows(self, X), table)


@parameters()
class AutoEnsembleClassifier(ClassifierMixin, BaseAutoEnsemble):
    """A blend of boosting, a forest and smooth models for classes, which needs no tuning.

    All members are fitted on the same folds. Their log odds are added with the weights that give
    the least log loss on the held-out rows.

    Parameters
    ----------
    time_limit : float > 0.0 or None, default=None
        The most seconds that `fit` may take. It returns the blend of what was ready by
        then. Reading the table and fitting one of `estimators` cannot be interrupted.

    cv : int, splitter, iterable or None, default=None
        The folds of all members. An integer is a number of folds, which are shuffled
        and stratified, or keep `groups` together. None is five, or the number of groups
        if that is less; above 50,000 rows without groups, it is two folds that each
        hold out a tenth. Give a `TimeSeriesSplit` for rows in order of time.

    estimators : list or None, default=None
        More members, as (name, estimator) pairs. They get X as it was given, and a seed
        from `random_state`. Classifiers need `predict_proba`. One that refuses the data
        is left out, with a warning.

    n_jobs : int or None, default=None
        The number of threads for the trees, and of joblib workers for `estimators`; -1
        means one for each core. Without a `time_limit`, results do not depend on it.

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

    leaderboard_ : dict of ndarray
        The columns "member", "loss", "weight" and "seconds", with a row for each member
        that was fitted and a last one for the blend. The loss is the log loss or the
        root mean squared error on held-out rows. Members of zero weight are not in the
        model.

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

    See Also
    --------
    AutoEnsembleRegressor : The same for numbers.
    HistGradientBoostingClassifier : One booster, which is faster and can be explained.
    StackingClassifier : A stack of members that you choose.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import AutoEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoEnsembleClassifier(random_state=0).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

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
        return self._predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row of X.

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
        return likeliest(self.predict_proba(X), self.classes_)


@parameters()
class AutoEnsembleRegressor(RegressorMixin, BaseAutoEnsemble):
    """A blend of boosting, a forest and smooth models for numbers, which needs no tuning.

    All members are fitted on the same folds. Their predictions are added with the weights that
    give the least squared error on the held-out rows.

    Parameters
    ----------
    time_limit : float > 0.0 or None, default=None
        The most seconds that `fit` may take. It returns the blend of what was ready by
        then. Reading the table and fitting one of `estimators` cannot be interrupted.

    cv : int, splitter, iterable or None, default=None
        The folds of all members. An integer is a number of folds, which are shuffled
        and stratified, or keep `groups` together. None is five, or the number of groups
        if that is less; above 50,000 rows without groups, it is two folds that each
        hold out a tenth. Give a `TimeSeriesSplit` for rows in order of time.

    estimators : list or None, default=None
        More members, as (name, estimator) pairs. They get X as it was given, and a seed
        from `random_state`. Classifiers need `predict_proba`. One that refuses the data
        is left out, with a warning.

    n_jobs : int or None, default=None
        The number of threads for the trees, and of joblib workers for `estimators`; -1
        means one for each core. Without a `time_limit`, results do not depend on it.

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

    leaderboard_ : dict of ndarray
        The columns "member", "loss", "weight" and "seconds", with a row for each member
        that was fitted and a last one for the blend. The loss is the log loss or the
        root mean squared error on held-out rows. Members of zero weight are not in the
        model.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    See Also
    --------
    AutoEnsembleClassifier : The same for classes.
    HistGradientBoostingRegressor : One booster, which is faster and can be explained.
    StackingRegressor : A stack of members that you choose.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import AutoEnsembleRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = AutoEnsembleRegressor(random_state=0).fit(X, y)
    >>> model.predict_interval(X[:3]).shape
    (3, 2)
    """

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted values, which lie within the range of the training targets.

        See Also
        --------
        predict_interval : A range for each target.
        """
        return self._predict(X)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict intervals that hold a given share of new targets.

        They are calibrated on the errors of the held-out rows, and are equally wide for all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        coverage : float in (0.0, 1.0), default=0.9
            The share of new targets that their intervals should hold. After a weighted fit it
            is a share of the weight.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2)
            The lower and the upper end for each row.

        See Also
        --------
        predict : The middle of each interval.
        """
        predicted = self.predict(X)
        return self.model_.calibration.intervals(predicted, predicted, coverage)
