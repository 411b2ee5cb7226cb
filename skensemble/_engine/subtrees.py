"""Cut grown trees back to those that stricter limits would have grown.

A node's draws depend only on the seed and on the path to it, so the limits on a tree's size change
no split that they allow.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from skensemble._engine.core.segments import Array, flatnonzero, gather, owners, starts_of
from skensemble._engine.core.task import Rules
from skensemble._engine.core.tree import Tree, layers
from skensemble._engine.depthwise.limits import (
    gains_enough,
    has_room,
    is_depth_first,
    surviving_splits,
)


class Subtrees:
    """Some trees with their nodes end to end, and their splits numbered as growth made them."""

    def __init__(self, trees: tuple[Tree, ...]) -> None:
        self.trees, self._sizes = trees, np.array([tree.n_nodes for tree in trees])
        self.roots, step = starts_of(self._sizes), self._joined("step")
        by_depth = [nodes[gather(step, nodes) > 0] for nodes in layers(step, self.roots)]
        self._a_layer = np.array([len(nodes) for nodes in by_depth])
        self._edges = np.append(0, self._a_layer.cumsum())
        self._parent, self._depth = np.concatenate(by_depth), owners(self._a_layer)
        self._left = self._parent + gather(step, self._parent)
        self._n_samples = gather(self._joined("n_samples"), self._parent)

    def ends(self, rules: Rules) -> Array:
        """Return, for each node, the node at which its rows end under these limits."""
        is_dropped, ends = self._dropped(rules), np.arange(self._sizes.sum())
        for first, last in pairwise(self._edges):
            if len(splits := flatnonzero(is_dropped[first:last]) + first):
                left = gather(self._left, splits)
                ends[left] = ends[left + 1] = gather(ends, gather(self._parent, splits))
        return ends

    def cut(self, rules: Rules) -> list[Tree]:
        """Return the trees under these limits."""
        parents = self._parent[self._kept(rules)]
        owner = self.roots.searchsorted(parents, "right") - 1
        by_tree = (parents - self.roots[owner])[owner.argsort(kind="stable")]
        counts = np.bincount(owner, minlength=len(self.trees))
        own = np.split(by_tree, counts.cumsum()[:-1])
        return [_with_splits(*pair, rules) for pair in zip(self.trees, own, strict=True)]

    def _joined(self, name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in self.trees])

    @cached_property
    def _risk(self) -> Array:
        weight = self._joined("weight")
        risk = self._joined("impurity") * weight / weight[self.roots].repeat(self._sizes)
        size = np.abs(gather(risk, self._parent))
        if not ((size > 1e-250) & (size < 1e250)).all():
            raise FloatingPointError("The impurities of these trees are too extreme to cut by.")
        return risk

    def _allowed(self, rules: Rules) -> Array:
        """Tell which splits growth would make, before the best are chosen among them."""
        is_made = has_room(rules, self._n_samples, self._depth)
        if rules.min_impurity_decrease:
            risk, left = gather(self._risk, self._parent), self._left
            gain = risk - (gather(self._risk, left) + gather(self._risk, left + 1))
            is_made &= gains_enough(gain, risk, rules.min_impurity_decrease)
            # Unlike sizes, gains may rise again further down.
            is_reached = np.ones(len(self._risk), bool)
            for layer in map(slice, self._edges, self._edges[1:]):
                is_made[layer] &= gather(is_reached, self._parent[layer])
                is_reached[left[layer]] = is_reached[left[layer] + 1] = is_made[layer]
        return is_made

    def _kept(self, rules: Rules) -> Array:
        kept = flatnonzero(self._allowed(rules))
        if not (rules.max_leaf_nodes or rules.ccp_alpha):
            return kept
        nodes = self._parent, self._left, self._left + 1
        return surviving_splits(kept, nodes, self._a_layer, self.roots, self._risk, rules)

    def _dropped(self, rules: Rules) -> Array:
        if not (rules.max_leaf_nodes or rules.ccp_alpha):
            return ~self._allowed(rules)
        is_dropped = np.ones(len(self._parent), bool)
        is_dropped[self._kept(rules)] = False
        return is_dropped


def _with_splits(tree: Tree, splits: Array, rules: Rules) -> Tree:
    """Return the tree that has only the splits of these nodes, stored in their order."""
    children = (splits + tree.step[splits])[:, None] + [0, 1]
    order, place = np.append(0, children), np.full(tree.n_nodes, -1)
    place[order] = np.arange(len(order))
    step = np.zeros(len(order), tree.step.dtype)
    step[place[splits]] = np.arange(1, len(order), 2) - place[splits]
    is_split, level_node = step > 0, place[tree.level_node]
    listed = flatnonzero((level_node >= 0) & is_split[level_node])
    listed = listed[level_node[listed].argsort(kind="stable")]
    measures = ("n_samples", "weight", "impurity", "value")
    return tree.replace(
        step=step,
        feature=tree.feature[order] * is_split,
        threshold=np.where(is_split, tree.threshold[order], np.inf),
        missing_left=tree.missing_left[order] & is_split,
        **{name: getattr(tree, name)[order] for name in measures},
        level_node=level_node[listed].astype(tree.level_node.dtype),
        level=tree.level[listed],
        depth_first=is_depth_first(rules) and (tree.depth_first or bool(rules.ccp_alpha)),
    )
