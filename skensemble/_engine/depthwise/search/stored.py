"""Find the stored entries that sparse columns have in some nodes."""

import numpy as np

from skensemble._engine.core.frontier import Nodes, Selection
from skensemble._engine.core.segments import (
    Array,
    flatnonzero,
    gather,
    narrowest,
    ranges,
    starts_of,
)
from skensemble._engine.encoding.columns import SparseColumns
from skensemble._engine.encoding.lines import CHUNK


class SparseReader:
    """A `Reader` of sparse columns, for one batch of trees."""

    def __init__(self, columns: SparseColumns, n_trees: int) -> None:
        self.columns, (self._rows, self._columns) = columns, columns.lines
        self._chunks_a_row = self._rows.n_chunks.mean()
        self._position = np.empty(n_trees * (columns.n_rows + 1), np.int32)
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
        n_chunks = gather(self._columns.n_chunks, wanted)
        by_row = nodes.sizes * self._chunks_a_row < n_chunks.sum(axis=0)
        if (n_small := np.count_nonzero(by_row)) == len(by_row):
            return self._scan_rows(wanted, nodes, np.arange(n_small))
        if not n_small:
            return self._scan_columns(wanted, nodes, np.arange(len(by_row)), n_chunks)
        large, small = flatnonzero(~by_row), flatnonzero(by_row)
        found = self._scan_columns(
            gather(wanted, large, 1), nodes, large, gather(n_chunks, large, 1)
        )
        more = self._scan_rows(gather(wanted, small, 1), nodes, small)
        pair, row, code = map(np.concatenate, zip(found, more, strict=True))
        return pair, row, code

    def _scan_columns(
        self, wanted: Array, nodes: Nodes, index: Array, n_chunks: Array
    ) -> tuple[Array, Array, Array]:
        """Scan for the nodes `index`, one after another, so that a tree's places stay in cache."""
        lines, (position, first) = self._columns, self._positions(nodes)
        chunks, owner = lines.chunks_of(wanted.T.ravel(), n_chunks.T.ravel())
        of_nodes = np.array([nodes.tree * (lines.n_places + 1), first, nodes.sizes], np.int32)
        offset, first, size = gather(of_nodes, index, 1).repeat(n_chunks.sum(axis=0) * CHUNK, 1)
        offset += gather(lines.indices, chunks, 0).ravel()
        place = gather(position, offset)
        place -= first
        hits = flatnonzero(place.view(np.uint32) < size.view(np.uint32))
        owner = gather(owner, hits // CHUNK)
        pairs = (index[:, None] + np.arange(len(wanted)) * len(nodes.sizes)).ravel()
        starts = gather(nodes.starts, index).repeat(len(wanted))
        return (
            gather(pairs, owner),
            gather(starts, owner) + gather(place, hits),
            lines.codes_at(chunks, hits),
        )

    def _positions(self, nodes: Nodes) -> tuple[Array, Array]:
        """Return where each (tree, row) lies in the frontier, and where these nodes begin there."""
        frontier = nodes.frontier if isinstance(nodes, Selection) else nodes
        if frontier is not self._placed:
            self._placed, self._position[:] = frontier, -1
            own = frontier.spread(frontier.tree * (self.columns.n_rows + 1))
            own += frontier.rows
            self._position[own] = np.arange(len(own), dtype=np.int32)
        if isinstance(nodes, Selection):
            return self._position, gather(frontier.starts, nodes.index)
        return self._position, nodes.starts

    def _scan_rows(self, wanted: Array, nodes: Nodes, index: Array) -> tuple[Array, Array, Array]:
        """Scan the rows of the nodes `index`."""
        lines, n_slots, sizes = self._rows, len(wanted), gather(nodes.sizes, index)
        positions = ranges(gather(nodes.starts, index), sizes)
        rows = gather(nodes.rows, positions)
        n_chunks = gather(lines.n_chunks, rows)
        chunks, owner = lines.chunks_of(rows, n_chunks)
        a_node = np.add.reduceat(n_chunks, starts_of(sizes)) * CHUNK
        column = gather(lines.indices, chunks, 0).ravel()
        if n_slots == 1:
            hits = flatnonzero(column == wanted[0].astype(np.int32).repeat(a_node))
        else:
            offset = np.arange(len(index)) * (lines.n_places + 1)
            slots = np.zeros(len(index) * (lines.n_places + 1), narrowest(n_slots))
            slots[(wanted + offset).T] = np.arange(1, n_slots + 1, dtype=slots.dtype)
            cell = offset.astype(np.int32 if len(slots) < 2**31 else np.intp).repeat(a_node)
            cell += column
            slot = gather(slots, cell)
            hits = flatnonzero(slot != 0)
        owner = gather(owner, hits // CHUNK)
        pair = gather(index.repeat(sizes), owner)
        if n_slots > 1:
            pair += (gather(slot, hits).astype(np.intp) - 1) * len(nodes.sizes)
        return pair, gather(positions, owner), lines.codes_at(chunks, hits)
