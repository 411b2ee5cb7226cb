"""scikit-learn's own tree and ensemble tests, unmodified, run on skensemble's classes.

::

    python -m tests.sklearn_suite              # Everything, against the installed scikit-learn.
    python -m tests.sklearn_suite -k isolation # Further arguments go to pytest.

The run succeeds if every failure is in `expected_failures.txt` and, when no tests were left out by
such arguments, at least 92% of the cases that ran have passed.
"""
