"""Random forests (Breiman, 2001) and extremely randomized trees (Geurts et al., 2006)."""

from dataclasses import dataclass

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
@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(ForestClassifier):
    """Classification trees on bootstrap draws of the rows, with features drawn at each node.

    Attributes
    ----------
    estimator_ : DecisionTreeClassifier
        An unfitted tree with the forest's parameters.
    estimators_ : list of DecisionTreeClassifier
        The trees.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    classes_ : ndarray of shape (n_classes,), or a list with one for each output
        The labels, sorted. The trees know them by their positions.
    n_classes_ : int or list of int
        The number of labels.
    n_outputs_ : int
        The number of columns of y.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.
    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that a tree's splits remove, averaged over trees.
    oob_score_ : float
        With `oob_score`, the accuracy of the out-of-bag predictions. It is NaN if weights keep
        enough rows in every bag to bias it.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        With `oob_score`, the out-of-bag probabilities; NaN for rows that are in every bag.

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
@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestRegressor(ForestRegressor):
    """Regression trees on bootstrap draws of the rows, with features drawn at each node.

    Attributes
    ----------
    estimator_ : DecisionTreeRegressor
        An unfitted tree with the forest's parameters.
    estimators_ : list of DecisionTreeRegressor
        The trees.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    n_outputs_ : int
        The number of columns of y.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.
    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that a tree's splits remove, averaged over trees.
    oob_score_ : float
        With `oob_score`, the R² of the out-of-bag predictions. It is NaN if weights keep enough
        rows in every bag to bias it.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With `oob_score`, the out-of-bag predictions; NaN for rows that are in every bag.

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
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier):
    """Classification trees that each take the best of a few random splits at every node.

    By default each tree sees all rows. The attributes are those of `RandomForestClassifier`.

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
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor):
    """Regression trees that each take the best of a few random splits at every node.

    By default each tree sees all rows. The attributes are those of `RandomForestRegressor`.

    Examples
    --------
    >>> from skensemble.ensemble import ExtraTreesRegressor
    >>> ExtraTreesRegressor().fit([[1], [2], [8], [9]], [1, 3, 10, 20]).predict([[8]]).tolist()
    [10.0]
    """

    _tree_class = ExtraTreeRegressor

    bootstrap: bool = False
