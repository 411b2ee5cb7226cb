"""How forests are fitted and how they predict. `forests.py` holds the public classes."""

import warnings
from abc import ABCMeta
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from skensemble._engine import Matrix, TreeEnsemble
from skensemble._engine.depthwise.forest import ForestPlan
from skensemble._estimator.base import atomic_fit, copy_with, read_rows, row_mapper
from skensemble._estimator.outputs import (
    PerOutput,
    likeliest,
    logarithm,
    partial_dependence_hook,
    public_sparse,
    split_outputs,
    squeeze_outputs,
)
from skensemble._estimator.parameters import (
    CLASSIFICATION_CRITERIA,
    one_of,
    parameters,
    positional,
)
from skensemble._estimator.progress import Progress
from skensemble._input.targets import (
    class_weights,
    has_several_outputs,
    multiply_weights,
    read_target,
    read_weights,
)
from skensemble.ensemble._bagged.growing import grow_forest
from skensemble.ensemble._bagged.out_of_bag import out_of_bag_attributes, reset_out_of_bag
from skensemble.ensemble._bagged.planning import (
    balances_each_bag,
    check_sampling,
    describe_forest,
    plan_forest,
)
from skensemble.ensemble._bagged.sampling import drawn_rows, new_seeds
from skensemble.ensemble._bagged.warm_start import align_target, joined
from skensemble.ensemble._base import BaseEnsemble
from skensemble.ensemble._members import tree_members
from skensemble.tree._rules import replace_deprecated_criterion


@parameters()
class BaseForest(MultiOutputMixin, BaseEnsemble, metaclass=ABCMeta):
    """Trees that share their parameters and all the columns."""

    _tree_class: ClassVar[Any]
    # Groups that are meant for a splitter must not raise an error here.
    __metadata_request__fit = {"groups": False}

    n_estimators: int = positional(100)
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = 1.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: int | float | None = None
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    max_bins: int | None = None

    estimators_samples_ = property(drawn_rows)

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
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
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that belong together, such as a patient's. Bags then hold whole groups,
            drawn with equal chances, and `sample_weight` weighs the rows within a bag.

        Returns
        -------
        self : object
            The fitted forest.
        """
        check_sampling(self)
        kept = self._kept_model()
        seeds = new_seeds(self, kept)
        if not seeds and (not self.oob_score or hasattr(self, "oob_score_")):
            return self
        reset_out_of_bag(self)

        matrix = self._read_training(X, self.categorical_features, is_warm=kept is not None)
        weight = read_weights(sample_weight, matrix.shape[0])
        classes, y = align_target(self, kept, *self._read_target(y, matrix.shape[0]))
        describe_forest(self, classes, y.shape[1])
        plan = plan_forest(self, classes, y, self._row_weights(classes, y, weight), seeds, groups)

        describe = partial(self._describe, self._kept_model(), matrix, plan)
        with Progress(self, len(seeds), "member") as progress:
            grown = grow_forest(
                matrix,
                self.schema_,
                plan,
                max_bins=self.max_bins,
                n_jobs=self.n_jobs,
                watcher=progress.watcher(describe),
            )
        self.__dict__.update(describe(grown))
        if self.oob_score:
            self._set_oob_score_and_attributes(X, matrix, y)
        return self

    def _set_oob_score_and_attributes(self, X: Any, matrix: Matrix, y: np.ndarray) -> None:
        self.__dict__.update(out_of_bag_attributes(self, X, matrix, y))

    def _read_target(self, y: Any, n_rows: int) -> tuple[list[np.ndarray] | None, np.ndarray]:
        return read_target(self, y, n_rows, multi_output=has_several_outputs(y))

    def _row_weights(self, classes: Any, y: np.ndarray, weight: np.ndarray | None) -> Any:
        """Return the sample weights times any class weights."""
        return weight

    def _describe(
        self, kept: TreeEnsemble | None, matrix: Matrix, plan: ForestPlan, grown: TreeEnsemble
    ) -> dict[str, Any]:
        """Return the attributes of a forest that ends with the `grown` trees."""
        return self._attributes_of(joined(kept, grown))

    def _members(self, model: Any, start: int) -> list[Any]:
        # As in scikit-learn, the trees of a forest take plain arrays without a warning.
        schema = replace(self.schema_, names=None)
        codes = model.n_classes and [np.arange(float(count)) for count in model.n_classes]
        member_of = "hard voting" if vars(self).get("voting") == "hard" else None
        return tree_members(self.estimator_, model, start, schema, codes, member_of)

    @property
    def estimator(self) -> Any:
        """A tree of the members' class, with its default parameters."""
        return self._tree_class()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity that a tree's splits remove, averaged over trees."""
        return self.model_.feature_importances()

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators)
            The number of each leaf among the nodes of its tree.

        See Also
        --------
        decision_path : All the nodes on the way to the leaf.
        """
        model = self.model_
        return row_mapper(self, model)(model.apply, read_rows(self, X))

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the nodes that each row visits.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            Ones at the visited nodes, with the trees side by side.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree `i` has the columns from `n_nodes_ptr[i]` up to `n_nodes_ptr[i + 1]`.

        See Also
        --------
        apply : Only the leaves.
        """
        model = self.model_
        return public_sparse(model.decision_path(read_rows(self, X))), model.roots.copy()


