"""Shallow boosting trees, grown from histograms, are as exact as any other."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from skensemble._engine import ExactLearner, Rules, Sample, Target, encode, grow
from skensemble._engine.histogram import exact
from tests.engine import oracle
from tests.engine.problems import assert_same_tree, make_problem


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_shallow_trees_match_the_oracle(criterion, seed):
    problem = make_problem(seed, criterion, 40, categorical=seed % 6 == 0, plain=True, max_depth=3)
    limits = [{}, {"min_samples_leaf": 4}, {"min_weight_fraction_leaf": 0.1}][seed % 3]
    rules, target = replace(problem.rules, **limits), problem.target
    (fit,), (sparse_fit,) = (
        ExactLearner(X, problem.n_levels, rules, criterion, target.n_classes).grow(
            target.y.T, problem.weight, [0]
        )
        for X in (problem.X, sparse.csr_array(problem.X))
    )
    weight, is_categorical = problem.weight.astype(float), problem.n_levels > 0
    oracle.check_tree(fit.tree, criterion, problem.X, target.y, weight, rules, is_categorical)
    np.testing.assert_array_equal(fit.leaves, oracle.leaves(fit.tree, problem.X))
    assert_same_tree(fit.tree, sparse_fit.tree)


@pytest.mark.parametrize("seed", range(12))
def test_cuts_inside_bins_are_found(seed, monkeypatch):
    monkeypatch.setattr(exact, "_FEW_CELLS", 0)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 4)).round(3)
    X[:, 3] = X[:, 3].round()
    y = 0.1 * (seed % 4) * np.sin(3 * X[:, :2].T) + rng.standard_t(5, (2, len(X)))
    if seed % 2:
        X[rng.random(X.shape) < 0.1] = np.nan
    weight = [None, rng.random(len(X)), rng.integers(0, 2, len(X))][seed % 3]
    rules = Rules(min_samples_leaf=10, **[{"max_depth": 4}, {"max_leaf_nodes": 9}][seed // 6])
    rules = replace(rules, min_weight_fraction_leaf=0.02 * (seed % 4 > 1))
    learner = ExactLearner(X, np.zeros(4), rules)
    assert learner._shallow.sorted_bins is not None
    fresh = rng.normal(size=(200, 4)) * rng.choice([1, 1, 1, np.nan], (200, 4))
    for own, fit in zip(y, learner._shallow.grow(y, weight, [0, 0]), strict=True):
        target = Target("squared_error", own[:, None])
        (tree,) = grow(encode(X, np.zeros(4)), target, [Sample(0, weight)], rules)
        assert tree.n_nodes == fit.tree.n_nodes
        values = [each.value[oracle.leaves(each, fresh)] for each in (tree, fit.tree)]
        np.testing.assert_allclose(*values)


@pytest.mark.parametrize("gap", [1e4, 1e9, 1e14])
def test_a_far_cluster_does_not_blur_the_splits_within_it(gap):
    X = np.column_stack([np.arange(400) % 2, np.arange(400)]).astype(float)
    y = gap * X[:, 0] + (X[:, 1] > 130)
    ((tree, leaves),) = ExactLearner(X, np.zeros(2), Rules(max_depth=2)).grow(y[None], None, [0])
    np.testing.assert_array_equal(tree.value[leaves, 0], y)


def test_a_cut_without_gain_prepares_the_next():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 3, float)
    y = (X[:, 0] != X[:, 1]).astype(float)
    ((tree, leaves),) = ExactLearner(X, np.zeros(2), Rules(max_depth=3)).grow(y[None], None, [0])
    assert tree.n_leaves == 4
    np.testing.assert_array_equal(tree.value[leaves, 0], y)


@pytest.mark.parametrize("n_rows", [60, 3000])
def test_copies_of_a_column_tie_as_they_do_in_deep_trees(n_rows, monkeypatch):
    monkeypatch.setattr(exact, "_FEW_CELLS", 0)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 1)).repeat(4, axis=1), rng.normal(size=(1, n_rows))
    learner, used = ExactLearner(X, np.zeros(4), Rules(max_depth=3)), set()
    for seed in range(6):
        shallow = learner._shallow.grow(y, None, [seed])[0].tree
        deep = learner._grow_by_depth(y, None, [seed])[0].tree
        np.testing.assert_allclose(shallow.importances(4), deep.importances(4))
        used |= set(shallow.feature[~shallow.is_leaf])
    assert len(used) == 4
