"""Isolation forests (Liu, Ting and Zhou, 2008): random splits set outliers apart early."""

import math
import warnings
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from skensemble._compat import Interval, passes_for_stock
from skensemble._engine import ForestPlan, Matrix, Tree, TreeEnsemble
from skensemble._engine.core.bags import Bags, count_rows
from skensemble._engine.core.task import dense
from skensemble._engine.depthwise.forest import no_target
from skensemble._estimator.base import atomic_fit, row_mapper
from skensemble._estimator.parameters import (
    integer,
    one_of,
    parameters,
    share,
)
from skensemble._estimator.progress import Progress
from skensemble._input.targets import read_weights
from skensemble._input.unseen import pools_identifiers
from skensemble.ensemble._bagged.growing import grow_forest
from skensemble.ensemble._bagged.sampling import drawn_rows, member_features, new_seeds
from skensemble.ensemble._bagged.warm_start import joined
from skensemble.ensemble._base import BaseEnsemble
from skensemble.ensemble._members import tree_members
from skensemble.tree._classes import ExtraTreeRegressor
from skensemble.tree._rules import make_rules

_DEFAULT_BAG_SIZE = 256


def expected_depth(n_rows: Any) -> np.ndarray:
    """The mean number of splits that isolates one of `n_rows` rows: equation 1 of the paper."""
    n = np.maximum(n_rows, 3.0)
    approximate = 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return np.where(n_rows > 2, approximate, np.maximum(n_rows - 1, 0))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IsolationTrees(TreeEnsemble):
    """Predicts a row's mean path length, as a share of the expected one."""

    bag_size: int
    # The code of unseen values, for each column in which such a value is an outlier.
    unseen_codes: dict[int, int] = field(default_factory=dict)

    def node_values(self, tree: Tree) -> np.ndarray:
        # Dividing tree by tree lets a warm start change the size of the bags.
        expected = expected_depth(tree.weight[0])
        if expected == 0:
            return np.ones((tree.n_nodes, 1))
        return ((tree.depths() + expected_depth(tree.n_samples.astype(float))) / expected)[:, None]

    def predict(self, matrix: Matrix) -> np.ndarray:
        depths = super().predict(matrix)
        return depths * self.unseen_cells(matrix)[1][:, None] if self.unseen_codes else depths

    def unseen_cells(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return which cells of those columns are unseen, and the factor on each row's path.

        No tree has a split for a value that it never saw, though one split would set it apart. So
        each such value shortens a row's paths by the factor that makes an average path one split.
        """
        codes = dense(matrix[:, list(self.unseen_codes)])
        is_unseen = codes == list(self.unseen_codes.values())
        return is_unseen, self.unseen_factor ** is_unseen.sum(axis=1)

    @property
    def unseen_factor(self) -> float:
        """What one unseen value multiplies a row's paths by."""
        return 1 / max(float(expected_depth(self.bag_size)), 2.0)


@passes_for_stock
@parameters(
    max_samples=[one_of("auto"), integer(1), share()],
    contamination=[one_of("auto"), Interval(Real, 0, 0.5, closed="right")],
    max_features=[integer(1), share()],
)
class IsolationForest(OutlierMixin, BaseEnsemble):
    """Finds outliers by how few random splits it takes to set them apart from the other rows.

    Parameters
    ----------
    n_estimators : int >= 1, default=100
        The number of trees.

    max_samples : {'auto'} or int >= 1 or float in (0.0, 1.0], default='auto'
        How many rows are drawn for each tree: a count, or a share of the rows. "auto"
        is 256. No more are drawn than there are rows.

    contamination : {'auto'} or float in (0, 0.5], default='auto'
        The share of the training rows that `predict` calls outliers. "auto" sets the
        threshold at an anomaly score of one half, as the paper does.

    max_features : int >= 1 or float in (0.0, 1.0], default=1.0
        How many columns are drawn for each tree: a count or a share.

    bootstrap : bool, default=False
        Whether each member's rows are drawn with replacement.

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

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

    estimator_ : ExtraTreeRegressor
        An unfitted tree with the members' parameters.

    estimators_ : list of ExtraTreeRegressor
        The trees.

    estimators_samples_ : list of ndarray
        The rows that each tree drew.

    estimators_features_ : list of ndarray
        The columns that each tree drew.

    max_samples_ : int
        The count that `max_samples` came to.

    offset_ : float
        The value of `score_samples` below which a row is an outlier.

    See Also
    --------
    sklearn.neighbors.LocalOutlierFactor : Finds outliers by the density around each row.
    RandomTreesEmbedding : Codes rows by the leaves of random trees.

    References
    ----------
    .. [1] F. T. Liu, K. M. Ting and Z.-H. Zhou, "Isolation Forest", IEEE International
       Conference on Data Mining, 413-422, 2008.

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

    _allows_infinity = True
    estimators_samples_ = property(drawn_rows)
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
        seeds = new_seeds(self, kept := self._kept_model())
        matrix = self._read_training(X, self.categorical_features, is_warm=kept is not None)
        matrix, schema, kept = _without_infinity(matrix), self.schema_, self._kept_model()
        weight = read_weights(sample_weight, matrix.shape[0])
        unseen_codes = {column: schema.unseen_code(column) for column in schema.unpooled_columns}

        def describe(grown: TreeEnsemble | None) -> dict[str, Any]:
            model = kept if grown is None else joined(kept, grown)
            own = {"bag_size": self.max_samples_, "unseen_codes": unseen_codes}
            model = model.recast(IsolationTrees, **own)
            return self._attributes_of(model) | {"offset_": self._offset(model, matrix, weight)}

        grown = None
        if seeds:
            plan, features = (
                self._plan(matrix.shape[0], weight, seeds),
                member_features(self, seeds),
            )
            with Progress(self, len(seeds), "member") as progress:
                watcher, n_jobs = progress.watcher(describe), self.n_jobs
                grown = grow_forest(matrix, schema, plan, features, n_jobs=n_jobs, watcher=watcher)
        self.__dict__.update(describe(grown))
        return self

    def _plan(self, n_rows: int, weight: np.ndarray | None, seeds: list[int]) -> ForestPlan:
        self.max_samples_ = size = self._bag_size(count_rows(n_rows, weight))
        # Deeper nodes only tell ordinary rows apart.
        max_depth, target = math.ceil(math.log2(max(size, 2))), no_target(n_rows)
        self.estimator_ = ExtraTreeRegressor(max_features=1, max_depth=max_depth)
        weight = None if weight is None else weight.copy()
        bags = Bags(np.array(seeds, np.int64), n_rows, size, self.bootstrap, weight)
        rules = make_rules(self.estimator_, self.schema_, target, None)
        return ForestPlan(target, replace(rules, is_supervised=False), bags, "random")

    def _offset(self, model: IsolationTrees, matrix: Matrix, weight: np.ndarray | None) -> float:
        if isinstance(self.contamination, str):
            return -0.5
        scores = -np.exp2(-row_mapper(self, model)(model.predict, matrix)[:, 0])
        counted = scores if weight is None else scores[weight > 0]
        return float(np.percentile(counted, 100 * self.contamination))

    def _members(self, model: Any, start: int) -> list[Any]:
        return tree_members(self.estimator_, model, start, replace(self.schema_, names=None), None)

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

    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the paper's anomaly score: near -1 for outliers, and higher for inliers.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The lower the score, the more unusual the row.

        See Also
        --------
        predict : The predicted labels.
        """
        return -np.exp2(-self._predict(X)[:, 0])

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples(X) - offset_`, which is negative for outliers.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The scores, shifted so that zero parts outliers from inliers.

        See Also
        --------
        score_samples : The scores without the shift.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for outliers and 1 for the other rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        is_inlier : ndarray of shape (n_samples,)
            -1 where `decision_function` is negative, and 1 elsewhere.

        See Also
        --------
        decision_function : How far each row is from the cut-off.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)


def _without_infinity(matrix: Any) -> Any:
    """Replace infinities by the largest floats, between which a threshold can be drawn."""
    is_dense = isinstance(matrix, np.ndarray)
    if not np.isinf(matrix if is_dense else matrix.data).any():
        return matrix
    matrix, largest = matrix.copy(), np.finfo(matrix.dtype).max
    values = matrix if is_dense else matrix.data
    np.clip(values, -largest, largest, out=values)
    return matrix