@parameters(
    criterion=CLASSIFICATION_CRITERIA,
    class_weight=[dict, list, one_of("balanced", "balanced_subsample"), None],
)
class ForestClassifier(ClassifierMixin, BaseForest):
    """A forest of classification trees."""

    criterion: str = "gini"
    max_features: int | float | str | None = "sqrt"
    class_weight: Any = None
    voting: str = "soft"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "voting" and "estimators_" in vars(self):
            # Other tools would average the members' fractions, unless `tree_` warns them off.
            member_of = "hard voting" if value == "hard" else None
            self.estimators_ = [
                each
                if each.model_.member_of == member_of
                else copy_with(each, model_=replace(each.model_, member_of=member_of))
                for each in self.estimators_
            ]

    def _settings(self) -> dict[str, Any]:
        return {"voting": self.voting}

    def _row_weights(self, classes: Any, y: np.ndarray, weight: np.ndarray | None) -> Any:
        if self.oob_score and len(classes) > 1 and set(self.n_classes_) not in ({1}, {2}):
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                f"outputs each must have two classes, and they have {self.n_classes_}."
            )
        if self.warm_start and isinstance(self.class_weight, str):
            warnings.warn(
                f"class_weight={self.class_weight!r} balances the classes of each call of fit by "
                "themselves. With warm_start on parts of the data, pass a dict of weights.",
                stacklevel=2,
            )
        if balances_each_bag(self):
            return weight
        return multiply_weights(weight, class_weights(self.class_weight, classes, y, weight))

    def predict(self, X: Any) -> np.ndarray:
        """Return the label to which `predict_proba` gives the most.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted labels.

        See Also
        --------
        predict_proba : The probability of each class.
        """
        return likeliest(self.predict_proba(X), self.classes_)

    def predict_proba(self, X: Any) -> PerOutput:
        """Return the mean of the trees' probabilities.

        Under `voting="hard"` it is each class's share of the trees' votes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes), or a list of them
            The probabilities, in the order of `classes_`. With several outputs there is one
            array for each.

        See Also
        --------
        predict : The predicted labels.
        """
        return split_outputs(self._predict(X), self.classes_)

    def predict_log_proba(self, X: Any) -> PerOutput:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes), or a list of them
            The natural logarithms of the probabilities, in the order of `classes_`. With
            several outputs there is one array for each.

        See Also
        --------
        predict_proba : The probabilities themselves.
        """
        return logarithm(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@parameters()
class ForestRegressor(RegressorMixin, BaseForest):
    """A forest of regression trees."""

    __post_init__ = replace_deprecated_criterion  # type: ignore[misc]
    _compute_partial_dependence_recursion = partial_dependence_hook

    def predict(self, X: Any) -> np.ndarray:
        """Return the mean of the trees' predictions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values.
        """
        return squeeze_outputs(self._predict(X))
