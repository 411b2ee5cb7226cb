"""The smooth members: penalized linear models on ramps, and on a kernel."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from skensemble._engine import Matrix
from skensemble._engine.core.segments import Array
from skensemble.ensemble._auto.features import Basis, Kernel
from skensemble.ensemble._auto.task import BestStep, Deadline, Fitted, Task
from skensemble.ensemble._gradient.model import as_seen_by_loss

_N_PIECES, _N_CENTRES = 8, 500
_PENALTIES = 64 / 4.0 ** np.arange(11)
_STEPS_A_PENALTY = 8
_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False, repr=False)
class Smooth:
    """Scores that are linear in some features."""

    features: Basis | Kernel
    slopes: Array  # (features, columns)
    intercept: Array

    def predict(self, matrix: Matrix) -> Array:
        blocks = (matrix[at : at + _BLOCK_ROWS] for at in range(0, matrix.shape[0], _BLOCK_ROWS))
        scores = [self.features.transform(block) @ self.slopes for block in blocks]
        return np.concatenate(scores) + self.intercept


def fit_additive(task: Task, deadline: Deadline) -> Fitted | None:
    """Fit a broken line for each number and a value for each level."""
    sample = task.matrix[task.sample]
    basis = Basis.of(sample, task.schema.n_levels, _N_PIECES)
    if not len(basis.column):
        return None
    deadline.check()
    design = basis.transform(sample).astype(np.float32)
    return _fit_linear(task, deadline, basis, design, np.eye(design.shape[1]))


def fit_kernel(task: Task, deadline: Deadline, importances: Array | None) -> Fitted | None:
    """Fit a kernel model by Nyström's method, in which important columns count for more."""
    sample = task.matrix[task.sample]
    basis = Basis.of(sample, task.schema.n_levels, 0)
    points = basis.transform(sample)
    variance = np.bincount(basis.column, points.var(axis=0))[basis.column]
    stretch = np.ones(len(variance))
    # The importances come from all rows. Among many columns they would pick out those that fit
    # the held-out rows by chance.
    if importances is not None and not task.is_wide:
        stretch = (importances[basis.column] / variance.clip(0.01)) ** 0.35
    if not (spread := points.var(axis=0) @ stretch**2):
        return None
    stretch *= 1.2 / np.sqrt(spread)
    points *= stretch
    kernel = Kernel(replace(basis, scale=basis.scale * stretch), points[:_N_CENTRES].copy())
    deadline.check()
    sizes, axes = np.linalg.eigh(kernel.similarity(kernel.centres))
    whiten = axes[:, sizes > 1e-4] / np.sqrt(sizes[sizes > 1e-4])
    deadline.check()
    design = kernel.similarity(points.astype(np.float32))
    return _fit_linear(task, deadline, kernel, design, whiten)


def _fit_linear(
    task: Task, deadline: Deadline, features: Basis | Kernel, design: Array, whiten: Array
) -> Fitted:
    """Lower the penalty on the slopes of `design @ whiten` while the held-out loss falls."""
    mean, weight = design.mean(axis=0), task.weight[task.sample].astype(np.float32)
    design -= mean
    deadline.check()
    design = design @ whiten.astype(np.float32)
    deadline.check()
    weighted = design * np.sqrt(weight)[:, None]
    sizes, axes = np.linalg.eigh(weighted.T @ weighted)
    deadline.check()
    ridge = _Ridge(task, design, sizes.clip(0), axes)
    is_whole = len(task.sample) == len(task.rows)
    judged, held_places = task if is_whole else _on_sample(task), np.zeros(len(task.y), np.intp)
    held_places[task.sample] = np.arange(len(task.sample))
    steps, path = BestStep(judged), []
    for penalty in _PENALTIES:
        scores = ridge.descend(penalty, deadline)
        path.append(ridge.coefficients)
        steps.add(scores[:, judged.fold_of_held, held_places[judged.held]])
        if steps.latest > max(steps.best, 2) or deadline.has_passed():
            break
    best = path[steps.best]  # (columns, fits, slopes and intercept)

    def model(fits: slice) -> Smooth:
        own = best[:, fits].mean(axis=1).T
        slopes = whiten @ (axes @ own[:-1])
        return Smooth(features, slopes, own[-1] - mean @ slopes)

    if is_whole:
        return Fitted(model(task.kept_fits), steps.scores)
    by_fold = [model(slice(k, k + 1)) for k in range(len(task.folds))]
    return Fitted(model(task.kept_fits), task.held_out_scores(by_fold, deadline))


def _on_sample(task: Task) -> Task:
    folds = [(train, np.intersect1d(test, task.sample)) for train, test in task.folds]
    return replace(task, folds=folds)


class _Ridge:
    """The linear models of all fits, which share each pass over the design.

    Along the `axes` of the design, whose squared lengths are `sizes`, the problem is nearly
    separable. Scaled by them, it takes L-BFGS only a few steps from one penalty to the next.
    """

    def __init__(self, task: Task, design: Array, sizes: Array, axes: Array) -> None:
        self._task, self._design, self._axes = task, design, axes
        self._weights = task.fit_weights[:, task.sample]
        self._sizes = np.append(sizes, self._weights.sum(axis=1).max())
        self._rows = np.tile(task.sample, len(self._weights))
        self.coefficients = np.zeros((len(task.start), len(self._weights), len(self._sizes)))
        self._scores = np.zeros((len(task.start), len(self._rows)))

    def descend(self, penalty: float, deadline: Deadline) -> Array:
        """Move the coefficients towards their best, and return the (columns, fits, rows) scores."""
        task, shape = self._task, self.coefficients.shape
        raw = as_seen_by_loss(self._scores + task.start[:, None])
        hessian = task.link.loss.derivatives(task.y[self._rows], raw)[1]
        penalties = np.append(
            np.full(shape[2] - 1, penalty / (4 if task.link.n_classes else 1)), 1e-3
        )
        unit = (self._sizes * (1 if hessian is None else hessian.mean()) + penalties) ** -0.5
        weight = self._weights.ravel()

        def objective(scaled: Array) -> tuple[float, Array]:
            coefficients = scaled.reshape(-1, shape[2]) * unit
            self._scores = scores = self._scores_of(coefficients).reshape(shape[0], -1)
            pull = (task.gradient(scores, self._rows) * weight).reshape(len(coefficients), -1)
            by_slope = pull.astype(np.float32) @ self._design @ self._axes
            gradient = np.column_stack([by_slope, pull.sum(axis=1)]) + penalties * coefficients
            value = task.losses(scores, self._rows) @ weight
            return value + (coefficients**2 @ penalties).sum() / 2, (gradient * unit).ravel()

        def stop_if_late(_: Array) -> None:
            if deadline.has_passed():
                raise StopIteration

        options = {"maxiter": _STEPS_A_PENALTY, "maxcor": 5, "ftol": 1e-4}
        first = (self.coefficients / unit).ravel()
        found = minimize(
            objective, first, jac=True, method="L-BFGS-B", callback=stop_if_late, options=options
        )
        self.coefficients = found.x.reshape(shape) * unit
        return self._scores_of(self.coefficients.reshape(-1, shape[2])).reshape(*shape[:2], -1)

    def _scores_of(self, coefficients: Array) -> Array:
        slopes = coefficients[:, :-1].astype(np.float32) @ self._axes.T
        return slopes @ self._design.T + coefficients[:, -1:]
