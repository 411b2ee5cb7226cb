"""Columns of many levels, beside scikit-learn and LightGBM: ``python -m benchmarks.levels``.

The target is the effect of a level, plus a numeric effect, plus noise. Each figure is the squared
error against the noiseless truth on new rows, in units of the noise's variance. Lower is better.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn import ensemble as theirs

import skensemble as ours

SIZES = [(12, 20), (17, 3), (24, 20), (50, 3), (50, 40), (250, 2), (250, 20), (2000, 3)]
SIGNALS = ["none", "weak", "strong", "one level"]
WEIGHTS = ["equal", "lognormal"]
MOST_NATIVE_LEVELS = 255  # scikit-learn gets ordinal codes beyond this


def problem(n_levels, rows_a_level, signal, weights, seed):
    """Return X, y and weights to learn from, and new rows with their truth."""
    rng, n = np.random.default_rng(seed), n_levels * rows_a_level
    effect = rng.normal(size=n_levels) * {"weak": 0.5, "strong": 3}.get(signal, 0)
    effect[n_levels // 2] += 4 * (signal == "one level")
    level = np.arange(n + 4000) % n_levels
    X = pd.DataFrame(rng.normal(size=(len(level), 2)), columns=["x", "noise"])
    truth = effect[level] + X["x"].to_numpy()
    X["level"] = pd.Categorical(level)
    weight = rng.lognormal(0, 1.5, n) if weights == "lognormal" else None
    return X[:n], truth[:n] + rng.normal(size=n), weight, X[n:], truth[n:]


def models(family, n_levels):
    """Return our model, scikit-learn's and LightGBM's, set alike."""
    native = {"categorical_features": "from_dtype" if n_levels <= MOST_NATIVE_LEVELS else None}
    light = {"verbose": -1, "n_jobs": 1, "random_state": 0}
    if family == "forest":
        same = {"n_estimators": 20, "random_state": 0}
        bags = {"boosting_type": "rf", "subsample": 0.632, "subsample_freq": 1}
        return (
            ours.RandomForestRegressor(**same),
            theirs.RandomForestRegressor(**same, **native),
            LGBMRegressor(n_estimators=20, num_leaves=255, min_child_samples=3, **bags, **light),
        )
    same = {"early_stopping": False}
    return (
        ours.HistGradientBoostingRegressor(**same),
        theirs.HistGradientBoostingRegressor(**same, **native),
        LGBMRegressor(**light),
    )


def error(model, X, y, weight, new, truth):
    return np.mean((model.fit(X, y, sample_weight=weight).predict(new) - truth) ** 2)


def main():
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="data sets for each cell of the grid")
    seeds, rows = range(parser.parse_args().seeds), {}
    for family, size, signal, weights in product(["forest", "boosting"], SIZES, SIGNALS, WEIGHTS):
        problems = [problem(*size, signal, weights, seed) for seed in seeds]
        rows[family, *size, signal, weights] = [
            np.mean([error(model, *data) for data in problems]) for model in models(family, size[0])
        ]
    table = pd.DataFrame(rows, ["ours", "scikit-learn", "LightGBM"]).T
    table.index.names = ["family", "levels", "rows a level", "signal", "weights"]
    print(table.round(3).to_string())
    ratios = table.rdiv(table["ours"], axis=0).drop(columns="ours")
    summary = np.exp(np.log(ratios).groupby(["family", "signal"], sort=False).mean())
    summary["worst, over the worse"] = ratios.min(axis=1).groupby(["family", "signal"]).max()
    summary["worst, over the better"] = ratios.max(axis=1).groupby(["family", "signal"]).max()
    print("\nOur error over theirs: geometric means, and the worst cell")
    print(summary.round(2).to_string())


if __name__ == "__main__":
    main()
