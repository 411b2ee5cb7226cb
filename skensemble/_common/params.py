"""Each parameter's constraint and description, written once.

`parameters` reads a class's signature and fills in `_parameter_constraints` and the "Parameters"
section of its docstring::

    @parameters(
        subsample=Param([fraction("right")], "Share of the rows that each round sees."),
        n_estimators="Number of rounds.",  # A string changes the description only.
    )
    @dataclass(eq=False, repr=False)
    class Booster(Ensemble):
        '''Summary, then Examples and so on, but no Parameters section.'''

        n_estimators: int = 100
        _: KW_ONLY
        subsample: float = 1.0

Subclasses inherit the overrides, so a family can state them on its base class. Each public class
needs the decorator, if only as `@parameters()`.
"""

import inspect
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

from skensemble._common.compat import HasMethods, Interval, RealNotInt, StrOptions
from skensemble._common.docs import parameter_entry, with_section

Class = TypeVar("Class", bound=type)


class Param(NamedTuple):
    """The values that a parameter takes, as scikit-learn constraints, and what it means."""

    constraints: list[Any]
    description: str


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

TABLE = {
    "splitter": Param(
        [one_of("best", "random")],
        """Whether each candidate feature offers its best threshold, or one drawn at random.""",
    ),
    "max_depth": Param(
        [integer(1), None],
        "The most splits between the root and a leaf. None sets no limit.",
    ),
    "min_samples_split": Param(
        [integer(2), share()],
        """Nodes with fewer rows than this become leaves. A float is a share of the training rows,
        rounded up.""",
    ),
    "min_samples_leaf": Param(
        [integer(1), share("neither")],
        """A split must leave this many rows on each side. A float is a share of the training rows,
        rounded up.""",
    ),
    "min_weight_fraction_leaf": Param(
        [Interval(Real, 0.0, 0.5, closed="both")],
        "A split must leave this share of the total sample weight on each side.",
    ),
    "max_features": Param(
        [integer(1), share(), one_of("sqrt", "log2"), None],
        """How many features are drawn as candidates at each node: a count, a share, a function of
        the number of features, or None for all. More are drawn if those are constant in the
        node.""",
    ),
    "max_leaf_nodes": Param(
        [integer(2), None],
        """Grow the tree best split first, and stop at this many leaves. None sets no limit.""",
    ),
    "min_impurity_decrease": Param(
        [NON_NEGATIVE],
        """A split must lower the impurity by this much, after scaling by the node's share of the
        total weight.""",
    ),
    "ccp_alpha": Param(
        [NON_NEGATIVE],
        """The price of a leaf in cost-complexity pruning: branches that lower the impurity by less
        than this for each leaf they add are cut. Zero prunes nothing.""",
    ),
    "monotonic_cst": Param(
        ["array-like", None],
        """For each feature, 1 if the prediction may only rise with it, -1 if it may only fall, and
        0 if it is free. For two classes the prediction is the second class's probability. More
        classes, and several outputs, cannot be constrained.""",
    ),
    "categorical_features": Param(
        ["array-like", one_of("from_dtype"), None],
        """The columns that are split by subsets of their levels, as positions, names or a boolean
        mask. "from_dtype" takes the categorical and text columns of a data frame, and None takes
        no column.""",
    ),
    "class_weight": Param(
        [dict, list, one_of("balanced"), None],
        """A factor on the sample weights of each class, as `{label: weight}`, or a list with one
        such dict for each output. "balanced" gives every class the same total.""",
    ),
    "estimator": Param(
        [HasMethods(["fit", "predict"]), None],
        "The model that each member is a clone of. None means a decision tree.",
    ),
    "n_estimators": Param([integer(1)], "The number of members."),
    "bootstrap": Param(["boolean"], "Whether each member's rows are drawn with replacement."),
    "bootstrap_features": Param(
        ["boolean"], "Whether each member's features are drawn with replacement."
    ),
    "max_samples": Param(
        [integer(1), Interval(RealNotInt, 0.0, None, closed="neither"), None],
        """How many rows are drawn for each member. A float is a share of the sum of the sample
        weights, or of the number of rows with positive weight if that is larger. None draws as
        many as there are rows.""",
    ),
    "oob_score": Param(
        ["boolean", callable],
        """Whether to score each training row with the members that did not draw it. A function
        `metric(y_true, y_pred)` replaces accuracy or R².""",
    ),
    "voting": Param(
        [one_of("soft", "hard")],
        """How members are combined: "soft" averages their probabilities, and "hard" gives each
        one vote.""",
    ),
    "max_bins": Param(
        [integer(2), None],
        """Group each numeric feature's values into at most this many bins and split between bins
        only, which is faster. None tries every threshold.""",
    ),
    "learning_rate": Param(
        [POSITIVE],
        "The factor on each round's contribution. Smaller values need more rounds.",
    ),
    "warm_start": Param(
        ["boolean"],
        "Whether another call of `fit` keeps the fitted members and adds to them.",
    ),
    "n_jobs": Param(
        [Integral, None],
        """The number of joblib workers; -1 means one for each core. None means one, or what
        `joblib.parallel_config` says. Results do not depend on it.""",
    ),
    "random_state": Param(
        ["random_state"],
        "The source of all random draws. An integer gives the same model at every fit.",
    ),
    "verbose": Param(
        ["verbose"],
        """Above zero, `fit` shows its progress and the time left: as a bar if tqdm is installed,
        and as plain lines otherwise.""",
    ),
}


def parameters(**overrides: Param | str) -> Callable[[Class], Class]:
    """Make a class decorator that sets the constraints and documents the parameters."""

    def decorate(cls: Any) -> Any:
        table = dict(TABLE)
        cls._parameter_overrides = overrides
        for base in reversed(cls.__mro__):
            for name, entry in vars(base).get("_parameter_overrides", {}).items():
                is_text = isinstance(entry, str)
                table[name] = table[name]._replace(description=entry) if is_text else entry

        declared = [
            parameter
            for parameter in list(inspect.signature(cls.__init__).parameters.values())[1:]
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        if unknown := [each.name for each in declared if each.name not in table]:
            raise TypeError(f"{cls.__name__} needs a Param for each of {unknown}.")
        cls._parameter_constraints = {each.name: table[each.name].constraints for each in declared}
        entries = [
            parameter_entry(name, table[name].constraints, default, table[name].description)
            for name, default in ((each.name, each.default) for each in declared)
        ]
        cls.__doc__ = with_section(cls.__doc__, "Parameters", "\n\n".join(entries))
        return cls

    return decorate
