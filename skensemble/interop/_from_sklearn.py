"""scikit-learn's fitted models as ours."""

from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skensemble._common.schema import Schema
from skensemble.ensemble._exact_base import BaseGradientBoosting
from skensemble.ensemble._forest_base import BaseForest
from skensemble.ensemble._hist_base import BaseHistGradientBoosting
from skensemble.ensemble._isolation import IsolationForest
from skensemble.interop._categories import stock_schema
from skensemble.interop._histogram import fill_own_histogram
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
    model = _shell(stock, schema)
    if is_own_tree(model):
        model._tree = engine_tree(stock.tree_, schema.n_levels)
        return model
    if isinstance(model, BaseHistGradientBoosting):
        fill_own_histogram(model, stock)
        return model

    model.estimators_ = _members(model, stock)
    if isinstance(model, BaseGradientBoosting):
        _finish_gradient_boosting(model, stock)
    elif isinstance(model, BaseForest):
        model.estimator_ = model._template()
    else:
        model.estimator_ = unfitted_counterpart(stock.estimator_, OURS_OF)
    if "estimators_features_" in vars(model):
        # No draw of ours has this seed, so the members' rows stay unknown after a warm start.
        model._seeds = [-1] * len(model.estimators_)
    if isinstance(model, IsolationForest):
        _finish_isolation(model)
    return model


def _shell(stock: Any, schema: Schema) -> Any:
    model = counterpart(stock, OURS_OF)
    model._cache = {}
    schema.publish(model)
    return model


def _members(model: Any, stock: Any) -> list[Any]:
    shared = replace(model._schema, names=None)
    features = vars(model).get("estimators_features_")
    members = []
    for position, source in enumerate(tree_members(stock, OURS_OF)):
        if getattr(source, "_preprocessor", None) is not None:
            raise Refusal("each of its members encodes categories in its own way")
        n_classes = getattr(source, "n_classes_", 0)
        is_classifying = is_classifier(stock) and not isinstance(model, BaseGradientBoosting)
        if not np.array_equal(n_classes, stock.n_classes_ if is_classifying else 0):
            raise Refusal("one of its members has other classes than the ensemble")
        schema = shared if features is None else shared.select(features[position])
        member = _shell(source, schema)
        member._tree = engine_tree(source.tree_, schema.n_levels)
        if not isinstance(member.random_state, Integral):
            member.random_state = None
        members.append(member)
    return members


def _finish_gradient_boosting(model: Any, stock: Any) -> None:
    members = np.fromiter(model.estimators_, object, len(model.estimators_))
    for member in members:
        member._is_boosted = True
    model.estimators_ = members.reshape(stock.estimators_.shape)
    model.init_ = _convert(stock.init_) if type(stock.init_) in OURS_OF else deepcopy(stock.init_)
    model._loss, model._baseline = model._make_loss(), None
    if stock.init is None or isinstance(stock.init, str):
        model._baseline = stock._raw_predict_init(np.zeros((1, stock.n_features_in_)))[0]


def _finish_isolation(model: Any) -> None:
    # A tree's score is relative to the weight at its root, which sample weights have scaled.
    for member in model.estimators_:
        weight = member._tree.weight
        member._tree = member._tree.replace(weight=weight / weight[0] * model.max_samples_)
