import os
import threading
from dataclasses import dataclass

import numpy as np
import pytest
import sklearn
from joblib import parallel_config
from joblib.parallel import ThreadingBackend

from skensemble._estimator.parallel import backend_is_chosen, iter_parallel


class BackendWithoutGenerators(ThreadingBackend):
    supports_retrieve_callback = False


@dataclass
class Table:
    values: np.ndarray


def run_parallel(*args, **kwargs):
    return list(iter_parallel(*args, **kwargs))


def where(task):
    return os.getpid(), threading.get_ident()


def is_mapped(table, task):
    return isinstance(table.values, np.memmap)


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", BackendWithoutGenerators()])
def test_results_are_in_order(backend):
    with parallel_config(backend=backend, n_jobs=2):
        results = run_parallel(pow, range(30), shared=(2,))
    assert results == [2**task for task in range(30)]


def test_a_backend_without_generators_reports_before_the_last_task():
    started = []
    with parallel_config(backend=BackendWithoutGenerators(), n_jobs=2):
        results = iter_parallel(started.append, range(100))
        next(results)
        assert 0 < len(started) < 100
        assert len(list(results)) == 99


@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        ({}, {"prefer": "processes"}, "caller"),
        ({}, {"n_jobs": 2, "prefer": "threads"}, "thread"),
        ({}, {"n_jobs": 2, "prefer": "processes"}, "process"),
        ({"n_jobs": 2}, {"prefer": "threads"}, "thread"),
        ({"n_jobs": 2}, {"n_jobs": 1}, "caller"),
        ({"backend": "loky", "n_jobs": 2}, {"prefer": "threads"}, "process"),
        ({"backend": "threading", "n_jobs": 2}, {"prefer": "processes"}, "thread"),
        ({"prefer": "threads"}, {"n_jobs": 2, "prefer": "processes"}, "thread"),
        ({"require": "sharedmem"}, {"n_jobs": 2, "prefer": "processes"}, "thread"),
        ({"backend": "loky"}, {"n_jobs": 2, "require": "sharedmem"}, "thread"),
    ],
)
def test_the_configuration_decides_where_tasks_run(config, options, expected):
    with parallel_config(**config):
        places = run_parallel(where, range(4), **options)
    for place in places:
        found = "process" if place[0] != os.getpid() else "thread"
        assert ("caller" if place == where(0) else found) == expected


def test_a_backend_is_chosen_only_by_naming_it():
    with parallel_config(n_jobs=2):
        assert not backend_is_chosen()
    with parallel_config(backend="loky"):
        assert backend_is_chosen()


def test_processes_map_the_arrays_inside_shared_objects():
    table = Table(np.zeros(300_000))
    assert all(run_parallel(is_mapped, range(3), shared=(table,), n_jobs=2, prefer="processes"))


def test_workers_see_scikit_learns_configuration():
    with sklearn.config_context(working_memory=123):
        seen = run_parallel(lambda _: sklearn.get_config()["working_memory"], range(2), n_jobs=2)
    assert seen == [123, 123]


def test_an_error_in_a_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_parallel(divmod, [1, 0, 2], shared=(1,), n_jobs=2, prefer="threads")
