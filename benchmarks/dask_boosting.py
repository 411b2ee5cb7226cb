"""Histogram boosting on a Dask cluster of two workers: ``python -m benchmarks.dask_boosting``.

The parts are `speed` (beside a local fit and lightgbm.dask), `traffic` (what a tree sends, and what
follows for a large cluster), `memory` (more data than the workers may hold) and `gil` (needs
py-spy). For one core against two, and local memory, run ``python -m benchmarks million``.
"""

import argparse
import logging
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter, process_time
from unittest.mock import patch

import dask.array as da
import numpy as np
import psutil
from dask import delayed
from distributed import Client, wait
from sklearn.metrics import log_loss

from skensemble import HistGradientBoostingClassifier
from skensemble.dask import _boosting, fit_boosting
from skensemble.dask._shards import ClusterShards

FEATURES = 28
LARGE_WORKERS, LARGE_ROWS, BYTES_A_SECOND, NETWORK_SECONDS = 100, 10**10, 10e9 / 8, 0.0005


def block(seed, n_rows, n_features=FEATURES):
    """Return rows whose last column is the label."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n_rows, n_features + 1))
    x = rows.T
    score = x[0] * x[1] + np.sin(2 * x[2]) + np.abs(x[3]) - 0.8 + x[4:14].sum(axis=0) / 3
    rows[:, -1] = score + x[-1] > 0
    return rows


def collection(n_rows, n_partitions, n_features=FEATURES):
    shape = n_rows // n_partitions, n_features + 1
    parts = [delayed(block)(seed + 1, shape[0], n_features) for seed in range(n_partitions)]
    rows = da.concatenate([da.from_delayed(part, shape, float) for part in parts])
    return rows[:, :-1], rows[:, -1]


def held_out_loss(model, n_features=FEATURES):
    rows = block(0, 100_000, n_features)
    return log_loss(rows[:, -1], model.predict_proba(rows[:, :-1]))


def booster(n_rounds, **parameters):
    return HistGradientBoostingClassifier(max_iter=n_rounds, random_state=0, **parameters)


def timed(call, *arguments):
    start = perf_counter()
    return call(*arguments), perf_counter() - start


@contextmanager
def cluster(memory_limit=0):
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with Client(n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **local) as client:
        fit_boosting(booster(1), *collection(2000, 2))  # The workers import what they need.
        yield client


def speed(scale):
    from lightgbm import DaskLGBMClassifier

    n_rows, n_rounds = int(5e6 * scale), 50 if scale == 1 else 10
    print(f"{n_rows:,} x {FEATURES}, {n_rounds} rounds, no early stopping, data in memory")
    ours, found = booster(n_rounds, early_stopping=False, n_jobs=2), {}
    with cluster() as client:
        data = client.persist(collection(n_rows, 20))
        wait(data)
        found["fit_boosting"] = timed(fit_boosting, ours, *data)
        model, seconds = timed(DaskLGBMClassifier(n_estimators=n_rounds, verbose=-1).fit, *data)
        found["lightgbm.dask"] = model.to_local(), seconds
        X, y = da.compute(*data)
    found["local, two cores"] = _, local = timed(ours.fit, X, y)
    for name, (model, seconds) in found.items():
        loss = held_out_loss(model)
        print(f"  {name:24} {seconds:6.1f} s, {seconds / local:.2f} of local, log loss {loss:.5f}")


def metered_fit(model, data):
    """Return for each tree the requests, the bytes to and from a worker, and the seconds."""
    figures = dict.fromkeys(["trips", "sent", "received"], 0)
    send, result, boost = ClusterShards._send, ClusterShards._result, _boosting.boost

    def counted_send(shards, *message):
        figures["trips"] += 1
        figures["sent"] += len(pickle.dumps(message))
        return send(shards, *message)

    def counted_result(shards, future):
        answer = result(shards, future)
        figures["received"] += len(answer) / 2 if isinstance(answer, bytes) else 0
        return answer

    def timed_boost(*arguments):
        start = process_time()
        figures["seconds"] = timed(boost, *arguments)[1]
        figures["client"] = process_time() - start

    with (
        patch.multiple(ClusterShards, _send=counted_send, _result=counted_result),
        patch.object(_boosting, "boost", timed_boost),
    ):
        n_trees = fit_boosting(model, *data).n_iter_
    return {name: total / n_trees for name, total in figures.items()}


def traffic(scale):
    n_rows = int(2e6 * scale)
    with cluster() as client:
        actor = client.submit(Counter, [1], actor=True).result()
        by_actor = timed(lambda: [actor.total().result() for _ in range(50)])[1] / 50
        by_task = timed(lambda: [client.submit(abs, i).result() for i in range(50)])[1] / 50
        # A least child weight asks for the fine sums that over 16 million rows always get.
        tree = metered_fit(booster(15, min_child_weight=1e-9), collection(n_rows, 8))
    print(f"An empty request takes {by_actor * 1e3:.1f} ms, an empty task {by_task * 1e3:.1f} ms")
    print(
        f"A tree on {n_rows:,} x {FEATURES}, with validation: {tree['seconds']:.3f} s, "
        f"{tree['trips']:.1f} round trips, {tree['sent'] / 1e3:.0f} kB to each worker and "
        f"{tree['received'] / 1e3:.0f} kB from it, {tree['client']:.3f} s of the client's CPU"
    )
    # Both are upper bounds: all time is charged to the rows, and all the client's to the workers.
    rows = tree["seconds"] / (n_rows / 2) * LARGE_ROWS / LARGE_WORKERS
    serial = tree["client"] / 2 * LARGE_WORKERS + tree["trips"] * NETWORK_SECONDS
    n_bytes = (tree["sent"] + tree["received"]) * LARGE_WORKERS
    serial += n_bytes / BYTES_A_SECOND
    print(
        f"Estimate for a tree on {LARGE_WORKERS} workers and {LARGE_ROWS:,} rows, at 10 Gbit/s: "
        f"{n_bytes / 1e6:.0f} MB through the client, {serial:.1f} s there and on the network, and "
        f"{rows:.0f} s on workers of one core: {rows + serial:.0f} s in all"
    )


def memory(scale):
    n_rows, n_features, limit = int(2e6 * scale), 200, 1.5e9
    peaks, done = np.zeros(3), threading.Event()
    with cluster(limit) as client:
        pids = [None, *(nanny.pid for nanny in client.cluster.workers.values())]

        def watch():
            while not done.wait(0.05):
                np.maximum(peaks, [psutil.Process(pid).memory_info().rss for pid in pids], peaks)

        threading.Thread(target=watch, daemon=True).start()
        model, seconds = timed(fit_boosting, booster(5), *collection(n_rows, 40, n_features))
        done.set()
    print(
        f"{n_rows:,} x {n_features} is {n_rows * n_features * 8 / 1e9:.2f} GB, and each of two "
        f"workers may hold {limit / 1e9:.2f} GB. Peaks of the client and the workers: "
        f"{(peaks / 1e9).round(2)} GB. 5 rounds: {seconds:.0f} s, "
        f"log loss {held_out_loss(model, n_features):.4f}"
    )


def gil(scale):
    if not shutil.which("py-spy"):
        print("The share of time that holds the GIL needs py-spy on the PATH.")
        return
    n_rows, samples = int(1e6 * scale), []
    script = (
        f"from benchmarks.dask_boosting import block, booster; rows = block(1, {n_rows}); "
        "booster(50, n_jobs=1).fit(rows[:, :-1], rows[:, -1])"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stacks")
        for only in (["--gil"], []):
            record = ["py-spy", "record", *only, "--nonblocking", "-f", "raw", "-o", path]
            # Its exit status is no guide: it may fail to reap a process that it recorded whole.
            subprocess.run([*record, "--", sys.executable, "-c", script], capture_output=True)
            stacks = [line for line in path.read_text().splitlines() if "histogram_base.py" in line]
            samples.append(sum(int(line.split()[-1]) for line in stacks))
    share = samples[0] / samples[1]
    allowed = ", ".join(f"{1 / (share + (1 - share) / n):.1f}x on {n} cores" for n in (2, 8, 16))
    print(
        f"A local fit on {n_rows:,} x {FEATURES} holds the GIL for {share:.0%} of its time. "
        f"Amdahl's law gives {allowed}; the ceiling is {1 / share:.1f}x"
    )


def main():
    # Memory comes first, while the client has held no other data.
    parts = {part.__name__: part for part in (memory, speed, traffic, gil)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dask_boosting", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="(default: all)")
    parser.add_argument("--small", action="store_true", help="a twentieth of the rows")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts or parts:
        parts[name](0.05 if options.small else 1)


if __name__ == "__main__":
    main()
