"""The private scikit-learn names that the package relies on, for versions 1.6 to 1.10.

Other modules import them from here, so that a new release of scikit-learn can break one file only::

    from skensemble._common.compat import Interval, StrOptions, routing_enabled
"""

from typing import Any

import sklearn
from sklearn.base import _fit_context as fit_context
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads as openmp_threads
from sklearn.utils._param_validation import (
    HasMethods,
    Hidden,
    Interval,
    Options,
    RealNotInt,
    StrOptions,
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

SKLEARN_VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

try:
    from sklearn.utils._repr_html.estimator import _VisualBlock as VisualBlock
except ImportError:  # It moved during the 1.7 series.
    from sklearn.utils._estimator_html_repr import _VisualBlock as VisualBlock

if SKLEARN_VERSION >= (1, 9):
    from sklearn.callback import CallbackSupportMixin
else:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Callbacks came with scikit-learn 1.9; before it there is nothing to inherit."""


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


__all__ = [
    "SKLEARN_VERSION",
    "BaseComposition",
    "CallbackSupportMixin",
    "HasMethods",
    "Hidden",
    "Interval",
    "Options",
    "RealNotInt",
    "RoutingNotSupportedMixin",
    "StrOptions",
    "VisualBlock",
    "callback_metadata",
    "check_feature_names_in",
    "check_method_params",
    "check_monotonic_cst",
    "estimator_has",
    "explicit_requests",
    "fit_context",
    "get_output_config",
    "has_callbacks",
    "num_samples",
    "openmp_threads",
    "raise_for_params",
    "raise_for_unsupported_routing",
    "routing_enabled",
    "validate_params",
]
