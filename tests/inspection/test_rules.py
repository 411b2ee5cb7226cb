import re

import numpy as np
import pytest

from skensemble.inspection import export_rules
from tests.catalog import each, make
from tests.inspection.cases import labels, mixed


def holds(condition, row):
    """Read one condition as a person would."""
    x = row["abcde".index(re.search(r"\b[a-e]\b", condition)[0])]
    if np.isnan(x):
        return condition.endswith(("is missing", "or missing)"))
    code = re.sub(r"^\((.*) or missing\)$", r"\1", condition).replace(" = ", " == ")
    code = code.replace("is not missing", "< 1e99").replace("is missing", "> 1e99")
    return eval(code, dict.fromkeys("abcde", x))


@each(["DecisionTreeClassifier", "ExtraTreeClassifier", "MultiwayTreeClassifier"])
@pytest.mark.parametrize("seed", range(3))
def test_each_row_meets_the_rule_of_its_leaf_and_no_other(name, seed):
    X, y = mixed(seed=seed)
    tree = make(name, categorical_features=[2]).fit(X, labels(y))
    text = export_rules(tree, feature_names=list("abcde"), decimals=None)
    rules = re.findall(r"^if (.*) then (\d) \(.* of (\d+) rows?\)$", text, re.MULTILINE)
    assert len(rules) == tree.get_n_leaves()
    met = np.array(
        [[all(holds(c, x) for c in rule[0].split(" and ")) for rule in rules] for x in X]
    )
    assert (met.sum(axis=1) == 1).all()
    assert met.sum(axis=0).tolist() == [int(rule[2]) for rule in rules]
    assert [int(rules[i][1]) for i in met.argmax(axis=1)] == tree.predict(X).tolist()
    assert all(len(re.findall(r"\ba\b", rule[0])) <= 1 for rule in rules)


def test_names_levels_and_dates_are_the_users():
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame({"home\ntown": ["Ayr", "Ayr", "Rye, East"]})
    text = export_rules(make("DecisionTreeRegressor").fit(X, [1, 1, 5]))
    assert len(text.splitlines()) == 2
    assert re.search(r"if home\\ntown = (Ayr then 1|'Rye, East' then 5) ", text)
    X = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-03"])})
    assert "day > 2020-01-02 then 2 " in export_rules(make("DecisionTreeRegressor").fit(X, [1, 2]))


@pytest.mark.parametrize("column", [[1e-9, 2e-9, 3e-9], [5, 5.0001, 5.0002]])
def test_rounding_keeps_thresholds_apart(column):
    text = export_rules(make("DecisionTreeRegressor").fit(np.c_[column], [0, 1, 2]))
    low, high = re.search(r"if (\S+) < feature_0 <= (\S+)", text).groups()
    assert float(low) < float(high)


def test_a_lone_leaf_several_outputs_and_linear_leaves():
    assert (
        export_rules(make("DecisionTreeRegressor").fit([[0]], [[1, 2]])) == "always 1, 2 (1 row)\n"
    )
    X = np.arange(60.0)[:, None]
    text = export_rules(make("LinearTreeRegressor").fit(X, abs(X[:, 0] - 30)), feature_names=["t"])
    assert re.search(r"then .*\bt\b", text)
