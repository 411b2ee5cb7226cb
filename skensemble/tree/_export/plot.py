"""A tree as a matplotlib picture."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skensemble._compat import validate_params
from skensemble._estimator.parameters import integer
from skensemble.tree._export.boxes import PICTURE_CONSTRAINTS, Box, Boxes, Markup
from skensemble.tree._export.colors import require_matplotlib
from skensemble.tree._export.layout import tidy_columns
from skensemble.tree._outline import outline_of

_LINE_HEIGHT = 1.2  # matplotlib's, in units of the font size


@validate_params(
    {
        **PICTURE_CONSTRAINTS,
        "ax": "no_validation",
        "fontsize": [integer(0), None],
    },
    prefer_skip_nested_validation=True,
)
def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: ArrayLike | None = None,
    class_names: ArrayLike | bool | None = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int | None = 3,
    ax: Any = None,
    fontsize: int | None = None,
    fill_colors: ArrayLike | None = None,
) -> list[Any]:
    """Draw a fitted tree with matplotlib.

    Rows that pass a box's test go left. Names and levels appear exactly as they are spelled: text
    between dollar signs is not read as mathematics.

    Parameters
    ----------
    decision_tree : fitted tree
        One of skensemble's trees, or of scikit-learn's.
    max_depth : int, default=None
        Nodes below this depth are replaced by "(...)". None draws them all.
    feature_names : array-like of shape (n_features,), default=None
        Names for the columns. By default they are "x[0]", "x[1]" and so on, or the names in the
        data frame if that had categories, text or dates.
    class_names : array-like of shape (n_classes,) or True, default=None
        Names for the classes, in the order of `classes_`; each box then names its majority class.
        True numbers them. For one output only.
    label : {"all", "root", "none"}, default="all"
        Which boxes put captions such as "samples =" before their figures.
    filled : bool, default=False
        Whether to colour the boxes: by class for a classifier, by value for a regressor, and by
        purity if there are several outputs.
    impurity : bool, default=True
        Whether to show each node's impurity.
    node_ids : bool, default=False
        Whether to show each node's number, as `apply` reports it.
    proportion : bool, default=False
        Whether to show rows and classes as shares instead of counts.
    rounded : bool, default=False
        Whether the boxes have round corners.
    precision : int or None, default=3
        Digits after the decimal point. None shows numbers in full.
    ax : matplotlib Axes, default=None
        Where to draw; it is cleared first. By default, the current axes.
    fontsize : int, default=None
        By default, the largest size at which the boxes do not overlap.
    fill_colors : array-like of matplotlib colours, default=None
        The colours that `filled` uses: one for each class, or a single one for a regressor.

    Returns
    -------
    list of matplotlib Annotation
        The boxes and the labels of the arrows.

    See Also
    --------
    export_graphviz : The tree in the language of Graphviz.
    export_text : The tree as indented text.

    Examples
    --------
    >>> from skensemble.tree import DecisionTreeClassifier, plot_tree
    >>> boxes = plot_tree(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), filled=True)
    """
    require_matplotlib("plot_tree")
    import matplotlib.pyplot as plt

    boxes = list(
        Boxes(
            outline_of(decision_tree),
            Markup(escape=str),  # the annotations are told not to interpret their text
            max_depth=max_depth,
            feature_names=feature_names,
            class_names=class_names,
            label=label,
            filled=filled,
            impurity=impurity,
            node_ids=node_ids,
            proportion=proportion,
            precision=precision,
            fill_colors=fill_colors,
        )
    )
    depths = [box.visit.depth for box in boxes]
    cells = np.column_stack([tidy_columns(depths), np.subtract(max(depths), depths)])
    grid = cells.max(axis=0) + 1  # columns and rows

    ax = plt.gca() if ax is None else ax
    ax.clear()
    ax.set_axis_off()
    drawn = []
    ancestors: dict[int, np.ndarray] = {}  # the centre of the latest box of each row
    for box, depth, centre in zip(boxes, depths, (cells + 0.5) / grid, strict=True):
        ancestors[depth] = centre
        drawn.append(_draw(ax, box, centre, ancestors.get(depth - 1, centre), rounded))

    annotations = [annotation for group in drawn for annotation in group]
    if fontsize is None:
        largest = np.max([_size(group) for group in drawn], axis=0)
        room = ax.get_window_extent().size / grid
        fontsize = annotations[0].get_fontsize() * (room / largest).min()
    plt.setp(annotations, fontsize=fontsize)
    return annotations


def _draw(ax: Any, box: Box, centre: np.ndarray, parent: np.ndarray, rounded: bool) -> list[Any]:
    """Draw a box with the arrow into it. Returns the box, then the arrow's label if it has one."""
    from matplotlib import rcParams

    # Arrows run between centres, so a parent must lie on top of its children to hide their tails.
    zorder = 100 - 10 * box.visit.depth
    literal = {"xycoords": "axes fraction", "parse_math": False, "usetex": False}
    lines = ["", "  (...)  ", ""] if box.lines is None else box.lines
    color = "grey" if box.lines is None else box.color or ax.get_facecolor()
    annotations = [
        ax.annotate(
            "\n".join(lines),
            tuple(parent),
            tuple(centre),
            ha="center",
            va="center",
            bbox={"fc": color, "boxstyle": "round"} if rounded else {"fc": color},
            arrowprops={"arrowstyle": "<-", "edgecolor": rcParams["text.color"]},
            zorder=zorder,
            **literal,
        )
    ]
    if box.answer is not None:
        text, side = ("True  ", "right") if box.answer else ("  False", "left")
        halfway = tuple((parent + centre) / 2)
        annotations.append(ax.annotate(text, halfway, ha=side, zorder=zorder + 15, **literal))
    elif box.arrow_lines:
        # Halfway along, the many arrows of a multiway test are too close together for labels.
        label = ax.annotate(
            "\n".join(box.arrow_lines),
            tuple(centre),
            (0, len(lines) * _LINE_HEIGHT / 2 + 1),
            textcoords="offset fontsize",
            ha="center",
            va="bottom",
            bbox={"fc": ax.get_facecolor(), "ec": "none", "boxstyle": "square,pad=0.1"},
            zorder=zorder + 5,
            **literal,
        )
        annotations.append(label)
    return annotations


def _size(annotations: list[Any]) -> tuple[float, float]:
    """The width and height in pixels that a box needs, with any label that sits on top of it."""
    widths, heights = np.transpose(
        [_framed_size(each) for each in annotations if each.get_bbox_patch() is not None]
    )
    return widths.max(), heights[0] + 2 * heights[1:].sum()


def _framed_size(annotation: Any) -> np.ndarray:
    from matplotlib.text import Text

    text_size = Text.get_window_extent(annotation).size  # an Annotation's own includes its arrow
    padding = annotation.get_bbox_patch().get_boxstyle().pad * annotation.get_fontsize()
    return np.asarray(text_size + 2 * padding * annotation.figure.dpi / 72)
