"""The base classes of all estimators, and the decorator that makes a fit atomic.

An estimator holds its parameters, a `schema_` that reads tables, a `model_` that predicts, and
attributes that describe the fit. It has no private state.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skensemble._compat import fit_context, has_callbacks
from skensemble._engine.reuse import reused
from skensemble._estimator.parallel import map_row_blocks
from skensemble._estimator.progress import fit_with_callbacks
from skensemble._estimator.unseen import with_new_levels
from skensemble._input.frames import read_for_members
from skensemble._input.schema import Schema
from skensemble._input.training import read_training
from skensemble._state import reduce_estimator, up_to_date

Method = TypeVar("Method", bound=Callable[..., Any])

# All that a fit of ours may set. Other names that end in "_" may belong to a user's subclass.
FITTED_ATTRIBUTES = frozenset(
    """model_ schema_ shown_as_
    n_features_in_ feature_names_in_ is_categorical_ classes_ n_classes_
    n_outputs_ max_features_ max_samples_ linear_features_ offset_ estimator_ estimators_
    estimators_features_ estimator_weights_ estimator_errors_ oob_score_ oob_scores_
    oob_improvement_ oob_prediction_ oob_decision_function_ init_ n_estimators_
    n_trees_per_iteration_ do_early_stopping_ train_score_ validation_score_ named_estimators_
    best_iteration_ final_estimator_ final_input_ stack_method_ leaderboard_""".split()  # noqa: SIM905
)


class Estimator(BaseEstimator):
    """A scikit-learn estimator that pickles as a compact, versioned state."""

    # From 1.10 scikit-learn sets this on its own estimators, which then request weights by default.
    _auto_request_sample_weight = True

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        # Reading the signature is most of the cost of `get_params`, `clone` and validation.
        return super()._get_param_names()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not name.startswith("_cache")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(up_to_date(type(self), state))

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_estimator(self)


class TreeEstimator(Estimator):
    """An estimator that validates its input and leaves the rest to its `model_`."""

    _allows_infinity: ClassVar[bool] = False

    schema_: Schema

    @property
    def model_(self) -> Any:
        """The fitted model as one value."""
        # `check_is_fitted` costs as much as predicting a row, so it only words the error.
        if (model := self.__dict__.get("model_")) is None:
            check_is_fitted(self)
            raise AttributeError(f"This {type(self).__name__} has no model_.")
        if callable(model):  # A search cuts the model of a candidate only if a scorer asks for it.
            model = self.__dict__["model_"] = model()
        if changes := self._edits(model):
            model = self.__dict__["model_"] = replace(model, **changes)
        return model

    @model_.setter
    def model_(self, model: Any) -> None:
        self.__dict__["model_"] = model

    @property
    def categories_(self) -> list[Any] | None:
        """The levels of each column in the order of their codes, if any column is categorical."""
        if self.schema_.is_categorical is None:
            return None
        return [None if levels is None else levels.copy() for levels in self.schema_.levels]

    def _change_trees(self, change: Callable[..., Any], **fields: Any) -> None:
        """Replace each tree that a warm start keeps, as `TreeEnsemble.with_trees` does."""
        self.model_ = self.model_.with_trees(change, **fields)

    def _edits(self, model: Any) -> dict[str, Any]:
        """Return the fields of the model that a user's edits of the estimator have outdated."""
        return {}

    def _read_training(self, X: Any, categorical_features: Any, is_warm: bool = False) -> Any:
        """Set the attributes that describe X, and return it as the engine's matrix."""
        earlier, allow_inf = self.schema_ if is_warm else None, self._allows_infinity
        read = functools.partial(read_training, self, allow_inf=allow_inf, extend=earlier)
        if is_warm:
            schema, matrix = read(X, categorical_features)
        else:
            schema, matrix = reused(read, X, categorical_features, key=type(self))
        if earlier is not None and earlier.codes_unseen is not None:
            self._change_trees(functools.partial(with_new_levels, earlier=earlier, schema=schema))
        schema.publish(self)
        return matrix

    def _knows(self, X: Any) -> bool:
        """Whether this is a copy that `with_known_output` has made for X."""
        return (known := self.__dict__.get("_cache_output")) is not None and known[0] is X

    def _predict(self, X: Any) -> np.ndarray:
        """Return the model's output for a table, as (rows, values)."""
        if self._knows(X):
            # The layout stays, since it decides the order in which a metric adds.
            return self.__dict__["_cache_output"][1].copy("K")
        model = self.model_
        return row_mapper(self, model)(model.predict, read_rows(self, X))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"model_": self.model_} if callable(state.get("model_")) else state

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def read_rows(estimator: TreeEstimator, X: Any) -> Any:
    """Return X as the estimator's model takes it: a matrix, or a table for foreign members."""
    if (schema := estimator.__dict__.get("schema_")) is not None:
        return schema.read(estimator, X, allow_inf=estimator._allows_infinity)
    check_is_fitted(estimator)
    return read_for_members(estimator, X, reset=False)


def row_mapper(estimator: TreeEstimator, model: Any) -> Callable[..., np.ndarray]:
    """Return a function that walks blocks of rows on the estimator's threads, where that pays."""
    return functools.partial(map_row_blocks, len(model), getattr(estimator, "n_jobs", 1))


def copy_with(estimator: Any, /, **attributes: Any) -> Any:
    """Return a shallow copy of an estimator, with other attributes."""
    copy = object.__new__(type(estimator))
    copy.__dict__ = {**vars(estimator), **attributes}
    return copy


def with_known_output(estimator: Any, X: Any, output: np.ndarray, /, **attributes: Any) -> Any:
    """Return a copy for a scorer, which answers for the very object X without walking a tree."""
    return copy_with(estimator, _cache_output=(X, output), **attributes)


def _run_fit(fit: Callable[..., Any], estimator: Estimator, /, *args: Any, **kwargs: Any) -> Any:
    """Fit into a new `__dict__`, leaving the old one as it is."""
    is_warm = getattr(estimator, "warm_start", False)
    estimator.__dict__ = {
        name: value
        for name, value in vars(estimator).items()
        if (is_warm or name not in FITTED_ATTRIBUTES) and not name.startswith("_cache")
    }
    if has_callbacks(estimator):
        return fit_with_callbacks(fit, estimator, args, kwargs)
    return fit(estimator, *args, **kwargs)


def atomic_fit(fit: Method) -> Method:
    """Decorate a `fit` so that it validates the parameters and happens wholly or not at all.

    Unless `warm_start` is set, the method starts with no fitted attribute. After any exception,
    Ctrl-C included, the estimator is as it was before the call. A warm start must therefore
    replace fitted attributes, and never change them in place.
    """
    validated_fit = fit_context(prefer_skip_nested_validation=False)(
        functools.wraps(fit)(functools.partial(_run_fit, fit))
    )

    @functools.wraps(fit)
    def wrapper(estimator: Estimator, /, *args: Any, **kwargs: Any) -> Any:
        before = estimator.__dict__
        try:
            return validated_fit(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, wrapper)
