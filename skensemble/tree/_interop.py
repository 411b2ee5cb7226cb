"""How other tools see our estimators: `isinstance` against scikit-learn's classes, and `tree_`.

Nothing here takes part in fitting, predicting or pickling. `tree_` is a view that is built on
demand. It is an instance of scikit-learn's `Tree` only where a tool that takes it for one, and
rounds features to float32, reads the very same model.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np
import sklearn.ensemble
import sklearn.tree
from scipy import sparse
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED
from sklearn.tree._tree import Tree as StockTree

from skensemble._common.float32 import misroutes
from skensemble._common.schema import Schema
from skensemble._engine import Predictor, Tree, partial_dependence
from skensemble._engine.tree import read_only
from skensemble.tree._outputs import public_sparse

Class = TypeVar("Class", bound=type)

# scikit-learn 1.10 added category splits to its node record.
STOCK_HAS_CATEGORIES = "split_kind" in NODE_DTYPE.names
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def stock_class(name: str) -> Any:
    """scikit-learn's estimator class of this name, or None."""
    return getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name, None)


def passes_for_stock(cls: Class) -> Class:
    """Make a class, and its subclasses, pass `isinstance` for its namesake. No code is inherited.

    Histogram boosting passes only for the base class, which is what `partial_dependence` asks for.
    Tools that ask for the class itself go on to read private attributes.
    """
    stock = stock_class(cls.__name__)
    if issubclass(stock, BaseHistGradientBoosting):
        stock = BaseHistGradientBoosting
    stock.register(cls)
    return cls


def column_title(schema: Schema, column: int) -> str:
    """A column as messages name it."""
    return f"column {column if schema.names is None else repr(schema.names[column])}"


def split_columns(tree: Tree) -> np.ndarray:
    """The columns that the tree splits."""
    return np.unique(tree.feature[~tree.is_leaf])


def float32_obstacle(tree: Tree, schema: Schema) -> str | None:
    """Why rounding the features to float32 would change the tree, if it would."""
    is_too_large = np.isfinite(tree.threshold) & (np.abs(tree.threshold) > _FLOAT32_MAX)
    if is_too_large.any():
        title = column_title(schema, int(tree.feature[is_too_large][0]))
        return f"it splits {title} beyond the range of float32"
    for column in split_columns(tree).tolist():
        if schema.levels[column] is None and _is_blurred(tree, schema, column):
            return (
                f"it splits {column_title(schema, column)}, many of whose values become equal in "
                "float32 (subtract an offset from the column or round it, and fit again)"
            )
    return None


def _is_blurred(tree: Tree, schema: Schema, column: int) -> bool:
    if schema.collides is not None and schema.collides[column]:
        return True
    if schema.fragile is None or (fragile := schema.fragile[column]) is None:
        return False
    nodes = np.flatnonzero(~tree.is_leaf & (tree.feature == column))
    return misroutes(fragile, tree.threshold[nodes], tree.n_samples[nodes] / tree.n_samples[0])


def _obstacle(tree: Tree, schema: Schema) -> str | None:
    """Why a reader of float32 features and plain thresholds would get another tree, if it would."""
    for column in split_columns(tree).tolist():
        if schema.levels[column] is not None:
            return f"it splits {column_title(schema, column)} by category"
        if schema.kinds[column] in ("date", "duration"):
            return f"it splits {column_title(schema, column)}, which holds {schema.kinds[column]}s"
    return float32_obstacle(tree, schema)


def splits_on_gaps(tree: Tree, schema: Schema) -> bool:
    """Whether the tree splits a column that had missing values at fit."""
    return bool(schema.has_missing[split_columns(tree)].any())


def storage_order(tree: Tree) -> np.ndarray:
    """The storage index of each node, by its public number."""
    order = np.empty(tree.n_nodes, np.intp)
    order[tree.public_ids()] = np.arange(tree.n_nodes)
    return order


def node_arrays(tree: Tree, n_classes: np.ndarray) -> dict[str, np.ndarray]:
    """The nodes in scikit-learn's order, under the names of its `Tree`'s attributes."""
    order, ids = storage_order(tree), tree.public_ids().astype(np.intp)
    is_leaf = tree.is_leaf[order]
    left = order + tree.step[order]
    right, threshold = left + ~is_leaf, tree.threshold[order]
    # Outputs with fewer classes than others are padded with zeros.
    value = np.zeros((tree.n_nodes, len(n_classes), n_classes.max()))
    value[:, np.arange(n_classes.max()) < n_classes[:, None]] = tree.value[order]
    return {
        "children_left": np.where(is_leaf, TREE_LEAF, ids[left]),
        "children_right": np.where(is_leaf, TREE_LEAF, ids[right]),
        "feature": np.where(is_leaf, TREE_UNDEFINED, tree.feature[order].astype(np.intp)),
        "threshold": np.where(is_leaf, TREE_UNDEFINED, threshold.astype(np.float64)),
        "impurity": tree.impurity[order].astype(np.float64),
        "n_node_samples": tree.n_samples[order].astype(np.intp),
        "weighted_n_node_samples": tree.weight[order].astype(np.float64),
        "missing_go_to_left": (tree.missing_left[order] & ~is_leaf).astype(np.uint8),
        "split_kind": np.where(is_leaf, TREE_LEAF, np.isnan(threshold)).astype(np.int8),
        "value": value,
    }


