"""Isolation forests (Liu, Ting and Zhou, 2008): random splits set outliers apart early."""

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from skensemble._common.attributes import COLUMNS, Attribute, attributes
from skensemble._common.base import atomic_fit
from skensemble._common.compat import Interval
from skensemble._common.params import Param, integer, one_of, parameters, share
from skensemble._common.targets import read_weights
from skensemble._common.unseen import pools_identifiers
from skensemble._engine import Tree
from skensemble._engine.bags import Bags, count_rows
from skensemble.ensemble._bagged import BaggedEnsemble, have_all_columns, wrap_trees
from skensemble.ensemble._growing import grow_isolation_trees
from skensemble.tree._classes import ExtraTreeRegressor
from skensemble.tree._interop import passes_for_stock
from skensemble.tree._members import make_rules

_DEFAULT_BAG_SIZE = 256


def expected_depth(n_rows: Any) -> np.ndarray:
    """The mean number of splits that isolates one of `n_rows` rows: equation 1 of the paper."""
    n = np.maximum(n_rows, 3.0)
    approximate = 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return np.where(n_rows > 2, approximate, np.maximum(n_rows - 1, 0))


@passes_for_stock
@parameters(
    n_estimators="The number of trees.",
    max_samples=Param(
        [one_of("auto"), integer(1), share()],
        """How many rows are drawn for each tree: a count, or a share of the rows. "auto" is 256.
        No more are drawn than there are rows.""",
    ),
    contamination=Param(
        [one_of("auto"), Interval(Real, 0, 0.5, closed="right")],
        """The share of the training rows that `predict` calls outliers. "auto" sets the
        threshold at an anomaly score of one half, as the paper does.""",
    ),
    max_features=Param(
        [integer(1), share()], "How many columns are drawn for each tree: a count or a share."
    ),
)
@attributes(
    *COLUMNS,
    estimator_=Attribute("ExtraTreeRegressor", "An unfitted tree with the members' parameters."),
    estimators_=Attribute("list of ExtraTreeRegressor", "The trees."),
    estimators_samples_="The rows that each tree drew.",
    estimators_features_="The columns that each tree drew.",
    max_samples_=Attribute("int", "The count that `max_samples` came to."),
    offset_=Attribute("float", "The value of `score_samples` below which a row is an outlier."),
)
@dataclass(eq=False, repr=False, kw_only=True)
class IsolationForest(OutlierMixin, BaggedEnsemble):
    """Finds outliers by how few random splits it takes to set them apart from the other rows.

    Examples
    --------
    >>> from skensemble.ensemble import IsolationForest
    >>> X = [[0.0], [0.1], [0.2], [0.3], [0.4], [50.0]]
    >>> IsolationForest(random_state=0).fit(X).predict([[0.2], [60.0]]).tolist()
    [1, -1]
    """

    n_estimators: int = 100
    max_samples: int | float | str = "auto"
    contamination: float | str = "auto"
    max_features: int | float = 1.0
    bootstrap: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    categorical_features: Any = "from_dtype"

    _pools = staticmethod(pools_identifiers)

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing or infinite.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's chance of being drawn. A weight of zero drops the row.

        Returns
        -------
        self : object
            The fitted forest.
        """
        seeds = self._new_seeds()
        matrix = _without_infinity(self._read_training(X, self.categorical_features, True))
        weight = read_weights(sample_weight, matrix.shape[0])
        if seeds:
            self._grow(matrix, weight, seeds)
        else:
            self.offset_ = self._offset(matrix, weight)
        return self

    def _offset(self, matrix: Any, weight: np.ndarray | None) -> float:
        if isinstance(self.contamination, str):
            return -0.5
        scores = self._scores(matrix)
        counted = scores if weight is None else scores[weight > 0]
        return float(np.percentile(counted, 100 * self.contamination))

    def _grow(self, matrix: Any, weight: np.ndarray | None, seeds: list[int]) -> None:
        n_rows, schema = matrix.shape[0], self._schema
        self.max_samples_ = size = self._bag_size(count_rows(n_rows, weight))
        weight = None if weight is None else weight.copy()
        bags = Bags(np.array(seeds, np.int64), n_rows, size, self.bootstrap, weight)
        # Deeper nodes only tell ordinary rows apart.
        max_depth = math.ceil(math.log2(max(size, 2)))
        self.estimator_ = template = ExtraTreeRegressor(max_features=1, max_depth=max_depth)
        features = self._draw_features(seeds, self.max_features, False)
        subsets = None if have_all_columns(features, schema.n_features) else features
        rules = make_rules(template, schema, size)
        trees = grow_isolation_trees(matrix, schema.n_levels, rules, bags, subsets, self.n_jobs)
        members = wrap_trees(template, trees, bags, replace(schema, names=None), subsets)
        self._add_members(
            members, bags, features, lambda model: {"offset_": model._offset(matrix, weight)}
        )

    def _bag_size(self, n_rows: int) -> int:
        if isinstance(self.max_samples, str):
            return min(_DEFAULT_BAG_SIZE, n_rows)
        if not isinstance(self.max_samples, Integral):
            return max(1, int(self.max_samples * n_rows))
        if self.max_samples > n_rows:
            warnings.warn(
                f"max_samples={self.max_samples} exceeds the {n_rows} rows of X, so max_samples "
                "will be set to n_samples for estimation.",
                stacklevel=2,
            )
        return min(int(self.max_samples), n_rows)

    def _read(self, X: Any) -> Any:
        self._check_fitted()
        return self._schema.read(self, X, allow_inf=True)

    def _averages_own_values(self) -> bool:
        return False

    def _node_values(self, tree: Tree) -> np.ndarray:
        """The depth at which a node's rows would be isolated, relative to the expected depth."""
        # Dividing tree by tree lets a warm start change the size of the bags.
        expected = expected_depth(tree.weight[0])
        if expected == 0:
            return np.ones((tree.n_nodes, 1))
        return ((tree.depths() + expected_depth(tree.n_samples.astype(float))) / expected)[:, None]

    def _unseen_cells(self, matrix: Any) -> tuple[list[int], np.ndarray, np.ndarray]:
        """The columns in which a new value is an outlier, its cells, and each row's path factor.

        No tree has a split for a value that it never saw, though one split would set it apart. So
        each such value shortens a row's paths by the factor that makes an average path one split.
        """
        schema = self._schema
        columns = schema.unpooled_columns
        codes = matrix[:, columns]
        codes = codes if isinstance(codes, np.ndarray) else codes.toarray()
        is_unseen = codes == [schema.unseen_code(column) for column in columns]
        average_path = max(float(expected_depth(self.max_samples_)), 2.0)
        return columns, is_unseen, average_path ** -is_unseen.sum(axis=1)

    def _scores(self, matrix: Any) -> np.ndarray:
        depths = self._average(matrix)[:, 0]
        if self._schema.unpooled_columns:
            depths *= self._unseen_cells(matrix)[2]
        return -np.exp2(-depths)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the paper's anomaly score: near -1 for outliers, and higher for inliers."""
        return self._scores(self._read(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples(X) - offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for outliers and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


def _without_infinity(matrix: Any) -> Any:
    """Replace infinities by the largest floats, between which a threshold can be drawn."""
    is_dense = isinstance(matrix, np.ndarray)
    if not np.isinf(matrix if is_dense else matrix.data).any():
        return matrix
    matrix, largest = matrix.copy(), np.finfo(matrix.dtype).max
    values = matrix if is_dense else matrix.data
    np.clip(values, -largest, largest, out=values)
    return matrix
