"""Grow trees again under a higher `min_samples_leaf`, searching only where that limit binds.

The best split of a node stays the best if the limit still allows it. Most rows lie in such nodes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import attrgetter, eq
from typing import Self

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.core.task import Rules, Sample
from skensemble._engine.depthwise.search.choice import NO_LEVELS, Splits
from skensemble._engine.encoding.columns import Columns

# By the first seed of each batch: the guides of the fit before, and those of the present one.
_GUIDES: ContextVar[tuple[dict[int, "Guide"], ...]] = ContextVar("guides", default=())
# A row that is lighter than this share of the heaviest makes cuts that tie without being equal.
_LIGHTEST = 1e-4
_FIELDS = ("feature", "low", "high", "missing_left")


@contextmanager
def regrowing(guides: dict[int, "Guide"]) -> Iterator[None]:
    """Let the fit in the block follow the `guides`, and replace them with its own.

    All fits that are given the same guides must agree in all but the limits on the trees' size.
    """
    token = _GUIDES.set((guides.copy(), guides))
    guides.clear()
    try:
        yield
    finally:
        _GUIDES.reset(token)


class Guide:
    """Records the splits of a batch, and offers it those of the same batch in the fit before."""

    def __init__(self, columns: Columns, seeds: list[int], min_samples_leaf: int) -> None:
        self._columns, self._seeds, self._min_leaf = columns, seeds, min_samples_leaf
        # For each depth: the splits, and the rows of their smaller children.
        self._layers: list[tuple[Splits, Array]] = []
        self._earlier: list[tuple[Splits, Array]] = []
        self._twin = np.arange(len(seeds))  # Each frontier node's place in the earlier one, or -1.

    @classmethod
    def of(
        cls, columns: Columns, samples: Sequence[Sample], weight: Array, rules: Rules
    ) -> Self | None:
        """Return the guide of a batch, unless nothing is regrown."""
        # Whether a column's levels are trusted depends on more than the node at hand.
        if not _GUIDES.get() or columns.any_categorical or weight.min() < _LIGHTEST * weight.max():
            return None
        (before, now), seeds = _GUIDES.get(), [sample.seed for sample in samples]
        now[seeds[0]] = guide = cls(columns, seeds, rules.min_samples_leaf)
        if (earlier := before.pop(seeds[0], None)) and earlier._leads(guide):
            guide._earlier = earlier._layers
        return guide

    def _leads(self, later: "Guide") -> bool:
        is_same = self._columns is later._columns and all(map(eq, self._seeds, later._seeds))
        return is_same and self._min_leaf <= later._min_leaf

    def best_splits(self, search: Callable[[Array], Splits | None], index: Array) -> Splits | None:
        """Return the splits of the nodes `index`, and `search` only those that need it."""
        if not self._earlier:
            return search(index)
        earlier, smaller = self._earlier.pop(0)
        twin = gather(self._twin, index)
        split = earlier.node.searchsorted(twin).clip(max=len(smaller) - 1)
        holds = (gather(earlier.node, split) == twin) & (gather(smaller, split) >= self._min_leaf)
        split, rest = split[holds], flatnonzero(~holds)
        parts = [[index[holds], split, *(getattr(earlier, name)[split] for name in _FIELDS)]]
        if len(rest) and (new := search(gather(index, rest))) is not None:
            parts.append([new.node, np.full(len(new.node), -1), *attrgetter(*_FIELDS)(new)])
        joined = [np.concatenate(each) for each in zip(*parts, strict=True)]
        order = joined[0].argsort(kind="stable")
        node, split, feature, low, high, missing_left = (gather(each, order) for each in joined)
        self._twin = np.concatenate([split, np.where(split < 0, -1, split + len(smaller))])
        return Splits(node, feature, low, high, missing_left, NO_LEVELS, NO_LEVELS)

    def record(self, splits: Splits, child_sizes: Array) -> None:
        """Keep the splits of a depth. The sizes are those of the left, then the right children."""
        self._layers.append((splits, child_sizes.reshape(2, -1).min(axis=0)))
