"""The stored entries of a sparse matrix, laid out for reading many of its rows or columns."""

from __future__ import annotations

import numpy as np
import scipy

from skensemble._engine.core.segments import Array, gather, owners, ranges, starts_of

# NumPy gathers this many indices at the cost of one.
CHUNK = 8


class Lines:
    """The rows of a CSR matrix or the columns of a CSC one, each padded to whole *chunks*.

    The padding has the index that follows the last one, `n_places`.
    """

    def __init__(self, matrix: scipy.sparse.csr_array | scipy.sparse.csc_array) -> None:
        self.n_places = matrix.shape[matrix.format == "csr"]
        counts = np.diff(matrix.indptr).astype(np.intp)
        self.n_chunks = -(-counts // CHUNK)
        self._first, total = starts_of(self.n_chunks), int(self.n_chunks.sum())
        self.indices = np.full((total, CHUNK), self.n_places, np.int32)
        self._codes = np.zeros(total * CHUNK, matrix.dtype)
        stored = ranges(self._first * CHUNK, counts)
        self.indices.ravel()[stored], self._codes[stored] = matrix.indices, matrix.data

    def chunks_of(self, lines: Array, n_chunks: Array) -> tuple[Array, Array]:
        """Return the chunks of some lines, which have `n_chunks`, and the owner of each."""
        owner = owners(n_chunks)
        chunks = gather(gather(self._first, lines) - starts_of(n_chunks), owner)
        chunks += np.arange(len(chunks))
        return chunks, owner

    def codes_at(self, chunks: Array, places: Array) -> Array:
        """Return the codes at some flat places among these chunks."""
        return gather(self._codes, gather(chunks, places // CHUNK) * CHUNK + (places & (CHUNK - 1)))
