"""Fit the members in turn, the cheap ones first, and blend those that were ready in time."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from skensemble._estimator.seeds import seeded_clone
from skensemble.ensemble._auto.blend import Weighing, weigh
from skensemble.ensemble._auto.model import Blend, Scored
from skensemble.ensemble._auto.smooth import fit_additive, fit_kernel
from skensemble.ensemble._auto.task import Deadline, Fitted, OutOfTimeError, Task
from skensemble.ensemble._auto.trees import fit_booster, fit_forest
from skensemble.ensemble._conformal import Calibration
from skensemble.ensemble._meta.foreign import ForeignEnsemble
from skensemble.ensemble._meta.held_out import Data, Member, fit_and_hold_out
from skensemble.ensemble._meta.labels import clone_for_codes
from skensemble.ensemble._meta.named_members import weights_for

Fitter = Callable[[Deadline], Fitted | None]  # None says that the member does not suit the data.

OWN_NAMES = ("additive", "forest", "kernel", "boosting", "blend")
_CHEAP_SHARE = 0.3  # Of the time that is left. Boosting comes last, and may use it all.


class Lineup:
    """The members that are fitted so far."""

    def __init__(self, task: Task, deadline: Deadline) -> None:
        self._task, self._deadline = task, deadline
        self._fitted: dict[str, Fitted] = {}
        self._rows: dict[str, tuple[float, float]] = {}  # Each member's loss and seconds.
        self._weighing: Weighing | None = None
        self._blending_seconds = 0.0

    def fitters(self, estimators: list[Any], data: Data, sample_weight: Any) -> dict[str, Fitter]:
        """Return what fits each member, in their order."""
        foreign = partial(_fit_foreign, self._task, data, {"sample_weight": sample_weight})
        return {
            "additive": partial(fit_additive, self._task),
            "forest": partial(fit_forest, self._task),
            "kernel": self._fit_kernel,
            **{name: partial(foreign, name, estimator) for name, estimator in estimators},
            "boosting": lambda deadline: fit_booster(self._task, deadline, self._weigh().scores),
        }

    def _fit_kernel(self, deadline: Deadline) -> Fitted | None:
        forest = self._fitted.get("forest")
        importances = None if forest is None else forest.model.model.feature_importances()
        return fit_kernel(self._task, deadline, importances)

    def add(self, name: str, fit: Fitter) -> float | None:
        """Fit a member and return its held-out loss, unless it is left out."""
        # Blending one more member takes a little longer than it did the last time.
        deadline = Deadline(self._deadline.moment - 1.5 * self._blending_seconds)
        started, fitted = time.monotonic(), None
        with suppress(OutOfTimeError):
            deadline.check()
            fitted = fit(deadline if name == "boosting" else deadline.share(_CHEAP_SHARE))
        if fitted is None:
            return None
        self._fitted[name], self._weighing = fitted, None
        self._rows[name] = self._task.held_out_loss(fitted.scores), time.monotonic() - started
        if deadline.moment < np.inf:
            self._weigh()
        return self._rows[name][0]

    def _weigh(self) -> Weighing:
        if self._weighing is None:
            started = time.monotonic()
            self._weighing = weigh(self._task, list(self._fitted.values()))
            self._blending_seconds = time.monotonic() - started
        return self._weighing

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes of the blend so far."""
        task, (weights, scores), calibration = self._task, self._weigh(), None
        if not task.link.n_classes:
            truth, predicted = (
                task.link.predictions(each.T)[:, 0] for each in (task.y[None, task.held], scores)
            )
            calibration = Calibration.of(truth, predicted, predicted, task.weight[task.held])
        pairs = zip(self._fitted.values(), weights, strict=True)
        model = Blend(
            tuple(each.model for each, weight in pairs if weight > 0),
            n_features=task.schema.n_features,
            weights=weights[weights > 0],
            link=task.link,
            calibration=calibration,
        )
        rows = self._rows | {"blend": (task.held_out_loss(scores), self._blending_seconds)}
        losses, seconds = np.array(list(rows.values())).T.copy()
        leaderboard = {
            "member": np.array(list(rows)),
            "loss": losses,
            "weight": np.append(weights, weights.sum()),
            "seconds": seconds,
        }
        return {"model_": model, "leaderboard_": leaderboard}


def _fit_foreign(
    task: Task, data: Data, params: dict[str, Any], name: str, estimator: Any, deadline: Deadline
) -> Fitted | None:
    """Fit a user's estimator as a stack does. Nothing can interrupt it, so it has no deadline."""
    n_classes, estimator = task.link.n_classes, seeded_clone(estimator, task.seed)
    if data.classes is not None:
        estimator = clone_for_codes(estimator, data.classes)
    method = "predict_proba" if n_classes else "predict"
    member = Member(estimator, method, weights_for(estimator, params), out_of_bag=False)
    try:
        fitted, rows, (columns,) = fit_and_hold_out(
            [member], data, lambda: task.folds, task.n_jobs, lambda: None
        )
    except ValueError as error:  # Such as text, gaps, or a fold that has only one class.
        message = f"The member {name!r} of estimators is left out, since it failed: {error}"
        warnings.warn(message, FitFailedWarning, stacklevel=2)
        return None
    if columns.shape[1] != len(task.start):
        raise ValueError(f"estimators has {name!r}, which predicts several outputs for a row.")
    labels = np.arange(n_classes) if n_classes else None
    alone = ForeignEnsemble(tuple(fitted), n_features=task.schema.n_features, labels=labels)
    model = Scored(alone, task.link, doubt=1e-3)
    columns = np.hstack([1 - columns, columns]) if n_classes == 2 else columns
    return Fitted(model, task.link.scores(columns[rows.searchsorted(task.held)], model.doubt).T)
