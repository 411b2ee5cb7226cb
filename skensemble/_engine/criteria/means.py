"""Regression criteria whose leaves predict a mean: squared error and Poisson deviance."""

import numpy as np

from skensemble._engine.criteria.base import Criterion, Measures, Scorer, Spread
from skensemble._engine.criteria.fixed_point import FixedPoint, limbs_needed
from skensemble._engine.criteria.packed import PackedScorer
from skensemble._engine.frontier import Frontier, Nodes, Selection
from skensemble._engine.segments import Array, gather
from skensemble._engine.task import Target

_TINY = np.finfo(np.float64).tiny
_COUNT_BITS = 16  # nodes with less weight pack their count beside 47 bits of target
_PACKED = 0  # that layout; the others are numbers of limbs
_SAFE_EXPONENT = 300  # targets beyond 2**300, either way, are rescaled before they are squared


class RealCriterion(Criterion):
    """Holds real targets as (outputs, rows), in a range where sums cannot overflow.

    A row's kind is its count, or else the place of its weight.
    """

    degree = 2  # the power of the target's unit that the impurity has

    def __init__(self, target: Target, rows: Array, weight: Array) -> None:
        self.y, self._stride = np.ascontiguousarray(target.y.T, np.float64), target.stride
        self.has_counts, self._weight = weight.dtype.kind == "i", weight
        self.kinds = weight if self.has_counts else np.arange(len(rows))
        self.is_unweighted = self.has_counts and weight.max() == 1
        exponent = int(np.frexp(max(target.y.max(), -target.y.min()))[1])
        if abs(exponent) > _SAFE_EXPONENT:
            exponent -= _SAFE_EXPONENT if exponent > 0 else -_SAFE_EXPONENT
            self.y, self.value_unit = np.ldexp(self.y, -exponent), 2.0**exponent
            # An impurity that float64 cannot hold is reported at the edge of its range.
            self.impurity_unit = 2.0 ** np.clip(self.degree * exponent, -400, 400)

    def target_rows(self, nodes: Nodes) -> Array:
        return nodes.rows + nodes.spread(nodes.tree * self._stride) if self._stride else nodes.rows

    def weights(self, nodes: Nodes) -> Array:
        if self.has_counts:
            return nodes.kinds.astype(np.float64)
        return gather(self._weight, nodes.kinds)


class SquaredError(RealCriterion):
    """Sums of deviations from the node's mean, so that an offset of the target costs nothing."""

    def measure(self, frontier: Frontier) -> Measures:
        y, weight = gather(self.y, self.target_rows(frontier), 1), None
        if self.is_unweighted:
            total = frontier.sizes.astype(np.float64)
        else:
            total = frontier.sum(weight := self.weights(frontier))

        def weighted(values: Array) -> Array:
            return values if weight is None else values * weight

        # Starting from one of its own targets makes the mean of a pure node exact.
        mean = gather(y, frontier.starts, 1)
        if not self.has_counts:  # a huge weight would magnify the rounding of a single pass
            mean += frontier.sum(weighted(y - frontier.spread(mean))) / total
        deviation = frontier.spread(mean)
        np.subtract(y, deviation, out=deviation)
        shift = frontier.sum(weighted(deviation)) / total
        mean += shift
        deviation -= frontier.spread(shift)
        pull = np.abs(weighted(deviation))
        self.mass = frontier.sum(pull).max(axis=0)
        # In units of the mass, sums fit their words and tiny squares do not underflow.
        deviation /= frontier.spread(np.maximum(self.mass, _TINY))
        self.pull = weighted(deviation)
        np.multiply(self.pull, deviation, out=pull)
        self.risk_by_mass = frontier.sum(pull).sum(axis=0) * self.mass
        self.row_weight, self.total, self.mean, self.row_y = weight, total, mean, y
        impurity = self.risk_by_mass * self.mass / (total * len(y))
        return Measures(total, impurity, mean.T, self.mass > 0)

    def layouts(self, index: Array, is_little: bool, is_drawn: bool) -> Array:
        total = gather(self.total, index)
        if self.has_counts:
            return (total >= (1 << _COUNT_BITS if len(self.y) == 1 else 0)).view(np.uint8)
        return limbs_needed(total, gather(self.mass, index) / gather(self.risk_by_mass, index))

    def n_words(self, layout: int) -> int:
        return layout + len(self.y)

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        bits = 62 - _COUNT_BITS if layout == _PACKED else 61
        mass, total = gather(self.mass, nodes.index), gather(self.total, nodes.index)
        pull = nodes.pick(self.pull)
        pull *= 2.0**bits
        words = np.rint(pull, out=pull).astype(np.int64)
        risk = gather(self.risk_by_mass, nodes.index) / mass
        scorer: Scorer
        if layout == _PACKED:
            words <<= _COUNT_BITS
            words += 1 if self.is_unweighted else nodes.kinds
            scorer = PackedScorer(nodes.sum(words), _COUNT_BITS, mass * 2.0**-bits, is_centred=True)
            scorer.table, scorer.risk = words, risk / total * 2.0**124
        else:
            scorer = _VarianceScorer(nodes, FixedPoint(total, layout), self.weights(nodes), words)
            scorer.unit, scorer.risk = mass * 2.0**-bits, risk * total * 2.0 ** (2 * bits)
        scorer.centre = gather(self.mean[-1], nodes.index)
        scorer.variance = risk * mass * mass / total
        return scorer


