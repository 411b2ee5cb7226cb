"""A fitted tree in its user's terms: the one description that all exporters read.

`outline_of(estimator)` gives an `Outline`: each node's statistics and parent, and the `Condition`
on the branch that leads into it. A node may have any number of children. Conditions are made on
demand, so showing the top of a huge tree is cheap.

An estimator that is not a plain binary tree takes part by defining `_outline(self) -> Outline`:

- For other leaves, return `replace(binary_outline(self), leaf_label=...)`.
- For more than two children, build an `Outline` whose conditions use the operator "=".
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, isnan
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skensemble._engine import TreeEnsemble
from skensemble.tree._base import BaseTree

Operator = Literal["<=", ">", "in", "not in", "=", "is not missing", "is missing"]


class Condition(NamedTuple):
    """What a row satisfies when it takes one branch."""

    feature: int
    operator: Operator
    #: For "<=" and ">" a number, date or duration; for "in" and "not in" a tuple of levels; for
    #: "=" a tuple of the level, or levels, of one branch of a multiway test.
    operand: Any = None
    #: Whether rows with a missing value (or an unlisted level) take this branch.
    takes_missing: bool = False
    #: Whether that is worth saying. If not, they simply follow the majority of the rows.
    mentions_missing: bool = False


class Visit(NamedTuple):
    """One step of a walk over an `Outline`."""

    node: int
    depth: int
    position: int  # among its siblings


@dataclass(frozen=True, eq=False)
class Outline:
    """Arrays have one entry a node. The root is node 0, and siblings are ordered by index."""

    parent: np.ndarray  # -1 at the root
    ids: np.ndarray  # the numbers that `apply` reports
    n_samples: np.ndarray
    weight: np.ndarray
    impurity: np.ndarray
    value: np.ndarray  # (n_nodes, n_outputs, most classes or 1): class fractions or predictions
    condition: Callable[[int], Condition]  # of the branch into a node other than the root
    criterion: str
    n_features: int
    classes: Sequence[np.ndarray] | None = None  # one array an output; None for regression
    feature_names: Sequence[str] | None = None  # shown unless the caller gives others
    shows_classes: bool = False  # Whether pictures name the classes without being asked to.
    has_multiway_tests: bool = False  # Pictures then label every branch.
    #: (leaf, feature names, decimals) -> lines of plain text, shown in place of the leaf's value.
    leaf_label: Callable[[int, Sequence[str], int | None], Sequence[str]] | None = None

    @cached_property
    def _by_parent(self) -> tuple[list[int], list[int]]:
        """Nodes sorted by parent, and where the children of each node start among them."""
        order = np.argsort(self.parent, kind="stable")
        starts = np.searchsorted(self.parent[order], np.arange(len(order) + 1))
        return order.tolist(), starts.tolist()

    def children(self, node: int) -> list[int]:
        order, starts = self._by_parent
        return order[starts[node] : starts[node + 1]]

    @cached_property
    def heights(self) -> np.ndarray:
        """The number of nodes on the longest way down from each node: 1 at a leaf."""
        heights = np.zeros(len(self.parent), dtype=np.intp)
        nodes, height = np.arange(len(self.parent)), 1
        while nodes.size:
            heights[nodes] = height
            nodes, height = np.unique(self.parent[nodes[nodes > 0]]), height + 1
        return heights

    def walk(self, max_depth: int | None = None) -> Iterator[Visit]:
        """Visit the nodes down to `max_depth`, each before its children, left to right."""
        pending = [Visit(0, 0, 0)]
        while pending:
            visit = pending.pop()
            yield visit
            if max_depth is None or visit.depth < max_depth:
                children = enumerate(self.children(visit.node))
                pending += [Visit(child, visit.depth + 1, at) for at, child in children][::-1]


def outline_of(estimator: Any) -> Outline:
    """Describe a fitted tree, ours or scikit-learn's."""
    check_is_fitted(estimator)
    if hasattr(estimator, "_outline"):
        outline: Outline = estimator._outline()
        return outline
    if isinstance(estimator, BaseTree):
        return binary_outline(estimator)
    if hasattr(estimator, "tree_"):
        return _stock_outline(estimator)
    message = f"decision_tree must be a single decision tree, got {type(estimator).__name__}."
    if hasattr(estimator, "estimators_"):
        message += " Its members are in `estimators_`, by round and class in gradient boosting."
    raise TypeError(message)


