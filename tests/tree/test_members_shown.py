"""What the exporters show of the members of an ensemble."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import skensemble as ours
from skensemble.tree import export_graphviz, export_text

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["height", "noise", "width"])
y = np.where(X.height + X.width > 0, "large", "small")
TREE = ours.DecisionTreeClassifier(max_depth=3)
FOREST = ours.RandomForestClassifier(2, max_depth=3, max_features=None)


@pytest.mark.parametrize(
    "ensemble",
    [
        FOREST,
        ours.ExtraTreesClassifier(2, max_depth=5, random_state=0),
        ours.BaggingClassifier(TREE, 2),
        ours.AdaBoostClassifier(TREE, n_estimators=2),
        ours.VotingClassifier([("tree", TREE)]),
        ours.StackingClassifier([("tree", TREE)], cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_member_shows_the_users_names_and_labels(ensemble):
    fitted = clone(ensemble).fit(X, y)
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        for shown in (export_text(model.estimators_[0]), export_graphviz(model.estimators_[0])):
            assert all(word in shown for word in ("height", "width", "large", "small"))
            assert not re.search(r"feature_\d|x\[\d", shown)


def test_a_tree_two_ensembles_deep():
    vote = ours.VotingClassifier([("forest", FOREST)]).fit(X, y)
    shown = export_text(vote.estimators_[0].estimators_[0])
    assert "height" in shown and "class: large" in shown


def test_a_member_on_some_columns_shows_those():
    bag = ours.BaggingClassifier(TREE, 6, max_features=1, random_state=0).fit(X, y)
    for member, (column,) in zip(bag.estimators_, bag.estimators_features_, strict=True):
        assert {name for name in X if name in export_text(member)} == {X.columns[column]}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_trees_of_histogram_boosting_add_up_to_its_scores(n_classes):
    table = X.assign(side=np.where(X.width > 0, "left", "right")).drop(columns="width")
    codes = pd.qcut(X.height + 2 * (X.width > 0), n_classes, labels=False)
    model = ours.HistGradientBoostingClassifier(max_iter=3).fit(table, codes)
    assert model.estimators_.shape == (3, 1 if n_classes == 2 else 3)
    total = sum(
        np.column_stack([tree.predict(table) for tree in each]) for each in model.estimators_
    )
    start = model.decision_function(table).reshape(total.shape) - total
    assert_allclose(start, np.broadcast_to(start[0], start.shape), atol=1e-12)
    assert "side" in export_text(model.estimators_[0, 0])
    assert "height" in export_graphviz(model.estimators_[0, 0])
    with pytest.raises(ValueError, match="read-only"):
        model.estimators_[0, 0] = None
    assert len(model.set_params(max_iter=5, warm_start=True).fit(table, codes).estimators_) == 5


def test_a_printed_linear_leaf_reproduces_its_predictions():
    years = pd.DataFrame({"year": rng.uniform(2000, 2020, 200)})
    model = ours.LinearTreeRegressor().fit(years, 1234.56789 * (years.year - 2010))
    text = " ".join(export_text(model).replace("|", " ").split())
    ((intercept, slope),) = re.findall(r"y = (\S+) .*?\+ (\S+) \* year", text)
    assert_allclose(float(intercept) + float(slope) * years.year, model.predict(years), atol=0.01)


def test_multiway_branches_are_in_order_and_labelled():
    size = rng.choice(np.array(["c", "a", None, "b"], dtype=object), 400, p=[0.4, 0.1, 0.3, 0.2])
    model = ours.MultiwayTreeClassifier().fit(pd.DataFrame({"size": size}), size.astype(str))
    assert re.findall(r"class: (\w+)", export_text(model)) == ["a", "b", "c", "None"]
    arrows = re.findall(r'0 -> \d+ \[.*label="([^"]*)"', export_graphviz(model))
    assert [arrow.split("\\n")[0] for arrow in arrows] == ["a", "b", "c", "missing"]


def test_an_edit_of_a_tree_points_to_the_conversion():
    view = clone(TREE).fit(X, y).tree_
    with pytest.raises(ValueError, match="to_sklearn"):
        view.threshold[0] = 1.0
