"""Time one contender in a process of its own, so that its peak memory is its own too."""

import multiprocessing
import resource
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from time import perf_counter

from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

# A job is repeated until it has run this long, and its best time counts.
SECONDS = 0.3
_prepare = None  # the forked process inherits it, so that closures need no pickling


@dataclass
class Job:
    run: Callable[[], object]
    score: Callable[[object], float] | None = None  # of what `run` returned; lower is better


@dataclass
class Case:
    """One job, done by us and by each of some peers."""

    name: str
    peers: tuple[str, ...]
    prepare: Callable[[str], Job]  # takes the library
    cores: int = 1


@dataclass
class Result:
    seconds: float
    score: float | None
    megabytes: float


def _peak_megabytes():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def _run(cores):
    warnings.simplefilter("ignore")
    with threadpool_limits(cores):
        job, times = _prepare(), []
        before = _peak_megabytes()
        while sum(times) < SECONDS:
            start = perf_counter()
            outcome = job.run()
            times.append(perf_counter() - start)
            if len(times) == 1:
                megabytes = _peak_megabytes() - before
        get_reusable_executor(reuse=True).shutdown(
            kill_workers=True
        )  # or this process waits for them
        return Result(min(times), job.score and float(job.score(outcome)), megabytes)


def measure(prepare, cores):
    """Call `prepare` for a Job, and measure that. Memory is the rise of the resident peak."""
    global _prepare
    _prepare = prepare
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run, cores).result()
