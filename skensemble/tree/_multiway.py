"""The textbook's classification tree, with one child for each level of a categorical feature."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skensemble._common.attributes import attributes
from skensemble._common.base import atomic_fit, root_seed
from skensemble._common.params import parameters
from skensemble._common.schema import read_training
from skensemble._common.targets import class_weights, read_labels, read_weights
from skensemble._common.unseen import pools_many_singles
from skensemble._engine import Predictor, Sample, Target, Tree, encode, grow_multiway, inner_nodes
from skensemble._engine.bags import count_rows
from skensemble.tree._base import OneTree
from skensemble.tree._members import describe_fit, engine_criterion, make_rules
from skensemble.tree._outline import Condition, Outline, binary_outline
from skensemble.tree._outputs import likeliest, logarithm, multiply_weights
from skensemble.tree._parameters import CLASSIFICATION_CRITERION, TreeParameters
from skensemble.tree._unseen import following_rare_levels


@parameters(criterion=CLASSIFICATION_CRITERION)
@attributes(
    "classes_",
    "n_classes_",
    feature_importances_="Each feature's share of the impurity that the tests remove.",
)
@dataclass(eq=False, repr=False, kw_only=True)
class MultiwayTreeClassifier(ClassifierMixin, OneTree):
    """Hunt's algorithm: a test on a categorical feature has one child for each level.

    Such a test is scored by the gain over all its children, or by the gain ratio. Numeric tests
    are binary. Missing values get a child of their own; a level that a node has not seen joins
    them, or else its largest child. As in the textbook, plain gain favours columns of more levels,
    which `criterion="gain_ratio"` holds in check. Beyond 16 levels, a column's score is also
    lowered by what chance could explain.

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

    _private_state = (*OneTree._private_state, "_levels")

    _pools = staticmethod(pools_many_singles)

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A row of zero `sample_weight` is dropped."""
        schema, matrix = read_training(self, X, self.categorical_features)
        weight = read_weights(sample_weight, matrix.shape[0])
        classes, codes = read_labels(y, matrix.shape[0], multi_output=False)
        if self.class_weight is not None:
            is_kept = None if weight is None else np.sign(weight)
            factors = class_weights(self.class_weight, classes, codes, is_kept)
            weight = multiply_weights(weight, factors)
        limits = self.get_params()
        del limits["class_weight"]
        n_kept = count_rows(len(codes), weight)
        criterion = engine_criterion(self.criterion)
        tree = grow_multiway(
            encode(matrix, schema.n_levels),
            Target(criterion, codes, (len(classes[0]),)),
            Sample(root_seed(self.random_state), weight),
            replace(make_rules(TreeParameters(**limits), schema, n_kept), multiway=criterion),
        )
        self._tree = following_rare_levels(tree, schema)
        self._levels = _levels_of_nodes(self._tree, matrix, weight)
        describe_fit(self, schema, classes, 1)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the weight in each row's leaf."""
        return self._leaf_values(X, check_input=True)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        return logarithm(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the label with the most weight in each row's leaf."""
        return likeliest(self.predict_proba(X), self.classes_)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the number of each row's leaf, as the exporters show it."""
        leaves = self._predictor().leaves(self._read(X, check_input))
        return self._numbering()[1][leaves[:, 0]]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return a sparse (n_samples, n_nodes) matrix with ones at the nodes that a row visits."""
        shown = self._numbering()[0]
        return super().decision_path(X, check_input)[:, self._tree.public_ids()[shown]]

    def get_depth(self) -> int:
        """Return the largest number of tests between the root and a leaf."""
        return int(self._outline().heights[0]) - 1

    def _numbering(self) -> tuple[np.ndarray, np.ndarray]:
        """The stored nodes that users see, in preorder, and the number of each stored node."""
        check_is_fitted(self, "_tree")
        order = np.argsort(self._tree.public_ids())
        shown, number = order[~inner_nodes(self._tree)[order]], np.full(len(order), -1)
        number[shown] = np.arange(len(shown))
        return shown, number

    def _outline(self) -> Outline:
        shown, number = self._numbering()
        binary, tree, schema = binary_outline(self), self._tree, self._schema
        # `test` skips the inner nodes; `is_last` marks the children that take unlisted levels.
        test, is_inner, is_last = tree.parents(), inner_nodes(tree), np.zeros(tree.n_nodes, bool)
        for nodes in tree.layers()[1:]:
            parent = test[nodes]
            is_right = nodes != parent + tree.step[parent]
            is_last[nodes] = is_right & (is_last[parent] | ~is_inner[parent])
            test[nodes] = np.where(is_inner[parent], test[parent], parent)

        def condition(node: int) -> Condition:
            stored = shown[node]
            feature, code = int(tree.feature[test[stored]]), self._levels[stored]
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
            ids=np.arange(len(shown)),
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
