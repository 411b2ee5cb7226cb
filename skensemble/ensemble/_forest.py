"""Random forests (Breiman, 2001) and extremely randomized trees (Geurts et al., 2006)."""

from dataclasses import dataclass

from skensemble._common.attributes import attributes
from skensemble._common.params import parameters
from skensemble.ensemble._forest_base import ForestClassifier, ForestRegressor
from skensemble.tree._classes import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from skensemble.tree._interop import passes_for_stock


@passes_for_stock
@parameters()
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(ForestClassifier):
    """Classification trees on bootstrap draws of the rows, with features drawn at each node.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.9
    True
    """

    _tree_class = DecisionTreeClassifier


@passes_for_stock
@parameters()
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestRegressor(ForestRegressor):
    """Regression trees on bootstrap draws of the rows, with features drawn at each node.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> RandomForestRegressor(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.35
    True
    """

    _tree_class = DecisionTreeRegressor


@passes_for_stock
@parameters()
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier):
    """Classification trees that each take the best of a few random splits at every node.

    By default each tree sees all rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict(X[[0, -1]]).tolist()
    [0, 2]
    """

    _tree_class = ExtraTreeClassifier

    bootstrap: bool = False


@passes_for_stock
@parameters()
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor):
    """Regression trees that each take the best of a few random splits at every node.

    By default each tree sees all rows.

    Examples
    --------
    >>> from skensemble.ensemble import ExtraTreesRegressor
    >>> ExtraTreesRegressor().fit([[1], [2], [8], [9]], [1, 3, 10, 20]).predict([[8]]).tolist()
    [10.0]
    """

    _tree_class = ExtraTreeRegressor

    bootstrap: bool = False
