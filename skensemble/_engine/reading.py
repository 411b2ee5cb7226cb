"""Read chosen columns at the rows of some nodes, however the columns are stored."""

import numpy as np

from skensemble._engine.columns import Columns, DenseColumns, RawColumns, SparseColumns
from skensemble._engine.frontier import LARGE_NODE, Nodes, Selection
from skensemble._engine.segments import Array, gather, owners, ranges, where

# From this many columns on, whole rows are cheaper to gather than single values.
_WIDE = 32


class Reader:
    """Reads for one batch of trees.

    `wanted` is always (slots, nodes), or (slots, 1) if all nodes want the same columns.
    """

    def __init__(self, columns: Columns, n_trees: int) -> None:
        self.columns = columns
        if isinstance(columns, SparseColumns):
            self.entries_a_row = columns.by_row.nnz / columns.n_rows
            self._position = np.empty(n_trees * columns.n_rows, np.int32)
            self._placed: Nodes | None = None

    def read(self, wanted: Array, nodes: Nodes) -> Array:
        """Return the codes, or the raw values, as (slots, rows)."""
        columns = self.columns
        if isinstance(columns, SparseColumns):
            wanted = np.broadcast_to(wanted, (len(wanted), len(nodes.sizes)))
            codes = nodes.spread(gather(columns.zero_code, wanted))
            pair, row, stored = self.stored(wanted, nodes)
            codes[pair // len(nodes.sizes), row] = stored
            return codes
        assert isinstance(columns, DenseColumns | RawColumns)
        is_wide = wanted.shape[1] == 1 and len(wanted) >= max(_WIDE, columns.n_features // 8)
        if is_wide and columns.codes.itemsize <= 2:
            return gather(columns.by_row, nodes.rows, 0).T[wanted[:, 0]].copy(order="C")
        if len(nodes.entries) >= LARGE_NODE * wanted.shape[1]:
            return _read_one_by_one(columns.codes, wanted, nodes)
        if wanted.shape[1] == 1:
            return gather(columns.codes, wanted * columns.n_rows + nodes.rows)
        index = nodes.spread(wanted * columns.n_rows)
        index += nodes.rows
        return gather(columns.codes, index)

    def varies(self, wanted: Array, nodes: Nodes) -> Array:
        """Tell for each pair whether its rows differ."""
        if isinstance(self.columns, SparseColumns):
            pair, _, code = self.stored(wanted, nodes)
            n_stored = np.bincount(pair, minlength=wanted.size).reshape(wanted.shape)
            varies = (n_stored > 0) & (n_stored < nodes.sizes)
            some_code = np.empty(wanted.size, code.dtype)
            some_code[pair] = code
            varies.ravel()[pair[code != gather(some_code, pair)]] = True
            return varies
        values = self.read(wanted, nodes)
        first = nodes.spread(gather(values, nodes.starts, axis=1))
        differs = values != first
        if values.dtype.kind == "f" and self.columns.any_missing:
            differs &= (values == values) | (first == first)
        return np.logical_or.reduceat(differs, nodes.starts, axis=1)

    def stored(self, wanted: Array, nodes: Nodes) -> tuple[Array, Array, Array]:
        """Return the pair (slot * nodes + node), row position and code of each non-zero entry.

        A large node scans the wanted columns for its rows, a small one its rows for the columns.
        """
        columns = self.columns
        assert isinstance(columns, SparseColumns)
        counts = gather(columns.n_stored, wanted)
        by_row = nodes.sizes * (self.entries_a_row - 1) < counts.sum(axis=0)
        if by_row.all():
            return self._scan_rows(columns, wanted, nodes, np.arange(len(nodes.entries)))
        found = self._scan_columns(columns, wanted, nodes, counts * ~by_row)
        if by_row.any():
            small = where(by_row)
            positions = ranges(nodes.starts[small], nodes.sizes[small])
            more = self._scan_rows(columns, wanted, nodes, positions)
            pair, row, code = (np.concatenate(parts) for parts in zip(found, more, strict=True))
            return pair, row, code
        return found

    def _scan_columns(
        self, columns: SparseColumns, wanted: Array, nodes: Nodes, counts: Array
    ) -> tuple[Array, Array, Array]:
        n_nodes, stored = len(nodes.sizes), columns.by_column
        position, first = self._positions(nodes)
        pairs = where(counts.T != 0)  # node by node, so that one tree's positions stay in cache
        node, a_node = pairs // len(wanted), counts.sum(axis=0)
        sizes = gather(counts.T, pairs)
        entry = ranges(gather(stored.indptr, gather(wanted.T, pairs)), sizes)
        rows = (nodes.tree * columns.n_rows).repeat(a_node)
        rows += gather(stored.indices, entry)
        place = gather(position, rows)
        place -= first.astype(np.int32).repeat(a_node)
        hits = where(place.view(np.uint32) < nodes.sizes.astype(np.uint32).repeat(a_node))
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
        self, columns: SparseColumns, wanted: Array, nodes: Nodes, positions: Array
    ) -> tuple[Array, Array, Array]:
        (n_slots, n_nodes), stored = wanted.shape, columns.by_row
        rows, node = gather(nodes.rows, positions), gather(owners(nodes.sizes), positions)
        first = gather(stored.indptr, rows).astype(np.intp)
        counts = gather(stored.indptr, rows + 1) - first
        entry = ranges(first, counts)
        column = gather(stored.indices, entry)
        if n_slots == 1:
            hits = where(column == gather(wanted, node).repeat(counts))
        else:
            slots = np.zeros((n_nodes, columns.n_features), np.min_scalar_type(n_slots))
            slots[np.arange(n_nodes), wanted] = np.arange(1, n_slots + 1)[:, None]
            slot = gather(slots, (node * columns.n_features).repeat(counts) + column)
            hits = where(slot != 0)
        row = gather(np.arange(len(counts), dtype=np.int32).repeat(counts), hits)
        pair = gather(node, row)
        if n_slots > 1:
            pair += (gather(slot, hits).astype(np.intp) - 1) * n_nodes
        return pair, gather(positions, row), gather(stored.data, gather(entry, hits))


def _read_one_by_one(codes: Array, wanted: Array, nodes: Nodes) -> Array:
    """Gather straight from each column, which needs no index beyond the rows."""
    found = np.empty((len(wanted), len(nodes.entries)), codes.dtype)
    edges = [*nodes.starts.tolist()[: wanted.shape[1]], len(nodes.entries)]
    for start, stop, columns in zip(edges, edges[1:], wanted.T.tolist(), strict=False):
        rows = nodes.rows[start:stop]
        for column, out in zip(columns, found[:, start:stop], strict=True):
            codes[column].take(rows, None, out, "wrap")
    return found
