"""Keep a worker from asking the system anew for the memory of each temporary array.

Dask sets `MALLOC_TRIM_THRESHOLD_`, with which glibc maps every array of over 128 kB afresh, unless
the heap already has room for it. The page faults would double the time of a round of boosting.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

# 48 MB, in blocks that are small enough to come from the heap.
_N_BLOCKS, _BLOCK = 400, 120_000


def reserve_heap() -> list[np.ndarray]:
    """Make room in this thread's heap, which lasts while the result is kept.

    A heap shrinks only from its end, so the last block of each stretch holds the rest open.
    """
    blocks = [np.empty(_BLOCK, np.uint8) for _ in range(_N_BLOCKS)]
    return blocks[-1:] + [
        block
        for block, following in pairwise(blocks)
        if not 0 < following.ctypes.data - block.ctypes.data < 2 * _BLOCK
    ]


@contextmanager
def reserved_heap() -> Iterator[object]:
    """As `reserve_heap`, for the length of one task."""
    blocks = reserve_heap()
    yield blocks
