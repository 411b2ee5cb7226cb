"""A tree as source code for Graphviz."""

import html
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from numpy.typing import ArrayLike

from skensemble._compat import HasMethods, validate_params
from skensemble.tree._export.boxes import (
    PICTURE_CONSTRAINTS,
    Box,
    Boxes,
    Markup,
    wrong_name_count,
)
from skensemble.tree._export.colors import require_matplotlib
from skensemble.tree._outline import outline_of


def _escape_string(text: str) -> str:
    # Graphviz reads entities such as "&lt;" in quoted labels too. A lone "&" is left readable.
    text = re.sub(r"&(?=#?\w+;)", "&amp;", text)
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _escape_html(text: str) -> str:
    # Graphviz expands "\N" and the like inside HTML labels too, and trips over a bare "]".
    return html.escape(text, quote=False).replace("\\", "\\\\").replace("]", "&#93;")


_QUOTED = Markup(_escape_string)
_HTML = Markup(_escape_html, subscript="{}<SUB>{}</SUB>", at_most="&le;", number_sign="&#35;")


@validate_params(
    {
        **PICTURE_CONSTRAINTS,
        "out_file": [str, os.PathLike, HasMethods("write"), None],
        "leaves_parallel": ["boolean"],
        "rotate": ["boolean"],
        "special_characters": ["boolean"],
        "fontname": [str],
    },
    prefer_skip_nested_validation=True,
)
def export_graphviz(
    decision_tree: Any,
    out_file: str | os.PathLike[str] | IO[str] | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: ArrayLike | bool | None = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = 3,
    fontname: str = "helvetica",
    fill_colors: ArrayLike | None = None,
) -> str | None:
    """Describe a fitted tree in DOT, which `dot -Tpng tree.dot -o tree.png` turns into a picture.

    Rows that pass a box's test go to its first child. Names and levels are escaped, so they appear
    exactly as they are spelled.

    Parameters
    ----------
    decision_tree : fitted tree
        One of skensemble's trees, or of scikit-learn's.
    out_file : path or text file, default=None
        Where to write. If None, the source is returned.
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
    leaves_parallel : bool, default=False
        Whether to line up all leaves at the end of the tree.
    impurity : bool, default=True
        Whether to show each node's impurity.
    node_ids : bool, default=False
        Whether to show each node's number, as `apply` reports it.
    proportion : bool, default=False
        Whether to show rows and classes as shares instead of counts.
    rotate : bool, default=False
        Whether the tree grows from left to right instead of downward.
    rounded : bool, default=False
        Whether the boxes have round corners.
    special_characters : bool, default=False
        Whether to use subscripts and a real less-or-equal sign, which PostScript output lacks.
    precision : int or None, default=3
        Digits after the decimal point. None shows numbers in full.
    fontname : str, default="helvetica"
        The font of all text.
    fill_colors : array-like of matplotlib colours, default=None
        The colours that `filled` uses: one for each class, or a single one for a regressor.

    Returns
    -------
    str or None
        The source, unless `out_file` is given.

    See Also
    --------
    plot_tree : Draws the tree with matplotlib.
    export_text : The tree as indented text.

    Examples
    --------
    >>> from skensemble.tree import DecisionTreeClassifier, export_graphviz
    >>> export_graphviz(DecisionTreeClassifier().fit([[0], [1]], [0, 1]))[:14]
    'digraph Tree {'
    """
    outline = outline_of(decision_tree)
    if feature_names is not None:
        if not all(isinstance(name, str) for name in feature_names):
            raise ValueError("All feature names must be strings.")
        if len(feature_names) != outline.n_features:
            raise wrong_name_count(feature_names, outline)
    if fill_colors is not None:
        require_matplotlib("export_graphviz with fill_colors")
    boxes = Boxes(
        outline,
        _HTML if special_characters else _QUOTED,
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
    statements = [
        *_defaults(filled, rounded, fontname, leaves_parallel, rotate),
        *_graph(boxes, leaves_parallel, rotate),
    ]
    source = "digraph Tree {\n" + "".join(f"{statement} ;\n" for statement in statements) + "}"
    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None


def _defaults(
    filled: bool, rounded: bool, fontname: str, leaves_parallel: bool, rotate: bool
) -> Iterator[str]:
    font = f'fontname="{_escape_string(fontname)}"'
    styles = ", ".join(name for name, on in [("filled", filled), ("rounded", rounded)] if on)
    style = f'style="{styles}", color="black", ' if styles else ""
    yield f"node [shape=box, {style}{font}]"
    if leaves_parallel:
        yield "graph [ranksep=equally, splines=polyline]"
    yield f"edge [{font}]"
    if rotate:
        yield "rankdir=LR"


def _graph(boxes: Boxes, leaves_parallel: bool, rotate: bool) -> Iterator[str]:
    """The statements for all nodes and arrows, and for the rows that they are to line up in."""
    outline = boxes.outline
    ranks = defaultdict(list)
    for box in boxes:
        node, depth, _ = box.visit
        name = outline.ids[node]
        label = '"(...)"' if box.lines is None else _label(box.lines, boxes.markup)
        fill = f', fillcolor="{box.color or "#C0C0C0"}"' if boxes.filled else ""
        yield f"{name} [label={label}{fill}]"
        if depth:
            attributes = _arrow_attributes(box, boxes.markup, rotate)
            parent = outline.parent[node]
            yield f"{outline.ids[parent]} -> {name}{attributes}"
        is_end = box.lines is None or not outline.children(node)
        ranks["leaves" if is_end else str(depth)].append(str(name))
    if leaves_parallel:
        yield from ("{rank=same ; " + "; ".join(ranks[rank]) + "}" for rank in sorted(ranks))


def _arrow_attributes(box: Box, markup: Markup, rotate: bool) -> str:
    if box.arrow_lines:
        return f" [label={_label(box.arrow_lines, markup)}]"
    if box.answer is None:
        return ""
    angle = -45 if box.answer == rotate else 45
    return f' [labeldistance=2.5, labelangle={angle}, headlabel="{box.answer}"]'


def _label(lines: list[str], markup: Markup) -> str:
    return "<" + "<br/>".join(lines) + ">" if markup is _HTML else '"' + "\\n".join(lines) + '"'
