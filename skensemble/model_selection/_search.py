"""The public searches. They are scikit-learn's, but for the way in which candidates are scored."""

import time
from inspect import signature
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid, ParameterSampler, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from skensemble._compat import (
    StrOptions,
    check_method_params,
    fit_context,
    has_callbacks,
    num_samples,
    private_name,
    routing_enabled,
)
from skensemble._input.frames import plain_frame
from skensemble.model_selection._evaluate import evaluate
from skensemble.model_selection._fold import Problem
from skensemble.model_selection._plan import Params, configured, last_step


def _constraints(stock: Any) -> dict[str, Any]:
    constraints = stock._parameter_constraints
    own = {"cv": [*constraints["cv"], StrOptions({"oob"})]}
    return {name: (constraints | own)[name] for name in signature(stock).parameters}


class _SharingSearch:
    """The `fit` of both searches."""

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self: Any, X: Any, y: Any = None, **params: Any) -> Any:
        """Score every candidate in every fold, and fit the best one on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, in any form that the estimator takes.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The labels or values to learn.
        **params : dict
            Arguments for the estimator's `fit`, the scorer and the splitter, such as
            `sample_weight` and `groups`. Those with an entry for each row are split as X is.

        Returns
        -------
        self : object
            The fitted search.
        """
        # Callbacks follow each fit, and a subclass may choose its candidates as the search goes.
        if has_callbacks(self) or not type(self)._run_search.__module__.startswith("sklearn."):
            return super().fit(X, y, **params)  # type: ignore[misc]
        scorer, metric = self._get_scorers()
        X, y = indexable(plain_frame(X), y)
        routed = self._get_routed_params_for_fit(check_method_params(X, params))
        candidates = self._candidates()
        splits, fit_params = _splits(self, X, y, routed.splitter.split, routed.estimator.fit)
        problem = _problem(self, candidates, X, y, fit_params, scorer, routed.scorer.score)
        records = evaluate(self, problem, splits)

        validation = "model_selection._validation"
        private_name(validation, "_warn_or_raise_about_fit_failures")(records, self.error_score)
        private_name(validation, "_insert_error_scores")(records, self.error_score)
        results = self._format_results(candidates, len(splits), records)
        self.multimetric_ = isinstance(scores := records[0]["test_scores"], dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(scores)
            metric = self.refit
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = candidates[self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if self.refit:
            self._refit(*((X,) if y is None else (X, y)), **fit_params)
        self.scorer_ = getattr(scorer, "_scorers", scorer)
        self.cv_results_, self.n_splits_ = results, len(splits)
        return self

    def _refit(self: Any, /, *data: Any, **params: Any) -> None:
        self.best_estimator_ = best = configured(self.estimator, self.best_params_)
        started = time.perf_counter()
        best.fit(*data, **params)
        self.refit_time_ = time.perf_counter() - started
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


def _splits(
    search: Any, X: Any, y: Any, params: Params, fit_params: Params
) -> tuple[list[tuple[Any, Any]], Params]:
    """Return the training and test rows of each fold, and the parameters of `fit`.

    Out of bag there are no test rows, and it is the bags that must keep groups together.
    """
    if isinstance(search.cv, str) and search.cv == "oob":
        if (groups := params.get("groups")) is not None:
            fit_params = {**fit_params, f"{last_step(search.estimator)[0]}groups": groups}
        return [(np.arange(num_samples(X)), None)], fit_params
    cv = check_cv(search.cv, y, classifier=is_classifier(search.estimator))
    n_splits, splits = cv.get_n_splits(X, y, **params), list(cv.split(X, y, **params))
    if len(splits) != n_splits:
        raise ValueError(
            "cv.split and cv.get_n_splits return inconsistent results. "
            f"Expected {n_splits} splits, got {len(splits)}."
        )
    return splits, fit_params


def _problem(search: Any, candidates: list[Params], *data: Any) -> Problem:
    """`data` is X, y, the parameters of `fit`, the scorer and its parameters."""
    data += search.scoring, search.error_score, search.return_train_score
    return Problem(clone(search.estimator), candidates, *data)


class GridSearchCV(_SharingSearch, model_selection.GridSearchCV):
    """Try every combination of some parameters, with far fewer fits than candidates.

    Candidates that differ only in the number or the size of their trees are read off one fit in
    each fold. With a fixed `random_state` in the estimator, the results are those of
    scikit-learn's search. With None, the candidates of a fold share one seed.

    Parameters
    ----------
    estimator : estimator
        The estimator or pipeline to tune.
    param_grid : dict or list of dict
        The values to try for each parameter. Each dict of a list is a grid of its own.
    scoring : str, callable, list, tuple or dict, default=None
        One metric or several. None stands for the estimator's `score`.
    n_jobs : int, default=None
        The number of workers.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. With several metrics, the name of the one
        that decides. A callable gets `cv_results_` and returns the index of its choice.
    cv : int, splitter, iterable of splits or "oob", default=None
        The folds; None stands for five. "oob" fits a forest or bagging on all rows, and scores
        each row by the members that did not draw it.
    verbose : int, default=0
        1 shows a bar with the time left and the best score so far, and 2 also prints each score.
    pre_dispatch : int or str, default="2*n_jobs"
        How many tasks are handed to the workers ahead of time.
    error_score : float or "raise", default=np.nan
        The score of a candidate whose fit fails.
    return_train_score : bool, default=False
        Whether to score the training rows too.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        The parameters, scores, ranks and times of the candidates. The time of a shared fit is
        divided equally among those that are read off it.
    best_estimator_ : estimator
        The best candidate, fitted on all rows. It needs `refit`.
    best_score_ : float
        Its mean score over the folds, unless `refit` is a callable.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its position in `cv_results_`.
    scorer_ : callable or dict
        The scorer, or one for each metric.
    n_splits_ : int
        The number of folds.
    refit_time_ : float
        The seconds that fitting `best_estimator_` took.
    multimetric_ : bool
        Whether there are several metrics.
    classes_ : ndarray of shape (n_classes,)
        The labels of `best_estimator_`, if it is a classifier.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X has any.

    See Also
    --------
    RandomizedSearchCV : Try a sample of the combinations.
    validation_curve : Score each value of one parameter.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import GridSearchCV, RandomForestClassifier
    >>> grid = {"n_estimators": [10, 20, 40], "max_depth": [1, 3, None]}
    >>> search = GridSearchCV(RandomForestClassifier(random_state=0), grid)
    >>> print(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.9)
    True
    """

    _parameter_constraints = _constraints(model_selection.GridSearchCV)

    def _candidates(self) -> list[Params]:
        return list(ParameterGrid(self.param_grid))


class RandomizedSearchCV(_SharingSearch, model_selection.RandomizedSearchCV):
    """Try random draws of some parameters, with fewer fits than candidates.

    Candidates that differ only in the number or the size of their trees are read off one fit in
    each fold. With a fixed `random_state` in the estimator, the results are those of
    scikit-learn's search. With None, the candidates of a fold share one seed.

    Parameters
    ----------
    estimator : estimator
        The estimator or pipeline to tune.
    param_distributions : dict or list of dict
        For each parameter, a list of values or a distribution with an `rvs` method. From a list
        of dicts, each candidate draws one first.
    n_iter : int, default=10
        The number of candidates.
    scoring : str, callable, list, tuple or dict, default=None
        One metric or several. None stands for the estimator's `score`.
    n_jobs : int, default=None
        The number of workers.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. With several metrics, the name of the one
        that decides. A callable gets `cv_results_` and returns the index of its choice.
    cv : int, splitter, iterable of splits or "oob", default=None
        The folds; None stands for five. "oob" fits a forest or bagging on all rows, and scores
        each row by the members that did not draw it.
    verbose : int, default=0
        1 shows a bar with the time left and the best score so far, and 2 also prints each score.
    pre_dispatch : int or str, default="2*n_jobs"
        How many tasks are handed to the workers ahead of time.
    random_state : int, RandomState instance or None, default=None
        The seed for drawing the candidates.
    error_score : float or "raise", default=np.nan
        The score of a candidate whose fit fails.
    return_train_score : bool, default=False
        Whether to score the training rows too.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        The parameters, scores, ranks and times of the candidates. The time of a shared fit is
        divided equally among those that are read off it.
    best_estimator_ : estimator
        The best candidate, fitted on all rows. It needs `refit`.
    best_score_ : float
        Its mean score over the folds, unless `refit` is a callable.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its position in `cv_results_`.
    scorer_ : callable or dict
        The scorer, or one for each metric.
    n_splits_ : int
        The number of folds.
    refit_time_ : float
        The seconds that fitting `best_estimator_` took.
    multimetric_ : bool
        Whether there are several metrics.
    classes_ : ndarray of shape (n_classes,)
        The labels of `best_estimator_`, if it is a classifier.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X has any.

    See Also
    --------
    GridSearchCV : Try every combination, which often takes no more fits.

    References
    ----------
    .. [1] J. Bergstra and Y. Bengio, "Random search for hyper-parameter optimization", Journal of
       Machine Learning Research 13, 2012.

    Examples
    --------
    >>> from scipy.stats import randint
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import RandomForestClassifier, RandomizedSearchCV
    >>> draws = {"n_estimators": randint(10, 40), "max_depth": randint(1, 10)}
    >>> search = RandomizedSearchCV(RandomForestClassifier(random_state=0), draws, random_state=0)
    >>> print(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.9)
    True
    """

    _parameter_constraints = _constraints(model_selection.RandomizedSearchCV)

    def _candidates(self) -> list[Params]:
        draws, seed = self.param_distributions, self.random_state
        return list(ParameterSampler(draws, self.n_iter, random_state=seed))


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: Any,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: Any = np.nan,
    params: Params | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Score each value of one parameter on the training and the test rows of each fold.

    A curve over the number or the size of the trees takes one fit in each fold.

    Parameters
    ----------
    estimator : estimator
        The estimator or pipeline.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows, in any form that the estimator takes.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), or None
        The labels or values to learn.
    param_name : str
        The parameter to vary.
    param_range : array-like of shape (n_values,)
        Its values.
    groups : array-like of shape (n_samples,), default=None
        The group of each row, for the splitter. With metadata routing, pass it in `params`.
    cv : int, splitter, iterable of splits or "oob", default=None
        The folds, as for `GridSearchCV`.
    scoring : str or callable, default=None
        One metric. None stands for the estimator's `score`.
    n_jobs : int, default=None
        The number of workers.
    pre_dispatch : int or str, default="all"
        How many tasks are handed to the workers ahead of time.
    verbose : int, default=0
        1 shows a progress bar, and 2 also prints each score.
    error_score : float or "raise", default=np.nan
        The score of a value whose fit fails.
    params : dict, default=None
        Arguments for the estimator's `fit`, and with metadata routing for the scorer and splitter.

    Returns
    -------
    train_scores : ndarray of shape (n_values, n_folds)
        The scores on the training rows.
    test_scores : ndarray of shape (n_values, n_folds)
        The scores on the test rows.

    See Also
    --------
    GridSearchCV : Vary several parameters, and fit the best candidate.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import DecisionTreeClassifier, validation_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(random_state=0)
    >>> train, test = validation_curve(tree, X, y, param_name="max_depth", param_range=[1, 9])
    >>> train.mean(axis=1).round(2)
    array([0.67, 1.  ])
    """
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must name one metric or be a callable. Got {scoring!r}.")
    search: Any = GridSearchCV(estimator, {}, scoring=scoring, cv=cv, return_train_score=True)
    search.set_params(n_jobs=n_jobs, pre_dispatch=pre_dispatch, verbose=verbose)
    search.set_params(error_score=error_score)._validate_params()
    X, y, groups = indexable(plain_frame(X), y, groups)
    to_fit, to_split, to_score = params or {}, {"groups": groups}, {}
    if routing_enabled():
        if groups is not None:
            raise ValueError("With metadata routing, pass `groups` in `params`.")
        routed = process_routing(search, "fit", **to_fit)
        to_fit, to_split = routed.estimator.fit, routed.splitter.split
        to_score = routed.scorer.score
    candidates = [{param_name: value} for value in param_range]
    splits, to_fit = _splits(search, X, y, to_split, to_fit)
    problem = _problem(search, candidates, X, y, to_fit, search._get_scorers()[0], to_score)
    records = evaluate(search, problem, splits)
    train, test = (
        np.reshape([record[name] for record in records], (len(candidates), -1))
        for name in ("train_scores", "test_scores")
    )
    return train, test
