"""The exporters, against scikit-learn's, against `predict`, and against Graphviz itself."""

import datetime
import inspect
import io
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError

from skensemble.ensemble import RandomForestClassifier
from skensemble.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    export_graphviz,
    export_text,
    plot_tree,
)
from skensemble.tree._export.layout import tidy_columns
from skensemble.tree._outline import Condition, Outline, binary_outline

pd = pytest.importorskip("pandas")

AWKWARD_NAMES = ['say "hi"', "back\\", "\\N\\l", "<b>&amp;", "a&b", "$x_{$", "]", "größe"]


@pytest.fixture
def ax():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    return figure.subplots()


def column(values):
    return np.asarray(values, dtype=float).reshape(-1, 1)


def stock_tree(task, **params):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    signal = X[:, 0] + X[:, 1] * X[:, 2]
    y = {
        "two classes": signal > 0,
        "many classes": np.digitize(signal, np.linspace(-2, 2, 25)),
        "values": signal,
        "two values": np.c_[signal, X[:, 3]],
    }[task]
    name = "DecisionTreeRegressor" if "values" in task else "DecisionTreeClassifier"
    tree = getattr(sklearn.tree, name)(max_depth=4, random_state=0, **params)
    return tree.fit(X, y, sample_weight=rng.integers(1, 4, 300) / 2)


def drawn_text(source):
    """The lines of text in the picture that Graphviz makes."""
    if shutil.which("dot") is None:
        pytest.skip("Graphviz is not installed")
    done = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    picture = ElementTree.fromstring(done.stdout)
    return [text.text.replace("\xa0", " ") for text in picture.iterfind(".//{*}text")]


TASKS = ["two classes", "many classes", "values", "two values"]
PICTURE_OPTIONS = [
    {},
    {"filled": True, "rounded": True, "class_names": True, "node_ids": True},
    {"proportion": True, "label": "root", "precision": 1, "feature_names": list("abcd")},
    {"max_depth": 1, "filled": True, "impurity": False, "label": "none"},
]


@pytest.mark.parametrize("export", [export_text, export_graphviz, plot_tree])
def test_signatures_extend_scikit_learns(export):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    theirs = parameters(getattr(sklearn.tree, export.__name__))
    assert parameters(export)[: len(theirs)] == theirs


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "options", [{}, {"max_depth": 1, "spacing": 1}, {"show_weights": True, "decimals": 4}]
)
def test_text_is_scikit_learns(task, options):
    tree = stock_tree(task)
    assert export_text(tree, **options) == sklearn.tree.export_text(tree, **options)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("options", PICTURE_OPTIONS)
@pytest.mark.parametrize("fancy", [False, True])
def test_graphviz_is_scikit_learns(task, options, fancy):
    tree = stock_tree(task, max_leaf_nodes=9 if fancy else None)
    options = dict(options, leaves_parallel=fancy, rotate=fancy, special_characters=fancy)
    assert export_graphviz(tree, **options) == sklearn.tree.export_graphviz(tree, **options)


@pytest.mark.parametrize(("task", "options"), list(zip(TASKS, PICTURE_OPTIONS, strict=True)))
def test_plot_is_scikit_learns(task, options, ax):
    tree = stock_tree(task)
    theirs = sklearn.tree.plot_tree(tree, ax=ax, **options)
    ours = plot_tree(tree, ax=ax, **options)
    assert [box.get_text() for box in ours] == [box.get_text() for box in theirs]
    assert_allclose([box.xyann for box in ours], [box.xyann for box in theirs])
    assert_allclose(ours[0].get_fontsize(), theirs[0].get_fontsize(), rtol=0.02)
    assert ours[0].get_bbox_patch().get_fc() == theirs[0].get_bbox_patch().get_fc()


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("limit", [{"max_depth": 3}, {"max_leaf_nodes": 6}])
def test_our_tree_prints_as_the_same_tree_of_scikit_learn(name, n_outputs, limit):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
    y = np.c_[X.a + X.b > 0, np.digitize(X.c * X.a, [-0.5, 0.5])][:, -n_outputs:].squeeze()
    weight = rng.uniform(1, 2, 400)
    ours = globals()[name](min_samples_leaf=20, **limit).fit(X, y, sample_weight=weight)
    theirs = getattr(sklearn.tree, name)(min_samples_leaf=20, **limit).fit(X, y, weight)
    options = {"node_ids": True, "proportion": True, "impurity": False}
    assert export_graphviz(ours, **options) == sklearn.tree.export_graphviz(theirs, **options)


