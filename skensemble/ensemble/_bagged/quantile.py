"""Quantile regression forests (Meinshausen, 2006)."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from skensemble._engine import ForestPlan, Matrix, TreeEnsemble
from skensemble._engine.core.segments import Array, chunks, narrowest
from skensemble._engine.model import LEAVES_AT_ONCE, RowMap
from skensemble._estimator.base import read_rows, row_mapper
from skensemble._estimator.parameters import (
    parameters,
)
from skensemble._input.targets import read_target
from skensemble.ensemble._bagged.forest_base import ForestRegressor
from skensemble.ensemble._bagged.warm_start import joined
from skensemble.tree._classes import DecisionTreeRegressor

# A row's weights are integers that add up to about this. Their sums are exact, so that a prediction
# does not depend on the rows that come with it, and those of a block of rows fit in 63 bits.
_TOTAL_WEIGHT = 2**52
_BLOCK_ROWS = 1 << 10
_BLOCK_WEIGHTS = 1 << 20
# A cumulative weight that should equal a quantile's level may have been rounded to just below it.
_SLACK = 1e-10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantileTrees(TreeEnsemble):
    """A forest that knows the training targets in each of its leaves."""

    targets: Array  # Sorted.
    target_weights: Array | None
    target_leaves: Array  # (trees of the latest fit, targets)
    leaf_seeds: Array  # The seeds of those trees, by which they are found after an edit.

    @cached_property
    def _leaf_weights(self) -> sparse.csr_array:
        """(all nodes, targets): how each leaf spreads its tree's weight."""
        stored = dict(zip(self.leaf_seeds.tolist(), self.target_leaves, strict=True))
        trees, n_rows = self.trees, len(self.targets)
        weight = np.ones(n_rows) if self.target_weights is None else self.target_weights
        weight = np.maximum(weight / weight.max(), np.finfo(float).tiny)
        index = np.int32 if n_rows * len(trees) < 2**31 else np.int64
        rows, shares = np.empty((len(trees), n_rows), index), np.empty((len(trees), n_rows), "i8")
        sizes = [np.zeros(1, np.intp)]
        for position, (tree, seed) in enumerate(zip(trees, self.seeds, strict=True)):
            if seed not in stored:
                raise ValueError(f"estimators_[{position}] was not fitted by this forest.")
            leaves = stored[seed]
            rows[position] = order = leaves.argsort(kind="stable")
            share = weight / np.bincount(leaves, weight)[leaves]
            shares[position] = np.ceil(share[order] * (_TOTAL_WEIGHT // len(trees)))
            sizes.append(np.bincount(leaves, minlength=tree.n_nodes))
        starts = np.concatenate(sizes).cumsum().astype(index)
        return sparse.csr_array((shares.ravel(), rows.ravel(), starts), (len(starts) - 1, n_rows))

    def quantiles(self, levels: Array, matrix: Matrix) -> Array:
        """Return (rows, levels): the least targets whose cumulative weights reach the levels."""
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        roots, weights = self.roots[:-1], self._leaf_weights
        found = np.empty((matrix.shape[0], len(levels)))
        for first in range(0, len(found), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            leaves = self.leaves(matrix[rows]) + roots
            sizes = (weights.indptr[leaves + 1] - weights.indptr[leaves]).sum(axis=1)
            if not sizes.all():
                raise ValueError("Some rows reach no leaf that holds a target of the latest fit.")
            for part in chunks(np.minimum(sizes, weights.shape[1]), _BLOCK_WEIGHTS):
                found[rows][part] = self.targets[_ranks(weights, leaves[part], levels)]
        return found


@parameters(monotonic_cst=[None])
class QuantileForestRegressor(ForestRegressor):
    """A random forest that predicts any quantiles of the target from one fit.

    Each tree spreads an equal weight over the training rows in the leaf that a new row reaches.
    The quantiles are those of the training targets under these weights, so they never cross.

    `oob_score_` and `oob_prediction_` refer to the mean of the trees and not to the median.

    Parameters
    ----------
    n_estimators : int >= 1, default=100
        The number of trees.

    criterion : {'absolute_error', 'poisson', 'squared_error'}, default='squared_error'
        The loss that splits reduce. Leaves predict the median under "absolute_error"
        and the mean otherwise. "poisson" needs targets that are not negative.

    max_depth : int >= 1 or None, default=None
        The most splits between the root and a leaf. None sets no limit.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=5
        The fewest rows in a leaf; a float is a share of the rows. Smaller leaves than
        the default tend to give intervals that are too narrow.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_features : int >= 1 or float in (0.0, 1.0] or {'log2', 'sqrt'} or None, default=1.0
        How many features are drawn as candidates at each node: a count, a share, a
        function of the number of features, or None for all. More are drawn if those are
        constant in the node.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    bootstrap : bool, default=True
        Whether each tree gets its own draw of the rows, with replacement and with the
        sample weights as chances. Otherwise each tree gets all rows, with their
        weights.

    oob_score : bool or callable, default=False
        Whether to score each training row with the members that did not draw it. A
        function `metric(y_true, y_pred)` replaces accuracy or R².

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    warm_start : bool, default=False
        Whether `fit` keeps the trees and adds more. The leaves of all trees then hold
        the targets of the latest fit.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    max_samples : int >= 1 or float > 0.0 or None, default=None
        How many rows are drawn for each member. A float is a share of the sum of the
        sample weights, or of the number of rows with positive weight if that is larger.
        None draws as many as there are rows.

    monotonic_cst : None, default=None
        Not available: the trees' constraints do not bind quantiles.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    max_bins : int >= 2 or None, default=None
        None tries every threshold. Otherwise a numeric feature with more distinct
        values is first cut into this many bins of about equal weight, and thresholds
        lie between bins. That is faster on large data.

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

    estimator_ : DecisionTreeRegressor
        An unfitted tree with the forest's parameters.

    estimators_ : list of DecisionTreeRegressor
        The trees.

    estimators_samples_ : list of ndarray
        The rows that each tree drew.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that a tree's splits remove, averaged over
        trees.

    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions: accuracy for classes
        and R² for values. It is NaN if weights keep enough rows in every bag to bias
        it.

    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With `oob_score`, the out-of-bag predictions; NaN for rows that are in every
        bag.

    See Also
    --------
    RandomForestRegressor : A forest that predicts the mean.
    HistGradientBoostingRegressor : Predicts one quantile with `loss="quantile"`.

    References
    ----------
    .. [1] N. Meinshausen, "Quantile Regression Forests", Journal of Machine Learning
       Research 7, 983-999, 2006.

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

    min_samples_leaf: int | float = 5

    def _read_target(self, y: Any, n_rows: int) -> tuple[Any, Array]:
        return read_target(self, y, n_rows, multi_output=False)

    def _describe(
        self, kept: TreeEnsemble | None, matrix: Matrix, plan: ForestPlan, grown: TreeEnsemble
    ) -> dict[str, Any]:
        forest, y = joined(kept, grown), plan.target.y[:, 0]
        placed = _with_targets(forest, matrix, y, plan.bags.weight, row_mapper(self, forest))
        return self._attributes_of(placed)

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
        model, levels = self.model_, _read_levels(quantiles)
        found = row_mapper(self, model)(
            partial(model.quantiles, levels.ravel()), read_rows(self, X)
        )
        return found if levels.ndim else found[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _with_targets(
    forest: TreeEnsemble, matrix: Matrix, y: Array, weight: Array | None, map_rows: RowMap
) -> QuantileTrees:
    """Note in which leaf of each tree each training row lies."""
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    rows = np.argsort(y, kind="stable")
    rows = rows if weight is None else rows[weight[rows] > 0]
    leaves = np.empty((len(forest), len(rows)), narrowest(np.diff(forest.roots).max()))
    height = max(1, LEAVES_AT_ONCE // len(forest))
    for first in range(0, len(rows), height):
        part = slice(first, first + height)
        leaves[:, part] = map_rows(forest.leaves, matrix[rows[part]]).T
    return forest.recast(
        QuantileTrees,
        targets=y[rows],
        target_weights=None if weight is None else weight[rows],
        target_leaves=leaves,
        leaf_seeds=np.array(forest.seeds),
    )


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
