"""The leaves of a tree as rules, with one merged condition for each column."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skensemble._compat import validate_params
from skensemble._estimator.parameters import integer
from skensemble.tree._export.text import read_class_names, read_feature_names
from skensemble.tree._export.words import operand_text, printable
from skensemble.tree._outline import Condition, Outline, outline_of


@dataclass(frozen=True)
class _Range:
    """What the tests on a path leave of one column."""

    above: Condition | None = None
    up_to: Condition | None = None
    levels: tuple[Any, ...] | None = None  # None: any that is not excluded
    excluded: tuple[Any, ...] = ()
    takes_present: bool = True
    takes_missing: bool = True
    mentions_missing: bool = False

    def narrowed(self, test: Condition) -> "_Range":
        changes: dict[str, Any] = {
            "takes_missing": self.takes_missing and test.takes_missing,
            "mentions_missing": self.mentions_missing or test.mentions_missing,
        }
        # A test splits the rows that reach it, so a later bound is always the tighter one.
        if test.operator in (">", "<="):
            changes["above" if test.operator == ">" else "up_to"] = test
        elif test.operator in ("in", "="):
            known = test.operand if self.levels is None else self.levels
            changes["levels"] = tuple(level for level in test.operand if level in known)
        elif test.operator == "not in":
            changes["excluded"] = tuple(dict.fromkeys(self.excluded + test.operand))
        elif test.operator == "is missing":
            changes["takes_present"] = False
        return replace(self, **changes)

    def text(self, name: str, operand: Callable[[Condition], str]) -> str:
        levels = tuple(level for level in self.levels or () if level not in self.excluded)
        if not self.takes_present or (self.levels is not None and not levels):
            return f"{name} is missing"
        if levels:
            sign = "=" if len(levels) == 1 else "in"
            text = f"{name} {sign} {operand(Condition(0, '=', levels))}"
        elif self.excluded:
            text = f"{name} not in {operand(Condition(0, 'not in', self.excluded))}"
            text += "" if self.takes_missing else f" and {name} is not missing"
        elif self.above and self.up_to:
            text = f"{operand(self.above)} < {name} <= {operand(self.up_to)}"
        elif bound := self.above or self.up_to:
            text = f"{name} {bound.operator} {operand(bound)}"
        else:
            return f"{name} is not missing"
        return f"({text} or missing)" if self.takes_missing and self.mentions_missing else text


@validate_params({"decimals": [integer(0), None]}, prefer_skip_nested_validation=True)
def export_rules(
    tree: Any,
    *,
    feature_names: ArrayLike | None = None,
    class_names: ArrayLike | None = None,
    decimals: int | None = 3,
) -> str:
    """Write each leaf of a tree as a rule, on a line of its own, from left to right.

    All tests of a column on the way to a leaf become one condition.

    Parameters
    ----------
    tree : estimator
        A fitted decision tree of any kind.
    feature_names : array-like of shape (n_features,), default=None
        By default, the names of the columns in the fit, or else "feature_0" and so on.
    class_names : array-like of shape (n_classes,), default=None
        Names in the order of `classes_`, to show in place of the labels.
    decimals : int or None, default=3
        The decimal places of numbers. Small numbers get more, and so do thresholds that would
        otherwise look alike. None writes all numbers exactly.

    Returns
    -------
    str

    See Also
    --------
    skensemble.export_text : The tree as indented text.

    Examples
    --------
    >>> from skensemble.inspection import export_rules
    >>> from skensemble.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["low", "low", "fine", "high"])
    >>> print(export_rules(tree, feature_names=["dose"]), end="")
    if dose <= 2.5 then low (100% of 2 rows)
    if 2.5 < dose <= 3.5 then fine (100% of 1 row)
    if dose > 3.5 then high (100% of 1 row)
    """
    outline = outline_of(tree)
    if feature_names is None:
        feature_names = getattr(tree, "feature_names_in_", None)
    names, classes = (
        read_feature_names(outline, feature_names),
        read_class_names(outline, class_names),
    )
    tests = {node: outline.condition(node) for node in range(1, len(outline.parent))}
    thresholds = defaultdict(set)
    for test in tests.values():
        if isinstance(test.operand, float):
            thresholds[test.feature].add(test.operand)
    places = {feature: _places_apart(own, decimals) for feature, own in thresholds.items()}

    def operand(test: Condition) -> str:
        return operand_text(test, partial(_number, decimals=places.get(test.feature)))

    lines = []
    path: list[dict[int, _Range]] = [{}]  # the ranges at each depth of the walk
    for node, depth, _ in outline.walk():
        if depth:
            test, ranges = tests[node], path[depth - 1]
            narrowed = ranges.get(test.feature, _Range()).narrowed(test)
            path[depth:] = [ranges | {test.feature: narrowed}]
        if not outline.children(node):
            premise = " and ".join(own.text(names[j], operand) for j, own in path[depth].items())
            outcome = _outcome(outline, node, names, classes, decimals)
            lines.append(
                printable(f"if {premise} then {outcome}" if depth else f"always {outcome}")
            )
    return "\n".join(lines) + "\n"


def _number(number: float, decimals: int | None) -> str:
    """Round to `decimals` places, not counting the zeros that lead a small number."""
    if decimals and 0 < abs(number) < 1:
        decimals -= math.floor(math.log10(abs(number))) + 1
    rounded = float(number) if decimals is None else round(float(number), decimals)
    return str(rounded).removesuffix(".0")


def _places_apart(thresholds: set[float], decimals: int | None) -> int | None:
    """The fewest places, from `decimals` on, at which the thresholds all read differently."""
    for places in () if decimals is None else range(decimals, 17):
        if len({_number(each, places) for each in thresholds}) == len(thresholds):
            return places
    return None


def _outcome(
    outline: Outline,
    leaf: int,
    names: Sequence[str],
    classes: Sequence[Any] | None,
    decimals: int | None,
) -> str:
    n_rows = outline.n_samples[leaf]
    support, value = f"{n_rows} row{'' if n_rows == 1 else 's'}", outline.value[leaf]
    if outline.leaf_label is not None:
        return f"{' '.join(outline.leaf_label(leaf, names, decimals))} ({support})"
    if classes is None:
        return f"{', '.join(_number(each, decimals) for each in value[:, 0])} ({support})"
    labels = (str(own[code]) for own, code in zip(classes, value.argmax(axis=1), strict=True))
    shares = (f"{share:.0%}" for share in np.max(value, axis=1))
    return f"{', '.join(labels)} ({', '.join(shares)} of {support})"