def binary_outline(estimator: Any) -> Outline:
    """Describe the engine tree of `estimator`, with its nodes in storage order."""
    (tree,), schema = estimator.model_.trees, estimator.schema_
    parent = tree.parents()

    def condition(node: int) -> Condition:
        split = parent.item(node)
        left = split + tree.step.item(split)
        feature, threshold = tree.feature.item(split), tree.threshold.item(split)
        missing_left = tree.missing_left.item(split)
        operand: Any = None
        if isnan(threshold):
            start, stop = np.searchsorted(tree.level_node, [split, split + 1])
            operand, missing_left = schema.level_values(feature, tree.level[start:stop]), False
        elif isfinite(threshold):
            operand = schema.describe(feature, threshold)
        follows_majority = missing_left == (
            tree.n_samples.item(left) > tree.n_samples.item(left + 1)
        )
        mention = schema.has_missing[feature] or not follows_majority
        return _binary_condition(feature, operand, node == left, missing_left, mention)

    classes = _classes_of(estimator)
    # A tree over plain numbers prints as it does in scikit-learn, which ignores column names.
    is_plain = schema.is_categorical is None and set(schema.kinds) <= {"number", "empty"}
    is_plain &= not schema.ordered and type(estimator.model_) is TreeEnsemble
    names, labels = vars(estimator).get("shown_as_", (None if is_plain else schema.names, None))
    if classes is not None and labels and list(map(len, labels)) == list(map(len, classes)):
        classes = labels
    is_histogram = estimator.model_.member_of == "histogram boosting"
    return Outline(
        parent=parent,
        ids=tree.public_ids(),
        n_samples=tree.n_samples,
        weight=tree.weight,
        impurity=tree.impurity,
        value=_value_by_output(tree.value, classes),
        condition=condition,
        criterion="change_of_loss" if is_histogram else estimator.criterion,
        n_features=schema.n_features,
        classes=classes,
        feature_names=names,
        shows_classes=bool(labels),
    )


def _stock_outline(estimator: Any) -> Outline:
    if np.any(getattr(estimator, "is_categorical_", None)):
        raise ValueError(
            "scikit-learn does not publish the levels of its category splits, so this tree cannot "
            f"be shown. Fit skensemble's {type(estimator).__name__} instead."
        )
    tree = estimator.tree_
    features, thresholds = tree.feature, tree.threshold
    left, missing_left = tree.children_left, tree.missing_go_to_left.astype(bool)
    splits = np.flatnonzero(left >= 0)
    lefts, rights = left[splits], tree.children_right[splits]
    parent = np.full(tree.node_count, -1)
    parent[lefts] = parent[rights] = splits
    # These trees do not record which columns had gaps, but an unusual route gives one away.
    unusual = missing_left[splits] != (tree.n_node_samples[lefts] > tree.n_node_samples[rights])
    had_gaps = set(features[splits[unusual | np.isinf(thresholds[splits])]].tolist())

    def condition(node: int) -> Condition:
        split = parent[node]
        feature, threshold = int(features[split]), float(thresholds[split])
        operand = threshold if np.isfinite(threshold) else None
        is_left = node == left[split]
        return _binary_condition(
            feature, operand, is_left, missing_left[split], feature in had_gaps
        )

    return Outline(
        parent=parent,
        ids=np.arange(tree.node_count),
        n_samples=tree.n_node_samples,
        weight=tree.weighted_n_node_samples,
        impurity=tree.impurity,
        value=tree.value,
        condition=condition,
        criterion=estimator.criterion if isinstance(estimator.criterion, str) else "impurity",
        n_features=tree.n_features,
        classes=_classes_of(estimator),
    )


def _binary_condition(
    feature: int, operand: Any, is_left: bool, missing_left: bool, mention_missing: bool
) -> Condition:
    """One side of a test on a threshold, on a tuple of levels or (None) on being present."""
    operator: Operator
    if operand is None:
        operator, mention_missing = "is not missing" if is_left else "is missing", False
    elif isinstance(operand, tuple):
        operator = "in" if is_left else "not in"
    else:
        operator = "<=" if is_left else ">"
    takes_missing = bool(is_left == missing_left)
    return Condition(feature, operator, operand, takes_missing, bool(mention_missing))


def _classes_of(estimator: Any) -> list[np.ndarray] | None:
    if not is_classifier(estimator):
        return None
    return list(estimator.classes_) if estimator.n_outputs_ > 1 else [estimator.classes_]


def _value_by_output(value: np.ndarray, classes: list[np.ndarray] | None) -> np.ndarray:
    """Give each output its own row of values, padded with zeros to the most classes."""
    if classes is None:
        return value[:, :, np.newaxis]
    n_classes = np.array([len(labels) for labels in classes])
    is_class = np.arange(n_classes.max()) < n_classes[:, np.newaxis]
    padded = np.zeros((len(value), *is_class.shape))
    padded[:, is_class] = value
    return padded
