"""What the boxes and arrows of a tree's picture say, for Graphviz and matplotlib alike."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np

from skensemble._compat import StrOptions
from skensemble._estimator.parameters import integer
from skensemble.tree._export.colors import node_colors
from skensemble.tree._export.words import level_text, operand_text, printable, read_names, set_text
from skensemble.tree._outline import Condition, Outline, Visit

# Every box of a picture shrinks to make room for the largest, so a set of levels must stay small.
_LEVELS_LINE_WIDTH = 28
_MOST_LEVELS = 12

PICTURE_CONSTRAINTS = {
    "decision_tree": "no_validation",
    "max_depth": [integer(0), None],
    "feature_names": ["array-like", None],
    "class_names": ["array-like", "boolean", None],
    "label": [StrOptions({"all", "root", "none"})],
    "filled": ["boolean"],
    "impurity": ["boolean"],
    "node_ids": ["boolean"],
    "proportion": ["boolean"],
    "rounded": ["boolean"],
    "precision": [integer(0), None],
    "fill_colors": ["array-like", None],
}


class Markup(NamedTuple):
    """How one output language spells things."""

    escape: Callable[[str], str]  # for one line of plain text
    subscript: str = "{}[{}]"
    at_most: str = "<="
    number_sign: str = "#"


class Box(NamedTuple):
    """One node of a picture. Its text is in the output language already."""

    visit: Visit
    lines: list[str] | None  # None for the stub that stands for a branch below `max_depth`
    color: str | None
    answer: bool | None  # to the root's yes-or-no test, for the two nodes below it
    arrow_lines: list[str]  # the levels that lead here, below a multiway test


@dataclass
class Boxes:
    """The boxes of one picture, each before its children. Options are those of `plot_tree`."""

    outline: Outline
    markup: Markup
    max_depth: int | None
    feature_names: Any
    class_names: Any
    label: str
    filled: bool
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int | None
    fill_colors: Any

    def __post_init__(self) -> None:
        outline = self.outline
        if self.feature_names is None:
            self.feature_names = outline.feature_names
        else:
            self.feature_names = read_names(self.feature_names, "feature_names")
        self._plain_names = self.feature_names
        if self._plain_names is None:
            self._plain_names = [f"x[{feature}]" for feature in range(outline.n_features)]
        elif len(self._plain_names) < outline.n_features:
            raise wrong_name_count(self._plain_names, outline)
        self._n_classes = 1 if outline.classes is None else len(outline.classes[0])
        self._class_lines = self._read_class_names()
        self._colors = node_colors(outline, self.fill_colors) if self.filled else None

    def __iter__(self) -> Iterator[Box]:
        stub_depth = None if self.max_depth is None else self.max_depth + 1
        for visit in self.outline.walk(stub_depth):
            node = visit.node
            branch = self.outline.condition(node) if visit.depth else None
            arrow_lines = (
                self._arrow_lines(branch) if branch and self._is_multiway_child(node) else []
            )
            if visit.depth == stub_depth:
                yield Box(visit, None, None, None, arrow_lines)
                continue
            color = None if self._colors is None else "#" + self._colors[node].tobytes().hex()
            is_labelled = visit.depth == 1 or (visit.depth and self.outline.has_multiway_tests)
            answer = visit.position == 0 if is_labelled and not arrow_lines else None
            yield Box(visit, self._node_lines(node), color, answer, arrow_lines)

    def _read_class_names(self) -> list[list[str]] | None:
        names = self.class_names
        if names is None and self.outline.shows_classes and self.outline.classes:
            names = self.outline.classes[0]
        if names is None or self._n_classes == 1 or self.outline.value.shape[1] > 1:
            return None
        if isinstance(names, bool | np.bool_):
            numbered = [[self.markup.subscript.format("y", at)] for at in range(self._n_classes)]
            return numbered if names else None
        names = read_names(names, "class_names")
        if len(names) < self._n_classes:
            raise IndexError(  # the type that scikit-learn raises
                f"class_names has {len(names)} elements but tree has {self._n_classes} classes."
            )
        return [self._escaped(name.split("\n")) for name in names]

    def _node_lines(self, node: int) -> list[str]:
        outline, children = self.outline, self.outline.children(node)
        has_captions = self.label == "all" or (self.label == "root" and node == 0)
        lines = []

        def add(caption: str, first: str, *rest: str) -> None:
            lines.extend([caption + first if has_captions else first, *rest])

        if self.node_ids:
            add("node ", f"{self.markup.number_sign}{outline.ids[node]}")
        if children:
            lines += self._test_lines(outline.condition(children[0]))
        if self.impurity:
            add(f"{outline.criterion} = ", self._number(outline.impurity[node]))
        n_rows = outline.n_samples[node]
        if self.proportion:
            add("samples = ", f"{np.round(100.0 * n_rows / outline.n_samples[0], 1)}%")
        else:
            add("samples = ", str(n_rows))
        if outline.leaf_label is not None and not children:
            lines += self._escaped(outline.leaf_label(node, self._plain_names, self.precision))
        else:
            add("value = ", *self._value_lines(node))
        if self._class_lines is not None:
            add("class = ", *self._class_lines[outline.value[node, 0].argmax()])
        return lines

    def _test_lines(self, first_branch: Condition) -> list[str]:
        """A node's test: the condition for its first child, or a multiway test's column."""
        operator: str = first_branch.operator
        if self.feature_names is None:
            lines = [self.markup.subscript.format("x", first_branch.feature)]
        else:
            lines = self._escaped(self.feature_names[first_branch.feature].split("\n"))
        if operator == "=":
            return lines
        operand, *more = self._operand_lines(first_branch, len(lines[-1]) + len(operator) + 2)
        lines[-1] += f" {self.markup.at_most if operator == '<=' else operator} {operand}".rstrip()
        if first_branch.mentions_missing:
            more.append("or missing" if first_branch.takes_missing else "and not missing")
        return lines + more

    def _is_multiway_child(self, node: int) -> bool:
        outline = self.outline
        if not outline.has_multiway_tests:
            return False
        return outline.condition(outline.children(outline.parent[node])[0]).operator == "="

    def _arrow_lines(self, branch: Condition) -> list[str]:
        if branch.operator == "is missing":
            return ["missing"]
        note = ["or missing"] if branch.mentions_missing and branch.takes_missing else []
        return self._operand_lines(branch, 0) + note

    def _operand_lines(self, condition: Condition, indent: int) -> list[str]:
        if isinstance(condition.operand, tuple) and len(condition.operand) > 1:
            return self._escaped(_level_lines(condition.operand, indent))
        return self._escaped([operand_text(condition, self._number)])

    def _value_lines(self, node: int) -> list[str]:
        value = self.outline.value[node]
        if value.size == 1:
            return [self._number(value.item())]
        is_counts = value.shape[1] > 1 and not self.proportion
        if is_counts:
            value = value * self.outline.weight[node]
        is_whole = is_counts and value.max() < 2**53 and not (value % 1).any()
        value = value.astype(np.int64) if is_whole else self._round(value)
        return _array_lines(value[0] if len(value) == 1 else value)

    def _round(self, values: Any) -> Any:
        if self.precision is None:
            return values
        with np.errstate(over="ignore"):  # numbers so large have no decimals to lose
            rounded = np.round(values, self.precision)
        return np.where(np.isfinite(rounded), rounded, values)

    def _number(self, number: float) -> str:
        """As `_round`, at a tenth of its cost for one number."""
        scale = 10.0 ** min(self.precision or 0, 308)
        if self.precision is None or not abs(scaled := float(number) * scale) < inf:
            return str(float(number))
        return str(round(scaled, 0) / scale)

    def _escaped(self, lines: Sequence[str]) -> list[str]:
        return [self.markup.escape(printable(line)) for line in lines]


def wrong_name_count(feature_names: Any, outline: Outline) -> ValueError:
    return ValueError(
        f"Length of feature_names, {len(feature_names)} does not match number of features, "
        f"{outline.n_features}."
    )


def _level_lines(levels: tuple[Any, ...], indent: int) -> list[str]:
    """A set of levels, broken between levels and cut short if it is long."""
    items = [level_text(level) for level in levels[:_MOST_LEVELS]]
    if len(levels) > _MOST_LEVELS:
        items.append(f"... {len(levels) - _MOST_LEVELS} more")
    spaced, width = [items[0]], indent + len(items[0])
    for item in items[1:]:
        width += len(item) + 2
        if width > _LEVELS_LINE_WIDTH:
            item, width = "\n" + item, len(item)
        spaced.append(item)
    return set_text(spaced).replace(" \n", "\n").split("\n")


def _array_lines(values: np.ndarray) -> list[str]:
    """Bracketed numbers, wrapped where NumPy wraps them as byte strings, as in scikit-learn."""
    text = np.array2string(values.astype(bytes), max_line_width=75, threshold=sys.maxsize)
    text = re.sub(r"b'(.*?)'( ?)", lambda cell: cell[1] + (", " if cell[2] else ""), text)
    return text.split("\n ")
