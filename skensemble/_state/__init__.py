"""The one versioned state of a model, which pickles and model files share.

A `State` is a JSON document, a few flat arrays, and the objects that neither can describe.
docs/saving.md describes the document.
"""

import copy
from typing import Any

from skensemble._state.decode import Decoder
from skensemble._state.encode import Encoder
from skensemble._state.migrations import VERSION_1_MARKS, migrated
from skensemble._state.registry import State, blank, find_class, name_of, owner_of

__all__ = ["Attributes", "Decoder", "Encoder", "State", "reduce_estimator", "up_to_date"]


class Attributes(dict[str, Any]):
    """An estimator's attributes, which are pickled as a `State` and come back as a plain dict."""

    owner: str  # the registered name of the estimator's class, or of its nearest base

    def __reduce__(self) -> tuple[Any, ...]:
        encoder = Encoder()
        state = encoder.finish(encoder.attributes(self))
        return restore_attributes, (self.owner, *state)

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        return copy.deepcopy(dict(self), memo)


def reduce_estimator(estimator: Any) -> tuple[Any, ...]:
    """What pickle stores. Our classes go by their registered names, so their modules may move."""
    kind, state = type(estimator), estimator.__getstate__()
    if type(state) is dict:  # A user's subclass may have a state of its own making.
        state = Attributes(state)
        state.owner = owner_of(kind)
    return restore_estimator, (name_of(kind) or kind,), state


def up_to_date(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """Migrate what skops, or a subclass's own `__getstate__`, has saved without a version."""
    if VERSION_1_MARKS.isdisjoint(state):
        return state
    return vars(blank(find_class(owner_of(kind)))) | migrated(owner_of(kind), state, 1)


# Pickles refer to the next two functions by module and name: they must stay importable from here.
def restore_estimator(kind: Any) -> Any:
    return blank(find_class(kind)) if isinstance(kind, str) else kind.__new__(kind)


def restore_attributes(owner: str, *state: Any) -> dict[str, Any]:
    decoder = Decoder(State(*state))
    return decoder.migrated(owner, decoder.attributes(decoder.read_objects()))
