"""Single decision trees, and their exporters."""

from skensemble.tree._classes import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from skensemble.tree._export import export_graphviz, export_text, plot_tree
from skensemble.tree._linear import LinearTreeRegressor
from skensemble.tree._multiway import MultiwayTreeClassifier

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "LinearTreeRegressor",
    "MultiwayTreeClassifier",
    "export_graphviz",
    "export_text",
    "plot_tree",
]
