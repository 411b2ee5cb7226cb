"""How far the levels of a categorical column are trusted, and how that orders and rates its cuts.

With enough levels, some subset fits any target. What chance cannot do is make different rows of a
level agree. So the evidence is the products of *pairs* of rows, and no row speaks for itself.
Both growers sum it their own way and have it judged here. A *group* is one column in one node.
"""

from typing import Any

import numpy as np

from skensemble._engine.core.segments import Array, Segments, segment_cumsum

# Up to this many levels, chance gains about as much as among a numeric column's thresholds.
FEW_LEVELS = 16
# Agreement counts beyond this many standard errors. A column is spared `_DOUBT` of them, divided by
# its levels beyond the few, so that the rule sets in gradually. It is spared `_PROOF` of them times
# the correlation that the root leads us to expect, since small nodes can prove little of their own.
_STANDARD_ERRORS, _DOUBT, _PROOF = 3, 24, 14
_ERRORS_AT_ROOT = 2  # taken off the correlation that a root hands down
_LASTING = 0.1  # a correlation up to this is never used up
# What leaving out its largest row takes off a level, in standard errors, if the rows are alike.
_LEFT_OUT = 0.8


class Evidence:
    """What the rows of some groups say of their levels. Each group is a segment of the levels.

    For each level it takes the number of distinct `rows`, and of their deviations from the node's
    mean the `squared_sum` and the sum of the `squares`, in units of the node's `variance`. If
    targets are vectors, `widest` is the most of each group's variance that lies in one direction.
    """

    def __init__(
        self,
        rows: Array,
        squared_sum: Array,
        squares: Array,
        groups: Segments,
        variance: Array | float,
        widest: Array | None = None,
    ) -> None:
        self._groups = groups
        self._variance, self._widest = variance, widest
        self._rows = rows = np.maximum(rows, 1)
        self._others = rows - 1
        self._between, self._own = squared_sum / rows, squares / rows
        agreement = self._between - self._own
        # The error is that of shuffled levels, or more if a few large products make up the sum.
        shuffled = 2 * groups.sum(self._others / rows) + 1
        seen = np.minimum(np.abs(agreement), 2**0.5 * self._own)
        seen = groups.sum(seen * seen)
        self._error = np.sqrt(np.maximum(shuffled if widest is None else shuffled * widest, seen))
        self._agreement = groups.sum(agreement)
        self._if_alike = groups.sum(self._others) + 1e-9

    def record(self) -> Array:
        """Return what a root hands down: the proven correlation, and the variance within a level.

        Each level has one say, so that a frequent one cannot vouch for many IDs.
        """
        n_repeated = self._groups.sum(self._others > 0)
        within = (self._own * self._rows - self._between) / np.maximum(self._others, 1)
        within = self._groups.sum(within * (self._others > 0)) / np.maximum(n_repeated, 1)
        proven = self._correlation(_ERRORS_AT_ROOT) * np.minimum(
            2 * n_repeated / self._groups.sizes, 1
        )
        return np.array([proven, within.astype(np.float64) * self._variance])

    def _correlation(self, margin: Array | float) -> Array:
        """Return how far rows of one level correlate in each group, less some standard errors."""
        least = (self._agreement - margin * self._error) / self._if_alike
        return np.asarray(np.minimum(np.fmax(least, 0), 1), self._rows.dtype)

    def own_trust(self, n_levels: Array) -> Array:
        """Return by how many standard errors each level lies beyond the extremes of chance."""
        # Taking off the root of its squares leaves out at least its largest row.
        trust = np.sqrt(self._between)
        trust -= np.sqrt(self._own)
        if self._widest is not None:
            trust /= self._groups.spread(np.sqrt(self._widest))
        extreme = np.sqrt(2 * np.log(n_levels)) - _LEFT_OUT
        trust -= self._groups.spread(extreme.astype(trust.dtype))
        return np.asarray(trust)

    def trust(self, n_levels: Array, record: Array, few: float = FEW_LEVELS) -> Array:
        """Return the share of each level's deviation that new rows are expected to repeat.

        `n_levels` is that of each group's whole column, and `record` that of its tree's root.
        """
        # All levels share in the correlation, the more so the more rows they have.
        # Once a node varies no more than a single level does, the root's proof is used up,
        # but for a rest: splits on other columns lower the variance too.
        expected = np.minimum(np.fmax(1 - record[1] / self._variance, _LASTING), record[0])
        margin = _STANDARD_ERRORS - _DOUBT / (n_levels - few) - _PROOF * expected
        shared = self._groups.spread(self._correlation(margin))
        shared *= self._rows / (self._others * shared + 1)
        return np.asarray(np.minimum(np.fmax(self.own_trust(n_levels), shared), 1))


def capped_weights(weight: Array, nodes: Segments) -> Array:
    """Return what the rows of each node count for as evidence: at most one.

    A heavy or repeated row is still one observation, while a very light one is hardly any.
    """
    for _ in range(2):  # the second mean is free of the heaviest rows
        cap = nodes.spread(nodes.sum(weight) / nodes.sizes)
        weight = np.minimum(weight, cap)
    return np.asarray(weight / cap)


def cut_credit(pull: Array, share: Array, trust: Array, groups: Segments) -> Array:
    """Return how much of its gain the cut after each level keeps. The levels are in order.

    That is what trust leaves of the difference between the two sides. `share` is a level's share
    of its node's weight, and `pull` is that times its deviation.
    """
    pull = pull * groups.spread(2.0**52 / (groups.sum(np.abs(pull)) + 1e-100))
    doubted = pull * (1 - trust)
    doubted -= share * groups.spread(groups.sum(doubted))
    # Sums of integers are exact, so no group feels the rounding of another.
    words = np.array([doubted, pull]).astype(np.int64)
    doubted, pull = segment_cumsum(words, groups.starts, groups.sum(words))
    credit = np.maximum(1 - np.fmax(doubted / pull, 0), 0)
    return np.asarray(credit * groups.spread(groups.any(trust > 0)))


def level_order_keys(standardized: Array) -> Array:
    """Round to integers of about seven digits, so that noise does not order equal levels."""
    keys = np.arcsinh(standardized)
    keys *= 2.0**22
    return keys.astype(np.int64)


def lists_left(n_left: Any, n_rows: Any, has_missing: Any, is_missing_left: Any) -> Any:
    """Tell whether a split lists the levels left of its cut, or the others.

    Levels that are not listed follow the missing ones or, if the node has none, the larger side.
    """
    return np.where(has_missing, np.logical_not(is_missing_left), 2 * n_left <= n_rows)
