"""Regression criteria whose leaves predict a mean: squared error and Poisson deviance."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skensemble._engine import memory
from skensemble._engine.core.frontier import Frontier, Nodes, Selection
from skensemble._engine.core.segments import Array, gather
from skensemble._engine.core.task import Target
from skensemble._engine.criteria.base import Criterion, Measures, Scorer, Spread
from skensemble._engine.criteria.fixed_point import FixedPoint, limbs_needed
from skensemble._engine.criteria.packed import PackedScorer

_TINY = np.finfo(np.float64).tiny
_COUNT_BITS = 16  # nodes with less weight pack their count beside 47 bits of target
_PACKED = 0  # that layout; the others are numbers of limbs
_ALL = slice(None)
_SAFE_EXPONENT = 300  # targets beyond 2**300, either way, are rescaled before they are squared


def add_outputs(total: Array | None, per_output: Array) -> Array:
    """Add (outputs, nodes) to a total in turn, so that their grouping cannot change its bits."""
    if total is not None:
        per_output[0] += total
    return per_output[0] if len(per_output) == 1 else per_output.cumsum(axis=0)[-1].copy()


class RealCriterion(Criterion):
    """Holds real targets as (outputs, rows), in a range where sums cannot overflow.

    A row's kind is its count, or else the place of its weight.
    """

    degree = 2  # the power of the target's unit that the impurity has

    def __init__(self, target: Target, rows: Array, weight: Array) -> None:
        self.y, self._stride = np.asarray(target.y.T, np.float64), target.stride
        if not memory.is_bulky(*self.y.shape):
            self.y = np.ascontiguousarray(self.y)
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

    def targets(self, nodes: Nodes, outputs: slice = _ALL) -> Array:
        """Return the (outputs, rows) targets of some nodes."""
        if self.y.flags.c_contiguous:
            return gather(self.y[outputs], self.target_rows(nodes), 1)
        return np.ascontiguousarray(self.y.T[self.target_rows(nodes), outputs].T)

    def output_pieces(self, nodes: Nodes) -> list[slice]:
        """Cut the outputs into groups that are small enough to hold for all these rows."""
        shape = len(self.y), len(nodes.entries)
        return memory.pieces(*shape) if memory.is_bulky(*shape) else [_ALL]

    def weights(self, nodes: Nodes) -> Array:
        if self.has_counts:
            return nodes.kinds.astype(np.float64)
        return gather(self._weight, nodes.kinds)


class SquaredError(RealCriterion):
    def measure(self, frontier: Frontier) -> Measures:
        return _Deviations(self, frontier)


class PoissonCriterion(RealCriterion):
    degree = 1

    def measure(self, frontier: Frontier) -> Measures:
        return _Deviances(self, frontier)


class _Deviations(Measures):
    """Sums of deviations from the node's mean, so that an offset of the target costs nothing.

    A row's *pull* is its deviation times its weight. A node's *mass* is the sum of absolute pulls.
    """

    criterion: RealCriterion

    def __init__(self, criterion: RealCriterion, frontier: Frontier) -> None:
        self.criterion = criterion
        weight, pieces = None, criterion.output_pieces(frontier)
        if criterion.is_unweighted:
            total = frontier.sizes.astype(np.float64)
        else:
            weight = criterion.weights(frontier)
            total = frontier.sum(frontier.kinds if criterion.has_counts else weight).astype(float)

        def weighted(values: Array) -> Array:
            return values if weight is None else values * weight

        self._start, self._shift = np.empty((2, len(criterion.y), len(total)))
        for outputs in pieces:
            y = criterion.targets(frontier, outputs)
            # Starting from one of its own targets makes the mean of a pure node exact.
            start = gather(y, frontier.starts, 1)
            if (
                not criterion.has_counts
            ):  # a huge weight would magnify the rounding of a single pass
                start += frontier.sum(weighted(y - frontier.spread(start))) / total
            deviation = frontier.spread(start)
            np.subtract(y, deviation, out=deviation)
            shift = frontier.sum(weighted(deviation)) / total
            self._start[outputs], self._shift[outputs] = start, shift
            deviation -= frontier.spread(shift)
            scratch = np.abs(weighted(deviation))
            mass = frontier.sum(scratch).max(axis=0)
            self.mass: Array = mass if outputs is pieces[0] else np.maximum(self.mass, mass)
        # In units of the mass, sums fit their words and tiny squares do not underflow.
        self._pull: Array | None = None
        if len(pieces) == 1:
            deviation /= frontier.spread(np.maximum(self.mass, _TINY))
            self._pull = weighted(deviation)
            risk = add_outputs(None, frontier.sum(np.multiply(self._pull, deviation, out=scratch)))
        else:
            for outputs in pieces:
                deviation = self._deviation(frontier, _ALL, outputs)
                squares = frontier.sum(weighted(deviation) * deviation)
                risk = add_outputs(None if outputs is pieces[0] else risk, squares)
        self.risk_by_mass = risk * self.mass
        self.row_weight, self.weight, self.mean = weight, total, self._start + self._shift
        self.impurity = self.risk_by_mass * self.mass / (total * len(criterion.y))
        self.value, self.is_mixed = self.mean.T, self.mass > 0

    def _deviation(self, nodes: Nodes, index: Array | slice, outputs: slice = _ALL) -> Array:
        """Work out again, bit for bit, the deviations that there was no room to keep."""
        deviation = self.criterion.targets(nodes, outputs)
        deviation -= nodes.spread(self._start[outputs, index])
        deviation -= nodes.spread(self._shift[outputs, index])
        deviation /= nodes.spread(np.maximum(self.mass[index], _TINY))
        return deviation

    def _pull_words(self, bits: int, nodes: Selection) -> Array:
        if self._pull is not None:
            pull = nodes.pick(self._pull)
        else:
            pull = self._deviation(nodes, nodes.index)
            if not self.criterion.is_unweighted:
                pull *= self.criterion.weights(nodes)
        pull *= 2.0**bits
        return np.rint(pull, out=pull).astype(np.int64)

    def layouts(self, index: Array, is_little: bool, is_drawn: bool) -> Array:
        total = gather(self.weight, index)
        if self.criterion.has_counts:
            return (total >= (1 << _COUNT_BITS if len(self.criterion.y) == 1 else 0)).view(np.uint8)
        return limbs_needed(total, gather(self.mass, index) / gather(self.risk_by_mass, index))

    def n_words(self, layout: int) -> int:
        return layout + len(self.criterion.y)

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        bits = 62 - _COUNT_BITS if layout == _PACKED else 61
        mass, total = gather(self.mass, nodes.index), gather(self.weight, nodes.index)
        risk = gather(self.risk_by_mass, nodes.index) / mass
        scorer: Scorer
        if layout == _PACKED:
            words = self._pull_words(bits, nodes)
            words <<= _COUNT_BITS
            words += 1 if self.criterion.is_unweighted else nodes.kinds
            scorer = PackedScorer(nodes.sum(words), _COUNT_BITS, mass * 2.0**-bits, is_centred=True)
            scorer.table, scorer.risk = words, risk / total * 2.0**124
        else:
            sums = deferred(partial(self._pull_words, bits), nodes, len(self.criterion.y))
            scorer = _VarianceScorer(
                nodes, FixedPoint(total, layout), self.criterion.weights(nodes), sums
            )
            scorer.unit, scorer.risk = mass * 2.0**-bits, risk * total * 2.0 ** (2 * bits)
        scorer.centre = gather(self.mean[-1], nodes.index)
        scorer.variance = risk * mass * mass / total
        return scorer


# The sums of some nodes' rows as (words, rows), or the function that makes them for any rows.
Sums = Array | Callable[[Selection], Array]


def deferred(make: Callable[[Selection], Array], nodes: Selection, n_words: int) -> Sums:
    """Make the words of these nodes now, unless they are bulky."""
    return make if memory.is_bulky(n_words, len(nodes.entries)) else make(nodes)


class SumScorer(Scorer):
    """The words are the limbs of the weight, then sums of the targets."""

    unit: Array  # (nodes,) of those sums

    def __init__(self, nodes: Selection, fixed: FixedPoint, weight: Array, sums: Sums) -> None:
        self._fixed, self._nodes, self.table = fixed, nodes, fixed.encode(weight, nodes)
        self._make_sums = sums if callable(sums) else None  # then `table` lacks them
        if callable(sums):
            n_words = len(self.words(np.zeros(1, np.intp)))
            self.totals = np.empty((n_words, 0), np.int64)
            self.totals = self.add_up(np.arange(len(weight)), nodes.owner, len(nodes.sizes))
        else:
            self.table = np.concatenate([self.table, sums])
            self.totals = nodes.sum(self.table)
        self._sums = slice(fixed.n_limbs, len(self.totals))

    def words(self, source: Array) -> Array:
        if self._make_sums is None:
            return super().words(source)
        places, n_limbs = source.ravel(), self._fixed.n_limbs
        held, sums = super().words(places), self._make_sums(self._nodes.at(places))
        return np.concatenate([held[:n_limbs], sums, held[n_limbs:]]).reshape(-1, *source.shape)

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


class _Deviances(_Deviations):
    """Half the Poisson deviance. A child must have a positive mean in every output."""

    def __init__(self, criterion: RealCriterion, frontier: Frontier) -> None:
        super().__init__(criterion, frontier)
        summed = None
        for outputs in criterion.output_pieces(frontier):
            y = criterion.targets(frontier, outputs)
            mean = frontier.spread(np.maximum(self.mean[outputs], _TINY))
            deviance = _xlog(y, mean) - (y - mean)
            deviance *= 1 if self.row_weight is None else self.row_weight
            summed = add_outputs(summed, frontier.sum(deviance))
        assert summed is not None
        self.impurity = np.maximum(summed / len(criterion.y) / self.weight, 0)
        self.is_mixed &= (self.mean > 0).all(axis=0)

    def layouts(self, index: Array, is_little: bool, is_drawn: bool) -> Array:
        return np.maximum(super().layouts(index, is_little, is_drawn), 1)

    def n_words(self, layout: int) -> int:
        return layout * (1 + len(self.criterion.y))

    def _event_words(self, n_limbs: int, nodes: Selection) -> Array:
        events = self.criterion.targets(nodes) * self.criterion.weights(nodes)
        totals = gather(self.mean, nodes.index, axis=1) * gather(self.weight, nodes.index)
        return FixedPoint(totals, n_limbs).encode(events, nodes).reshape(-1, events.shape[1])

    def scorer(self, nodes: Selection, layout: int) -> Scorer:
        mean, total = gather(self.mean, nodes.index, axis=1), gather(self.weight, nodes.index)
        sums = deferred(partial(self._event_words, layout), nodes, layout * len(mean))
        scorer = _PoissonScorer(
            nodes, FixedPoint(total, layout), self.criterion.weights(nodes), sums
        )
        scorer.mean, scorer.has_zeros = mean, callable(sums) or not sums.all()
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
