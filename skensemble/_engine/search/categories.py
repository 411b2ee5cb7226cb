"""Gather the evidence on the levels of a block's pairs, and put the levels in order."""

from typing import TYPE_CHECKING

import numpy as np

from skensemble._engine.categories import FEW_LEVELS, Evidence, capped_weights
from skensemble._engine.criteria import Criterion
from skensemble._engine.criteria.points import target_points
from skensemble._engine.encoding.columns import RankedColumns
from skensemble._engine.frontier import Frontier, Selection
from skensemble._engine.search import tuning
from skensemble._engine.search.block import Block
from skensemble._engine.search.cuts import CutList
from skensemble._engine.search.reading import Reader
from skensemble._engine.segments import (
    Array,
    SegmentSorter,
    chunks,
    gather,
    ranges,
    sizes_of,
    starts_of,
    where,
)

if TYPE_CHECKING:
    from skensemble._engine.search.runs import Runs

_POWER_STEPS = 3
_TINY = np.finfo(np.float64).tiny


class LevelJudge:
    """Judges the columns of many levels in one batch of trees, starting from their `roots`."""

    def __init__(
        self, encoded: RankedColumns, reader: Reader, criterion: Criterion, roots: Frontier
    ) -> None:
        self._reader, self._criterion = reader, criterion
        self._n_levels = encoded.scales.missing_code * encoded.is_categorical
        self._wide = where(self._n_levels > FEW_LEVELS)
        self._records = np.empty((2, len(roots.sizes), len(self._wide)))
        for place, column in enumerate(self._wide.tolist()):
            for trees in chunks(roots.sizes, tuning.BLOCK):
                evidence = self._evidence(roots.select(roots.tree[trees]), column)
                self._records[:, trees, place] = evidence.record()

    def trust(self, block: Block, runs: "Runs") -> Array | None:
        """Return the trust in each run, in the order of codes, or None if all have few levels."""
        columns, index = gather(block.by_pair(block.columns), runs.pairs), block.nodes.index
        wide = where(gather(self._n_levels, columns) > FEW_LEVELS)
        if not len(wide):
            return None
        columns = gather(columns, wide)
        nodes = block.round.frontier.select(gather(index, gather(runs.pairs, wide) % len(index)))
        record = self._records[:, nodes.tree, self._wide.searchsorted(columns)]
        trust, own = np.ones(len(runs.codes)), ranges(runs.starts[wide], runs.lengths[wide])
        trust[own] = self._evidence(nodes, columns).trust(gather(self._n_levels, columns), record)
        return trust

    def _evidence(self, nodes: Selection, columns: Array | int) -> Evidence:
        """Gather the evidence on one column of each node."""
        weight = self._criterion.weights(nodes).astype(np.float64, copy=False)
        weight = capped_weights(weight, nodes.starts, nodes.sizes)
        pull = target_points(self._criterion, nodes)
        pull -= nodes.spread(nodes.sum(pull * weight) / nodes.sum(weight))
        pull *= weight
        squares = pull * pull
        by_axis = nodes.sum(squares)
        total, widest = np.maximum(by_axis.sum(axis=0), _TINY * 2**40), None
        if len(pull) > 1:  # of class shares, no direction has over twice the variance of an axis
            widest = np.clip(2 * by_axis.max(axis=0) / total, 1 / len(pull), 1)

        codes = self._reader.read(np.broadcast_to(columns, (1, len(total))), nodes)[0]
        order = SegmentSorter(nodes.sizes).order(codes.astype(np.int64))
        codes, is_first = gather(codes, order), np.empty(len(order), bool)
        np.not_equal(codes[1:], codes[:-1], out=is_first[1:])
        is_first[nodes.starts] = True
        first, lengths, level = where(is_first), nodes.sum(is_first), is_first.cumsum() - 1
        squared_sum = sum(np.square(np.bincount(level, gather(axis, order))) for axis in pull)
        squares = np.bincount(level, gather(squares.sum(axis=0), order))
        rows, variance = sizes_of(first, len(order)) * 1.0, total / nodes.sizes
        unit = variance.repeat(lengths)
        sums = rows, squared_sum / unit, squares / unit
        return Evidence(*sums, starts_of(lengths), lengths, variance, widest)


def level_effects(block: Block, runs: "Runs", trust: Array | None) -> tuple[Array, Array]:
    """Return each level's standardized deviation from its node, and its share of the weight.

    With one mean a level, the best subset is a prefix of the order by that mean (Fisher, 1958;
    Breiman et al., 1984). With several, the levels are ordered along their first principal
    component (Coppersmith, Hong and Hosking, 1999).
    """
    starts, lengths = runs.starts, runs.lengths
    levels = CutList(runs.sums, runs.pairs.repeat(lengths), len(block.nodes.sizes))
    scorer, every = block.scorer, np.arange(levels.n_nodes)
    total, centre = scorer.describe(scorer.totals, CutList(scorer.totals, every, levels.n_nodes))
    weight, means = scorer.describe(levels.left, levels)
    deviation = means - levels.spread(centre)
    deviation /= levels.spread(np.sqrt(scorer.total_variance(centre)) + _TINY)
    share = weight / levels.spread(total)
    effect = deviation[0]
    if len(deviation) > 1:
        # Power iteration, from the level that stands out most.
        say = share if trust is None else share * trust * trust
        standing = (say * np.einsum("kr,kr->r", deviation, deviation)).astype(np.float32)
        is_top = standing == np.maximum.reduceat(standing, starts).repeat(lengths)
        top = np.maximum.reduceat(is_top * np.arange(len(is_top)), starts)
        axis = gather(deviation, top, axis=1)
        for step in range(_POWER_STEPS):
            if step:
                axis = np.add.reduceat(deviation * (say * effect), starts, axis=1)
            axis /= np.abs(axis).max(axis=0) + _TINY
            effect = np.einsum("kr,kr->r", deviation, axis.repeat(lengths, axis=1))
    return effect, share
