"""Random draws as hashes of (tree seed, path to the node, feature).

No draw depends on the order of the work, so batching, ``n_jobs`` and storage cannot change a tree.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from skensemble._engine.core.segments import Array, gather

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SIDES = np.array([[1], [2]], np.uint64) * _GOLDEN
# Each round of a node's shuffle is one of about this many, or of as many as there are features.
_ROTATIONS = 1 << 14
# Odd multipliers, each of which turns a seed into the choice of one round.
_ROUNDS = np.array([[0xD1342543DE82EF95], [0xAF251AF3B0F025B5], [0xB564EF22EC7AECE5]], np.uint64)


def mix(keys: Array) -> Array:
    """Scramble uint64 keys with the finalizer of SplitMix64 (Steele, Lea and Flood, 2014)."""
    keys = keys ^ (keys >> 30)
    keys *= np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> 27
    keys *= np.uint64(0x94D049BB133111EB)
    keys ^= keys >> 31
    return keys


def root_seeds(tree_seeds: list[int]) -> Array:
    return mix(np.array(tree_seeds, np.uint64) + _GOLDEN)


def child_seeds(seeds: Array) -> Array:
    """Return the seeds of all left children, then of all right children."""
    return mix((seeds + _SIDES).ravel())


def child_seed(seed: Any, side: int) -> Any:
    """Return one child's seed, at a tenth of the cost of an array. The left `side` is 0."""
    return mix(seed + _SIDES[side, 0])


def draw(seeds: Array, items: Array) -> Array:
    """Return one random uint64 for each seed and item (a feature or a level), broadcasting."""
    return mix(seeds + (items.astype(np.uint64) + 3) * _GOLDEN)


def as_fraction(bits: Array) -> Array:
    """Turn random uint64 into floats in [0, 1)."""
    return (bits >> 11).view(np.int64) * 2.0**-53


def tie_ranks(seeds: Array, features: Array) -> Array:
    """Rank a node's features at random, below 2**30. Different features never share a rank."""
    ranks = (seeds >> 32).astype(np.uint32) + features.astype(np.uint32)
    for multiplier in (0x2C1B3C6D, 0x297A2D39):  # each step permutes the 30-bit integers
        ranks *= np.uint32(multiplier)
        ranks &= np.uint32(2**30 - 1)
        ranks ^= ranks >> 15
    return ranks.astype(np.int64)


@lru_cache(maxsize=8)
def _shuffles(n_features: int) -> Array:
    """Return fixed shuffles of the features, each written twice so that it can be rotated."""
    n_shuffles = -(-_ROTATIONS // n_features)
    keys = mix(np.arange(1, n_shuffles * n_features + 1, dtype=np.uint64) * _GOLDEN)
    return np.tile(keys.reshape(n_shuffles, n_features).argsort(axis=1), 2)


def drawn_features(seeds: Array, n_features: int, places: Array) -> Array:
    """Return the features at `places` (slots, nodes or 1) of each node's random order.

    The order chains three rotated shuffles, so its cost follows the features drawn, not those at
    hand. One round makes each feature equally likely in each place, but keeps neighbours together.
    The second evens out the distances between features, and the third moves them anywhere.
    """
    shuffles = _shuffles(n_features)
    firsts = ((seeds * _ROUNDS) >> 32).view(np.int64)
    firsts *= shuffles.size // 2
    firsts >>= 32
    firsts += firsts // n_features * n_features
    for first in firsts:
        places = gather(shuffles, first + places)
    return places
