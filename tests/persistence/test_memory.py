"""Loading takes memory in proportion to the file, and no honest file is refused for that."""

import io
import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.neighbors import KNeighborsRegressor

from skensemble import (
    BaggingClassifier,
    DecisionTreeClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    VotingRegressor,
    load,
    save,
)
from tests.memory import peak_mb
from tests.persistence.models import read_file, write_file


def compress(path):
    with np.load(path) as archive:
        members = dict(archive)
    np.savez_compressed(path, **members)


def assert_refused_cheaply(path, words="not a valid"):
    def attempt():
        with pytest.raises(ValueError, match=words):
            load(path)

    assert path.stat().st_size < 60_000
    assert peak_mb(attempt) < 50


def holder(value):
    return {"class": "RidgeCV", "attributes": {"cv": value}}


BYTES, TEXT = [0, 0, [20_000]], [1, 0, [1]]  # places in the two pools that the test adds
CLAIMS = {
    "repeat": [holder({"repeat": ["number", 10**7]})],
    "many repeats": [holder([{"repeat": [None, 10**5]}] * 1000)],
    "listed range": [holder({"dict": [{"range": [0, 3 * 10**6, 1]}]})],
    "wide type": [{"array": BYTES, "dtype": "<U5000", "order": "C"}],
    "wide table": [{"array": BYTES, "table": TEXT, "dtype": "|b1", "order": "C"}],
    "shared place": [{"array": BYTES, "dtype": "<f8", "order": "C"}] * 1000,
    "copies": [{"class": "RidgeCV", "attributes": dict.fromkeys(map(str, range(2000)))}]
    + [{"like": 0, "attributes": {}}] * 2000,
    "requests": [{"requests": {"dict": []}, "owner": ""}] * 10_000,
    "empty lists": [holder([[]] * 10**6)],
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_small_file_cannot_claim_much(claim, tmp_path):
    document = {"version": 1, "root": {"object": 0}, "objects": CLAIMS[claim], "packs": []}
    write_file(path := tmp_path / "m.npz", document, [np.zeros(20_000, "u1"), np.zeros(1, "U5000")])
    compress(path)
    assert_refused_cheaply(path, "proportion|more than it holds")


def test_trees_cannot_claim_much(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "m.npz"
    save(DecisionTreeClassifier().fit(rng.random((2000, 1)), rng.integers(0, 3, 2000)), path)
    document, pools = read_file(path)
    write_file(path, document | {"packs": document["packs"] * 2000}, pools)
    compress(path)
    assert_refused_cheaply(path)
    (pack,) = document["packs"]
    pack["width"] = 80_000
    mask = np.zeros(pack["arrays"]["total"][2][0] * 10_000, np.uint8)
    pack["arrays"] |= {"table_mask": [len(pools), 0, mask.shape], "table": [len(pools), 0, [0]]}
    write_file(path, document, [*pools, mask])
    compress(path)
    assert_refused_cheaply(path, "a value for each class")


@pytest.mark.parametrize("name", ["kinds", "levels", "counts", "notations", "fragile", "trees"])
def test_checks_do_not_multiply_a_shared_array(name, tmp_path):
    path = tmp_path / "m.npz"
    save(HistGradientBoostingRegressor(max_iter=1).fit(np.eye(4), np.arange(4)), path)
    document, pools = read_file(path)
    objects = document["objects"]
    owner = next(i for i, each in enumerate(objects) if name in each.get("attributes", {}))
    shared = {"tuple": [{"object": len(objects)}] * 5000}
    objects.append({"array": [len(pools), 0, [5000]], "dtype": "|u1", "order": "C"})
    objects.append({"like": owner, "attributes": {name: shared}})
    write_file(path, document, [*pools, np.zeros(5000, np.uint8)])
    compress(path)
    assert_refused_cheaply(path)


@pytest.mark.parametrize("claim", ["header", "references"])
def test_foreign_members_cannot_claim_much(claim, tmp_path):
    pytest.importorskip("skops")
    X, path = sparse.identity(9, format="csr"), tmp_path / "m.npz"
    save(VotingRegressor([("near", KNeighborsRegressor())]).fit(X, np.arange(9)), path)
    assert load(path, trusted=["scipy.sparse._csr.csr_matrix"]).predict(X).shape == (9,)
    with np.load(path) as archive:
        members = dict(archive)
    schema = json.loads(zipfile.ZipFile(io.BytesIO(members["skops"])).read("schema.json"))
    node = {"__class__": "ndarray", "__module__": "numpy", "__loader__": "NdArrayNode"}
    schema["content"] = [node | {"type": "numpy", "file": "a", "__id__": i} for i in range(1, 500)]
    array, skops = io.BytesIO(), io.BytesIO()
    if claim == "header":
        stated = {"descr": "<f8", "fortran_order": False, "shape": (10**8,)}
        np.lib.format.write_array_header_1_0(array, stated)
    else:
        np.save(array, np.zeros(10**5))
    with zipfile.ZipFile(skops, "w") as archive:
        archive.writestr("schema.json", json.dumps(schema))
        archive.writestr("a", array.getvalue())
    np.savez_compressed(path, **members | {"skops": np.frombuffer(skops.getvalue(), np.uint8)})
    assert_refused_cheaply(path, "size that it states|proportion")


def honest(name):
    X, y = np.arange(60.0)[:, None], np.arange(60) // 30
    if name == "wide":
        X = sparse.eye_array(60, 2**20, format="csr")
        return DecisionTreeClassifier(max_depth=1).fit(X, y), X
    if name == "stumps":
        return RandomForestClassifier(8000, max_depth=1, bootstrap=False).fit(X, y), X
    if name == "subspaces":
        return BaggingClassifier(n_estimators=1500, max_features=1).fit(
            X.repeat(2, 1), y
        ), X.repeat(2, 1)
    return HistGradientBoostingRegressor(max_iter=300).fit(X, 0 * y), X


@pytest.mark.parametrize("name", ["wide", "stumps", "subspaces", "constant"])
def test_honest_files_that_expand_most_load(name, tmp_path):
    (model, X), path = honest(name), tmp_path / "m.npz"
    save(model, path)
    compress(path)
    assert_array_equal(load(path).predict(X), model.predict(X))


def test_the_values_of_many_classes_stay_packed_until_used(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "m.npz"
    X, y = rng.random((4000, 1)), rng.integers(0, 1000, 4000)
    save(DecisionTreeClassifier(splitter="random").fit(X, y), path)
    assert peak_mb(lambda: load(path)) < 10  # they take 64 MB
    assert_array_equal(load(path).predict(X[:50]), y[:50])
