"""The textbook's classification tree, with one child for each level of a categorical feature."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from skensemble._engine import (
    Matrix,
    Predictor,
    Sample,
    Tree,
    TreeEnsemble,
    encode,
    grow_multiway,
    inner_nodes,
)
from skensemble._estimator.base import atomic_fit
from skensemble._estimator.outputs import likeliest, logarithm
from skensemble._estimator.parameters import (
    CLASSIFICATION_CRITERIA,
    parameters,
)
from skensemble._estimator.seeds import root_seed
from skensemble._estimator.unseen import following_rare_levels
from skensemble._input.targets import multiply_weights, read_labels, read_weights
from skensemble._input.unseen import pools_many_singles
from skensemble.tree._base import BaseTree, describe_tree
from skensemble.tree._outline import Condition, Outline, binary_outline
from skensemble.tree._rules import class_factors, make_rules, make_target


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultiwayTree(TreeEnsemble):
    """A tree whose multiway tests are stored as binary splits. Users see no inner ones."""

    node_levels: np.ndarray  # As `_levels_of_nodes` gives them.

    @cached_property
    def numbering(self) -> tuple[np.ndarray, np.ndarray]:
        """The stored nodes that users see, in preorder, and the number of each stored node."""
        order = np.argsort(self.trees[0].public_ids())
        shown, number = order[~inner_nodes(self.trees[0])[order]], np.full(len(order), -1)
        number[shown] = np.arange(len(shown))
        return shown, number

    def apply(self, matrix: Matrix) -> np.ndarray:
        return self.numbering[1][self.leaves(matrix)]

    def decision_path(self, matrix: Matrix) -> sparse.csr_matrix:
        return super().decision_path(matrix)[:, self._public_ids[self.numbering[0]]]


@parameters(criterion=CLASSIFICATION_CRITERIA)
class MultiwayTreeClassifier(ClassifierMixin, BaseTree):
    """Hunt's algorithm: a test on a categorical feature has one child for each level.

    Such a test is scored by the gain over all its children, or by the gain ratio. Numeric tests
    are binary. Missing values get a child of their own; a level that a node has not seen joins
    them, or else its largest child. As in the textbook, plain gain favours columns of more levels,
    which `criterion="gain_ratio"` holds in check. Beyond 16 levels, a column's score is also
    lowered by what chance could explain.

    Parameters
    ----------
    criterion : {'entropy', 'gain_ratio', 'gini', 'log_loss', 'misclassification'}, default='gini'
        The impurity that splits reduce. "log_loss" is another name for "entropy", and
        "misclassification" is the share of a node outside its largest class.
        "gain_ratio" divides the gain in entropy by the entropy of the split itself.

    max_depth : int >= 1 or None, default=None
        The most splits between the root and a leaf. None sets no limit.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1
        A split must leave this many rows on each side. A float is a share of the
        training rows, rounded up.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_features : int >= 1 or float in (0.0, 1.0] or {'log2', 'sqrt'} or None, default=None
        How many features are drawn as candidates at each node: a count, a share, a
        function of the number of features, or None for all. More are drawn if those are
        constant in the node.

    class_weight : dict or list or {'balanced'} or None, default=None
        A factor on the sample weights of each class, as `{label: weight}`, or a list
        with one such dict for each output. "balanced" gives every class the same total.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    Attributes
    ----------
    model_ : object
        The fitted model as one value, which this package's tools read. Its fields may
        change between releases.

    schema_ : object
        What each column was at fit, by which later input is read. Its fields may change
        between releases.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    n_outputs_ : int
        The number of columns of y.

    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    n_classes_ : int
        The number of classes.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that the tests remove.

    max_features_ : int
        The count that `max_features` came to.

    See Also
    --------
    DecisionTreeClassifier : A tree whose splits are all binary.

    References
    ----------
    .. [1] J. R. Quinlan, "Induction of Decision Trees", Machine Learning 1, 81-106, 1986.
    .. [2] P.-N. Tan, M. Steinbach and V. Kumar, "Introduction to Data Mining",
       Addison-Wesley, 2006.

    Examples
    --------
    >>> from skensemble.tree import MultiwayTreeClassifier
    >>> tree = MultiwayTreeClassifier(categorical_features=[0]).fit([[1], [2], [3]], list("aba"))
    >>> tree.get_depth(), int(tree.get_n_leaves())
    (1, 3)
    """

    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    class_weight: Any = None
    categorical_features: Any = "from_dtype"
    random_state: Any = None

    _pools = staticmethod(pools_many_singles)

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.
        y : array-like of shape (n_samples,)
            The labels to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A weight of zero drops the row.

        Returns
        -------
        self : object
            The fitted tree.
        """
        matrix = self._read_training(X, self.categorical_features)
        schema, weight = self.schema_, read_weights(sample_weight, matrix.shape[0])
        classes, codes = read_labels(y, matrix.shape[0], multi_output=False)
        weight = multiply_weights(weight, class_factors(self, classes, codes, weight))
        target = make_target(self.criterion, codes, classes, weight)
        rules = replace(make_rules(self, schema, target, weight), multiway=target.criterion)
        sample = Sample(root_seed(self.random_state), weight)
        tree = grow_multiway(encode(matrix, schema.n_levels), target, sample, rules)
        tree = following_rare_levels(tree, schema)
        self.model_ = MultiwayTree(
            (tree,),
            n_features=schema.n_features,
            n_classes=target.n_classes,
            node_levels=_levels_of_nodes(tree, matrix, weight),
        )
        describe_tree(self, schema, classes, 1)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the weight in each row's leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict : The predicted labels.
        """
        return self._predict(X)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            The natural logarithms of the probabilities, in the order of `classes_`.

        See Also
        --------
        predict_proba : The probabilities themselves.
        """
        return logarithm(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the label with the most weight in each row's leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted labels.

        See Also
        --------
        predict_proba : The probability of each class.
        """
        return likeliest(self.predict_proba(X), self.classes_)

    def get_depth(self) -> int:
        """Return the largest number of tests between the root and a leaf.

        Returns
        -------
        depth : int
            Zero for a tree that is a single leaf.
        """
        return int(self._outline().heights[0]) - 1

    def _outline(self) -> Outline:
        (in_preorder, ids), levels = self.model_.numbering, self.model_.node_levels
        # Siblings are shown in the order of their levels, with the missing values last.
        key = np.where(levels < 0, np.inf, levels)[in_preorder[1:]]
        shown, number = np.append(0, in_preorder[1:][key.argsort(kind="stable")]), ids.copy()
        number[shown] = np.arange(len(shown))
        binary, (tree,), schema = binary_outline(self), self.model_.trees, self.schema_
        # `test` skips the inner nodes; `is_last` marks the children that take unlisted levels.
        test, is_inner, is_last = tree.parents(), inner_nodes(tree), np.zeros(tree.n_nodes, bool)
        for nodes in tree.layers()[1:]:
            parent = test[nodes]
            is_right = nodes != parent + tree.step[parent]
            is_last[nodes] = is_right & (is_last[parent] | ~is_inner[parent])
            test[nodes] = np.where(is_inner[parent], test[parent], parent)

        def condition(node: int) -> Condition:
            stored = shown[node]
            feature, code = int(tree.feature[test[stored]]), levels[stored]
            if not np.isnan(tree.threshold[test[stored]]):
                return binary.condition(stored)
            if code < 0:
                return Condition(feature, "is missing", None, True)
            takes_missing = bool(is_last[stored])
            mention = takes_missing and bool(schema.has_missing[feature])
            level = schema.level_values(feature, np.array([code]))
            return Condition(feature, "=", level, takes_missing, mention)

        statistics = ("n_samples", "weight", "impurity", "value")
        stored_parent = test[shown]
        shown_parent = number[stored_parent]
        shown_parent[shown == 0] = -1
        return replace(
            binary,
            parent=shown_parent,
            ids=ids[shown],
            has_multiway_tests=True,
            condition=condition,
            **{name: getattr(binary, name)[shown] for name in statistics},
        )


def _levels_of_nodes(tree: Tree, matrix: Any, weight: np.ndarray | None) -> np.ndarray:
    """For each child of a category split, the level of one of its rows, or -1 for missing.

    The tree itself lists no level for the child that also takes the unseen ones.
    """
    rows = np.arange(matrix.shape[0]) if weight is None else np.flatnonzero(weight)
    some_row, levels = np.zeros(tree.n_nodes, np.intp), np.full(tree.n_nodes, -1, np.int32)
    some_row[Predictor([tree]).leaves(matrix)[rows, 0]] = rows
    for nodes in reversed(tree.layers()):
        some_row[nodes] = some_row[nodes + tree.step[nodes]]
    parents = tree.parents()
    children = np.flatnonzero(np.isnan(tree.threshold[parents]) & (parents >= 0))
    if len(children):
        codes = np.asarray(matrix[some_row[children], tree.feature[parents[children]]]).ravel()
        levels[children] = np.nan_to_num(codes, nan=-1)
    return levels
