"""Single trees, against scikit-learn where neither a tie nor a random draw decides."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence

from skensemble.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

pytestmark = pytest.mark.filterwarnings("error")

TREES = [DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor]

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4)).astype(np.float32)
VALUES = np.exp(X[:, 0] - X[:, 1] * X[:, 2] / 2 + rng.normal(size=400) / 3)
LABELS = np.array(["a", "b", "c"])[np.digitize(VALUES, [0.6, 1.8])]
# Exact in binary, since scikit-learn splits a pure node whose weights sum with a rounding error.
WEIGHT = rng.integers(512, 2048, 400) / 1024


def column(values):
    return np.reshape(values, (-1, 1)).astype(float)


def assert_same_tree(ours, stock):
    assert_array_equal(ours.apply(X), stock.apply(X))
    assert (ours.decision_path(X) != stock.decision_path(X)).nnz == 0
    assert (ours.get_depth(), ours.get_n_leaves()) == (stock.get_depth(), stock.get_n_leaves())
    assert_allclose(ours.feature_importances_, stock.feature_importances_, atol=1e-9)
    assert ours.max_features_ == stock.max_features_


@pytest.mark.parametrize("tree", TREES)
def test_signature_is_that_of_scikit_learn(tree):
    ours = inspect.signature(tree).parameters
    for name, stock in inspect.signature(getattr(sklearn.tree, tree.__name__)).parameters.items():
        assert ours[name].kind == stock.kind
        assert ours[name].default == stock.default or name == "categorical_features"


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 3},
        {"max_depth": 3, "criterion": "poisson"},
        {"min_samples_leaf": 0.05},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.06},
        {"max_leaf_nodes": 7, "min_samples_leaf": 10},
        {"min_impurity_decrease": 0.03, "min_samples_leaf": 10},
        {"ccp_alpha": 0.03, "min_samples_leaf": 10},
        {"monotonic_cst": [1, 0, -1, 0], "max_depth": 3, "min_samples_leaf": 10},
    ],
    ids=str,
)
def test_regressor_equals_scikit_learn(params):
    ours = DecisionTreeRegressor(**params).fit(X, VALUES, WEIGHT)
    stock = sklearn.tree.DecisionTreeRegressor(**params).fit(X, VALUES, WEIGHT)
    assert_same_tree(ours, stock)
    assert_allclose(ours.predict(X), stock.predict(X))


@pytest.mark.parametrize(
    "params",
    [
        {"criterion": "gini"},
        {"criterion": "log_loss"},
        {"class_weight": "balanced"},
        {"class_weight": {"a": 3, "c": 0.5}},
    ],
    ids=str,
)
def test_classifier_equals_scikit_learn(params):
    params = {"max_depth": 3, "min_samples_leaf": 10, **params}
    ours = DecisionTreeClassifier(**params).fit(X, LABELS, WEIGHT)
    stock = sklearn.tree.DecisionTreeClassifier(**params).fit(X, LABELS, WEIGHT)
    assert_same_tree(ours, stock)
    assert_allclose(ours.predict_proba(X), stock.predict_proba(X), atol=1e-12)
    assert_array_equal(ours.predict(X), stock.predict(X))


def test_several_outputs_equal_scikit_learn():
    y = np.column_stack([np.digitize(VALUES, [0.6, 1.8]), X[:, 3] > 0.3])
    ours = DecisionTreeClassifier(max_depth=3).fit(X, y, WEIGHT)
    stock = sklearn.tree.DecisionTreeClassifier(max_depth=3).fit(X, y, WEIGHT)
    assert_array_equal(ours.n_classes_, [3, 2])
    assert_array_equal(ours.predict(X), stock.predict(X))
    for proba, expected in zip(ours.predict_log_proba(X), stock.predict_proba(X), strict=True):
        assert_allclose(np.exp(proba), expected, atol=1e-12)


def test_outputs_keep_their_own_label_types():
    pd = pytest.importorskip("pandas")
    y = pd.DataFrame({"name": ["u", "v"], "count": [7, 9]})
    assert DecisionTreeClassifier().fit([[0], [1]], y).predict([[1]]).tolist() == [["v", 9]]


def test_pruning_path_equals_scikit_learn():
    ours, stock = (
        tree(min_samples_leaf=20, ccp_alpha=1.0).cost_complexity_pruning_path(X, VALUES, WEIGHT)
        for tree in (DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor)
    )
    assert_allclose(ours.ccp_alphas, stock.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, stock.impurities)


def test_partial_dependence_equals_scikit_learn():
    ours = DecisionTreeRegressor(min_samples_leaf=20).fit(X, VALUES)
    stock = sklearn.tree.DecisionTreeRegressor(min_samples_leaf=20).fit(X, VALUES)
    expected = partial_dependence(stock, X, [1], method="recursion", grid_resolution=9)
    found = ours._compute_partial_dependence_recursion(column(expected.grid_values[0]), [1])
    assert_allclose(found, expected.average[0])


def test_partial_dependence_reads_levels_by_value():
    levels = column([10, 20, 30] * 10)
    tree = DecisionTreeRegressor(categorical_features=[0]).fit(levels, [1, 5, 2] * 10)
    assert_allclose(tree._compute_partial_dependence_recursion(column([30, 20]), [0]), [2, 5])


def test_misclassification_and_gain_ratio_choose_their_own_splits():
    def entropy(codes):
        shares = np.bincount(codes)[np.bincount(codes) > 0] / len(codes)
        return -(shares * np.log2(shares)).sum()

    def gain_ratio(left):
        rest = left.mean() * entropy(y[left]) + (~left).mean() * entropy(y[~left])
        return (entropy(y) - rest) / entropy(left.astype(int))

    def accuracy(left):
        return np.bincount(y[left]).max() + np.bincount(y[~left]).max()

    data, y = X[:60], np.digitize(VALUES[:60], [0.6, 1.8])
    cuts = [x <= value for x in data.T for value in np.sort(x)[:-1]]
    for criterion, quality in [("gain_ratio", gain_ratio), ("misclassification", accuracy)]:
        stump = DecisionTreeClassifier(criterion=criterion, max_depth=1).fit(data, y)
        assert quality(stump.apply(data) == 1) == pytest.approx(max(map(quality, cuts)))


@pytest.mark.parametrize("tree", TREES)
def test_zero_weights_equal_dropped_rows(tree):
    y, kept = np.digitize(VALUES, [0.6, 1.8]), np.arange(400) % 3 > 0
    model = tree(min_samples_leaf=0.03, random_state=0)
    expected = model.fit(X[kept], y[kept]).apply(X)
    assert_array_equal(model.fit(X, y, kept * 1e-9).apply(X), expected)


@pytest.mark.parametrize("tree", TREES)
def test_storage_and_pickling_change_nothing(tree):
    data, y = np.where(X > 0.5, X, np.where(X < -2, np.nan, 0)), np.digitize(VALUES, [0.6, 1.8])
    expected = tree(random_state=0).fit(data, y).apply(X)
    model = pickle.loads(pickle.dumps(tree(random_state=0).fit(sparse.coo_array(data), y)))
    assert_array_equal(model.apply(sparse.csc_array(X)), expected)


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("x", [1.7e9 + np.arange(40), 1e-30 * np.arange(40)], ids=["big", "tiny"])
def test_unit_of_a_feature_does_not_matter(tree, x):
    assert tree().fit(column(x), np.arange(40) // 20).score(column(x), np.arange(40) // 20) == 1


@pytest.mark.parametrize(
    ("tree", "y", "message"),
    [
        (DecisionTreeRegressor(monotonic_cst=[1]), VALUES, "has shape 1 but"),
        (DecisionTreeRegressor(monotonic_cst={0: 1}), VALUES, "cannot be a dict"),
        (DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0.5]), VALUES, "-1, 0 or 1"),
        (DecisionTreeRegressor(monotonic_cst=[1] * 4), X, "multiple outputs"),
        (DecisionTreeClassifier(monotonic_cst=[1] * 4), LABELS, "multiclass"),
        (DecisionTreeRegressor(monotonic_cst=[1] * 4, categorical_features=[0]), VALUES, "Categ"),
        (DecisionTreeRegressor(criterion="poisson"), -VALUES, "negative"),
        (DecisionTreeRegressor(criterion="poisson"), 0 * VALUES, "not strictly positive"),
        (DecisionTreeRegressor(criterion="gini"), VALUES, "criterion"),
    ],
)
def test_bad_input_is_named_and_leaves_the_tree_unfitted(tree, y, message):
    with pytest.raises(ValueError, match=message):
        tree.fit(X, y)
    with pytest.raises(NotFittedError):
        tree.predict(X)


def test_friedman_mse_is_squared_error():
    with pytest.warns(FutureWarning, match="friedman_mse"):
        tree = DecisionTreeRegressor(criterion="friedman_mse", max_depth=2)
    expected = DecisionTreeRegressor(max_depth=2).fit(X, VALUES).predict(X)
    assert_array_equal(tree.fit(X, VALUES).predict(X), expected)
