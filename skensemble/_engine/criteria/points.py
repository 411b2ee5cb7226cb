"""Each row's target as a point, so that rows can be compared whatever the criterion."""

from functools import cache

import numpy as np

from skensemble._engine.core.frontier import Selection
from skensemble._engine.core.segments import Array, gather
from skensemble._engine.criteria.base import Measures
from skensemble._engine.criteria.classes import ClassCriterion
from skensemble._engine.criteria.linear import Regressions
from skensemble._engine.criteria.means import RealCriterion

_CLASS_AXES = 8


def target_points(measures: Measures, nodes: Selection) -> Array:
    """Return new (axes, rows) floats. Each node may have an origin of its own."""
    criterion = measures.criterion
    if isinstance(criterion, ClassCriterion):
        points = _class_points(criterion.n_values)
        first, *others = criterion.unpack(nodes)[0]
        return sum((gather(points, labels, 1) for labels in others), gather(points, first, 1))
    assert isinstance(criterion, RealCriterion)
    if isinstance(measures, Regressions):
        y = nodes.pick(measures.residual)[None]
    elif len(criterion.y) > _CLASS_AXES:
        y = _projected(criterion, nodes)
    else:
        y = criterion.targets(nodes)
    y -= nodes.spread(gather(y, nodes.starts, 1))
    return y


def _projected(criterion: RealCriterion, nodes: Selection) -> Array:
    """Give each of many outputs a fixed random direction, as many classes have."""
    directions, points = _class_points(len(criterion.y)), np.zeros((_CLASS_AXES, len(nodes.rows)))
    for outputs in criterion.output_pieces(nodes):
        y = criterion.targets(nodes, outputs)
        y -= nodes.spread(gather(y, nodes.starts, 1))
        for direction, output in zip(directions.T[outputs], y, strict=True):
            points += direction[:, None] * output
    return points


@cache
def _class_points(n_classes: int) -> Array:
    """Give each class an axis of its own or, if there are many, a fixed random direction."""
    if n_classes <= _CLASS_AXES:
        return np.eye(n_classes)[int(n_classes == 2) :]
    points = np.random.RandomState(0).normal(size=(_CLASS_AXES, n_classes))
    return np.asarray(points / np.linalg.norm(points, axis=0))
