"""What a caller asks of the engine: the target, each tree's sample, and the rules of growth."""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, TypeAlias

import scipy

from skensemble._engine.core.segments import Array
from skensemble._engine.core.tree import Tree

# A 2-D float array, or a canonical float CSR or CSC matrix. NaN is missing; a categorical column
# holds level codes.
Matrix: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class LinearLeaves:
    """The regression that the "linear" criterion fits in each node."""

    design: Array  # (rows, regressors), standardized and complete
    alpha: float
    max_bins: int
    cut_level: float  # the level of the F test that each cut must pass; 1 lets all pass


@dataclass(frozen=True, eq=False)
class Target:
    """What to predict. `y` is (rows, outputs): class indices, with `n_classes`, or float64."""

    criterion: str
    y: Array
    n_classes: tuple[int, ...] | None = None
    linear: LinearLeaves | None = None
    stride: int = 0  # if each tree has rows of `y` of its own, how many


@dataclass(frozen=True, eq=False)
class Sample:
    """One tree's view of the data.

    A zero `weight` drops the row. `features` lists the columns that the tree sees, repeats
    allowed; the tree and the rules then number its features by their place in that list.
    """

    seed: int
    weight: Array | None = None
    features: Array | None = None


@dataclass(frozen=True, eq=False)
class Rules:
    """Limits on growth, in whole numbers where scikit-learn also takes fractions."""

    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic: Array | None = None  # (features,): +1 where the prediction may only rise
    multiway: str | None = None  # the criterion, if each level of a category gets a child
    is_supervised: bool = True  # if not, the target says nothing about a category's levels
    # Histogram boosting only:
    l1: float = 0.0
    l2: float = 0.0
    min_gain: float = 0.0
    min_child_weight: float = 0.0  # the least weighted sum of hessians in a leaf
    max_step: float = inf  # the most that a leaf may predict, either way
    min_hessian: float = 0.0  # the least in a leaf, in units of a typical row's weight
    interactions: Array | None = None  # (groups, features): which features may share a branch


class Fit(NamedTuple):
    """A tree of a boosting round, and the storage index of the leaf that each row ends in."""

    tree: Tree
    leaves: Array


def dense(matrix: Matrix) -> Array:
    """Return a small part of the input as an array."""
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
