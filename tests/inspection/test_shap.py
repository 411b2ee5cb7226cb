import pickle
from itertools import product
from math import comb

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import skensemble
from skensemble._engine import partial_dependence
from skensemble.inspection import _tree_shap, shap_values
from tests.catalog import SUPERVISED, each, make
from tests.inspection.cases import labels, mixed

EXPLAINED = [n for n in SUPERVISED if not n.startswith(("AdaBoost", "Linear", "Quantile"))]


def output(model, X):
    if hasattr(model, "n_trees_per_iteration_"):
        return model.decision_function(X) if is_classifier(model) else model.predict(X)
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def brute_force(tree, X):
    """Shapley's formula over all subsets of the columns: (rows, features, values)."""
    n = X.shape[1]
    total = np.zeros((*X.shape, tree.n_values))
    for is_known in map(np.array, product([False, True], repeat=n)):
        worth, size = (
            partial_dependence([tree], X[:, is_known], np.flatnonzero(is_known)),
            sum(is_known),
        )
        for j in range(n):
            total[:, j] += (
                worth / n / (comb(n - 1, size - 1) if is_known[j] else -comb(n - 1, size))
            )
    return total


def fitted(name, **params):
    X, y = mixed()
    if name.startswith("Bagging"):
        tree = make(name.replace("Bagging", "DecisionTree"), categorical_features=[2])
        model = make(name, 3, estimator=tree, **params)
    else:
        model = make(name, 3, categorical_features=[2], **params)
    weight = np.random.default_rng(0).integers(4, size=len(y)) / 3
    return model.fit(X, labels(y) if is_classifier(model) else y, sample_weight=weight)


@each(EXPLAINED)
@pytest.mark.parametrize("n_rows", [3, 70])  # computed directly, and looked up
def test_values_are_shapley_values(name, n_rows):
    model, X = fitted(name), mixed(n_rows, seed=1)[0]
    X[0, 2] = 17  # an unseen level
    result, matrix = shap_values(model, X), model.schema_.read(model, X)
    if hasattr(model, "n_trees_per_iteration_"):
        parts = np.concatenate([brute_force(tree, matrix) for tree in model.model_.trees], axis=2)
        expected = parts.reshape(*X.shape, 3, -1).sum(axis=2) * model.model_.scale
    else:
        members = getattr(model, "estimators_", [model])
        expected = np.mean(
            [brute_force(member.model_.trees[0], matrix) for member in members], axis=0
        )
    np.testing.assert_allclose(result.values, expected.squeeze(), atol=1e-12)
    np.testing.assert_allclose(
        result.base_values + result.values.sum(1), output(model, X), atol=1e-12
    )
    assert not result.values[:, 4].any()


@each([name for name in EXPLAINED if not name.startswith(("Bagging", "Multiway"))])
def test_agrees_with_the_shap_package(name):
    shap = pytest.importorskip("shap")
    X, y = mixed()
    X, model = np.nan_to_num(X).astype(np.float32), make(name)
    model.fit(X, labels(y, 2) if is_classifier(model) else y)
    expected, result = shap.TreeExplainer(skensemble.to_sklearn(model))(X), shap_values(model, X)
    np.testing.assert_allclose(result.values, expected.values, atol=1e-6)
    np.testing.assert_allclose(result.base_values, expected.base_values, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("RandomForestClassifier", {"voting": "hard", "min_samples_leaf": 9}),
        ("BaggingRegressor", {"bootstrap_features": True}),
        ("GradientBoostingRegressor", {"init": DummyRegressor(strategy="median")}),
        ("DecisionTreeRegressor", {"min_samples_split": 1000}),
    ],
)
def test_values_add_up(name, params):
    model, X = fitted(name, **params), mixed(seed=1)[0]
    result = shap_values(model, X)
    np.testing.assert_allclose(
        result.base_values + result.values.sum(1), output(model, X), atol=1e-12
    )


def test_several_outputs():
    X, y = mixed()
    model = make("RandomForestClassifier").fit(X, np.c_[labels(y), labels(-y, 2)])
    result = shap_values(model, X)
    total = result.base_values + result.values.sum(axis=1)
    np.testing.assert_allclose(total, np.hstack(model.predict_proba(X)), atol=1e-12)


@pytest.mark.parametrize("params", [{}, {"max_samples": 2}, {"max_samples": 30, "max_features": 2}])
def test_isolation_forest_is_explained_by_path_length(params):
    X = np.nan_to_num(mixed()[0])
    model = make("IsolationForest", **params).fit(X)
    lengths = []
    for tree, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        n = tree.tree_.n_node_samples[tree.apply(X[:, columns])]
        unsplit = 2 * (np.log(np.maximum(n - 1, 1)) + np.euler_gamma) - 2 * (n - 1) / n
        depth = np.ravel(tree.decision_path(X[:, columns]).sum(axis=1)) - 1
        lengths.append(depth + np.where(n > 2, unsplit, n - 1))
    result = shap_values(model, X)
    total = result.base_values + result.values.sum(axis=1)
    np.testing.assert_allclose(total, np.mean(lengths, axis=0))


def test_a_path_with_very_many_columns_stays_accurate():
    X, y = np.eye(150), np.random.default_rng(0).normal(size=150)
    model = make("DecisionTreeRegressor").fit(X, y)
    assert model.get_depth() == 149
    result = shap_values(model, X[:20])
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), y[:20], atol=1e-10)


def test_blocks_and_storage_change_nothing(monkeypatch):
    X, y = mixed()
    model = make("RandomForestRegressor").fit(X, y)
    expected = shap_values(model, X).values
    for name, size in {"_TESTS": 200, "_ROWS": 50, "_CELLS": 900}.items():
        monkeypatch.setattr(_tree_shap, name, size)
    np.testing.assert_allclose(shap_values(model, sparse.csc_array(X)).values, expected, atol=1e-12)


def test_frames_give_names_and_the_result_pickles():
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame({"town": ["a", "b", None, "a"], "age": [1, 1, 1, 1]})
    result = shap_values(make("DecisionTreeRegressor").fit(X, [0, 4, 8, 0]), X)
    result = pickle.loads(pickle.dumps(result))
    assert result.feature_names == ["town", "age"]
    np.testing.assert_allclose(result.values, [[-3, 0], [1, 0], [5, 0], [-3, 0]], atol=1e-12)


def test_refusals():
    X, y = mixed()
    X = np.nan_to_num(X)
    for model in (
        *map(make, ["AdaBoostRegressor", "LinearTreeRegressor", "QuantileForestRegressor"]),
        make("BaggingRegressor", estimator=Ridge()),
    ):
        with pytest.raises(TypeError, match="^model"):
            shap_values(model.fit(X, y), X)
    with pytest.raises(ValueError, match="init=Ridge"):
        shap_values(make("GradientBoostingRegressor", init=Ridge()).fit(X, y), X)
    for name in EXPLAINED:
        with pytest.raises(NotFittedError):
            shap_values(make(name), X)
