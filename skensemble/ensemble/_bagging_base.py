"""Fit bagging: on the batched engine over our own trees, and member by member otherwise."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from skensemble._common.attributes import CATEGORICAL_FOR_TREES, COLUMNS, attributes
from skensemble._common.base import atomic_fit
from skensemble._common.compat import raise_for_params
from skensemble._common.frames import check_table, take
from skensemble._common.parallel import iter_parallel
from skensemble._common.params import TABLE, Param, integer, parameters, share
from skensemble._common.targets import read_weights
from skensemble._engine import Target
from skensemble._engine.bags import Bags, count_rows, with_features
from skensemble.ensemble._any_member import as_table, fit_member
from skensemble.ensemble._bagged import bag_size, have_all_columns, wrap_trees
from skensemble.ensemble._class_votes import member_classes
from skensemble.ensemble._growing import Growth, grow_trees
from skensemble.ensemble._out_of_bag import OutOfBagMixin, record_bags
from skensemble.tree._classes import is_own_tree
from skensemble.tree._members import count_features, engine_criterion, make_rules
from skensemble.tree._outputs import squeeze_outputs


@parameters(
    max_samples=Param([integer(1), share(), None], TABLE["max_samples"].description),
    max_features=Param(
        [integer(1), share()], "How many columns are drawn for each member: a count or a share."
    ),
    oob_score=Param(
        ["boolean"], "Whether to score each training row with the members that did not draw it."
    ),
)
@attributes(
    *COLUMNS,
    "estimator_",
    "estimators_",
    "estimators_samples_",
    "estimators_features_",
    "oob_score_",
    is_categorical_=CATEGORICAL_FOR_TREES,
)
@dataclass(eq=False, repr=False)
class BaseBagging(OutOfBagMixin, metaclass=ABCMeta):
    """Clones of one estimator, each fitted on its own draw of the rows and columns."""

    _default_estimator: ClassVar[Any]

    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: int | float | None = None
    max_features: int | float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: bool = False
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def _base_estimator(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Members get a data frame if this is one.
        y : array-like of shape (n_samples,)
            The labels or values to learn. A regressor also takes several columns.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's chance of being drawn. A weight of zero drops the row.
        **fit_params : dict
            Metadata for the members' `fit`, if metadata routing is enabled.

        Returns
        -------
        self : object
            The fitted ensemble.
        """
        params = self._member_params("fit", "fit", fit_params)
        if self.warm_start and self.oob_score:
            raise ValueError("Out of bag estimate only available if warm_start=False.")
        seeds = self._new_seeds()
        if not seeds:
            return self
        self._reset_oob()
        self.estimator_ = self._base_estimator()
        if self._can_use_engine() and not params:
            self.estimator_._validate_params()
            data = self._read_training(X, self.estimator_.categorical_features)
        else:
            data, self._schema = as_table(X), None
            check_table(self, data, reset=not self._kept())
            self.__dict__.pop("is_categorical_", None)

        weight = read_weights(sample_weight, data.shape[0])
        template, target = self._read_target(y, data.shape[0], weight)
        size = self._bag_size(len(target), weight)
        bags = record_bags(seeds, target, size, self.bootstrap, weight)
        features = self._draw_features(seeds, self.max_features, self.bootstrap_features)
        subsets = None if have_all_columns(features, self.n_features_in_) else features
        if self._schema is None:
            draws = with_features(seeds, subsets)
            shared = (template, data, squeeze_outputs(target), bags, params)
            members = iter_parallel(fit_member, draws, shared=shared, n_jobs=self.n_jobs)
        else:
            members = self._grow(template, data, target, bags, subsets)
        self._add_members(members, bags, features)
        if self.oob_score:
            self._set_oob_score_and_attributes(data, target)
        return self

    def _can_use_engine(self) -> bool:
        return (
            is_own_tree(self.estimator_)
            and is_classifier(self.estimator_) == is_classifier(self)
            and (not self._kept() or self._schema is not None)
        )

    @abstractmethod
    def _read_target(
        self, y: Any, n_rows: int, weight: np.ndarray | None
    ) -> tuple[Any, np.ndarray]:
        """The estimator to copy, and its target (n_rows, n_outputs): class codes or values."""

    def _bag_size(self, n_rows: int, weight: np.ndarray | None) -> int:
        size = bag_size(self.max_samples, n_rows, weight)
        if self.bootstrap:
            return size
        if weight is not None:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True: weights are chances of being drawn, and count for less the more "
                "of the rows a draw without replacement takes.",
                stacklevel=2,
            )
        if size > n_rows:
            raise ValueError(
                f"max_samples={size} must be <= n_samples={n_rows} to be able to sample without "
                "replacement."
            )
        return min(size, count_rows(n_rows, weight))

    def _grow(
        self,
        template: Any,
        matrix: Any,
        target: np.ndarray,
        bags: Bags,
        features: list[np.ndarray] | None,
    ) -> Iterator[Any]:
        """Yield fitted copies of the tree `template`, all grown on one encoding of the matrix."""
        schema, n_outputs = self._schema, target.shape[1]
        classes = n_classes = factors = None
        if is_classifier(self):
            classes, n_classes = member_classes([self.classes_], np.intp), (self.n_classes_,)
            factors = template._class_weights(classes, target, bags.weight)
        n_rows = count_rows(bags.n_rows, bags.weight)
        rules = make_rules(template, schema, n_rows, n_outputs, max(n_classes or [0]))
        if features is not None:
            width = len(features[0])
            n_candidates = min(width, count_features(template.max_features, width))
            rules = replace(rules, max_features=n_candidates)
        growth = Growth(
            Target(engine_criterion(template.criterion), target, n_classes), rules, bags, factors
        )
        trees = grow_trees(
            matrix, schema.n_levels, template.splitter, growth, features, self.n_jobs
        )
        return wrap_trees(template, trees, bags, schema, features, classes, n_outputs)

    def _read(self, X: Any) -> Any:
        """A matrix for the engine, or a table for members that read it themselves."""
        self._check_fitted()
        return self._table(X) if self._schema is None else self._schema.read(self, X)

    def _table(self, X: Any) -> Any:
        table = as_table(X)
        check_table(self, table, reset=False)
        return table

    def _answers(self, ask: Callable[[Any, Any], np.ndarray], table: Any) -> Iterator[np.ndarray]:
        """Yield `ask(member, its columns of the table)` for each member, in order."""
        members = with_features(self.estimators_, self._features())
        return iter_parallel(
            _ask, members, shared=(ask, table), n_jobs=self.n_jobs, prefer="threads"
        )

    @abstractmethod
    def _question(self, **params: Any) -> Callable[[Any, Any], np.ndarray]:
        """The function from a member and a table to the (n_rows, n_values) that get averaged."""

    def _mean_answer(self, X: Any, params: dict[str, Any]) -> np.ndarray:
        self._check_fitted()
        if self._schema is not None and not params:
            return self._average(self._read(X))
        total: Any = sum(self._answers(self._question(**params), self._table(X)))
        return total / len(self.estimators_)

    def _oob_votes(self, data: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self._schema is not None:
            yield from super()._oob_votes(data)
            return
        ask, members = self._question(), with_features(self.estimators_, self._features())
        for (member, columns), mask in zip(members, self._oob_masks(), strict=True):
            rows = np.flatnonzero(mask)
            # Estimators refuse an empty table, so a member that saw every row gets the first.
            yield rows, ask(member, take(data, rows if len(rows) else [0], columns))[: len(rows)]

    def _member_params(self, caller: str, callee: str, params: dict[str, Any]) -> dict[str, Any]:
        """The part of the metadata given to `caller` that goes to the members' `callee`."""
        if not params:
            return {}
        raise_for_params(params, self, caller)
        return dict(process_routing(self, caller, **params).estimator[callee])

    @abstractmethod
    def _callees(self) -> dict[str, str]:
        """For each method that predicts, the method of the members that it calls."""

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routes by which metadata reaches the members."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        for caller, callee in self._callees().items():
            mapping.add(caller=caller, callee=callee)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self._base_estimator(), method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags, member_tags = super().__sklearn_tags__(), get_tags(self._base_estimator())
        tags.input_tags.sparse = member_tags.input_tags.sparse
        tags.input_tags.allow_nan = member_tags.input_tags.allow_nan
        return tags


def _ask(
    ask: Callable[[Any, Any], np.ndarray], table: Any, member: tuple[Any, np.ndarray | None]
) -> np.ndarray:
    estimator, features = member
    return ask(estimator, take(table, columns=features))
