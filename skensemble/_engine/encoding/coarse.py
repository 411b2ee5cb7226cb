"""Let forests search on bins: grow on each value's bin, then move the thresholds to bin edges."""

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.core.task import Matrix
from skensemble._engine.core.threads import Threads
from skensemble._engine.core.tree import Tree
from skensemble._engine.encoding.binning import Binner, bin_dense, bin_sparse


class Coarse:
    """`matrix` is X with bin numbers in the numeric columns that have more than `max_bins` values.

    Zero's bin has the number zero, so that sparse data stays sparse.
    """

    def __init__(self, X: Matrix, n_levels: Array, max_bins: int, weight: Array | None) -> None:
        binner = Binner(np.asarray(n_levels) > 0, max_bins, min_rows=1)
        if scipy.sparse.issparse(X):
            self.matrix = scipy.sparse.csc_array(X, copy=True)
            self.matrix.eliminate_zeros()
            cells, stored, _ = bin_sparse(self.matrix, binner, weight)
            bins = np.split(stored.data, stored.indptr[1:-1])
            values = np.split(self.matrix.data, self.matrix.indptr[1:-1])
        else:
            self.matrix = np.array(X, order="F")
            cells, by_column = bin_dense(self.matrix, binner, weight, Threads())
            bins, values = list(by_column), list(self.matrix.T)
        self._edge, self._zero_cell = cells.edge, np.full(X.shape[1], -1)
        for column in flatnonzero(cells.is_merged[: cells.n_numeric]).tolist():
            feature, first = cells.feature[column], cells.first[column]
            zero_bin = np.count_nonzero(cells.edge[first : first + cells.width[column]] < 0)
            self._zero_cell[feature], own = first + zero_bin, values[feature]
            np.subtract(bins[column], float(zero_bin), out=own, where=own == own)

    def restore(self, tree: Tree) -> Tree:
        """Return a tree that was grown on `matrix`, for the values themselves."""
        threshold, zero_cell = tree.threshold.copy(), gather(self._zero_cell, tree.feature)
        nodes = flatnonzero((zero_cell >= 0) & (threshold < np.inf))
        last_left = np.floor(gather(threshold, nodes)).astype(np.intp)
        threshold[nodes] = gather(self._edge, gather(zero_cell, nodes) + last_left)
        return tree.replace(threshold=threshold)
