"""Our fitted models as scikit-learn's."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skensemble._compat import private_name
from skensemble._engine import Tree, TreeEnsemble
from skensemble._input.schema import Schema
from skensemble._losses import PerOutput
from skensemble.ensemble._adaboost.base import BaseAdaBoost
from skensemble.ensemble._bagged.forest_base import BaseForest
from skensemble.ensemble._bagged.isolation import IsolationForest
from skensemble.ensemble._gradient.exact_base import BaseGradientBoosting
from skensemble.ensemble._gradient.histogram_base import BaseHistGradientBoosting
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.interop._categories import (
    attach_encoder,
    check_kinds,
    needs_encoder,
    stock_level_counts,
    warn_of_misreading,
    with_sorted_levels,
)
from skensemble.interop._histogram import fill_stock_histogram
from skensemble.interop._pairs import (
    CONVERTIBLE,
    STOCK_OF,
    Refusal,
    counterpart,
    tree_members,
    unfitted_counterpart,
)
from skensemble.tree._classes import is_own_tree
from skensemble.tree._interop import (
    class_counts,
    column_title,
    float32_obstacle,
    split_columns,
    stock_has_categories,
    stock_tree,
)

_Encoding = tuple[Schema, np.ndarray]  # with the number of codes of each column in the stock model

_MOST_LEVELS = 256
_OURS_ALONE = {
    "LinearTreeRegressor": "its leaves are linear models, and scikit-learn's are constants",
    "MultiwayTreeClassifier": "its splits are multiway, and scikit-learn's are binary",
    "QuantileForestRegressor": "it predicts quantiles, and scikit-learn's forests predict means",
}


def to_sklearn(model: Any) -> Any:
    """Return scikit-learn's own estimator with the predictions of a fitted model.

    The result shares nothing with `model`, and does not need this package. Except in histogram
    boosting, scikit-learn rounds features to float32, so a float64 value that is within that
    rounding of a threshold can take the other branch there.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest, isolation forest or gradient booster, or bagging or AdaBoost of
        trees.

    Returns
    -------
    stock : estimator
        An instance of the scikit-learn class of the same name.

    Raises
    ------
    ValueError
        If scikit-learn cannot represent the model. The message gives the reason.
    TypeError
        If `model` is of another class, or of a subclass.

    See Also
    --------
    from_sklearn : Converts in the other direction.

    Examples
    --------
    >>> from skensemble import DecisionTreeRegressor, to_sklearn
    >>> stock = to_sklearn(DecisionTreeRegressor().fit([[1], [9]], [10, 20]))
    >>> type(stock).__module__, stock.predict([[2]]).tolist()
    ('sklearn.tree._classes', [10.0])
    """
    cls = type(model)
    try:
        if cls.__name__ in _OURS_ALONE:
            raise Refusal(_OURS_ALONE[cls.__name__])
        if cls not in STOCK_OF:
            raise TypeError(
                f"to_sklearn takes skensemble's {CONVERTIBLE}, got {cls.__module__}.{cls.__name__}."
            )
        check_is_fitted(model)
        stock = _convert(model)
    except Refusal as reason:
        raise ValueError(f"scikit-learn cannot represent this {cls.__name__}: {reason}.") from None
    if getattr(stock, "is_categorical_", None) is not None:
        warn_of_misreading()
    return stock


def _convert(model: Any) -> Any:
    if isinstance(boosted := model.model_, BoostedTrees):
        if boosted.has_offset:
            raise Refusal("it needs an offset, which scikit-learn's does not take")
        if isinstance(boosted.loss, PerOutput):
            raise Refusal("it has several outputs or quantiles, and scikit-learn's has one")
    stock = counterpart(model, STOCK_OF)
    if isinstance(model, BaseHistGradientBoosting):
        check_kinds(model.schema_)
        fill_stock_histogram(stock, model)
        return stock

    members = [model] if is_own_tree(model) else tree_members(model, STOCK_OF)
    if not isinstance(model.model_, TreeEnsemble):
        raise Refusal("each of its members was fitted on its own, and reads the table in its way")
    schema, trees = model.schema_, model.model_.plain_trees()
    check_kinds(schema)
    for tree in trees:
        if reason := float32_obstacle(tree, schema):
            raise Refusal(reason)
    encoded = _set_encoding(stock, model, trees)

    if is_own_tree(model):
        _set_nodes(stock, model, trees[0], encoded)
        _check_gaps(stock, stock, trees, schema)
        return stock
    stock.estimators_ = [_stock_member(member, model, encoded) for member in members]
    _check_gaps(stock, stock.estimators_[0], trees, schema)
    if isinstance(model, BaseGradientBoosting):
        _finish_gradient_boosting(stock, model)
    elif type(model.estimator_) in STOCK_OF:
        stock.estimator_ = unfitted_counterpart(model.estimator_, STOCK_OF)
    if isinstance(model, IsolationForest):
        _finish_isolation(stock, trees)
    if not isinstance(model, BaseAdaBoost):
        # Tools, and scikit-learn's bagging, take this parameter for the number of members.
        stock.n_estimators = len(stock.estimators_)
    elif getattr(model, "aggregation", None) == "mean":
        raise Refusal("it averages its members, and scikit-learn's takes their median")
    return stock


def _set_encoding(stock: Any, model: Any, trees: list[Tree]) -> _Encoding | None:
    """Set how the stock model reads categories. Return None if it encodes none."""
    schema = model.schema_
    takes_categories = stock_has_categories() and hasattr(stock, "categorical_features")
    if takes_categories:
        _set_plain(stock)
    if not needs_encoder(schema, trees):
        return None
    if not takes_categories:
        title = column_title(schema, int(np.flatnonzero(schema.n_levels)[0]))
        is_later = is_own_tree(model) or isinstance(model, BaseForest)
        raise Refusal(
            f"{title} is categorical, and scikit-learn's has no category splits"
            + (" before version 1.10" if is_later else "")
        )
    attach_encoder(stock, schema, trees, _MOST_LEVELS)
    n_levels = stock_level_counts(schema, trees)
    stock._categorical_counts = np.where(n_levels > 0, n_levels, -1)
    return schema, n_levels


def _set_plain(stock: Any) -> None:
    stock.categorical_features = stock.is_categorical_ = None
    stock._preprocessor = stock._categorical_encoder = stock._categorical_counts = None


def _stock_member(member: Any, ensemble: Any, encoded: _Encoding | None) -> Any:
    stock, tree = counterpart(member, STOCK_OF), member.model_.trees[0]
    # The stock ensembles hand their members arrays, with the categories already encoded.
    vars(stock).pop("feature_names_in_", None)
    if stock_has_categories():
        _set_plain(stock)
    if encoded is not None:
        stock.categorical_features = stock.is_categorical_ = encoded[1] > 0
    if getattr(ensemble, "voting", None) == "hard":
        tree = tree.replace(value=ensemble.model_.node_values(tree))
    _set_nodes(stock, member, tree, encoded)
    return stock


def _set_nodes(stock: Any, estimator: Any, tree: Tree, encoded: _Encoding | None) -> None:
    n_levels = np.zeros(estimator.n_features_in_, np.intp)
    if encoded is not None:
        tree, n_levels = with_sorted_levels(tree, encoded[0]), encoded[1]
    stock.tree_ = stock_tree(tree, n_levels, class_counts(estimator.model_))


def _check_gaps(stock: Any, stock_member: Any, trees: list[Tree], schema: Schema) -> None:
    """Refuse a model that has learnt from missing values, if the stock one would reject them."""
    takes_gaps = stock.__sklearn_tags__().input_tags.allow_nan
    if not schema.has_missing.any() or (takes_gaps and stock_member._support_missing_values(None)):
        return
    for tree in trees:
        columns = split_columns(tree)
        has_gaps = schema.has_missing[columns]
        if len(gappy := columns[has_gaps]):
            raise Refusal(
                f"{column_title(schema, int(gappy[0]))} had missing values at fit, which "
                "scikit-learn's does not take"
            )


def _finish_gradient_boosting(stock: Any, model: Any) -> None:
    members = np.fromiter(stock.estimators_, object, len(stock.estimators_))
    stock.estimators_ = members.reshape(model.estimators_.shape)
    stock.init_ = _convert(model.init_) if type(model.init_) in STOCK_OF else deepcopy(model.init_)
    stock._loss = stock._get_loss(sample_weight=None)
    del stock.validation_score_
    stock._rng = check_random_state(stock.random_state)


def _finish_isolation(stock: Any, trees: list[Tree]) -> None:
    if not np.allclose([tree.weight[0] for tree in trees], stock.max_samples_):
        raise Refusal("its trees were grown on different numbers of rows")
    stock._max_samples, stock._max_features = (
        stock.max_samples_,
        stock.estimators_[0].n_features_in_,
    )
    if any(member.n_features_in_ != stock._max_features for member in stock.estimators_):
        raise Refusal("its trees were grown on different numbers of columns")
    nodes = [member.tree_ for member in stock.estimators_]
    average_path_length = private_name("ensemble._iforest", "_average_path_length")
    stock._average_path_length_per_tree = [average_path_length(t.n_node_samples) for t in nodes]
    stock._decision_path_lengths = [t.compute_node_depths() for t in nodes]
