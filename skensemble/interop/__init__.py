"""Convert fitted models to scikit-learn's own classes, and back."""

from skensemble.interop._from_sklearn import from_sklearn
from skensemble.interop._to_sklearn import to_sklearn

__all__ = ["from_sklearn", "to_sklearn"]
