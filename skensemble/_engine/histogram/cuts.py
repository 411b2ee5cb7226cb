"""Score the cuts of histograms by how much they lower the second-order approximation of the loss.

A *cut* is a way to divide a node, and it becomes a *split* when the tree takes it. The gain is
equation 7 of Chen and Guestrin (2016), without the factor of a half. Several nodes are scored in
the same calls, and none feels which others are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._engine.core.categories import cut_credit, level_order_keys
from skensemble._engine.core.segments import Array, gather, zero_unless
from skensemble._engine.histogram.layout import Layout, tiled

Sums = Sequence[float]  # of each field of a `WordFormat`, in the units of the words


@dataclass(eq=False, slots=True)
class Limits:
    """What the cuts of some nodes must keep to, in the units of the words. None is no limit."""

    min_rows: Array  # as NumPy's own number, which it need not convert each time
    l1: Array | None = None  # (nodes, 1)
    l2: Array | None = None  # (nodes, 1)
    min_hessian: Any = None  # (nodes, 1), or one for all
    is_allowed: Array | None = None  # (nodes, cells)
    direction: Array | None = None  # (cells,) monotonic constraints
    bounds: Array | None = None  # (2, nodes, 1) the lowest and the highest step
    takes_ties: bool = False  # whether a cut that gains nothing is told from one not allowed


@dataclass(eq=False, slots=True)
class Scores:
    """All cuts of some nodes. The cells of untrusted columns may be left off the end."""

    gains: Array  # (nodes, cells)
    left: Array  # (fields, nodes, cells) the sums on the left
    order: Any = None  # (nodes, cells of levels), if there are any


def score_cuts(
    layout: Layout, histograms: Array, totals: Array, trust: Array | None, limits: Limits
) -> Scores:
    """Score (fields, nodes, cells) histograms, whose `totals` are (fields, nodes, 1).

    `trust` is that in the (nodes, cells) of the wide columns, if these are to be doubted.
    """
    n_cuts, n_columns = layout.n_cuts, len(layout.level_starts)
    if layout.is_plain:
        return Scores(cut_gains(histograms, totals, limits), histograms)
    if trust is not None:
        n_columns, trust = _trusted_columns(layout, trust)
    left, order = histograms[:, :, :n_cuts], None
    starts, widths = layout.level_starts[:n_columns], layout.level_widths[:n_columns]
    if n_columns:
        step, share = _level_steps(histograms[:, :, n_cuts:], totals)
        keys = level_order_keys(step if trust is None else step[:, : trust.shape[1]] * trust)
        order = layout.level_sorter(n_columns).order(keys)
        left = _with_ordered_levels(layout, histograms, totals, order, starts)
    elif not n_cuts:
        return Scores(np.zeros((totals.shape[1], 1)), totals)
    gains = cut_gains(left, totals, limits)
    if len(layout.mirrors):
        gains[:, layout.mirrors] = 0
    if trust is not None and order is not None:
        # Doubt only lowers gains, so it matters only where a categorical column leads.
        nodes = (gains.argmax(axis=1) >= n_cuts).nonzero()[0]
        if len(nodes):
            own, firsts = order.take(nodes, 0), nodes[:, None]
            trust = gather(trust, (own + firsts * trust.shape[1]).ravel())
            own = (own + firsts * step.shape[1]).ravel()
            step, share = gather(step, own), gather(share, own)
            credit = cut_credit(step * share, share, trust, tiled(tuple(widths), len(nodes)))
            gains[nodes, n_cuts:] *= credit.reshape(len(nodes), -1)
    return Scores(gains, left, order)


def cut_gains(left: Array, totals: Array, limits: Limits) -> Array:
    """Return the gain of each cut, given the sums on its left by field; 0 if it is not allowed.

    Coarse int32 sums are scored in float32, which is finer than they are.
    """
    h_left, n_left = left[1], left[-1]
    h_right = totals[1] - h_left
    if len(left) == 2:
        valid = np.minimum(h_left, h_right) >= limits.min_rows
    else:
        valid = n_left >= limits.min_rows
        valid &= n_left <= totals[-1] - limits.min_rows
    if limits.min_hessian is not None:
        valid &= np.minimum(h_left, h_right) >= limits.min_hessian
    if limits.is_allowed is not None:
        valid &= limits.is_allowed[:, : valid.shape[1]]
    real = np.float32 if left.itemsize == 4 and limits.l1 is None else np.float64
    if left.itemsize == 4:
        left, h_right, totals = left[:2].astype(real), h_right.astype(real), totals.astype(real)
    g_left, h_left, g, h = left[0], left[1], totals[0], totals[1]
    both, l1, l2, g_right = h, limits.l1, limits.l2, None
    if l2 is not None:
        l2 = l2.astype(real, copy=False)
        h_left, h_right, h, both = h_left + l2, h_right + l2, h + l2, h + 2 * l2
    if l1 is not None:
        g_left, g_right, g = (shrunk(each, l1) for each in (g_left, g - g_left, g))
        gain = g_left**2 / h_left + g_right**2 / h_right - g * g / h
        if limits.direction is not None:
            valid &= (g_right / h_right - g_left / h_left) * limits.direction[: valid.shape[1]] <= 0
    else:
        # What the two sides gain over one common step is a square, which nothing cancels in.
        gain = h_left * (g / both)
        gain -= g_left
        if limits.direction is not None:  # it is positive where the left step is the higher one
            valid &= gain * limits.direction[: valid.shape[1]] <= 0
        gain *= gain
        if limits.takes_ties:
            gain += 1e-10
        gain /= np.multiply(h_left, h_right, h_right) if limits.bounds is None else h_left * h_right
        gain *= both
        if l2 is not None:  # the node itself pays the penalty only once
            gain -= g / both * g * (l2 / h)
    if limits.bounds is not None:
        bounds = np.negative(limits.bounds).astype(real)
        left_step, loss = _bounded_steps(g_left, h_left, bounds)
        right_step, more = _bounded_steps(g - g_left if l1 is None else g_right, h_right, bounds)
        loss += more
        loss -= _bounded_steps(g, h, bounds)[1]
        gain -= loss
        valid &= left_step != right_step
    zero_unless(gain, valid)
    return gain


def shrunk(gradient: Any, l1: Any) -> Any:
    """Return sums of gradients moved towards zero by the L1 penalty, and no further."""
    return gradient - np.minimum(np.maximum(gradient, -l1), l1)


def _bounded_steps(gradient: Any, hessian: Array, bounds: Array) -> tuple[Array, Array]:
    """Return the best steps within bounds, and the gain that these cost. Steps are negated here."""
    free = gradient / hessian
    step = np.maximum(free, bounds[1])
    np.minimum(step, bounds[0], out=step)
    free -= step
    free *= free
    free *= hessian
    return step, free


def _trusted_columns(layout: Layout, of_wide: Array) -> tuple[int, Array]:
    """Count the categorical columns up to the last trusted one; return their cells' trust too."""
    trust = np.ones((len(of_wide), layout.n_cells - layout.n_cuts), of_wide.dtype)
    trust[:, -of_wide.shape[1] :] = of_wide
    trusted = np.maximum.reduceat(trust.max(axis=0), layout.level_starts).nonzero()[0]
    if not len(trusted):
        return 0, trust[:, :0]
    last = trusted.item(-1)
    n_cells = layout.level_starts.item(last) + layout.level_widths.item(last)
    return last + 1, np.ascontiguousarray(trust[:, :n_cells])


