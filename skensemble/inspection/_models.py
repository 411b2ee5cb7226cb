"""Check that a model, and the data that come with it, are what a tool can work on."""

from collections import deque
from typing import Any

import numpy as np

from skensemble._engine import Predictor, TreeEnsemble
from skensemble._estimator.base import read_rows
from skensemble.ensemble._bagged.out_of_bag import OutOfBag
from skensemble.ensemble._base import BaseEnsemble

# Other rows would have to fill every leaf of this many trees just as the training rows did.
_WITNESSES = 3


def unsupported(model: Any, parameter: str, wanted: str) -> TypeError:
    """The error for a model of the wrong kind."""
    message = f"{parameter} must be {wanted} from skensemble, got {type(model).__name__}."
    if type(model).__module__.split(".")[:2] in (["sklearn", "tree"], ["sklearn", "ensemble"]):
        message += " This one is scikit-learn's."
    return TypeError(message)


def is_bagged(estimator: Any) -> bool:
    """Whether this is one of our forests, of any kind, or our bagging."""
    return isinstance(estimator, BaseEnsemble) and hasattr(type(estimator), "estimators_samples_")


def bagged_trees(forest: Any, parameter: str) -> TreeEnsemble:
    """Return the model of a fitted forest, or of bagging whose members are our trees."""
    if not is_bagged(forest):
        raise unsupported(forest, parameter, "a forest or bagged trees")
    if not isinstance(model := forest.model_, TreeEnsemble):
        raise TypeError(
            f"{parameter} must consist of skensemble's decision trees, but its members are "
            f"{type(model.members[0]).__name__}."
        )
    return model


def read_training_rows(forest: Any, X: Any, y: Any) -> tuple[OutOfBag, Any, np.ndarray]:
    """Return the forest's out-of-bag rows, and X and y as the fit saw them, if those are sound."""
    if not is_bagged(forest) or not hasattr(forest, "oob_score"):
        raise unsupported(forest, "forest", "a supervised forest or bagging ensemble")
    out_of_bag = OutOfBag(forest)
    if bias := out_of_bag.bias(target := out_of_bag.read_target(y)):
        raise ValueError(bias)
    data = read_rows(forest, X)
    if data.shape[0] != len(target):
        raise ValueError(f"X has {data.shape[0]} rows, but the model was fitted on {len(target)}.")
    if not any((mask & out_of_bag.has_weight).any() for mask in out_of_bag.masks()):
        raise ValueError("No row is out of bag. Raise n_estimators or lower max_samples.")
    if isinstance(out_of_bag.model, TreeEnsemble) and not _fills_the_leaves(out_of_bag, data):
        raise ValueError(
            "X is not the training data: out-of-bag estimates need the training rows, in the "
            "same order."
        )
    return out_of_bag, data, target


def _fills_the_leaves(out_of_bag: OutOfBag, matrix: Any) -> bool:
    """Whether the newest trees' bags, taken from `matrix`, give each leaf the rows that it had."""
    trees, columns = out_of_bag.model.trees, out_of_bag.model.columns
    masks = (each for each in enumerate(out_of_bag.masks()) if each[1].any())
    for position, is_out in deque(masks, _WITNESSES):
        tree = trees[position]
        leaves = Predictor([tree], columns and [columns[position]]).leaves(matrix)
        counts = np.bincount(leaves[~is_out, 0], minlength=tree.n_nodes)
        # A leaf may get more, because a tree's own class weights can drop rows of its bag.
        if (counts < tree.n_samples)[tree.is_leaf].any():
            return False
    return True
