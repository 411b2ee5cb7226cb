"""Measure skensemble beside its peers: time, held-out error and peak memory."""

import argparse
import os
import platform
from importlib import metadata
from pathlib import Path
from time import perf_counter

import pandas as pd

from benchmarks import datasets, report
from benchmarks.measure import measure
from benchmarks.models import OURS, PACKAGES, STOCK, is_installed, library_of, module_of
from benchmarks.suites import SUITES

VERSIONS = ["numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "lightgbm"]


def describe_machine():
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in VERSIONS if name in installed)
    system = f"{platform.system()} on {platform.machine()} with {os.cpu_count()} cores"
    return f"{system}; Python {platform.python_version()}, {versions}."


def read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"none, or (default: all) {', '.join(SUITES)}"
    )
    parser.add_argument("--data", help="a folder of CSV files, each with its target last")
    parser.add_argument("--sets", nargs="+", default=[""], help="only sets whose names start so")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    parser.add_argument("--save", type=Path, help="a CSV file; suites that are not run stay in it")
    parser.add_argument("--page", type=Path, help="a Markdown page for the summary and the chart")
    options = parser.parse_args()
    if unknown := set(options.suites) - {*SUITES, "none"}:
        parser.error(f"unknown suites: {sorted(unknown)}")
    return options


def run_suite(name, sets, libraries):
    """Yield a record for each case and contender, and print it."""
    for case in SUITES[name](sets):
        contenders = [each for each in (OURS, *case.peers) if library_of(each) in libraries]
        found = measure(case, contenders)
        times = [f"{contender} {own['seconds']:.3g} s" for contender, own in found.items()]
        print(name, case.name, *times, sep=" | ", flush=True)
        for contender, own in found.items():
            yield {"suite": name, "case": case.name, "contender": contender, **own}


def main():
    options = read_options()
    libraries = [each for each in PACKAGES if is_installed(each) and each not in options.skip]
    for library in libraries:  # once, for all forked processes
        module_of(library, "ensemble" if library in (OURS, STOCK) else None)
    sets = datasets.catalogue(options.data)
    sets = {name: load for name, load in sets.items() if name.startswith(tuple(options.sets))}
    is_saved = options.save and options.save.exists()
    records = pd.read_csv(options.save).to_dict("records") if is_saved else []
    for name in [name for name in options.suites or SUITES if name != "none"]:
        start, kept = perf_counter(), [each for each in records if each["suite"] != name]
        records = [*kept, *run_suite(name, sets, libraries)]
        print(f"{name} took {perf_counter() - start:.0f} s.\n", flush=True)
        if options.save:
            pd.DataFrame(records).to_csv(options.save, index=False, float_format="%.4g")
    results = pd.DataFrame(records)
    print(text := report.page(results, describe_machine()))
    if options.page:
        report.write_page(options.page, text)
        report.chart(results, options.page.parent / "images" / "benchmarks.png")


if __name__ == "__main__":
    main()
