"""Time searches as tutorials write them: ours, and each peer inside scikit-learn's search.

Every search runs in full, refit included, on one core.
"""

import argparse
import json
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import pandas as pd
from scipy.stats import gmean, randint
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Data, classes, friedman, mixed
from benchmarks.models import (
    BOOSTING,
    EXTRA,
    FOREST,
    HISTOGRAM,
    INTEL,
    LIGHTGBM,
    OURS,
    STOCK,
    TREE,
    is_installed,
    make_model,
    module_of,
)

PLAIN = f"{OURS}, in scikit-learn's search"
TREES, BOOSTERS = "trees and forests", "AdaBoost, gradient boosting"
ROUNDS, UNSHARED = "histogram boosting, rounds in the grid", "nothing to share"
REPEATED_BELOW_SECONDS = 3
# The geometric mean and the worst case that we aim at.
TARGETS = {
    (TREES, STOCK): (40, 15),
    (TREES, INTEL): (12, 8),
    (BOOSTERS, STOCK): (12, 6),
    (ROUNDS, LIGHTGBM): (1, 0.6),
    (UNSHARED, PLAIN): (1, 0.95),
}


@dataclass
class Search:
    """A grid, or with `n_iter` random draws. A data frame goes through a pipeline."""

    kind: str
    family: str
    data: Data
    peers: tuple[str, ...]
    grid: dict
    options: dict = field(default_factory=dict)

    def make(self, contender):
        model, grid = make_model(contender, self.family, self.data), self.grid
        if contender == LIGHTGBM:
            names = {"max_iter": "n_estimators", "max_leaf_nodes": "num_leaves"}
            grid = {names.get(name, name): values for name, values in grid.items()}
        if isinstance(self.data.X, pd.DataFrame):
            text = OneHotEncoder(handle_unknown="ignore"), make_column_selector("text")
            prepare = make_column_transformer(text, remainder=SimpleImputer(), sparse_threshold=0)
            model = Pipeline([("prepare", prepare), ("model", model)])
            grid = {f"model__{name}": values for name, values in grid.items()}
        module = module_of(OURS if contender == OURS else STOCK, "model_selection")
        if "n_iter" in self.options:
            return module.RandomizedSearchCV(model, grid, random_state=0, **self.options)
        return module.GridSearchCV(model, grid, **self.options)

    def describe(self):
        rows, columns = self.data.train[0].shape
        task = "regressor" if self.data.is_regression else "classifier"
        where = " in a pipeline" if isinstance(self.data.X, pd.DataFrame) else ""
        grid = [f"{name} {_describe(values)}" for name, values in self.grid.items()]
        options = [f"{name}={value}" for name, value in self.options.items()]
        title = f"{self.family} {task}{where}, {rows:,} x {columns}"
        return {"search": title, "grid": "; ".join(grid + options)}


def _describe(values):
    if hasattr(values, "rvs"):
        return f"{values.dist.name}{values.args}"
    if len(values) > 6:
        return f"{len(values)} from {values[0]:g} to {values[-1]:g}"
    return ", ".join(map(str, values))


def with_text(data):
    """Make a frame in which two columns are text and one has gaps."""
    X = pd.DataFrame(data.X).add_prefix("x")
    X["x2"] = X["x2"].mask(np.arange(len(X)) % 10 == 0)
    for name in ("x0", "x1"):
        X[f"text {name}"] = pd.qcut(X.pop(name), 5, labels=list("abcde")).astype(str)
    return replace(data, X=X)


