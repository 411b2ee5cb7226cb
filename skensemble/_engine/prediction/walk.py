"""Walk rows down trees of any size: each step moves every unfinished lane."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from skensemble._engine.core.levels import LevelSets
from skensemble._engine.core.segments import Array, flatnonzero, gather, narrowest, starts_of
from skensemble._engine.core.tree import Tree, layers

_STEPS_A_CHECK = 3
# Finished lanes idle at their leaves until they are this share; dropping them costs a step.
_IDLE_SHARE = 0.3
_FEW_LANES = 256
_SHALLOW = 8
# With at most this many tests in all, making every one of them beats stepping.
_ALL_TESTS = 1 << 14


def follow(
    advance: Callable[..., Array], node: Array, *rest: Array, depth: int | None = None
) -> Array:
    """Apply ``node = advance(node, *rest)``, which leaves a leaf where it is, until no lane moves.

    If `depth` steps are known to be enough, nobody looks at who has finished.
    """
    if depth is not None:
        for _ in range(depth):
            node = advance(node, *rest)
        return node
    ends, lanes = node, None
    while True:
        for _ in range(_STEPS_A_CHECK):
            before, node = node, advance(node, *rest)
        n_moving = np.count_nonzero(is_moving := node != before)
        if n_moving and (n_moving > (1 - _IDLE_SHARE) * len(node) or len(node) < _FEW_LANES):
            continue
        if lanes is None:
            ends = node
        else:
            ends[lanes] = node
        if not n_moving:
            return ends
        moving = flatnonzero(is_moving)
        lanes = moving if lanes is None else gather(lanes, moving)
        node, rest = gather(node, moving), tuple(gather(each, moving) for each in rest)


def row_offsets(n_rows: int, width: int, n_trees: int) -> Array:
    """Return where each lane's row begins in a flat block, tree after tree."""
    return np.arange(0, n_rows * width, width)[None].repeat(n_trees, 0).ravel()


def turns_right(
    x: Array,
    threshold: Array,
    node: Array,
    missing_right: Callable[[Array], Array] | None,
    is_listed: Callable[[Array, Array], Array] | None,
) -> Array:
    """Make each node's test on one value. The functions are needed if there are gaps, or levels."""
    is_right = x > threshold
    if missing_right is not None:
        missing = flatnonzero(x != x)
        is_right[missing] = missing_right(gather(node, missing))
    if is_listed is not None:
        by_level = flatnonzero(threshold != threshold)
        is_right[by_level] = ~is_listed(gather(node, by_level), gather(x, by_level))
    return is_right


class Walker:
    """The nodes of some trees, end to end. `features` maps each tree's features to columns."""

    def __init__(self, trees: Sequence[Tree], features: Sequence[Array | None] | None) -> None:
        self.trees = trees
        self.sizes = np.array([tree.n_nodes for tree in trees])
        self.roots = starts_of(self.sizes)
        self.threshold = np.concatenate([tree.threshold for tree in trees])
        # One gather fetches both halves of a link: the column, and the left child or a leaf itself.
        self.link = np.empty(len(self.threshold), "<i8")
        self.column, self.left = self.link.view("<i4").reshape(-1, 2).T
        for tree, root in zip(trees, self.roots.tolist(), strict=True):
            own = self.left[root : root + len(tree.step)]
            np.add(np.arange(root, root + len(own), dtype=np.int32), tree.step, out=own)
        views = features or [None] * len(trees)
        columns = [
            tree.feature if view is None else gather(np.asarray(view), tree.feature)
            for tree, view in zip(trees, views, strict=True)
        ]
        np.concatenate(columns, out=self.column)
        self.level_node = self.level = np.zeros(0, np.intp)
        self.sets = None
        if any(len(tree.level) for tree in trees):
            nodes = [tree.level_node + root for tree, root in zip(trees, self.roots, strict=True)]
            self.level_node = np.concatenate(nodes)
            self.level = np.concatenate([tree.level for tree in trees])
            self.sets = LevelSets(self.level_node, self.level, len(self.link))

    @cached_property
    def step(self) -> Array:
        return np.concatenate([tree.step for tree in self.trees])

    @cached_property
    def missing_right(self) -> Array:
        return ~np.concatenate([tree.missing_left for tree in self.trees]) & (self.step != 0)

    @cached_property
    def layers(self) -> list[Array]:
        return layers(self.step, self.roots)

    @cached_property
    def shallow_depth(self) -> int | None:
        """The depth of small trees, which are walked to it with no look at who has finished."""
        is_small = len(self.link) <= 2 ** (_SHALLOW + 1) * len(self.roots)
        return len(self.layers) - 1 if is_small and len(self.layers) <= _SHALLOW + 1 else None

    @cached_property
    def steps_a_row(self) -> float:
        """How many tests a training row met in all trees together."""
        return sum(int(t.n_samples.sum()) / max(int(t.n_samples[0]), 1) - 1 for t in self.trees)

    @cached_property
    def tests_a_column(self) -> Array:
        return np.bincount(gather(self.column, flatnonzero(self.step != 0)), minlength=1)

    @cached_property
    def n_distinct(self) -> int:
        """About how many different tests there are."""
        return len(np.unique(self.threshold + np.pi * self.column))

    def tests_by_column(self) -> Array:
        """Return the nodes that are split, in the order of their columns."""
        tests = flatnonzero(self.step != 0)
        columns = self.column[tests].astype(narrowest(len(self.tests_a_column)))
        return gather(tests, columns.argsort(kind="stable"))

    @cached_property
    def _all_tests(self) -> tuple[Array, Array, Array]:
        return np.arange(len(self.link)), self.column.astype(np.intp), self.left.astype(np.intp)

    def walk(self, block: Array, trees: slice, has_missing: bool) -> Array:
        """Return the (trees, rows) nodes at which the rows of a C-contiguous block end."""
        roots, depth = self.roots[trees], self.shallow_depth
        if len(block) == 1 and len(self.link) <= _ALL_TESTS:
            every, column, left = self._all_tests
            child = left + self.is_right(every, gather(block, column), has_missing, self.threshold)
            for _ in self.layers[1:]:
                roots = gather(child, roots)
            return roots[:, None]
        if depth and not has_missing and self.sets is None:  # the roots need no gathers
            is_right = block.T[self.column[roots]] > self.threshold[roots, None]
            node, depth = (self.left[roots, None].astype(np.intp) + is_right).ravel(), depth - 1
        else:
            node = roots.repeat(len(block))
        advance = partial(self.advance, block, has_missing)
        offset = row_offsets(len(block), block.shape[1], len(roots))
        return follow(advance, node, offset, depth=depth).reshape(len(roots), -1)

    def advance(self, block: Array, has_missing: bool, node: Array, offset: Array) -> Array:
        link = gather(self.link, node)
        place = link & 0xFFFFFFFF
        place += offset
        link >>= 32
        link += self.is_right(node, gather(block, place), has_missing)
        return link

    def is_right(
        self, node: Array, x: Array, has_missing: bool, threshold: Array | None = None
    ) -> Array:
        """Make the test of each node on one value."""
        return turns_right(
            x,
            gather(self.threshold, node) if threshold is None else threshold,
            node,
            self.missing_right.take if has_missing else None,
            self.sets.contain if self.sets else None,
        )
