"""Save the models that every later version must open, with their predictions.

Run ``python -m tests.persistence.make_fixtures`` once for each new format version, and commit the
folder that it makes. A folder that has been released is never written again.
"""

import pickle
from pathlib import Path

import numpy as np

import skensemble
from skensemble._state.registry import VERSION
from tests.persistence import details
from tests.persistence.models import NAMES, answer, fitted, table

FIXTURES = Path(__file__).parent / "fixtures"
# A pickle holds the same state as a file, so a few show that its wrapping still opens.
PICKLED = ["RandomForestClassifier", "HistGradientBoostingRegressor", "StackingClassifier"]


def write(folder):
    folder.mkdir(parents=True)
    X, predictions = table(80)[0], {}
    for name in NAMES:
        model = fitted(name)
        skensemble.save(model, folder / f"{name}.npz")
        if name in PICKLED:
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=5))
        predictions[name] = answer(model, X)
    details.write(folder / "unusual")
    np.savez_compressed(
        folder / "predictions.npz",
        numbers=X[:, 0].astype(float),
        texts=X[:, 1:].astype(str),
        **predictions,
    )


if __name__ == "__main__":
    write(FIXTURES / f"v{VERSION}")
