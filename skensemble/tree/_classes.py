"""Single decision trees: the estimators around one engine `Tree`."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils import Bunch, Tags
from sklearn.utils.metadata_routing import UNUSED

from skensemble._common.attributes import CLASSES_PER_OUTPUT, Attribute, attributes
from skensemble._common.base import atomic_fit, root_seed
from skensemble._common.params import parameters
from skensemble._common.schema import read_training
from skensemble._common.targets import class_weights, read_labels, read_weights
from skensemble._engine import Sample, Target, encode, grow, partial_dependence, pruning_path
from skensemble._engine.bags import count_rows
from skensemble.tree._base import OneTree
from skensemble.tree._interop import passes_for_stock, public_tree
from skensemble.tree._members import describe_fit, engine_criterion, make_rules
from skensemble.tree._outputs import (
    PerOutput,
    likeliest,
    logarithm,
    multiply_weights,
    read_grid,
    read_regression_target,
    split_outputs,
    squeeze_outputs,
)
from skensemble.tree._parameters import (
    CLASSIFICATION_CRITERION,
    REGRESSION_CRITERION,
    TreeParameters,
    replace_deprecated_criterion,
)
from skensemble.tree._unseen import following_rare_levels


@attributes("tree_")
class BaseDecisionTree(MultiOutputMixin, TreeParameters, OneTree, metaclass=ABCMeta):
    """What classification and regression trees share.

    Methods take `check_input` as scikit-learn's do. Input is read in any case, since that is
    cheap; False only skips the search for infinities when predicting.
    """

    __metadata_request__fit = {"check_input": UNUSED}
    __metadata_request__predict = {"check_input": UNUSED}

    splitter: str

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A weight of zero drops the row.
        check_input : bool, default=True
            Accepted for compatibility. Training input is always checked.

        Returns
        -------
        self : object
            The fitted tree.
        """
        if sparse.issparse(y):  # scikit-learn's trees raise TypeError, and its forests ValueError
            raise TypeError("Sparse data was passed for y, which must be dense. Pass y.toarray().")
        schema, matrix = read_training(self, X, self.categorical_features)
        n_rows = matrix.shape[0]
        weight = read_weights(sample_weight, n_rows)
        classes, values, weight = self._read_target(y, n_rows, weight)
        n_classes = None if classes is None else tuple(map(len, classes))
        n_kept = count_rows(n_rows, weight)
        rules = make_rules(self, schema, n_kept, values.shape[1], max(n_classes or [0]))
        (tree,) = grow(
            encode(matrix, schema.n_levels, splitter=self.splitter),
            Target(engine_criterion(self.criterion), values, n_classes),
            [Sample(root_seed(self.random_state), weight)],
            rules,
        )
        self._tree = following_rare_levels(tree, schema)
        describe_fit(self, schema, classes, values.shape[1])
        return self

    @abstractmethod
    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[list[np.ndarray] | None, np.ndarray, np.ndarray | None]:
        """The classes of each output, the class codes or values, and the rows' final weights."""

    @property
    def tree_(self) -> Any:
        """The nodes as read-only arrays, in scikit-learn's layout."""
        self._fitted_tree()
        return public_tree(self)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned copy of the tree, and list the steps by which pruning undoes it.

        Returns
        -------
        path : Bunch
            `ccp_alphas` holds the values of `ccp_alpha` at which a branch is cut, and
            `impurities` the total impurity of the leaves that then remain.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        ccp_alphas, impurities = pruning_path(unpruned._tree)
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)


@passes_for_stock
@parameters(criterion=CLASSIFICATION_CRITERION)
@attributes(
    classes_=Attribute(CLASSES_PER_OUTPUT, "The labels, sorted."),
    n_classes_=Attribute("int or ndarray of shape (n_outputs,)", "The number of classes."),
)
@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifier(ClassifierMixin, BaseDecisionTree):
    """A classification tree, grown by an exact search for the best split of each node.

    Examples
    --------
    >>> from skensemble.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> tree.predict([[3], [7]]).tolist()
    ['low', 'high']
    """

    __metadata_request__predict_proba = {"check_input": UNUSED}

    criterion: str = "gini"
    splitter: str = "best"
    class_weight: Any = None

    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray | None]:
        classes, codes = read_labels(y, n_rows, multi_output=True)
        return classes, codes, multiply_weights(weight, self._class_weights(classes, codes, weight))

    def _class_weights(
        self, classes: list[np.ndarray], codes: np.ndarray, weight: np.ndarray | None
    ) -> np.ndarray | None:
        """Each row's factor. In a tree "balanced" counts the rows of positive weight."""
        if self.class_weight is None:
            return None
        is_kept = None if weight is None else np.sign(weight)
        return class_weights(self.class_weight, classes, codes, is_kept)

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the label with the most weight in each row's leaf."""
        fractions = self._leaf_values(X, check_input)
        return likeliest(split_outputs(fractions, self.classes_), self.classes_)

    def predict_proba(self, X: Any, check_input: bool = True) -> PerOutput:
        """Return each class's share of the weight in each row's leaf, in the order of `classes_`.

        With several outputs the result is a list with one array for each.
        """
        return split_outputs(self._leaf_values(X, check_input), self.classes_)

    def predict_log_proba(self, X: Any) -> PerOutput:
        """Return the logarithm of `predict_proba`."""
        return logarithm(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@passes_for_stock
@parameters(criterion=REGRESSION_CRITERION)
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeRegressor(RegressorMixin, BaseDecisionTree):
    """A regression tree, grown by an exact search for the best split of each node.

    Examples
    --------
    >>> from skensemble.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [1, 3, 14, 16])
    >>> tree.predict([[0], [10]]).tolist()
    [2.0, 15.0]
    """

    splitter: str = "best"

    def __post_init__(self) -> None:
        replace_deprecated_criterion(self)

    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[None, np.ndarray, np.ndarray | None]:
        return None, read_regression_target(y, n_rows, self.criterion, weight), weight

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the value of each row's leaf."""
        return squeeze_outputs(self._leaf_values(X, check_input))

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        """The hook of `sklearn.inspection.partial_dependence`."""
        features = np.asarray(target_features, dtype=np.intp)
        values = partial_dependence([self._tree], read_grid(self, grid, features), features)
        return squeeze_outputs(values).T


@passes_for_stock
@parameters()
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that takes the best of a few random splits at each node.

    It is meant as a member of an ensemble.

    Examples
    --------
    >>> from skensemble.tree import ExtraTreeClassifier
    >>> ExtraTreeClassifier().fit([[1], [2], [8], [9]], [0, 0, 1, 1]).predict([[1], [9]]).tolist()
    [0, 1]
    """

    splitter: str = "random"
    max_features: int | float | str | None = "sqrt"


@passes_for_stock
@parameters()
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that takes the best of a few random splits at each node.

    It is meant as a member of an ensemble.

    Examples
    --------
    >>> from skensemble.tree import ExtraTreeRegressor
    >>> ExtraTreeRegressor().fit([[1], [2], [8], [9]], [1, 3, 10, 20]).predict([[8]]).tolist()
    [10.0]
    """

    splitter: str = "random"
    max_features: int | float | str | None = 1.0


_OWN_TREES = DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor


def is_own_tree(estimator: object) -> bool:
    """Whether an ensemble may grow this estimator's trees itself. A subclass may fit otherwise."""
    return type(estimator) in _OWN_TREES
