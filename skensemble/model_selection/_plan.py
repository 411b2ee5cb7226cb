"""Sort the candidates of a search into groups, each of which is read off one fit."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral, Number
from operator import itemgetter
from typing import Any, cast

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skensemble._compat import accepts, has_callbacks
from skensemble._estimator.base import TreeEstimator
from skensemble.ensemble._adaboost.base import BaseAdaBoost
from skensemble.ensemble._bagged.bagging_base import BaseBagging
from skensemble.ensemble._bagged.forest_base import BaseForest
from skensemble.ensemble._bagged.quantile import QuantileForestRegressor
from skensemble.ensemble._gradient.base import BaseBoosting
from skensemble.model_selection._steps import is_transformer
from skensemble.tree._classes import is_own_tree
from skensemble.tree._rules import resolve_rows

Params = dict[str, Any]

COUNTS = ("n_estimators", "max_iter")
# With the value that sets no limit. The last two choose among the splits that those before leave.
LIMITS = {
    "max_depth": None,
    "min_samples_split": 2,
    "min_impurity_decrease": 0.0,
    "max_leaf_nodes": None,
    "ccp_alpha": 0.0,
}
# A shared fit may have this many times the nodes of the largest candidate.
_MOST_GROWTH = 1.5


@dataclass
class Group:
    """The parameters of a fit, and how each candidate, by its number, differs from that fit."""

    params: Params
    differences: dict[int, Params]  # By the names in `COUNTS` and `LIMITS`.
    # For each earlier step of a pipeline, a key to its parameters and to those before it. None if
    # the estimator is not ours, and nothing is shared.
    steps: list[str] | None
    # A key to the fits that differ only in `min_samples_leaf` and in their cuts, if there are any.
    lineage: str


def configured(estimator: Any, params: Params) -> Any:
    """Return an unfitted copy of an estimator, with a candidate's parameters."""
    return clone(estimator).set_params(**clone(params, safe=False))


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the estimator that predicts, after the prefix of its parameters."""
    if type(estimator) is Pipeline:
        return f"{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    return "", estimator


def is_ours(estimator: Any) -> bool:
    """Whether this is one of our estimators of trees. A user's subclass may do anything."""
    is_own = type(estimator).__module__.startswith("skensemble.")
    return is_own and isinstance(estimator, TreeEstimator) and not has_callbacks(estimator)


def is_bagged(estimator: Any) -> bool:
    """Whether this is one of our estimators that predict the mean of members grown on bags."""
    is_mean = not isinstance(estimator, QuantileForestRegressor)
    return is_ours(estimator) and is_mean and isinstance(estimator, BaseForest | BaseBagging)


def holders(estimator: Any) -> dict[str, tuple[str, Any]]:
    """For each parameter that only cuts the fitted model, its prefix and the estimator with it."""
    found = {}
    is_boosted = isinstance(estimator, BaseBoosting | BaseAdaBoost)
    # The best of fewer rounds cannot be told from a model that was cut to the best of all.
    if is_bagged(estimator) or (is_boosted and not vars(estimator).get("keep_best")):
        found = {name: ("", estimator) for name in COUNTS if name in vars(estimator)}
    if is_own_tree(estimator) or (is_bagged(estimator) and isinstance(estimator, BaseForest)):
        found |= dict.fromkeys(LIMITS, ("", estimator))
    elif isinstance(estimator, BaseBagging) and is_own_tree(estimator.estimator):
        found |= dict.fromkeys(LIMITS, ("estimator__", estimator.estimator))
    return found


class _Family:
    """The candidates that have the parameters `common`, and differ only in how they are cut."""

    def __init__(self, estimator: Any, common: Params) -> None:
        estimator = configured(estimator, common)
        prefix, last = last_step(estimator)
        shares = is_ours(last) and not has_callbacks(estimator)
        shares = shares and not get_tags(estimator).input_tags.pairwise
        self.later = list(_later_steps(estimator)) if shares else None
        self._holders = holders(last) if shares else {}
        self.names = {name: prefix + own + name for name, (own, _) in self._holders.items()}
        self.leaf, self.min_samples_leaf = "", 1  # The parameter's full name, and its value.
        own, tree = self._holders.get("max_depth", ("", None))
        if tree is not None and accepts(tree, "min_samples_leaf", tree.min_samples_leaf):
            self.leaf = f"{prefix}{own}min_samples_leaf"
            self.min_samples_leaf = tree.min_samples_leaf
        self._accepts = cache(lambda name, _, value: accepts(self._holders[name][1], name, value))

    def cut(self, params: Params) -> Params | None:
        """Return a candidate's value of each parameter that cuts, if all of them are valid."""
        values = {
            name: params.get(full, getattr(self._holders[name][1], name))
            for name, full in self.names.items()
        }
        is_valid = all(
            isinstance(value, Number | None) and self._accepts(name, cast(Any, type(value)), value)
            for name, value in values.items()
        )
        return values if is_valid else None


