"""Choose one split for each node from the finalists of all routes."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, owners, ranges
from skensemble._engine.core.ties import break_ties

NO_LEVELS = np.zeros(0, np.int32)
_FIELDS = attrgetter(
    "shortlist.node", "shortlist.feature", "shortlist.score", "low", "high", "missing_left"
)


@dataclass(eq=False)
class Shortlist:
    """The cuts that may tie with the best of their node, out of those scored together."""

    hits: Array  # their places among the scored cuts
    node: Array
    feature: Array
    score: Array
    varying: Array  # the nodes that had any cut, even one against the rules


@dataclass(eq=False)
class Finalists:
    """What a route returns: a shortlist, and how each of its cuts parts the rows."""

    shortlist: Shortlist
    low: Array  # codes, or raw values, up to this go left
    high: Array  # the next code in the node; for a drawn cut, its threshold
    missing_left: Array
    # For category splits: an array of codes, and where in it each cut's listed levels lie.
    listed: tuple[Array, Array, Array] | None = None


@dataclass(eq=False)
class Splits:
    """The winners, in the order of their nodes."""

    node: Array
    feature: Array
    low: Array
    high: Array
    missing_left: Array
    level_split: Array  # with `level_code`: the codes that category splits send left
    level_code: Array


def choose(finalists: list[Finalists], tolerance: Array, seeds: Array) -> Splits:
    """Return each node's best finalist, by the rule for ties."""

    fields = list(map(_FIELDS, finalists))
    joined = fields[0] if len(fields) == 1 else map(np.concatenate, zip(*fields, strict=True))
    node, feature, score, low, high, missing_left = joined
    place = low if low.dtype.kind == "u" else None  # raw values have only one cut a feature
    winner = break_ties(node, score, feature, missing_left, place, tolerance, seeds)
    nodes = flatnonzero(winner >= 0)
    winner = gather(winner, nodes)
    feature, low, high, missing_left = (
        each.take(winner) for each in (feature, low, high, missing_left)
    )
    return Splits(nodes, feature, low, high, missing_left, *_listed_levels(finalists, winner))


def _listed_levels(finalists: list[Finalists], winner: Array) -> tuple[Array, Array]:
    splits, codes, first = [], [], 0
    for some in finalists:
        if some.listed is not None:
            pool, start, size = some.listed
            split = flatnonzero((winner >= first) & (winner < first + len(start)))
            won = winner[split] - first
            splits.append(split[owners(size[won])])
            codes.append(pool[ranges(start[won], size[won])])
        first += len(some.low)
    return (np.concatenate(splits), np.concatenate(codes)) if splits else (NO_LEVELS, NO_LEVELS)
