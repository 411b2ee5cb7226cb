"""Send a request to all shards, and combine their answers."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from skensemble._engine.core.segments import Array, search_settings
from skensemble._engine.core.threads import Threads
from skensemble._engine.histogram.shard import NodeSums, Shard, Table
from skensemble._engine.histogram.totals import units_for

_Answer = TypeVar("_Answer")


class Shards:
    """Shards in this process. For others, override `ask` and set `latency`."""

    def __init__(
        self, table: Table, shards: Sequence[Shard], threads: Threads | None = None
    ) -> None:
        self.table, self._shards, self._threads = table, shards, threads or Threads()
        # About how many times as long a request takes as in one thread, besides the work on its
        # rows. The slower it is, the more nodes share one. It cannot change a tree.
        self.latency = 1 if len(shards) == 1 else 4

    def ask(self, request: Callable[..., _Answer], *arguments: Any) -> list[_Answer]:
        """Return ``request(shard, *arguments)`` for each shard, in the order of their rows."""
        if len(self._shards) == 1:
            return [request(self._shards[0], *arguments)]
        return self._threads.map(lambda shard: answer(shard, request, arguments), self._shards)

    def node_sums(self, request: Callable[..., NodeSums | None], *arguments: Any) -> Any:
        """Return the `NodeSums` of all rows, if the request asks for any."""
        total, *others = self.ask(request, *arguments)
        for other in others:
            for sums, part in zip(total or (), other or (), strict=True):
                if sums is not None:
                    sums += part
        return total

    def totals(self, largest: Sequence[Array]) -> tuple[Array, Array]:
        """End the sums that the shards began with these answers. Return the largest value too."""
        of_all = reduce(np.maximum, largest)
        units = units_for(of_all, self.table.n_rows)
        totals = reduce(np.add, self.ask(Shard.end_sums, units)) * units
        return np.where(np.isfinite(of_all), totals, of_all), of_all


def answer(shard: Shard, request: Callable[..., _Answer], arguments: Sequence[Any]) -> _Answer:
    """Run a request in another thread or process than the grower's."""
    with search_settings():
        return request(shard, *arguments)
