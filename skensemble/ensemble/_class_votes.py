"""Keep the classes of an ensemble's trees aligned across warm starts, and count their votes."""

from typing import Any

import numpy as np

from skensemble._engine import Tree
from skensemble.tree._members import copy_with, describe_fit
from skensemble.tree._outputs import PerOutput, as_list, split_outputs


def hard_votes(fractions: np.ndarray, classes: PerOutput) -> np.ndarray:
    """Replace the class fractions of each output by a one for the largest and zeros elsewhere."""
    return np.hstack(
        [
            each.argmax(axis=1, keepdims=True) == np.arange(each.shape[1])
            for each in as_list(split_outputs(fractions, classes))
        ],
        dtype=np.float64,
    )


def node_votes(tree: Tree, classes: PerOutput, voting: str) -> np.ndarray:
    """What each node of a classification tree adds to the ensemble's probabilities."""
    n_classes = sum(map(len, as_list(classes)))
    if tree.value.shape[1] != n_classes:
        raise ValueError(
            f"One of estimators_ has {tree.value.shape[1]} classes, and the ensemble {n_classes}. "
            "Use warm_start to add trees that are fitted on new data."
        )
    return hard_votes(tree.value, classes) if voting == "hard" else tree.value


def member_classes(classes: list[np.ndarray], dtype: Any) -> list[np.ndarray]:
    """The classes as members know them: by their positions, as in scikit-learn."""
    return [np.arange(len(labels), dtype=dtype) for labels in classes]


def align_classes(
    ensemble: Any, classes: list[np.ndarray], codes: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Join a warm start's classes to the earlier ones, and return all of them with the new codes.

    If there are new classes, `ensemble.estimators_` gets trees that give those no probability.
    """
    earlier = as_list(ensemble.classes_)
    check_outputs(len(classes), len(earlier))
    joined = [_union(old, new) for old, new in zip(earlier, classes, strict=True)]
    sizes = [len(labels) for labels in joined]
    if sizes != [len(labels) for labels in earlier]:
        starts = np.cumsum([0, *sizes[:-1]])
        columns = np.concatenate(
            [
                start + _positions(old, labels)
                for start, old, labels in zip(starts, earlier, joined, strict=True)
            ]
        )
        ensemble.estimators_ = [_widened(each, columns, joined) for each in ensemble.estimators_]
    return joined, recode(classes, codes, joined)


def check_outputs(n_outputs: int, n_fitted: int) -> None:
    """Refuse a target whose width is not that of the earlier fit."""
    if n_outputs != n_fitted:
        raise ValueError(f"y has {n_outputs} outputs, but the model was fitted on {n_fitted}.")


def recode(classes: list[np.ndarray], codes: np.ndarray, known: list[np.ndarray]) -> np.ndarray:
    """Turn positions in `classes` into positions in `known`, for each output."""
    check_outputs(len(classes), len(known))
    return np.column_stack(
        [
            _positions(labels, all_labels)[column]
            for labels, column, all_labels in zip(classes, codes.T, known, strict=True)
        ]
    )


def _positions(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    position = {label: code for code, label in enumerate(known.tolist())}
    if unknown := [label for label in labels.tolist() if label not in position]:
        raise ValueError(f"y has classes that the fitted members do not know: {unknown}.")
    return np.array([position[label] for label in labels.tolist()])


def _union(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    if set(new.tolist()) <= set(old.tolist()):
        return old
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise ValueError(
            f"With warm_start, labels must keep their type: y has {new.tolist()[0]!r}, and the "
            f"earlier fit had {old.tolist()[0]!r}."
        )
    return np.union1d(old, new)


def _widened(member: Any, columns: np.ndarray, classes: list[np.ndarray]) -> Any:
    value = np.zeros((member._tree.n_nodes, sum(map(len, classes))))
    value[:, columns] = member._tree.value
    widened = copy_with(member, _tree=member._tree.replace(value=value))
    codes = member_classes(classes, as_list(member.classes_)[0].dtype)
    describe_fit(widened, member._schema, codes, len(classes))
    return widened
