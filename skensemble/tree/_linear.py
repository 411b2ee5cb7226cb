"""A regression tree with a ridge regression in each leaf."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from skensemble._common.attributes import Attribute, attributes
from skensemble._common.base import atomic_fit, root_seed
from skensemble._common.compat import Interval
from skensemble._common.params import Param, integer, parameters
from skensemble._common.schema import Schema, read_training
from skensemble._common.targets import read_values, read_weights
from skensemble._engine import LinearLeaves, Sample, Target, encode, grow
from skensemble._engine.bags import count_rows
from skensemble.tree._base import OneTree
from skensemble.tree._interop import public_tree, storage_order
from skensemble.tree._members import describe_fit, make_rules
from skensemble.tree._outline import Outline, binary_outline
from skensemble.tree._parameters import GrowthParameters, TreeParameters
from skensemble.tree._unseen import following_rare_levels

# The time of a search grows with the cube of this.
MAX_LINEAR_FEATURES = 512
_ROWS_A_COEFFICIENT = 3


@parameters(
    alpha=Param(
        [Interval(Real, 1e-12, None, closed="left")],
        """The ridge penalty. Each leaf minimizes its mean squared error plus `alpha` times the sum
        of its squared slopes, on features that were standardized over its own rows.""",
    ),
    significance=Param(
        [Interval(Real, 0, 1, closed="right")],
        """A node is split only if two regressions beat one in an F test at this level, corrected
        for the number of cuts tried. 1 takes any split that lowers the error.""",
    ),
    max_bins=Param(
        [integer(2)],
        """A feature with more values than this in a node is cut only at that many quantiles, since
        each cut costs two regressions.""",
    ),
    linear_features=Param(
        ["array-like", None],
        f"""The positions or names of the numeric columns that the leaves regress on; at most
        {MAX_LINEAR_FEATURES}. None takes them all. Splits may use any column.""",
    ),
    min_samples_leaf=Param(
        [integer(1), Interval(Real, 0, 1, closed="neither"), None],
        """The fewest rows in a leaf, as a count or as a share. None asks for three rows for each
        coefficient, and at least ten.""",
    ),
)
@attributes(
    feature_importances_="""Each feature's share of the error that the splits remove. Slopes do not
    count.""",
    tree_="The nodes as read-only arrays, in scikit-learn's layout. `value` holds their means.",
    coef_=Attribute(
        "ndarray of shape (n_nodes, n_linear_features)",
        "The slopes of each node, numbered as by `apply`, in the units of the data.",
    ),
    intercept_=Attribute("ndarray of shape (n_nodes,)", "The intercept of each node."),
    linear_features_=Attribute(
        "ndarray of shape (n_linear_features,)", "The columns that the slopes belong to."
    ),
)
@dataclass(eq=False, repr=False, kw_only=True)
class LinearTreeRegressor(RegressorMixin, GrowthParameters, OneTree):
    """A regression tree whose leaves are ridge regressions, split for the error of those fits.

    Four things guard against wild fits: the penalty, the least size of a leaf, a test of each
    split, and a limit on predictions. They may leave the range of a leaf's targets by its width,
    and by more the closer the leaf's rows lie to its line. In the regressions a missing value
    counts as its column's median, and categorical columns take no part.

    Examples
    --------
    >>> import numpy as np
    >>> from skensemble.tree import LinearTreeRegressor
    >>> X = np.linspace(-1, 1, 64)[:, None]
    >>> tree = LinearTreeRegressor().fit(X, abs(X[:, 0]))
    >>> int(tree.get_n_leaves()), tree.predict([[-0.5], [1.5]]).round(2).tolist()
    (2, [0.5, 1.5])
    """

    max_depth: int | None = 5
    min_samples_leaf: int | float | None = None  # type: ignore[assignment]
    alpha: float = 1e-4
    significance: float = 0.05
    max_bins: int = 32
    linear_features: Any = None
    ccp_alpha: float = 0.0

    criterion = "squared_error"
    max_features = None
    _private_state = (*OneTree._private_state, "_leaf_models", "_scaling")

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A row of zero `sample_weight` is dropped."""
        schema, matrix = read_training(self, X, self.categorical_features)
        y = read_values(y, matrix.shape[0], multi_output=False)
        weight = read_weights(sample_weight, len(y))
        self.linear_features_ = self._linear_columns(schema)
        self._scaling = _scaling(self._regressors(matrix), weight)
        names = TreeParameters().__dict__.keys() & self.get_params().keys()
        limits = TreeParameters(**{name: getattr(self, name) for name in names})
        if self.min_samples_leaf is None:
            limits.min_samples_leaf = max(
                10, _ROWS_A_COEFFICIENT * (len(self.linear_features_) + 1)
            )
        n_cuts = (self.max_bins - 1) * schema.n_features
        level = 1.0 if self.significance == 1 else float(self.significance / n_cuts)
        leaves = LinearLeaves(self._design(matrix), float(self.alpha), int(self.max_bins), level)
        (tree,) = grow(
            encode(matrix, schema.n_levels),
            Target("linear", y, linear=leaves),
            [Sample(root_seed(self.random_state), weight)],
            make_rules(limits, schema, count_rows(len(y), weight)),
        )
        self._tree = following_rare_levels(tree, schema).replace(value=tree.value[:, :1].copy())
        self._leaf_models = tree.value[:, 1:].copy()  # trusted range, intercept, slopes
        describe_fit(self, schema, None, 1)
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

    def _regressors(self, matrix: Any) -> np.ndarray:
        columns = matrix[:, self.linear_features_]
        return np.asarray(columns.toarray() if sparse.issparse(columns) else columns, np.float64)

    def _design(self, matrix: Any) -> np.ndarray:
        unit, centre, spread = self._scaling
        with np.errstate(over="ignore"):
            standard = (self._regressors(matrix) / unit - centre) / spread
        return np.nan_to_num(standard).clip(-1e100, 1e100)

    def predict(self, X: Any) -> np.ndarray:
        """Return the value of each row's leaf's regression."""
        matrix = self._read(X)
        models = self._leaf_models[self._predictor().leaves(matrix)[:, 0]]
        low, high, intercept = models[:, :3].T
        with np.errstate(over="ignore", invalid="ignore"):
            line = intercept + (models[:, 3:] * self._design(matrix)).sum(axis=1)
            limits = np.nan_to_num([low - (high - low), high + (high - low)])
        return np.fmin(np.fmax(line, limits[0]), limits[1])

    def _lines(self) -> tuple[np.ndarray, np.ndarray]:
        """The intercepts and slopes in the units of the data, in storage order."""
        check_is_fitted(self, "_tree")
        unit, centre, spread = self._scaling
        slopes = self._leaf_models[:, 3:] / spread
        return self._leaf_models[:, 2] - slopes @ centre, slopes / unit

    @property
    def intercept_(self) -> np.ndarray:
        return self._lines()[0][storage_order(self._tree)]

    @property
    def coef_(self) -> np.ndarray:
        return self._lines()[1][storage_order(self._tree)]

    @property
    def tree_(self) -> Any:
        check_is_fitted(self, "_tree")
        return public_tree(self, "its leaves are linear models")

    def _outline(self) -> Outline:
        intercepts, slopes = self._lines()

        def label(leaf: int, names: Sequence[str], decimals: int | None) -> list[str]:
            digits = (6 if decimals is None else decimals) + 1
            terms = zip(slopes[leaf], self.linear_features_, strict=True)
            return [f"y = {intercepts[leaf]:.{digits}g}"] + [
                f"{'-' if slope < 0 else '+'} {abs(slope):.{digits}g} * {names[column]}"
                for slope, column in terms
                if slope
            ]

        return replace(binary_outline(self), leaf_label=label)


def _scaling(columns: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each column's unit, a power of two that keeps squares in range, its median and spread."""
    if weight is not None:
        columns, weight = columns[weight > 0], weight[weight > 0] / weight.max()
    share = ~np.isnan(columns) * (1.0 if weight is None else weight[:, None])
    share /= np.maximum(share.sum(axis=0), np.finfo(float).tiny)
    low, high = np.fmin.reduce(columns), np.fmax.reduce(columns)
    unit = np.ldexp(0.5, np.frexp(np.nan_to_num(np.fmax(-low, high)))[1])
    values = np.nan_to_num(columns / unit)
    # A mean would follow far values, and take the digits and the gaps of the other rows with it.
    order = values.argsort(axis=0)
    middle = (np.take_along_axis(share, order, 0).cumsum(axis=0) >= 0.5 - 1e-9).argmax(axis=0)
    positions = np.arange(values.shape[1])
    centre = values[order[middle, positions], positions]
    spread = np.sqrt(((values - centre) ** 2 * share).sum(axis=0))
    return np.array([unit, centre, np.where((low < high) & (spread > 0), spread, np.inf)])
