"""Every route finds the split that an exhaustive search finds, and all grow the same tree."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from skensemble._engine import Predictor, Rules, Sample, Target, encode, grow
from skensemble._engine.core import draws
from skensemble._engine.encoding.columns import DenseColumns
from tests.engine import oracle
from tests.engine.problems import CRITERIA, ROUTES, assert_same_tree, make_problem


def order_at(path):
    """The order of four features in the node that these turns lead to, in the tree of seed 0."""
    seed = draws.root_seeds([0])
    for turn in path:
        seed = draws.child_seeds(seed)[turn : turn + 1]
    return draws.drawn_features(seed, 4, np.arange(4)[:, None])[:, 0].tolist()


def check(problem, tree, exhaustive=True):
    target, weight = problem.target, problem.weight.astype(float)
    arguments = target.criterion, problem.X, target.y, weight, problem.rules, problem.n_levels > 0
    oracle.check_tree(tree, *arguments, exhaustive, order_at)


def grow_by_all_routes(problem, monkeypatch, splitter="best"):
    tree, *others = (problem.grow(route, monkeypatch, splitter)[0] for route in ROUTES)
    for other in others:
        assert_same_tree(tree, other)
    return tree


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("criterion", CRITERIA)
def test_search_is_exact(criterion, seed, monkeypatch):
    problem = make_problem(seed, criterion)
    check(problem, grow_by_all_routes(problem, monkeypatch))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_category_split_is_the_best_of_all_subsets(criterion, seed, monkeypatch):
    problem = make_problem(seed, criterion, n_rows=30, categorical=True, plain=True)
    problem.X[:, 0] = 0
    check(problem, grow_by_all_routes(problem, monkeypatch))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_random_draws_keep_the_rules_on_every_route(
    criterion, splitter, categorical, seed, monkeypatch
):
    problem = make_problem(seed, criterion, 40, categorical, max_features=1 + seed % 2)
    tree = grow_by_all_routes(problem, monkeypatch, splitter)
    check(problem, tree, exhaustive=splitter == "best" and not categorical)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_tree_does_not_depend_on_its_batch(criterion, splitter, monkeypatch):
    for seed in range(3):
        problem = make_problem(seed, criterion, 400, seed == 2, max_features=2)
        together = problem.grow(None, monkeypatch, splitter, seeds=range(12))
        assert_same_tree(together[7], problem.grow(None, monkeypatch, splitter, seeds=[7])[0])


@pytest.mark.parametrize("container", [np.array, sparse.csc_array])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_search_goes_on_while_drawn_features_are_constant(container, splitter):
    rng = np.random.default_rng(0)
    X = np.eye(60, 300)[:, rng.permutation(300)]
    y = rng.integers(0, 3, (60, 1))
    columns = encode(container(X), np.zeros(300), splitter)
    (tree,) = grow(columns, Target("gini", y, (3,)), [Sample(0)], Rules(max_features=2))
    np.testing.assert_array_equal(Predictor([tree]).total(X).argmax(axis=1), y[:, 0])


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_view_of_columns_equals_a_copy_of_them(splitter):
    problem = make_problem(0, "gini", 60, plain=True, max_features=2)
    view = np.array([2, 0, 2, 1])
    trees = [
        grow(encode(X, np.zeros(4), splitter), problem.target, [Sample(3, None, view)], Rules())[0]
        for X in (problem.X, sparse.csr_array(problem.X))
    ]
    assert_same_tree(*trees)
    arguments = problem.X[:, view], problem.target.y, np.ones(60), Rules(), np.zeros(4, bool)
    oracle.check_tree(trees[0], "gini", *arguments, exhaustive=splitter == "best")


def test_ties_between_features_are_broken_evenly():
    X = np.repeat(np.arange(4.0)[:, None], 5, axis=1)
    target = Target("gini", np.array([[0], [0], [1], [1]]), (2,))
    for max_features in (None, 2):
        samples = [Sample(seed) for seed in range(2000)]
        trees = grow(encode(X, np.zeros(5)), target, samples, Rules(max_features=max_features))
        counts = np.bincount([tree.feature[0] for tree in trees])
        assert counts.min() > 330 and counts.max() < 470


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_large_nodes_are_cut_exactly(criterion):
    rng = np.random.default_rng(0)
    x = rng.random(70_000)
    y = (rng.random(len(x)) < 0.4 + 0.05 * x).astype(int)
    target = Target(criterion, y[:, None], (2,) if criterion == "gini" else None)
    (tree,) = grow(encode(x[:, None], np.zeros(1)), target, [Sample(0)], Rules(max_depth=1))
    n_left = np.arange(1, len(x))
    excess = y[x.argsort()].cumsum()[:-1] - n_left * y.mean()
    assert tree.n_samples[1] == n_left[(excess**2 / (n_left * (len(x) - n_left))).argmax()]


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("n_classes", [None, 2, 12])
def test_routes_agree_on_data_that_fills_many_blocks(n_classes, splitter, monkeypatch):
    """Only large frontiers overflow the node bits of a key, or mix routes within a depth."""
    monkeypatch.setattr("skensemble._engine.encoding.columns.WRITTEN_OUT", ())
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25_000, 6)) * [1e4, 1e4, 30, 3, 1, 0.4]
    X = (
        X.round().astype(np.float32)
        if n_classes == 2
        else np.where([0, 0, 1, 1, 1, 1], X.round(), X)
    )
    y = np.sin(X).sum(axis=1, keepdims=True) + rng.normal(size=(len(X), 1))
    target = Target("squared_error", y)
    if n_classes:
        target = Target("gini", np.floor(y).astype(int) % n_classes, (n_classes,))
    samples = [Sample(seed, rng.poisson(1, len(X))) for seed in range(2)]
    rules = Rules(max_features=3 if n_classes else None)
    dense, stored = (
        grow(encode(data, np.zeros(6), splitter), target, samples, rules)
        for data in (X, sparse.csr_array(X))
    )
    for pair in zip(dense, stored, strict=True):
        assert_same_tree(*pair)


def with_flags(problem, n_flags):
    """Add columns of two values, of which some are rare, some common and some constant."""
    rng = np.random.default_rng(n_flags)
    is_high = rng.random((len(problem.X), n_flags)) < rng.choice([0, 0.05, 0.5, 0.9], n_flags)
    X = np.hstack(
        [problem.X, is_high * rng.choice([1, 2.5], n_flags) - rng.integers(2, size=n_flags)]
    )
    rules = problem.rules
    if rules.monotonic is not None:
        rules = replace(rules, monotonic=rng.integers(-1, 2, X.shape[1]))
    return replace(problem, X=X, n_levels=np.pad(problem.n_levels, (0, n_flags)), rules=rules)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("criterion", CRITERIA)
def test_flags_are_searched_exactly(criterion, seed, monkeypatch):
    problem = with_flags(make_problem(seed, criterion), 6)
    check(problem, problem.grow("flags", monkeypatch)[0])


@pytest.mark.parametrize("max_features", [None, 3, 30])
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_flags_of_several_words_grow_the_same_trees(criterion, splitter, max_features, monkeypatch):
    for seed in range(3):
        problem = with_flags(
            make_problem(seed, criterion, 90, seed == 2, max_features=max_features), 140
        )
        packed, stored = (
            problem.grow(way, monkeypatch, splitter, [0, 1]) for way in ("flags", "sparse")
        )
        for pair in zip(packed, stored, strict=True):
            assert_same_tree(*pair)


@pytest.mark.parametrize(("share_set", "is_packed"), [(0.05, True), (0.5, False), (0.95, True)])
def test_only_lopsided_flags_are_packed(share_set, is_packed):
    X = (np.random.default_rng(0).random((500, 20)) < share_set).astype(float)
    assert (encode(X, np.zeros(20)).flags is not None) == is_packed


@pytest.mark.parametrize(("density", "is_written_out"), [(0.01, False), (0.2, True)])
def test_only_well_filled_sparse_matrices_are_written_out(density, is_written_out):
    X = sparse.random_array((1000, 100), density=density, format="csr", rng=0)
    assert isinstance(encode(X, np.zeros(100)), DenseColumns) == is_written_out


def test_dense_and_sparse_agree_where_a_wide_category_earns_nothing():
    """Such nodes go on to further features, from different places in their random orders."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 60, 3000), rng.random((3000, 11)) < 0.1]).astype(float)
    target = Target("squared_error", rng.normal(size=(3000, 1)))
    samples, n_levels = [Sample(seed) for seed in range(4)], np.array([60] + [0] * 11)
    dense, stored = (
        grow(encode(data, n_levels), target, samples, Rules(max_features=2))
        for data in (X, sparse.csc_array(X))
    )
    for pair in zip(dense, stored, strict=True):
        assert_same_tree(*pair)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("weights", ["heavy counts", "real"])
def test_many_classes_take_memory_by_the_row(criterion, weights):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6000, 2)), rng.integers(0, 400, (6000, 1))
    weight = rng.integers(1, 255, 6000) if weights == "heavy counts" else rng.uniform(1, 9, 6000)
    columns, rules = encode(X, np.zeros(2)), Rules(max_depth=1, min_samples_leaf=2)
    tracemalloc.start()
    (tree,) = grow(columns, Target(criterion, y, (400,)), [Sample(0, weight)], rules)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 400 * 4

    def risks(by_class):
        shares = by_class / by_class.sum(axis=1, keepdims=True)
        loss = 1 - shares if criterion == "gini" else -np.log2(shares + (shares == 0))
        return (by_class * loss).sum(axis=1)

    by_row = np.eye(400)[y[:, 0]] * weight[:, None]
    sides = (by_row[x.argsort()] for x in X.T)
    best = min(
        (risks(own.cumsum(0))[1:-2] + risks(own[::-1].cumsum(0))[-3:0:-1]).min() for own in sides
    )
    assert (tree.weight * tree.impurity)[1:].sum() == pytest.approx(best, rel=1e-11)
