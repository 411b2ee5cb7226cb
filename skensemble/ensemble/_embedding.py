"""An unsupervised, sparse code for each row: the leaves that it reaches in random trees."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.preprocessing import OneHotEncoder

from skensemble._common.attributes import Attribute, attributes
from skensemble._common.base import atomic_fit, root_seed
from skensemble._common.compat import check_feature_names_in
from skensemble._common.params import Param, parameters
from skensemble._common.targets import read_weights
from skensemble.ensemble._forest_base import BaseForest
from skensemble.ensemble._out_of_bag import record_bags
from skensemble.tree._classes import ExtraTreeRegressor
from skensemble.tree._interop import passes_for_stock
from skensemble.tree._outputs import public_sparse


@passes_for_stock
@parameters(sparse_output=Param(["boolean"], "Whether `transform` returns a sparse matrix."))
@attributes(
    n_outputs_="Always 1.",
    estimator_=Attribute("ExtraTreeRegressor", "An unfitted tree with the forest's parameters."),
    estimators_=Attribute("list of ExtraTreeRegressor", "The trees, which are fitted to noise."),
    estimators_samples_="The rows of each tree: all that have a positive weight.",
    feature_importances_="Each feature's share of the noise that the splits happen to explain.",
    one_hot_encoder_=Attribute(
        "OneHotEncoder", "An encoder that turns the result of `apply` into that of `transform`."
    ),
)
@dataclass(eq=False, repr=False, kw_only=True)
class RandomTreesEmbedding(TransformerMixin, BaseForest):
    """Codes each row by the leaves that it reaches in totally random trees.

    The result has a column for each leaf, and in each row a one for each tree.

    Examples
    --------
    >>> from skensemble.ensemble import RandomTreesEmbedding
    >>> RandomTreesEmbedding(5, max_depth=1).fit_transform([[0], [1], [2]]).shape
    (3, 10)
    """

    _tree_class = ExtraTreeRegressor

    max_depth: int | None = 5
    sparse_output: bool = True

    def _template(self) -> ExtraTreeRegressor:
        # With a single candidate at each node, the target has no say in the splits.
        return super()._template().set_params(max_features=1)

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
        if seeds := self._new_seeds():
            matrix = self._read_training(X, self.categorical_features)
            weight = read_weights(sample_weight, matrix.shape[0])
            noise = np.zeros((matrix.shape[0], 1))
            kept = slice(None) if weight is None else weight > 0
            rng = np.random.default_rng(root_seed(self.random_state))
            noise[kept] = rng.random(noise[kept].shape)
            self._grow(matrix, noise, record_bags(seeds, noise, None, False, weight))
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Grow the trees as `fit` does, and return the code of X."""
        return self.fit(X, y, sample_weight=sample_weight).transform(X)

    def transform(self, X: Any) -> Any:
        """Return (n_samples, n_leaves), with a one at each leaf that the row reaches."""
        positions = self._leaf_positions(self._read(X))
        leaves, columns = self._leaf_columns()
        n_rows, n_trees = positions.shape
        shape = (n_rows, sum(map(len, leaves)))
        # Several of scikit-learn's estimators refuse 64-bit indices.
        dtype = np.int32 if max(positions.size, shape[1]) < 2**31 else np.int64
        indices = columns.astype(dtype, copy=False).take(positions).ravel()
        row_starts = np.arange(n_rows + 1, dtype=dtype) * n_trees
        code = sparse.csr_array((np.ones(positions.size), indices, row_starts), shape=shape)
        return public_sparse(code) if self.sparse_output else code.toarray()

    def _leaf_columns(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The public numbers of each tree's leaves, and each stored leaf's output column."""
        self._check_fitted()
        trees = self._member_trees()

        def build() -> tuple[list[np.ndarray], np.ndarray]:
            leaves: list[np.ndarray] = []
            columns, n_columns = [], 0
            for tree in trees:
                numbers = tree.public_ids()
                leaves.append(np.sort(numbers[tree.is_leaf]).astype(np.intp))
                columns.append(n_columns + np.searchsorted(leaves[-1], numbers))
                n_columns += tree.n_leaves
            return leaves, np.concatenate(columns, dtype=np.int32)

        return self._cached("leaf columns", trees, build)

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """An encoder that turns the result of `apply` into that of `transform`."""
        leaves, _ = self._leaf_columns()
        encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
        return encoder.fit([[numbers[0] for numbers in leaves]])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each output column: `randomtreesembedding_{tree}_{leaf}`."""
        leaves, _ = self._leaf_columns()
        check_feature_names_in(self, input_features, generate_names=False)
        names = [
            f"randomtreesembedding_{tree}_{leaf}"
            for tree, numbers in enumerate(leaves)
            for leaf in numbers.tolist()
        ]
        return np.array(names, dtype=object)
