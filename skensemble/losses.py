"""The base class for a loss of your own, to pass as `loss` to histogram gradient boosting."""

from skensemble._losses import Loss

__all__ = ["Loss"]
