"""Packed trees: nothing is lost, little is kept, and a mapped file is shared."""

import pickle
import tracemalloc
from dataclasses import fields

import joblib
import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import make_classification, make_friedman1

import skensemble
from skensemble._engine import Tree
from skensemble._engine.storage import Store, narrow, pack
from tests import catalog
from tests.persistence.models import answer, fitted, table


def assert_same_trees(trees, originals):
    for tree, original in zip(trees, originals, strict=True):
        for field in fields(Tree):
            got, expected = (np.asarray(getattr(each, field.name)) for each in (tree, original))
            assert got.shape == expected.shape, field.name
            assert got.astype(expected.dtype).tobytes() == expected.tobytes(), field.name
            assert not (got.ndim and got.flags.writeable), field.name


@pytest.mark.parametrize("seed", range(40))
def test_packing_loses_no_bit(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_outputs = rng.choice([1, 3, 40, 300]), rng.choice([1, 1, 2])
    X = rng.normal(size=(n_rows, 3)).round(rng.choice([0, 1, 15])) * rng.choice([1, 1e200])
    X[:, 2] = rng.integers(rng.choice([3, 100]), size=n_rows)
    X[rng.random(X.shape) < rng.choice([0, 0.2])] = np.nan
    y = rng.integers(rng.choice([1, 2, 7]), size=(n_rows, 2) if n_outputs == 2 else n_rows)
    name = str(rng.choice(["RandomForest", "ExtraTrees"])) + ("Classifier", "Regressor")[seed % 2]
    y = y * rng.choice([1, -0.1]) if seed % 2 else y
    weight = [None, rng.random(n_rows), rng.integers(1, 2**20, n_rows)][seed % 3]
    limit = [{}, {"max_depth": 2}, {"max_leaf_nodes": 6}, {"min_samples_leaf": 4}][rng.integers(4)]
    forest = catalog.make(name, 3, categorical_features=[2], **limit).fit(X, y, weight)
    trees = [member.model_.trees[0] for member in forest]
    assert_same_trees(Store(pack(trees), trees[0].n_values).trees(), trees)


def test_values_that_are_no_counts_are_kept_as_they_are():
    X, y = make_classification(200, 5, random_state=0)
    forest = skensemble.RandomForestClassifier(3, monotonic_cst=[1, -1, 0, 0, 1], random_state=0)
    trees = [member.model_.trees[0] for member in forest.fit(X, y)]
    assert_same_trees(Store(pack(trees), 2).trees(), trees)


@pytest.mark.parametrize(
    ("numbers", "dtype"),
    [
        ([0.0, 255.0], np.uint8),
        ([0, 256], np.uint16),
        ([-0.0, 1.0], np.float32),
        ([0.5, np.inf, np.nan], np.float32),
        ([0.1], np.float64),
        ([1e300, 1e-300], np.float64),
        ([-1, 2], np.int64),
        ([2**32], np.int64),
    ],
)
def test_narrow(numbers, dtype):
    array = np.array(numbers)
    assert narrow(array).dtype == dtype
    assert narrow(array).astype(array.dtype).tobytes() == array.tobytes()


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize(("n_classes", "share"), [(0, 1 / 3), (2, 1 / 3), (6, 1 / 4)])
def test_a_pickle_is_a_fraction_of_scikit_learn_s(family, n_classes, share):
    X, y = make_friedman1(1500, 6, noise=2, random_state=0)
    if n_classes:
        y = y.argsort().argsort() * n_classes // len(y)
    name = family + ("Classifier" if n_classes else "Regressor")
    ours, theirs = (
        len(pickle.dumps(getattr(module, name)(10, random_state=0).fit(X, y)))
        for module in (skensemble, sklearn.ensemble)
    )
    assert ours < share * theirs


def test_a_member_costs_few_bytes_however_wide_the_table():
    X = np.random.default_rng(0).random((20, 500))
    few, many = (
        len(pickle.dumps(skensemble.RandomForestRegressor(n, max_depth=1).fit(X, X[:, 0])))
        for n in (1, 101)
    )
    assert many - few < 100 * 200


def test_class_weights_cost_about_a_byte_a_row():
    X, y = make_classification(20_000, 4, weights=[0.7], random_state=0)
    forest = skensemble.RandomForestClassifier(1, max_depth=1, class_weight="balanced")
    assert len(pickle.dumps(forest.fit(X, y))) < 1.5 * len(y)


def mapped(model, folder):
    joblib.dump(model, folder / "model.joblib")
    return joblib.load(folder / "model.joblib", mmap_mode="r")


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "ExtraTreesRegressor", "BaggingRegressor"]
)
def test_a_mapped_forest_predicts_without_copying_its_nodes(name, tmp_path):
    X, y = make_friedman1(4000, 6, noise=5, random_state=0)
    model = catalog.make(name, 30)
    model.fit(X, y > 14 if is_classifier(model) else y)
    expected = answer(model, X[:10])
    answer(mapped(model, tmp_path), X[:10])  # so that imports are not counted
    tracemalloc.start()
    try:
        loaded = joblib.load(tmp_path / "model.joblib", mmap_mode="r")
        assert_array_equal(answer(loaded, X[:10]), expected)
        private, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert private < (tmp_path / "model.joblib").stat().st_size / 5


@catalog.each(
    ["RandomForestClassifier", "RandomForestRegressor", "weighted", "best-first", "subspaces"]
    + ["IsolationForest", "RandomTreesEmbedding", "GradientBoostingClassifier", "VotingRegressor"]
)
def test_a_mapped_model_gives_the_same_results(name, tmp_path):
    model, X = fitted(name), table(200)[0]
    X[::5, 1] = "Unseen"
    loaded = mapped(model, tmp_path)
    assert_array_equal(answer(loaded, X), answer(model, X))
    if hasattr(model, "decision_path"):
        assert_array_equal(loaded.apply(X), model.apply(X))
        assert (loaded.decision_path(X)[0] != model.decision_path(X)[0]).nnz == 0


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_a_mapped_forest_follows_edits(voting, tmp_path):
    X, y = catalog.problem("RandomForestClassifier")
    model = catalog.make("RandomForestClassifier", 6, voting=voting, max_depth=3).fit(X, y)
    loaded, X = mapped(model, tmp_path), sparse.csr_array(X.clip(0), dtype=np.float32)
    for kept in (slice(None), slice(4), slice(1, None)):
        model.estimators_, loaded.estimators_ = model[kept], loaded[kept]
        assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_mapped_stumps_with_huge_values(tmp_path):
    X, y = np.zeros((4, 1)), np.full(4, 1.5e308)
    assert_array_equal(
        mapped(catalog.make("RandomForestRegressor", 4).fit(X, y), tmp_path).predict(X), y
    )


def test_the_number_of_arrays_does_not_grow_with_the_members():
    X, y = catalog.problem("BaggingRegressor")
    model = catalog.make("BaggingRegressor", 200, max_features=2).fit(X, y)
    buffers = []
    pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    assert 0 < len(buffers) < 10
