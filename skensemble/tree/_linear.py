"""A regression tree with a ridge regression in each leaf."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from skensemble._compat import Interval
from skensemble._engine import LinearLeaves, Matrix, Sample, Target, TreeEnsemble, encode, grow
from skensemble._engine.core.task import dense
from skensemble._estimator.base import atomic_fit
from skensemble._estimator.parameters import (
    fraction,
    integer,
    parameters,
)
from skensemble._estimator.seeds import root_seed
from skensemble._estimator.unseen import following_rare_levels
from skensemble._input.schema import Schema
from skensemble._input.targets import read_values, read_weights
from skensemble.tree._base import BaseTree, describe_tree
from skensemble.tree._interop import storage_order
from skensemble.tree._outline import Outline, binary_outline
from skensemble.tree._rules import make_rules
from skensemble.tree._view import tree_view

# The time of a search grows with the cube of this.
MAX_LINEAR_FEATURES = 512
_ROWS_A_COEFFICIENT = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearTree(TreeEnsemble):
    """A tree whose leaves predict by a regression on some standardized columns."""

    regressors: np.ndarray  # Those columns.
    scaling: np.ndarray  # (3, regressors), as `_scaling` gives it.
    lines: np.ndarray  # For each node: the two ends of its trusted range, intercept and slopes.

    def predict(self, matrix: Matrix) -> np.ndarray:
        lines = self.lines[self.leaves(matrix)[:, 0]]
        low, high, intercept = lines[:, :3].T
        design = _standardized(_dense_columns(matrix, self.regressors), self.scaling)
        with np.errstate(over="ignore", invalid="ignore"):
            line = intercept + (lines[:, 3:] * design).sum(axis=1)
            limits = np.nan_to_num([low - (high - low), high + (high - low)])
        return np.fmin(np.fmax(line, limits[0]), limits[1])[:, None]

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the intercepts and slopes in the units of the data, in storage order."""
        unit, centre, spread = self.scaling
        slopes = self.lines[:, 3:] / spread
        return self.lines[:, 2] - slopes @ centre, slopes / unit


