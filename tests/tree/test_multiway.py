"""The multiway tree, and the worked examples of Tan, Steinbach, Karpatne and Kumar, chapter 3."""

import numpy as np
import pandas as pd
import pytest

from skensemble.tree import DecisionTreeClassifier, MultiwayTreeClassifier, export_text
from skensemble.tree._outline import outline_of
from tests.engine import oracle

LOANS = pd.DataFrame(
    {
        "home owner": ["Yes", "No", "No", "Yes", "No", "No", "Yes", "No", "No", "No"],
        "marital status": [
            {"S": "Single", "M": "Married", "D": "Divorced"}[status] for status in "SMSMDMDSMS"
        ],
        "income": [125, 100, 70, 120, 95, 60, 220, 85, 75, 90],
    }
)
DEFAULTED = [0, 0, 0, 0, 1, 0, 0, 1, 0, 1]
CARS = pd.DataFrame({"type": ["Family"] * 4 + ["Sports"] * 8 + ["Luxury"] * 8})
CAR_CLASS = [0] + [1] * 3 + [0] * 8 + [0] + [1] * 7


def impurity_after_root(model):
    outline = outline_of(model)
    children = outline.children(0)
    return np.average(outline.impurity[children], weights=outline.weight[children])


@pytest.mark.parametrize("tree", [DecisionTreeClassifier, MultiwayTreeClassifier])
@pytest.mark.parametrize(
    ("column", "gini"), [("home owner", 0.343), ("marital status", 0.3), ("income", 0.3)]
)
def test_loan_example(tree, column, gini):
    model = tree(max_depth=1).fit(LOANS[[column]], DEFAULTED)
    assert outline_of(model).impurity[0] == pytest.approx(0.42)
    assert impurity_after_root(model) == pytest.approx(gini, abs=5e-4)
    if column == "income":
        assert outline_of(model).condition(1).operand == 97.5


def test_car_type_example():
    multiway = MultiwayTreeClassifier().fit(CARS, CAR_CLASS)
    assert (multiway.get_depth(), multiway.get_n_leaves()) == (1, 3)
    assert impurity_after_root(multiway) == pytest.approx(0.163, abs=1e-3)
    binary = DecisionTreeClassifier(max_depth=1).fit(CARS, CAR_CLASS)
    assert impurity_after_root(binary) == pytest.approx(0.167, abs=1e-3)
    text = export_text(multiway)
    assert all(f"type = {level}" in text.replace("'", "") for level in CARS["type"])
    shares = multiway.predict_proba(pd.DataFrame({"type": ["Family", "Sports", "Luxury"]}))
    np.testing.assert_allclose(shares[:, 0], [1 / 4, 1, 1 / 8])


def test_gini_gains_where_the_error_does_not():
    X, y = np.array([[0]] * 3 + [[1]] * 7), [0] * 7 + [1] * 3
    after = [
        impurity_after_root(DecisionTreeClassifier(criterion=name).fit(X, y))
        for name in ("gini", "misclassification")
    ]
    np.testing.assert_allclose(after, [0.3429, 0.3], atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification", "gain_ratio"])
def test_each_test_is_the_best_one(criterion, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(0, [3, 7], (60, 2)), rng.normal(size=60)])
    X[rng.random(X.shape) < 0.08] = np.nan
    y, w = rng.integers(0, 2 + seed % 2, (60, 1)), rng.random(60) if seed > 2 else np.ones(60)
    model = MultiwayTreeClassifier(criterion=criterion, max_depth=2, categorical_features=[0, 1])
    outline = outline_of(model.fit(X, y[:, 0], sample_weight=w))
    reaches = model.decision_path(X).toarray().T.astype(bool)[outline.ids]

    def score(groups):
        whole = np.any(groups, axis=0)
        risks = [oracle.risk(criterion, y[rows], w[rows]) for rows in (whole, *groups)]
        information = oracle.entropy(np.array([w[rows].sum() for rows in groups]))
        return (risks[0] - sum(risks[1:])) / (information if criterion == "gain_ratio" else 1)

    assert model.get_depth() == 2
    for node in np.unique(outline.parent[1:]):
        rows, codes = reaches[node], np.nan_to_num(X[:, :2], nan=-1).T
        tests = [[rows & (x == level) for level in np.unique(x[rows])] for x in codes]
        for left in oracle.partitions(X[rows, 2], False):
            side = rows.copy()
            side[rows] = left
            tests.append([side, rows & ~side])
        best = max(score(groups) for groups in tests if len(groups) > 1)
        assert score(reaches[outline.children(node)]) == pytest.approx(best, abs=1e-9)
        for child in outline.children(node):
            condition = outline.condition(child)
            if condition.operator == "=":
                assert (X[reaches[child], condition.feature] == condition.operand[0]).all()


def test_an_unseen_level_joins_the_missing_or_the_largest_child():
    new = pd.DataFrame({"c": ["z", None]})
    seen = pd.DataFrame({"c": list("abbbcd")})
    assert MultiwayTreeClassifier().fit(seen, list("ABBBCD")).predict(new).tolist() == ["B", "B"]
    seen.loc[0, "c"] = None
    assert MultiwayTreeClassifier().fit(seen, list("ABBBCD")).predict(new).tolist() == ["A", "A"]
