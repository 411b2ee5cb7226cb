"""What every estimator around a single tree can tell once it is fitted."""

from typing import Any

import numpy as np

from skensemble._estimator.base import TreeEstimator
from skensemble._estimator.outputs import public_sparse
from skensemble._input.schema import Schema
from skensemble.tree._rules import count_features


class BaseTree(TreeEstimator):
    """An estimator whose model is one tree."""

    def _read(self, X: Any, check_input: bool) -> Any:
        return self.schema_.read(self, X, allow_inf=not check_input)

    def _leaf_values(self, X: Any, check_input: bool) -> np.ndarray:
        return self._predict(X) if check_input else self.model_.predict(self._read(X, False))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity that the splits remove."""
        return self.model_.feature_importances()

    def get_depth(self) -> int:
        """Return the largest number of splits between the root and a leaf.

        Returns
        -------
        depth : int
            Zero for a tree that is a single leaf.
        """
        return int(self.model_.trees[0].max_depth)

    def get_n_leaves(self) -> np.intp:
        """Return the number of leaves.

        Returns
        -------
        n_leaves : int
            One for a tree without splits.
        """
        return np.intp(self.model_.trees[0].n_leaves)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the number of the leaf that each row of X reaches, as the exporters show it.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        check_input : bool, default=True
            False lets infinite values through. X is checked in all other ways.

        Returns
        -------
        leaves : ndarray of shape (n_samples,)
            The number of each leaf among the nodes of the tree.

        See Also
        --------
        decision_path : All the nodes on the way to the leaf.
        """
        return self.model_.apply(self._read(X, check_input))[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return the nodes that each row visits.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        check_input : bool, default=True
            False lets infinite values through. X is checked in all other ways.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            Ones at the nodes from the root to the leaf.

        See Also
        --------
        apply : Only the leaves.
        """
        return public_sparse(self.model_.decision_path(self._read(X, check_input)))


def describe_tree(
    estimator: Any, schema: Schema, classes: list[np.ndarray] | None, n_outputs: int
) -> None:
    """Set all of a tree estimator's fitted attributes but its model."""
    schema.publish(estimator)
    estimator.max_features_ = count_features(vars(estimator).get("max_features"), schema.n_features)
    estimator.n_outputs_ = n_outputs
    if classes is not None:
        n_classes = np.array([len(labels) for labels in classes], dtype=np.intp)
        estimator.classes_ = classes[0] if n_outputs == 1 else classes
        estimator.n_classes_ = n_classes[0] if n_outputs == 1 else n_classes
