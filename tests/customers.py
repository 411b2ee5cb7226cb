"""A small table with every kind of column, for tests that follow a model out of the library."""

import numpy as np
import pandas as pd


def customers(n_rows=400, seed=0):
    """Return the frame, and a number for each row that depends on most of its columns."""
    rng = np.random.default_rng(seed)
    towns = np.array([f"town {k}" for k in range(40)], dtype=object)
    town, plan = rng.zipf(1.3, n_rows) % 40, rng.integers(3, size=n_rows)
    age, days = rng.normal(40, 10, n_rows), rng.integers(1000, size=n_rows)
    floor, is_member = rng.integers(5, size=n_rows), rng.random(n_rows) < 0.4
    signal = age / 10 + (town % 3 == 0) + (plan == 1) + days / 800 + (floor == 2) + is_member
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, age),
            "town": np.where(rng.random(n_rows) < 0.1, None, towns[town]),
            "plan": pd.Categorical(np.array(["Basic", "Plus", "Pro"])[plan]),
            "floor": pd.Categorical(floor),
            "is_member": is_member,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D"),
        }
    )
    return X, signal + rng.normal(0, 0.2, n_rows)


def labels(signal, names=("leaves", "stays")):
    """Cut the number into classes of equal size."""
    return np.array(names)[pd.qcut(signal, len(names), labels=False)]


def with_surprises(X):
    """Return the rows with levels that no fit has seen, and gaps where there were none."""
    X = X.assign(plan=X.plan.astype(object), floor=X.floor.astype(float))
    X.loc[X.index[::17], "town"], X.loc[X.index[::19], "plan"] = "Atlantis", "Gold"
    X.loc[X.index[::23], "floor"], X.loc[X.index[1::13], "plan"] = 9.0, None
    X.loc[X.index[2::11], "floor"], X.loc[X.index[3::29], "joined"] = np.nan, pd.NaT
    return X
