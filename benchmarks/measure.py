"""Time each contender in a process of its own, so that its peak memory is its own too.

They take turns, so that a slow spell of the machine falls on all of them alike.
"""

import multiprocessing
import resource
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from time import perf_counter, process_time

from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

# A job has so many turns, in each of which it runs for at least so long. Its best time counts.
RUNS, SECONDS = 3, 0.02
_prepare = None  # the forked process inherits it, so that closures need no pickling
_job = None  # of this process, between its turns


@dataclass
class Job:
    run: Callable[[], object]
    score: Callable[[object], float] | None = None  # of what `run` returned; lower is better


@dataclass
class Case:
    """One job, done by us and by each of some peers."""

    name: str
    peers: tuple[str, ...]
    prepare: Callable[[str], Job]  # takes the contender


def cores_of(contender):
    return 2 if "two cores" in contender else 1


def _peak_megabytes():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def _timed(job):
    start, cpu_start = perf_counter(), process_time()
    outcome = job.run()
    return outcome, (perf_counter() - start, process_time() - cpu_start)


def _turn(contender):
    """Return the times of some runs. The first turn also gives the error and the memory."""
    global _job
    warnings.simplefilter("ignore")
    with threadpool_limits(cores_of(contender)):
        is_first = _job is None
        _job = _job or _prepare(contender)
        before = _peak_megabytes()
        outcome, first = _timed(_job)
        megabytes, times = _peak_megabytes() - before, [first]
        while sum(seconds for seconds, _ in times) < SECONDS:
            times.append(_timed(_job)[1])
        error = float(_job.score(outcome)) if is_first and _job.score else None
    return times, {"error": error, "megabytes": round(megabytes)}


def _stop_workers():
    if multiprocessing.active_children():  # or this process would wait for them
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def measure(case, contenders):
    """Return each contender's figures for a case. Memory is the rise of the resident peak."""
    global _prepare
    _prepare, pools, times, figures = case.prepare, {}, {each: [] for each in contenders}, {}
    with ExitStack() as stack:
        for contender in contenders * RUNS:
            if contender not in pools or "first fit" in contender:
                fork = multiprocessing.get_context("fork")
                pools[contender] = pool = stack.enter_context(ProcessPoolExecutor(1, fork))
                stack.callback(pool.submit, _stop_workers)
            own, of_turn = pools[contender].submit(_turn, contender).result()
            times[contender] += own
            figures.setdefault(contender, of_turn)
    return {
        contender: dict(zip(("seconds", "cpu_seconds"), min(own), strict=True))
        | {"first_seconds": own[0][0], "runs": len(own), **figures[contender]}
        for contender, own in times.items()
    }
