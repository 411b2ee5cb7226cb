"""`tree_`: a read-only view of a tree in scikit-learn's layout, which is built on demand.

It is an instance of scikit-learn's `Tree` only where a tool that takes it for one, and rounds
features to float32, reads the very same model. It takes no part in fitting, predicting or saving.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from skensemble._compat import private_name
from skensemble._engine import Tree, TreeEnsemble
from skensemble._engine.core.tree import read_only
from skensemble._estimator.outputs import public_sparse
from skensemble._input.schema import Schema
from skensemble.tree._interop import (
    class_counts,
    misreading,
    node_arrays,
    splits_on_gaps,
    stock_tree,
    storage_order,
)

_READ_ONLY = "tree_ is read-only. skensemble.to_sklearn gives a copy that can be edited."
_VIEWS: WeakKeyDictionary[TreeEnsemble, "TreeView"] = WeakKeyDictionary()


class _NodeArray(np.ndarray):
    """An array of `tree_`, which says what to do instead when it refuses an edit."""

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(_READ_ONLY)
        super().__setitem__(index, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _array(name: str) -> Any:
    return property(lambda view: view._arrays[name])


class TreeView:
    """A read-only view of a tree's nodes, laid out as in scikit-learn's `Tree`.

    It is what `tree_` holds. Each array has an entry for each node, and the root is node 0.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (node_count,)
        The two children, or -1 at a leaf.
    feature : ndarray of shape (node_count,)
        The column that the node tests, or -2 at a leaf.
    threshold : ndarray of shape (node_count,)
        Values up to this go left. It is NaN at a split by levels.
    split_kind : ndarray of shape (node_count,)
        -1 at a leaf, 0 for a threshold, and 1 for a set of levels.
    left_levels : dict
        For each node that splits by levels, the codes of those that go left.
    missing_go_to_left : ndarray of shape (node_count,)
        Whether missing values go left.
    impurity : ndarray of shape (node_count,)
        The impurity of the node's training rows.
    n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
        The number of those rows, and their weight.
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        What the node predicts.
    node_count, capacity : int
        The number of nodes.
    n_leaves, max_depth : int
        The number of leaves, and the most splits between the root and a leaf.
    n_features, n_outputs : int
        The numbers of columns of X and of y.
    n_classes : ndarray of shape (n_outputs,)
        The number of classes of each output, which is one in regression.
    max_n_classes : int
        The largest of `n_classes`.

    See Also
    --------
    skensemble.to_sklearn : Gives a copy whose nodes can be edited.

    Examples
    --------
    >>> from skensemble import DecisionTreeRegressor
    >>> nodes = DecisionTreeRegressor().fit([[0], [2]], [1, 5]).tree_
    >>> nodes.threshold.tolist(), nodes.feature.tolist()
    ([1.0, -2.0, -2.0], [0, -2, -2])
    """

    _tree: Tree
    _n_features: int
    _n_classes: np.ndarray
    _reason: str | None
    _suits_treelite: bool

    children_left = _array("children_left")
    children_right = _array("children_right")
    feature = _array("feature")
    threshold = _array("threshold")
    impurity = _array("impurity")
    n_node_samples = _array("n_node_samples")
    weighted_n_node_samples = _array("weighted_n_node_samples")
    missing_go_to_left = _array("missing_go_to_left")
    split_kind = _array("split_kind")  # -1 at a leaf, 0 for a threshold, 1 for a set of levels
    value = _array("value")

    n_features = property(lambda view: view._n_features)
    n_classes = property(lambda view: view._n_classes)
    n_outputs = property(lambda view: len(view._n_classes))
    max_n_classes = property(lambda view: int(view._n_classes.max()))
    node_count = capacity = property(lambda view: view._tree.n_nodes)
    n_leaves = property(lambda view: np.intp(view._tree.n_leaves))
    max_depth = property(lambda view: view._tree.max_depth)

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = node_arrays(self._tree, self._n_classes)
        if not self._suits_treelite:
            # treelite takes any object's arrays, and checks only that they have the stock dtypes.
            for name in ("children_left", "children_right"):
                arrays[name] = arrays[name].astype(np.int32)
        for array in arrays.values():
            array.flags.writeable = False
        return {name: array.view(_NodeArray) for name, array in arrays.items()}

    @cached_property
    def _model(self) -> TreeEnsemble:
        return TreeEnsemble((self._tree,), n_features=self._n_features)

    @property
    def left_levels(self) -> dict[int, np.ndarray]:
        """The level codes that each category split sends left. Its `threshold` is NaN."""
        nodes = np.flatnonzero(np.isnan(self._tree.threshold))
        levels = np.split(self._tree.level, self._tree.level_node.searchsorted(nodes[1:]))
        return dict(zip(self._tree.public_ids()[nodes].tolist(), levels, strict=False))

    def _matrix(self, X: Any) -> Any:
        X = (
            sparse.csr_matrix(X, dtype=np.float64, copy=True)
            if sparse.issparse(X)
            else np.asarray(X)
        )
        if X.ndim != 2 or X.shape[1] != self._n_features or not X.shape[0]:
            raise ValueError(
                f"X must have rows of {self._n_features} columns, got shape {X.shape}."
            )
        if sparse.issparse(X):
            X.sum_duplicates()
        return X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows as numbers, with the codes of the levels in categorical columns.

        Returns
        -------
        leaves : ndarray of shape (n_samples,)
            The position of each leaf in the arrays of the nodes.

        See Also
        --------
        decision_path : All the nodes on the way to the leaf.
        """
        return self._model.apply(self._matrix(X))[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """Return the `value` of each row's leaf, without the axis of a single output.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows as numbers, with the codes of the levels in categorical columns.

        Returns
        -------
        values : ndarray of shape (n_samples, max_n_classes)
            With several outputs the shape is (n_samples, n_outputs, max_n_classes).
        """
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> Any:
        """Return the nodes that each row visits.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows as numbers, with the codes of the levels in categorical columns.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, node_count)
            Ones at the nodes from the root to the leaf.

        See Also
        --------
        apply : Only the leaves.
        """
        return public_sparse(self._model.decision_path(self._matrix(X)))

    def compute_node_depths(self) -> np.ndarray:
        """Return the depth of each node, counting the root as 1.

        Returns
        -------
        depths : ndarray of shape (node_count,)
            The number of nodes from the root to each node, both included.
        """
        return self._tree.depths()[storage_order(self._tree)].astype(np.int64) + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Return the impurity that the splits on each feature remove.

        Parameters
        ----------
        normalize : bool, default=True
            Whether to scale the result so that it adds up to one.

        Returns
        -------
        importances : ndarray of shape (n_features,)
            Zero for a feature that no split uses.
        """
        return self._tree.importances(self._n_features, normalize)

    def compute_partial_dependence(self, X: Any, target_features: Any, out: np.ndarray) -> None:
        """Add to `out` the tree's mean with `target_features` set to each row of X.

        Parameters
        ----------
        X : ndarray of shape (n_points, n_target_features)
            The values that the features are set to.
        target_features : array-like of shape (n_target_features,)
            The positions of the features that are set.
        out : ndarray of shape (n_points,)
            The array to which the means are added.
        """
        out += self._model.partial_dependence(X, np.asarray(target_features))[:, 0]

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        shape = self._n_features, self._n_classes
        return _view, (self._tree, *shape, self._reason, self._suits_treelite)

    def __setattr__(self, *_: Any) -> NoReturn:
        raise AttributeError(_READ_ONLY)

    __setstate__ = __setattr__

    def __repr__(self) -> str:
        # shap quotes this when it rejects the view.
        reason = f"<tree_ that is not a scikit-learn Tree, because {self._reason}>"
        return reason if self._reason else object.__repr__(self)


@cache
def _stock_view_class() -> type:
    return type("StockTreeView", (TreeView, private_name("tree._tree", "Tree")), {})


def _view(
    tree: Tree, n_features: int, n_classes: np.ndarray, reason: str | None, suits_treelite: bool
) -> TreeView:
    view = TreeView()
    if reason is None:
        try:
            view = stock_tree(tree, np.zeros(n_features, np.intp), n_classes, _stock_view_class())
        except (ImportError, KeyError, TypeError, ValueError):
            reason = "this release of scikit-learn has changed that class"
    vars(view).update(
        _tree=tree,
        _n_features=n_features,
        _n_classes=read_only(n_classes),
        _reason=reason,
        _suits_treelite=suits_treelite,
    )
    return view


def tree_view(model: TreeEnsemble, schema: Schema, reason: str | None = None) -> Any:
    """Return the `tree_` of a model of one tree.

    `reason` says why the nodes alone do not give the predictions. It continues the word "because".
    """
    if (view := _VIEWS.get(model)) is None:
        (tree,) = model.trees
        if model.member_of == "hard voting":
            reason = "its forest counts hard votes"
        reason = reason or misreading(tree, schema)
        # treelite does not read which side NaN takes in gradient boosting.
        needs_sides = "boosting" in (model.member_of or "") and splits_on_gaps(tree, schema)
        suits_treelite = not (reason or needs_sides)
        view = _view(tree, schema.n_features, class_counts(model), reason, suits_treelite)
        _VIEWS[model] = view
    return view
