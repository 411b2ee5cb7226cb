"""Check that a model, and the data that come with it, are what a tool can work on."""

from collections import deque
from typing import Any

import numpy as np

from skensemble._engine import Predictor
from skensemble.ensemble._bagged import BaggedEnsemble
from skensemble.ensemble._out_of_bag import OutOfBagMixin

# Other rows would have to fill every leaf of this many trees just as the training rows did.
_WITNESSES = 3


def unsupported(model: Any, parameter: str, wanted: str) -> TypeError:
    """The error for a model of the wrong kind."""
    message = f"{parameter} must be {wanted} from skensemble, got {type(model).__name__}."
    if type(model).__module__.split(".")[:2] in (["sklearn", "tree"], ["sklearn", "ensemble"]):
        message += " This one is scikit-learn's."
    return TypeError(message)


def check_own_trees(model: Any, parameter: str) -> None:
    """Require a fitted forest, or bagging whose members are our trees."""
    if not isinstance(model, BaggedEnsemble):
        raise unsupported(model, parameter, "a forest or bagged trees")
    model._check_fitted()
    if model._schema is None:
        raise TypeError(
            f"{parameter} must consist of skensemble's decision trees, but its members are "
            f"{type(model.estimators_[0]).__name__}."
        )


def read_training_rows(forest: Any, X: Any, y: Any) -> tuple[Any, np.ndarray]:
    """Return X and y as the fit saw them, if they give sound out-of-bag estimates."""
    if not isinstance(forest, OutOfBagMixin):
        raise unsupported(forest, "forest", "a supervised forest or bagging ensemble")
    forest._check_oob(y)
    data, target = forest._read(X), forest._oob_target(y)
    if data.shape[0] != len(target):
        raise ValueError(f"X has {data.shape[0]} rows, but the model was fitted on {len(target)}.")
    if not any(len(rows) for rows in forest._oob_rows()):
        raise ValueError("No row is out of bag. Raise n_estimators or lower max_samples.")
    if forest._schema is not None and not _fills_the_leaves(forest, data):
        raise ValueError(
            "X is not the training data: out-of-bag estimates need the training rows, in the "
            "same order."
        )
    return data, target


def _fills_the_leaves(forest: OutOfBagMixin, matrix: Any) -> bool:
    """Whether the newest trees' bags, taken from `matrix`, give each leaf the rows that it had."""
    trees, features = forest._member_trees(), forest._features()
    masks = (each for each in enumerate(forest._oob_masks()) if each[1].any())
    for position, is_out in deque(masks, _WITNESSES):
        tree = trees[position]
        leaves = Predictor([tree], features and [features[position]]).leaves(matrix)
        counts = np.bincount(leaves[~is_out, 0], minlength=tree.n_nodes)
        # A leaf may get more, because a tree's own class weights can drop rows of its bag.
        if (counts < tree.n_samples)[tree.is_leaf].any():
            return False
    return True