def _level_steps(own: Array, totals: Array) -> tuple[Array, Array]:
    """Return each level's step beyond the node's, in typical steps, and its share of the hessian.

    The best subset of levels is a prefix of the order by step (Fisher, 1958).
    """
    own, totals = own[:2].astype(np.float64), totals.astype(np.float64)
    deviation, hessian = own[0], own[1]
    share = hessian / totals[1]
    deviation -= share * totals[0]
    np.maximum(hessian, 1.0, out=hessian)
    hessian *= (np.add.reduce(np.abs(deviation), 1, keepdims=True) + 1) / totals[1]
    deviation /= hessian
    return deviation, share


def _with_ordered_levels(
    layout: Layout, histograms: Array, totals: Array, order: Array, starts: Array
) -> Array:
    """Return the sums left of every cut: the numeric ones, then those of the levels in `order`."""
    n_fields, n_nodes, n_cells = histograms.shape
    firsts = np.arange(layout.n_cuts, n_nodes * n_cells, n_cells)[:, None]
    ordered = gather(histograms.reshape(n_fields, -1), order + firsts, 1)
    if len(starts) > 1:
        ordered[:, :, starts[1:]] -= totals
    sums = histograms[:, :, : layout.n_cuts], np.add.accumulate(ordered, axis=2, dtype=np.int64)
    return np.concatenate(sums, axis=2, dtype=histograms.dtype, casting="unsafe")
