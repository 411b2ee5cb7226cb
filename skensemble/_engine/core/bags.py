"""Draw the rows and columns that each member of an ensemble sees.

A bag is a function of its seed, so a model stores seeds and no indices.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import groupby

import numpy as np
from numpy.random import Generator, RandomState
from numpy.typing import NDArray

Indices = NDArray[np.intp]

# Beyond this many draws a row, drawing each row's count is cheaper than drawing rows one by one.
# It also bounds the memory when `max_samples` is a share of very large weights.
_MAX_DRAWS_PER_ROW = 16
# scikit-learn draws rows one by one however many they are. Up to this size we follow it.
_MAX_STOCK_DRAWS = 2**24
# Counting a bag in parts of this size, or of the data's if that is larger, bounds the memory.
_DRAWS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Bags:
    """The way in which one call to `fit` drew its members' rows.

    Rows are drawn with chances proportional to `weight`. Neither the scale of the weights nor
    rows of zero weight have any effect on which of the other rows are drawn.

    With `groups`, whole groups are drawn, `size` of them and with equal chances. A group's rows
    may differ in weight, so the weights then go to the members.

    With `like_sklearn`, a bag is what scikit-learn's forests draw from the seed, which is how other
    libraries redraw it. Bagging, isolation forests and forests saved by 0.2 use our own stream.
    """

    seeds: NDArray[np.int64]  # one a member
    n_rows: int
    size: int | None  # None: no draw; each member sees every row, with its weight
    replace: bool
    weight: NDArray[np.float64] | None
    checksum: int = 0  # of the targets; tells whether a later call is about the same rows
    like_sklearn: bool = False
    groups: Indices | None = None  # each row's, from 0

    @property
    def n_drawn(self) -> int:
        """The most distinct rows that a bag can hold."""
        largest = 1 if self.groups is None else int(np.bincount(self.groups).max())
        return min((self.size or self.n_rows) * largest, self.n_rows)

    @property
    def member_weight(self) -> NDArray[np.float64] | None:
        """The factor on each row's count, with a mean of 1, if the draw leaves weights to apply."""
        if self.groups is None or self.weight is None or self._population()[1] is None:
            return None
        return self.weight / self.weight[self.weight > 0].mean()

    def rows(self, seeds: Iterable[int]) -> Iterator[Indices]:
        """Yield each bag as row indices, with repeats."""
        if self.groups is not None or self._draws_counts:
            return (np.repeat(np.arange(self.n_rows), counts) for counts in self.counts(seeds))
        if self._follows_sklearn:
            draw_stock = self._stock_sampler()
            return (draw_stock(rng, self.size or 0) for rng in _random_states(seeds))
        kept, chance = self._population()
        draw = self._sampler(len(kept), chance)
        bags = (draw(rng) for rng in _generators(seeds, b"rows"))
        return bags if len(kept) == self.n_rows else (kept[bag] for bag in bags)

    def counts(self, seeds: Iterable[int]) -> Iterator[Indices]:
        """Yield each bag as the number of times that each row is in it."""
        if self.groups is not None:
            for counts in self._group_counts(seeds):
                yield counts if self.weight is None else counts * (self.weight > 0)
            return
        if self._follows_sklearn:
            yield from self._stock_counts(seeds)
            return
        if not self._draws_counts:
            yield from (np.bincount(bag, minlength=self.n_rows) for bag in self.rows(seeds))
            return
        kept, chance = self._population()
        if chance is None:
            chance = np.full(len(kept), 1 / len(kept))
        for rng in _generators(seeds, b"rows"):
            counts = np.zeros(self.n_rows, np.intp)
            counts[kept] = rng.multinomial(self.size or 0, chance)
            yield counts

    def unseen(self, seeds: Iterable[int]) -> Iterator[NDArray[np.bool_]]:
        """Yield, for each bag, the mask of the rows that are not in it, nor is their group."""
        all_counts = self.counts(seeds) if self.groups is None else self._group_counts(seeds)
        return (counts == 0 for counts in all_counts)

    def _group_counts(self, seeds: Iterable[int]) -> Iterator[Indices]:
        """Yield, for each bag, how often it drew each row's group."""
        assert self.groups is not None
        takes_part = np.bincount(self.groups, self.weight) > 0
        of_groups = replace(self, n_rows=len(takes_part), weight=takes_part * 1.0, groups=None)
        return (counts.take(self.groups) for counts in of_groups.counts(seeds))

    @property
    def _draws_counts(self) -> bool:
        most = _MAX_DRAWS_PER_ROW * count_rows(self.n_rows, self.weight)
        return (self.size or 0) > max(most, _MAX_STOCK_DRAWS if self.like_sklearn else 0)

    @property
    def _follows_sklearn(self) -> bool:
        return self.like_sklearn and self.replace and not self._draws_counts

    def _stock_sampler(self) -> Callable[[RandomState, int], Indices]:
        """Return a function that draws rows as `randint` does, or with weights as `choice` does."""
        if self.weight is None:
            return lambda rng, size: rng.randint(0, self.n_rows, size, np.intp)
        # Scaling by a power of two keeps the sum finite, and changes no digit of the chances.
        weight = np.ldexp(self.weight, -np.frexp(self.weight.max())[1])
        invert = _inverse_distribution(weight / weight.sum())
        return lambda rng, size: invert(rng.random_sample(size))

    def _stock_counts(self, seeds: Iterable[int]) -> Iterator[Indices]:
        draw, size = self._stock_sampler(), self.size or 0
        step = max(self.n_rows, _DRAWS_AT_ONCE)
        for rng in _random_states(seeds):
            counts = np.bincount(draw(rng, min(step, size)), minlength=self.n_rows)
            for done in range(step, size, step):
                counts += np.bincount(draw(rng, min(step, size - done)), minlength=self.n_rows)
            yield counts

    def _population(self) -> tuple[Indices, NDArray[np.float64] | None]:
        """Return the rows that can be drawn, and their chances unless those are all equal."""
        if self.weight is None:
            return np.arange(self.n_rows), None
        kept = np.flatnonzero(self.weight)
        relative = self.weight[kept] / self.weight.max()
        return kept, None if relative.min() == 1 else relative / relative.sum()

    def _sampler(
        self, n: int, chance: NDArray[np.float64] | None
    ) -> Callable[[Generator], Indices]:
        """Return a function that draws one bag out of `n` rows."""
        size = self.size
        if size is None or (size == n and not self.replace):
            return lambda rng: np.arange(n)
        if self.replace and chance is None:
            return lambda rng: (rng.random(size) * n).astype(np.intp)
        if chance is None:
            return lambda rng: rng.choice(n, size, replace=False, shuffle=False)
        if self.replace:
            invert = _inverse_distribution(chance)
            return lambda rng: invert(rng.random(size))
        # The largest Gumbel-perturbed log chances are a weighted draw without replacement.
        log_chance = np.log(np.maximum(chance, np.finfo(float).tiny))
        return lambda rng: np.sort(np.argpartition(log_chance + rng.gumbel(size=n), -size)[-size:])


