"""Score a categorical feature by the split that gives each of its levels a child."""

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero
from skensemble._engine.criteria.class_risks import CLASS_RISKS
from skensemble._engine.depthwise.search.block import Block
from skensemble._engine.depthwise.search.categories import level_effects
from skensemble._engine.depthwise.search.choice import Finalists
from skensemble._engine.depthwise.search.cuts import CutList
from skensemble._engine.depthwise.search.run_table import Runs


def search_multiway(block: Block, runs: Runs) -> Finalists:
    scorer, n_nodes, name = block.scorer, len(block.nodes.sizes), block.context.rules.multiway
    assert name is not None

    def risks(groups: CutList) -> tuple[Array, Array]:
        weight, shares = scorer.describe(groups.left, groups)
        shares = np.vstack([1 - shares, shares]) if len(shares) == 1 else shares
        return weight, CLASS_RISKS[name](shares, False) * weight

    pairs = CutList(scorer.totals[:, runs.pairs % n_nodes], runs.pairs, n_nodes)
    total, risk = risks(pairs)
    weight, level_risk = risks(CutList(runs.sums, runs.spread(runs.pairs), n_nodes))
    gain = np.maximum(risk - runs.sum(level_risk), 0)
    if name == "gain_ratio":
        rest = runs.spread(total) - weight
        information = weight * np.log1p(rest / weight) / np.log(2)
        score = gain / runs.sum(information)
    else:
        score = gain / risk * pairs.spread(scorer.risk)
    assert block.context.trust is not None
    is_trusted = np.ones(len(score), bool)
    if (trust := block.context.trust(block, runs)) is not None:
        effect, share = level_effects(block, runs, trust)
        between = share * effect * effect + 1e-100
        credit = runs.sum(between * trust) / runs.sum(between)
        is_trusted = credit > 0
        score = np.where(is_trusted, score * credit, -np.inf)
    smallest = runs.reduce(np.minimum, runs.sums[-1])
    score[smallest < block.context.rules.min_samples_leaf] = -np.inf
    if block.context.min_weight is not None:
        least = pairs.spread(block.context.min_weight[block.nodes.tree])
        score[runs.reduce(np.minimum, weight) < least] = -np.inf
    hits = flatnonzero(score >= pairs.spread(pairs.best(score) - block.tolerance))
    no_code = np.zeros(len(hits), runs.codes.dtype)
    best = block.listing(pairs, hits, score[hits], pairs.nodes_with(is_trusted))
    return Finalists(best, no_code, no_code, np.zeros(len(hits), bool))
