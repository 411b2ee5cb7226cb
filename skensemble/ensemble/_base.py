"""Ensembles whose `estimators_` are a view of their model, which users may nevertheless edit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin

from skensemble._compat import CallbackSupportMixin
from skensemble._engine import Model, TreeEnsemble
from skensemble._estimator.base import TreeEstimator
from skensemble.ensemble._members import check_members, seeds_of, show_as_members, with_tree


# The callbacks' mixin comes last so that its metadata routing does not replace the estimator's.
class BaseEnsemble(MetaEstimatorMixin, TreeEstimator, CallbackSupportMixin):
    """A sequence of members. They are made when first asked for, and edits then reach the model."""

    @cached_property
    def estimators_(self) -> Any:
        """The fitted members."""
        members = self._members(model := self.model_, 0)
        show_as_members(self, members, model.columns)
        self._cache_as_made = model, [vars(member).copy() for member in members]
        return self._arranged(members)

    def _members(self, model: Any, start: int) -> list[Any]:
        """Return the model's members as estimators, from the position `start` on."""
        raise NotImplementedError

    def _arranged(self, members: list[Any]) -> Any:
        return members

    def _settings(self) -> dict[str, Any]:
        """Return the fields of the model that follow parameters which are set after the fit."""
        return {}

    def _edits(self, model: Any) -> dict[str, Any]:
        state, count = self.__dict__, len(model)
        changes = {
            name: new for name, new in self._settings().items() if getattr(model, name) != new
        }
        if "estimators_" in state:
            count = len(members := _flat(state["estimators_"]))
            if not count:
                raise ValueError(f"The estimators_ of this {type(self).__name__} is empty.")
            if not isinstance(model, TreeEnsemble):
                if count != len(model) or not all(map(is_, members, model.members)):
                    changes |= {"members": tuple(members), "seeds": seeds_of(members, model)}
            elif (trees := tuple([vars(m)["model_"].trees[0] for m in members])) != model.trees:
                check_members(members, model, self.schema_, state.get("estimators_features_"))
                changes |= {"trees": trees, "seeds": seeds_of(members, model)}
        if (features := state.get("estimators_features_")) is not None:
            if len(features) < count:
                raise ValueError("estimators_features_ must have an entry for each of estimators_.")
            if count != len(model) or not all(map(is_, features, model.features)):
                changes["features"] = tuple(features[:count])
        return changes

    def _change_trees(self, change: Callable[..., Any], **fields: Any) -> None:
        members, model = _flat(self.estimators_), self.model_.with_trees(change, **fields)
        self.model_ = model
        changed = map(with_tree, members, model.trees, repeat(model.n_classes))
        self.estimators_ = self._arranged(list(changed))

    def _kept_model(self) -> Any:
        """Return the model that a warm start adds to, if there is one."""
        # The members are made now, while the attributes still describe the fit that grew them.
        return self.model_ if "model_" in vars(self) and len(self.estimators_) else None

    def _attributes_of(self, model: Model) -> dict[str, Any]:
        """Return the attributes that make this estimator hold a model that a fit has grown."""
        attributes: dict[str, Any] = {"model_": model}
        if "estimators_" in vars(self):
            kept = _flat(self.estimators_)[: len(model)]
            show_as_members(self, members := kept + self._members(model, len(kept)), model.columns)
            attributes["estimators_"] = self._arranged(members)
        if model.features is not None:
            attributes["estimators_features_"] = list(model.features)
        return attributes

    def __getstate__(self) -> dict[str, Any]:
        """Save neither trees that the user has dropped, nor members that can be made again."""
        model, as_made = None, vars(self).get("_cache_as_made")
        with suppress(AttributeError, ValueError):  # Unfitted, or edited beyond repair.
            model = self.model_
        state = super().__getstate__()
        if as_made is not None and as_made[0] is model:
            members = _flat(state.get("estimators_", ()))
            if all(map(_is_unchanged, members, as_made[1])):
                state.pop("estimators_", None)
        return state

    def __len__(self) -> int:
        """Return the number of members."""
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        """Return the member, or the members, at `index`."""
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        """Iterate over the members."""
        return iter(self.estimators_)


def _flat(members: Any) -> list[Any]:
    return members.ravel().tolist() if isinstance(members, np.ndarray) else list(members)


def _is_unchanged(member: Any, made: dict[str, Any]) -> bool:
    return len(vars(member)) == len(made) and all(map(is_, vars(member).values(), made.values()))
