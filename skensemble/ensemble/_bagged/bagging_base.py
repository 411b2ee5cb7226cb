"""Fit bagging: on the batched engine over our own trees, and member by member otherwise."""

import warnings
from abc import ABCMeta, abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from skensemble._compat import check_method_params, raise_for_params, routing_enabled
from skensemble._engine import Model, TreeEnsemble
from skensemble._engine.core.bags import Bags
from skensemble._engine.depthwise.forest import ForestPlan
from skensemble._estimator.base import atomic_fit, read_rows
from skensemble._estimator.outputs import squeeze_outputs
from skensemble._estimator.parallel import iter_parallel
from skensemble._estimator.parameters import integer, parameters, positional, share
from skensemble._estimator.progress import Progress, Watcher
from skensemble._estimator.seeds import seeded_clone
from skensemble._input.frames import read_for_members, take
from skensemble._input.subsets import may_hold_text, rows_of
from skensemble._input.targets import has_several_outputs, read_target, read_weights
from skensemble.ensemble._bagged.growing import grow_forest
from skensemble.ensemble._bagged.out_of_bag import out_of_bag_attributes, reset_out_of_bag
from skensemble.ensemble._bagged.sampling import (
    bag_size,
    count_units,
    drawn_rows,
    groups_to_draw,
    member_features,
    new_seeds,
    record_bags,
)
from skensemble.ensemble._bagged.warm_start import align_target, joined
from skensemble.ensemble._base import BaseEnsemble
from skensemble.ensemble._members import is_engine_tree, tree_members
from skensemble.ensemble._meta.foreign import ForeignEnsemble
from skensemble.ensemble._meta.labels import clone_for_codes
from skensemble.tree._rules import class_factors, count_features, make_rules, make_target