@parameters(
    alpha=[Interval(Real, 1e-12, None, closed="left")],
    significance=[fraction("right")],
    max_bins=[integer(2)],
    linear_features=["array-like", None],
    min_samples_leaf=[integer(1), fraction("neither"), None],
)
class LinearTreeRegressor(RegressorMixin, BaseTree):
    """A regression tree whose leaves are ridge regressions, split for the error of those fits.

    Four things guard against wild fits: the penalty, the least size of a leaf, a test of each
    split, and a limit on predictions. They may leave the range of a leaf's targets by its width,
    and by more the closer the leaf's rows lie to its line. In the regressions a missing value
    counts as its column's median, and categorical columns take no part.

    Parameters
    ----------
    max_depth : int >= 1 or None, default=5
        The most splits between the root and a leaf. None sets no limit.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0) or None, default=None
        The fewest rows in a leaf, as a count or as a share. None asks for three rows
        for each coefficient, and at least ten.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    alpha : float >= 1e-12, default=0.0001
        The ridge penalty. Each leaf minimizes its mean squared error plus `alpha` times
        the sum of its squared slopes, on features that were standardized over its own
        rows.

    significance : float in (0.0, 1.0], default=0.05
        A node is split only if two regressions beat one in an F test at this level,
        corrected for the number of cuts tried. 1 takes any split that lowers the error.

    max_bins : int >= 2, default=32
        A feature with more values than this in a node is cut only at that many
        quantiles, since each cut costs two regressions.

    linear_features : array-like or None, default=None
        The positions or names of the numeric columns that the leaves regress on; at
        most 512. None takes them all. Splits may use any column.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    Attributes
    ----------
    model_ : object
        The fitted model as one value, which this package's tools read. Its fields may
        change between releases.

    schema_ : object
        What each column was at fit, by which later input is read. Its fields may change
        between releases.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    n_outputs_ : int
        The number of columns of y.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the error that the splits remove. Slopes do not count.

    max_features_ : int
        The count that `max_features` came to.

    tree_ : Tree
        The nodes as read-only arrays, in scikit-learn's layout. `value` holds their
        means.

    coef_ : ndarray of shape (n_nodes, n_linear_features)
        The slopes of each node, numbered as by `apply`, in the units of the data.

    intercept_ : ndarray of shape (n_nodes,)
        The intercept of each node.

    linear_features_ : ndarray of shape (n_linear_features,)
        The columns that the slopes belong to.

    See Also
    --------
    DecisionTreeRegressor : A tree with a constant in each leaf.

    References
    ----------
    .. [1] J. R. Quinlan, "Learning with Continuous Classes", Australian Joint Conference on
       Artificial Intelligence, 343-348, 1992.

    Examples
    --------
    >>> import numpy as np
    >>> from skensemble.tree import LinearTreeRegressor
    >>> X = np.linspace(-1, 1, 64)[:, None]
    >>> tree = LinearTreeRegressor().fit(X, abs(X[:, 0]))
    >>> int(tree.get_n_leaves()), tree.predict([[-0.5], [1.5]]).round(2).tolist()
    (2, [0.5, 1.5])
    """

    criterion = "squared_error"

    max_depth: int | None = 5
    min_samples_split: int | float = 2
    min_samples_leaf: int | float | None = None
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    alpha: float = 1e-4
    significance: float = 0.05
    max_bins: int = 32
    linear_features: Any = None
    categorical_features: Any = "from_dtype"
    random_state: Any = None

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and fit a regression in each leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.
        y : array-like of shape (n_samples,)
            The values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A weight of zero drops the row.

        Returns
        -------
        self : object
            The fitted tree.
        """
        matrix = self._read_training(X, self.categorical_features)
        y = read_values(y, matrix.shape[0], multi_output=False)
        schema, weight = self.schema_, read_weights(sample_weight, len(y))
        self.linear_features_ = regressors = self._linear_columns(schema)
        scaling = _scaling(design := _dense_columns(matrix, regressors), weight)
        n_cuts = (self.max_bins - 1) * schema.n_features
        level = 1.0 if self.significance == 1 else float(self.significance / n_cuts)
        design = _standardized(design, scaling)
        leaves = LinearLeaves(design, float(self.alpha), int(self.max_bins), level)
        target = Target("linear", y, linear=leaves)
        least = self.min_samples_leaf or max(10, _ROWS_A_COEFFICIENT * (len(regressors) + 1))
        rules = make_rules(self, schema, target, weight, min_samples_leaf=least)
        sample = Sample(root_seed(self.random_state), weight)
        (tree,) = grow(encode(matrix, schema.n_levels), target, [sample], rules)
        self.model_ = LinearTree(
            (following_rare_levels(tree, schema).replace(value=tree.value[:, :1].copy()),),
            n_features=schema.n_features,
            regressors=regressors,
            scaling=scaling,
            lines=tree.value[:, 1:].copy(),
        )
        describe_tree(self, schema, None, 1)
        return self

    def _linear_columns(self, schema: Schema) -> np.ndarray:
        numeric = np.flatnonzero(schema.n_levels == 0).tolist()
        columns = numeric
        if self.linear_features is not None:
            place = {column: column for column in numeric}
            if schema.names is not None:
                place |= {schema.names[column]: column for column in numeric}
            wanted = list(self.linear_features)
            if unknown := [c for c in wanted if c not in place or isinstance(c, bool | np.bool_)]:
                raise ValueError(
                    f"linear_features lists {unknown[0]!r}, which is no numeric column."
                )
            columns = sorted({place[column] for column in wanted})
        if len(columns) > MAX_LINEAR_FEATURES:
            raise ValueError(
                f"The leaves can regress on at most {MAX_LINEAR_FEATURES} columns, not "
                f"{len(columns)}. Choose some with linear_features."
            )
        return np.array(columns, np.intp)

    def predict(self, X: Any) -> np.ndarray:
        """Return the value of each row's leaf's regression.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted values.
        """
        return self._predict(X)[:, 0]

    @property
    def intercept_(self) -> np.ndarray:
        """The intercept of each node."""
        return self.model_.coefficients()[0][storage_order(self.model_.trees[0])]

    @property
    def coef_(self) -> np.ndarray:
        """The slopes of each node, in the units of the data."""
        return self.model_.coefficients()[1][storage_order(self.model_.trees[0])]

    @property
    def tree_(self) -> Any:
        """The nodes as read-only arrays, in scikit-learn's layout."""
        return tree_view(self.model_, self.schema_, "its leaves are linear models")

    def _outline(self) -> Outline:
        intercepts, slopes = self.model_.coefficients()
        # Terms may be far larger than their sum, as with a slope on years. Each then needs more
        # digits, for the sum to keep its decimals, or those of its range if that is below one.
        unit, centre, spread = self.model_.scaling
        largest = np.abs(intercepts) + np.abs(slopes) @ np.nan_to_num(
            unit * (np.abs(centre) + 10 * spread), posinf=0
        )
        width = np.diff(self.model_.lines[:, :2])[:, 0]
        ratio = largest / np.where((width > 0) & (width < 1), width, 1)
        spare_digits = np.ceil(np.log10(np.clip(ratio, 1, 1e17))).astype(int)

        def label(leaf: int, names: Sequence[str], decimals: int | None) -> list[str]:
            digits = 17 if decimals is None else min(decimals + 1 + spare_digits[leaf], 17)
            terms = zip(slopes[leaf], self.linear_features_, strict=True)
            return [f"y = {intercepts[leaf]:.{digits}g}"] + [
                f"{'-' if slope < 0 else '+'} {abs(slope):.{digits}g} * {names[column]}"
                for slope, column in terms
                if slope
            ]

        return replace(binary_outline(self), leaf_label=label)


def _dense_columns(matrix: Matrix, columns: np.ndarray) -> np.ndarray:
    return np.asarray(dense(matrix[:, columns]), np.float64)


def _standardized(columns: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    unit, centre, spread = scaling
    with np.errstate(over="ignore"):
        standard = (columns / unit - centre) / spread
    return np.nan_to_num(standard).clip(-1e100, 1e100)


def _scaling(columns: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each column's unit, a power of two that keeps squares in range, its median and spread."""
    if weight is not None:
        columns, weight = columns[weight > 0], weight[weight > 0] / weight.max()
    share = ~np.isnan(columns) * (1.0 if weight is None else weight[:, None])
    share /= np.maximum(share.sum(axis=0), np.finfo(float).tiny)
    low, high = np.fmin.reduce(columns), np.fmax.reduce(columns)
    unit = np.ldexp(0.5, np.frexp(np.nan_to_num(np.fmax(-low, high)))[1])
    values = np.nan_to_num(columns / unit)
    # Outliers would drag a mean along, which costs the other rows digits and misfills their gaps.
    order = values.argsort(axis=0)
    middle = (np.take_along_axis(share, order, 0).cumsum(axis=0) >= 0.5 - 1e-9).argmax(axis=0)
    positions = np.arange(values.shape[1])
    centre = values[order[middle, positions], positions]
    spread = np.sqrt(((values - centre) ** 2 * share).sum(axis=0))
    return np.array([unit, centre, np.where((low < high) & (spread > 0), spread, np.inf)])
