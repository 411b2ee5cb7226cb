"""The classes and weights of the rows that a batch of trees drew."""

from itertools import pairwise

import numpy as np

from skensemble._engine.core.frontier import Nodes
from skensemble._engine.core.segments import Array, gather, narrowest
from skensemble._engine.core.task import Target
from skensemble._engine.criteria.base import Criterion
from skensemble._engine.criteria.class_risks import CLASS_RISKS


class ClassLabels(Criterion):
    """A row's kind is ``class << count_bits | count``, or else the place of its weight."""

    def __init__(self, target: Target, rows: Array, weight: Array) -> None:
        assert target.n_classes is not None
        self.name, self.risk_of = target.criterion, CLASS_RISKS[target.criterion]
        self.edges = np.cumsum([0, *target.n_classes]).tolist()
        self.n_values, self.is_single = self.edges[-1], len(target.n_classes) == 1
        self.has_counts = weight.dtype.kind == "i" and self.is_single
        if not self.has_counts:
            self.kinds, self.weight = np.arange(len(rows)), weight
        if not self.is_single:
            dtype = narrowest(self.n_values)
            self.labels = gather(target.y.T.astype(dtype, order="C"), rows, axis=1)
            self.labels += np.array(self.edges[:-1], dtype)[:, None]
        elif self.has_counts:
            self.count_bits = int(weight.max()).bit_length()
            self.kinds = (gather(target.y, rows).astype(np.intp) << self.count_bits) | weight
        else:
            self.labels = gather(target.y, rows).astype(np.intp)[None]

    def unpack(self, nodes: Nodes) -> tuple[Array, Array]:
        """Return each row's columns of `value`, as (outputs, rows), and its weight."""
        if self.has_counts:
            return (nodes.kinds >> self.count_bits)[None], self.weights(nodes)
        return gather(self.labels, nodes.kinds, axis=1), self.weights(nodes)

    def weights(self, nodes: Nodes) -> Array:
        if self.has_counts:
            return nodes.kinds & ((1 << self.count_bits) - 1)
        return gather(self.weight, nodes.kinds)

    def risk(self, weights: Array, may_be_counts: bool = True) -> Array:
        if self.is_single:
            return self.risk_of(weights, self.has_counts and may_be_counts)
        risks = [self.risk_of(weights[start:stop], False) for start, stop in pairwise(self.edges)]
        return np.mean(risks, axis=0)

    def values(self, measured: Array, weight: Array) -> Array:
        if not self.has_counts:  # the sum in its own order makes a pure node's share exactly one
            weight = measured[:, : self.edges[1]].sum(axis=1)
        return measured / weight[:, None]

    def clip(self, value: Array, bounds: Array) -> Array:
        if self.n_values == 1:
            return value
        share = value[:, 1].clip(*bounds)
        return np.stack([1 - share, share], axis=1)
