"""The one loop of gradient boosting."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from skensemble._estimator.progress import Progress
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._gradient.rounds import Booster


class Record(Protocol):
    """What a fit keeps of its rounds besides the trees."""

    def add(self) -> bool:
        """Take note of the round that has just run, and return whether to stop."""

    def shown_loss(self) -> float:
        """Return the training loss for the progress bar."""

    def log(self) -> Iterable[str]:
        """Return the lines that a verbose fit prints after the round."""


def boost(
    booster: Booster,
    n_rounds: int,
    record: Record,
    progress: Progress,
    attributes: Callable[[], dict[str, Any]],
    monitor: Callable[[int], bool] | None = None,
) -> BoostedTrees:
    """Add rounds until there are `n_rounds`, or the record, a monitor or a callback ends the fit.

    `attributes` gives callbacks the estimator's state after the latest round.
    """
    for index in range(booster.earlier.n_rounds, n_rounds):
        progress.begin()
        booster.add_round(index)
        stop = record.add()
        stop |= monitor is not None and bool(monitor(index))
        for line in record.log() if progress.shown else ():
            progress.write(line)
        loss = record.shown_loss() if progress.shown else None
        if progress.advance(loss=loss, state=attributes) or stop:
            break
    if not booster.is_finite():
        raise ValueError("Boosting diverged: some scores are not finite. Lower learning_rate.")
    return booster.model()
