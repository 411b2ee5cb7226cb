"""Columns of many levels: their signal is used, and their noise crowds out nothing."""

import numpy as np
import pandas as pd
import pytest

from tests.catalog import each, make

MODELS = ["DecisionTree", "RandomForest", "GradientBoosting", "HistGradientBoosting"]


def labels(name, signal):
    return signal if name.endswith("Regressor") else np.digitize(signal, [-0.6, 0.6])


@pytest.mark.parametrize("n_ids", [40, 400, 4000])
@each([model + task for model in MODELS for task in ("Classifier", "Regressor")])
def test_random_ids_take_no_signal(name, n_ids):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    y = labels(name, X["a"] + 0.5 * X["b"] + rng.normal(scale=0.7, size=3000))
    with_ids = X.assign(id=pd.Categorical(rng.integers(0, n_ids, 3000)))
    plain, noisy = (
        make(name, 10, max_depth=4).fit(data[:1500], y[:1500]) for data in (X, with_ids)
    )
    assert noisy.feature_importances_[2] < 0.03
    assert noisy.score(with_ids[1500:], y[1500:]) > plain.score(X[1500:], y[1500:]) - 0.02


@each([model + task for model in MODELS for task in ("Classifier", "Regressor")])
def test_signal_in_a_thousand_levels_is_learnt(name):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 1000, 11_000)
    X = pd.DataFrame({"level": pd.Categorical(level), "noise": rng.random(len(level))})
    y = labels(name, rng.normal(size=1000)[level])
    assert make(name, 8).fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:]) > 0.9
