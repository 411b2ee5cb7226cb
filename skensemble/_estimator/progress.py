"""Tell the user (`verbose`) and scikit-learn's callbacks how far a fit has come.

An ensemble's fit opens one `Progress`, and advances it from the thread that called `fit`::

    with Progress(self, n_rounds, "round") as progress:
        for _ in range(n_rounds):
            progress.begin()  # Optional: tells callbacks when the step starts.
            ...
            loss = training_loss() if progress.shown else None
            if progress.advance(loss=loss, state=lambda: {"model_": model_so_far()}):
                break  # A callback asked to stop.

`state` returns the attributes that would make a copy of the estimator ready to predict. It is
called only if a callback asks for that copy. With no `verbose` and no callback, all this is free.
"""

import inspect
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

from skensemble._compat import callback_metadata

StateGetter = Callable[[], dict[str, Any]]
# Is told of each new member through a function that gives the model so far. True ends the fit.
Watcher = Callable[[Callable[[], Any]], bool]

_LINES_PER_FIT = 10


class _Lines:
    """The display without tqdm: a line for the first step, then one for each tenth."""

    def __init__(self, title: str, total: int, unit: str, every_step: bool) -> None:
        self.title, self.total, self.unit = title, total, unit
        self.stride = 1 if every_step else max(1, total // _LINES_PER_FIT)
        self.done = 0
        self.unprinted = ""
        self.started = time.monotonic()

    def show(self, steps: int, figures: str) -> None:
        before, self.done = self.done, self.done + steps
        elapsed = time.monotonic() - self.started
        left = elapsed * max(self.total - self.done, 0) / max(self.done, 1)
        self.unprinted = (
            f"{self.title}: {self.unit} {self.done}/{self.total}, "
            f"{timedelta(seconds=round(elapsed))} elapsed, {timedelta(seconds=round(left))} left"
            + (f", {figures}" if figures else "")
        )
        if before == 0 or self.done // self.stride > before // self.stride:
            self.close()

    def close(self) -> None:
        if self.unprinted:
            print(self.unprinted, flush=True)
        self.unprinted = ""


class _Bar:
    """A tqdm bar, in the form that suits a terminal or a notebook."""

    def __init__(self, title: str, total: int, unit: str) -> None:
        from tqdm.auto import tqdm

        self.bar = tqdm(desc=title, total=total, unit=unit)

    def show(self, steps: int, figures: str) -> None:
        self.bar.set_postfix_str(figures, refresh=False)
        self.bar.update(steps)

    def write(self, line: str) -> None:
        with self.bar.external_write_mode():  # Clears the bar, and draws it again below the line.
            print(line, flush=True)

    def close(self) -> None:
        self.bar.close()


class _Callbacks:
    """One fit as scikit-learn's callbacks see it: a task with a subtask for each step."""

    def __init__(self, estimator: Any, given: dict[str, Any]) -> None:
        self.estimator = estimator
        self.at_begin, self.at_end = (
            {
                "estimator": estimator,
                "X": given.get("X"),
                "y": given.get("y"),
                "metadata": callback_metadata(estimator, hook, given.get("sample_weight")),
            }
            for hook in ("on_fit_task_begin", "on_fit_task_end")
        )
        self.fit_task: Any = None
        self.step_task: Any = None

    def begin_fit(self, n_steps: int) -> None:
        self.fit_task = self.estimator._init_callback_context(max_subtasks=n_steps)
        self.fit_task.call_on_fit_task_begin(**self.at_begin)

    def begin_step(self, unit: str) -> None:
        if self.step_task is None:
            self.step_task = self.fit_task.subcontext(task_name=unit)
            self.step_task.call_on_fit_task_begin(**self.at_begin)

    def end_step(self, state: StateGetter | None) -> bool:
        task, self.step_task = self.step_task, None
        if task is None:
            return False
        return task.call_on_fit_task_end(**self.at_end, reconstruction_attributes=state)

    def end_fit(self) -> None:
        if self.fit_task is None:
            self.begin_fit(0)
        self.end_step(None)
        self.fit_task.call_on_fit_task_end(**self.at_end, reconstruction_attributes={})


def fit_with_callbacks(
    fit: Callable[..., Any], estimator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Run a fit whose `Progress` informs the callbacks, and show them the finished model."""
    given = inspect.signature(fit).bind(estimator, *args, **kwargs).arguments
    callbacks = estimator._cache_callbacks = _Callbacks(estimator, {**given, **kwargs})
    result = fit(estimator, *args, **kwargs)
    # A fit that calls another decorated method leaves the report to that one.
    if vars(estimator).pop("_cache_callbacks", None) is callbacks:
        callbacks.end_fit()
    return result


class Progress:
    """The progress of `estimator.fit` through `total` steps, each of which is one `unit`.

    An estimator that `logs` its own lines through `write` gets no plain lines beside them.
    """

    def __init__(self, estimator: Any, total: int, unit: str, logs: bool = False) -> None:
        self._unit = unit
        self._callbacks: _Callbacks | None = vars(estimator).get("_cache_callbacks")
        if self._callbacks is not None:
            self._callbacks.begin_fit(total)
        self._display: _Bar | _Lines | None = None
        verbose = getattr(estimator, "verbose", 0)
        self.shown = verbose > 0
        if self.shown:
            title = type(estimator).__name__
            if sys.stderr is not None:  # A program without a console has nowhere to draw a bar.
                with suppress(ImportError):
                    self._display = _Bar(title, total, unit)
            if self._display is None and not logs:
                self._display = _Lines(title, total, unit, every_step=verbose > 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._display is not None:
            self._display.close()

    def write(self, line: str) -> None:
        """Print a line on standard output, above the bar, if the estimator is verbose."""
        if isinstance(self._display, _Bar):
            self._display.write(line)
        elif self.shown:
            print(line, flush=True)

    def watcher(self, attributes_of: Callable[[Any], dict[str, Any]]) -> Watcher:
        """Return a function by which a grower advances this, one member at a time."""
        return lambda model: self.advance(state=lambda: attributes_of(model()))

    def begin(self) -> None:
        """Announce the next step. Otherwise callbacks hear of it only when it ends."""
        if self._callbacks is not None:
            self._callbacks.begin_step(self._unit)

    def advance(
        self, steps: int = 1, *, state: StateGetter | None = None, **figures: float | None
    ) -> bool:
        """Record finished steps, and return whether a callback asks the fit to stop.

        `figures`, such as `loss=0.3`, are displayed by name unless they are None.
        """
        if self._display is not None:
            known = (f"{name}={value:.5g}" for name, value in figures.items() if value is not None)
            self._display.show(steps, ", ".join(known))
        stop = False
        if self._callbacks is not None:
            for remaining in reversed(range(steps)):
                self.begin()
                stop |= self._callbacks.end_step(None if remaining else state)
        return stop
