"""A tree as indented text."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skensemble._compat import validate_params
from skensemble._estimator.parameters import integer
from skensemble.tree._export.words import fixed_point, operand_text, printable, read_names
from skensemble.tree._outline import Condition, Outline, outline_of


@validate_params(
    {
        "decision_tree": "no_validation",
        "feature_names": ["array-like", None],
        "class_names": ["array-like", None],
        "max_depth": [integer(0), None],
        "spacing": [integer(1)],
        "decimals": [integer(0), None],
        "show_weights": ["boolean"],
    },
    prefer_skip_nested_validation=True,
)
def export_text(
    decision_tree: Any,
    *,
    feature_names: ArrayLike | None = None,
    class_names: ArrayLike | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = 2,
    show_weights: bool = False,
) -> str:
    """Write out a fitted tree, one line for each branch and each leaf.

    Category splits list their levels, and dates appear as dates. The branch that missing values
    take ends in "or missing" if the column had gaps in training, or if it is the smaller branch.

    Parameters
    ----------
    decision_tree : fitted tree
        One of skensemble's trees, or of scikit-learn's.
    feature_names : array-like of shape (n_features,), default=None
        Names for the columns. By default they are "feature_0", "feature_1" and so on, or the names
        in the data frame if that had categories, text or dates.
    class_names : array-like of shape (n_classes,), default=None
        Names to show instead of `classes_`, in the same order. For one output only.
    max_depth : int or None, default=10
        Splits below this depth are summed up in one line. None shows them all.
    spacing : int, default=3
        Width of one step of indentation.
    decimals : int or None, default=2
        Digits after the decimal point. None shows numbers in full.
    show_weights : bool, default=False
        Whether the leaves of a classifier show the weight of each class.

    Returns
    -------
    str

    See Also
    --------
    plot_tree : Draws the tree with matplotlib.
    skensemble.inspection.export_rules : A rule for each leaf.

    Examples
    --------
    >>> from skensemble.tree import DecisionTreeClassifier, export_text
    >>> X, y = [[1], [2], [3], [float("nan")]], ["low", "low", "high", "high"]
    >>> print(export_text(DecisionTreeClassifier().fit(X, y), feature_names=["dose"]), end="")
    |--- dose <= 2.50
    |   |--- class: low
    |--- dose >  2.50 or missing
    |   |--- class: high
    """
    outline = outline_of(decision_tree)
    names = read_feature_names(outline, feature_names)
    classes = read_class_names(outline, class_names)
    lines = []

    def write(depth: int, text: str) -> None:
        lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {printable(text)}\n")

    last_depth = None if max_depth is None else max_depth + 1
    for node, depth, _ in outline.walk(last_depth):
        if depth:
            write(depth - 1, _branch_text(outline.condition(node), names, decimals))
        if outline.children(node):
            if depth == last_depth:
                write(depth, f"truncated branch of depth {outline.heights[node]}")
        elif outline.leaf_label is not None:
            write(depth, " ".join(outline.leaf_label(node, names, decimals)))
        else:
            write(depth, _leaf_text(outline, node, classes, decimals, show_weights))
    return "".join(lines)


def read_feature_names(outline: Outline, names: ArrayLike | None) -> Sequence[str]:
    if names is None:
        numbered = (f"feature_{feature}" for feature in range(outline.n_features))
        return list(numbered if outline.feature_names is None else outline.feature_names)
    given = read_names(names, "feature_names")
    if len(given) != outline.n_features:
        raise ValueError(
            f"feature_names must contain {outline.n_features} elements, got {len(given)}."
        )
    return given


def read_class_names(outline: Outline, names: ArrayLike | None) -> Sequence[Any] | None:
    """The names of each output's classes."""
    if names is None or outline.classes is None or len(outline.classes) > 1:
        return outline.classes
    given, n_classes = read_names(names, "class_names"), len(outline.classes[0])
    if len(given) != n_classes:
        raise ValueError(
            "When `class_names` is an array, it should contain as many items as "
            f"`decision_tree.classes_`. Got {len(given)} while the tree was fitted with "
            f"{n_classes} classes."
        )
    return [given]


def _branch_text(condition: Condition, names: Sequence[str], decimals: int | None) -> str:
    operator = "> " if condition.operator == ">" else condition.operator  # lines up with "<="
    operand = operand_text(condition, partial(fixed_point, decimals=decimals))
    text = f"{names[condition.feature]} {operator} {operand}".rstrip()
    return f"{text} or missing" if condition.mentions_missing and condition.takes_missing else text


def _leaf_text(
    outline: Outline,
    leaf: int,
    classes: Sequence[Any] | None,
    decimals: int | None,
    show_weights: bool,
) -> str:
    def numbers(values: np.ndarray) -> str:
        return "[" + ", ".join(fixed_point(number, decimals) for number in values.tolist()) + "]"

    def by_output(texts: list[str]) -> str:
        return texts[0] if len(texts) == 1 else "[" + ", ".join(texts) + "]"

    if classes is None:
        return f"value: {numbers(outline.value[leaf, :, 0])}"
    outputs = list(zip(classes, outline.value[leaf], strict=True))
    text = "class: " + by_output([str(names[shares.argmax()]) for names, shares in outputs])
    if not show_weights:
        return text
    weights = [numbers(shares[: len(names)] * outline.weight[leaf]) for names, shares in outputs]
    return f"weights: {by_output(weights)} {text}"
