"""Time one contender in a process of its own, so that its peak memory is its own too."""

import multiprocessing
import resource
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from time import perf_counter, process_time

from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

# A job runs at least so often and so long, and its best time counts.
RUNS, SECONDS = 3, 0.05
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


def _run(contender, n_runs):
    warnings.simplefilter("ignore")
    with threadpool_limits(cores_of(contender)):
        job, before = _prepare(contender), _peak_megabytes()
        outcome, first = _timed(job)
        megabytes, times = _peak_megabytes() - before, [first]
        while len(times) < n_runs or sum(seconds for seconds, _ in times) < SECONDS:
            times.append(_timed(job)[1])
        error = job.score and float(job.score(outcome))
    if multiprocessing.active_children():  # or this process would wait for them
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    seconds, cpu_seconds = min(times)
    return {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "first_seconds": first[0],
        "runs": len(times),
        "error": error,
        "megabytes": round(megabytes),
    }


def _run_forked(contender, n_runs):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run, contender, n_runs).result()


def measure(case, contender):
    """Return a contender's figures for a case. Memory is the rise of the resident peak."""
    global _prepare
    _prepare = case.prepare
    if "first fit" not in contender:
        return _run_forked(contender, RUNS)
    firsts = [_run_forked(contender, 1) for _ in range(RUNS)]
    return min(firsts, key=lambda found: found["seconds"]) | {"runs": RUNS}
