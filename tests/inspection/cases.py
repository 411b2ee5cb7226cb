"""Small data with every kind of column."""

import numpy as np


def mixed(n_rows=120, seed=0):
    """Five columns, of which 1 has gaps, 2 is categorical with gaps and 4 is constant."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    X[:, 2], X[:, 4] = rng.integers(6, size=n_rows), 1
    y = X[:, 0] + X[:, 1] * (X[:, 3] > 0) + X[:, 2] % 2 + rng.normal(scale=0.3, size=n_rows)
    X[:, 1:3][rng.random((n_rows, 2)) < 0.15] = np.nan
    return X, y


def labels(y, n_classes=3):
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
