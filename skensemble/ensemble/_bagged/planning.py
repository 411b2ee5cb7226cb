"""From a forest's parameters to the plan that its trees are grown by, locally or on Dask."""

from functools import partial
from typing import Any

import numpy as np

from skensemble._engine import ForestPlan
from skensemble._input.targets import class_weights
from skensemble.ensemble._bagged.sampling import bag_size, groups_to_draw, record_bags
from skensemble.ensemble._members import tree_parameters
from skensemble.tree._rules import make_rules, make_target


def check_sampling(forest: Any) -> None:
    """Refuse a bag size without bags."""
    if forest.max_samples is not None and not forest.bootstrap:
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
            "`bootstrap=True` or set `max_sample=None`."
        )


def balances_each_bag(forest: Any) -> bool:
    """Whether class weights follow from each bag, and not from all rows."""
    return bool(forest.bootstrap and vars(forest).get("class_weight") == "balanced_subsample")


def describe_forest(forest: Any, classes: list[np.ndarray] | None, n_outputs: int) -> None:
    """Set the attributes that describe the target and the trees."""
    kind = type(forest.estimator)
    forest.estimator_, forest.n_outputs_ = kind(**tree_parameters(kind, forest)), n_outputs
    if classes is not None:
        n_classes = [len(labels) for labels in classes]
        forest.classes_ = classes if n_outputs > 1 else classes[0]
        forest.n_classes_ = n_classes if n_outputs > 1 else n_classes[0]


def plan_forest(
    forest: Any,
    classes: Any,
    y: np.ndarray,
    weight: np.ndarray | None,
    seeds: list[int],
    groups: Any = None,
) -> ForestPlan:
    """Plan a tree for each seed. The forest is described, and `weight` has its class weights."""
    target = make_target(forest.criterion, y, classes, weight)
    size, groups = None, groups_to_draw(groups, len(y), weight)
    if forest.bootstrap:
        size = bag_size(forest.max_samples, len(y), weight, groups)
    else:
        groups = None
    # Other libraries cannot redraw bags of groups, so those have no need of scikit-learn's stream.
    bags = record_bags(seeds, y, size, forest.bootstrap, weight, groups, groups is None)
    factors = partial(class_weights, "balanced", classes, y) if balances_each_bag(forest) else None
    rules = make_rules(forest, forest.schema_, target, weight)
    return ForestPlan(target, rules, bags, forest.estimator_.splitter, factors)
