"""Shards that live on the workers of a cluster.

Each worker hosts one actor, with a shard for each of its threads. A request to an actor goes
straight to its worker, which takes a fraction of the time that a task spends in the scheduler.
"""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, Self

from skensemble._engine.core.segments import search_settings
from skensemble._engine.core.threads import Threads, stretches
from skensemble._engine.histogram.shard import Shard, Table
from skensemble._engine.histogram.shards import Shards
from skensemble.dask._heap import reserve_heap

_LATENCY = 48  # see `Shards.latency`
_SECONDS_BETWEEN_CHECKS = 0.5
_ROWS_A_THREAD = 1 << 15  # With fewer, a worker's threads would only wait for the GIL.


class Host:
    """The actor. ``make(table, rows, pieces)`` gives the shard of each of its `parts`."""

    def __init__(self, make: Callable[..., Shard], table: Table, parts: list[Any]) -> None:
        threads = Threads(len(parts))
        shards = threads.map(lambda part: make(table, *part), parts)
        self._shards, self._n_answered = Shards(table, shards, threads), 0

    def answer(self, number: int, message: bytes) -> bytes:
        # Dask makes a lost actor anew, without the scores of the rounds so far.
        if number != self._n_answered:
            raise ConnectionError("The worker was restarted.")
        if not number:  # Each thread has a heap of its own, and another one made the actor.
            self._reserves = self._shards.ask(lambda _: reserve_heap())
        self._n_answered += 1
        method, arguments = pickle.loads(message)
        with search_settings():
            return pickle.dumps(method(self._shards, *arguments))


class ClusterShards(Shards):
    """Gives each of the workers an equal stretch of the rows, and frees them on exit.

    ``pieces_of(spans)`` returns for each slice of the rows the futures that `make` needs.
    """

    def __init__(
        self,
        client: Any,
        table: Table,
        make: Callable[..., Shard],
        pieces_of: Callable[[list[slice]], list[Any]],
    ) -> None:
        self.table, self.latency, self._client, self._n_sent = table, _LATENCY, client, 0
        client.wait_for_workers(1, timeout=60)
        threads = dict(islice(client.nthreads().items(), table.n_rows))
        most = max(1, table.n_rows // len(threads) // _ROWS_A_THREAD)
        counts = {worker: min(count, most) for worker, count in threads.items()}
        spans = stretches(table.n_rows, sum(counts.values()))
        parts = zip([span.start for span in spans], pieces_of(spans), strict=True)
        submit = partial(client.submit, Host, make, table, actor=True, pure=False)
        self._futures = {
            worker: submit(list(islice(parts, count)), workers=[worker])
            for worker, count in counts.items()
        }

    def __enter__(self) -> Self:
        try:
            self._hosts = list(map(self._result, self._futures.values()))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.cancel(list(self._futures.values()))

    def ask(self, request: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(chain.from_iterable(self._send(Shards.ask, (request, *arguments))))

    def node_sums(self, request: Callable[..., Any], *arguments: Any) -> Any:
        # A worker adds up its own shards, so that it sends one histogram for each node.
        by_worker = self._send(Shards.node_sums, (request, *arguments))
        return Shards(self.table, by_worker).node_sums(lambda sums: sums)

    def _send(self, method: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
        """Return ``method(shards, *arguments)`` for the shards of each worker."""
        message, number = pickle.dumps((method, arguments)), self._n_sent
        self._n_sent += 1
        if any(future.status != "finished" for future in self._futures.values()):
            raise self._loss_of_a_worker()
        pending = [host.answer(number, message) for host in self._hosts]
        return [pickle.loads(self._result(each)) for each in pending]

    def _result(self, future: Any) -> Any:
        """Wait for as long as all workers are there. Dask would wait for a lost one for ever."""
        while True:
            try:
                return future.result(timeout=_SECONDS_BETWEEN_CHECKS)
            except TimeoutError:
                if self._futures.keys() - self._client.nthreads().keys():
                    raise self._loss_of_a_worker() from None
            except OSError as error:
                raise self._loss_of_a_worker() from error

    def _loss_of_a_worker(self) -> RuntimeError:
        return RuntimeError(
            "A worker died or left the cluster, and its rows with it, so fit_boosting cannot go "
            "on. The worker's log tells why; the usual cause is too little memory."
        )