@pytest.mark.parametrize(
    ("last_label", "branch", "note"),
    [(0, "<= 0.50 or missing", "or missing"), (1, ">  0.50 or missing", "and not missing")],
)
def test_side_of_missing_values(last_label, branch, note, ax):
    tree = DecisionTreeClassifier().fit(column([0, 0, 1, 1, np.nan]), [0, 0, 1, 1, last_label])
    assert branch in export_text(tree)
    assert export_text(tree).count("missing") == 1
    assert f"x[0] <= 0.5\\n{note}\\n" in export_graphviz(tree)
    assert f"x[0] <= 0.5\n{note}\n" in plot_tree(tree, ax=ax)[0].get_text()


@pytest.mark.parametrize("Tree", [DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier])
def test_present_against_missing(Tree):
    tree = Tree().fit(column([0, 1, np.nan, np.nan]), list("aabb"))
    assert export_text(tree, feature_names=["x"]).splitlines() == [
        "|--- x is not missing",
        "|   |--- class: a",
        "|--- x is missing",
        "|   |--- class: b",
    ]
    assert "x[0] is not missing\\n" in export_graphviz(tree)


def test_stock_tree_that_sends_missing_values_to_the_smaller_side():
    X, y = column([0, np.nan, 1, 1, 1]), [0, 0, 1, 1, 1]
    assert "<= 0.50 or missing" in export_text(sklearn.tree.DecisionTreeClassifier().fit(X, y))


def satisfies(row, branch):
    name, test = branch.split(" ", 1)
    if test.startswith("is "):
        return pd.isna(row[name]) == (test == "is missing")
    if pd.isna(row[name]):
        return test.endswith(" or missing")
    test = test.removesuffix(" or missing")
    if test.endswith("}"):
        levels = test[test.index("{") + 1 : -1].split(", ")
        return (row[name] in levels) == test.startswith("in")
    operator, threshold = test.split(maxsplit=1)
    threshold = pd.Timestamp(threshold) if name == "day" else float(threshold)
    return (row[name] <= threshold) == (operator == "<=")


def test_following_the_text_gives_the_predictions():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "dose": rng.normal(size=300),
            "town": rng.choice(["Oslo", "Bern", "Rome", "Riga", "Kyiv"], 300),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 300), "D"),
        }
    )
    y = X.dose + 2 * X.town.isin(["Bern", "Riga"]) + X.day.dt.month + rng.normal(size=300)
    X = X.mask(rng.random(X.shape) < 0.15)
    tree = DecisionTreeRegressor(max_depth=5, random_state=0).fit(X, y)
    text = export_text(tree, max_depth=None, decimals=None)
    assert "town in {" in text
    assert re.search(r"day <= 2024-0\d-\d\d", text)
    lines = [(line.count("|"), line.split("--- ")[1]) for line in text.splitlines()]
    for row, expected in zip(X.to_dict("records"), tree.predict(X), strict=True):
        depth, reached = 1, []
        for at, line in lines:
            if at != depth:
                continue
            if line.startswith("value"):
                reached.append(float(line[8:-1]))
                break
            depth += satisfies(row, line)
        assert reached == [expected]


