"""Show the trees of a model as estimators, and check estimators that a user puts among them."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skensemble._engine import Tree, TreeEnsemble
from skensemble._estimator.base import TreeEstimator, copy_with
from skensemble._estimator.outputs import as_list
from skensemble._input.schema import Schema
from skensemble.tree._base import describe_tree
from skensemble.tree._classes import is_own_tree


def tree_members(
    template: Any,
    model: TreeEnsemble,
    start: int,
    schema: Schema,
    classes: list[np.ndarray] | None,
    member_of: str | None = None,
) -> list[Any]:
    """Return a fitted copy of the tree estimator `template` for each tree from `start` on.

    Nothing is cloned or validated, so that a member costs a few microseconds.
    """
    members, prototype = [], None
    for position in range(start, len(model)):
        tree, columns = model.trees[position], model.columns and model.columns[position]
        if prototype is None or columns is not None:
            own = schema if columns is None else schema.select(columns)
            prototype = copy_with(template)
            describe_tree(
                prototype, own, classes, tree.n_values if classes is None else len(classes)
            )
            # The ensemble's names and positions need not be the member's.
            if own.is_categorical is not None or not isinstance(template.categorical_features, str):
                prototype.categorical_features = own.is_categorical
            if columns is not None and template.monotonic_cst is not None:
                prototype.monotonic_cst = np.asarray(template.monotonic_cst)[columns]
        alone = TreeEnsemble(
            (tree,), n_features=own.n_features, n_classes=model.n_classes, member_of=member_of
        )
        seed = model.seeds[position]
        members.append(copy_with(prototype, model_=alone, random_state=seed if seed >= 0 else None))
    return members


def show_as_members(ensemble: Any, members: list[Any], columns: Any = None) -> None:
    """Tell our estimators among the members the user's column names and labels, for the exporters.

    Members are fitted on plain arrays, or on the positions of the labels, as in scikit-learn.
    """
    own = vars(ensemble).get("feature_names_in_"), as_list(vars(ensemble).get("classes_", []))
    names, labels = whole = vars(ensemble).get("shown_as_", own)
    for position, member in enumerate(members):
        if isinstance(member, TreeEstimator) and "shown_as_" not in vars(member):
            has_subset = names is not None and columns is not None
            member.shown_as_ = (names[columns[position]], labels) if has_subset else whole


def with_tree(member: Any, tree: Tree, n_classes: tuple[int, ...] | None) -> Any:
    """Return a member around a changed tree, which may have more classes."""
    if tree is (before := member.model_).trees[0]:
        return member
    member = copy_with(member, model_=replace(before, trees=(tree,), n_classes=n_classes))
    if n_classes is not None and n_classes != before.n_classes:
        codes = [np.arange(count, dtype=as_list(member.classes_)[0].dtype) for count in n_classes]
        describe_tree(member, member.schema_, codes, len(codes))
        vars(member).pop("shown_as_", None)
    return member


def seeds_of(members: list[Any], model: Any) -> tuple[int, ...]:
    """Return the seeds of an edited list of the model's members, with -1 for unknown ones."""
    if isinstance(model, TreeEnsemble):
        seeds = [member.random_state for member in members]
        return tuple(int(seed) if isinstance(seed, Integral) else -1 for seed in seeds)
    known = dict(zip(map(id, model.members), model.seeds, strict=True))
    return tuple(known.get(id(member), -1) for member in members)


def check_members(
    members: list[Any], model: TreeEnsemble, schema: Schema, features: list[np.ndarray] | None
) -> None:
    """Refuse trees from another ensemble if they would misread this one's classes or levels."""
    checked = set()
    for position, member in enumerate(members):
        own, n_classes = member.schema_, member.model_.n_classes
        if n_classes and model.n_classes and n_classes != model.n_classes:
            raise ValueError(
                f"One of estimators_ has {sum(n_classes)} classes, and the ensemble "
                f"{sum(model.n_classes)}. Use warm_start to add trees that are fitted on new data."
            )
        if id(own) in checked or (own.is_categorical is None and schema.is_categorical is None):
            continue
        checked.add(id(own))
        is_whole = features is None or position >= len(features)
        shared = schema if features is None or is_whole else schema.select(features[position])
        for kind, levels, known in zip(own.kinds, own.levels, shared.levels, strict=True):
            if kind == "empty" or levels is known:
                continue
            if levels is None or known is None or not np.array_equal(levels, known[: len(levels)]):
                raise ValueError(
                    f"estimators_[{position}] was fitted on other category levels than the "
                    "ensemble. Use warm_start to add trees that are fitted on new data."
                )


def tree_parameters(kind: Any, ensemble: Any) -> dict[str, Any]:
    """Return the ensemble's parameters that its trees share. Class weights act through the rows."""
    names = set(kind._get_param_names()) - {"class_weight", "random_state"}
    return {name: vars(ensemble)[name] for name in sorted(names & vars(ensemble).keys())}


def is_engine_tree(template: Any, ensemble: Any) -> bool:
    """Whether the ensemble can grow this estimator's trees itself. If so, check its parameters."""
    is_suited = is_own_tree(template) and is_classifier(template) == is_classifier(ensemble)
    if is_suited:
        template._validate_params()
    return is_suited
