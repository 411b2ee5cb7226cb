"""`tree_` is laid out as scikit-learn's, is read-only, and takes no part in our own work."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree._tree import Tree as StockTree

from tests.interop.tables import fitted, frame, numbers, ours, stock

ARRAYS = ["children_left", "children_right", "feature", "threshold", "impurity", "value"]
ARRAYS += ["n_node_samples", "weighted_n_node_samples"]
NUMBERS = ["node_count", "n_leaves", "max_depth", "n_features", "n_outputs", "max_n_classes"]


@pytest.mark.parametrize("params", [{"max_depth": 3}, {"max_leaf_nodes": 7}])
@pytest.mark.parametrize(
    ("name", "n_outputs"),
    [(f"DecisionTree{task}", n) for task in ("Classifier", "Regressor") for n in (1, 2)],
)
def test_the_view_equals_the_stock_tree(name, n_outputs, params):
    rng = np.random.default_rng(0)
    X, weight = rng.random((300, 3), np.float32), rng.random(300)
    y = (X[:, :n_outputs] * [2, 3][:n_outputs] + rng.random((300, n_outputs))).astype(int)
    view, expected = (
        make(name, min_samples_leaf=20, **params).fit(X, y, sample_weight=weight).tree_
        for make in (ours, stock)
    )
    assert isinstance(view, StockTree)
    for attribute in [*ARRAYS, *NUMBERS, "n_classes"]:
        found, wanted = (
            np.asarray(getattr(view, attribute)),
            np.asarray(getattr(expected, attribute)),
        )
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), attribute
        assert_allclose(found, wanted, atol=1e-6, err_msg=attribute)
    for rows in (X, sparse.csr_matrix(X)):
        assert_array_equal(view.apply(rows), expected.apply(rows))
        assert_allclose(view.predict(rows), expected.predict(rows))
        assert (view.decision_path(rows) != expected.decision_path(rows)).nnz == 0
    assert_array_equal(view.compute_node_depths(), expected.compute_node_depths())
    assert_allclose(
        view.compute_feature_importances(False), expected.compute_feature_importances(False)
    )
    if name == "DecisionTreeRegressor" and n_outputs == 1:
        found, wanted = np.zeros((2, 300))
        view.compute_partial_dependence(X[:, :1].copy(), np.array([0]), found)
        expected.compute_partial_dependence(X[:, :1].copy(), np.array([0]), wanted)
        assert_allclose(found, wanted)


@pytest.mark.parametrize("table", [numbers, frame])
def test_the_view_is_read_only_and_can_be_copied(table):
    model = fitted(ours("DecisionTreeClassifier", max_depth=3), *table())
    for view in (model.tree_, copy.deepcopy(model.tree_), pickle.loads(pickle.dumps(model.tree_))):
        assert type(view) is type(model.tree_)
        for name in [*ARRAYS, "missing_go_to_left"]:
            assert_array_equal(getattr(view, name), getattr(model.tree_, name))
            with pytest.raises(ValueError, match="read-only"):
                getattr(view, name)[0] = 1
        with pytest.raises(AttributeError, match="read-only"):
            view.max_depth = 1
        with pytest.raises(ValueError, match="4 columns"):
            view.apply(np.zeros((2, 3)))


def test_the_view_follows_a_refit():
    model = ours("DecisionTreeRegressor", max_depth=1).fit(*numbers())
    assert model.tree_ is model.tree_
    assert model.set_params(max_depth=2).fit(*numbers()).tree_.max_depth == 2


def test_category_splits_can_be_walked_by_hand():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(6, size=200), rng.random(200)])
    model = ours("DecisionTreeRegressor", max_depth=4, categorical_features=[0])
    view = model.fit(X, X[:, 0] % 3 + X[:, 1]).tree_
    assert not isinstance(view, StockTree)
    assert sorted(view.left_levels) == np.flatnonzero(np.isnan(view.threshold)).tolist()
    kinds = np.select([view.children_left == -1, view.feature == 0], [-1, 1], 0)
    assert view.split_kind.tolist() == kinds.tolist()
    for row, leaf in zip(X, model.apply(X), strict=True):
        node = 0
        while view.children_left[node] != -1:
            x = row[view.feature[node]]
            goes_left = x in view.left_levels.get(node, ()) or x <= view.threshold[node]
            node = (view.children_left if goes_left else view.children_right)[node]
        assert node == leaf


WITHOUT_STOCK_TREES = """
import pickle, sys
import sklearn.ensemble, sklearn.tree
import skensemble, skensemble.tree._view
from tests.interop.tables import fitted, numbers

def forbidden(*args, **kwargs):
    raise AssertionError("scikit-learn's tree code ran")

# Only this function of ours reaches compiled code directly. Python code shows in the profiler.
skensemble.tree._view.stock_tree = forbidden
def watch(frame, event, arg):
    module = str(frame.f_globals.get("__name__"))
    if event == "call" and module.startswith(("sklearn.tree", "sklearn.ensemble")):
        calls.append(f"{module}.{frame.f_code.co_name}")

X, y = numbers(60)
models = []
for name in skensemble.__all__:
    cls = getattr(skensemble, name)
    if name.startswith(("Voting", "Stacking")):
        task = name.removeprefix("Voting").removeprefix("Stacking")
        models.append(cls([("tree", getattr(skensemble, "DecisionTree" + task)(max_depth=2))]))
    elif name.endswith("SearchCV"):
        models.append(cls(skensemble.DecisionTreeRegressor(), {"max_depth": range(1, 11)}, cv=2))
    elif hasattr(cls, "fit"):
        sizes = {key: 2 for key in ("n_estimators", "max_iter") if key in cls().get_params()}
        models.append(cls(**sizes))

calls = []
sys.setprofile(watch)
for model in models:
    saved = pickle.dumps(fitted(model, X, y))
    assert b"sklearn.tree" not in saved and b"sklearn.ensemble" not in saved, model
    for method in ("predict", "predict_proba", "transform", "apply"):
        if hasattr(model, method):
            getattr(pickle.loads(saved), method)(X)
assert not calls, set(calls)
sklearn.tree.DecisionTreeRegressor().fit(X, y)
sys.setprofile(None)
assert calls, "the watch sees nothing"
print(len(models))
"""


def test_fitting_predicting_and_pickling_run_no_stock_tree_code():
    command = [sys.executable, "-c", WITHOUT_STOCK_TREES]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) >= 22


def test_a_view_that_was_read_is_not_pickled():
    model = ours("RandomForestRegressor").fit(*numbers())
    before = pickle.dumps(model)
    assert all(member.tree_.node_count > 1 for member in model)
    assert pickle.dumps(model) == before
