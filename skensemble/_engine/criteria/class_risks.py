"""The impurities of classification, as functions of the weight that each class has in a node."""

from collections.abc import Callable

import numpy as np

from skensemble._engine.core.segments import Array

_TINY = np.finfo(np.float64).tiny


def _others(weights: Array, exact: bool) -> Array:
    """Return, for each class on the first axis, the weight of all other classes."""
    if len(weights) == 2:
        return weights[::-1]
    if exact:
        return weights.sum(axis=0) - weights
    # Subtracting a heavy class from the total would round the light ones away.
    others = np.zeros_like(weights)
    for label in range(1, len(weights)):
        np.add(others[label - 1], weights[label - 1], out=others[label])
    later = np.zeros_like(weights[0])
    for label in range(len(weights) - 1, 0, -1):
        later += weights[label]
        others[label - 1] += later
    return others


# A *risk* is impurity times weight. `weights` is (classes, ...); `exact` says that they are counts.
def gini(weights: Array, exact: bool) -> Array:
    if len(weights) == 2:
        return 2 * weights[0] * (weights[1] / (weights[0] + weights[1]))
    pairs, before = np.zeros_like(weights[0]), weights[0].copy()
    for own in weights[1:]:  # no subtraction, so a heavy class cannot round the light ones away
        pairs += own * before
        before += own
    return 2 * pairs / before


def entropy(weights: Array, exact: bool) -> Array:
    if exact:
        surprise = np.maximum(weights, 1)
        np.log2(np.divide(weights.sum(axis=0), surprise, out=surprise), out=surprise)
    else:
        odds = _others(weights, exact) / np.maximum(weights, _TINY * 2.0**64)
        surprise = np.log1p(np.minimum(odds, 1 / _TINY)) / np.log(2)
    return np.einsum("k...,k...->...", weights, surprise)


def misclassification(weights: Array, exact: bool) -> Array:
    return _others(weights, exact).min(axis=0)


CLASS_RISKS: dict[str, Callable[[Array, bool], Array]] = {
    "gini": gini,
    "entropy": entropy,
    "misclassification": misclassification,
    "gain_ratio": entropy,
}
