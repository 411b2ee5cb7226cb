"""Read candidates off a fitted estimator: as estimators, and as their outputs for some rows."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from skensemble._engine import Predictor, Rules, TreeEnsemble
from skensemble._engine.core.bags import count_rows
from skensemble._engine.core.segments import Array, gather
from skensemble._engine.subtrees import Subtrees
from skensemble._estimator.base import FITTED_ATTRIBUTES, copy_with, read_rows
from skensemble.ensemble._bagged.out_of_bag import OutOfBag
from skensemble.model_selection._plan import COUNTS, LIMITS, Params
from skensemble.tree._rules import resolve_rows

# The attributes that no cut changes, and those with an entry for each member. The others record
# the fit, so a scorer that asks for one fails, and its candidate is then fitted.
_UNCHANGED = frozenset(
    """schema_ n_features_in_ feature_names_in_ is_categorical_ classes_ n_classes_ n_outputs_
    max_features_ estimator_ init_ n_trees_per_iteration_ do_early_stopping_""".split()  # noqa: SIM905
)
_PER_MEMBER = ("estimators_features_", "estimator_weights_", "estimator_errors_")
# Trees are read together up to this many nodes and (row, tree, value) triples, which stay in cache.
_AT_ONCE = 1 << 18

# Candidates by their numbers, and their (rows, values) output, unless it is left to their model.
Outputs = Iterator[tuple[list[int], Array | None]]


def cut_estimator(fitted: Any, difference: Params) -> Any:
    """Return the estimator that a fit with these other parameters would have given."""
    if not difference:
        return fitted
    count, limits = _parted(difference)
    cut, state = copy_with(fitted), vars(fitted)
    for name in FITTED_ATTRIBUTES - _UNCHANGED:
        vars(cut).pop(name, None)
    vars(cut).update({name: state[name][:count] for name in _PER_MEMBER if name in state})
    vars(cut).update({name: value for name, value in difference.items() if name in state})
    for name in {"estimator", "estimator_"} & state.keys() if limits else ():
        vars(cut)[name] = copy_with(state[name], **dict(limits))
    cut.model_ = partial(_cut_model, fitted.model_, count, limits)
    return cut


def _cut_model(model: Any, count: int | None, limits: tuple[Any, ...]) -> Any:
    model = model if count is None else model.first(count)
    return model.cut(_rules(model, limits)) if limits else model


def _parted(difference: Params) -> tuple[int | None, tuple[Any, ...]]:
    """Return the number of members, if it differs, and the limits that do."""
    count = next((int(difference[name]) for name in COUNTS if name in difference), None)
    return count, tuple(item for item in difference.items() if item[0] in LIMITS)


def _rules(model: TreeEnsemble, limits: tuple[Any, ...]) -> Rules:
    given, bags = dict(limits), model.bags and model.bags[-1]
    if "min_samples_split" in given:
        n_rows = count_rows(bags.n_rows, bags.weight) if bags else int(model.trees[0].n_samples[0])
        given["min_samples_split"] = resolve_rows(given["min_samples_split"], n_rows)
    return Rules(**given)


def outputs(fitted: Any, X: Any, differences: dict[int, Params], out_of_bag: bool) -> Outputs:
    """Yield what the model of each candidate predicts for X, with its own arithmetic."""
    model, wanted = fitted.model_, defaultdict[Any, Any](lambda: defaultdict(list))
    for index, difference in differences.items():
        count, limits = _parted(difference)
        wanted[limits][count].append(index)
    if len(differences) == 1 and not out_of_bag:
        yield list(differences), None
    elif type(model) is TreeEnsemble:
        matrix, cuts = read_rows(fitted, X), list(wanted.items())
        # The running sums take about as much room as the trees' values or the rows, at most.
        room = max(_AT_ONCE, matrix.size, model.roots[-1] * model.trees[0].n_values)
        step = max(1, room // (matrix.shape[0] * model.trees[0].n_values))
        for first in range(0, len(cuts), step):
            masks = OutOfBag(fitted).masks() if out_of_bag else None
            yield from _means(model, matrix, dict(cuts[first : first + step]), masks)
    elif out_of_bag:
        for index, difference in differences.items():
            yield [index], OutOfBag(cut_estimator(fitted, difference)).average(read_rows(fitted, X))
    else:
        left = wanted.pop((), {})
        # A weighted mean or median is no running sum.
        if hasattr(model, "staged") and getattr(model, "aggregation", "vote") == "vote":
            for count, output in enumerate(model.staged(read_rows(fitted, X)), 1):
                if count in left:
                    yield left.pop(count), output
            # The others get all the rounds, of which early stopping may have left fewer.
            yield [index for indices in left.values() for index in indices], output
        else:
            yield [index for indices in left.values() for index in indices], None
        if wanted:
            raise TypeError("Only trees that were grown together can be cut.")


def _means(model: TreeEnsemble, matrix: Any, wanted: dict[Any, Any], masks: Any) -> Outputs:
    """Route the rows once, and keep a running sum over the trees for each cut.

    With `masks`, each tree counts only for its own rows, and a row without a tree gets NaN.
    """
    n_rows, width = matrix.shape[0], model.trees[0].n_values
    totals = {limits: np.zeros((n_rows, width)) for limits in wanted}
    rules = {limits: _rules(model, limits) for limits in wanted}
    lasts = {limits: max(n or len(model) for n in counts) for limits, counts in wanted.items()}
    step = max(1, _AT_ONCE // max(n_rows * width, model.roots[-1] // len(model)))
    votes = np.zeros((1, 1))
    for start in range(0, max(lasts.values()), step):
        own = slice(start, start + step)
        subtrees = Subtrees(trees := model.trees[own])
        values = np.concatenate([model.node_values(tree) for tree in trees])
        leaves = Predictor(trees, model.columns and model.columns[own]).leaves(matrix).T
        leaves += subtrees.roots[:, None]
        counts = np.array(list(islice(masks, len(trees)))) if masks else np.ones((len(trees), 1))
        votes = votes[-1] + counts.cumsum(axis=0)
        for limits in (limits for limits, last in lasts.items() if last > start):
            nodes = gather(subtrees.ends(rules[limits]), leaves) if limits else leaves
            found, total = gather(values, nodes, 0), totals[limits]
            if masks:
                found *= counts[:, :, None]
            for position, addend in enumerate(found, start + 1):
                total += addend
                if indices := wanted[limits].get(position if position < len(model) else None):
                    yield indices, _mean(total, votes[position - start - 1, :, None])


def _mean(total: Array, votes: Array) -> Array:
    if not np.isfinite(total).all():
        raise FloatingPointError("The sum over the trees overflows.")
    return np.divide(total, votes, out=np.full_like(total, np.nan), where=votes > 0)
