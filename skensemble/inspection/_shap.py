"""SHAP values of a model: read it as a constant plus a sum of trees, and explain those."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from skensemble._engine import Matrix
from skensemble._engine.segments import Array
from skensemble.ensemble._bagging_base import BaseBagging
from skensemble.ensemble._boosting import BaseBoosting
from skensemble.ensemble._forest_base import SupervisedForest
from skensemble.ensemble._isolation import IsolationForest, expected_depth
from skensemble.ensemble._quantile import QuantileForestRegressor
from skensemble.inspection._lanes import Tracer
from skensemble.inspection._models import check_own_trees, unsupported
from skensemble.inspection._tree_shap import tree_shap
from skensemble.tree._classes import BaseDecisionTree
from skensemble.tree._multiway import MultiwayTreeClassifier


class _Sum(NamedTuple):
    """A model's output on `matrix`: `start` plus the values of the leaves that a row reaches."""

    matrix: Matrix
    trees: Tracer
    values: Array  # (all nodes, values)
    first_output: Array  # for each tree, the output that its first value adds to
    start: Array  # (outputs,) or (rows, outputs)


def shap_values(model: Any, X: Any) -> Bunch:
    """Split each prediction into a base value and a contribution of each column.

    These are the exact Shapley values of path-dependent TreeSHAP (Lundberg et al., 2020): a column
    that is left out sends a row down both branches, in the proportions of the training weight.

    What is split is `predict_proba` for the classifiers among trees, forests and bagging, and
    `predict` for their regressors. For gradient boosting it is the score before the link function,
    such as the log odds, and for an isolation forest the mean path length.

    Parameters
    ----------
    model : estimator
        A fitted decision tree, forest, ensemble of bagged trees or gradient booster.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows to explain.

    Returns
    -------
    Bunch
        `values` has shape (n_samples, n_features), and `base_values` (n_samples,). Both have a
        further axis if there are several classes or outputs; the classes of several outputs lie
        side by side on it. `base_values + values.sum(axis=1)` is the model's output.
        `feature_names` lists the columns.

    Examples
    --------
    >>> from skensemble.inspection import shap_values
    >>> from skensemble.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 10, 12])
    >>> result = shap_values(tree, [[1, 0]])
    >>> result.base_values.round(6).tolist(), result.values.round(6).tolist()
    ([6.0], [[5.0, -1.0]])
    """
    matrix, trees, values, first_output, start = _as_sum(model, X)
    values, expected = tree_shap(trees, values, first_output, start.shape[-1], matrix)
    base_values = np.broadcast_to(start + expected, (len(values), len(expected))).copy()
    if isinstance(model, IsolationForest) and model._schema.unpooled_columns:
        # What unseen levels take off the path is in no tree, so their columns share it.
        columns, is_unseen, factor = model._unseen_cells(matrix)
        change = (base_values + values.sum(axis=1))[:, 0] * (factor - 1)
        values[:, columns, 0] += is_unseen * (change / np.fmax(is_unseen.sum(axis=1), 1))[:, None]
    if len(expected) == 1:
        values, base_values = values[..., 0], base_values[:, 0]
    names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(matrix.shape[1])])
    return _Explanation(values=values, base_values=base_values, feature_names=list(names))


class _Explanation(Bunch):
    """In a plain Bunch, the attribute `values` would be the method of `dict`."""

    @property
    def values(self) -> Array:
        return self["values"]


def _as_sum(model: Any, X: Any) -> _Sum:
    if isinstance(model, BaseBoosting):
        return _boosted_sum(model, X)
    if isinstance(model, BaseDecisionTree | MultiwayTreeClassifier):
        check_is_fitted(model)
        matrix, trees, features = model._schema.read(model, X), [model._tree], None
        values = model._tree.value
    elif isinstance(model, QuantileForestRegressor):
        raise TypeError("model cannot be a quantile forest: a quantile is not a sum over trees.")
    elif isinstance(model, SupervisedForest | BaseBagging | IsolationForest):
        check_own_trees(model, "model")
        matrix, trees, features = model._read(X), model._member_trees(), model._features()
        values = np.concatenate([model._node_values(tree) for tree in trees])
        if isinstance(model, IsolationForest):  # Its trees give depths relative to this one.
            values = values * expected_depth(model.max_samples_)
    else:
        raise unsupported(model, "model", "a decision tree, forest or gradient booster")
    # A target's offset would cost digits. Class fractions stay, since their zeros save work.
    start = np.zeros(values.shape[1]) if is_classifier(model) else values[0]
    values = (values - start) / len(trees)
    return _Sum(matrix, Tracer(trees, features), values, np.zeros(len(trees), np.intp), start)


def _boosted_sum(model: Any, X: Any) -> _Sum:
    matrix, trees = model._read(X), model._tree_list()
    if model._baseline is None and not isinstance(model.init_, DummyClassifier | DummyRegressor):
        raise ValueError(
            f"SHAP values cannot be computed with init={model.init!r}, whose share of each "
            "prediction is not in the trees."
        )
    values = np.concatenate([tree.value for tree in trees]) * model._shrinkage
    outputs = np.arange(len(trees)) % model.n_trees_per_iteration_
    return _Sum(matrix, Tracer(trees, None), values, outputs, model._start_scores(X))
