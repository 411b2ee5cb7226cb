"""The groups of parameters that single trees share with forests."""

import warnings
from dataclasses import dataclass
from typing import Any

from skensemble._common.compat import Hidden
from skensemble._common.params import Param, one_of

CLASSIFICATION_CRITERION = Param(
    [one_of("gini", "entropy", "log_loss", "misclassification", "gain_ratio")],
    """The impurity that splits reduce. "log_loss" is another name for "entropy", and
    "misclassification" is the share of a node outside its largest class. "gain_ratio" divides the
    gain in entropy by the entropy of the split itself.""",
)
REGRESSION_CRITERION = Param(
    [one_of("squared_error", "absolute_error", "poisson"), Hidden(one_of("friedman_mse"))],
    """The loss that splits reduce. Leaves predict the median under "absolute_error" and the mean
    otherwise. "poisson" needs targets that are not negative.""",
)


@dataclass(eq=False, repr=False, kw_only=True)
class GrowthParameters:
    """What limits any tree, with or without a target."""

    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    categorical_features: Any = "from_dtype"
    random_state: Any = None


@dataclass(eq=False, repr=False, kw_only=True)
class TreeParameters(GrowthParameters):
    """The parameters of a tree that learns a target."""

    criterion: str = "squared_error"
    max_features: int | float | str | None = None
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None


def replace_deprecated_criterion(regressor: TreeParameters) -> None:
    """Treat "friedman_mse" in a constructor as scikit-learn 1.10 does."""
    if isinstance(regressor.criterion, str) and regressor.criterion == "friedman_mse":
        regressor.criterion = "squared_error"
        warnings.warn(
            'criterion="friedman_mse" is deprecated. Use "squared_error", which gives the same '
            "splits.",
            FutureWarning,
            stacklevel=4,
        )
