"""How the levels of a categorical feature are ordered, and how far a wide column is trusted."""

from typing import Any

import numpy as np

from skensemble._engine.search.block import Block
from skensemble._engine.search.cuts import CutList
from skensemble._engine.segments import Array, gather

# Columns with more levels than this must beat chance.
FEW_LEVELS = 16
_STANDARD_DEVIATIONS = 3
_POWER_STEPS = 3


def level_keys(block: Block, levels: CutList, starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Return an integer key for each level, and the share of each pair's variance between levels.

    With one mean a level, the best subset is a prefix of the order by that mean (Fisher, 1958;
    Breiman et al., 1984). With several, the levels are ordered along their first principal
    component (Coppersmith, Hong and Hosking, 1999).
    """
    scorer, every = block.scorer, np.arange(levels.n_nodes)
    total, centre = scorer.describe(scorer.totals, CutList(scorer.totals, every, levels.n_nodes))
    weight, means = scorer.describe(levels.left, levels)
    deviation = means - levels.spread(centre)
    deviation /= levels.spread(np.sqrt(scorer.total_variance(centre)) + np.finfo(np.float64).tiny)
    share = weight / levels.spread(total)
    between = share * np.einsum("kr,kr->r", deviation, deviation)
    keys = deviation[0]
    if len(deviation) > 1:
        # Power iteration, from the level that stands out most.
        standing = between.astype(np.float32)
        is_top = standing == np.maximum.reduceat(standing, starts).repeat(lengths)
        top = np.maximum.reduceat(is_top * np.arange(len(is_top)), starts)
        axis = gather(deviation, top, axis=1)
        for step in range(_POWER_STEPS):
            if step:
                axis = np.add.reduceat(deviation * (share * keys), starts, axis=1)
            axis /= np.abs(axis).max(axis=0) + np.finfo(np.float64).tiny
            keys = np.einsum("kr,kr->r", deviation, axis.repeat(lengths, axis=1))
    return level_order_keys(keys), np.add.reduceat(between, starts)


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


def chance_freedom(n_present: Array) -> Array:
    """Return how many rows' worth of variance random labels on this many levels can explain."""
    freedom = n_present - 1
    return np.asarray(freedom + _STANDARD_DEVIATIONS * np.sqrt(2 * freedom))


def level_credit(
    block: Block, pairs: Array, n_present: Array, n_levels: Array, explained: Array
) -> Array | None:
    """Return the share of each pair's gain that is not chance, or None if all have few levels.

    Random labels on L levels explain about (L - 1) / (n - 1) of the variance of n rows. That much,
    plus three standard deviations, is taken off what the levels do explain. A column of IDs thus
    earns nothing, however well it fits.
    """
    is_wide = n_levels > FEW_LEVELS
    if not is_wide.any():
        return None
    n_effective = gather(block.effective_rows(), pairs % len(block.nodes.sizes))
    chance = chance_freedom(n_present) / np.fmax(n_effective - 1, 1)
    return np.where(is_wide, np.fmax(1 - chance / explained, 0), 1)
