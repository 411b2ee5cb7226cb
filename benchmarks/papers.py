"""Rerun the tables of Breiman's "Bagging Predictors" (1996) and "Random Forests" (2001).

    python -m benchmarks.papers --data FOLDER --page docs/papers.md

Sets that the folder lacks are left out; the generated ones always run.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, KFold

import skensemble as se
from benchmarks.report import table, write_page

# Single tree and bagged: Tables 2, 5 and 8 of 1996.
BAGGING = {
    "waveform": (29.1, 19.3),
    "breast_cancer": (5.9, 3.7),
    "diabetes": (25.3, 23.9),
    "glass": (30.4, 23.6),
    "soybean": (8.6, 6.8),
    "letters": (12.6, 6.4),
}
BAGGING_REGRESSION = {
    "ozone": (23.9, 18.8),
    "friedman1": (11.4, 6.1),
    "friedman2": (31_100, 22_100),
    "friedman3": (0.0403, 0.0242),
}
# AdaBoost, Forest-RI with selection, and with a single input: Table 2 of 2001.
FORESTS = {
    "glass": (22.0, 20.6, 21.2),
    "breast_cancer": (3.2, 2.9, 2.7),
    "diabetes": (26.6, 24.2, 24.3),
    "vowel": (4.1, 3.4, 3.3),
    "german_credit": (23.5, 24.4, 26.2),
    "image": (1.6, 2.1, 2.7),
    "ecoli": (14.8, 12.8, 13.0),
    "liver": (30.7, 25.1, 24.7),
    "letters": (3.4, 3.5, 4.7),
    "waveform": (17.8, 17.2, 17.3),
    "twonorm": (4.9, 3.9, 3.9),
    "threenorm": (18.8, 17.5, 17.5),
    "ringnorm": (6.9, 4.9, 4.9),
}


def waveform(rng, n_rows):
    """Mixtures of two of three triangular waves (Breiman et al., 1984)."""
    waves = np.maximum(6 - abs(np.arange(21) - np.array([[10], [14], [6]])), 0)
    y, share = rng.integers(0, 3, n_rows), rng.random((n_rows, 1))
    first, second = waves[np.array([0, 0, 1])[y]], waves[np.array([1, 2, 2])[y]]
    return share * first + (1 - share) * second + rng.normal(size=(n_rows, 21)), y


def normals(name, rng, n_rows):
    """Two classes in 20 dimensions (Breiman, 1998)."""
    y, noise, a = rng.integers(0, 2, n_rows), rng.normal(size=(n_rows, 20)), 2 / np.sqrt(20)
    first = y[:, None] == 0
    if name == "twonorm":
        return noise + np.where(first, a, -a), y
    if name == "ringnorm":
        return np.where(first, 2 * noise, noise + a / 2), y
    sign = rng.choice([-1, 1], (n_rows, 1))
    return noise + a * np.where(first, sign, (-1) ** np.arange(20)), y


def friedman(number, rng, n_rows):
    make = partial(getattr(datasets, f"make_friedman{number}"), random_state=rng.integers(2**31))
    X, y = make(n_rows)
    return X, y + rng.normal(scale=1 if number == 1 else y.std() / 3, size=n_rows)


GENERATORS = {
    "waveform": (waveform, 300),
    **{name: (partial(normals, name), 300) for name in ("twonorm", "threenorm", "ringnorm")},
    **{f"friedman{number}": (partial(friedman, number), 200) for number in (1, 2, 3)},
}


def split(name, folder, seed):
    rng = np.random.default_rng(seed)
    if name in GENERATORS:
        generate, n_train = GENERATORS[name]
        X, y = generate(rng, n_train + 1500)
    else:
        X = pd.read_csv(next(folder.glob(f"{name}.csv*"))).sample(frac=1, random_state=rng)
        y = X.pop("target").to_numpy()
        n_train = 15_000 if name == "letters" else round(0.9 * len(y))
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


def pruned_tree(tree, X, y):
    """Choose among eight strengths of pruning by ten-fold cross-validation."""
    alphas = tree.cost_complexity_pruning_path(X, y).ccp_alphas
    last = len(alphas) - np.unique(np.geomspace(2, len(alphas), 8).astype(int))
    grid = {"ccp_alpha": np.sqrt(alphas[last] * alphas[last + 1])}
    scoring = "neg_mean_squared_error" if isinstance(tree, se.DecisionTreeRegressor) else None
    return GridSearchCV(tree, grid, cv=KFold(10), scoring=scoring).fit(X, y)


def bagging(X, y, seed):
    bagged = se.RandomForestClassifier(50, max_features=None, voting="hard", random_state=seed)
    return pruned_tree(se.DecisionTreeClassifier(random_state=seed), X, y), bagged.fit(X, y)


def bagging_regression(X, y, seed):
    bagged = se.BaggingRegressor(n_estimators=25, random_state=seed)
    return pruned_tree(se.DecisionTreeRegressor(random_state=seed), X, y), bagged.fit(X, y)


def forests(X, y, seed):
    member = se.DecisionTreeClassifier(min_samples_leaf=2, min_samples_split=10)
    boosted = se.AdaBoostClassifier(member, n_estimators=50, random_state=seed).fit(X, y)
    forest = partial(se.RandomForestClassifier, voting="hard", oob_score=True, random_state=seed)
    both = [forest(max_features=f).fit(X, y) for f in (1, int(np.log2(X.shape[1]) + 1))]
    return boosted, max(both, key=lambda model: model.oob_score_), both[0]


def errors(fit, name, folder, seed):
    X, y, X_test, y_test = split(name, folder, seed)
    predictions = np.array([model.predict(X_test) for model in fit(X, y, seed)])
    losses = (
        (predictions - y_test) ** 2 if fit is bagging_regression else 100 * (predictions != y_test)
    )
    return losses.mean(axis=1)


def _number(value, like):
    return f"{value:,.0f}" if like > 1000 else f"{value:.4f}" if like < 0.1 else f"{value:.1f}"


def rerun(fit, published, folder, repeats):
    for name, theirs in published.items():
        if name in GENERATORS or (folder and any(folder.glob(f"{name}.csv*"))):
            seeds = range(1 if name == "letters" else repeats)
            runs = np.array(
                Parallel(-1)(delayed(errors)(fit, name, folder, seed) for seed in seeds)
            )
            cells = [name]
            for ours, figure in zip(runs.T, theirs, strict=True):
                error = f" ± {_number(ours.std() / np.sqrt(len(ours)), figure)}" * (len(ours) > 1)
                cells += [_number(ours.mean(), figure) + error, _number(figure, figure)]
            print(*cells, sep=" | ", flush=True)
            yield cells


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder of NAME.csv files with a `target`")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--page", type=Path, help="a Markdown page to write the tables into")
    options, lines = parser.parse_args(), []
    for title, fit, published, models in [
        ("Bagging, 1996: error in %", bagging, BAGGING, ["tree", "bagged"]),
        (
            "Bagging, 1996: mean squared error",
            bagging_regression,
            BAGGING_REGRESSION,
            ["tree", "bagged"],
        ),
        ("Random forests, 2001: error in %", forests, FORESTS, ["AdaBoost", "forest", "one input"]),
    ]:
        print(title)
        header = ["data", *(cell for model in models for cell in (model, "published"))]
        rows = list(rerun(fit, published, options.data, options.repeats))
        lines += [f"## {title}", "", *table(header, rows)]
    if options.page:
        note = f"Means of {options.repeats} repeats, with their standard errors."
        write_page(options.page, "\n".join([*lines, note, ""]))


if __name__ == "__main__":
    main()
