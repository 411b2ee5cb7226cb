"""How a stack is fitted, and what its final model gets. `stacking.py` has the public classes."""

from functools import cache
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin, clone
from sklearn.model_selection import GroupKFold
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from skensemble._compat import (
    check_method_params,
    get_output_config,
    num_samples,
    routing_enabled,
    visual_block,
)
from skensemble._estimator.base import atomic_fit
from skensemble._estimator.progress import Progress
from skensemble._input.frames import append_columns, is_frame, take
from skensemble._input.records import records_as_frame
from skensemble._input.subsets import rows_of
from skensemble._input.targets import read_values
from skensemble.ensemble._members import show_as_members
from skensemble.ensemble._meta.held_out import (
    Data,
    Member,
    count_fits,
    fit_and_hold_out,
    has_out_of_bag,
    make_folds,
)
from skensemble.ensemble._meta.labels import Classes, clone_for_codes
from skensemble.ensemble._meta.named_members import (
    NamedMembers,
    weights_for,
)
from skensemble.ensemble._meta.stack_features import (
    FinalInput,
    member_columns,
    restrict_classes,
    widen,
)

METHODS = ("predict_proba", "decision_function", "predict")  # in order of preference


class BaseStacking(NamedMembers):
    """Members, and a final estimator that is fitted on their held-out predictions."""

    final_estimator: Any
    cv: Any
    n_jobs: int | None
    passthrough: bool

    _default_final: ClassVar[type]

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, **fit_params: Any) -> Self:
        """Fit the members on all rows, and the final estimator on their held-out predictions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get its rows in the same kind of container.
        y : array-like of shape (n_samples,)
            The target. A classifier also takes a multilabel indicator matrix.
        **fit_params
            `sample_weight`, which the members and the final estimator must then take, and `groups`
            for the folds and bags. With metadata routing, whatever the members and `cv` request.

        Returns
        -------
        self : object
            The fitted ensemble.
        """
        self._check_unrouted(fit_params, allowed={"sample_weight", "groups"})
        members = self._checked_members(any_kind=isinstance(self, ClassifierMixin))
        self._check_kind(self._unfitted_final, "'final_estimator' parameter")
        y = self._read_target(y, num_samples(X))
        data = Data(X, y, self._classes(), fit_params.get("groups"))
        routed = self._route_fit(fit_params)
        self.final_estimator_: Any = self._clone(self._unfitted_final)
        final_params = self._final_fit_params(fit_params)
        if self._cv_is("prefit"):
            self._fit_on_prefit(members, data, final_params)
        else:
            self._fit_on_held_out(members, data, final_params, routed)
        return self

    def transform(self, X: Any) -> Any:
        """Return the members' predictions side by side, followed by X under `passthrough`.

        A data frame passed through stays one if it has columns that are not numbers.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Whatever the members take. They get it unchanged.

        Returns
        -------
        features : ndarray, sparse matrix or data frame of shape (n_samples, n_features_out)
            What the final estimator predicts from.

        See Also
        --------
        get_feature_names_out : The names of the columns.
        """
        features = self._features(X)
        if is_frame(features) and get_output_config("transform", self)["dense"] == "default":
            frame = nw.from_native(features, eager_only=True)
            if all(kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.dtypes()):
                return frame.select(nw.all().cast(nw.Float64)).to_numpy()
        return features

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of X, which follow the others under `passthrough`. They
            must agree with those seen by `fit`.

        Returns
        -------
        names : ndarray of shape (n_features_out,)
            The names, as strings.
        """
        passed = self._input_names(input_features, generate=self.passthrough)
        names = [*self._prediction_names(), *(passed if self.passthrough else ())]
        return np.array(names, dtype=object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router for the members' `fit`, the splitter and the final `predict`.

        Returns
        -------
        routing : MetadataRouter
            The routes, for scikit-learn to follow.
        """
        router = super().get_metadata_routing()
        cv = GroupKFold() if self._cv_is("oob") else self.cv  # This one requests the groups.
        router.add(cv=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router.add(
            final_estimator_=getattr(self, "final_estimator_", self.final_estimator),
            method_mapping=MethodMapping().add(caller="predict", callee="predict"),
        )

    @property
    def _unfitted_final(self) -> Any:
        return self._default_final() if self.final_estimator is None else self.final_estimator

    def _cv_is(self, name: str) -> bool:
        return isinstance(self.cv, str) and self.cv == name

    def _classes(self) -> Classes | None:
        return getattr(self, "classes_", None)

    def _read_target(self, y: Any, n_rows: int) -> np.ndarray:
        return read_values(y, n_rows, multi_output=False)[:, 0]

    def _clone(self, estimator: Any) -> Any:
        classes = self._classes()
        return clone(estimator) if classes is None else clone_for_codes(estimator, classes)

    def _method(self, name: str, member: Any) -> str:
        wanted = getattr(self, "stack_method", "predict")
        for method in METHODS if wanted == "auto" else [wanted]:
            if hasattr(member, method):
                return method
        raise ValueError(f"Underlying estimator {name} does not implement the method {method}.")

    def _fit_on_prefit(self, members: dict[str, Any], data: Data, params: dict[str, Any]) -> None:
        for member in members.values():
            check_is_fitted(member)
        self.stack_method_ = [self._method(*pair) for pair in members.items()]
        self._keep_fitted(data.X, list(members.values()))
        with Progress(self, 1, "fit") as progress:
            self._fit_final(data, np.arange(len(data.y)), self._predictions(data.X), params)
            progress.advance()

    def _fit_on_held_out(
        self, members: dict[str, Any], data: Data, params: dict[str, Any], routed: Any
    ) -> None:
        uses_bags = self._cv_is("oob")
        split_params = routed["cv"]["split"]
        # On demand, since out-of-bag members may need no folds, and few rows may not allow them.
        get_folds = cache(lambda: make_folds(None if uses_bags else self.cv, data, split_params))
        plans = []
        for name, member in members.items():
            method = self._method(name, member)
            out_of_bag = uses_bags and has_out_of_bag(member, method)
            plans.append(Member(self._clone(member), method, routed[name]["fit"], out_of_bag))
        self.stack_method_ = [plan.method for plan in plans]

        with Progress(self, count_fits(plans, get_folds) + 1, "fit") as progress:
            fitted, rows, predictions = fit_and_hold_out(
                plans, data, get_folds, self.n_jobs, on_fit=progress.advance
            )
            self._keep_fitted(data.X, fitted)
            show_as_members(self, fitted)
            self._fit_final(data, rows, predictions, params)
            progress.advance()

    def _fit_final(
        self, data: Data, rows: np.ndarray, predictions: list[np.ndarray], params: dict[str, Any]
    ) -> None:
        X, y, classes, _ = data
        widths, was_frame = tuple(columns.shape[1] for columns in predictions), is_frame(X)
        if len(rows) < len(y):
            params = check_method_params(X, params, rows)
            X, y = take(X, rows) if self.passthrough else None, y[rows]
        self.final_estimator_, y, present = restrict_classes(self.final_estimator_, y, classes)
        self.final_input_ = FinalInput(widths, was_frame, present)
        with rows_of(data.X):
            self.final_estimator_.fit(self._join(predictions, X), y, **params)

    def _route_fit(self, params: dict[str, Any]) -> Any:
        routed = super()._route_fit(params)
        if not routing_enabled():
            routed["cv"] = {"split": {"groups": params.get("groups")}}
        return routed

    def _final_fit_params(self, params: dict[str, Any]) -> dict[str, Any]:
        """What the final estimator requests, and the sample weights unless it declines them."""
        final = self.final_estimator_
        if not routing_enabled():
            return weights_for(final, params)
        request = get_routing_for_object(final)
        router = MetadataRouter(owner=type(self).__name__).add(
            final=request, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )
        requested = {name: params[name] for name in request.consumes("fit", params)}
        routed = router.route_params(caller="fit", params=requested)["final"]["fit"]
        is_router = isinstance(request, MetadataRouter)
        if not is_router and request.fit.requests.get("sample_weight") is False:
            return routed
        return weights_for(final, params) | routed

    def _predictions(self, X: Any) -> list[np.ndarray]:
        return [
            member_columns(member, method, X, self._classes())
            for member, method in zip(self.estimators_, self.stack_method_, strict=True)
        ]

    def _prediction_names(self) -> list[str]:
        return self._column_names(
            [None if width == 1 else width for width in self.final_input_.widths]
        )

    def _join(self, predictions: list[np.ndarray], X: Any) -> Any:
        columns = np.hstack(predictions)
        if not self.passthrough:
            return columns
        if is_frame(X) and not self.final_input_.is_frame:
            X = np.asarray(X)
        joined = append_columns(X, columns, self._prediction_names(), first=True)
        return joined.asformat(X.format) if sparse.issparse(X) else joined

    def _features(self, X: Any) -> Any:
        """The input of the final estimator, which `set_output` must not alter."""
        check_is_fitted(self)
        X = records_as_frame(self, X)
        return self._join(self._predictions(X), X)

    def _final_output(self, method: str, X: Any, **params: Any) -> Any:
        features = self._features(X)
        if params and routing_enabled():
            params = process_routing(self, method, **params)["final_estimator_"][method]
        output = getattr(final := self.final_estimator_, method)(features, **params)
        return widen(final, output, method, self.final_input_.classes, self._classes())

    def _sk_visual_block_(self) -> Any:
        names, members = zip(*self.estimators, strict=True)
        layers = [(members, names), ([self._unfitted_final], ["final_estimator"])]
        blocks = [
            visual_block("parallel", models, names=titles, dash_wrapped=False)
            for models, titles in layers
        ]
        return visual_block("serial", blocks, dash_wrapped=False)
