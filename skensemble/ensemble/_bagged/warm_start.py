"""Keep the classes and outputs of an ensemble aligned when a warm start brings other data."""

from functools import partial
from typing import Any

import numpy as np

from skensemble._engine import Model, Tree, TreeEnsemble
from skensemble._estimator.outputs import as_list
from skensemble._input.targets import check_outputs, positions_in, recode


def joined(kept: Model | None, grown: Model) -> Any:
    """Return the members that a warm start has kept, if any, followed by the new ones."""
    return grown if kept is None else kept.followed_by(grown)


def align_target(
    ensemble: Any, kept: Model | None, classes: list[np.ndarray] | None, y: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Return the classes and the target in the terms of the members that a warm start keeps.

    Our own trees are given columns for new classes, in which they have no probability.
    """
    if kept is None:
        return classes, y
    if classes is None:
        if isinstance(kept, TreeEnsemble):
            check_outputs(y.shape[1], kept.trees[0].n_values)
        return None, y
    known = earlier = as_list(ensemble.classes_)
    check_outputs(len(classes), len(earlier))
    if isinstance(kept, TreeEnsemble):
        known = [_union(old, new) for old, new in zip(earlier, classes, strict=True)]
        if (n_classes := tuple(map(len, known))) != kept.n_classes:
            starts = np.cumsum([0, *n_classes[:-1]])
            places = zip(starts, earlier, known, strict=True)
            columns = np.concatenate([start + positions_in(old, new) for start, old, new in places])
            ensemble._change_trees(partial(_widened, columns, sum(n_classes)), n_classes=n_classes)
    return known, recode(classes, y, known)


def _union(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    if set(new.tolist()) <= set(old.tolist()):
        return old
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise ValueError(
            f"With warm_start, labels must keep their type: y has {new.tolist()[0]!r}, and the "
            f"earlier fit had {old.tolist()[0]!r}."
        )
    return np.union1d(old, new)


def _widened(columns: np.ndarray, width: int, tree: Tree, _: Any) -> Tree:
    value = np.zeros((tree.n_nodes, width))
    value[:, columns] = tree.value
    return tree.replace(value=value)
