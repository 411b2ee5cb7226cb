"""Walk rows down trees of any size: each step moves every unfinished *lane*, a row in a tree."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from skensemble._engine.levels import LevelSets
from skensemble._engine.segments import Array, gather, starts_of, where
from skensemble._engine.tree import Tree, layers

_STEPS_A_CHECK = 3
# Finished lanes idle at their leaves until they are this share; dropping them costs a step.
_IDLE_SHARE = 0.3
_FEW_LANES = 256
_SHALLOW = 8
# With at most this many tests in all, making every one of them beats stepping.
_ALL_TESTS = 1 << 14


class Walker:
    """The nodes of some trees, end to end. `features` maps each tree's features to columns."""

    def __init__(self, trees: Sequence[Tree], features: Sequence[Array | None] | None) -> None:
        self.trees = trees
        self.sizes = np.array([tree.n_nodes for tree in trees])
        self.roots = starts_of(self.sizes)
        self.threshold = np.concatenate([tree.threshold for tree in trees])
        # One gather fetches both halves of a link: the step to the left child, and the column.
        self._link = np.empty(len(self.threshold), "<i8")
        self.column, self.step = self._link.view("<i4").reshape(-1, 2).T
        np.concatenate([tree.step for tree in trees], out=self.step)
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
            self.sets = LevelSets(self.level_node, self.level, len(self.step))

    @cached_property
    def missing_right(self) -> Array:
        return ~np.concatenate([tree.missing_left for tree in self.trees]) & (self.step != 0)

    @cached_property
    def layers(self) -> list[Array]:
        return layers(self.step, self.roots)

    @cached_property
    def _shallow_depth(self) -> int | None:
        """The depth of small trees, which are walked to it with no look at who has finished."""
        is_shallow = (
            len(self.step) <= 2**_SHALLOW * len(self.roots) and len(self.layers) <= _SHALLOW + 1
        )
        return len(self.layers) - 1 if is_shallow else None

    @cached_property
    def _all_tests(self) -> tuple[Array, Array, Array]:
        every = np.arange(len(self.step))
        return every, self.column.astype(np.intp), every + self.step

    def walk(self, block: Array, trees: slice, has_missing: bool) -> Array:
        """Return the (trees, rows) nodes at which the rows of a C-contiguous block end."""
        roots = self.roots[trees]
        if len(block) == 1 and len(self.step) <= _ALL_TESTS:
            every, column, left = self._all_tests
            child = left + self._is_right(every, gather(block, column), self.threshold, has_missing)
            for _ in self.layers[1:]:
                roots = gather(child, roots)
            return roots[:, None]
        node = roots.repeat(len(block))
        offset = np.tile(np.arange(0, block.size, block.shape[1]), len(roots))
        ends, lanes, depth = node, None, self._shallow_depth
        if depth and not has_missing and self.sets is None:  # the roots need no gathers
            is_right = block.T[self.column[roots]] > self.threshold[roots, None]
            node += is_right.ravel() + (self.step[roots] != 0).view(np.uint8).repeat(len(block))
            depth -= 1
        while True:
            for _ in range(_STEPS_A_CHECK if depth is None else depth):
                link = gather(self._link, node)
                place = link & 0xFFFFFFFF
                place += offset
                x, threshold = gather(block, place), gather(self.threshold, node)
                link >>= 32
                link += self._is_right(node, x, threshold, has_missing)
                node += link
            n_moving = np.count_nonzero(is_moving := link != 0) if depth is None else 0
            if n_moving and (n_moving > (1 - _IDLE_SHARE) * len(node) or len(node) < _FEW_LANES):
                continue
            if lanes is not None:
                ends[lanes] = node
            if not n_moving:
                return ends.reshape(len(roots), -1)
            moving = where(is_moving)
            lanes = moving if lanes is None else gather(lanes, moving)
            node, offset = gather(node, moving), gather(offset, moving)

    def _is_right(self, node: Array, x: Array, threshold: Array, has_missing: bool) -> Array:
        is_right = x > threshold
        if has_missing:
            missing = where(x != x)
            is_right[missing] = gather(self.missing_right, gather(node, missing))
        if self.sets is not None:
            by_level = where(threshold != threshold)
            is_right[by_level] = ~self.sets.contain(gather(node, by_level), gather(x, by_level))
        return is_right
