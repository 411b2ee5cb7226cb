"""An unsupervised, sparse code for each row: the leaves that it reaches in random trees."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, TransformerMixin
from sklearn.preprocessing import OneHotEncoder

from skensemble._compat import check_feature_names_in, passes_for_stock
from skensemble._engine import Target, TreeEnsemble
from skensemble._engine.depthwise.forest import ForestPlan
from skensemble._estimator.base import atomic_fit, read_rows, row_mapper
from skensemble._estimator.outputs import public_sparse
from skensemble._estimator.parameters import parameters, positional
from skensemble._estimator.progress import Progress
from skensemble._estimator.seeds import root_seed
from skensemble._input.targets import read_weights
from skensemble.ensemble._bagged.forest_base import BaseForest
from skensemble.ensemble._bagged.growing import grow_forest
from skensemble.ensemble._bagged.sampling import new_seeds, record_bags
from skensemble.ensemble._bagged.warm_start import joined
from skensemble.ensemble._base import BaseEnsemble
from skensemble.ensemble._members import tree_parameters
from skensemble.tree._classes import ExtraTreeRegressor
from skensemble.tree._rules import make_rules


@passes_for_stock
@parameters(sparse_output=["boolean"])
class RandomTreesEmbedding(TransformerMixin, MultiOutputMixin, BaseEnsemble):
    """Codes each row by the leaves that it reaches in totally random trees.

    The result has a column for each leaf, and in each row a one for each tree.

    Parameters
    ----------
    n_estimators : int >= 1, default=100
        The number of trees.

    max_depth : int >= 1 or None, default=5
        The most splits between the root and a leaf. None sets no limit.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1
        A split must leave this many rows on each side. A float is a share of the
        training rows, rounded up.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    sparse_output : bool, default=True
        Whether `transform` returns a sparse matrix.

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

    n_outputs_ : int
        Always 1.

    estimator_ : ExtraTreeRegressor
        An unfitted tree with the forest's parameters.

    estimators_ : list of ExtraTreeRegressor
        The trees, which are fitted to noise.

    estimators_samples_ : list of ndarray
        The rows of each tree: all that have a positive weight.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the noise that the splits happen to explain.

    one_hot_encoder_ : OneHotEncoder
        An encoder that turns the result of `apply` into that of `transform`.

    See Also
    --------
    ExtraTreesRegressor : Random trees that learn a target.
    IsolationForest : Random trees that find outliers.

    References
    ----------
    .. [1] P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine
       Learning 63, 3-42, 2006.
    .. [2] F. Moosmann, B. Triggs and F. Jurie, "Fast Discriminative Visual Codebooks using
       Randomized Clustering Forests", Advances in Neural Information Processing Systems 19,
       2006.

    Examples
    --------
    >>> from skensemble.ensemble import RandomTreesEmbedding
    >>> RandomTreesEmbedding(5, max_depth=1).fit_transform([[0], [1], [2]]).shape
    (3, 10)
    """

    n_estimators: int = positional(100)
    max_depth: int | None = 5
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    sparse_output: bool = True
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    categorical_features: Any = "from_dtype"

    # It has a forest's trees, but neither its target nor its parameters.
    _tree_class, _members, estimator = ExtraTreeRegressor, BaseForest._members, BaseForest.estimator
    apply = BaseForest.apply
    """Return the leaf that each row reaches in each tree, as a forest's `apply` does."""
    decision_path = BaseForest.decision_path
    """Return the nodes that each row visits, as a forest's `decision_path` does."""
    estimators_samples_ = BaseForest.estimators_samples_
    feature_importances_ = BaseForest.feature_importances_

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A weight of zero drops the row.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        kept = self._kept_model()
        if not (seeds := new_seeds(self, kept)):
            return self
        matrix = self._read_training(X, self.categorical_features, is_warm=kept is not None)
        weight = read_weights(sample_weight, matrix.shape[0])
        noise = np.zeros((matrix.shape[0], 1))
        used = slice(None) if weight is None else weight > 0
        noise[used] = np.random.default_rng(root_seed(self.random_state)).random(noise[used].shape)
        # With a single candidate at each node, the noise has no influence on the splits.
        self.estimator_ = ExtraTreeRegressor(
            **tree_parameters(ExtraTreeRegressor, self), max_features=1
        )
        self.n_outputs_, target = 1, Target("squared_error", noise)
        rules = replace(
            make_rules(self.estimator_, self.schema_, target, weight), is_supervised=False
        )
        plan = ForestPlan(target, rules, record_bags(seeds, noise, None, False, weight), "random")

        kept = self._kept_model()

        def describe(grown: TreeEnsemble) -> dict[str, Any]:
            return self._attributes_of(joined(kept, grown))

        with Progress(self, len(seeds), "member") as progress:
            watcher = progress.watcher(describe)
            grown = grow_forest(matrix, self.schema_, plan, n_jobs=self.n_jobs, watcher=watcher)
        self.__dict__.update(describe(grown))
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Grow the trees as `fit` does, and return the code of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A weight of zero drops the row.

        Returns
        -------
        code : sparse matrix or ndarray of shape (n_samples, n_leaves)
            A one at each leaf that the row reaches. It is sparse under `sparse_output`.
        """
        return self.fit(X, y, sample_weight=sample_weight).transform(X)

    def transform(self, X: Any) -> Any:
        """Code each row by the leaves that it reaches.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        code : sparse matrix or ndarray of shape (n_samples, n_leaves)
            A one at each leaf that the row reaches. It is sparse under `sparse_output`.

        See Also
        --------
        get_feature_names_out : The names of the columns.
        """
        model = self.model_
        code = model.leaf_indicator(read_rows(self, X), row_mapper(self, model))
        return public_sparse(code) if self.sparse_output else code.toarray()

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """An encoder that turns the result of `apply` into that of `transform`."""
        leaves = self._leaf_numbers()
        encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
        return encoder.fit([[numbers[0] for numbers in leaves]])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each output column: `randomtreesembedding_{tree}_{leaf}`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of X. They are only checked against those seen by `fit`.

        Returns
        -------
        names : ndarray of shape (n_features_out,)
            The names, as strings.
        """
        leaves = self._leaf_numbers()
        check_feature_names_in(self, input_features, generate_names=False)
        names = [
            f"randomtreesembedding_{tree}_{leaf}"
            for tree, numbers in enumerate(leaves)
            for leaf in numbers.tolist()
        ]
        return np.array(names, dtype=object)

    def _leaf_numbers(self) -> list[np.ndarray]:
        trees = self.model_.trees
        return [np.sort(tree.public_ids()[tree.is_leaf]).astype(np.intp) for tree in trees]
