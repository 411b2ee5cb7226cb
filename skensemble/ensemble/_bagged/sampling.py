"""From an ensemble's parameters to the seeds, rows and columns of the members that a fit adds."""

import warnings
import zlib
from numbers import Integral
from typing import Any

import numpy as np

from skensemble._engine import Model
from skensemble._engine.core.bags import Bags, bags_by_member, count_rows, draw_features
from skensemble._estimator.seeds import member_seeds
from skensemble._input.targets import read_groups
from skensemble.tree._rules import count_features

# Past this, float64 no longer counts in ones.
_LARGEST_BAG = 2**53


def new_seeds(ensemble: Any, kept: Model | None) -> list[int]:
    """Return the seeds of the members that bring the `kept` ones up to `n_estimators`."""
    wanted, taken = ensemble.n_estimators, () if kept is None else kept.seeds
    if wanted < len(taken):
        raise ValueError(
            f"n_estimators={wanted} must be larger or equal to "
            f"len(estimators_)={len(taken)} when warm_start==True"
        )
    if wanted == len(taken):
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.",
            stacklevel=2,
        )
    # Chosen by value and not by position, in case the user has dropped early members.
    seeds, used = member_seeds(ensemble.random_state, 0, wanted + len(taken)), set(taken)
    return [seed for seed in seeds if seed not in used][: wanted - len(taken)]


def groups_to_draw(groups: Any, n_rows: int, weight: np.ndarray | None) -> np.ndarray | None:
    """Return the groups' codes, which are what they would be without the rows of zero weight."""
    codes = read_groups(groups, n_rows)
    if codes is not None and weight is not None:
        order = np.argsort(weight == 0, kind="stable")
        codes[order] = read_groups(codes[order], n_rows)
    if codes is not None and count_units(n_rows, weight, codes) < 2:
        raise ValueError("groups must have at least two labels among the rows of positive weight.")
    return codes


def count_units(n_rows: int, weight: np.ndarray | None, groups: np.ndarray | None) -> int:
    """Return how many rows, or groups if there are any, a bag is drawn from."""
    if groups is None:
        return count_rows(n_rows, weight)
    return int(np.count_nonzero(np.bincount(groups, weight)))


def bag_size(
    max_samples: Any, n_rows: int, weight: np.ndarray | None, groups: np.ndarray | None = None
) -> int:
    """Return the number of draws, of rows or of groups, that `max_samples` stands for."""
    n_kept = count_units(n_rows, weight, groups)
    if max_samples is None:
        return n_kept
    if isinstance(max_samples, Integral):
        return int(max_samples)
    with np.errstate(over="ignore"):
        total = n_kept if weight is None or groups is not None else max(n_kept, float(weight.sum()))
    size = max(1, int(min(max_samples * total, _LARGEST_BAG)))
    if size < min(n_kept, max(10, n_kept ** (1 / 3))):
        units = "rows" if groups is None else "groups"
        warnings.warn(
            f"Using the fractional value max_samples={max_samples} on {total:g} {units} results in "
            f"a low number ({size}) of bootstrap samples. Pass an integer if that is intended.",
            stacklevel=2,
        )
    return size


def record_bags(
    seeds: list[int],
    y: np.ndarray,
    size: int | None,
    replace: bool,
    weight: np.ndarray | None,
    groups: np.ndarray | None = None,
    like_sklearn: bool = False,
) -> Bags:
    """Return the bags of a fit on `y`, with a copy of the weights, which may be the caller's."""
    weight = None if weight is None else weight.copy()
    own_seeds = np.array(seeds, np.int64)
    return Bags(own_seeds, len(y), size, replace, weight, checksum(y), like_sklearn, groups)


def checksum(y: np.ndarray) -> int:
    """Return a number by which a later call can tell whether it has the same target."""
    return zlib.crc32(np.ascontiguousarray(y, dtype=np.float64).data)


def member_features(
    ensemble: Any, seeds: list[int], replace: bool = False
) -> tuple[np.ndarray, ...]:
    """Draw the columns of each member, as many as the ensemble's `max_features` says."""
    n_features = ensemble.n_features_in_
    size = count_features(ensemble.max_features, n_features)
    if size > n_features:
        raise ValueError(f"max_features must be <= n_features, got {size} for {n_features}.")
    return tuple(draw_features(seeds, n_features, size, replace))


def drawn_rows(ensemble: Any) -> list[np.ndarray]:
    """The rows that each member drew. They are drawn again at each call, not stored."""
    samples: list[np.ndarray] = []
    for bags, seeds in bags_by_member(ensemble.model_.seeds, ensemble.model_.bags):
        if bags is None:
            raise AttributeError(
                "estimators_samples_ is unknown for members that were fitted elsewhere."
            )
        dtype = np.int32 if bags.n_rows < 2**31 else np.int64
        samples += [rows.astype(dtype) for rows in bags.rows(seeds)]
    return samples
