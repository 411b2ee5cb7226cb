"""Trees as text, as Graphviz source and as matplotlib pictures.

All three read an `Outline` (see `skensemble.tree._outline`, which also tells how a new kind of tree
supplies one). `words` puts conditions into words, `boxes` decides what the boxes of both kinds of
picture say, and `colors` how they are filled.
"""

from skensemble.tree._export.graphviz import export_graphviz
from skensemble.tree._export.plot import plot_tree
from skensemble.tree._export.text import export_text

__all__ = ["export_graphviz", "export_text", "plot_tree"]
