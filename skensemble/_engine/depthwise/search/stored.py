"""Find the stored entries that sparse columns have in some nodes."""

import numpy as np

from skensemble._engine.core.frontier import Nodes, Selection
from skensemble._engine.core.segments import Array, flatnonzero, gather, ranges
from skensemble._engine.encoding.columns import SparseColumns


class SparseReader:
    """A `Reader` of sparse columns, for one batch of trees."""

    def __init__(self, columns: SparseColumns, n_trees: int) -> None:
        self.columns, self.entries_a_row = columns, columns.by_row.nnz / columns.n_rows
        self._position = np.empty(n_trees * columns.n_rows, np.int32)
        self._placed: Nodes | None = None

    def read(self, wanted: Array, nodes: Nodes) -> Array:
        wanted = np.broadcast_to(wanted, (len(wanted), len(nodes.sizes)))
        codes = nodes.spread(gather(self.columns.zero_code, wanted))
        pair, row, stored = self.stored(wanted, nodes)
        codes[pair // len(nodes.sizes), row] = stored
        return codes

    def varies(self, wanted: Array, nodes: Nodes) -> Array:
        pair, _, code = self.stored(wanted, nodes)
        n_stored = np.bincount(pair, minlength=wanted.size).reshape(wanted.shape)
        varies = (n_stored > 0) & (n_stored < nodes.sizes)
        some_code = np.empty(wanted.size, code.dtype)
        some_code[pair] = code
        varies.ravel()[pair[code != gather(some_code, pair)]] = True
        return varies

    def stored(self, wanted: Array, nodes: Nodes) -> tuple[Array, Array, Array]:
        """Return the pair (slot * nodes + node), row position and code of each non-zero entry.

        A large node scans the wanted columns for its rows, a small one its rows for the columns.
        """
        counts = gather(self.columns.n_stored, wanted)
        by_row = nodes.sizes * (self.entries_a_row - 1) < counts.sum(axis=0)
        if by_row.all():
            return self._scan_rows(wanted, nodes, np.arange(len(nodes.entries)))
        found = self._scan_columns(wanted, nodes, counts * ~by_row)
        if by_row.any():
            small = flatnonzero(by_row)
            positions = ranges(nodes.starts[small], nodes.sizes[small])
            more = self._scan_rows(wanted, nodes, positions)
            pair, row, code = (np.concatenate(parts) for parts in zip(found, more, strict=True))
            return pair, row, code
        return found

    def _scan_columns(
        self, wanted: Array, nodes: Nodes, counts: Array
    ) -> tuple[Array, Array, Array]:
        n_nodes, stored = len(nodes.sizes), self.columns.by_column
        position, first = self._positions(nodes)
        pairs = flatnonzero(
            counts.T != 0
        )  # node by node, so that one tree's positions stay in cache
        node, a_node = pairs // len(wanted), counts.sum(axis=0)
        sizes = gather(counts.T, pairs)
        entry = ranges(gather(stored.indptr, gather(wanted.T, pairs)), sizes)
        rows = (nodes.tree * self.columns.n_rows).repeat(a_node)
        rows += gather(stored.indices, entry)
        place = gather(position, rows)
        place -= first.astype(np.int32).repeat(a_node)
        hits = flatnonzero(place.view(np.uint32) < nodes.sizes.astype(np.uint32).repeat(a_node))
        owner = gather(np.arange(len(pairs), dtype=np.int32).repeat(sizes), hits).astype(np.intp)
        pair = gather((pairs - node * len(wanted)) * n_nodes + node, owner)
        row = gather(gather(nodes.starts, node), owner) + gather(place, hits)
        return pair, row, gather(stored.data, gather(entry, hits))

    def _positions(self, nodes: Nodes) -> tuple[Array, Array]:
        """Return where each (tree, row) lies in the frontier, and where these nodes begin there."""
        frontier = nodes.frontier if isinstance(nodes, Selection) else nodes
        if frontier is not self._placed:
            self._placed, self._position[:] = frontier, -1
            own = frontier.spread(frontier.tree * self.columns.n_rows)
            own += frontier.rows
            self._position[own] = np.arange(len(own), dtype=np.int32)
        if isinstance(nodes, Selection):
            return self._position, gather(frontier.starts, nodes.index)
        return self._position, nodes.starts

    def _scan_rows(
        self, wanted: Array, nodes: Nodes, positions: Array
    ) -> tuple[Array, Array, Array]:
        (n_slots, n_nodes), stored = wanted.shape, self.columns.by_row
        rows, node = gather(nodes.rows, positions), gather(nodes.owner, positions)
        first = gather(stored.indptr, rows).astype(np.intp)
        counts = gather(stored.indptr, rows + 1) - first
        entry = ranges(first, counts)
        column = gather(stored.indices, entry)
        if n_slots == 1:
            hits = flatnonzero(column == gather(wanted, node).repeat(counts))
        else:
            slots = np.zeros((n_nodes, self.columns.n_features), np.min_scalar_type(n_slots))
            slots[np.arange(n_nodes), wanted] = np.arange(1, n_slots + 1)[:, None]
            slot = gather(slots, (node * self.columns.n_features).repeat(counts) + column)
            hits = flatnonzero(slot != 0)
        row = gather(np.arange(len(counts), dtype=np.int32).repeat(counts), hits)
        pair = gather(node, row)
        if n_slots > 1:
            pair += (gather(slot, hits).astype(np.intp) - 1) * n_nodes
        return pair, gather(positions, row), gather(stored.data, gather(entry, hits))
