"""scikit-learn's fitted models as ours."""

from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skensemble._engine import Tree, TreeEnsemble
from skensemble._input.schema import Schema
from skensemble.ensemble._adaboost.base import BaseAdaBoost
from skensemble.ensemble._adaboost.model import WeightedTrees
from skensemble.ensemble._bagged.forest_base import BaseForest
from skensemble.ensemble._bagged.isolation import IsolationForest, IsolationTrees
from skensemble.ensemble._gradient.base import loss_of
from skensemble.ensemble._gradient.exact_base import BaseGradientBoosting
from skensemble.ensemble._gradient.histogram_base import BaseHistGradientBoosting
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._members import tree_parameters
from skensemble.interop._categories import stock_schema
from skensemble.interop._histogram import own_histogram
from skensemble.interop._nodes import engine_tree
from skensemble.interop._pairs import (
    CONVERTIBLE,
    OURS_OF,
    Refusal,
    counterpart,
    tree_members,
    unfitted_counterpart,
)
from skensemble.tree._classes import is_own_tree


def from_sklearn(model: Any) -> Any:
    """Return our estimator with the predictions of a fitted scikit-learn model.

    Each threshold moves to where rounding to float32 changes sides, so that every row reaches the
    leaf that it reaches in `model`. The result shares nothing with `model`.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest, isolation forest or gradient booster of scikit-learn, or its bagging
        or AdaBoost of trees.

    Returns
    -------
    converted : estimator
        An instance of our class of the same name.

    Raises
    ------
    ValueError
        If the model cannot be reproduced. The message gives the reason.
    TypeError
        If `model` is of another class, or of a subclass.

    See Also
    --------
    to_sklearn : Converts in the other direction.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from skensemble import from_sklearn
    >>> ours = from_sklearn(DecisionTreeRegressor().fit([[1], [9]], [10, 20]))
    >>> type(ours).__module__, ours.predict([[2]]).tolist()
    ('skensemble.tree._classes', [10.0])
    """
    cls = type(model)
    if cls not in OURS_OF:
        raise TypeError(
            f"from_sklearn takes scikit-learn's {CONVERTIBLE}, got {cls.__module__}.{cls.__name__}."
        )
    check_is_fitted(model)
    try:
        return _convert(model)
    except Refusal as reason:
        raise ValueError(f"This {cls.__name__} cannot be converted: {reason}.") from None


def _convert(stock: Any) -> Any:
    schema = stock_schema(stock)
    if is_own_tree(ours := _shell(stock, schema)):
        return _with_tree(ours, engine_tree(stock.tree_, schema.n_levels))
    if isinstance(ours, BaseHistGradientBoosting):
        ours.model_ = _boosted(ours, *own_histogram(stock, schema))
        return ours

    ours.estimators_ = members = _members(ours, stock)
    trees = tuple(member.model_.trees[0] for member in members)
    if isinstance(ours, BaseGradientBoosting):
        _finish_gradient_boosting(ours, stock, trees)
        return ours
    ours.estimator_ = unfitted_counterpart(stock.estimator_, OURS_OF)
    if isinstance(ours, BaseForest):
        ours.estimator_.set_params(**tree_parameters(type(ours.estimator_), ours))
    features = vars(ours).get("estimators_features_")
    model = TreeEnsemble(
        trees,
        n_features=schema.n_features,
        n_classes=members[0].model_.n_classes,
        features=features and tuple(features),
        seeds=(-1,) * len(trees),  # No draw of ours has this seed, so the bags stay unknown.
    )
    if isinstance(ours, IsolationForest):
        model = model.recast(IsolationTrees, bag_size=ours.max_samples_)
    elif isinstance(ours, BaseAdaBoost):
        model = model.recast(WeightedTrees, voting="hard")  # It reads its weights when it is used.
    ours.model_ = model
    return ours


def _shell(stock: Any, schema: Schema) -> Any:
    ours = counterpart(stock, OURS_OF)
    schema.publish(ours)
    return ours


def _with_tree(ours: Any, tree: Tree, member_of: str | None = None) -> Any:
    n_classes = tuple(np.ravel(ours.n_classes_).tolist()) if is_classifier(ours) else None
    shape = {"n_features": ours.n_features_in_, "n_classes": n_classes}
    ours.model_ = TreeEnsemble((tree,), **shape, member_of=member_of)
    return ours


def _members(ours: Any, stock: Any) -> list[Any]:
    shared, features = replace(ours.schema_, names=None), vars(ours).get("estimators_features_")
    is_boosted, members = isinstance(ours, BaseGradientBoosting), []
    for position, source in enumerate(tree_members(stock, OURS_OF)):
        if getattr(source, "_preprocessor", None) is not None:
            raise Refusal("each of its members encodes categories in its own way")
        n_classes = stock.n_classes_ if is_classifier(stock) and not is_boosted else 0
        if not np.array_equal(getattr(source, "n_classes_", 0), n_classes):
            raise Refusal("one of its members has other classes than the ensemble")
        schema = shared if features is None else shared.select(features[position])
        member, tree = _shell(source, schema), engine_tree(source.tree_, schema.n_levels)
        if isinstance(ours, IsolationForest):
            # A tree's score is relative to the weight at its root, which sample weights scale.
            tree = tree.replace(weight=tree.weight / tree.weight[0] * ours.max_samples_)
        if not isinstance(member.random_state, Integral):
            member.random_state = None
        members.append(_with_tree(member, tree, "boosting" if is_boosted else None))
    return members


def _boosted(ours: Any, trees: tuple[Tree, ...], start: np.ndarray | None) -> BoostedTrees:
    shape = {"n_features": ours.n_features_in_, "n_columns": ours.n_trees_per_iteration_}
    return BoostedTrees(trees, **shape, loss=loss_of(ours), start=start)


def _finish_gradient_boosting(ours: Any, stock: Any, trees: tuple[Tree, ...]) -> None:
    members = np.fromiter(ours.estimators_, object, len(trees))
    ours.estimators_, ours.validation_score_ = members.reshape(stock.estimators_.shape), np.zeros(0)
    ours.init_ = _convert(stock.init_) if type(stock.init_) in OURS_OF else deepcopy(stock.init_)
    start = None
    if stock.init is None or isinstance(stock.init, str):
        start = stock._raw_predict_init(np.zeros((1, stock.n_features_in_)))[0]
    ours.model_ = _boosted(ours, trees, start)
