"""The side that missing values take at a threshold.

They have the code after the last, so the ascending cuts try them on the right. Each cut between two
present values is then tried again with them on the left. Rows come sorted, one segment a pair.
"""

import numpy as np

from skensemble._engine.core.segments import Array, ranges, starts_of


def cuts_to_retry(is_cut: Array, n_missing: Array, sizes: Array) -> Array:
    """Tell which of the places that a cut follows are also tried with missing on the left."""
    is_retried = is_cut & (n_missing > 0).repeat(sizes)
    # Parting present from missing again would only mirror that cut.
    is_retried[sizes.cumsum() - 1 - n_missing % sizes] = False
    return np.asarray(is_retried)


def moved_first(n_missing: Array, sizes: Array) -> Array:
    """Return the order that moves each segment's missing rows from its end to its front."""
    order = np.arange(sizes.sum()) - n_missing.repeat(sizes)
    order[ranges(starts_of(sizes), n_missing)] += sizes.repeat(n_missing)
    return order


def goes_left(won_left: Array, was_seen: Array, n_left: Array, n_right: Array) -> Array:
    """Return the side that won the search or, if the node saw no missing value, the larger one."""
    return np.where(was_seen, won_left, n_left > n_right)
