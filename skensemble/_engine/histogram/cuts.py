"""Find the cut of a histogram that lowers the second-order approximation of the loss the most.

The gain is equation 7 of Chen and Guestrin (2016), without the factor of a half.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._engine.core.categories import cut_credit, level_order_keys
from skensemble._engine.core.monotonic import child_bounds
from skensemble._engine.core.segments import Array, gather, zero_unless
from skensemble._engine.histogram.layout import Layout

# Gains this close are tied, and the first cut wins. It is above the rounding of the sums.
_TIE = 1e-9
UNBOUNDED = (-np.inf, np.inf)

Bounds = tuple[float, float]
Sums = Sequence[float]  # gradient, hessian and count, in the units of the words


@dataclass(eq=False)
class Limits:
    """What a node's cuts must keep to, in the units of the words."""

    min_rows: int
    l2: float
    min_hessian: float
    is_allowed: Array | None = None  # (cells,)
    direction: Array | None = None  # (cells,) monotonic constraints
    bounds: Bounds = UNBOUNDED
    l1: float = 0.0


@dataclass(eq=False, slots=True)
class Cut:
    gain: float  # 0 if it is within rounding
    cell: int
    left: Sums
    order: Array | None = None  # of the cells of all levels, if it cuts a categorical column
    last_left: float | None = None  # the highest value on the left, if it cuts inside a bin


def best_cut(
    layout: Layout, histogram: Array, totals: Sums, trust: Array | None, limits: Limits
) -> Cut | None:
    """Search a node's (fields, cells) histogram. `trust` is that of the wide columns, if any."""
    left, order, n_columns = histogram, None, len(layout.level_starts)
    if trust is not None:
        n_columns, trust = _trusted_columns(layout, trust)
        left = histogram = histogram[:, : layout.n_cuts + len(trust)]
        if not left.size:
            return None
    starts, widths = layout.level_starts[:n_columns], layout.level_widths[:n_columns]
    if n_columns:
        step, share = _level_steps(histogram[:, layout.n_cuts :], totals)
        keys = level_order_keys(step if trust is None else step * trust)
        order = layout.level_sorter(n_columns).order(keys)
        left = _with_ordered_levels(layout, histogram, totals, order, starts)
    gains = cut_gains(left, totals, limits)
    if len(layout.mirrors):
        gains[layout.mirrors] = 0
    cell = int(gains.argmax())
    if trust is not None and order is not None and cell >= layout.n_cuts:
        pull, share, trust = (gather(some, order) for some in (step * share, share, trust))
        gains[layout.n_cuts :] *= cut_credit(pull, share, trust, starts, widths)
        cell = int(gains.argmax())
    gain = gains.item(cell)
    if not gain > 0:
        return None
    tolerance = tolerance_of(gain, totals, gains.itemsize)
    if gains.itemsize == 8:  # coarse sums are the same in any unit, and need no tolerance
        cell = int((gains >= least_tied(gain, tolerance)).argmax())
    gain = above_noise(gain, tolerance)
    return Cut(gain, cell, left[:, cell].tolist(), order if cell >= layout.n_cuts else None)


def cut_gains(left: Array, totals: Sums, limits: Limits) -> Array:
    """Return the gain of each cut, given the (fields, cuts) sums on its left; 0 if not allowed.

    Coarse int32 sums are scored in float32, which is finer than they are.
    """
    g_left, h_left, n_left = left[0], left[1], left[2]
    g, h, n = totals[:3]
    h_right = h - h_left
    valid = n_left >= limits.min_rows
    valid &= n_left <= n - limits.min_rows
    if limits.min_hessian:
        valid &= np.minimum(h_left, h_right) >= limits.min_hessian
    if limits.is_allowed is not None:
        valid &= limits.is_allowed[: len(valid)]
    # Beside a huge penalty, products of hessians would overflow float32.
    real = np.float32 if left.itemsize == 4 and limits.l2 < 1e15 and not limits.l1 else np.float64
    g_left, h_left = g_left.astype(real, copy=False), h_left.astype(real, copy=False)
    h_right, both = h_right.astype(real, copy=False), h + 2 * limits.l2
    if limits.l2:
        h_left, h_right = h_left + limits.l2, h_right + limits.l2
    if limits.l1:
        g_left, g_right, g = (shrunk(each, limits.l1) for each in (g_left, g - g_left, g))
        gain = g_left**2 / h_left + g_right**2 / h_right - g * g / (h + limits.l2)
    else:
        # What the two sides gain over one common step is a square, which nothing cancels in.
        gain = h_left * (g / both)
        gain -= g_left
        gain *= gain
        if real is np.float64:  # exact trees also take a cut that gains nothing
            gain += 1e-10
        gain /= h_left * h_right
        gain *= both
        if limits.l2:  # the node itself pays the penalty only once
            gain -= g * g / both * (limits.l2 / (h + limits.l2))
    if limits.direction is not None:
        g_right = g_right if limits.l1 else g - g_left
        left_step, left_loss = _bounded_steps(g_left, h_left, limits.bounds)
        right_step, right_loss = _bounded_steps(g_right, h_right, limits.bounds)
        gain -= left_loss + right_loss - float(_bounded_steps(g, h + limits.l2, limits.bounds)[1])
        right_step -= left_step
        valid &= (right_step != 0) & (right_step * limits.direction[: len(valid)] >= 0)
    zero_unless(gain, valid)
    return np.asarray(gain)


