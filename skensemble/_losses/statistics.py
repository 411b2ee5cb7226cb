"""Weighted means and quantiles, of all rows or of every leaf at once.

`weight` is None for equal weights. `leaves` gives each row's node, an integer below `n_nodes`.
"""

import numpy as np

# A running share of the weight that misses a quantile by less than this has reached it.
# Otherwise rounding, and so the scale of the weights, would decide exact ties.
_TIE = 1e-9


def weighted_mean(values: np.ndarray, weight: np.ndarray | None) -> float:
    """Return the mean of `values`."""
    if weight is None:
        return float(values.sum() / len(values))
    # Not a BLAS product, whose last bits depend on the number of threads.
    return float(np.einsum("i,i", values, weight) / weight.sum())


def weighted_quantile(
    values: np.ndarray, weight: np.ndarray | None, level: float, interpolate: bool = False
) -> float:
    """Return one quantile of `values`, as `leaf_quantiles` defines it."""
    leaves = np.zeros(len(values), np.uint8)
    return float(leaf_quantiles(values, weight, leaves, 1, level, interpolate)[0])


def leaf_ratios(
    numerator: np.ndarray,
    denominator: np.ndarray | None,
    weight: np.ndarray | None,
    leaves: np.ndarray,
    n_nodes: int,
) -> np.ndarray:
    """Divide two weighted sums in each leaf. A `denominator` of None is ones, giving means."""
    if weight is not None:
        numerator = numerator * weight
        denominator = weight if denominator is None else denominator * weight
    above = np.bincount(leaves, numerator, n_nodes)
    below = np.bincount(leaves, denominator, n_nodes)
    return np.divide(above, below, out=np.zeros(n_nodes), where=below > 0)


def leaf_quantiles(
    values: np.ndarray,
    weight: np.ndarray | None,
    leaves: np.ndarray,
    n_nodes: int,
    level: float,
    interpolate: bool = False,
) -> np.ndarray:
    """Return the quantile of each leaf's values, and zero for nodes without weight.

    That is the smallest value at which the running share of the weight reaches `level`.
    With `interpolate` and equal weights it is the linear interpolation of `numpy.quantile`.
    """
    if weight is not None:
        if not weight.all():
            rows = np.flatnonzero(weight)
            values, weight, leaves = values[rows], weight[rows], leaves[rows]
        if weight.min() == weight.max():
            weight = None

    order = _order_by_leaf_and_value(values, leaves, n_nodes)
    counts = np.bincount(leaves, minlength=n_nodes)
    filled = np.flatnonzero(counts)
    sizes = counts[filled]
    first = np.cumsum(sizes) - sizes

    if weight is not None:
        # Shares sum to one in each leaf, so a heavy leaf cannot round away a light one.
        shares = weight / np.bincount(leaves, weight, n_nodes).take(leaves)
        running = np.concatenate([[0.0], np.cumsum(shares.take(order))])
        rank = np.searchsorted(running[1:], running[first] + (level - _TIE)) - first
    elif interpolate:
        rank = level * (sizes - 1)
    else:
        rank = np.ceil((level - _TIE) * sizes) - 1
    rank = np.clip(rank, 0, sizes - 1)

    below = values[order[first + np.floor(rank).astype(np.intp)]]
    above = values[order[first + np.ceil(rank).astype(np.intp)]]
    quantiles = np.zeros(n_nodes)
    quantiles[filled] = below + (above - below) * (rank % 1)
    return quantiles


def _order_by_leaf_and_value(values: np.ndarray, leaves: np.ndarray, n_nodes: int) -> np.ndarray:
    order = np.argsort(values)
    if n_nodes == 1:
        return order
    # On 8 and 16 bits the stable sort is a radix sort, several times faster than `lexsort`.
    narrow = leaves.astype(np.min_scalar_type(n_nodes))
    return order.take(np.argsort(narrow.take(order), kind="stable"))
