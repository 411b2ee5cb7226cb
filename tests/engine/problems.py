"""Small random problems, full of ties, gaps and awkward weights, and the ways to force a route."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse

from skensemble._engine import Rules, Sample, Target, Tree, encode, grow, memory
from skensemble._engine.core import segments
from skensemble._engine.criteria import class_scorers, classes
from skensemble._engine.depthwise.search import tuning
from skensemble._engine.encoding import columns, flags

CLASS_CRITERIA = ["gini", "entropy", "misclassification", "gain_ratio"]
CRITERIA = [*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]

# For each route, the tuning constants that force it.
GRID, LIST = (("GRID_SHARE", {False: share, True: share}) for share in (-2, 2))
PIECES = [(memory, "PIECE", 12), (memory, "FEW_NUMBERS", 0)]
ROUTES = {
    "grid": [(tuning, *GRID), (tuning, "CELLS_A_ROW", 0)],
    "list": [(tuning, *LIST), (tuning, "CELLS_A_ROW", 0)],
    "screened grid": [(tuning, *GRID), (tuning, "SCREENED_FROM", -1e9)],
    "screened list": [(tuning, *LIST), (tuning, "SCREENED_FROM", -1e9)],
    "running sums": [(class_scorers, "MANY_CLASSES", {"gini": 3, "entropy": 3})],
    "counted": [(tuning, "CELLS_A_ROW", 1e9), (tuning, "BLOCK_COST", 0)],
    "small blocks": [
        (tuning, "BLOCK", 24),
        (tuning, "BLOCK_COST", 0),
        (classes, "_FEW_CLASSES", 4),
    ],
    "short segments": [(segments, "_MANY_SEGMENTS", 1), (segments, "_SHORT", 100)],
    "sparse": [],
    "pieces": PIECES,
    "running pieces": [*PIECES, (class_scorers, "MANY_CLASSES", {"gini": 5, "entropy": 5})],
    "sparse pieces": PIECES,
    "no table of values": [(columns, "VALUES_KEPT_BELOW", 0)],
    "padded": [(tuning, "PADDED_SLOTS", 0)],
    "flags": [(flags, "LEAST_SHARE", 0.1)],
}


@dataclass
class Problem:
    X: np.ndarray
    n_levels: np.ndarray
    target: Target
    weight: np.ndarray
    rules: Rules

    def grow(self, route, monkeypatch, splitter="best", seeds=(0,)):
        with monkeypatch.context() as patch:
            for constant in ROUTES.get(route, []):
                patch.setattr(*constant)
            X = sparse.csr_array(self.X) if route in ("sparse", "sparse pieces") else self.X
            samples = [Sample(seed, self.weight) for seed in seeds]
            return grow(encode(X, self.n_levels, splitter), self.target, samples, self.rules)


def make_problem(seed, criterion, n_rows=24, categorical=False, plain=False, **rules):
    """With `plain`, there is one output, at most two classes, and no limit."""
    rng = np.random.default_rng([seed, CRITERIA.index(criterion)])
    X = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.integers(0, 5, n_rows),
            rng.integers(-2, 3, n_rows) * (rng.random(n_rows) < 0.5),
            np.full(n_rows, rng.integers(2)),
        ]
    )
    if rng.random() < 0.5:
        X[rng.random(X.shape) < 0.15] = np.nan
    n_outputs = 1 if plain or rng.random() < 0.75 else 2
    if criterion in CLASS_CRITERIA:
        n_classes = tuple(2 if plain else int(rng.choice([2, 2, 3, 11])) for _ in range(n_outputs))
        y = np.column_stack([rng.integers(0, k, n_rows) for k in n_classes])
        y[0] = np.array(n_classes) - 1
    else:
        n_classes, y = None, rng.poisson(1.5, (n_rows, n_outputs)) * 1.0
        y *= rng.random((n_rows, 1)) if seed % 2 else 1
    weight = [
        np.ones(n_rows, int),
        rng.integers(0, 4, n_rows),
        rng.integers(1, 200, n_rows),
        rng.random(n_rows),
        10.0 ** rng.uniform(-20, 0, n_rows),
    ][rng.integers(4 if criterion in ("absolute_error", "gain_ratio", "poisson") else 5)]
    if not plain:
        options = [
            {},
            {"min_samples_leaf": 3},
            {"min_samples_split": 6, "max_depth": 3},
            {"min_weight_fraction_leaf": 0.1},
        ]
        if n_outputs == 1 and n_classes in (None, (2,)) and weight.min() > 1e-6:
            options += 2 * [{"monotonic": np.array([1, 0, -1, 0], np.int8)}]
        rules = options[rng.integers(len(options))] | rules
    n_levels = np.array([0, 5 * categorical, 0, 0])
    return Problem(X, n_levels, Target(criterion, y, n_classes), weight, Rules(**rules))


def assert_same_tree(one, other):
    for field in fields(Tree):
        np.testing.assert_array_equal(getattr(one, field.name), getattr(other, field.name))
