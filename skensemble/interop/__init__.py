"""Convert fitted models to scikit-learn's own classes and back, and to ONNX."""

from skensemble.interop._from_sklearn import from_sklearn
from skensemble.interop._to_onnx import to_onnx
from skensemble.interop._to_sklearn import to_sklearn

__all__ = ["from_sklearn", "to_onnx", "to_sklearn"]
