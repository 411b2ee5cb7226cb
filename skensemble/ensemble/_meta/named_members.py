"""What voting and stacking share: a list of named members of any kind, some of them dropped."""

import inspect
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, TransformerMixin, is_classifier, is_regressor
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from skensemble._compat import (
    BaseComposition,
    CallbackSupportMixin,
    check_feature_names_in,
    raise_for_params,
    routing_enabled,
)
from skensemble._estimator.base import Estimator
from skensemble._input.frames import column_names


def weights_for(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The sample weights among the arguments of a fit, if any. `estimator` must then take them."""
    if params.get("sample_weight") is None:
        return {}
    declared = inspect.signature(estimator.fit).parameters.values()
    if not any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in declared):
        raise TypeError(
            f"Underlying estimator {type(estimator).__name__} does not support sample weights."
        )
    return {"sample_weight": params["sample_weight"]}


class NamedMembers(
    TransformerMixin, MetaEstimatorMixin, Estimator, CallbackSupportMixin, BaseComposition
):
    """An ensemble whose members get X as the user gave it, and so are the ones to check it."""

    estimators: list[tuple[str, Any]]

    @property
    def named_estimators(self) -> Bunch:
        """The unfitted members by name."""
        return Bunch(**dict(self.estimators))

    @property
    def n_features_in_(self) -> int:
        """The number of columns at fit, as the first member counted them."""
        if not hasattr(self, "estimators_"):
            raise AttributeError(f"{type(self).__name__} object has no attribute n_features_in_")
        return self.estimators_[0].n_features_in_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters of the ensemble.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add each member under its name, and its parameters as `name__parameter`.

        Returns
        -------
        params : dict
            The values by name.
        """
        return self._get_params("estimators", deep=deep)

    def set_params(self, **params: Any) -> Self:
        """Set parameters of the ensemble or of its members.

        Parameters
        ----------
        **params : dict
            A member's name replaces it, or with "drop" leaves it out. `name__parameter` tunes
            it. Other names are the ensemble's own parameters.

        Returns
        -------
        self : object
            The ensemble.
        """
        self._set_params("estimators", **params)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that hands each member the metadata that its `fit` requests.

        Returns
        -------
        routing : MetadataRouter
            The routes, for scikit-learn to follow.
        """
        router = MetadataRouter(owner=type(self).__name__)
        for name, member in self._members().items():
            router.add(
                method_mapping=MethodMapping().add(caller="fit", callee="fit"), **{name: member}
            )
        return router

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        try:
            inputs = [get_tags(member).input_tags for member in self._members().values()]
        except (AttributeError, TypeError, ValueError):
            return tags  # `fit` will say what is wrong with the members.
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        return tags

    def _members(self) -> dict[str, Any]:
        return {name: member for name, member in self.estimators if member != "drop"}

    def _checked_members(self, *, any_kind: bool = False) -> dict[str, Any]:
        """The members that are not dropped. Unless `any_kind`, they must be of our own kind."""
        if not self.estimators or not all(
            isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)
            for pair in self.estimators
        ):
            raise ValueError(
                "Invalid 'estimators' attribute, 'estimators' should be a non-empty list of "
                "(name, estimator) pairs."
            )
        self._validate_names([name for name, _ in self.estimators])
        members = self._members()
        if not members:
            raise ValueError("All estimators are dropped. At least one is required.")
        for name, member in members.items():
            if isinstance(member, type) or not hasattr(member, "fit"):
                raise ValueError(
                    f"Member {name!r} should be an estimator instance, got {member!r}."
                )
            if not any_kind:
                self._check_kind(member, f"Member {name!r}")
        return members

    def _check_kind(self, estimator: Any, title: str) -> None:
        kind, is_kind = (
            ("classifier", is_classifier) if is_classifier(self) else ("regressor", is_regressor)
        )
        if not is_kind(estimator):
            raise ValueError(f"{title} should be a {kind}, got {type(estimator).__name__}.")

    def _check_unrouted(self, params: dict[str, Any], allowed: set[str]) -> None:
        """Unless metadata routing is on, refuse any argument of a fit but the `allowed`."""
        raise_for_params({name: params[name] for name in params.keys() - allowed}, self, "fit")

    def _route_fit(self, params: dict[str, Any]) -> Any:
        """For each member's name, `{"fit": arguments}`. Without routing, all get the weights."""
        if routing_enabled():
            return process_routing(self, "fit", **params)
        return {name: {"fit": weights_for(each, params)} for name, each in self._members().items()}

    def _keep_fitted(self, X: Any, members: list[Any]) -> None:
        self.estimators_ = members
        fitted = dict(zip(self._members(), members, strict=True))
        self.named_estimators_ = Bunch(**(dict(self.estimators) | fitted))
        # Not taken from the members, since LightGBM alters names and invents them for arrays.
        if (names := column_names(X)) is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _column_names(self, widths: Sequence[int | None]) -> list[str]:
        """Names for the members' outputs. A width of None stands for one unnumbered column."""
        prefix = type(self).__name__.lower()
        fitted = [name for name, member in self.named_estimators_.items() if member != "drop"]
        return [
            f"{prefix}_{name}{number}"
            for name, width in zip(fitted, widths, strict=True)
            for number in ([""] if width is None else range(width))
        ]

    def _input_names(self, input_features: Any, *, generate: bool = False) -> Any:
        check_is_fitted(self)
        return check_feature_names_in(self, input_features, generate_names=generate)
