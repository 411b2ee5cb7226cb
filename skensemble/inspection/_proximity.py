"""How often rows share a leaf."""

from typing import Any

import numpy as np
from scipy import sparse

from skensemble.inspection._models import check_own_trees
from skensemble.tree._outputs import public_sparse


def proximity(forest: Any, X: Any, Y: Any = None) -> Any:
    """Compute the share of the trees in which two rows reach the same leaf.

    Parameters
    ----------
    forest : estimator
        A fitted forest of any kind, or bagged trees.
    X : array-like, sparse matrix or data frame of shape (n_samples_X, n_features)
        Any rows.
    Y : array-like, sparse matrix or data frame of shape (n_samples_Y, n_features), default=None
        The rows to compare them with. By default, X itself.

    Returns
    -------
    sparse matrix of shape (n_samples_X, n_samples_Y)
        In CSR format. Only the pairs that meet in some leaf are stored; with large leaves that is
        most pairs, so pass X in parts.

    Examples
    --------
    >>> from skensemble.ensemble import ExtraTreesClassifier
    >>> from skensemble.inspection import proximity
    >>> forest = ExtraTreesClassifier().fit([[0], [1]], ["a", "b"])
    >>> proximity(forest, [[0], [1]], [[-5], [0], [7]]).toarray().tolist()
    [[1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    check_own_trees(forest, "forest")
    leaves = _leaf_indicator(forest, X)
    shared = leaves @ (leaves if Y is None else _leaf_indicator(forest, Y)).T
    shared.data /= len(forest)
    shared.sort_indices()
    return public_sparse(shared)


def _leaf_indicator(forest: Any, X: Any) -> sparse.csr_array:
    """Ones at each row's leaves, among the nodes of all trees."""
    starts = np.cumsum([0] + [tree.n_nodes for tree in forest._member_trees()])
    leaves = forest._by_rows(forest._predictor().leaves, forest._read(X)) + starts[:-1]
    # scikit-learn's estimators take only 32-bit indices, which a product keeps where it can.
    index = np.int32 if max(leaves.size, starts[-1]) < 2**31 else np.int64
    row_starts = np.arange(0, leaves.size + 1, len(forest), dtype=index)
    parts = np.ones(leaves.size), leaves.ravel().astype(index), row_starts
    return sparse.csr_array(parts, shape=(len(leaves), starts[-1]))
