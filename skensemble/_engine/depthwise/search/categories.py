"""Gather the evidence on the levels of a block's pairs, and put the levels in order."""

from functools import lru_cache

import numpy as np

from skensemble._engine.core.categories import FEW_LEVELS, Evidence, capped_weights
from skensemble._engine.core.frontier import Frontier, Selection
from skensemble._engine.core.segments import (
    Array,
    Segments,
    SegmentSorter,
    chunks,
    first_of_each,
    flatnonzero,
    gather,
    ranges,
    sizes_of,
    starts_of,
)
from skensemble._engine.criteria import Measures
from skensemble._engine.criteria.points import target_points
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.cuts import CutList
from skensemble._engine.depthwise.search.reading import Reader
from skensemble._engine.depthwise.search.run_table import Runs
from skensemble._engine.encoding.columns import RankedColumns

_POWER_STEPS = 3
_CELLS_A_ROW = 4  # up to which counting levels is cheaper than sorting them
_TINY = np.finfo(np.float64).tiny


class LevelJudge:
    """Judges the columns of many levels in one batch of trees, starting from their `roots`."""

    def __init__(
        self, encoded: RankedColumns, reader: Reader, measures: Measures, roots: Frontier
    ) -> None:
        self._reader = reader
        self._n_levels = encoded.scales.missing_code * encoded.is_categorical
        self._wide = flatnonzero(self._n_levels > FEW_LEVELS)
        self._records = np.empty((2, len(roots.sizes), len(self._wide)))
        for place, column in enumerate(self._wide.tolist()):
            for trees in chunks(roots.sizes, tuning.BLOCK):
                evidence = self._evidence(measures, roots.select(roots.tree[trees]), column)
                self._records[:, trees, place] = evidence.record()

    def trust(self, block: Block, runs: Runs) -> Array | None:
        """Return the trust in each run, in the order of codes, or None if all have few levels."""
        columns, index = gather(block.by_pair(block.columns), runs.pairs), block.nodes.index
        wide = flatnonzero(gather(self._n_levels, columns) > FEW_LEVELS)
        if not len(wide):
            return None
        columns = gather(columns, wide)
        nodes = block.context.frontier.select(gather(index, gather(runs.pairs, wide) % len(index)))
        record = self._records[:, nodes.tree, self._wide.searchsorted(columns)]
        trust, own = np.ones(len(runs.codes)), ranges(runs.starts[wide], runs.sizes[wide])
        trust[own] = self._evidence(block.context.measures, nodes, columns).trust(
            gather(self._n_levels, columns), record
        )
        return trust

    def _evidence(self, measures: Measures, nodes: Selection, columns: Array | int) -> Evidence:
        """Gather the evidence on one column of each node."""
        weight = measures.criterion.weights(nodes).astype(np.float64, copy=False)
        weight = capped_weights(weight, nodes)
        pull = target_points(measures, nodes)
        pull -= nodes.spread(nodes.sum(pull * weight) / nodes.sum(weight))
        pull *= weight
        squares = pull * pull
        by_axis = nodes.sum(squares)
        total, widest = np.maximum(by_axis.sum(axis=0), _TINY * 2**40), None
        if len(pull) > 1:  # of class shares, no direction has over twice the variance of an axis
            widest = np.clip(2 * by_axis.max(axis=0) / total, 1 / len(pull), 1)

        level, rows, lengths = self._number_levels(nodes, np.broadcast_to(columns, len(total)))
        squared_sum = sum(np.square(np.bincount(level, axis)) for axis in pull)
        squares = np.bincount(level, squares[0] if len(squares) == 1 else squares.sum(axis=0))
        variance = total / nodes.sizes
        groups = Segments(lengths)
        unit = groups.spread(variance)
        sums = rows.astype(np.float64), squared_sum / unit, squares / unit
        return Evidence(*sums, groups, variance, widest)

    def _number_levels(self, nodes: Selection, columns: Array) -> tuple[Array, Array, Array]:
        """Return each row's level among those present, each level's rows and each node's levels."""
        codes, widths = self._reader.read(columns[None], nodes)[0], self._n_levels[columns] + 1
        if widths.sum() <= _CELLS_A_ROW * len(codes):
            first = starts_of(widths)
            cell = nodes.spread(first) + codes
            rows = np.bincount(cell)
            filled = flatnonzero(rows != 0)
            number = np.empty(len(rows), np.intp)
            number[filled] = np.arange(len(filled))
            lengths = sizes_of(filled.searchsorted(first), len(filled))
            return gather(number, cell), gather(rows, filled), lengths
        order = SegmentSorter(nodes).order(codes.astype(np.int64))
        codes, is_first = gather(codes, order), np.empty(len(order), bool)
        np.not_equal(codes[1:], codes[:-1], out=is_first[1:])
        is_first[nodes.starts] = True
        level = np.empty(len(order), np.intp)
        level[order] = is_first.cumsum() - 1
        return level, sizes_of(flatnonzero(is_first), len(order)), nodes.sum(is_first)


def level_effects(block: Block, runs: Runs, trust: Array | None) -> tuple[Array, Array]:
    """Return each level's standardized deviation from its node, and its share of the weight.

    With one mean a level, the best subset is a prefix of the order by that mean (Fisher, 1958;
    Breiman et al., 1984). With several, the levels are ordered along their first principal
    component (Coppersmith, Hong and Hosking, 1999).
    """
    scorer, n_nodes, pieces = block.scorer, len(block.nodes.sizes), runs.pieces(block.scorer)
    whole, owner = CutList(scorer.totals, np.arange(n_nodes), n_nodes), runs.owner
    total, centre = scorer.describe(scorer.totals, whole)
    unit = np.sqrt(scorer.total_variance(centre)) + _TINY
    share, effect = np.empty((2, len(owner)))

    @lru_cache(maxsize=1)  # most runs are one piece, and are then described only once
    def deviations(piece: int) -> Array:
        part = pieces[piece]
        levels = CutList(runs.words(scorer, part), gather(runs.pairs, owner[part]), n_nodes)
        weight, means = scorer.describe(levels.left, levels)
        share[part] = weight / levels.spread(total)
        deviation = means - levels.spread(centre)
        deviation /= levels.spread(unit)
        return deviation

    for piece, part in enumerate(pieces):
        own = deviations(piece)
        effect[part] = own[0] if len(own) == 1 else np.einsum("kr,kr->r", own, own)
    if len(centre) == 1:
        return effect, share
    # Power iteration, from the level that stands out most.
    influence = share.copy() if trust is None else share * trust * trust
    standing = (influence * effect).astype(np.float32)
    is_top = standing == runs.spread(runs.highest(standing))
    pull = np.zeros(len(owner))
    pull[runs.highest(is_top * np.arange(len(is_top)))] = 1
    for _ in range(_POWER_STEPS):
        axis = np.zeros((len(centre), len(runs.pairs)))
        for piece, part in enumerate(pieces):
            starts = first_of_each(owner[part])
            pairs = slice(owner[part][0], owner[part][-1] + 1)
            axis[:, pairs] += np.add.reduceat(deviations(piece) * pull[part], starts, axis=1)
        axis /= np.abs(axis).max(axis=0) + _TINY
        for piece, part in enumerate(pieces):
            effect[part] = np.einsum("kr,kr->r", deviations(piece), gather(axis, owner[part], 1))
        pull = influence * effect
    return effect, share
