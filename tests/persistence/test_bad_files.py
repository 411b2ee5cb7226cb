"""A file that is damaged, inconsistent or too large gives a ValueError."""

import copy
import io
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skensemble import load, save
from tests import catalog
from tests.persistence.models import answer, fitted, read_file, table, with_member, write_file


@pytest.fixture
def path(tmp_path):
    save(fitted("subspaces"), tmp_path / "model.npz")
    return tmp_path / "model.npz"


def refused(path, words=None, **options):
    with pytest.raises(ValueError, match=words):
        load(path, **options)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_cut_file(path):
    content = path.read_bytes()
    for length in [*range(0, len(content), 61), len(content) - 1]:
        path.write_bytes(content[:length])
        refused(path, "not a valid model file")


def test_other_files(path):
    path.write_bytes(pickle.dumps(fitted("DecisionTreeRegressor")))
    refused(path, "not a valid model file")
    np.savez(path, X=np.eye(2))
    refused(path, "did not write it")


def test_damaged_bytes_are_refused_or_do_not_matter(path):
    content, X, rng = path.read_bytes(), table()[0], np.random.default_rng(0)
    expected, n_refused = load(path).predict_proba(X), 0
    for trial in range(400):
        damaged = bytearray(content)
        # Half of the trials hit the directory, which no checksum covers.
        damaged[-rng.integers(1, 500 if trial % 2 else len(content))] ^= rng.integers(1, 256)
        path.write_bytes(damaged)
        try:
            model = load(path)
        except ValueError:
            n_refused += 1
        else:
            assert_array_equal(model.predict_proba(X), expected)
    assert n_refused > 200


def places(node):
    """Each (container, key) in a document."""
    pending = [node]
    while pending:
        node = pending.pop()
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                pending.append(node[key])


NONSENSE = [None, -1, 0, 1, 2**31, 10**15, 0.5, "", "O", [], {}, {"object": 0}, {"tree": [0, 0]}]


@catalog.each(["subspaces", "weighted", "HistGradientBoostingClassifier", "StackingRegressor"])
def test_fuzzed_contents_with_right_checksums(name, path):
    """Loading gives a ValueError or a model. Edited trees that pass the checks can predict."""
    save(fitted(name), path)
    original, X, rng, n_refused = read_file(path), table()[0], np.random.default_rng(1), 0
    for trial in range(200):
        document, pools = copy.deepcopy(original)
        if trial % 2:
            everywhere = list(places(document))
            node, key = everywhere[rng.integers(len(everywhere))]
            node[key] = NONSENSE[rng.integers(len(NONSENSE))]
        else:
            arrays = [place for pack in document["packs"] for place in pack["arrays"].values()]
            arrays = [place for place in arrays if place[2][0]]
            pool, start, shape = arrays[rng.integers(len(arrays))]
            pools[pool][start + rng.integers(shape[0])] = rng.choice([0, 1, 2, 3, 7, 255])
        write_file(path, document, pools)
        try:
            model = load(path)
        except ValueError:
            n_refused += 1
        else:
            if not trial % 2:
                with np.errstate(all="ignore"):
                    assert len(answer(model, X)) == len(X)
    assert n_refused > 40


def edit_trees(path, name, change):
    document, pools = read_file(path)
    pool, start, (size,) = document["packs"][0]["arrays"][name]
    array = change(pools[pool][start : start + size].astype(np.int64))
    array = array.astype(np.int64 if array.min() < 0 else np.uint64)
    document["packs"][0]["arrays"][name] = [len(pools), 0, array.shape]
    write_file(path, document, [*pools, array])


def at(position, value):
    return lambda array: np.where(np.arange(len(array)) == position % len(array), value, array)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("step", at(0, 10_000), "child index is out of range"),
        ("step", at(-1, 1), "child index is out of range"),
        ("step", at(1, -1), "wrong type"),  # back to the root: a cycle
        ("step", at(1, 2**32 - 1), "out of range"),  # the same, if it were read as int32
        ("step", at(0, 3), "do not form trees"),
        ("step", at(0, 0), "do not form trees"),
        ("sizes", at(0, 2**30 + 1), "sizes of the trees"),
        ("feature", at(0, 2), "feature is out of range"),
        ("row", at(-1, 2**30), "out of range"),
        ("level_node", at(-1, 2**30), "not a valid"),
        ("n_samples", lambda array: array[:1], "wrong length"),
    ],
)
def test_bad_trees(path, name, change, words):
    edit_trees(path, name, change)
    refused(path, words)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"class": "Popen", "attributes": {}}, "cannot load a class"),
        ({"class": "builtins.dict", "attributes": {}}, "cannot load a class"),
        ({"class": "Pipeline", "attributes": {"__class__": 1}}, "cannot have"),
        ({"class": "RidgeCV", "attributes": {"predict": 1}}, "cannot have"),
        ({"class": "IsolationForest", "attributes": {"_cache": []}}, "cannot have"),
        ({"class": "RidgeCV", "attributes": {"cv": {"object": 10**6}}}, "out of range"),
        ({"class": "RidgeCV", "attributes": {"cv": {"foreign": 0}}}, "out of range"),
        ({"class": "RidgeCV", "attributes": {"cv": {"repeat": [None, 2**40]}}}, "max_bytes"),
        ({"array": [0, 0, [1]], "dtype": "|O8", "order": "C"}, "plain dtype"),
        ({"array": [0, 0, [99]], "dtype": "<U500000000", "order": "C"}, "max_bytes|size"),
        ({"array": [0, 0, [2**40]], "dtype": "<f8", "order": "C"}, "not a valid"),
    ],
)
def test_bad_objects(path, entry, words):
    document, pools = read_file(path)
    document["objects"].append(entry)
    write_file(path, document, pools)
    refused(path, words)


def test_a_model_that_contains_itself(path):
    document, pools = read_file(path)
    document["objects"][-1]["attributes"]["estimators_"] = [document["root"]]
    write_file(path, document, pools)
    refused(path, "out of range")


def test_a_generator_that_would_read_outside_its_key(path):
    save(catalog.make("ExtraTreeRegressor", random_state=np.random.RandomState(0)), path)
    document, pools = read_file(path)
    document["objects"][1]["random_state"][1] = -(10**6)
    write_file(path, document, pools)
    refused(path, "random generator")


def test_deep_nesting(path):
    with_member(path, "skensemble.npy", npy(np.frombuffer(b"[" * 100_000, np.uint8)))
    refused(path, "not a valid")


def test_pickled_arrays_are_never_unpickled(path):
    with_member(path, "pool0.npy", npy(np.array([1, None])))
    refused(path, "plain values")


def test_a_header_that_claims_terabytes(path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with_member(path, "pool0.npy", header.getvalue())
    refused(path, "size that it states")


def test_size_limits(path):
    refused(path, "max_bytes=1000", max_bytes=1000)
    document, pools = read_file(path)
    document["packs"][0]["width"] = 2**40
    write_file(path, document, pools)
    refused(path, "max_bytes")
    with_member(path, "pool0.npy", npy(np.zeros(2**21)), zipfile.ZIP_DEFLATED)
    refused(path, "100 times its size")


def test_a_file_that_was_compressed_afterwards_loads(path):
    X = table()[0]
    expected = load(path).predict_proba(X)
    with np.load(path) as archive:
        members = dict(archive)
    np.savez_compressed(path, **members)
    assert_array_equal(load(path).predict_proba(X), expected)