def shrunk(gradient: Any, l1: float) -> Any:
    """Return sums of gradients moved towards zero by the L1 penalty, and no further."""
    return gradient - np.clip(gradient, -l1, l1) if l1 else gradient


def split_bounds(bounds: Bounds, direction: Any, left: Sums, right: Sums) -> tuple[Bounds, Bounds]:
    """Return the bounds of two children, given their gradients and penalized hessians."""
    if not direction:
        return bounds, bounds
    steps = (_bounded_steps(g, h, bounds)[0] for g, h in (left, right))
    of_left, of_right = child_bounds(np.array(bounds), direction, *steps)
    return tuple(of_left.tolist()), tuple(of_right.tolist())


def _bounded_steps(gradient: Any, hessian: Any, bounds: Bounds) -> tuple[Any, Any]:
    """Return the best steps within bounds, and how much gain the bounds take from them."""
    free = -gradient / hessian
    if bounds == UNBOUNDED:
        return free, 0.0
    step = np.minimum(np.maximum(free, bounds[0]), bounds[1])
    free -= step
    return step, free * free * hessian


def least_tied(best: float, tolerance: float) -> float:
    """Return the least gain that ties with `best`. It is above zero, which marks invalid cuts."""
    return max(best - tolerance, 1e-200)


def above_noise(gain: float, tolerance: float) -> float:
    """Return the gain, or zero if rounding could explain it."""
    return gain if gain > 8 * tolerance else 0.0


def tolerance_of(gain: float, totals: Sums, gain_bytes: int = 8) -> float:
    """Return the width of a tie: a share of the gain, and the rounding of the node's own score."""
    whole = totals[0] / totals[1] * totals[0]
    return _TIE * (gain + 1) + (1e-14 if gain_bytes == 8 else 1e-13) * whole


def _trusted_columns(layout: Layout, of_wide: Array) -> tuple[int, Array]:
    """Count the categorical columns up to the last trusted one; return their cells' trust too."""
    narrow = np.ones(layout.n_cells - layout.n_cuts - len(of_wide), of_wide.dtype)
    trust = np.concatenate([narrow, of_wide])
    trusted = np.maximum.reduceat(trust, layout.level_starts).nonzero()[0]
    if not len(trusted):
        return 0, trust[:0]
    last = trusted.item(-1)
    return last + 1, trust[: layout.level_starts.item(last) + layout.level_widths.item(last)]


def _level_steps(own: Array, totals: Sums) -> tuple[Array, Array]:
    """Return each level's step beyond the node's, in typical steps, and its share of the hessian.

    The best subset of levels is a prefix of the order by step (Fisher, 1958).
    """
    (g, h), hessian = totals[:2], own[1].astype(np.float64)
    deviation, share = own[0] - hessian * (g / h), hessian / h
    np.maximum(hessian, 1.0, out=hessian)
    hessian *= (np.add.reduce(np.abs(deviation)) + 1) / h
    deviation /= hessian
    return deviation, share


def _with_ordered_levels(
    layout: Layout, histogram: Array, totals: Sums, order: Array, starts: Array
) -> Array:
    """Return the sums left of every cut: the numeric ones, then those of the levels in `order`."""
    ordered = gather(histogram, order + layout.n_cuts, 1)
    if len(starts) > 1:
        ordered[:, starts[1:]] -= np.array(totals, ordered.dtype)[:, None]
    sums = histogram[:, : layout.n_cuts], np.add.accumulate(ordered, axis=1, dtype=np.int64)
    return np.concatenate(sums, axis=1, dtype=histogram.dtype, casting="unsafe")
