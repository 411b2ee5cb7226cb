"""What travels to a worker with each task. Unpickling it imports no scikit-learn."""

from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Shared:
    """The arguments that all tasks have in common, as one object.

    joblib's Dask backend sends an argument to the cluster once, and not with each task, if it can
    be weakly referenced and says that it is large. A tuple of arrays and dataclasses does neither.
    The process backends find the arrays inside and map them into memory.
    """

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments

    def __sizeof__(self) -> int:
        return 1 << 20


def call(function: Callable[..., Result], shared: Shared, task: Any) -> Result:
    return function(*shared.arguments, task)
