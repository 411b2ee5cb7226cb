"""Read chosen columns at the rows of some nodes, however the columns are stored."""

from typing import Protocol

import numpy as np

from skensemble._engine.core.frontier import Nodes, Selection
from skensemble._engine.core.segments import Array, flatnonzero, gather
from skensemble._engine.depthwise.search.stored import SparseReader
from skensemble._engine.encoding.columns import Columns, DenseColumns, RawColumns, SparseColumns


class Reader(Protocol):
    """`wanted` is always (slots, nodes), or (slots, 1) if all nodes want the same columns."""

    def read(self, wanted: Array, nodes: Nodes) -> Array:
        """Return the codes, or the raw values, as (slots, rows)."""

    def varies(self, wanted: Array, nodes: Selection) -> Array:
        """Tell for each pair whether its rows differ."""


def reader_of(columns: Columns, n_trees: int) -> Reader:
    if isinstance(columns, SparseColumns):
        return SparseReader(columns, n_trees)
    assert isinstance(columns, DenseColumns | RawColumns)
    return _DenseReader(columns)


class _DenseReader:
    def __init__(self, columns: DenseColumns | RawColumns) -> None:
        self.columns = columns

    def read(self, wanted: Array, nodes: Nodes) -> Array:
        return read_table(self.columns.codes, wanted, nodes)

    def varies(self, wanted: Array, nodes: Selection) -> Array:
        if (flags := self.columns.flags) is None:
            return self._read_varies(wanted, nodes)
        bits, n_nodes = gather(flags.bits, nodes.rows, 0), len(nodes.sizes)
        bits ^= gather(bits, nodes.starts, 0).repeat(nodes.sizes, axis=0)
        varies = flags.bit(np.bitwise_or.reduceat(bits, nodes.starts), np.arange(n_nodes), wanted)
        if len(others := flatnonzero(gather(flags.place, wanted) < 0)):
            own = nodes.frontier.select(gather(nodes.index, others % n_nodes))
            varies.ravel()[others] = self._read_varies(gather(wanted, others)[None], own)[0]
        return varies

    def _read_varies(self, wanted: Array, nodes: Nodes) -> Array:
        values = self.read(wanted, nodes)
        first = nodes.spread(gather(values, nodes.starts, axis=1))
        differs = values != first
        if values.dtype.kind == "f" and self.columns.any_missing:
            differs &= (values == values) | (first == first)
        return nodes.any(differs)


def read_table(table: Array, wanted: Array, nodes: Nodes) -> Array:
    """As `Reader.read`, from a (columns, rows) array."""
    if wanted.shape[1] == 1:
        return gather(table, wanted * table.shape[1] + nodes.rows)
    index = nodes.spread(wanted * table.shape[1])
    index += nodes.rows
    return gather(table, index)
