"""The rule for ties: which gains count as equal, and which of several equal cuts is taken.

Rounding stays well below the width of a tie, so neither the unit of the target nor the way in
which a tree is grown decides between equal cuts.
"""

from typing import TypeVar

import numpy as np

from skensemble._engine.core.draws import tie_ranks
from skensemble._engine.core.segments import Array, flatnonzero, gather

# Scores that differ by less than this share of their node's risk are tied.
TIE = 1e-11
# A histogram does not know its node's risk, so there the width is this share of the best gain.
_TIE_OF_GAIN = 1e-9
# A gain of no more than this many widths could be rounding alone.
NOISE = 8

_Gain = TypeVar("_Gain", float, Array)


def histogram_tolerance(gain: _Gain, node_score: _Gain, gain_bytes: int = 8) -> _Gain:
    """Return the width of a tie: a share of the gain, and the rounding of the node's own score."""
    return _TIE_OF_GAIN * (gain + 1) + (1e-14 if gain_bytes == 8 else 1e-13) * node_score


def rounded(gain: _Gain) -> _Gain:
    """Round gains to 26 bits (Veltkamp's split), so that equal ones stay tied in any unit."""
    scaled = gain * (2.0**27 + 1)
    return scaled - (scaled - gain)


def preferences(seeds: Array, feature: Array, missing_left: Array, place: Array | None) -> Array:
    """Return a key for each cut, given its node's seed. Of a node's tied cuts, the lowest wins.

    That is a random feature, then missing on the right, then the lowest `place`, which is below
    2**31. A random feature lets the copies of a column share its importance.
    """
    preference = tie_ranks(seeds, feature) << 1
    preference += missing_left
    if place is not None:
        preference <<= 31
        preference += place
    return preference


def break_ties(
    node: Array,
    score: Array,
    feature: Array,
    missing_left: Array,
    place: Array | None,
    tolerance: Array,
    seeds: Array,
) -> Array:
    """Return each node's winner among some cuts, or -1. `tolerance` and `seeds` are by node."""
    preference = preferences(gather(seeds, node), feature, missing_left, place)
    last, best = 2**63 - 1, np.zeros(len(seeds))
    np.maximum.at(best, node, score)
    preference |= (score < gather(best - tolerance, node)) * last
    preferred = np.full(len(seeds), last)
    np.minimum.at(preferred, node, preference)
    winners = flatnonzero(preference == gather(preferred, node))
    winner = np.full(len(seeds), -1)
    winner[gather(node, winners)] = winners
    return winner
