"""How monotonic constraints pass from a node to its children."""

import numpy as np

from skensemble._engine.core.segments import Array

Bounds = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)


def child_bounds(bounds: Array, direction: Array, left: Array, right: Array) -> tuple[Array, Array]:
    """Return the (2, nodes) lower and upper bounds of the left and of the right children.

    A split on a constrained feature puts the mean of the two children's values between them.
    """
    lower, upper = bounds
    mean: Array = left / 2 + right / 2
    middle: Array = np.maximum(mean, lower)
    middle = np.minimum(middle, upper)
    rises, falls = direction > 0, direction < 0
    of_left = [np.where(falls, middle, lower), np.where(rises, middle, upper)]
    of_right = [np.where(rises, middle, lower), np.where(falls, middle, upper)]
    return np.array(of_left), np.array(of_right)


def bounds_of_pair(
    bounds: Bounds, direction: float, left: float, right: float
) -> tuple[Bounds, Bounds]:
    """As `child_bounds` for one node, where arrays would take twenty times as long."""
    if not direction:
        return bounds, bounds
    lower, upper = bounds
    middle = min(max(left, lower), upper) / 2 + min(max(right, lower), upper) / 2
    below, above = (lower, middle), (middle, upper)
    return (below, above) if direction > 0 else (above, below)