@parameters(
    max_samples=[integer(1), share(), None],
    max_features=[integer(1), share()],
)
class BaseBagging(BaseEnsemble, metaclass=ABCMeta):
    """Clones of one estimator, each fitted on its own draw of the rows and columns."""

    _default_estimator: ClassVar[Any]
    # Groups that are meant for a splitter must not raise an error here.
    __metadata_request__fit = {"groups": False}

    estimator: Any = positional(None)
    n_estimators: int = positional(10)
    max_samples: int | float | None = None
    max_features: int | float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: Any = False
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    estimators_samples_ = property(drawn_rows)

    @atomic_fit
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Members get a data frame if this is one.
        y : array-like of shape (n_samples,)
            The labels or values to learn. A regressor also takes several columns.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's chance of being drawn. A weight of zero drops the row.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that belong together, such as a patient's. Bags then hold whole groups,
            drawn with equal chances, and `sample_weight` weighs the rows within a bag.
        **fit_params : dict
            Metadata for the members' `fit`, if metadata routing is enabled.

        Returns
        -------
        self : object
            The fitted ensemble.
        """
        groups, params = self._route_fit(groups, fit_params)
        if self.warm_start and self.oob_score:
            raise ValueError("Out of bag estimate only available if warm_start=False.")
        kept = self._kept_model()
        if not (seeds := new_seeds(self, kept)):
            return self
        reset_out_of_bag(self)

        self.estimator_ = template = self._base_estimator()
        is_mixed = isinstance(kept, ForeignEnsemble)
        if uses_engine := is_engine_tree(template, self) and not params and not is_mixed:
            self.estimator_ = copy(template)  # Members are made from it later.
            data = self._read_training(X, template.categorical_features, is_warm=kept is not None)
        else:
            kept = self._as_foreign(kept)
            data = read_for_members(self, X, reset=kept is None)
        n_rows = data.shape[0]
        weight = read_weights(sample_weight, n_rows)
        is_wide = not is_classifier(self) and has_several_outputs(y)
        classes, y = align_target(self, kept, *read_target(self, y, n_rows, multi_output=is_wide))
        if classes is not None:
            self.classes_, self.n_classes_ = classes[0], len(classes[0])

        groups = groups_to_draw(groups, n_rows, weight)
        size = self._bag_size(n_rows, weight, groups)
        bags = record_bags(seeds, y, size, self.bootstrap, weight, groups)
        features = member_features(self, seeds, self.bootstrap_features)
        kept = self._kept_model()

        def describe(grown: Model) -> dict[str, Any]:
            return self._attributes_of(joined(kept, grown))

        with Progress(self, len(seeds), "member") as progress:
            if uses_engine:
                grown: Model = self._grow_trees(data, y, bags, features, progress.watcher(describe))
            else:
                grown = self._fit_clones(
                    data, y, bags, features, params, progress.watcher(describe)
                )
        self.__dict__.update(describe(grown))
        if self.oob_score:
            self.__dict__.update(out_of_bag_attributes(self, X, data, y))
        return self

    def _base_estimator(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    def _member_classes(self) -> list[Any] | None:
        return [np.arange(self.n_classes_)] if is_classifier(self) else None

    def _template(self) -> Any:
        """Return the estimator to copy, with its class weights keyed by the members' labels."""
        is_coded = is_classifier(self)
        return clone_for_codes(self.estimator_, self.classes_) if is_coded else self.estimator_

    def _bag_size(self, n_rows: int, weight: np.ndarray | None, groups: np.ndarray | None) -> int:
        size = bag_size(self.max_samples, n_rows, weight, groups)
        if self.bootstrap:
            return size
        if weight is not None and groups is None:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True: weights are chances of being drawn, and count for less the more "
                "of the rows a draw without replacement takes.",
                stacklevel=2,
            )
        name, most = ("n_samples", n_rows) if groups is None else ("n_groups", groups.max() + 1)
        if size > most:
            raise ValueError(
                f"max_samples={size} must be <= {name}={most} to be able to sample without "
                "replacement."
            )
        return min(size, count_units(n_rows, weight, groups))

    def _grow_trees(
        self, matrix: Any, y: np.ndarray, bags: Bags, features: Any, watcher: Watcher | None
    ) -> TreeEnsemble:
        tree, classes, schema = self._template(), self._member_classes(), self.schema_
        target, width = make_target(tree.criterion, y, classes, bags.weight), len(features[0])
        rules = make_rules(tree, schema, target, bags.weight)
        rules = replace(rules, max_features=min(width, count_features(tree.max_features, width)))
        factors = class_factors(tree, classes, y, bags.weight)
        plan = ForestPlan(target, rules, bags, tree.splitter, factors)
        return grow_forest(matrix, schema, plan, features, n_jobs=self.n_jobs, watcher=watcher)

    def _fit_clones(
        self,
        table: Any,
        y: np.ndarray,
        bags: Bags,
        features: Any,
        params: dict[str, Any],
        watcher: Watcher | None,
    ) -> ForeignEnsemble:
        (labels,), seeds = self._member_classes() or [None], tuple(bags.seeds.tolist())
        planned = ForeignEnsemble(
            (),
            n_features=self.n_features_in_,
            labels=labels,
            features=features,
            seeds=seeds,
            bags=(bags,),
        )
        draws = zip(seeds, planned.columns or [None] * len(seeds), strict=True)
        shared, members = (self._template(), table, squeeze_outputs(y), bags, params), list[Any]()

        def fitted() -> ForeignEnsemble:
            return replace(planned, members=tuple(members)).first(len(members))

        for member in iter_parallel(_fit_clone, draws, shared=shared, n_jobs=self.n_jobs):
            members.append(member)
            if watcher is not None and watcher(fitted):
                break
        return fitted()

    def _as_foreign(self, kept: Any) -> ForeignEnsemble | None:
        """Let the trees that a warm start keeps read their input themselves, as the clones will."""
        for name in ("schema_", "is_categorical_"):
            self.__dict__.pop(name, None)
        if isinstance(kept, TreeEnsemble):
            (labels,) = self._member_classes() or [None]
            self.model_ = kept = ForeignEnsemble(
                tuple(self.estimators_), labels=labels, **kept.shared_fields(Model)
            )
        return kept

    def _members(self, model: Any, start: int) -> list[Any]:
        if isinstance(model, ForeignEnsemble):
            return list(model.members[start:])
        return tree_members(self._template(), model, start, self.schema_, self._member_classes())

    def _mean_output(self, caller: str, X: Any, params: dict[str, Any]) -> np.ndarray:
        routed = params and self._member_params(caller, self._callees()[caller], params)
        if (self._knows(X) and not routed) or isinstance(self.model_, TreeEnsemble):
            return self._predict(X)
        return self.model_.predict(read_rows(self, X), self.n_jobs, **routed)

    def _route_fit(self, groups: Any, params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Return the groups that the bags follow, and the metadata for the members' `fit`."""
        member = self._base_estimator()
        if groups is not None and routing_enabled() and _requests(member, "groups"):
            params = {**params, "groups": groups}
            # Groups that came for the members change the bags only if that was asked for too.
            groups = groups if self._get_metadata_request().fit.requests["groups"] else None
        return groups, self._member_params("fit", "fit", params)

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
        """Return the routes by which metadata reaches the members.

        Returns
        -------
        routing : MetadataRouter
            The routes, for scikit-learn to follow.
        """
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


def _requests(estimator: Any, name: str) -> bool:
    return bool(get_routing_for_object(estimator).consumes("fit", (name,)))


def _fit_clone(
    template: Any, X: Any, y: np.ndarray, bags: Bags, params: dict[str, Any], draw: tuple[int, Any]
) -> Any:
    """Fit a clone of `template` on the bag of a seed, and on some or all of the columns."""
    seed, features = draw
    member = seeded_clone(template, seed)
    if routing_enabled():
        takes_weights = _requests(member, "sample_weight")
    else:
        takes_weights = has_fit_parameter(member, "sample_weight")
    member_weight = bags.member_weight
    if takes_weights:
        (counts,) = bags.counts([seed])
        weight = counts if member_weight is None else counts * member_weight
        member.fit(take(X, columns=features), y, **{**params, "sample_weight": weight})
    elif member_weight is not None:
        raise ValueError(
            "With groups, sample_weight goes to the members, and the fit of "
            f"{type(member).__name__} does not take or request it."
        )
    else:
        (rows,) = bags.rows([seed])
        with rows_of(take(X, columns=features) if may_hold_text(X) else X):
            member.fit(take(X, rows, features), y[rows], **check_method_params(X, params, rows))
    return member
