"""Real numbers as one or more words, their *limbs*, scaled within each node."""

import numpy as np

from skensemble._engine.core.frontier import Nodes
from skensemble._engine.core.segments import Array

_TOP_BITS = 61
_LIMB_BITS = 31
# Rows that have only 2**-20 of their node's weight still get 41 bits in the first limb.
_SLACK_BITS = 20


def limbs_needed(weight: Array, signal: Array) -> Array:
    """Return how many limbs resolve the weight that carries each node's `signal`.

    More than one is needed only where heavy rows agree and far lighter ones decide the split.
    """
    excess = np.frexp(weight)[1] - np.frexp(signal)[1] - _SLACK_BITS
    return 1 + np.maximum(0, -(-excess // _LIMB_BITS)).clip(max=30)


class FixedPoint:
    """Writes non-negative values as `n_limbs` words, of which the first holds the top bits."""

    def __init__(self, totals: Array, n_limbs: int) -> None:
        self.totals, self.n_limbs = totals, n_limbs

    def encode(self, values: Array, nodes: Nodes) -> Array:
        """Return (limbs, ..., rows). A positive value never becomes zero."""
        rest = values / nodes.spread(self.totals)
        rest *= 2.0**_TOP_BITS
        limbs = np.empty((self.n_limbs, *values.shape), np.int64)
        for limb in limbs[:-1]:
            limb[...] = rest
            rest -= limb
            rest *= 2.0**_LIMB_BITS
        limbs[-1] = np.maximum(np.ceil(rest), values > 0)
        return limbs

    def decode(self, limbs: Array) -> Array:
        """Return sums of limbs (limbs, ...) as shares of their node's total."""
        shares = limbs[-1].astype(np.float64)
        for limb in limbs[-2::-1]:
            shares *= 2.0**-_LIMB_BITS
            shares += limb
        shares *= 2.0**-_TOP_BITS
        return shares
