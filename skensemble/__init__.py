"""Fast decision trees and ensembles with scikit-learn's API.

Names are imported on first use, so that worker processes load the engine and nothing else.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from skensemble._moved import MovedModules

if TYPE_CHECKING:
    from skensemble.ensemble import *  # noqa: F403
    from skensemble.interop import *  # noqa: F403
    from skensemble.model_selection import *  # noqa: F403
    from skensemble.persistence import *  # noqa: F403
    from skensemble.tree import *  # noqa: F403

# The engine packs two indices into one of NumPy's default integers, which have a pointer's width.
if sys.maxsize < 2**32:
    raise ImportError(
        "skensemble needs a 64-bit Python. In this one, as in Pyodide, NumPy's default integer "
        "has 32 bits. scikit-learn's own trees and ensembles work here."
    )

_EXPORTERS = ("tree", "ensemble", "interop", "model_selection", "persistence")
_SUBMODULES = (*_EXPORTERS, "dask", "inspection", "losses")

__version__ = "0.3.0"

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    modules = (import_module(f"{__name__}.{module}") for module in _EXPORTERS)
    if name == "__all__":
        return sorted(exported for module in modules for exported in module.__all__)
    if not name.startswith("_"):
        for module in modules:
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), *_SUBMODULES]
