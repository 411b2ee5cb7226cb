"""The one place that calls joblib.

`joblib.parallel_config` overrides `prefer`, and supplies `n_jobs` when that is None.
"""

import multiprocessing
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Literal, TypeVar

import joblib
import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils import parallel as configured

from skensemble._input.subsets import WHOLE_TABLES, call_with_rows_of

Result = TypeVar("Result")
Preference = Literal["threads", "processes"] | None

# Workers idle at the end of a wave, so a wave gives each of them several tasks.
_TASKS_PER_WORKER_IN_WAVE = 4
# Rows times trees. A smaller share of a prediction is done before a thread has started.
_MIN_VISITS_PER_THREAD = 500_000
# Larger arrays reach processes through a file, whose removal takes joblib a tenth of a second.
_LARGEST_SENT = "4M"


def n_workers(n_jobs: int | None) -> int:
    """How many tasks would run at once, given `n_jobs` and the active `parallel_config`."""
    return effective_n_jobs(n_jobs)


def backend_is_chosen() -> bool:
    """Whether `parallel_config`, or an outer parallel call, has settled the backend."""
    # Only then does a hint make no difference.
    unhinted, hinted = get_active_backend()[0], get_active_backend(prefer="threads")[0]
    return type(unhinted) is type(hinted)


def processes_are_running() -> bool:
    """Whether joblib still has the worker processes of an earlier call, which it would reuse."""
    return any(child.name.startswith("Loky") for child in multiprocessing.active_children())


def iter_parallel(
    function: Callable[..., Result],
    tasks: Iterable[Any],
    *,
    shared: tuple[Any, ...] = (),
    n_jobs: int | None = None,
    prefer: Preference = None,
    require: Literal["sharedmem"] | None = None,
    is_plain: bool = False,
    pre_dispatch: int | str = "2*n_jobs",
) -> Iterator[Result]:
    """Yield `function(*shared, task)` for each task, in the order of the tasks.

    `require="sharedmem"` insists on threads whatever the configuration, as prediction should.
    `is_plain` says that the tasks need none of scikit-learn's settings, which spares worker
    processes the seconds that importing it takes.
    """
    workers = n_workers(n_jobs)
    if workers == 1:
        # Setting up joblib costs more than a small fit or prediction.
        yield from (function(*shared, task) for task in tasks)
        return

    hints: dict[str, Any]
    if require is not None:
        # The configured number of workers may be that of a cluster, so it is not for threads.
        hints = {"require": require}
    else:
        # joblib forgets a configured `n_jobs` when it follows a hint, so it is passed on.
        n_jobs = workers
        # Processes are joblib's default, and a hint at them would overrule the configuration.
        hints = {"prefer": prefer} if prefer == "threads" else {}
    backend, _ = get_active_backend(**hints)
    if is_plain:
        hints["max_nbytes"] = _LARGEST_SENT
    bound = partial(function, *shared)
    if not is_plain and (tables := WHOLE_TABLES.get()):
        bound = partial(call_with_rows_of, tables, bound)
    if hasattr(backend, "client"):
        bound = _keep_on_cluster(backend.client, bound)
    library = joblib if is_plain else configured
    calls = (library.delayed(operator.call)(bound, task) for task in tasks)
    if backend.supports_return_generator:
        parallel = library.Parallel(
            n_jobs, return_as="generator", pre_dispatch=pre_dispatch, **hints
        )
        yield from parallel(calls)
        return
    with library.Parallel(n_jobs, pre_dispatch=pre_dispatch, **hints) as parallel:
        while wave := list(islice(calls, _TASKS_PER_WORKER_IN_WAVE * workers)):
            yield from parallel(wave)


def _keep_on_cluster(client: Any, bound: Callable[..., Any]) -> Any:
    """A Dask future of `bound`, so that its data is sent once and not with each task.

    What joblib scatters is lost with the worker that holds it. The result of a task is made again.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(partial, bound), pure=False)


def map_row_blocks(
    n_trees: int, n_jobs: int | None, function: Callable[[Any], np.ndarray], matrix: Any
) -> np.ndarray:
    """Apply `function` to the matrix, in blocks of rows on threads where that pays off."""
    n_rows = matrix.shape[0]
    most = min(n_rows, n_rows * n_trees // _MIN_VISITS_PER_THREAD)
    n_blocks = min(most, n_workers(n_jobs)) if most > 1 else 1
    if n_blocks == 1:
        return function(matrix)
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    blocks = (
        matrix[n_rows * i // n_blocks : n_rows * (i + 1) // n_blocks] for i in range(n_blocks)
    )
    return np.concatenate(
        list(iter_parallel(function, blocks, n_jobs=n_blocks, require="sharedmem"))
    )
