"""What every estimator around a single engine `Tree` can tell once it is fitted."""

from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skensemble._common.attributes import COLUMNS, attributes
from skensemble._common.base import Estimator
from skensemble._common.schema import Schema
from skensemble._engine import Predictor, Tree
from skensemble.tree._outputs import public_sparse


@attributes(*COLUMNS, "max_features_", "n_outputs_", "feature_importances_")
class OneTree(Estimator):
    _schema: Schema
    _tree: Tree

    def _fitted_tree(self) -> Tree:
        # `check_is_fitted` costs as much as predicting a row, so it only words the error.
        if "_tree" not in vars(self):
            check_is_fitted(self, "_tree")
        return self._tree

    def _read(self, X: Any, check_input: bool = True) -> Any:
        self._fitted_tree()
        return self._schema.read(self, X, allow_inf=not check_input)

    def _predictor(self) -> Predictor:
        trees = [self._fitted_tree()]
        return self._cached("predictor", trees, lambda: Predictor(trees))

    def _leaf_values(self, X: Any, check_input: bool) -> np.ndarray:
        return self._predictor().total(self._read(X, check_input))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity that the splits remove."""
        return self._fitted_tree().importances(self._schema.n_features)

    def get_depth(self) -> int:
        """Return the largest number of splits between the root and a leaf."""
        return int(self._fitted_tree().max_depth)

    def get_n_leaves(self) -> np.intp:
        """Return the number of leaves."""
        return np.intp(self._fitted_tree().n_leaves)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the number, in `tree_`, of the leaf that each row of X reaches."""
        leaves = self._predictor().leaves(self._read(X, check_input))[:, 0]
        public_ids = self._cached("public_ids", [self._tree], self._tree.public_ids)
        return public_ids.take(leaves).astype(np.intp, copy=False)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return a sparse (n_samples, n_nodes) matrix with ones at the nodes that a row visits."""
        return public_sparse(self._predictor().decision_path(self._read(X, check_input)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags
