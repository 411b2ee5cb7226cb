"""Quantile regression forests (Meinshausen, 2006)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from skensemble._common.attributes import attributes
from skensemble._common.params import Param, parameters
from skensemble._engine.bags import Bags
from skensemble._engine.segments import Array, chunks, narrowest
from skensemble.ensemble._forest_base import ForestRegressor
from skensemble.tree._classes import DecisionTreeRegressor
from skensemble.tree._outputs import read_regression_target

# A row's weights are integers that add up to about this. Their sums are exact, so that a prediction
# does not depend on the rows that come with it, and those of a block of rows fit in 63 bits.
_TOTAL_WEIGHT = 2**52
_BLOCK_ROWS = 1 << 10
_BLOCK_WEIGHTS = 1 << 20
_VISITS = 1 << 21  # rows x trees in one walk of the training rows
# A cumulative weight that should equal a quantile's level may have been rounded to just below it.
_SLACK = 1e-10


@parameters(
    min_samples_leaf="""The fewest rows in a leaf; a float is a share of the rows. Smaller leaves
    than the default tend to give intervals that are too narrow.""",
    monotonic_cst=Param([None], "Not available: the trees' constraints do not bind quantiles."),
    warm_start="""Whether `fit` keeps the trees and adds more. The leaves of all trees then hold
    the targets of the latest fit.""",
)
@attributes()
@dataclass(eq=False, repr=False, kw_only=True)
class QuantileForestRegressor(ForestRegressor):
    """A random forest that predicts any quantiles of the target from one fit.

    Each tree spreads an equal weight over the training rows in the leaf that a new row reaches.
    The quantiles are those of the training targets under these weights, so they never cross.

    `oob_score_` and `oob_prediction_` refer to the mean of the trees and not to the median.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble.ensemble import QuantileForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = QuantileForestRegressor(random_state=0).fit(X[:300], y[:300])
    >>> low, high = forest.predict(X[300:], quantiles=[0.05, 0.95]).T
    >>> bool(((low <= y[300:]) & (y[300:] <= high)).mean() > 0.8)
    True
    """

    _tree_class = DecisionTreeRegressor
    _private_state: ClassVar[Any] = (
        *ForestRegressor._private_state,
        *("_targets", "_target_weights", "_target_leaves", "_leaf_seeds"),
    )

    min_samples_leaf: int | float = 5

    def _read_target(
        self, y: Any, n_rows: int, weight: Array | None
    ) -> tuple[None, Array, Array | None]:
        values = read_regression_target(y, n_rows, self.criterion, weight, multi_output=False)
        return None, values, weight

    def _grow(self, matrix: Any, target: Array, bags: Bags, *args: Any, **kwargs: Any) -> None:
        rows = np.argsort(target[:, 0], kind="stable")
        rows = rows if bags.weight is None else rows[bags.weight[rows] > 0]
        self._targets = target[rows, 0]  # sorted
        self._target_weights = None if bags.weight is None else bags.weight[rows]
        self._cache_derive = partial(_place_rows, matrix, rows)
        super()._grow(matrix, target, bags, *args, **kwargs)

    def _add_members(self, members: Iterable[Any], bags: Bags, *args: Any, **kwargs: Any) -> None:
        derive: Callable[[Any], dict[str, Any]] = self.__dict__.pop("_cache_derive")
        super()._add_members(members, bags, derive=derive)

    def predict(self, X: Any, quantiles: Any = 0.5) -> Array:
        """Predict quantiles of the target, by default the median.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to predict.
        quantiles : float or array-like of shape (n_quantiles,), default=0.5
            Levels from 0 to 1, in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles), or (n_samples,) for a single float
            The smallest training target at which the cumulative weight reaches each level.
        """
        matrix, levels = self._read(X), _read_levels(quantiles)
        weights = self._cached("leaf weights", self._member_trees(), self._leaf_weights)
        found = self._by_rows(partial(self._quantiles, weights, levels.ravel()), matrix)
        return found if levels.ndim else found[:, 0]

    def _leaf_weights(self) -> sparse.csr_array:
        """Return (all nodes, targets): how each leaf spreads its tree's weight."""
        stored = dict(zip(self._leaf_seeds.tolist(), self._target_leaves, strict=True))
        trees, n_rows = self._member_trees(), len(self._targets)
        weight = np.ones(n_rows) if self._target_weights is None else self._target_weights
        weight = np.maximum(weight / weight.max(), np.finfo(float).tiny)
        index = np.int32 if n_rows * len(trees) < 2**31 else np.int64
        rows, shares = np.empty((len(trees), n_rows), index), np.empty((len(trees), n_rows), "i8")
        sizes = [np.zeros(1, np.intp)]
        for position, (tree, seed) in enumerate(zip(trees, self._member_seeds(), strict=True)):
            if seed not in stored:
                raise ValueError(f"estimators_[{position}] was not fitted by this forest.")
            leaves = stored[seed]
            rows[position] = order = leaves.argsort(kind="stable")
            share = weight / np.bincount(leaves, weight)[leaves]
            shares[position] = np.ceil(share[order] * (_TOTAL_WEIGHT // len(trees)))
            sizes.append(np.bincount(leaves, minlength=tree.n_nodes))
        starts = np.concatenate(sizes).cumsum().astype(index)
        return sparse.csr_array((shares.ravel(), rows.ravel(), starts), (len(starts) - 1, n_rows))

    def _quantiles(self, weights: sparse.csr_array, levels: Array, matrix: Any) -> Array:
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        roots = np.cumsum([0] + [tree.n_nodes for tree in self._member_trees()[:-1]])
        found = np.empty((matrix.shape[0], len(levels)))
        for first in range(0, len(found), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            leaves = self._predictor().leaves(matrix[rows]) + roots
            sizes = (weights.indptr[leaves + 1] - weights.indptr[leaves]).sum(axis=1)
            if not sizes.all():
                raise ValueError("Some rows reach no leaf that holds a target of the latest fit.")
            for part in chunks(np.minimum(sizes, weights.shape[1]), _BLOCK_WEIGHTS):
                found[rows][part] = self._targets[_ranks(weights, leaves[part], levels)]
        return found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _place_rows(matrix: Any, rows: Array, forest: QuantileForestRegressor) -> dict[str, Any]:
    """The attributes that tell in which leaf of each tree each training row lies."""
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    predictor, trees = forest._predictor(), forest._member_trees()
    leaves = np.empty((len(trees), len(rows)), narrowest(max(tree.n_nodes for tree in trees)))
    height = max(1, _VISITS // len(trees))
    for first in range(0, len(rows), height):
        part = slice(first, first + height)
        leaves[:, part] = forest._by_rows(predictor.leaves, matrix[rows[part]]).T
    return {"_target_leaves": leaves, "_leaf_seeds": np.array(forest._member_seeds())}


def _ranks(weights: sparse.csr_array, leaves: Array, levels: Array) -> Array:
    """Return (rows, levels): the positions of the quantiles among the sorted targets."""
    index = weights.indices.dtype  # Any other would make SciPy convert all of `weights`.
    starts = np.arange(0, leaves.size + 1, leaves.shape[1], dtype=index)
    parts = np.ones(leaves.size, np.int64), leaves.ravel().astype(index), starts
    spread = sparse.csr_array(parts, (len(leaves), weights.shape[0])) @ weights
    spread.sort_indices()
    cumulative = spread.data.cumsum()
    ends = cumulative[spread.indptr[1:] - 1, None]
    totals = np.diff(ends, axis=0, prepend=0)
    needed = (totals * np.where(levels < 1, levels * (1 - _SLACK), 1)).astype(np.int64)
    return spread.indices[cumulative.searchsorted(ends - totals + np.maximum(needed, 1))]


def _read_levels(quantiles: Any) -> Array:
    levels = np.asarray(quantiles)
    is_numbers = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size
    if not is_numbers or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(
            f"quantiles must be a number from 0 to 1, or a flat list of such, got {quantiles!r}."
        )
    return levels.astype(np.float64)