def searches():
    sizes = {"max_depth": [None, 10, 20, 30], "min_samples_split": [2, 5, 10]}
    rounds, leaves = {"n_estimators": [50, 100, 200]}, {"min_samples_leaf": [1, 2, 4]}
    forests, three, five = (STOCK, INTEL), {"cv": 3}, {"cv": 5}
    yield Search(TREES, FOREST, classes(1000, 20), forests, rounds | sizes | leaves, three)
    grid = {"n_estimators": [50, 100], "max_depth": [5, 10, None], "min_samples_split": [2, 5, 10]}
    options = five | {"scoring": "roc_auc"}
    yield Search(TREES, FOREST, with_text(classes(5000, 12)), forests, grid, options)
    draws = {"n_estimators": randint(50, 300), "max_depth": randint(1, 20)}
    yield Search(TREES, FOREST, mixed(classes(2000, 16)), forests, draws, five | {"n_iter": 20})
    grid = {"n_estimators": [3, 10, 30], "max_features": [2, 4, 6, 8]}
    options = five | {"scoring": "neg_mean_squared_error"}
    yield Search(TREES, FOREST, friedman(10_000, 8), forests, grid, options)
    yield Search(
        TREES, EXTRA, friedman(2000, 10), (STOCK,), sizes | {"n_estimators": [50, 100]}, five
    )
    grid = {"criterion": ["gini", "entropy"], **sizes, "max_depth": [3, 5, 7, 10, None]}
    yield Search(TREES, TREE, mixed(classes(50_000, 10)), (STOCK,), grid, five)
    grid = {"ccp_alpha": np.linspace(0, 0.02, 41)}
    yield Search(TREES, TREE, classes(5000, 20), (STOCK,), grid, five)
    grid = rounds | {"learning_rate": [0.1, 0.5, 1.0]}
    yield Search(BOOSTERS, "AdaBoost", classes(5000, 12), (STOCK,), grid, five)
    grid = rounds | {"learning_rate": [0.05, 0.1], "max_depth": [3, 5]}
    yield Search(BOOSTERS, BOOSTING, friedman(3000, 10), (STOCK,), grid, five)
    grid = {"max_iter": [50, 100, 200], "learning_rate": [0.05, 0.1], "max_leaf_nodes": [15, 31]}
    yield Search(ROUNDS, HISTOGRAM, classes(50_000, 20), (LIGHTGBM,), grid, three)
    draws = {"max_iter": randint(50, 300), "learning_rate": [0.05, 0.1]}
    options = five | {"n_iter": 10}
    yield Search(ROUNDS, HISTOGRAM, with_text(friedman(5000, 10)), (LIGHTGBM,), draws, options)
    grid = {"max_features": ["sqrt", 0.5], "criterion": ["gini", "entropy"]}
    yield Search(UNSHARED, FOREST, classes(2000, 20), (PLAIN,), grid, five)
    grid = {"criterion": ["gini", "entropy"], "max_features": [2, 5, 10, 15, 20]}
    yield Search(UNSHARED, TREE, classes(1000, 20), (PLAIN,), grid, five)


def measure(case, contender):
    """Return the best of up to three runs: a search is repeated only while it has been short."""
    runs = []
    while len(runs) < 3 and sum(seconds for seconds, _ in runs) < REPEATED_BELOW_SECONDS:
        search = case.make(contender)
        start, cpu_start = perf_counter(), process_time()
        search.fit(*case.data.train)
        runs.append((perf_counter() - start, process_time() - cpu_start))
    seconds, cpu_seconds = min(runs)
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "best_score": search.best_score_}


def run(case, skipped):
    """Yield a record for each peer of a search."""
    ours = measure(case, OURS)
    for peer in (peer for peer in case.peers if is_installed(peer) and peer not in skipped):
        theirs = measure(case, peer)
        figures = {"ours": ours, "theirs": theirs, "ratio": theirs["seconds"] / ours["seconds"]}
        yield {"kind": case.kind, **case.describe(), "peer": peer, **figures}


def tables(records):
    """Yield the lines of the summary and of the searches, in Markdown."""
    yield "| searches | peer | geometric mean | worst case | target |\n|---|---|---|---|---|"
    for (kind, peer), (mean, worst) in TARGETS.items():
        if ratios := [r["ratio"] for r in records if (r["kind"], r["peer"]) == (kind, peer)]:
            yield f"| {kind} | {peer} | {gmean(ratios):.3g} | {min(ratios):.3g} | {mean}, {worst} |"
    yield "\n| search | grid | peer | its seconds | ours | times as fast | its score | ours |"
    yield "|---" * 8 + "|"
    for record in records:
        sides = record["theirs"], record["ours"]
        cells = [record[name] for name in ("search", "grid", "peer")]
        cells += [f"{each:.3g}" for each in (*(side["seconds"] for side in sides), record["ratio"])]
        yield f"| {' | '.join(cells + [format(side['best_score'], '.3f') for side in sides])} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--save", type=Path, default="search.json", help="the JSON file to write")
    parser.add_argument("--only", nargs="+", type=int, help="these searches, counted from 0")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    options, records = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for library in filter(is_installed, (INTEL, LIGHTGBM)):  # Their threads can then be limited.
        module_of(library)
    with threadpool_limits(1):
        for number, case in enumerate(searches()):
            if options.only is None or number in options.only:
                records += run(case, options.skip)
                options.save.write_text(json.dumps(records, indent=1))
    print(*tables(records), sep="\n")


if __name__ == "__main__":
    main()
