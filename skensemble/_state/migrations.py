"""Bring the attributes of a saved instance from one format version up to the next.

A new parameter with a default needs no migration. A renamed or newly required attribute does.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from skensemble._state.registry import find_class

Attributes = dict[str, Any]

# Version 1 kept a model in these private attributes, among others. Each fitted estimator had one.
VERSION_1_MARKS = frozenset({"_schema", "_fitted_names", "_widths"})
_OLD_DEFAULT_TOL = {"GradientBoosting": 1e-4, "HistGradientBoosting": 1e-7}


def _gather_the_model(name: str, old: Attributes) -> Attributes:
    """From version 1 to 2: the private attributes become `schema_` and `model_`."""
    family = name.removesuffix("Classifier").removesuffix("Regressor")
    if name in ("Pinball", "AbsoluteError"):
        del old["rests_on_ties"]
    if family in _OLD_DEFAULT_TOL and old.get("tol") == _OLD_DEFAULT_TOL[family]:
        old["tol"] = "auto"
    if (schema := old.pop("_schema", None)) is not None:
        old["schema_"] = schema
    member_of = "hard voting" if old.pop("_misread_because", None) else None
    member_of = "boosting" if old.pop("_is_boosted", None) else member_of
    if "_widths" in old:
        shape = tuple(old.pop("_widths")), old.pop("_passes_frame"), old.pop("_final_classes")
        old["final_input_"] = find_class("FinalInput")(*shape)
    elif "_tree" in old:
        old["model_"] = _single_tree(family, old, member_of)
    elif "_loss" in old:
        old["model_"] = _booster(old)
    elif "estimators_" in old and family not in ("Voting", "Stacking"):
        old["model_"] = _bagged_or_weighted(family, old)
    old.pop("_fitted_names", None)
    return old


def _shape(old: Attributes) -> Attributes:
    counts = old.get("n_classes_")
    n_classes = None if counts is None else tuple(np.ravel(counts).tolist())
    return {"n_features": old["n_features_in_"], "n_classes": n_classes}


def _single_tree(family: str, old: Attributes, member_of: str | None) -> Any:
    kind, own = "TreeEnsemble", {}
    if family == "MultiwayTree":
        kind, own = family, {"node_levels": old.pop("_levels")}
    elif family == "LinearTree":
        kind, own = family, {"lines": old.pop("_leaf_models"), "scaling": old.pop("_scaling")}
        own["regressors"] = old["linear_features_"]
    return find_class(kind)((old.pop("_tree"),), **_shape(old), member_of=member_of, **own)


def _booster(old: Attributes) -> Any:
    own = {}
    if "_trees" in old:
        trees = [tree for one_round in old.pop("_trees") for tree in one_round]
    else:
        members = old["estimators_"].ravel().tolist()
        trees, parameters = [each.model_.trees[0] for each in members], members[0].get_params()
        own = {"scale": old["learning_rate"], "tree_parameters": parameters}
        old["validation_score_"] = -old.pop("_held_out_losses", np.zeros(0))
    return find_class("BoostedTrees")(
        tuple(trees),
        n_features=old["n_features_in_"],
        n_columns=old["n_trees_per_iteration_"],
        loss=old.pop("_loss"),
        start=old.pop("_baseline"),
        seed=old.pop("_random_seed", None),
        **own,
    )


def _bagged_or_weighted(family: str, old: Attributes) -> Any:
    members, features = old["estimators_"], old.get("estimators_features_")
    seeds = old.pop("_seeds", None) or [getattr(each, "random_state", None) for each in members]
    seeds = [seed if isinstance(seed, Integral) else -1 for seed in seeds] + [-1] * len(members)
    own = {
        "voting": "hard" if family == "AdaBoost" else old.get("voting", "soft"),
        "features": features and tuple(features[: len(members)]),
        "seeds": tuple(seeds[: len(members)]),
        "bags": tuple(old.pop("_bags", ())),
    }
    if family == "AdaBoost":
        own["weights"] = tuple(old["estimator_weights_"][: len(members)].tolist())
        own["aggregation"] = old.get("aggregation", "vote")
    if "schema_" not in old:
        kind, labels = "WeightedMembers", old.get("classes_")
        if family == "Bagging":
            kind, labels = "ForeignEnsemble", None if labels is None else np.arange(len(labels))
        n_features = old.get("n_features_in_", 0)
        return find_class(kind)(tuple(members), n_features=n_features, labels=labels, **own)
    if family == "IsolationForest":
        own["bag_size"] = old["max_samples_"]
    elif family == "QuantileForest":
        names = "targets", "target_weights", "target_leaves", "leaf_seeds"
        own |= {name: old.pop(f"_{name}") for name in names}
    kinds = {"AdaBoost": "Weighted", "IsolationForest": "Isolation", "QuantileForest": "Quantile"}
    kind = f"{kinds[family]}Trees" if family in kinds else "TreeEnsemble"
    trees = tuple(each.model_.trees[0] for each in members)
    return find_class(kind)(trees, **_shape(old), **own)


# MIGRATIONS[n](class name, attributes) returns the attributes of version n + 1.
MIGRATIONS: dict[int, Callable[[str, Attributes], Attributes]] = {1: _gather_the_model}


def migrated(name: str, attributes: Attributes, version: int) -> Attributes:
    """Return the attributes of an instance of the named class, as today's version has them."""
    while version in MIGRATIONS:
        attributes, version = MIGRATIONS[version](name, dict(attributes)), version + 1
    return attributes
