"""Ensembles that let members of any kind vote."""

import time
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skensemble._compat import num_samples, visual_block
from skensemble._estimator.base import atomic_fit
from skensemble._estimator.parallel import iter_parallel
from skensemble._estimator.parameters import parameters, positional
from skensemble._estimator.progress import Progress
from skensemble._input.records import records_as_frame
from skensemble._input.targets import has_several_outputs, read_labels, read_values
from skensemble.ensemble._members import show_as_members
from skensemble.ensemble._meta.labels import clone_for_codes, predicted_codes
from skensemble.ensemble._meta.named_members import NamedMembers


def _fit(X: Any, y: np.ndarray, job: tuple[Any, dict[str, Any]]) -> tuple[Any, float]:
    """Return the fitted member, and the seconds that it took."""
    member, params = job
    started = time.monotonic()
    member.fit(X, y, **params)
    return member, time.monotonic() - started


class _Voting(NamedMembers):
    weights: ArrayLike | None
    n_jobs: int | None

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, **fit_params: Any) -> Self:
        """Fit a clone of each member.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.
        y : array-like of shape (n_samples,)
            The target.
        **fit_params
            `sample_weight`, which every member must then take. With metadata routing, whatever the
            members request.

        Returns
        -------
        self : object
            The fitted ensemble.
        """
        self._check_unrouted(fit_params, allowed={"sample_weight"})
        members = self._checked_members()
        self._member_weights()  # Reports bad weights before the work is done.
        # Only the members know how to count the rows of X, which need not be a table.
        target = self._read_target(y, 0 if y is None else num_samples(y))
        routed = self._route_fit(fit_params)
        jobs = [(self._clone(member), routed[name]["fit"]) for name, member in members.items()]
        fitted = []
        with Progress(self, len(jobs), "member", logs=True) as progress:
            results = iter_parallel(_fit, jobs, shared=(X, target), n_jobs=self.n_jobs)
            for name, (member, seconds) in zip(members, results, strict=True):
                fitted.append(member)
                place = f"({len(fitted)} of {len(jobs)})"
                progress.write(f"[Voting] {place} Processing {name}, total={seconds:6.1f}s")
                progress.advance()
        self._keep_fitted(X, fitted)
        show_as_members(self, fitted)
        return self

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        return read_values(y, n_rows, multi_output=False)[:, 0]

    def _clone(self, member: Any) -> Any:
        return clone(member)

    def _member_weights(self) -> np.ndarray | None:
        """The weights of the members that are not dropped."""
        if self.weights is None:
            return None
        weights = check_array(
            self.weights, ensure_2d=False, ensure_min_samples=0, dtype=float, input_name="weights"
        )
        if weights.shape != (len(self.estimators),):
            raise ValueError(
                f"Number of `estimators` and weights must be equal; got {weights.size} weights "
                f"for {len(self.estimators)} estimators."
            )
        weights = weights[[member != "drop" for _, member in self.estimators]]
        if weights.sum() == 0:
            raise ValueError("The weights of the members that are not dropped add up to zero.")
        return weights

    def _sk_visual_block_(self) -> Any:
        names, members = zip(*self.estimators, strict=True)
        return visual_block("parallel", members, names=names)


def _votes_softly(voter: "VotingClassifier") -> bool:
    if voter.voting != "soft":
        raise AttributeError(f"predict_proba is not available when voting={voter.voting!r}")
    return True


