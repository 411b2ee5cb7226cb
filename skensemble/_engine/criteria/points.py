"""Each row's target as a point, so that rows can be compared whatever the criterion."""

from functools import cache

import numpy as np

from skensemble._engine.criteria.base import Criterion
from skensemble._engine.criteria.classes import ClassCriterion
from skensemble._engine.criteria.linear import LinearError
from skensemble._engine.criteria.means import RealCriterion
from skensemble._engine.frontier import Selection
from skensemble._engine.segments import Array, gather

_CLASS_AXES = 8


def target_points(criterion: Criterion, nodes: Selection) -> Array:
    """Return new (axes, rows) floats. Each node has a unit that is safe to square."""
    if isinstance(criterion, ClassCriterion):
        points = _class_points(criterion.n_values)
        first, *others = criterion.unpack(nodes)[0]
        return sum((gather(points, labels, 1) for labels in others), gather(points, first, 1))
    assert isinstance(criterion, RealCriterion)
    if isinstance(criterion, LinearError):
        y = nodes.pick(criterion.residual)[None]
    else:
        y = gather(criterion.y, criterion.target_rows(nodes), 1)
    y -= nodes.spread(gather(y, nodes.starts, 1))
    y /= nodes.spread(nodes.sum(np.abs(y)).max(axis=0) + np.finfo(np.float64).tiny)
    return y


@cache
def _class_points(n_classes: int) -> Array:
    """Give each class an axis of its own or, if there are many, a fixed random direction."""
    if n_classes <= _CLASS_AXES:
        return np.eye(n_classes)[int(n_classes == 2) :]
    points = np.random.RandomState(0).normal(size=(_CLASS_AXES, n_classes))
    return np.asarray(points / np.linalg.norm(points, axis=0))
