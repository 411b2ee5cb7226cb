import pytest


@pytest.fixture(scope="package")
def client():
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        # The memory manager drops a worker's copy if it finds that worker between two tasks.
        dask.config.set({"distributed.scheduler.active-memory-manager.start": False}),
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
