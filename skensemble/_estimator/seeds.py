"""From `random_state` to the seeds of a tree, of an ensemble's members and of their clones."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state


def root_seed(random_state: Any) -> int:
    """An integer that stands for `random_state`: itself, or one draw from the generator."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def member_seeds(random_state: Any, start: int, stop: int) -> list[int]:
    """The seeds of members `start` to `stop - 1`, each below 2**31.

    A member's seed depends only on its position and on `root_seed(random_state)`, so a warm start
    grows the members that a cold fit would have.
    """
    words = np.random.SeedSequence(root_seed(random_state)).generate_state(stop)
    return (words[start:] >> 1).tolist()


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy of any estimator, with every `random_state` in it derived from `seed`.

    The outermost one is `seed` itself. Nested ones differ from it and from each other.
    """
    member = clone(estimator)
    names = member.get_params(deep=True)
    nested = sorted(name for name in names if name.endswith("__random_state"))
    seeds = dict(zip(nested, member_seeds(seed, 0, len(nested)), strict=True))
    if "random_state" in names:
        seeds["random_state"] = seed
    if seeds:
        member.set_params(**seeds)
    return member
