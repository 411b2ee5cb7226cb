"""Small models that between them use everything that a saved state can hold."""

import io
import json
import zipfile

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import KFold

import skensemble
from tests import catalog


def table(n_rows=60):
    """Numbers with gaps, text and dates as an object array, with a label and a value."""
    rng = np.random.default_rng(0)
    x, towns = rng.normal(size=n_rows), rng.choice(["Århus", "Bern", "Cork", "Delft"], n_rows)
    days = np.datetime64("2020-01-01") + rng.integers(300, size=n_rows).astype("m8[D]")
    y = x + 2 * np.isin(towns, ["Århus", "Cork"]) + rng.normal(scale=0.3, size=n_rows)
    x[::7] = np.nan
    X = np.array([x.tolist(), towns.tolist(), days.astype(str).tolist()], dtype=object).T
    return X, np.array(["low", "mid", "top"], dtype=object)[np.digitize(y, [0.3, 1.7])], y


def _committee(name):
    task = "Classifier" if name.endswith("Classifier") else "Regressor"
    members = [
        (family, catalog.make(family + task, 2)) for family in ("RandomForest", "GradientBoosting")
    ]
    extra = {"VotingClassifier": {"voting": "soft"}, "VotingRegressor": {"weights": [1, 2, 3]}}
    params = extra.get(name, {"cv": KFold(2)})
    return getattr(skensemble, name)([*members, ("none", "drop")], **params)


COMMITTEES = [
    f"{kind}{task}" for kind in ("Voting", "Stacking") for task in ("Classifier", "Regressor")
]
VARIANTS = {
    "weighted": ("ExtraTreesClassifier", {"class_weight": {"low": 0.3, "mid": 1, "top": 1.7}}),
    "best-first": ("RandomForestRegressor", {"max_leaf_nodes": 5, "max_samples": 0.9}),
    "subspaces": ("BaggingClassifier", {"max_features": 2, "bootstrap_features": True}),
    "huber": ("GradientBoostingRegressor", {"loss": "huber", "subsample": 0.7}),
    "constrained": ("HistGradientBoostingRegressor", {"interaction_cst": [{0, 1}, (2,)]}),
}
NAMES = [*catalog.ALL, *COMMITTEES, *VARIANTS]


def fitted(name):
    """The model of that name, fitted on `table()`."""
    X, labels, y = table()
    kind, params = VARIANTS.get(name, (name, {}))
    model = _committee(name) if name in COMMITTEES else catalog.make(kind, 3, **params)
    return model.fit(X, labels if is_classifier(model) else y)


def answer(model, X):
    """As the catalog's, for committees too."""
    is_committee = is_regressor(model) and hasattr(model, "transform")
    return model.predict(X) if is_committee else catalog.answer(model, X)


def read_file(path):
    """The document and the flat arrays of a model file, for editing."""
    with np.load(path, allow_pickle=False) as archive:
        pools = [archive[f"pool{number}"] for number in range(len(archive) - 1)]
        return json.loads(archive["skensemble"].tobytes()), pools


def write_file(path, document, pools):
    """A file with right checksums around any contents."""
    text = np.frombuffer(json.dumps(document).encode(), np.uint8)
    np.savez(path, skensemble=text, **{f"pool{i}": pool for i, pool in enumerate(pools)})


def with_member(path, name, content, compression=zipfile.ZIP_STORED):
    """Replace or add one member of a zip file."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for other in set(old.namelist()) - {name}:
            new.writestr(other, old.read(other))
        new.writestr(name, content, compression)