def plan(estimator: Any, candidates: list[Params], n_rows: int, may_cut: bool) -> list[Group]:
    """Return groups that hold each candidate once, in the order in which their fits share most."""
    families: dict[str, _Family] = {}
    alike: dict[tuple[_Family, str, Any], dict[int, Params]] = defaultdict(dict)
    for index, params in enumerate(candidates):
        # What a name such as "max_depth" does depends on the other parameters, so those come first.
        common = {n: v for n, v in params.items() if n.split("__")[-1] not in (*COUNTS, *LIMITS)}
        if (key := _key(common)) not in families:
            families[key] = _Family(estimator, common)
        family = families[key]
        cut = family.cut(params) if may_cut else None
        # A share of the rows and a number of rows compare differently in each fold.
        kind = str(isinstance(cut.get("min_samples_split"), Integral)) if cut else index
        alike[family, _key(params, family.names.values()), kind][index] = cut or {}

    groups = []
    for (family, *_), cuts in alike.items():
        for indices, fit in _packed(cuts, n_rows):
            params = candidates[indices[0]] | {family.names[n]: v for n, v in fit.items()}
            differences = {i: {n: v for n, v in cuts[i].items() if v != fit[n]} for i in indices}
            steps: Any = family.later and [f"{each}{_key(params, each)}" for each in family.later]
            lineage = family.leaf and _key(params, [family.leaf, *family.names.values()])
            order = steps or [], lineage, resolve_rows(family.min_samples_leaf, n_rows)
            groups.append((order, Group(params, differences, steps, lineage)))
    sizes = Counter(group.lineage for _, group in groups)
    return [
        group if sizes[group.lineage] > 1 else replace(group, lineage="")
        for _, group in sorted(groups, key=itemgetter(0))
    ]


def _key(params: Params, without: Collection[str] = ()) -> str:
    """Return what is equal for equal parameters, leaving out some of them, or whole steps."""
    kept = sorted(n for n in params if n not in without and n.partition("__")[0] not in without)
    values = (v if isinstance(v, Number | str) else [id(v)] for v in map(params.get, kept))
    return repr([*zip(kept, values, strict=True)])


def _later_steps(estimator: Any) -> Iterator[tuple[str, ...]]:
    """Yield, for each transformer of a pipeline, the names of the steps after it."""
    steps = estimator.steps if type(estimator) is Pipeline else []
    for position, (_, step) in enumerate(steps[:-1], 1):
        if is_transformer(step):
            yield tuple(name for name, _ in steps[position:])


def _packed(cuts: dict[int, Params], n_rows: int) -> list[tuple[list[int], Params]]:
    """Return lists of candidates, each with the fit that they are cut from.

    Many small trees and a few large ones would together ask for many large ones. So candidates
    share a fit only if that is no more work than two, and not much larger than the largest.
    """
    gains = [_least_gain(cut) for cut in cuts.values()]
    # Leaves are taken to be inverse to the least gain, which overstates what lifting it adds.
    floor = min(gains) or min(filter(None, gains), default=1) / 100

    def size(cut: Params) -> float:
        return _count(cut) * _leaves(cut, n_rows) * floor / max(_least_gain(cut), floor)

    def work(cut: Params) -> float:
        return _count(cut) * math.log2(1 + _leaves(cut, n_rows))

    groups: list[tuple[list[int], Params]] = []
    most = _MOST_GROWTH * max(map(size, cuts.values()))
    for index, cut in sorted(cuts.items(), key=lambda item: -size(item[1])):
        options = [(_loosest(fit, cut), indices, fit) for indices, fit in groups]
        options = [each for each in options if size(each[0]) <= most]
        best = min(options, key=lambda each: work(each[0]) - work(each[2]), default=None)
        if best and work(best[0]) <= work(best[2]) + work(cut):
            best[1].append(index)
            best[2].update(best[0])
        else:
            groups.append(([index], dict(cut)))
    return groups


def _loosest(one: Params, other: Params) -> Params:
    """Return the smallest fit that both can be cut from."""
    fit, differs = {}, False
    for name, value in one.items():
        pair = value, other[name]
        if differs and name in ("max_leaf_nodes", "ccp_alpha"):
            fit[name] = LIMITS[name]
        elif name in COUNTS or name.startswith("max"):
            fit[name] = None if None in pair else max(pair)
        else:
            fit[name] = min(pair)
        differs |= name in LIMITS and pair[0] != pair[1]
    return fit


def _count(cut: Params) -> int:
    return int(cut.get("n_estimators") or cut.get("max_iter") or 1)


def _least_gain(cut: Params) -> float:
    return float(max(cut.get("min_impurity_decrease", 0), cut.get("ccp_alpha", 0)))


def _leaves(cut: Params, n_rows: int) -> float:
    """Estimate the leaves of a tree."""
    by_rows = 2 * n_rows / max(resolve_rows(cut.get("min_samples_split", 2), n_rows), 2)
    by_depth = 2.0 ** min(cut.get("max_depth") or 64, 64)
    return float(min(by_rows, by_depth, cut.get("max_leaf_nodes") or math.inf))
