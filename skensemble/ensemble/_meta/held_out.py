"""Fit the members of a stack, and collect their predictions for rows that they did not see."""

import warnings
from collections.abc import Callable, Iterable
from copy import deepcopy
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from skensemble._compat import check_method_params
from skensemble._estimator.base import read_rows
from skensemble._estimator.outputs import likeliest, split_outputs, squeeze_outputs
from skensemble._estimator.parallel import iter_parallel
from skensemble._input.frames import take
from skensemble._input.subsets import rows_of
from skensemble.ensemble._bagged.bagging import BaggingClassifier, BaggingRegressor
from skensemble.ensemble._bagged.forest_base import ForestClassifier, ForestRegressor
from skensemble.ensemble._bagged.out_of_bag import OutOfBag
from skensemble.ensemble._meta.labels import Classes
from skensemble.ensemble._meta.stack_features import (
    as_columns,
    member_columns,
    restrict_classes,
    widen,
)

Fold = tuple[np.ndarray, np.ndarray]  # the rows to fit on, and the rows to predict

_AVERAGING = (ForestClassifier, ForestRegressor, BaggingClassifier, BaggingRegressor)


class Member(NamedTuple):
    """An unfitted member, and how the stack uses it."""

    estimator: Any
    method: str
    fit_params: dict[str, Any]
    out_of_bag: bool


class Data(NamedTuple):
    """What all fits share. A classifier's y holds codes."""

    X: Any
    y: np.ndarray
    classes: Classes | None
    groups: Any


class Piece(NamedTuple):
    """One fit's predictions for rows that it did not see."""

    rows: np.ndarray
    columns: np.ndarray
    lacks_class: bool = False


def has_out_of_bag(estimator: Any, method: str) -> bool:
    """Whether a fitted `estimator` can give the output of `method` out of bag.

    What is out of bag is the members' average. A subclass that predicts in its own way, as a
    quantile forest does, would serve the final estimator something else than it learnt from.
    """
    own = type(estimator)
    averages = any(
        getattr(own, "predict_proba", None) is getattr(base, "predict_proba", None)
        and getattr(own, method) is getattr(base, method, None)
        for base in _AVERAGING
        if issubclass(own, base)
    )
    return averages and bool(estimator.bootstrap) and method != "decision_function"


def make_folds(cv: Any, data: Data, split_params: dict[str, Any]) -> list[Fold]:
    """The folds for all members. `cv` is anything that `check_cv` takes."""
    splitter = check_cv(cv, data.y, classifier=data.classes is not None)
    if split_params.get("groups") is not None and (cv is None or isinstance(cv, Integral)):
        by_group = StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold
        splitter = by_group(splitter.n_splits)
    everything = np.arange(len(data.y))
    folds = []
    # The copy leaves the user's random generator as it was, so that a refit has the same folds.
    for train, test in deepcopy(splitter).split(data.X, data.y, **split_params):
        if len(test) == 0:
            continue
        train, test = everything[np.asarray(train)], everything[np.asarray(test)]
        if np.isin(test, train).any():
            raise ValueError(
                "cv has a fold that tests on its own training rows, from which the final "
                "estimator would learn to trust members that overfit."
            )
        folds.append((train, test))
    if not folds:
        raise ValueError("cv holds out no row, so the final estimator has nothing to learn from.")
    return folds


def count_fits(members: list[Member], get_folds: Callable[[], list[Fold]]) -> int:
    return sum(1 if member.out_of_bag else 1 + len(get_folds()) for member in members)


