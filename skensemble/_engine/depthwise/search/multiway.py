"""Score a categorical feature by the split that gives each of its levels a child."""

from typing import TYPE_CHECKING

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero
from skensemble._engine.criteria.class_risks import CLASS_RISKS
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.categories import level_effects
from skensemble._engine.depthwise.search.cuts import CutList

if TYPE_CHECKING:
    from skensemble._engine.depthwise.search.runs import Runs


def search_multiway(block: Block, runs: "Runs") -> None:
    scorer, n_nodes, name = block.scorer, len(block.nodes.sizes), block.round.rules.multiway
    assert name is not None

    def risks(groups: CutList) -> tuple[Array, Array]:
        weight, shares = scorer.describe(groups.left, groups)
        shares = np.vstack([1 - shares, shares]) if len(shares) == 1 else shares
        return weight, CLASS_RISKS[name](shares, False) * weight

    pairs = CutList(scorer.totals[:, runs.pairs % n_nodes], runs.pairs, n_nodes)
    total, risk = risks(pairs)
    weight, level_risk = risks(CutList(runs.sums, runs.pairs.repeat(runs.lengths), n_nodes))
    gain = np.maximum(risk - np.add.reduceat(level_risk, runs.starts), 0)
    if name == "gain_ratio":
        rest = total.repeat(runs.lengths) - weight
        information = weight * np.log1p(rest / weight) / np.log(2)
        score = gain / np.add.reduceat(information, runs.starts)
    else:
        score = gain / risk * pairs.spread(scorer.risk)
    assert block.round.levels is not None
    is_trusted = np.ones(len(score), bool)
    if (trust := block.round.levels.trust(block, runs)) is not None:
        effect, share = level_effects(block, runs, trust)
        between = share * effect * effect + 1e-100
        credit = np.add.reduceat(between * trust, runs.starts) / np.add.reduceat(
            between, runs.starts
        )
        is_trusted = credit > 0
        score = np.where(is_trusted, score * credit, -np.inf)
    block.round.varies[block.nodes.index[pairs.node[is_trusted]]] = True
    smallest = np.minimum.reduceat(runs.sums[-1], runs.starts)
    score[smallest < block.round.rules.min_samples_leaf] = -np.inf
    if block.round.min_weight is not None:
        least = pairs.spread(block.round.min_weight[block.nodes.tree])
        score[np.minimum.reduceat(weight, runs.starts) < least] = -np.inf
    tolerance = block.round.tolerance[block.nodes.index]
    hits = flatnonzero(score >= pairs.spread(pairs.best(score) - tolerance))
    no_code = np.zeros(len(hits), runs.codes.dtype)
    block.nominate(pairs, hits, score[hits], no_code, no_code)
