"""Make bins for rows that are never in one place, from tallies of their columns that add up.

A column of few values, or of levels, gets the bins that all rows together would give it. Of other
columns, neighbouring values are merged, far more finely than into bins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skensemble._engine.core.segments import Array
from skensemble._engine.encoding.binning import Binner, Cells, capped, finite_columns
from skensemble._engine.encoding.ranking import rank_group

_MOST_VALUES = 1 << 12


class Tally(NamedTuple):
    values: Array  # distinct and rising, with NaN last
    mass: Array  # the weight of each
    rows: Array  # the number of its rows that have weight


def tally_columns(X: Array, weight: Array, is_categorical: Array) -> list[Tally]:
    """Return the tally of each column of dense rows."""
    is_idle, active, tallies = weight == 0, weight[weight > 0], []
    is_unweighted = (active == 1).all()
    for column, has_levels in zip(finite_columns(X), is_categorical, strict=True):
        values, idle = column[~is_idle], column[is_idle]
        if is_unweighted:
            values, rows = np.unique(values, return_counts=True)
            own = Tally(values, rows.astype(np.float64), rows)
        else:
            own = _distinct(Tally(values, active, np.ones(len(values))))
        # Rows without weight shape no bin, but their levels and their gaps need a cell.
        idle = np.unique(idle if has_levels else idle[np.isnan(idle)])
        parts = [own if has_levels else _shortened(own), Tally(idle, *np.zeros((2, len(idle))))]
        tallies.append(_joined(parts))
    return tallies


def add_tallies(parts: Sequence[list[Tally]], is_categorical: Array) -> list[Tally]:
    """Return the tallies of several parts of the rows together."""
    columns = zip(map(_joined, zip(*parts, strict=True)), is_categorical, strict=True)
    return [tally if has_levels else _shortened(tally) for tally, has_levels in columns]


def cells_of(tallies: list[Tally], binner: Binner) -> Cells:
    """Return the cells into which `bin_by` can put the rows that were tallied."""
    for feature, (values, mass, rows) in enumerate(tallies):
        (codes,), scales, has_missing = rank_group(values[None])
        sums = (np.bincount(codes, each, len(scales.values)) for each in (mass / mass.max(), rows))
        binner.add(feature, scales, has_missing, *sums)
    return binner.cells()


def _joined(tallies: Sequence[Tally]) -> Tally:
    return _distinct(Tally(*map(np.concatenate, zip(*tallies, strict=True))))


def _distinct(tally: Tally) -> Tally:
    values, places = np.unique(tally.values, return_inverse=True)
    return Tally(values, np.bincount(places, tally.mass), np.bincount(places, tally.rows))


def _shortened(tally: Tally) -> Tally:
    """Merge runs of light values into their highest. Heavy values and NaN stay by themselves."""
    if len(tally.values) <= 2 * _MOST_VALUES:
        return tally
    mass = capped(tally.mass, _MOST_VALUES)
    below, last = mass.cumsum(), len(mass) - 1
    passing = below.searchsorted(np.arange(1, _MOST_VALUES) * (below[-1] / _MOST_VALUES))
    # The neighbours of a heavy value stay too, because its thresholds lie halfway to them.
    heavy = np.flatnonzero(mass < tally.mass)
    ends = np.concatenate([[0, last - 1, last], passing, heavy - 1, heavy, heavy + 1])
    kept = np.unique(ends.clip(0, last))
    starts = np.append(0, kept[:-1] + 1)
    return Tally(tally.values[kept], *(np.add.reduceat(each, starts) for each in tally[1:]))
