"""Quantile regression forests (Meinshausen, 2006)."""

from collections.abc import Callable, Iterator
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
from skensemble.ensemble._bagged.out_of_bag import OutOfBag
from skensemble.ensemble._bagged.warm_start import joined
from skensemble.ensemble._conformal import Calibration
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
    target_rows: Array | None = None  # Their positions in y. Models saved by 0.2 lack them.

    @cached_property
    def _leaf_weights(self) -> sparse.csr_array:
        """(all nodes, targets): how each leaf spreads its tree's weight."""
        trees, n_rows = self.trees, len(self.targets)
        weight = np.ones(n_rows) if self.target_weights is None else self.target_weights
        weight = np.maximum(weight / weight.max(), np.finfo(float).tiny)
        index = np.int32 if n_rows * len(trees) < 2**31 else np.int64
        rows, shares = np.empty((len(trees), n_rows), index), np.empty((len(trees), n_rows), "i8")
        sizes = [np.zeros(1, np.intp)]
        for position, (tree, leaves) in enumerate(zip(trees, self._own_leaves(), strict=True)):
            rows[position] = order = leaves.argsort(kind="stable")
            share = weight / np.bincount(leaves, weight)[leaves]
            shares[position] = np.ceil(share[order] * (_TOTAL_WEIGHT // len(trees)))
            sizes.append(np.bincount(leaves, minlength=tree.n_nodes))
        starts = np.concatenate(sizes).cumsum().astype(index)
        return sparse.csr_array((shares.ravel(), rows.ravel(), starts), (len(starts) - 1, n_rows))

    def _own_leaves(self) -> Iterator[Array]:
        """Yield the targets' leaves in each of the present trees."""
        stored = dict(zip(self.leaf_seeds.tolist(), self.target_leaves, strict=True))
        for position, seed in enumerate(self.seeds):
            if seed not in stored:
                raise ValueError(f"estimators_[{position}] was not fitted by this forest.")
            yield stored[seed]

    def quantiles(self, levels: Array, matrix: Matrix) -> Array:
        """Return (rows, levels): the least targets whose cumulative weights reach the levels."""
        return self._summaries(lambda spread: self.targets[_ranks(spread, levels)], matrix)

    def bands(self, matrix: Matrix) -> Array:
        """Return (rows, 2): the means of the lower and the upper half of the weighted targets."""
        return self._summaries(partial(_half_means, self.targets), matrix)

    def calibrate(self, masks: Iterator[Array], groups: Array | None) -> Calibration:
        """Compare each target with its band from the trees whose `masks` call it out of bag."""
        is_out = np.array([mask[self.target_rows] for mask in masks])
        leaves, positions = np.array(list(self._own_leaves())), np.arange(len(self.targets))
        group = positions if groups is None else groups[self.target_rows]
        kept, bands = [], []
        for first in range(0, len(positions), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            for part, spread in self._spreads(leaves[:, rows].T, is_out[:, rows].T):
                # Leaves hold out-of-bag targets too, and no row may see its own or its group's.
                own = positions[rows][part]
                spread.data *= group[spread.indices] != group[own].repeat(np.diff(spread.indptr))
                spread.eliminate_zeros()
                has_band = np.flatnonzero(np.diff(spread.indptr))
                kept.append(own[has_band])
                bands.append(_half_means(self.targets, spread[has_band]))
        if not len(used := np.concatenate(kept)):
            raise ValueError("No row is out of bag. Raise n_estimators or lower max_samples.")
        low, high = np.concatenate(bands).T
        weight = None if self.target_weights is None else self.target_weights[used]
        return Calibration.of(self.targets[used], low, high, weight)

    def _summaries(self, summarize: Callable[[sparse.csr_array], Array], matrix: Matrix) -> Array:
        """Return what a function makes of the rows' weights on the targets."""
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        found = []
        for first in range(0, matrix.shape[0], _BLOCK_ROWS):
            leaves = self.leaves(matrix[first : first + _BLOCK_ROWS])
            for _, spread in self._spreads(leaves, np.ones(leaves.shape, bool)):
                if not np.diff(spread.indptr).all():
                    raise ValueError(
                        "Some rows reach no leaf that holds a target of the latest fit."
                    )
                found.append(summarize(spread))
        return np.concatenate(found)

    def _spreads(self, leaves: Array, is_used: Array) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield parts of the rows, each with the (rows, targets) weights of its used leaves."""
        weights, nodes = self._leaf_weights, leaves + self.roots[:-1]
        index = weights.indices.dtype  # Any other would make SciPy convert all of `weights`.
        sizes = (weights.indptr[nodes + 1] - weights.indptr[nodes]).sum(axis=1, where=is_used)
        for part in chunks(np.minimum(sizes, weights.shape[1]), _BLOCK_WEIGHTS):
            used = nodes[part][is_used[part]].astype(index)
            starts = np.append(0, is_used[part].sum(axis=1).cumsum()).astype(index)
            shape = len(starts) - 1, weights.shape[0]
            spread = sparse.csr_array((np.ones(len(used), np.int64), used, starts), shape) @ weights
            spread.sort_indices()
            yield part, spread


@parameters(monotonic_cst=[None])
class QuantileForestRegressor(ForestRegressor):
    """A random forest that predicts any quantiles of the target from one fit.

    Each tree spreads an equal weight over the training rows in the leaf that a new row reaches.
    The quantiles are those of the training targets under these weights, so they never cross.
    `predict_interval` gives intervals whose coverage is calibrated on the out-of-bag rows.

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

    oob_score : bool or str or callable, default=False
        Whether to score each training row with the members that did not draw it. A
        scorer, its name such as "roc_auc", or a function `metric(y_true, y_pred)`
        replaces accuracy or R².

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
        None draws as many as there are rows. If `fit` is given `groups`, this counts
        groups instead.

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
        With `oob_score`, the score of the out-of-bag predictions: by default accuracy
        for classes and R² for values. It is NaN if weights keep enough rows in every
        bag to bias it.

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
    >>> forest.predict(X[300:], quantiles=[0.25, 0.5, 0.75]).shape
    (142, 3)
    >>> low, high = forest.predict_interval(X[300:], coverage=0.9).T
    >>> bool(((low <= y[300:]) & (y[300:] <= high)).mean() > 0.85)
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
        if self._knows(X):
            return super().predict(X)
        model, levels = self.model_, _read_levels(quantiles)
        found = row_mapper(self, model)(
            partial(model.quantiles, levels.ravel()), read_rows(self, X)
        )
        return found if levels.ndim else found[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Predict intervals that hold a given share of new targets.

        They are calibrated on the out-of-bag rows, at the first call. That assumes that new rows
        are exchangeable with the training rows, which a time series is not.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        coverage : float in (0.0, 1.0), default=0.9
            The share of new targets that their intervals should hold. After a weighted fit it
            is a share of the weight.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2)
            The lower and the upper end for each row.

        See Also
        --------
        predict : Quantiles, which are not calibrated.
        """
        model = self.model_
        if (known := vars(self).get("_cache_calibration")) is None or known[0] is not model:
            known = self._cache_calibration = model, self._calibrate(model)
        low, high = row_mapper(self, model)(model.bands, read_rows(self, X)).T
        return known[1].intervals(low, high, coverage)

    def _calibrate(self, model: QuantileTrees) -> Calibration:
        if model.target_rows is None:
            raise ValueError(
                "This forest was saved by a release that did not note which of its targets are "
                "out of bag. Fit it again to get intervals."
            )
        out_of_bag = OutOfBag(self)
        if bias := out_of_bag.bias(model.targets):
            raise ValueError(bias)
        return model.calibrate(out_of_bag.masks(), out_of_bag.bags.groups)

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
        target_rows=rows.astype(narrowest(len(y))),
    )


def _ranks(spread: sparse.csr_array, levels: Array) -> Array:
    """Return (rows, levels): the positions of the quantiles among the sorted targets."""
    cumulative = spread.data.cumsum()
    ends = cumulative[spread.indptr[1:] - 1, None]
    totals = np.diff(ends, axis=0, prepend=0)
    needed = (totals * np.where(levels < 1, levels * (1 - _SLACK), 1)).astype(np.int64)
    return spread.indices[cumulative.searchsorted(ends - totals + np.maximum(needed, 1))]


def _half_means(targets: Array, spread: sparse.csr_array) -> Array:
    """Return (rows, 2): the means of the lower and the upper half of each row's weight.

    Unlike quantiles they seldom equal a target, so that counts and capped values do not tie at
    the end of an interval and inflate its coverage. They are also less noisy.
    """
    starts, sizes, weight = spread.indptr[:-1], np.diff(spread.indptr), spread.data
    before = weight.cumsum() - weight
    half = (np.add.reduceat(weight, starts) / 2).repeat(sizes)
    lower = np.clip(half - (before - before[starts].repeat(sizes)), 0, weight)
    # Measured from the least target, equal targets have exactly their own value as a mean.
    least = targets[spread.indices[starts]]
    rise = targets[spread.indices] - least.repeat(sizes)
    means = [np.add.reduceat(share / half * rise, starts) for share in (lower, weight - lower)]
    return least[:, None] + np.column_stack(means)


def _read_levels(quantiles: Any) -> Array:
    levels = np.asarray(quantiles)
    is_numbers = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size
    if not is_numbers or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(
            f"quantiles must be a number from 0 to 1, or a flat list of such, got {quantiles!r}."
        )
    return levels.astype(np.float64)
