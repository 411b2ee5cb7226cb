"""Class labels for the members of an ensemble, which are fitted on the codes 0..k-1."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier

Classes = np.ndarray | list[np.ndarray]  # a list has one array for each output
Weights = dict[Any, float]

# What these wrap is fitted on 0 and 1, whatever the labels are.
_BINARIZERS = (OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier)
_SEARCH_SPACES = ("param_grid", "param_distributions")


def clone_for_codes(estimator: Any, classes: Classes) -> Any:
    """Clone `estimator`, re-keying every `class_weight` in it from labels to their positions."""
    return _rekeyed_clone(estimator, classes, _user_keys_to_codes)


def clone_for_subset(estimator: Any, present: np.ndarray) -> Any:
    """Clone a result of `clone_for_codes` for rows that have only the classes `present`."""
    return _rekeyed_clone(estimator, present, _known_keys_to_codes)


def predicted_codes(member: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    """A member's predictions as codes, even if it was fitted elsewhere, on the labels."""
    predictions = np.ravel(member.predict(X))
    known = getattr(member, "classes_", None)
    if known is None or np.array_equal(known, np.arange(len(classes))):
        return predictions.astype(np.intp, copy=False)
    if unknown := set(known) - set(classes):
        raise ValueError(
            f"The fitted member {type(member).__name__} has classes that y lacks: "
            f"{np.array(sorted(unknown)).tolist()}."
        )
    return np.searchsorted(classes, predictions)


def _rekeyed_clone(
    estimator: Any, classes: Classes, rekey: Callable[[Weights, np.ndarray], Weights]
) -> Any:
    outputs = classes if isinstance(classes, list) else [classes]

    def in_weights(weights: Any) -> Any:
        if isinstance(weights, dict) and len(outputs) == 1:
            return rekey(weights, outputs[0])
        if isinstance(weights, list) and [type(each) for each in weights] == [dict] * len(outputs):
            return list(map(rekey, weights, outputs))
        return weights  # a preset such as "balanced", or a mistake that the member will report

    def in_search_space(space: Any) -> Any:
        if isinstance(space, list):
            return list(map(in_search_space, space))
        if not isinstance(space, dict):
            return space
        return space | {
            path: list(map(in_weights, candidates))
            for path, candidates in space.items()
            if _last_name(path) == "class_weight" and isinstance(candidates, list | tuple)
        }

    member = clone(estimator)
    params = member.get_params(deep=True)
    binarized = tuple(
        f"{path}__" if path else ""
        for path, value in [("", member), *params.items()]
        if isinstance(value, _BINARIZERS)
    )
    changes = {}
    for path, value in params.items():
        if not isinstance(value, dict | list) or path.startswith(binarized):
            continue
        if _last_name(path) == "class_weight":
            changes[path] = in_weights(value)
        elif _last_name(path) in _SEARCH_SPACES:
            changes[path] = in_search_space(value)
    if changes:
        member.set_params(**changes)
    return member


def _last_name(path: str) -> str:
    return path.rpartition("__")[2]


def _known_keys_to_codes(weights: Weights, classes: np.ndarray) -> Weights:
    return {code: weights[label] for code, label in enumerate(classes) if label in weights}


def _user_keys_to_codes(weights: Weights, classes: np.ndarray) -> Weights:
    by_code = _known_keys_to_codes(weights, classes)
    # Spare keys are normal once every class has a weight: these rows may lack a class.
    if len(by_code) in (len(weights), len(classes)):
        return by_code
    # scikit-learn makes its users write the codes, and their programs must keep working.
    if all(isinstance(key, Integral) and key in range(len(classes)) for key in weights):
        return weights
    raise ValueError(
        f"A member's class_weight has the keys {list(weights)}, but the classes are "
        f"{classes.tolist()}."
    )
