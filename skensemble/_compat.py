"""The private scikit-learn names that the package relies on, for versions 1.6 to 1.10.

Those imported here have not changed in that time, and fitting needs them. What only conversion or
a view needs goes through `private_name` when it is used, so that its loss breaks nothing else.
"""

# ruff: noqa: F401

from abc import ABCMeta
from importlib import import_module
from typing import Any, TypeVar

import sklearn
import sklearn.ensemble
import sklearn.tree
from sklearn.base import _fit_context as fit_context
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads as openmp_threads
from sklearn.utils._param_validation import (
    HasMethods,
    Hidden,
    Interval,
    RealNotInt,
    StrOptions,
    make_constraint,
    validate_params,
)
from sklearn.utils._set_output import _get_output_config as get_output_config
from sklearn.utils.metadata_routing import _raise_for_params as raise_for_params
from sklearn.utils.metadata_routing import (
    _raise_for_unsupported_routing as raise_for_unsupported_routing,
)
from sklearn.utils.metadata_routing import _routing_enabled as routing_enabled
from sklearn.utils.metadata_routing import _RoutingNotSupportedMixin as RoutingNotSupportedMixin
from sklearn.utils.metaestimators import _BaseComposition as BaseComposition
from sklearn.utils.validation import _check_feature_names_in as check_feature_names_in
from sklearn.utils.validation import _check_method_params as check_method_params
from sklearn.utils.validation import _check_monotonic_cst as check_monotonic_cst
from sklearn.utils.validation import _estimator_has as estimator_has
from sklearn.utils.validation import _num_samples as num_samples

Class = TypeVar("Class", bound=type)

SKLEARN_VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

if SKLEARN_VERSION >= (1, 9):
    from sklearn.callback import CallbackSupportMixin
else:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Callbacks came with scikit-learn 1.9; before it there is nothing to inherit."""


def private_name(module: str, name: str) -> Any:
    """Return something from a private module of scikit-learn, or say that it has gone."""
    try:
        return getattr(import_module(f"sklearn.{module}"), name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"This needs sklearn.{module}.{name}, which scikit-learn {sklearn.__version__} does "
            "not have. Upgrade skensemble. Fitting, predicting and loading are not affected."
        ) from error


def visual_block(*args: Any, **kwargs: Any) -> Any:
    """Describe a group of estimators for scikit-learn's HTML diagram."""
    module = sklearn.utils.estimator_html_repr.__module__.removeprefix("sklearn.")
    return private_name(module, "_VisualBlock")(*args, **kwargs)


def stock_class(name: str) -> Any:
    """Return scikit-learn's estimator class of this name, or None."""
    return getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name, None)


def passes_for_stock(cls: Class) -> Class:
    """Make a class, and its subclasses, pass `isinstance` for its namesake. No code is inherited.

    Histogram boosting passes only for the base class, which is what `partial_dependence` asks for.
    Tools that ask for the class itself go on to read private attributes.
    """
    if isinstance(stock := stock_class(cls.__name__), ABCMeta):
        is_histogram = cls.__name__.startswith("Hist")
        passed_for: Any = stock.__bases__[-1] if is_histogram else stock
        passed_for.register(cls)
    return cls


def accepts(estimator: Any, name: str, value: Any) -> bool:
    """Whether a fit would take this value of a parameter."""
    constraints = map(make_constraint, estimator._parameter_constraints[name])
    return any(constraint.is_satisfied_by(value) for constraint in constraints)


def has_callbacks(estimator: object) -> bool:
    """Whether the user, or a search around the estimator, has called `set_callbacks`."""
    return bool(getattr(estimator, "_skl_callbacks", None))


def callback_metadata(estimator: Any, hook: str, sample_weight: Any) -> dict[str, Any] | None:
    """The weights for a hook of the callbacks, unless routing is on and none requests them."""
    if sample_weight is None:
        return None
    if SKLEARN_VERSION >= (1, 10) and routing_enabled():
        router = estimator._skl_callbacks.get_metadata_routing()
        if not router.consumes(hook, ["sample_weight"]):
            return None
    return {"sample_weight": sample_weight}


def explicit_requests(request: Any) -> set[str]:
    """The metadata whose request for one method a user has set, so that no default replaces it."""
    if SKLEARN_VERSION >= (1, 10):
        return request._explicit_requests
    return {name for name, alias in request.requests.items() if alias is not None}
