"""Measure skensemble beside its peers: time, ratio, held-out error and peak memory."""

import argparse
import json
import os
import platform
from dataclasses import asdict
from functools import partial
from importlib import import_module, metadata
from pathlib import Path

from benchmarks import datasets, report
from benchmarks.measure import measure
from benchmarks.models import OURS, is_installed
from benchmarks.suites import SUITES

VERSIONS = [
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "lightgbm",
    "xgboost",
    "xgboost-cpu",
    "catboost",
]


def describe_machine():
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in VERSIONS if name in installed)
    system = f"{platform.system()} on {platform.machine()} with {os.cpu_count()} cores"
    return f"{system}; Python {platform.python_version()}, {versions}."


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"none, or (default: all) {', '.join(SUITES)}"
    )
    parser.add_argument("--data", help="a folder of CSV files, each with its target last")
    parser.add_argument("--sets", nargs="+", help="use only the data sets whose names start so")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    parser.add_argument("--save", type=Path, help="a JSON file; suites that are not run stay in it")
    parser.add_argument(
        "--page", type=Path, help="a Markdown page to write the tables and chart into"
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - {*SUITES, "none"}:
        parser.error(f"unknown suites: {sorted(unknown)}")

    for module in ("skensemble.ensemble", "sklearn.ensemble"):  # once, for all forked processes
        import_module(module)
    sets = datasets.catalogue(options.data)
    sets = {
        name: load for name, load in sets.items() if name.startswith(tuple(options.sets or [""]))
    }
    is_saved = options.save and options.save.exists()
    results = json.loads(options.save.read_text()) if is_saved else {"suites": {}}
    results["machine"] = describe_machine()
    for name in [name for name in options.suites or SUITES if name != "none"]:
        (title, cases), measured = SUITES[name], {}
        print(f"\n{title}\ncase | our time | times as fast as each peer | error | peak MB | peers")
        for case in cases(sets):
            peers = [peer for peer in case.peers if is_installed(peer) and peer not in options.skip]
            found = {
                lib: asdict(measure(partial(case.prepare, lib), case.cores))
                for lib in (OURS, *peers)
            }
            measured[case.name] = found
            print(*report.line(case.name, found, peers), ", ".join(peers), sep=" | ", flush=True)
        if report.peers_of(measured):
            results["suites"][name] = title, measured
            print("\n".join(["", *report.summary({name: (title, measured)})]), flush=True)
        if options.save:
            options.save.write_text(json.dumps(results))
    if options.page:
        results["suites"] = {
            name: results["suites"][name] for name in SUITES if name in results["suites"]
        }
        report.write_page(options.page, report.page(results))
        report.chart(results, options.page.parent / "images" / "benchmarks.png")


if __name__ == "__main__":
    main()