def test_dates_and_durations():
    days = pd.to_datetime(["2024-03-01", "2024-03-03"])
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"day": days}), [0, 1])
    assert "day <= 2024-03-02\n" in export_text(tree)
    waits = [datetime.timedelta(hours=1), datetime.timedelta(hours=2)]
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"wait": waits}), [0, 1])
    assert "wait <= 1:30:00\\n" in export_graphviz(tree)


def test_levels_are_the_users_and_cannot_be_misread():
    X = pd.DataFrame({"c": ["a, b", "{", "z"] * 20 + ["other"] * 100})
    tree = DecisionTreeClassifier().fit(X, X.c == "other")
    assert "c in {'a, b', z, '{'}" in export_text(tree)
    codes = column([10, 30] * 20 + [20] * 60)
    tree = DecisionTreeClassifier(categorical_features=[0]).fit(codes, codes[:, 0] == 20)
    assert "feature_0 not in {10, 30}" in export_text(tree)


def test_long_sets_are_whole_in_text_and_cut_short_in_pictures():
    codes = np.arange(1500) % 50
    X = pd.DataFrame({"shop": [f"s{code:02}" for code in codes]})
    tree = DecisionTreeClassifier().fit(X, codes < 20)
    assert all(f"s{code:02}" in export_text(tree) for code in range(20))
    assert "... 8 more}" in export_graphviz(tree)
    assert max(map(len, drawn_text(export_graphviz(tree)))) < 32


def test_every_class_of_several_outputs_is_named():
    y = [["a", "x"], ["b", "y"], ["b", "z"]]
    text = export_text(DecisionTreeClassifier().fit(column([0, 1, 2]), y), show_weights=True)
    assert re.findall(r"class: (.*)", text) == ["[a, x]", "[b, y]", "[b, z]"]
    assert "weights: [[1.00, 0.00], [1.00, 0.00, 0.00]]" in text


def test_single_leaf(ax):
    tree = DecisionTreeClassifier().fit(column([0, 1]), ["only", "only"])
    assert export_text(tree) == "|--- class: only\n"
    assert 'fillcolor="#ffffff"' in export_graphviz(tree, filled=True)
    assert len(plot_tree(tree, ax=ax, filled=True)) == 1


def test_any_depth():
    tree = DecisionTreeClassifier().fit(column(range(1100)), np.arange(1100) % 2)
    assert export_text(tree, max_depth=None).count("class:") == 1100
    assert f"truncated branch of depth {tree.get_depth()}" in export_text(tree, max_depth=0)
    assert export_graphviz(tree).count("->") == 2 * 1099
    depths = [visit.depth for visit in binary_outline(tree).walk()]
    assert len(set(zip(depths, tidy_columns(depths), strict=True))) == len(depths)


@pytest.mark.parametrize("special_characters", [False, True])
@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_graphviz_shows_names_as_spelled(name, special_characters):
    X = pd.DataFrame({name: [name] * 20 + ["plain"] * 30})
    tree = DecisionTreeClassifier().fit(X, X[name] == name)
    source = export_graphviz(
        tree, class_names=[name, name], label="none", special_characters=special_characters
    )
    lines = drawn_text(source)
    assert lines.count(name) == 3
    assert lines[0] == f"{name} in {{{repr(name) if '{' in name else name}}}"


def test_matplotlib_does_not_read_names_as_mathematics(ax):
    tree = DecisionTreeClassifier().fit(column([0, 1]), [0, 1])
    boxes = plot_tree(tree, ax=ax, feature_names=["$\\oops_{$"], class_names=["$5", "$5-$9"])
    ax.figure.savefig(io.BytesIO(), format="png")
    assert boxes[0].get_text().startswith("$\\oops_{$ <= 0.5")


def test_line_break_in_a_name_forges_no_line_of_text():
    tree = DecisionTreeClassifier().fit(column([0, 1]), ["a\n|--- b", "c"])
    assert len(export_text(tree, feature_names=["x\ny"]).splitlines()) == 4