def fit_and_hold_out(
    members: list[Member],
    data: Data,
    get_folds: Callable[[], list[Fold]],
    n_jobs: int | None,
    on_fit: Callable[[], object],
) -> tuple[list[Any], np.ndarray, list[np.ndarray]]:
    """Return the members fitted on all rows, the rows that all held out, and their columns there.

    Every fit is a task of one joblib call. A second call is needed only for members whose
    out-of-bag predictions turn out to be biased.
    """
    pieces: list[list[Piece]] = [[] for _ in members]

    def on_folds(positions: Iterable[int]) -> list[tuple[int, Fold | None]]:
        return [(at, fold) for at in positions for fold in get_folds()]

    def run(tasks: list[tuple[int, Fold | None]], on_result: Any) -> list[Any]:
        jobs = [(members[at], fold) for at, fold in tasks]
        fitted, results = [], iter_parallel(_fit, jobs, shared=(data,), n_jobs=n_jobs)
        for (at, _), (model, piece) in zip(tasks, results, strict=True):
            fitted += [] if model is None else [model]
            pieces[at] += [] if piece is None else [piece]
            on_result()
        return fitted

    positions = range(len(members))
    folded = on_folds(at for at in positions if not members[at].out_of_bag)
    fitted = run([*((at, None) for at in positions), *folded], on_fit)
    if biased := [at for at in positions if not pieces[at]]:
        run(on_folds(biased), lambda: None)

    if any(piece.lacks_class for own in pieces for piece in own):
        warnings.warn(
            "Number of classes in training fold is below the number in y. Members fitted on that "
            "fold never predict the absent classes; stratified folds avoid this.",
            RuntimeWarning,
            stacklevel=2,
        )
    merged = [_merge(own, member, len(data.y)) for own, member in zip(pieces, members, strict=True)]
    rows = np.flatnonzero(np.all([is_held_out for is_held_out, _ in merged], axis=0))
    if not rows.size:
        raise ValueError(
            f"With n_samples={len(data.y)}, no row is out of bag for every member. Use folds, or "
            "give the members more trees."
        )
    return fitted, rows, [columns[rows] for _, columns in merged]


def _fit(data: Data, job: tuple[Member, Fold | None]) -> tuple[Any, Piece | None]:
    member, fold = job
    if fold is not None:
        return None, _fold_piece(member, data, *fold)
    model = clone(member.estimator)
    params = member.fit_params
    if member.out_of_bag and data.groups is not None and has_fit_parameter(model, "groups"):
        params = {**params, "groups": data.groups}
    model.fit(data.X, data.y, **params)
    return model, _out_of_bag_piece(model, member, data) if member.out_of_bag else None


def _fold_piece(member: Member, data: Data, train: np.ndarray, test: np.ndarray) -> Piece:
    X, y, classes, _ = data
    # The columns of a precomputed kernel stand for training rows.
    columns = train if get_tags(member.estimator).input_tags.pairwise else None
    model, target, present = restrict_classes(clone(member.estimator), y[train], classes)
    params = check_method_params(X, member.fit_params, train)
    with rows_of(X):
        model.fit(take(X, train, columns), target, **params)
    X_test = take(X, test, columns)
    if present is None:
        return Piece(test, member_columns(model, member.method, X_test, classes))
    output = widen(model, getattr(model, member.method)(X_test), member.method, present, classes)
    return Piece(test, as_columns(output, model, member.method, classes), lacks_class=True)


def _out_of_bag_piece(model: Any, member: Member, data: Data) -> Piece | None:
    """None if the bags part groups, or if the rows that are in every bag are no fair sample."""
    out_of_bag, method = OutOfBag(model), member.method
    if data.groups is not None and out_of_bag.bags.groups is None:
        return None
    if out_of_bag.bias(out_of_bag.read_target(data.y)) is not None:
        return None
    average = out_of_bag.average(read_rows(model, data.X))
    is_classifying = is_classifier(model)
    output: Any = (
        split_outputs(average, model.classes_) if is_classifying else squeeze_outputs(average)
    )
    rows = np.flatnonzero(~np.isnan(average).any(axis=1))
    if method == "predict" and is_classifying:
        output = likeliest(output, model.classes_)
    return Piece(rows, as_columns(output, model, method, data.classes)[rows])


def _merge(pieces: list[Piece], member: Member, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The mask of the rows that were held out, and the mean of each row's predictions."""
    total, count = np.zeros((n_rows, pieces[0].columns.shape[1])), np.zeros(n_rows)
    are_labels = member.method == "predict" and is_classifier(member.estimator)
    for rows, columns, _ in pieces:
        if are_labels:  # Labels cannot be averaged, so a row keeps its last prediction.
            total[rows] = count[rows] = 0
        total[rows] += columns
        count[rows] += 1
    return count > 0, total / np.maximum(count, 1)[:, np.newaxis]
