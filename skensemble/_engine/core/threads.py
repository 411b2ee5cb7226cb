"""Threads for work that releases the GIL. The calling thread does the first share itself."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class Threads:
    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(count - 1, 1))  # it starts threads only on demand

    def map(self, function: Callable[[Any], _Result], items: Sequence[Any]) -> list[_Result]:
        """Return the function's result for each item. Each thread takes a stretch of them."""

        def run(stretch: slice) -> list[_Result]:
            return [function(item) for item in items[stretch]]

        own, *shares = stretches(len(items), self.count)
        others = [self._pool.submit(run, share) for share in shares]
        return run(own) + [result for other in others for result in other.result()]


def stretches(n_items: int, count: int) -> list[slice]:
    """Cut the items into `count` even slices, or fewer if one would be empty."""
    count = min(count, n_items)
    return [slice(*ends) for ends in pairwise(n_items * i // count for i in range(count + 1))]
