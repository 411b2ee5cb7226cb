"""Coverage and width of intervals, beside MAPIE: ``python -m benchmarks.intervals FOLDER``.

Each method gets the same training rows. The forest learns from all of them; the boosters set a
fifth aside to calibrate on. Figures are means over random splits, on rows that no method saw.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor

from benchmarks.datasets import read_csv
from skensemble.ensemble import HistGradientBoostingRegressor, QuantileForestRegressor

COVERAGES = (0.8, 0.9, 0.95)
MOST_ROWS = 6000


def forest(X, y, X_new, seed):
    model = QuantileForestRegressor(random_state=seed).fit(X, y)
    return [model.predict_interval(X_new, coverage) for coverage in COVERAGES]


def boosting(X, y, X_new, seed):
    model = HistGradientBoostingRegressor(
        "quantile",
        quantile=[0.1, 0.9],
        early_stopping=True,
        validation_fraction=0.2,
        random_state=seed,
    ).fit(X, y)
    return [model.predict_interval(X_new, coverage) for coverage in COVERAGES]


def mapie(X, y, X_new, seed):
    """LightGBM is fitted anew for each coverage, on its own two quantiles."""
    cut, found = len(y) * 4 // 5, []
    for coverage in COVERAGES:
        member = LGBMRegressor(
            objective="quantile", alpha=0.5, random_state=seed, n_jobs=1, verbose=-1
        )
        model = ConformalizedQuantileRegressor(member, confidence_level=coverage)
        try:
            model.fit(X[:cut], y[:cut]).conformalize(X[cut:], y[cut:])
            found.append(model.predict_interval(X_new)[1][:, :, 0])
        except ValueError:  # Too few rows for this coverage.
            found.append(np.full((len(X_new), 2), np.nan))
    return found


METHODS = {"forest": forest, "boosting": boosting, "mapie": mapie}


def measure(method, data, seed):
    """Return (coverages, 2): the percentage of new targets inside, and the mean width."""
    rows = np.random.default_rng(seed).permutation(len(data.y))[:MOST_ROWS]
    old, new = np.split(rows, [len(rows) * 3 // 4])
    low, high = np.transpose(
        method(data.X.iloc[old], data.y[old], data.X.iloc[new], seed), (2, 0, 1)
    )
    is_inside = np.where(np.isnan(low), np.nan, (low <= data.y[new]) & (data.y[new] <= high))
    return np.column_stack([100 * is_inside.mean(axis=1), (high - low).clip(0).mean(axis=1)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose last column is the target")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--sets", default="*", help="a pattern for the files' names")
    parser.add_argument("--splits", type=int, help="by default from 5 to 30, more for small sets")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    print("| set | splits | method | 80% | 90% | 95% | width at 80% | at 90% | at 95% |")
    print("|---" * 9 + "|")
    for path in sorted(arguments.folder.glob(f"{arguments.sets}.csv*")):
        if not (data := read_csv(path)).is_regression:
            continue
        n_splits = arguments.splits or int(np.clip(24_000 // len(data.y), 5, 30))
        for name in arguments.methods:
            figures = [measure(METHODS[name], data, seed) for seed in range(n_splits)]
            inside, width = np.mean(figures, axis=0).T
            cells = [f"{each:.1f}" for each in inside] + [f"{float(f'{w:.3g}'):,g}" for w in width]
            print("|", " | ".join([path.name.split(".")[0], str(n_splits), name, *cells]), "|")


if __name__ == "__main__":
    main()
