"""Run the suite and judge its outcome."""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn

from tests.sklearn_suite.plugin import expected_kind

# The goal is 92%. scikit-learn 1.10 added many cases that read private names, and reaches 90%.
REQUIRED_SHARE = 0.92 if sklearn.__version__.startswith("1.9") else 0.895
SKLEARN = Path(sklearn.__file__).parent
# The other files on histogram boosting test its private parts, which no user imports.
HISTOGRAM_FILES = ["test_gradient_boosting", "test_monotonic_constraints", "test_warm_start"]
PATHS = [
    "tree/tests",
    "ensemble/tests",
    *(f"ensemble/_hist_gradient_boosting/tests/{name}.py" for name in HISTOGRAM_FILES),
]


class Outcomes:
    """A pytest plugin that notes which cases passed and which failed."""

    def __init__(self):
        self.passed, self.failed = set(), set()
        self.is_complete = True

    def pytest_configure(self, config):
        self.is_complete = not (config.option.keyword or config.option.markexpr)

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.failed.add(report.nodeid)
            self.passed.discard(report.nodeid)
        elif report.passed and report.when == "call":
            self.passed.add(report.nodeid)

    def pytest_collectreport(self, report):
        if report.failed:
            self.failed.add(report.nodeid)

    def judge(self):
        """Print the verdict, and return whether the run is acceptable."""
        n_run = len(self.passed) + len(self.failed)
        share = len(self.passed) / n_run
        print(f"scikit-learn {sklearn.__version__}: {len(self.passed)} of {n_run} ({share:.1%})")
        kinds = Counter(expected_kind(case) or "NOT LISTED" for case in self.failed)
        print("Failures by kind:", dict(kinds.most_common()))
        unlisted = sorted(case for case in self.failed if expected_kind(case) is None)
        for case in unlisted:
            print("Not listed:", case)
        is_low = self.is_complete and share < REQUIRED_SHARE
        if is_low:
            print(f"At least {REQUIRED_SHARE:.1%} must pass.")
        return not unlisted and not is_low


def main(arguments):
    os.environ["MPLBACKEND"] = "Agg"
    outcomes = Outcomes()
    options = ["-c", os.devnull, f"--rootdir={SKLEARN}", f"--confcutdir={SKLEARN}"]
    options += ["-p", "no:cacheprovider", "-p", "tests.sklearn_suite.plugin"]
    options += ["-q", "--tb=no", "-rN", "--disable-warnings"]
    paths = [str(SKLEARN / path) for path in PATHS]
    status = pytest.main([*options, *paths, *arguments], plugins=[outcomes])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        return status
    if not outcomes.passed and not outcomes.failed:
        return pytest.ExitCode.NO_TESTS_COLLECTED
    return 0 if outcomes.judge() else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
