"""The labels that put rows into groups."""

import datetime as dt
import uuid

import numpy as np
import pytest

from skensemble._input.targets import read_groups

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
CODES = [0, 1, 0, 2, 1]


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize(
    "labels",
    [
        [7, -3, 5],
        [2**62 + 1, 2**62, 2**62 + 2],
        [0.5, 0.25, 2.0],
        ["z", "a", "m"],
        [dt.date(2020, 1, day) for day in (3, 1, 2)],
    ],
)
def test_codes_depend_only_on_which_rows_share_a_label(container, labels):
    assert read_groups(container([labels[code] for code in CODES]), 5).tolist() == CODES


@pytest.mark.parametrize(
    "labels", [["z", 1, 2.5], [uuid.UUID(int=n) for n in (3, 1, 2)], [(1, "b"), (1, "a"), (0, "b")]]
)
def test_labels_need_no_order(labels):
    assert read_groups(pd.Series([labels[code] for code in CODES]), 5).tolist() == CODES


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 2], r"each of the 3 rows, got shape \(2,\)"),
        ("patient", "each of the 3 rows"),
        (pd.DataFrame({"a": [1, 2, 3]}), r"got shape \(3, 1\)"),
        ([1.0, np.nan, 2.0], "no label for row 1"),
        (["a", "b", None], "no label for row 2"),
        (pl.Series([None, 1, 2]), "no label for row 0"),
        (pd.Series([[1], [2], [3]]), "groups cannot be read"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        read_groups(groups, 3)
