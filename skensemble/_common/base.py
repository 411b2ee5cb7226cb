"""What all estimators share: an atomic fit, a cache, and the members and seeds of ensembles.

::

    class Forest(ClassifierMixin, MemberSequence, Ensemble):
        @atomic_fit
        def fit(self, X, y):
            kept = getattr(self, "estimators_", [])  # Empty unless this is a warm start.
            seeds = member_seeds(self.random_state, len(kept), self.n_estimators)
            self.estimators_ = kept + grow(seeds)
            return self

        def _predictor(self):
            trees = [member._tree for member in self.estimators_]
            return self._cached("predictor", trees, lambda: Predictor(trees))

Single trees derive from `Estimator`, and all ensembles from `Ensemble`.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state

from skensemble._common.compat import CallbackSupportMixin, fit_context, has_callbacks
from skensemble._common.progress import fit_with_callbacks
from skensemble._common.state import reduce_estimator

Built = TypeVar("Built")
Method = TypeVar("Method", bound=Callable[..., Any])


class Estimator(BaseEstimator):
    """A scikit-learn estimator that pickles its compact, versioned state, without its cache."""

    # Fitted state without a trailing underscore, for estimators that `fit` did not make.
    _private_state: ClassVar[tuple[str, ...]] = ("_schema", "_tree", "_trees")

    # From 1.10 scikit-learn sets this on its own estimators, which then request weights by default.
    _auto_request_sample_weight = True

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        # Reading the signature is most of the cost of `get_params`, `clone` and validation.
        return super()._get_param_names()

    @property
    def categories_(self) -> list[Any] | None:
        """The levels of each column in the order of their codes, if any column is categorical."""
        schema = vars(self).get("_schema")
        if schema is None:
            raise AttributeError(f"This {type(self).__name__} has no attribute 'categories_'.")
        if schema.is_categorical is None:
            return None
        return [None if levels is None else levels.copy() for levels in schema.levels]

    def _cached(self, name: str, sources: Sequence[object], build: Callable[[], Built]) -> Built:
        """The result of `build()`, kept for as long as `sources` holds the very same objects.

        Threads may share the estimator: at worst two of them build equal results.
        """
        cache = self.__dict__.setdefault("_cache", {})
        entry = cache.get(name)
        if (
            entry is None
            or len(entry[0]) != len(sources)
            or not all(map(operator.is_, entry[0], sources))
        ):
            entry = cache[name] = (tuple(sources), build())
        return entry[1]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not name.startswith("_cache")}

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_estimator(self)


# The mixin comes last so that its metadata routing does not replace the estimator's own.
class Ensemble(Estimator, CallbackSupportMixin):
    """An estimator that takes callbacks, which its fit informs through `progress.Progress`."""


class MemberSequence:
    """Lets an ensemble be measured, indexed and iterated like its `estimators_`."""

    estimators_: Any

    def __len__(self) -> int:
        """Return the number of members."""
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        """Return the member, or the members, at `index`."""
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        """Iterate over the members."""
        return iter(self.estimators_)


def _fitted_names(estimator: Estimator) -> list[str]:
    """The attributes that earlier fits made, and not those that a user's subclass has set."""
    state = vars(estimator)
    if "_fitted_names" in state:
        return state["_fitted_names"]
    if "_schema" not in state:
        return []
    # Fitted without a call of `fit`: a member of an ensemble, or a converted model.
    return [name for name in state if name.endswith("_") or name in estimator._private_state]


def _run_fit(fit: Callable[..., Any], estimator: Estimator, /, *args: Any, **kwargs: Any) -> Any:
    """Fit into a new `__dict__`, leaving the old one as it is."""
    before = vars(estimator)
    fitted = {name: before[name] for name in _fitted_names(estimator) if name in before}
    settings = {
        name: value
        for name, value in before.items()
        if name not in fitted and not name.startswith(("_cache", "_fitted_names"))
    }
    # The cache is made now, because scikit-learn requires that predicting adds no attribute.
    estimator.__dict__ = {**settings, "_cache": {}}
    if getattr(estimator, "warm_start", False):
        for name, value in fitted.items():
            estimator.__dict__[name] = value.copy() if isinstance(value, list) else value
    if has_callbacks(estimator):
        result = fit_with_callbacks(fit, estimator, args, kwargs)
    else:
        result = fit(estimator, *args, **kwargs)
    estimator._fitted_names = [
        name
        for name in vars(estimator)
        if name not in settings and not name.startswith(("_cache", "_fitted_names"))
    ]
    return result


def atomic_fit(fit: Method) -> Method:
    """Decorate a `fit` so that it validates the parameters and happens wholly or not at all.

    Unless `warm_start` is set, the method starts with no fitted attribute. After any exception,
    Ctrl-C included, the estimator is as it was before the call. A warm start may append to fitted
    lists, which are copies, but must replace fitted arrays and members instead of changing them.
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


def root_seed(random_state: Any) -> int:
    """An integer that stands for `random_state`: itself, or one draw from the generator."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def member_seeds(random_state: Any, start: int, stop: int) -> list[int]:
    """The seeds of members `start` to `stop - 1`, each below 2**31.

    A member's seed depends only on its position and on `root_seed(random_state)`, so a warm start
    grows the members that a cold fit would have.
    """
    words = np.random.SeedSequence(root_seed(random_state)).generate_state(stop)
    return (words[start:] >> 1).tolist()


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy of any estimator, with every `random_state` in it derived from `seed`.

    The outermost one is `seed` itself. Nested ones differ from it and from each other.
    """
    member = clone(estimator)
    names = member.get_params(deep=True)
    nested = sorted(name for name in names if name.endswith("__random_state"))
    seeds = dict(zip(nested, member_seeds(seed, 0, len(nested)), strict=True))
    if "random_state" in names:
        seeds["random_state"] = seed
    if seeds:
        member.set_params(**seeds)
    return member
