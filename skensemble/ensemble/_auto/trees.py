"""The members that are made of trees: a forest and a booster."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, pairwise, starmap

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
from skensemble._estimator.unseen import RareLevels
from skensemble.ensemble._auto.model import Scored
from skensemble.ensemble._auto.task import BestStep, Deadline, Fitted, Task
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._gradient.rounds import Booster, max_leaf_value

_MOST_ROUNDS, _PATIENCE = 1000, 8
# The learning rate rises, since a fit that goes on for long has much signal and little noise.
_RATE_RISE, _HIGHEST_RATE = 0.002, 0.3
_FEW_ROWS = 5000


def fit_forest(task: Task, deadline: Deadline) -> Fitted:
    """Grow extremely randomized trees. Their bags are the folds, so groups and time are kept."""
    n_features, n_fits = task.schema.n_features, len(task.fit_weights)
    n_classes = (task.link.n_classes,) if task.link.n_classes else None
    trees = _random_trees(task, n_classes, deadline.share(0.4))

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
    # On many rows a forest gets little weight, unless there are many classes.
    n_trees = 16 if task.link.n_classes > 2 or len(rows) <= _FEW_ROWS else 6
    seeds = member_seeds(task.seed, 0, n_trees * len(weights))
    samples = list(map(Sample, seeds, weights * n_trees))
    size = len(weights) * max(1, batch_size(columns, len(rows)) // len(weights))
    edges = {*range(0, len(samples), size), len(samples)}
    if deadline.moment < np.inf:
        # A batch cannot be interrupted, so none is larger than all before it together.
        edges |= {len(weights) << doublings for doublings in range(n_trees.bit_length())}

    def batch(own: slice) -> list[Tree]:
        is_late = own.start > 0 and deadline.has_passed()
        return [] if is_late else grow(columns, target, samples[own], rules)

    parts = list(starmap(slice, pairwise(sorted(edges))))
    batches = iter_parallel(batch, parts, n_jobs=task.n_jobs, require="sharedmem")
    return RareLevels(task.schema).followed_by(list(chain.from_iterable(batches)))


def fit_booster(task: Task, deadline: Deadline, rival: np.ndarray) -> Fitted | None:
    """Boost all fits side by side, until the loss on their held-out rows stops falling."""
    boosters, steps = _boosters(task), BestStep(task, rival)
    first_rate = boosters[0].learning_rate
    for index in range(_MOST_ROUNDS):
        rate = min(first_rate + _RATE_RISE * index, _HIGHEST_RATE)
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
    # With a tree for each class, rounds are dear and each tree's hessians are small.
    rate, l2 = (0.15, 0.3) if task.link.n_classes > 2 else (0.1, 1.0)
    rules = Rules(
        max_leaf_nodes=31 if n_rows > _FEW_ROWS else 12,
        min_samples_leaf=min(10, n_rows // 10 + 1),
        max_features=math.ceil(share * schema.n_features),
        l2=l2,
        min_hessian=1e-3 if task.link.n_classes else 0.0,
        max_step=max_leaf_value(loss, _HIGHEST_RATE),
    )
    threads = n_workers(task.n_jobs)
    learner = HistogramLearner(matrix, schema.n_levels, rules, 255, task.weight, threads)
    empty = BoostedTrees(
        (), n_features=schema.n_features, n_columns=len(task.start), loss=loss, start=task.start
    )

    def booster(seed: int, weight: np.ndarray) -> Booster:
        data = schema, matrix, task.y, weight, empty.start_scores(len(task.y))
        return Booster(replace(empty, seed=seed), learner, *data, rate, 1, shares_learner=True)

    return list(map(booster, member_seeds(task.seed, 0, len(task.fit_weights)), task.fit_weights))
