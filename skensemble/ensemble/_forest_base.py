"""How forests are fitted and how they predict. `_forest.py` holds the public classes."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from skensemble._common.attributes import CLASSES_PER_OUTPUT, COLUMNS, Attribute, attributes
from skensemble._common.base import atomic_fit
from skensemble._common.params import TABLE, Param, integer, one_of, parameters
from skensemble._common.targets import class_weights, has_several_outputs, read_labels, read_weights
from skensemble._engine import Coarse, Target, Tree, partial_dependence
from skensemble._engine.bags import Bags, count_rows
from skensemble.ensemble._bagged import BaggedEnsemble, bag_size, wrap_trees
from skensemble.ensemble._class_votes import (
    align_classes,
    check_outputs,
    member_classes,
    node_votes,
)
from skensemble.ensemble._growing import Growth, grow_trees
from skensemble.ensemble._out_of_bag import OutOfBagMixin, record_bags
from skensemble.tree._members import copy_with, engine_criterion, make_rules
from skensemble.tree._outputs import (
    PerOutput,
    likeliest,
    logarithm,
    multiply_weights,
    public_sparse,
    read_grid,
    read_regression_target,
    split_outputs,
    squeeze_outputs,
)
from skensemble.tree._parameters import (
    CLASSIFICATION_CRITERION,
    REGRESSION_CRITERION,
    GrowthParameters,
    TreeParameters,
    replace_deprecated_criterion,
)


@parameters(n_estimators="The number of trees.")
@attributes(
    *COLUMNS,
    "n_outputs_",
    "estimator_",
    "estimators_",
    estimators_samples_="The rows that each tree drew.",
    feature_importances_="""Each feature's share of the impurity that a tree's splits remove,
    averaged over trees.""",
)
@dataclass(eq=False, repr=False, kw_only=True)
class BaseForest(MultiOutputMixin, GrowthParameters, BaggedEnsemble, metaclass=ABCMeta):
    """Trees that share their parameters and all the columns."""

    _tree_class: ClassVar[Any]

    n_estimators: int = field(default=100, kw_only=False)
    n_jobs: int | None = None
    verbose: int = 0
    warm_start: bool = False

    @property
    def estimator(self) -> Any:
        """A tree of the members' class, with its default parameters."""
        return self._tree_class()

    def _template(self) -> Any:
        """An unfitted tree with the forest's parameters. Class weights act through the bags."""
        names = set(self._tree_class._get_param_names()) - {"class_weight", "random_state"}
        return self._tree_class(**{name: vars(self)[name] for name in names & vars(self).keys()})

    def _grow(
        self,
        matrix: Any,
        target: np.ndarray,
        bags: Bags,
        classes: list[np.ndarray] | None = None,
        factors: Callable[[np.ndarray], Any] | None = None,
    ) -> None:
        """Add a tree for each of the bags."""
        self.estimator_ = template = self._template()
        self.n_outputs_ = n_outputs = target.shape[1]
        n_classes = None if classes is None else tuple(map(len, classes))
        n_rows = count_rows(bags.n_rows, bags.weight)
        growth = Growth(
            Target(engine_criterion(template.criterion), target, n_classes),
            make_rules(template, self._schema, n_rows, n_outputs, max(n_classes or [0])),
            bags,
            factors,
        )
        trees = self._grow_trees(matrix, template.splitter, growth)
        # As in scikit-learn, the trees of a forest take plain arrays without a warning.
        schema = replace(self._schema, names=None)
        codes = None if classes is None else member_classes(classes, np.float64)
        self._add_members(wrap_trees(template, trees, bags, schema, None, codes, n_outputs), bags)

    def _grow_trees(self, matrix: Any, splitter: str, growth: Growth) -> Iterator[Tree]:
        return grow_trees(matrix, self._schema.n_levels, splitter, growth, None, self.n_jobs)

    def _member_seeds(self) -> list[int]:
        return [member.random_state for member in self.estimators_]

    def _node_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The public numbers of all trees' nodes end to end, and where each tree's start."""
        trees = self._member_trees()

        def build() -> tuple[np.ndarray, np.ndarray]:
            numbers = np.concatenate([tree.public_ids() for tree in trees], dtype=np.intp)
            return numbers, np.cumsum([0] + [tree.n_nodes for tree in trees])

        return self._cached("node numbers", trees, build)

    def _leaf_positions(self, matrix: Any) -> np.ndarray:
        """Each row's leaves (n_rows, n_trees), as positions among all trees' stored nodes."""
        return self._by_rows(self._predictor().leaves, matrix) + self._node_numbers()[1][:-1]

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, as (n_samples, n_estimators)."""
        positions = self._leaf_positions(self._read(X))
        return self._node_numbers()[0].take(positions)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the nodes that each row visits.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            Ones at the visited nodes, with the trees side by side.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree `i` has the columns from `n_nodes_ptr[i]` up to `n_nodes_ptr[i + 1]`.
        """
        matrix = self._read(X)
        indicator = public_sparse(self._predictor().decision_path(matrix))
        return indicator, self._node_numbers()[1].copy()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity that a tree's splits remove, averaged over trees."""
        self._check_fitted()
        total = np.zeros(self.n_features_in_)
        for tree in self._member_trees():
            total += tree.importances(self.n_features_in_)
        return total / (total.sum() or 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


@parameters(
    criterion=REGRESSION_CRITERION,
    bootstrap="""Whether each tree gets its own draw of the rows, with replacement and with the
    sample weights as chances. Otherwise each tree gets all rows, with their weights.""",
    max_bins=Param(
        [integer(2), None],
        """None tries every threshold. Otherwise a numeric feature with more distinct values is
        first cut into this many bins of about equal weight, and thresholds lie between bins. That
        is faster on large data.""",
    ),
)
@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedForest(TreeParameters, BaseForest, OutOfBagMixin):
    """A forest that learns a target."""

    bootstrap: bool = True
    oob_score: Any = False
    max_samples: int | float | None = None
    max_bins: int | None = None

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts: with `bootstrap`, its chance of being drawn. A weight of
            zero drops the row.

        Returns
        -------
        self : object
            The fitted forest.
        """
        if self.max_samples is not None and not self.bootstrap:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        seeds = self._new_seeds()
        if not seeds and (not self.oob_score or hasattr(self, "oob_score_")):
            return self
        self._reset_oob()
        matrix = self._read_training(X, self.categorical_features)
        n_rows = matrix.shape[0]
        classes, target, weight = self._read_target(y, n_rows, read_weights(sample_weight, n_rows))
        size = bag_size(self.max_samples, n_rows, weight) if self.bootstrap else None
        bags = record_bags(seeds, target, size, self.bootstrap, weight, like_sklearn=True)
        self._grow(matrix, target, bags, classes, self._bag_factors(classes, target))
        if self.oob_score:
            self._set_oob_score_and_attributes(matrix, target)
        return self

    def _grow_trees(self, matrix: Any, splitter: str, growth: Growth) -> Iterator[Tree]:
        if self.max_bins is None:
            return super()._grow_trees(matrix, splitter, growth)
        coarse = Coarse(matrix, self._schema.n_levels, self.max_bins, growth.bags.weight)
        return map(coarse.restore, super()._grow_trees(coarse.matrix, splitter, growth))

    @abstractmethod
    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[list[np.ndarray] | None, np.ndarray, np.ndarray | None]:
        """The classes of each output, the class codes or values, and the rows' final weights."""

    def _bag_factors(self, classes: Any, target: np.ndarray) -> Callable[[np.ndarray], Any] | None:
        """The function from a bag's counts to factors on them, if there are any."""
        return None


@parameters(
    criterion=CLASSIFICATION_CRITERION,
    class_weight=Param(
        [dict, list, one_of("balanced", "balanced_subsample"), None],
        TABLE["class_weight"].description
        + """ "balanced_subsample" draws the rows without regard to their class, and then balances
        the classes within each tree's draw.""",
    ),
)
@attributes(
    "oob_score_",
    estimator_=Attribute(
        "DecisionTreeClassifier", "An unfitted tree with the forest's parameters."
    ),
    estimators_=Attribute("list of DecisionTreeClassifier", "The trees."),
    oob_decision_function_=Attribute(
        "ndarray of shape (n_samples, n_classes[, n_outputs])",
        "With `oob_score`, the out-of-bag probabilities; NaN for rows that are in every bag.",
    ),
    classes_=Attribute(
        CLASSES_PER_OUTPUT, "The labels, sorted. The trees know them by their positions."
    ),
    n_classes_=Attribute("int or list of int", "The number of classes."),
)
@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassifier(ClassifierMixin, SupervisedForest):
    """A forest of classification trees."""

    criterion: str = "gini"
    max_features: int | float | str | None = "sqrt"
    class_weight: Any = None
    voting: str = "soft"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "voting" and self._kept():
            self.estimators_ = [self._marked(member) for member in self.estimators_]

    def _template(self) -> Any:
        return self._marked(super()._template())

    def _marked(self, member: Any) -> Any:
        """A tree whose `tree_` keeps tools from averaging its fractions, if that would be wrong."""
        reason = "its forest counts hard votes" if self.voting == "hard" else None
        is_current = vars(member).get("_misread_because") == reason
        return member if is_current else copy_with(member, _misread_because=reason)

    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray | None]:
        classes, codes = read_labels(y, n_rows, multi_output=has_several_outputs(y))
        if self._kept():
            classes, codes = align_classes(self, classes, codes)
        n_classes = [len(labels) for labels in classes]
        if self.oob_score and len(classes) > 1 and set(n_classes) not in ({1}, {2}):
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                f"outputs each must have two classes, and they have {n_classes}."
            )
        self.classes_: Any = classes if len(classes) > 1 else classes[0]
        self.n_classes_ = n_classes if len(classes) > 1 else n_classes[0]

        if self.warm_start and isinstance(self.class_weight, str):
            warnings.warn(
                f"class_weight={self.class_weight!r} balances the classes of each call of fit by "
                "themselves. With warm_start on parts of the data, pass a dict of weights.",
                stacklevel=2,
            )
        if not self._balances_each_bag():
            factors = class_weights(self.class_weight, classes, codes, weight)
            weight = multiply_weights(weight, factors)
        return classes, codes, weight

    def _balances_each_bag(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _bag_factors(self, classes: Any, target: np.ndarray) -> Callable[[np.ndarray], Any] | None:
        if self._balances_each_bag():
            return partial(class_weights, "balanced", classes, target)
        return None

    def _node_values(self, tree: Tree) -> np.ndarray:
        return node_votes(tree, self.classes_, self.voting)

    def predict(self, X: Any) -> np.ndarray:
        """Return the label to which `predict_proba` gives the most."""
        return likeliest(self.predict_proba(X), self.classes_)

    def predict_proba(self, X: Any) -> PerOutput:
        """Return the mean of the trees' probabilities, in the order of `classes_`.

        Under `voting="hard"` it is each class's share of the trees' votes. With several outputs
        the result is a list with one array for each.
        """
        return split_outputs(self._average(self._read(X)), self.classes_)

    def predict_log_proba(self, X: Any) -> PerOutput:
        """Return the logarithm of `predict_proba`."""
        return logarithm(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@parameters()
@attributes(
    "oob_score_",
    "oob_prediction_",
    estimator_=Attribute("DecisionTreeRegressor", "An unfitted tree with the forest's parameters."),
    estimators_=Attribute("list of DecisionTreeRegressor", "The trees."),
)
@dataclass(eq=False, repr=False, kw_only=True)
class ForestRegressor(RegressorMixin, SupervisedForest):
    """A forest of regression trees."""

    max_features: int | float | str | None = 1.0

    def __post_init__(self) -> None:
        replace_deprecated_criterion(self)

    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[None, np.ndarray, np.ndarray | None]:
        values = read_regression_target(
            y, n_rows, self.criterion, weight, multi_output=has_several_outputs(y)
        )
        if self._kept():
            check_outputs(values.shape[1], self.n_outputs_)
        return None, values, weight

    def predict(self, X: Any) -> np.ndarray:
        """Return the mean of the trees' predictions."""
        return squeeze_outputs(self._average(self._read(X)))

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        """The hook of `sklearn.inspection.partial_dependence`."""
        features = np.asarray(target_features, dtype=np.intp)
        grid = read_grid(self, grid, features)
        total = partial_dependence(self._member_trees(), grid, features)
        return squeeze_outputs(total / len(self.estimators_)).T