@parameters(weights=["array-like", None], flatten_transform=["boolean"])
class VotingClassifier(ClassifierMixin, _Voting):
    """The majority vote, or the mean probabilities, of several classifiers.

    Members are fitted on the positions of the labels in `classes_`, as XGBoost needs. The keys of
    their `class_weight` are translated to match, so write those with your own labels.

    Parameters
    ----------
    estimators : list
        The members, as (name, estimator) pairs. `set_params(name="drop")` leaves one
        out, and `set_params(name__parameter=value)` tunes it.

    voting : {'hard', 'soft'}, default='hard'
        How members are combined: "soft" averages their probabilities, and "hard" gives
        each one vote.

    weights : array-like or None, default=None
        The weight of each entry of `estimators`, dropped ones included. None weights
        all alike.

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    flatten_transform : bool, default=True
        Under soft voting, whether `transform` puts the members' probabilities side by
        side. Otherwise its shape is (n_members, n_samples, n_classes).

    verbose : int, default=False
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns, if the first member records it.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.

    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    estimators_ : list of estimators
        The members, fitted on all rows, without dropped ones.

    named_estimators_ : Bunch
        The fitted members, or "drop", by name.

    le_ : LabelEncoder
        Converts between labels and what the members predict.

    See Also
    --------
    VotingRegressor : The same method for values.
    StackingClassifier : Learns how to combine the members.

    References
    ----------
    .. [1] J. Kittler, M. Hatef, R. Duin and J. Matas, "On Combining Classifiers", IEEE
       Transactions on Pattern Analysis and Machine Intelligence 20, 226-239, 1998.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble import DecisionTreeClassifier, VotingClassifier
    >>> members = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier())]
    >>> voter = VotingClassifier(members, voting="soft").fit([[0], [1], [5], [6]], list("aabb"))
    >>> voter.predict([[0.5], [7]]).tolist()
    ['a', 'b']
    """

    estimators: list[tuple[str, Any]] = positional()
    voting: str = "hard"
    weights: ArrayLike | None = None
    n_jobs: int | None = None
    flatten_transform: bool = True
    verbose: bool | int = False

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's winning class. A tie goes to the first of the tied in `classes_`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted labels.

        See Also
        --------
        predict_proba : The probability of each class.
        """
        scores = self.predict_proba(X) if self.voting == "soft" else self._tally(self._votes(X))
        return self.classes_[scores.argmax(axis=1)]

    @available_if(_votes_softly)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the weighted mean of the members' probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict : The predicted labels.
        """
        return np.average(self._probabilities(X), axis=0, weights=self._member_weights())

    def transform(self, X: Any) -> np.ndarray:
        """Return each member's probabilities or, under hard voting, its index into `classes_`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.

        Returns
        -------
        votes : ndarray
            The shape is (n_samples, n_members) under hard voting. Under soft voting it is
            (n_samples, n_members * n_classes), or (n_members, n_samples, n_classes) without
            `flatten_transform`.

        See Also
        --------
        get_feature_names_out : The names of the columns.
        """
        if self.voting == "hard":
            return self._votes(X).T
        probabilities = self._probabilities(X)
        return np.hstack(list(probabilities)) if self.flatten_transform else probabilities

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of X. They are only checked against those seen by `fit`.

        Returns
        -------
        names : ndarray of shape (n_features_out,)
            The names, as strings.
        """
        self._input_names(input_features)
        if self.voting == "soft" and not self.flatten_transform:
            raise ValueError(
                "get_feature_names_out is not supported when `voting='soft'` and "
                "`flatten_transform=False`, since the output is not a table."
            )
        width = len(self.classes_) if self.voting == "soft" else None
        return np.array(self._column_names([width] * len(self.estimators_)), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        if has_several_outputs(y) and np.ndim(y) == 2:  # `read_labels` refuses more dimensions.
            raise NotImplementedError(
                f"{type(self).__name__} only supports binary or multiclass classification, but y "
                "has several columns."
            )
        (self.classes_,), codes = read_labels(y, n_rows, multi_output=False)
        return codes[:, 0]

    @property
    def le_(self) -> LabelEncoder:
        """The encoder between labels and what the members predict."""
        encoder = LabelEncoder()
        encoder.classes_ = self.classes_
        return encoder

    def _clone(self, member: Any) -> Any:
        return clone_for_codes(member, self.classes_)

    def _votes(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = records_as_frame(self, X)
        return np.array([predicted_codes(member, X, self.classes_) for member in self.estimators_])

    def _tally(self, votes: np.ndarray) -> np.ndarray:
        """The weight of the votes for each class, (n_rows, n_classes)."""
        n_members, n_rows = votes.shape
        weights = self._member_weights()
        tally, rows = np.zeros((n_rows, len(self.classes_))), np.arange(n_rows)
        for at in range(n_members):
            tally[rows, votes[at]] += 1 if weights is None else weights[at]
        return tally

    def _probabilities(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = records_as_frame(self, X)
        return np.array([member.predict_proba(X) for member in self.estimators_])


@parameters(weights=["array-like", None])
class VotingRegressor(RegressorMixin, _Voting):
    """The weighted mean of several regressors.

    Parameters
    ----------
    estimators : list
        The members, as (name, estimator) pairs. `set_params(name="drop")` leaves one
        out, and `set_params(name__parameter=value)` tunes it.

    weights : array-like or None, default=None
        The weight of each entry of `estimators`, dropped ones included. None weights
        all alike.

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    verbose : int, default=False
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

    See Also
    --------
    VotingClassifier : The same method for classes.
    StackingRegressor : Learns how to combine the members.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from skensemble import DecisionTreeRegressor, VotingRegressor
    >>> members = [("mean", DummyRegressor()), ("tree", DecisionTreeRegressor())]
    >>> VotingRegressor(members, weights=[1, 3]).fit([[0], [1]], [0, 8]).predict([[1]])
    array([7.])
    """

    estimators: list[tuple[str, Any]] = positional()
    weights: ArrayLike | None = None
    n_jobs: int | None = None
    verbose: bool | int = False

    def predict(self, X: Any) -> np.ndarray:
        """Return the weighted mean of the members' predictions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted values.
        """
        return np.average(self._predictions(X), axis=1, weights=self._member_weights())

    def transform(self, X: Any) -> np.ndarray:
        """Return each member's predictions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.

        Returns
        -------
        predictions : ndarray of shape (n_samples, n_members)
            A column for each member that is not dropped.

        See Also
        --------
        get_feature_names_out : The names of the columns.
        """
        return self._predictions(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of X. They are only checked against those seen by `fit`.

        Returns
        -------
        names : ndarray of shape (n_features_out,)
            The names, as strings.
        """
        self._input_names(input_features)
        return np.array(self._column_names([None] * len(self.estimators_)), dtype=object)

    def _predictions(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = records_as_frame(self, X)
        return np.column_stack([member.predict(X) for member in self.estimators_])
