"""Best-first order, least gain and pruning, against naive procedures on the full tree."""

from dataclasses import replace

import numpy as np
import pytest

from skensemble._engine import Predictor, Rules, Sample, Target, encode, grow, pruning_path
from skensemble._engine.encoding.scales import between


def grower(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 3))
    y = (np.sign(X[:, 0]) * np.sign(X[:, 1]) + rng.normal(size=150))[:, None]
    columns, target = encode(X, np.zeros(3)), Target("squared_error", y)
    samples = [Sample(seed, rng.random(150)) for seed in range(3)]
    return X, lambda **rules: grow(columns, target, samples, Rules(max_features=2, **rules))


def risks(tree):
    return tree.impurity * tree.weight / tree.weight[0]


def gain(tree, node):
    left = node + tree.step[node]
    return risks(tree)[node] - risks(tree)[left : left + 2].sum()


def children(tree, node):
    return [node + tree.step[node], node + tree.step[node] + 1]


def leaves_below(tree, node):
    waiting, leaves = [node], []
    while waiting:
        node = waiting.pop()
        waiting += children(tree, node) if tree.step[node] else []
        leaves += [] if tree.step[node] else [node]
    return leaves


def assert_has_leaves(tree, full, leaves):
    np.testing.assert_array_equal(
        np.sort(tree.value[tree.is_leaf, 0]), np.sort(full.value[leaves, 0])
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("max_leaf_nodes", [2, 5, 20, 1000])
def test_best_first_growth(seed, max_leaf_nodes):
    _, grown = grower(seed)
    for full, tree in zip(grown(), grown(max_leaf_nodes=max_leaf_nodes), strict=True):
        leaves, made = [0], [0]
        while len(leaves) < max_leaf_nodes and full.step[leaves].any():
            best = max((n for n in leaves if full.step[n]), key=lambda n: gain(full, n))
            leaves = [n for n in leaves if n != best] + children(full, best)
            made += children(full, best)
        np.testing.assert_array_equal(tree.value, full.value[made])


@pytest.mark.parametrize("seed", range(4))
def test_least_gain(seed):
    _, grown = grower(seed)
    for full, tree in zip(grown(), grown(min_impurity_decrease=0.01), strict=True):
        waiting, leaves = [0], []
        while waiting:
            node = waiting.pop()
            if full.step[node] and gain(full, node) >= 0.01:
                waiting += children(full, node)
            else:
                leaves.append(node)
        assert_has_leaves(tree, full, leaves)


@pytest.mark.parametrize("seed", range(2))
def test_pruning_cuts_the_weakest_link_each_time(seed):
    _, grown = grower(seed)
    full = grown(min_samples_leaf=3)[0]
    pruned, path = replace(full, step=full.step.copy()), [(0, risks(full)[full.is_leaf].sum())]
    alphas, impurities = pruning_path(full)
    while pruned.step[0]:
        links, waiting = [], [0]
        while waiting:
            node = waiting.pop()
            if pruned.step[node]:
                below = leaves_below(pruned, node)
                links.append(
                    ((risks(full)[node] - risks(full)[below].sum()) / (len(below) - 1), node)
                )
                waiting += children(pruned, node)
        alpha, node = min(links)
        pruned.step[node] = 0
        leaves = leaves_below(pruned, 0)
        assert_has_leaves(grown(min_samples_leaf=3, ccp_alpha=alphas[len(path)])[0], full, leaves)
        path.append((alpha, risks(full)[leaves].sum()))
    np.testing.assert_allclose(np.column_stack([alphas, impurities]), path)


def test_decision_path_lists_each_leafs_ancestors():
    X, grown = grower(0)
    for tree in (grown()[0], grown(max_leaf_nodes=9)[0]):
        predictor, ids, parents = Predictor([tree]), tree.public_ids(), tree.parents()
        for row, node in zip(
            predictor.decision_path(X).toarray(), predictor.leaves(X)[:, 0], strict=True
        ):
            path = [node]
            while path[-1]:
                path.append(parents[path[-1]])
            np.testing.assert_array_equal(np.flatnonzero(row), ids[path[::-1]])


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (0.1, 0), (1e-9, 0), (0.37, -5), (1, 1e6)])
def test_decimals_on_a_midpoint_go_left_in_any_unit(unit, offset):
    grid = np.arange(-300, 300) / 100 * unit + offset
    threshold = between(grid[:-2], grid[2:], np.full(598, unit / 100))
    assert ((grid[1:-1] <= threshold + 1e-15 * unit) & (threshold < grid[1:-1] + unit / 300)).all()
    if offset < 1e6:
        assert (grid[1:-1].astype(np.float32) <= threshold).all()


def test_thresholds_part_neighbours_at_the_limits_of_float64():
    low = np.array([-1.7e308, 1.0, 0.0, 1.7e308, -5e-324])
    high = np.array([1.7e308, *np.nextafter(low[1:], np.inf)])
    threshold = between(low, high, np.full(5, np.nan))
    assert ((low <= threshold) & (threshold < high)).all()
