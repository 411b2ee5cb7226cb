"""Each fitted attribute's description, written once.

`attributes` fills in the "Attributes" section of a class's docstring::

    @parameters()
    @attributes(
        "classes_",  # As in the table.
        estimators_=Attribute("list of trees", "The trees."),
        oob_score_="The last of `oob_scores_`.",  # A string changes the description only.
    )
    class Booster(Ensemble):
        '''Summary, then Examples and so on, but no Attributes section.'''

Subclasses inherit the entries, so a family can state them on its base class. Each public class
needs the decorator, below `parameters` so that the sections come in numpydoc's order.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from skensemble._common.docs import entry, with_section

Class = TypeVar("Class", bound=type)


class Attribute(NamedTuple):
    """The type of a fitted attribute, in numpydoc's words, and what it means."""

    kind: str
    description: str


TABLE = {
    "n_features_in_": Attribute("int", "The number of columns of X."),
    "feature_names_in_": Attribute(
        "ndarray of shape (n_features_in_,)",
        "The names of the columns, if X had names that are all strings.",
    ),
    "is_categorical_": Attribute(
        "ndarray of shape (n_features_in_,) or None", "Which columns are categorical, if any is."
    ),
    "categories_": Attribute(
        "list of length n_features_in_, or None",
        """If any column is categorical, an array of the learnt levels for each such column, in
        the order of their codes, and None for each other column.""",
    ),
    "feature_importances_": Attribute(
        "ndarray of shape (n_features_in_,)",
        "Each feature's share of the impurity that the splits remove.",
    ),
    "max_features_": Attribute("int", "The count that `max_features` came to."),
    "n_outputs_": Attribute("int", "The number of columns of y."),
    "classes_": Attribute("ndarray of shape (n_classes,)", "The labels, sorted."),
    "n_classes_": Attribute("int", "The number of classes."),
    "tree_": Attribute("Tree", "The nodes as read-only arrays, in scikit-learn's layout."),
    "estimator_": Attribute("estimator", "The model that the members are clones of."),
    "estimators_": Attribute("list of estimators", "The fitted members."),
    "estimators_samples_": Attribute("list of ndarray", "The rows that each member drew."),
    "estimators_features_": Attribute("list of ndarray", "The columns that each member drew."),
    "n_trees_per_iteration_": Attribute(
        "int", "The number of classes if there are three or more, and otherwise one."
    ),
    "oob_score_": Attribute(
        "float",
        """With `oob_score`, the score of the out-of-bag predictions: accuracy for classes and R²
        for values. It is NaN if weights keep enough rows in every bag to bias it.""",
    ),
    "oob_decision_function_": Attribute(
        "ndarray of shape (n_samples, n_classes)",
        "With `oob_score`, the out-of-bag probabilities; NaN for rows that are in every bag.",
    ),
    "oob_prediction_": Attribute(
        "ndarray of shape (n_samples,) or (n_samples, n_outputs)",
        "With `oob_score`, the out-of-bag predictions; NaN for rows that are in every bag.",
    ),
}

# What `Schema.publish` provides.
COLUMNS = ("n_features_in_", "feature_names_in_", "is_categorical_", "categories_")
CLASSES_PER_OUTPUT = "ndarray of shape (n_classes,), or a list with one for each output"
CATEGORICAL_FOR_TREES = """Which columns are categorical, if any is. It exists only if the ensemble
reads X itself, as it does for skensemble's decision trees."""


def attributes(*names: str, **overrides: Attribute | str) -> Callable[[Class], Class]:
    """Make a class decorator that documents these attributes, and those of the base classes."""

    def decorate(cls: Any) -> Any:
        cls._attribute_entries = {name: TABLE[name] for name in names} | overrides
        listed: dict[str, Attribute] = {}
        for base in reversed(cls.__mro__):
            for name, stated in vars(base).get("_attribute_entries", {}).items():
                is_text = isinstance(stated, str)
                listed[name] = Attribute((TABLE | listed)[name].kind, stated) if is_text else stated
        entries = [entry(name, *attribute) for name, attribute in listed.items()]
        cls.__doc__ = with_section(cls.__doc__, "Attributes", "\n\n".join(entries))
        return cls

    return decorate