def count_rows(n_rows: int, weight: NDArray[np.float64] | None) -> int:
    """Return the number of rows that take part in a fit: those of positive weight."""
    return n_rows if weight is None else int(np.count_nonzero(weight))


def draw_features(seeds: Iterable[int], n_features: int, size: int, replace: bool) -> list[Indices]:
    """Return each member's columns, in increasing order."""
    if size == n_features and not replace:
        return [np.arange(n_features) for _ in seeds]
    return [
        np.sort(rng.choice(n_features, size, replace=replace, shuffle=False))
        for rng in _generators(seeds, b"features")
    ]


def bags_by_member(
    seeds: Iterable[int], all_bags: Iterable[Bags]
) -> list[tuple[Bags | None, list[int]]]:
    """Group the members' seeds into runs, each with its bags if those are known."""
    origin = {seed: bags for bags in all_bags for seed in bags.seeds.tolist()}
    return [(bags, list(run)) for bags, run in groupby(seeds, origin.get)]


def _generators(seeds: Iterable[int], purpose: bytes) -> Iterator[Generator]:
    """Yield a generator for each seed; each is valid until the next is asked for.

    One generator is moved from state to state, which costs a fraction of making a new one.
    """
    rng = np.random.Generator(np.random.PCG64(0))
    state = rng.bit_generator.state
    for seed in seeds:
        digest = blake2b(b"%d" % seed, digest_size=16, person=purpose).digest()
        state["state"]["state"] = int.from_bytes(digest)
        rng.bit_generator.state = state
        yield rng


def _random_states(seeds: Iterable[int]) -> Iterator[RandomState]:
    """As `_generators`, with the stream of `RandomState(seed)`."""
    rng = RandomState(0)
    for seed in seeds:
        rng.seed(seed)
        yield rng


def _inverse_distribution(chance: NDArray[np.float64]) -> Callable[[NDArray[np.float64]], Indices]:
    """Return the map from uniform numbers to rows, by a guide table (Chen and Asau, 1974).

    The table gives the first row that a number's cell can hold. Most numbers end there or one row
    further, which leaves few for the far slower binary search.
    """
    upper = np.cumsum(chance)
    upper /= upper[-1]
    n_cells = 1 << len(chance).bit_length()  # a power of two, so that scaling by it is exact
    guide = np.bincount((upper * n_cells).astype(np.intp) + 1).cumsum()

    def invert(uniform: NDArray[np.float64]) -> Indices:
        rows = guide.take((uniform * n_cells).astype(np.intp))
        rows += upper.take(rows) <= uniform
        short = np.flatnonzero(upper.take(rows) <= uniform)
        rows[short] = np.searchsorted(upper, uniform[short], side="right")
        return rows

    return invert
