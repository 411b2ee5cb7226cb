"""Temporary arrays cause no page faults under the allocator settings of Dask's workers."""

import os
import platform
import subprocess
import sys

import pytest

SCRIPT = """
import resource, numpy as np
from skensemble.dask._heap import reserve_heap

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        [np.ones(2**16) for _ in range(12)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

without, kept = faults(), reserve_heap()
print(without, faults(), sum(block.nbytes for block in kept))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has the setting")
def test_temporary_arrays_reuse_their_pages():
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    without, with_reserve, kept_bytes = map(int, output.split())
    assert with_reserve < without / 10
    assert kept_bytes < 10e6
