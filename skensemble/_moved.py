"""Lets models that were saved with version 0.2 find what they name by module.

Their pickles name two functions, and what skops wrote for them names classes.
"""

from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ENSEMBLES = "forest bagging embedding isolation quantile stacking voting gradient_boosting"
_NEW_PLACES = {
    "skensemble._common": "skensemble._input",
    "skensemble._common.schema": "skensemble._input.schema",
    "skensemble._common.state": "skensemble._state",
    "skensemble._engine.bags": "skensemble._engine.core.bags",
    "skensemble._engine.tree": "skensemble._engine.core.tree",
    "skensemble.ensemble._hist_gradient_boosting": "skensemble.ensemble",
    **{f"skensemble.ensemble._{name}": "skensemble.ensemble" for name in _ENSEMBLES.split()},
}


class MovedModules:
    """An importer of modules that only forward to their new places."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in _NEW_PLACES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(getattr, import_module(_NEW_PLACES[module.__name__]))
