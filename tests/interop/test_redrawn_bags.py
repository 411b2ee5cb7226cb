"""Other libraries redraw a forest's bags from its trees' seeds, the way scikit-learn draws them."""

import pickle

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.utils.fixes import parse_version

import skensemble
from tests.persistence.make_fixtures import FIXTURES
from tests.persistence.models import table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
VALUES = X[:, 0] + RNG.normal(size=90)
LABELS = (VALUES > 0.7).astype(int)
WEIGHT = RNG.uniform(1, 4, 90)

FORESTS = [
    *("RandomForestClassifier", "RandomForestRegressor", "QuantileForestRegressor"),
    *("ExtraTreesClassifier", "ExtraTreesRegressor"),
]
draws_by_weight = pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.9"), reason="weights are not chances yet"
)


def assert_stock_bags(name, weight, **params):
    forest = getattr(skensemble, name)(3, bootstrap=True, random_state=0, **params)
    y = LABELS if is_classifier(forest) else VALUES
    forest.fit(X, y, sample_weight=weight)
    stock = getattr(sklearn.ensemble, name.replace("Quantile", "Random"))
    stock = stock(3, bootstrap=True, **params).fit(X, y, sample_weight=weight)
    for theirs, ours in zip(stock.estimators_, forest.estimators_, strict=True):
        theirs.random_state = ours.random_state
    assert_array_equal(forest.estimators_samples_, stock.estimators_samples_)
    for tree, bag in zip(forest.estimators_, stock.estimators_samples_, strict=True):
        is_leaf = tree.tree_.children_left < 0
        reached = np.bincount(tree.apply(X[np.unique(bag)]), minlength=len(is_leaf))
        assert_array_equal(reached[is_leaf], tree.tree_.n_node_samples[is_leaf])


@pytest.mark.parametrize("name", FORESTS)
@pytest.mark.parametrize("max_samples", [None, 40, 0.5])
def test_bags_are_those_of_scikit_learn(name, max_samples):
    assert_stock_bags(name, None, max_samples=max_samples)


@draws_by_weight
@pytest.mark.parametrize("name", FORESTS)
@pytest.mark.parametrize(
    ("weight", "max_samples"),
    [(WEIGHT, None), (np.ones(90), None), (WEIGHT * 100, 0.5), (WEIGHT * (X[:, 1] > 0), 200)],
)
def test_weighted_bags_are_those_of_scikit_learn(name, weight, max_samples):
    assert_stock_bags(name, weight, max_samples=max_samples)


@draws_by_weight
@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {0: 1, 1: 3.5}])
@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("max_samples", [None, 0.77])
def test_class_weights_draw_as_in_scikit_learn(class_weight, weight, max_samples):
    params = {"class_weight": class_weight, "max_samples": max_samples}
    assert_stock_bags("RandomForestClassifier", weight, **params)


def test_rows_of_zero_weight_only_shorten_the_draw():
    weight = WEIGHT * (X[:, 1] > 0)
    forest = skensemble.RandomForestRegressor(1).fit(X, VALUES, sample_weight=weight)
    full = np.random.RandomState(forest[0].random_state).choice(90, 90, p=weight / weight.sum())
    assert_array_equal(forest.estimators_samples_[0], full[: np.count_nonzero(weight)])


@pytest.mark.parametrize("name", ["RandomForestRegressor", "BaggingRegressor"])
def test_forestci_finds_the_variance_that_it_finds_for_scikit_learn(name):
    forestci = pytest.importorskip("forestci")
    ours, stock = (
        getattr(library, name)(n_estimators=200, random_state=0).fit(X[:30], VALUES[:30])
        for library in (skensemble, sklearn.ensemble)
    )
    counts = [np.bincount(bag, minlength=30) for bag in ours.estimators_samples_]
    assert_array_equal(forestci.calc_inbag(30, ours).T, counts)
    found, expected = (
        forestci.random_forest_error(model, (30, 3), X[30:], calibrate=False).mean()
        for model in (ours, stock)
    )
    assert found == pytest.approx(expected, rel=0.4)
    assert (forestci.random_forest_error(ours, (30, 3), X[30:]) > 0).all()


@pytest.mark.parametrize(
    "file",
    [
        *("RandomForestClassifier.npz", "RandomForestClassifier.pickle", "best-first.npz"),
        *("RandomForestRegressor.npz", "QuantileForestRegressor.npz", "BaggingRegressor.npz"),
    ],
)
def test_saved_models_keep_their_bags_through_a_warm_start(file, tmp_path):
    path = FIXTURES / "v1" / file
    model = skensemble.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    X, labels, values = table()
    y = labels if is_classifier(model) else values
    before = model.estimators_samples_
    skensemble.save(model.set_params(warm_start=True, n_estimators=5).fit(X, y), tmp_path / "m.npz")
    model = skensemble.load(tmp_path / "m.npz")
    assert_array_equal(model.estimators_samples_[:3], before)
    for position, (tree, bag) in enumerate(zip(model, model.estimators_samples_, strict=True)):
        root = tree.tree_.value[0].ravel()
        truth = (y[bag, None] == model.classes_) if is_classifier(model) else y[bag]
        assert_allclose(root, truth.mean(axis=0))
        redrawn = np.random.RandomState(tree.random_state).randint(0, len(y), len(bag))
        assert np.array_equal(bag, redrawn) == (position >= 3 and "Bagging" not in file)
