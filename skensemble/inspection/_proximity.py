"""How often rows share a leaf."""

from typing import Any

from skensemble._estimator.base import read_rows, row_mapper
from skensemble._estimator.outputs import public_sparse
from skensemble.inspection._models import bagged_trees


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

    See Also
    --------
    skensemble.RandomTreesEmbedding : Codes rows by the leaves that they reach.

    References
    ----------
    .. [1] A. Liaw and M. Wiener, "Classification and Regression by randomForest", R News
       2(3), 18-22, 2002.

    Examples
    --------
    >>> from skensemble.ensemble import ExtraTreesClassifier
    >>> from skensemble.inspection import proximity
    >>> forest = ExtraTreesClassifier().fit([[0], [1]], ["a", "b"])
    >>> proximity(forest, [[0], [1]], [[-5], [0], [7]]).toarray().tolist()
    [[1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    model = bagged_trees(forest, "forest")
    map_rows = row_mapper(forest, model)
    leaves = model.leaf_indicator(read_rows(forest, X), map_rows)
    others = leaves if Y is None else model.leaf_indicator(read_rows(forest, Y), map_rows)
    shared = leaves @ others.T
    shared.data /= len(model)
    shared.sort_indices()
    return public_sparse(shared)
