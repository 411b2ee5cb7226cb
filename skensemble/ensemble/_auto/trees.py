"""The members that are made of trees: a forest and a booster."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from skensemble._engine import (
    HistogramLearner,
    Rules,
    Sample,
    Target,
    Tree,
    TreeEnsemble,
    batch_size,
    encode,
    grow,
)
from skensemble._estimator.parallel import iter_parallel, n_workers
from skensemble._estimator.seeds import member_seeds
from skensemble._estimator.unseen import following_rare_levels
from skensemble.ensemble._auto.model import Scored
from skensemble.ensemble._auto.task import BestStep, Deadline, Fitted, Task
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._gradient.rounds import Booster, max_leaf_value

_TREES_A_FIT = 16
# The learning rate rises, since a fit that goes on for long has much signal and little noise.
_RATES = np.minimum(0.1 + 0.002 * np.arange(1000), 0.3)
_PATIENCE = 8


def fit_forest(task: Task, deadline: Deadline) -> Fitted:
    """Grow extremely randomized trees. Their bags are the folds, so groups and time are kept."""
    n_features, n_fits = task.schema.n_features, len(task.fit_weights)
    n_classes = (task.link.n_classes,) if task.link.n_classes else None
    trees = _random_trees(task, n_classes, deadline.share(0.5))

    def model(own: Iterable[Tree]) -> Scored:
        forest = TreeEnsemble(tuple(own), n_features=n_features, n_classes=n_classes)
        return Scored(forest, task.link, doubt=0.02)

    by_fit = [trees[at::n_fits] for at in range(n_fits)]
    scores = task.held_out_scores(list(map(model, by_fit)), deadline)
    return Fitted(model(chain(*by_fit[task.kept_fits])), scores)


def _random_trees(task: Task, n_classes: tuple[int] | None, deadline: Deadline) -> list[Tree]:
    """Return a tree for each of the task's fits in turn, and so on while there is time."""
    rows, n_features = task.sample, task.schema.n_features
    y = task.y[rows, None]
    y = y.astype(np.intp) if n_classes else task.link.predictions(y)
    target = Target("gini" if n_classes else "squared_error", y, n_classes)
    rules = Rules(
        max_features=math.ceil(min(n_features / 2, 2 * n_features**0.5)),
        min_samples_leaf=1 if task.link.n_classes > 2 else max(3, len(rows) // 1000),
    )
    columns = encode(task.matrix[rows], task.schema.n_levels, splitter="random")
    weights = list(task.fit_weights[:, rows])
    seeds = member_seeds(task.seed, 0, _TREES_A_FIT * len(weights))
    samples = list(map(Sample, seeds, weights * _TREES_A_FIT))
    size = len(weights) * max(1, batch_size(columns, len(rows)) // len(weights))

    def batch(at: int) -> list[Tree]:
        is_late = at > 0 and deadline.has_passed()
        return [] if is_late else grow(columns, target, samples[at : at + size], rules)

    starts = range(0, len(samples), size)
    batches = iter_parallel(batch, starts, n_jobs=task.n_jobs, require="sharedmem")
    return [following_rare_levels(tree, task.schema) for own in batches for tree in own]


def fit_booster(task: Task, deadline: Deadline) -> Fitted | None:
    """Boost all fits side by side, until the loss on their held-out rows stops falling."""
    boosters, steps = _boosters(task), BestStep(task)
    for index, rate in enumerate(_RATES):
        pairs = zip(boosters, task.folds, strict=False)
        raw = np.hstack([booster.raw.take(test, axis=1) for booster, (_, test) in pairs])
        steps.add(raw - task.start[:, None])
        if index >= steps.best + _PATIENCE or not _add_round(boosters, index, rate, deadline):
            break
    if not steps.best:
        return None
    kept = [booster.model().first(steps.best) for booster in boosters[task.kept_fits]]
    trees = tuple(tree for model in kept for tree in model.trees)
    mean = replace(kept[0], trees=trees, start=None, scale=1 / len(kept))
    # A held-out row sees one booster, and a new row their mean, which is markedly better.
    return Fitted(mean, steps.scores, favour=min(2, 0.75 + len(kept) / 4))


def _add_round(boosters: list[Booster], index: int, rate: float, deadline: Deadline) -> bool:
    """Return whether there was time for all of them."""
    for booster in boosters:
        if deadline.has_passed():
            return False
        booster.learning_rate = rate
        booster.add_round(index)
    return True


def _boosters(task: Task) -> list[Booster]:
    """Return a booster for each fit. They share one set of bins."""
    matrix, schema, loss, n_rows = task.matrix, task.schema, task.link.loss, len(task.rows)
    # Of a wide table's columns few tend to matter, and a node must have a fair chance to see them.
    share = 0.6 if task.is_wide else np.clip(1.5 / schema.n_features**0.5, 0.2, 0.6)
    rules = Rules(
        max_leaf_nodes=31 if n_rows > 5000 else 12,
        min_samples_leaf=min(10, n_rows // 10 + 1),
        max_features=math.ceil(share * schema.n_features),
        l2=1.0,
        min_hessian=1e-3 if task.link.n_classes else 0.0,
        max_step=max_leaf_value(loss, _RATES[-1]),
    )
    threads = n_workers(task.n_jobs)
    learner = HistogramLearner(matrix, schema.n_levels, rules, 255, task.weight, threads)
    empty = BoostedTrees(
        (), n_features=schema.n_features, n_columns=len(task.start), loss=loss, start=task.start
    )

    def booster(seed: int, weight: np.ndarray) -> Booster:
        data = schema, matrix, task.y, weight, empty.start_scores(len(task.y))
        return Booster(replace(empty, seed=seed), learner, *data, _RATES[0], 1, shares_learner=True)

    return list(map(booster, member_seeds(task.seed, 0, len(task.fit_weights)), task.fit_weights))