class SumScorer(Scorer):
    """The words are the limbs of the weight, then sums of the targets."""

    unit: Array  # (nodes,) of those sums

    def __init__(self, nodes: Selection, fixed: FixedPoint, weight: Array, sums: Array) -> None:
        self._fixed, self._sums = fixed, slice(fixed.n_limbs, fixed.n_limbs + len(sums))
        self.table = np.concatenate([fixed.encode(weight, nodes), sums])
        self.totals = nodes.sum(self.table)

    def share(self, words: Array) -> Array:
        """Return the share of its node's weight that a side has."""
        return self._fixed.decode(words[: self._fixed.n_limbs])

    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        weight = self.share(words) * cuts.spread(self._fixed.totals)
        return weight, words[self._sums] * cuts.spread(self.unit) / weight


class _VarianceScorer(SumScorer):
    def score(self, cuts: Spread) -> Array:
        score = self._explained(cuts.left)
        score += self._explained(self.right(cuts))
        return score

    def _explained(self, words: Array) -> Array:
        sums = words[self._sums].astype(np.float64)
        sums *= sums
        return (sums[0] if len(sums) == 1 else sums.sum(axis=0)) / self.share(words)


def _xlog(x: Array, y: Array) -> Array:
    """Return ``x * log(x / y)``, and zero where `x` is; several times as fast as SciPy's."""
    ratio = x / y
    ratio += _TINY
    np.log(ratio, out=ratio)
    ratio *= x
    return ratio


class PoissonCriterion(SquaredError):
    """Half the Poisson deviance. A child must have a positive mean in every output."""

    degree = 1

    def measure(self, frontier: Frontier) -> Measures:
        measures = super().measure(frontier)
        mean = frontier.spread(np.maximum(self.mean, _TINY))
        deviance = _xlog(self.row_y, mean) - (self.row_y - mean)
        deviance *= 1 if self.row_weight is None else self.row_weight
        self.impurity = np.maximum(frontier.sum(deviance).mean(axis=0) / self.total, 0)
        measures.impurity = self.impurity
        measures.is_mixed &= (self.mean > 0).all(axis=0)
        return measures

    def layouts(self, index: Array, is_little: bool, is_drawn: bool) -> Array:
        return np.maximum(super().layouts(index, is_little, is_drawn), 1)

    def n_words(self, layout: int) -> int:
        return layout * (1 + len(self.y))

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        mean, total = gather(self.mean, nodes.index, axis=1), gather(self.total, nodes.index)
        weight = self.weights(nodes)
        events = nodes.pick(self.row_y) * weight
        limbs = FixedPoint(mean * total, layout).encode(events, nodes)
        sums = limbs.reshape(-1, len(weight))
        scorer = _PoissonScorer(nodes, FixedPoint(total, layout), weight, sums)
        scorer.mean, scorer.has_zeros = mean, not events.all()
        scorer.variance = gather(self.risk_by_mass * self.mass, nodes.index) / total
        # The logarithms round at 1e-16 of the mean, however small the deviance is.
        scorer.risk = gather(self.impurity, nodes.index) * len(mean) + 1e-4 * mean.sum(axis=0)
        return scorer


class _PoissonScorer(SumScorer):
    mean: Array  # (outputs, nodes)
    has_zeros: bool

    def _events(self, words: Array) -> Array:
        """Return the share of its node's events that a side has, (outputs, ...)."""
        return self._fixed.decode(words[self._sums].reshape(-1, len(self.mean), *words.shape[1:]))

    def score(self, cuts: Spread) -> Array:
        gain = self._log_likelihood(cuts.left)
        gain += self._log_likelihood(self.right(cuts))
        gain *= cuts.spread(self.mean)
        return gain[0] if len(gain) == 1 else gain.sum(axis=0)

    def _log_likelihood(self, words: Array) -> Array:
        return _xlog(self._events(words), self.share(words))

    def admits(self, cuts: Spread) -> Array | None:
        if not self.has_zeros:
            return None
        return ((self._events(cuts.left) > 0) & (self._events(self.right(cuts)) > 0)).all(axis=0)

    def describe(self, words: Array, cuts: Spread) -> tuple[Array, Array]:
        share = self.share(words)
        means = self._events(words) / share * cuts.spread(self.mean)
        return share * cuts.spread(self._fixed.totals), means