def test_graphviz_writes_files(tmp_path):
    tree = stock_tree("values")
    stream, names = io.StringIO(), list("αβγδ")
    for target in (stream, tmp_path / "a.dot", str(tmp_path / "b.dot")):
        assert export_graphviz(tree, target, feature_names=names) is None
    with pytest.raises(ValueError, match="Length of feature_names"):
        export_graphviz(tree, tmp_path / "a.dot", feature_names=["a"])
    written = {path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
    assert written == {stream.getvalue()} == {export_graphviz(tree, feature_names=names)}


@pytest.mark.parametrize("export", [export_text, export_graphviz, plot_tree])
def test_bad_input(export, ax):
    X, y = np.eye(2), [0, 1]
    with pytest.raises(NotFittedError):
        export(DecisionTreeClassifier())
    with pytest.raises(TypeError, match=r"single decision tree.*`estimators_`"):
        export(RandomForestClassifier(2).fit(X, y))
    with pytest.raises(TypeError, match=r"got DummyClassifier\.$"):
        export(DummyClassifier().fit(X, y))
    tree = DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match="feature_names"):
        export(tree, feature_names=["a"])
    with pytest.raises((ValueError, IndexError), match="class_names"):
        export(tree, class_names=["a"])
    with pytest.raises(ValueError, match="max_depth"):
        export(tree, max_depth=-1)


def test_category_splits_of_a_stock_tree_are_refused():
    if "categorical_features" not in sklearn.tree.DecisionTreeClassifier().get_params():
        pytest.skip("this scikit-learn has no category splits")
    tree = sklearn.tree.DecisionTreeClassifier(categorical_features=[0])
    with pytest.raises(ValueError, match="category splits"):
        export_text(tree.fit(column([0, 1, 2]), [0, 1, 0]))


class ThreeWays(BaseEstimator):
    def fit(self):
        self.levels_ = ["sun", "cloud", "rain"]
        return self

    def _outline(self):
        counts = np.array([6, 1, 2, 3])
        return Outline(
            parent=np.array([-1, 0, 0, 0]),
            ids=np.arange(4),
            n_samples=counts,
            weight=counts,
            impurity=np.zeros(4),
            value=np.arange(4.0).reshape(4, 1, 1),
            has_multiway_tests=True,
            condition=lambda node: Condition(0, "=", (self.levels_[node - 1],), node == 3, True),
            criterion="squared_error",
            n_features=1,
            feature_names=["sky"],
        )


def test_multiway_outline(ax):
    tree = ThreeWays().fit()
    assert export_text(tree).splitlines()[::2] == [
        "|--- sky = sun",
        "|--- sky = cloud",
        "|--- sky = rain or missing",
    ]
    assert '0 -> 3 [label="rain\\nor missing"]' in export_graphviz(tree)
    texts = [annotation.get_text() for annotation in plot_tree(tree, ax=ax)]
    assert texts[0].startswith("sky\n")
    assert texts[2::2] == ["sun", "cloud", "rain\nor missing"]


def test_leaf_labels_of_an_estimators_own():
    class Labelled(DecisionTreeRegressor):
        def _outline(self):
            return replace(binary_outline(self), leaf_label=lambda _, names, __: ["y <", names[0]])

    tree = Labelled().fit(column([0, 1]), [0, 1])
    assert export_text(tree).count("|--- y < feature_0\n") == 2
    source = export_graphviz(tree, feature_names=["a"], special_characters=True)
    assert source.count("y &lt;<br/>a>") == 2


def test_layout_keeps_order_and_distance():
    rng = np.random.default_rng(0)
    for _ in range(30):
        depths = [0]
        for _ in range(60):
            depths.append(int(rng.integers(1, depths[-1] + 2)))
        columns = tidy_columns(depths)
        assert columns.min() == 0
        for depth in set(depths):
            assert (np.diff(columns[np.equal(depths, depth)]) >= 1 - 1e-9).all()
