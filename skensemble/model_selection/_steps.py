"""Fit and apply the earlier steps of a pipeline once for all candidates that agree on them."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from sklearn.pipeline import Pipeline

from skensemble._estimator.base import copy_with


@dataclass
class _Step:
    key: str
    output: Any  # For the training rows.
    fitted: Any
    transformed: dict[Any, Any] = field(default_factory=dict)  # For each set of scored rows.


class SharedSteps:
    """The latest fitted steps in one fold. It serves a pipeline as its `memory`.

    Steps get copies of their input, which some of them would otherwise change.
    """

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call  # Is given the function that fits a step, and its arguments.
        self._keys: list[str] = []
        self._steps: list[_Step] = []

    def fit(self, estimator: Any, keys: list[str], *data: Any, **params: Any) -> Any:
        """Fit an estimator or a pipeline, whose transformers are known by these keys."""
        self._keys = keys
        if not keys:
            return estimator.fit(*data, **params)
        memory, estimator.memory = estimator.memory, self
        estimator.fit(*data, **params).memory = memory
        return estimator

    def cache(self, fit_transform: Callable[..., Any], **_: Any) -> Callable[..., Any]:
        """Return what the pipeline calls for each of its transformers in turn."""
        positions = count()

        def fit_once(transformer: Any, X: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
            key = self._keys[at := next(positions)]
            if at == len(self._steps) or self._steps[at].key != key:
                del self._steps[at:]
                made = self._call(fit_transform, transformer, deepcopy(X), *args, **kwargs)
                self._steps.append(_Step(key, *made))
            return self._steps[at].output, self._steps[at].fitted

        return fit_once

    def prepared(self, estimator: Any, name: str | None, X: Any) -> tuple[list[Any], Any]:
        """Return the earlier steps, which now know these rows, and the rows after those steps.

        Rows that have a name are transformed only once.
        """
        steps, shared = [], iter(self._steps)
        for label, step in estimator.steps[:-1] if type(estimator) is Pipeline else ():
            if is_transformer(step):
                transformed = {} if name is None else next(shared).transformed
                if name not in transformed:
                    transformed[name] = step.transform(deepcopy(X))
                known = partial(_transform, step, X, transformed[name])
                step, X = copy_with(step, transform=known), transformed[name]
            steps.append((label, step))
        return steps, X


def is_transformer(step: Any) -> bool:
    """Whether a step is neither None nor "passthrough"."""
    return not isinstance(step, str | None)


def with_steps(estimator: Any, earlier: list[Any], last: Any) -> Any:
    """Return the pipeline with other steps, or `last` if there is no pipeline."""
    if type(estimator) is not Pipeline:
        return last
    return copy_with(estimator, steps=[*earlier, (estimator.steps[-1][0], last)])


def _transform(step: Any, known: Any, output: Any, X: Any, **params: Any) -> Any:
    return output if X is known and not params else step.transform(X, **params)
