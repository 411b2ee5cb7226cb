"""scikit-learn's own tools give on our models what they give on the stock ones."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import IterativeImputer
from sklearn.inspection import DecisionBoundaryDisplay, partial_dependence

import skensemble
from skensemble import from_sklearn, to_sklearn
from skensemble._compat import stock_class
from tests.interop.tables import NAMES, fitted, frame, names_of, ours, stock

# Without ties, and with no draw in these models, both libraries grow the same trees.
_RNG = np.random.default_rng(0)
X = _RNG.random((300, 4), np.float32).astype(np.float64)
Y = 4 * X[:, 0] + 2 * X[:, 1] * X[:, 2] + _RNG.normal(size=300) / 3
LABELS = (Y > 2.5).astype(int)
UNDRAWN = {"bootstrap": False, "max_features": None, "n_estimators": 2, "min_samples_leaf": 25}


def both(name, **params):
    return ours(name, **params), stock(name, **params)


@pytest.mark.parametrize("name", [*NAMES, "RandomTreesEmbedding"])
def test_isinstance_without_inheritance(name):
    cls = getattr(skensemble, name)
    assert isinstance(cls(), stock_class(name)) == (not name.startswith("Hist"))
    assert not [b for b in cls.__mro__ if b.__module__.startswith(("sklearn.tree", "sklearn.ens"))]


@pytest.mark.parametrize("name", names_of("DecisionTree"))
def test_exporters(name):
    pytest.importorskip("matplotlib")
    first, second = (fitted(each, X, Y, 2) for each in both(name, max_depth=2))
    assert sklearn.tree.export_text(first) == sklearn.tree.export_text(second)
    assert sklearn.tree.export_graphviz(first) == sklearn.tree.export_graphviz(second)
    found, expected = (
        [box.get_text() for box in sklearn.tree.plot_tree(each, filled=True)]
        for each in (first, second)
    )
    assert found == expected


def test_the_stock_exporters_show_no_number_for_a_category_split():
    table, y = frame()
    model = ours("DecisionTreeRegressor", max_depth=1).fit(table[["town"]], y)
    assert "feature_0 <= nan" in sklearn.tree.export_text(model)
    assert "x[0] <= nan" in sklearn.tree.export_graphviz(model)


@pytest.mark.parametrize("features", [[0], [2, 1]])
@pytest.mark.parametrize("name", NAMES[:-1])
def test_partial_dependence(name, features):
    model, source = (fitted(each, X, Y) for each in both(name))
    for first, second in (model, to_sklearn(model)), (from_sklearn(source), source):
        found, expected = (
            partial_dependence(each, X[:40], features, grid_resolution=3)["average"]
            for each in (first, second)
        )
        assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "GradientBoostingClassifier"])
def test_decision_boundary_display(name):
    pytest.importorskip("matplotlib")
    found, expected = (
        DecisionBoundaryDisplay.from_estimator(
            each.fit(X[:, :2], LABELS), X[:, :2], grid_resolution=20, eps=0.1
        ).response
        for each in both(name, max_depth=2)
    )
    assert_allclose(found, expected)


@pytest.mark.parametrize("selector", [SelectFromModel, RFE])
def test_feature_selection(selector):
    found, expected = (
        selector(each).fit(X, Y) for each in both("RandomForestRegressor", **UNDRAWN)
    )
    assert_array_equal(found.get_support(), expected.get_support())
    assert_allclose(found.estimator_.feature_importances_, expected.estimator_.feature_importances_)


def test_calibration():
    found, expected = (
        CalibratedClassifierCV(each, cv=2).fit(X, LABELS).predict_proba(X)
        for each in both("GradientBoostingClassifier", max_depth=1)
    )
    assert_allclose(found, expected, atol=1e-6)


def test_iterative_imputer():
    table = np.column_stack([X, Y])
    table[::5, 4] = np.nan
    found, expected = (
        IterativeImputer(each, skip_complete=True).fit_transform(table)
        for each in both("RandomForestRegressor", **UNDRAWN)
    )
    assert_allclose(found, expected)


def test_our_trees_as_members_of_stock_ensembles():
    found, expected = (
        stock("AdaBoostClassifier", estimator=each).fit(X, LABELS).decision_function(X)
        for each in both("DecisionTreeClassifier", max_depth=1)
    )
    assert_allclose(found, expected)


def test_lightgbm_and_xgboost_in_a_stack():
    lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")
    small = {"n_estimators": 3, "n_jobs": 1}
    members = [
        ("lightgbm", lightgbm.LGBMClassifier(verbose=-1, **small)),
        ("xgboost", xgboost.XGBClassifier(**small)),
    ]
    found, expected = (
        fitted(cls(members, cv=2), X, Y).predict_proba(X)
        for cls in (skensemble.StackingClassifier, stock_class("StackingClassifier"))
    )
    assert_allclose(found, expected, atol=1e-4)