def level_bitsets(tree: Tree) -> np.ndarray:
    """(n_nodes, 8), in storage order: the levels that go left, as scikit-learn's 256 bits."""
    bitsets = np.zeros((tree.n_nodes, 8), np.uint32)
    words, bits = np.divmod(tree.level, 32)
    np.bitwise_or.at(bitsets, (tree.level_node, words), np.uint32(1) << bits.astype(np.uint32))
    return bitsets


def stock_tree(tree: Tree, n_levels: np.ndarray, n_classes: np.ndarray, cls: Any) -> Any:
    """Copy a tree into `cls`, which is scikit-learn's `Tree` or a subclass of it."""
    arrays = node_arrays(tree, n_classes)
    arrays["left_child"], arrays["right_child"] = arrays["children_left"], arrays["children_right"]
    shape = [len(n_levels), n_classes, len(n_classes)]
    if STOCK_HAS_CATEGORIES:
        shape.append(np.where(n_levels > 0, n_levels, -1))
        arrays["left_cat_bitset"] = level_bitsets(tree)[storage_order(tree)]
    nodes = np.zeros(tree.n_nodes, NODE_DTYPE)
    for name in NODE_DTYPE.names:
        nodes[name] = arrays[name]
    stock = cls.__new__(cls, *shape)
    state = {"max_depth": tree.max_depth, "node_count": tree.n_nodes}
    StockTree.__setstate__(stock, {**state, "nodes": nodes, "values": arrays["value"]})
    return stock


def class_counts(estimator: Any) -> np.ndarray:
    """The number of classes of each output of a tree estimator; ones for a regressor."""
    counts = getattr(estimator, "n_classes_", [1] * estimator.n_outputs_)
    return np.array(counts, dtype=np.intp, ndmin=1)


def _array(name: str) -> Any:
    return property(lambda view: view._arrays[name])


class _View:
    """The attributes and methods of scikit-learn's `Tree`, read from an engine tree."""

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
        return {name: array.view() for name, array in arrays.items()}

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor([self._tree])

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
        """Return the leaf of each row of X, which holds numbers and level codes."""
        leaves = self._predictor.leaves(self._matrix(X))[:, 0]
        return self._tree.public_ids()[leaves].astype(np.intp)

    def predict(self, X: Any) -> np.ndarray:
        """Return the `value` of each row's leaf, without the axis of a single output."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> Any:
        """Return a sparse (n_samples, node_count) matrix of the nodes that each row visits."""
        return public_sparse(self._predictor.decision_path(self._matrix(X)))

    def compute_node_depths(self) -> np.ndarray:
        """Return the depth of each node, counting the root as 1."""
        return self._tree.depths()[storage_order(self._tree)].astype(np.int64) + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Return the impurity that the splits on each feature remove."""
        return self._tree.importances(self._n_features, normalize)

    def compute_partial_dependence(self, X: Any, target_features: Any, out: np.ndarray) -> None:
        """Add to `out` the tree's mean with `target_features` set to each row of X."""
        out += partial_dependence([self._tree], X, np.asarray(target_features))[:, 0]

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        shape = self._n_features, self._n_classes
        return _view, (self._tree, *shape, self._reason, self._suits_treelite)

    def __setattr__(self, *_: Any) -> NoReturn:
        raise AttributeError("tree_ is read-only. to_sklearn gives a copy that can be edited.")

    __setstate__ = __setattr__


class TreeView(_View):
    """The `tree_` of a model that scikit-learn's `Tree` cannot stand for."""

    def __repr__(self) -> str:
        # shap quotes this when it rejects the view.
        return f"<tree_ that is not a scikit-learn Tree, because {self._reason}>"


class StockTreeView(_View, StockTree):
    """The `tree_` of any other model."""


def _view(
    tree: Tree, n_features: int, n_classes: np.ndarray, reason: str | None, suits_treelite: bool
) -> _View:
    n_levels = np.zeros(n_features, np.intp)
    view = TreeView() if reason else stock_tree(tree, n_levels, n_classes, StockTreeView)
    vars(view).update(
        _tree=tree,
        _n_features=n_features,
        _n_classes=read_only(n_classes),
        _reason=reason,
        _suits_treelite=suits_treelite,
    )
    return view


def public_tree(estimator: Any, reason: str | None = None) -> Any:
    """The `tree_` of a fitted tree estimator.

    `reason`, or else the `_misread_because` that an ensemble has set on its member, says why the
    nodes alone do not give the model's predictions. It continues the word "because".
    """
    tree, schema = estimator._tree, estimator._schema
    reason = reason or vars(estimator).get("_misread_because")

    def build() -> _View:
        why = reason or _obstacle(tree, schema)
        # treelite does not read which side NaN takes in gradient boosting.
        needs_sides = "_is_boosted" in vars(estimator) and splits_on_gaps(tree, schema)
        suits_treelite = not (why or needs_sides)
        return _view(tree, schema.n_features, class_counts(estimator), why, suits_treelite)

    return estimator._cached(f"tree_ {reason}", [tree, schema], build)
