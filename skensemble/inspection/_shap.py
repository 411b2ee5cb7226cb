"""SHAP values of a model: read it as a constant plus a sum of trees, and explain those."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import Bunch

from skensemble._engine import TreeEnsemble
from skensemble._engine.core.segments import Array
from skensemble._engine.core.task import dense
from skensemble._estimator.base import read_rows
from skensemble._input.schema import Schema
from skensemble._input.unseen import UNSEEN
from skensemble.ensemble._bagged.isolation import IsolationTrees, expected_depth
from skensemble.ensemble._bagged.quantile import QuantileTrees
from skensemble.ensemble._gradient.base import BaseBoosting
from skensemble.ensemble._gradient.exact_base import init_scores
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.inspection._lanes import Tracer
from skensemble.inspection._models import bagged_trees, is_bagged, unsupported
from skensemble.inspection._tree_shap import tree_shap
from skensemble.tree._classes import BaseDecisionTree
from skensemble.tree._multiway import MultiwayTreeClassifier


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
        `feature_names` lists the columns, and `data` holds the rows: numbers, with dates as
        seconds and levels as text. `shap.Explanation(**result)` takes all four.

    See Also
    --------
    oob_permutation_importance : How much the score depends on each feature.

    References
    ----------
    .. [1] S. Lundberg and others, "From local explanations to global understanding with
       explainable AI for trees", Nature Machine Intelligence 2, 56-67, 2020.

    Examples
    --------
    >>> from skensemble.inspection import shap_values
    >>> from skensemble.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 10, 12])
    >>> result = shap_values(tree, [[1, 0]])
    >>> result.base_values.round(6).tolist(), result.values.round(6).tolist()
    ([6.0], [[5.0, -1.0]])
    """
    trees: Any = _summed_trees(model)
    matrix = read_rows(model, X)
    values, first_output, start = _terms(trees)
    if start is None:
        start = init_scores(model, trees.loss, X)
    tracer = Tracer(trees.trees, trees.columns)
    values, expected = tree_shap(tracer, values, first_output, start.shape[-1], matrix)
    base_values = np.broadcast_to(start + expected, (len(values), len(expected))).copy()
    if isinstance(trees, IsolationTrees) and trees.unseen_codes:
        # What unseen levels take off the path is in no tree, so their columns share it.
        columns, (is_unseen, factor) = list(trees.unseen_codes), trees.unseen_cells(matrix)
        change = (base_values + values.sum(axis=1))[:, 0] * (factor - 1)
        values[:, columns, 0] += is_unseen * (change / np.fmax(is_unseen.sum(axis=1), 1))[:, None]
    if len(expected) == 1:
        values, base_values = values[..., 0], base_values[:, 0]
    names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(matrix.shape[1])])
    return _Explanation(
        values=values,
        base_values=base_values,
        data=_shown_rows(model.schema_, matrix),
        feature_names=list(names),
    )


class _Explanation(Bunch):
    """In a plain Bunch, the attribute `values` would be the method of `dict`."""

    @property
    def values(self) -> Array:
        return self["values"]


def _shown_rows(schema: Schema, matrix: Any) -> Array:
    """Return the rows as they were read, with levels in the place of their codes."""
    rows = np.array(dense(matrix), np.float64 if schema.is_categorical is None else object)
    for j in np.flatnonzero(schema.n_levels):
        levels, codes = np.asarray(schema.levels[j], object), rows[:, j].astype(np.float64)
        # The plots sort a column's values, so text cannot have NaN among it.
        shown = np.append(levels, [str(UNSEEN), "<missing>"]).astype(str)
        rows[:, j] = shown[np.nan_to_num(codes, nan=-1).astype(np.intp)]
    return rows


def _summed_trees(estimator: Any) -> TreeEnsemble:
    """Return the estimator's model, if its output is a constant plus a sum over trees."""
    if is_bagged(estimator) and not hasattr(estimator, "transform"):
        if isinstance(model := bagged_trees(estimator, "model"), QuantileTrees):
            raise TypeError(
                "model cannot be a quantile forest: a quantile is not a sum over trees."
            )
        return model
    if not isinstance(estimator, BaseBoosting | BaseDecisionTree | MultiwayTreeClassifier):
        raise unsupported(estimator, "model", "a decision tree, forest or gradient booster")
    is_started_elsewhere = (
        isinstance(model := estimator.model_, BoostedTrees) and model.start is None
    )
    if is_started_elsewhere and not isinstance(estimator.init_, DummyClassifier | DummyRegressor):
        raise ValueError(
            f"SHAP values cannot be computed with init={estimator.init!r}, whose share of each "
            "prediction is not in the trees."
        )
    return model


def _terms(model: TreeEnsemble) -> tuple[Array, Array, Any]:
    """Return what all nodes add, the output at which each tree's values begin, and the constant."""
    values, positions = (
        np.concatenate(list(map(model.node_values, model.trees))),
        np.arange(len(model)),
    )
    if isinstance(model, BoostedTrees):
        return values * model.scale, positions % model.n_columns, model.start
    if isinstance(model, IsolationTrees):  # Its trees give depths relative to this one.
        values = values * expected_depth(model.bag_size)
    # A target's offset would cost digits. Class fractions stay, since their zeros save work.
    start = np.zeros(values.shape[1]) if model.n_classes else values[0]
    return (values - start) / len(model), 0 * positions, start
