"""Rare claims beside LightGBM, and several outputs: ``python -m benchmarks.boosting``."""

import time

import numpy as np
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.multioutput import MultiOutputRegressor

from skensemble import HistGradientBoostingRegressor as Booster

# LightGBM multiplies the Poisson hessian by exp(poisson_max_delta_step), which is about 2.
CLAIM_MODELS = {
    "ours": {},
    "learning_rate=0.05": {"learning_rate": 0.05},
    "and min_child_weight=1": {"learning_rate": 0.05, "min_child_weight": 1},
    "keep_best=True": {"keep_best": True},
}
OUTPUT_SHAPES = [(20_000, 20, 10), (20_000, 20, 30), (20_000, 20, 100)]  # rows, columns, rounds


def claims(n_rows, seed):
    """Return policies, their yearly rate of claims, of which 99% are zero, and their exposure."""
    rng = np.random.default_rng(seed)
    X, exposure = rng.normal(size=(n_rows, 8)), rng.uniform(0.01, 1, n_rows)
    rate = 0.015 * np.exp(0.5 * X[:, 0] + 0.4 * (X[:, 1] > 1) - 0.3 * X[:, 2])
    return X, rng.poisson(rate * exposure) / exposure, exposure


def deviance(model, n_rows, n_seeds=3):
    """Return the mean Poisson deviance on new policies."""
    X, y, exposure = claims(30_000, seed=n_seeds)
    predictions = (model.fit(*claims(n_rows, seed)).predict(X) for seed in range(n_seeds))
    return np.mean([mean_poisson_deviance(y, own, sample_weight=exposure) for own in predictions])


def fit_seconds(model, X, y):
    started = time.process_time()
    model.fit(X, y)
    return time.process_time() - started


def speedup(n_rows, n_columns, n_rounds):
    """Return how many times as fast one fit of five outputs is as five fits, on one thread."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = X @ rng.normal(size=(n_columns, 5)) + rng.normal(size=(n_rows, 5))
    model = Booster(max_iter=n_rounds, n_jobs=1, random_state=0)
    models = MultiOutputRegressor(model), model
    apart, together = np.min([[fit_seconds(each, X, y) for each in models] for _ in range(3)], 0)
    return apart / together


def main():
    print("Poisson deviance as a multiple of LightGBM's")
    for n_rows in (2_000, 5_000, 20_000):
        theirs = deviance(LGBMRegressor(objective="poisson", verbose=-1, n_jobs=1), n_rows)
        for name, parameters in CLAIM_MODELS.items():
            ours = deviance(Booster("poisson", random_state=0, **parameters), n_rows)
            print(f"{n_rows:>7} rows, {name:<24}{ours / theirs:.2f}")
    print("Five outputs, speed as a multiple of MultiOutputRegressor's")
    for shape in OUTPUT_SHAPES:
        print("{:>7} rows, {} columns, {:>3} rounds: {:.2f}".format(*shape, speedup(*shape)))


if __name__ == "__main__":
    main()
