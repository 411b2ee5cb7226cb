"""How an estimator declares its parameters, and which values each of them takes.

::

    @parameters(subsample=[fraction("right")])  # Only what differs from `CONSTRAINTS`.
    class Booster(BaseEnsemble):
        n_estimators: int = positional(100)
        subsample: float = 1.0

Subclasses inherit both the parameters and their constraints.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

from skensemble._compat import HasMethods, Hidden, Interval, RealNotInt, StrOptions

Class = TypeVar("Class", bound=type)


def integer(minimum: int, maximum: int | None = None) -> Interval:
    """Integers from `minimum` to `maximum`, both included."""
    return Interval(Integral, minimum, maximum, closed="left" if maximum is None else "both")


def fraction(closed: str) -> Interval:
    """Numbers from 0 to 1. `closed` names the ends that are allowed."""
    return Interval(Real, 0.0, 1.0, closed=closed)


def share(closed: str = "right") -> Interval:
    """Floats from 0 to 1, for parameters where an integer means a count instead."""
    return Interval(RealNotInt, 0.0, 1.0, closed=closed)


def one_of(*options: str) -> StrOptions:
    """One of the given strings."""
    return StrOptions(set(options))


POSITIVE = Interval(Real, 0.0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0.0, None, closed="left")
CLASSIFICATION_CRITERIA = [one_of("gini", "entropy", "log_loss", "misclassification", "gain_ratio")]

CONSTRAINTS: dict[str, list[Any]] = {
    "criterion": [
        one_of("squared_error", "absolute_error", "poisson"),
        Hidden(one_of("friedman_mse")),
    ],
    "splitter": [one_of("best", "random")],
    "max_depth": [integer(1), None],
    "min_samples_split": [integer(2), share()],
    "min_samples_leaf": [integer(1), share("neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": [integer(1), share(), one_of("sqrt", "log2"), None],
    "max_leaf_nodes": [integer(2), None],
    "min_impurity_decrease": [NON_NEGATIVE],
    "ccp_alpha": [NON_NEGATIVE],
    "monotonic_cst": ["array-like", None],
    "categorical_features": ["array-like", one_of("from_dtype"), None],
    "class_weight": [dict, list, one_of("balanced"), None],
    "estimator": [HasMethods(["fit", "predict"]), None],
    "estimators": [list],
    "n_estimators": [integer(1)],
    "bootstrap": ["boolean"],
    "bootstrap_features": ["boolean"],
    "max_samples": [integer(1), Interval(RealNotInt, 0.0, None, closed="neither"), None],
    "oob_score": ["boolean", str, callable],
    "voting": [one_of("soft", "hard")],
    "max_bins": [integer(2), None],
    "learning_rate": [POSITIVE],
    "subsample": [fraction("right")],
    "keep_best": ["boolean"],
    "warm_start": ["boolean"],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


def positional(default: Any = MISSING, *, kw_only: bool = False) -> Any:
    """Declare a parameter that may be passed by position."""
    return field(default=default, kw_only=kw_only)


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(positional,))
def parameters(**constraints: list[Any]) -> Callable[[Class], Class]:
    """Make a class decorator that turns annotated attributes into checked parameters."""

    def decorate(cls: Any) -> Any:
        cls = dataclass(eq=False, repr=False, kw_only=True)(cls)
        cls._own_constraints, known = constraints, dict(CONSTRAINTS)
        for base in reversed(cls.__mro__):
            known |= vars(base).get("_own_constraints", {})
        cls._parameter_constraints = {each.name: known[each.name] for each in fields(cls)}
        return cls

    return decorate
