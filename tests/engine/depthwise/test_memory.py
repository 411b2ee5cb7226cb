"""Many classes or outputs take little memory beside the model, and give the same trees."""

import numpy as np
import pytest
from scipy import sparse

from skensemble import DecisionTreeClassifier, ExtraTreesRegressor, RandomForestRegressor
from skensemble._engine import Rules, Sample, Target, encode, grow, memory
from tests.engine.problems import CLASS_CRITERIA, CRITERIA, assert_same_tree
from tests.memory import peak_mb


def columns(rng, n_rows, kind):
    X = rng.normal(size=(n_rows, 2))
    X[:4] = np.nan
    if kind == "levels":
        X[:, 0] = rng.integers(0, n_rows // 4, n_rows)
    if kind == "sparse":
        X[rng.random(X.shape) < [0.2, 0.9]] = 0
    return sparse.csr_array(X) if kind == "sparse" else X


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("kind", ["gaps", "levels", "sparse"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_pieces_do_not_change_a_tree(criterion, kind, splitter, monkeypatch):
    rng = np.random.default_rng(0)
    X = columns(rng, 150, kind)
    encoded = encode(X, np.array([37 * (kind == "levels"), 0]), splitter)
    targets = [Target(criterion, rng.poisson(2.0, (150, 9)) * rng.random((150, 1)))]
    if criterion in CLASS_CRITERIA:
        shapes = [(40,), (3,) * 7]
        targets = [Target(criterion, rng.integers(0, k, (150, len(k))), k) for k in shapes]
    for target in targets:
        if kind == "levels":  # rows of a level must agree, or the column is never split
            target.y[::2] = target.y[X[::2, 0].astype(int)]
        for weight in (rng.integers(0, 4, 150), rng.random(150)):
            task = encoded, target, [Sample(0, weight), Sample(1, weight)], Rules(max_depth=3)
            whole = grow(*task)
            with monkeypatch.context() as patch:
                patch.setattr(memory, "PIECE", 150)
                for one, other in zip(whole, grow(*task), strict=True):
                    assert_same_tree(one, other)


@pytest.mark.parametrize(
    ("kind", "is_weighted", "options"),
    [
        ("gaps", False, {}),
        ("gaps", True, {"criterion": "entropy"}),
        ("gaps", False, {"criterion": "gain_ratio"}),
        ("levels", True, {"categorical_features": [0]}),
        ("levels", True, {"categorical_features": [0], "splitter": "random"}),
        ("sparse", True, {}),
        ("sparse", True, {"splitter": "random"}),
    ],
)
def test_many_classes(kind, is_weighted, options):
    rng = np.random.default_rng(0)
    X, y = columns(rng, 10_000, kind), rng.integers(0, 1000, 10_000)
    if kind == "levels":
        y = X[:, 0].astype(int) % 1000
    weight = rng.uniform(1, 2, 10_000) if is_weighted else None
    tree = DecisionTreeClassifier(max_depth=1, **options)
    assert peak_mb(lambda: tree.fit(X, y, weight)) < 50  # a number for each row and class is 80


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=1),
        RandomForestRegressor(3, max_depth=1),
        RandomForestRegressor(1, max_depth=1, criterion="poisson"),
        RandomForestRegressor(1, max_depth=1, criterion="absolute_error", max_features=1),
        ExtraTreesRegressor(3, max_depth=1),
        RandomForestRegressor(1, max_depth=1, categorical_features=[0]),
    ],
)
def test_many_outputs(model):
    rng = np.random.default_rng(0)
    X, y = columns(rng, 10_000, "gaps"), rng.integers(0, 2, (10_000, 200)) * 1.0
    X[:, 0] = rng.integers(0, 100, 10_000)
    assert peak_mb(lambda: model.fit(X, y)) < 55


def test_a_full_tree_is_not_held_twice():
    rng = np.random.default_rng(0)
    X, y = rng.random((5000, 1)), rng.integers(0, 1000, 5000)
    tree = DecisionTreeClassifier(splitter="random", random_state=0)
    assert (
        peak_mb(lambda: tree.fit(X, y, rng.uniform(1, 2, 5000))) < 1.5e-6 * tree.tree_.value.nbytes
    )
