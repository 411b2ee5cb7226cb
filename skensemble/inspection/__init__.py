"""Tools to understand a fitted model."""

from skensemble.inspection._curve import OOBCurveDisplay, oob_curve
from skensemble.inspection._permutation import oob_permutation_importance
from skensemble.inspection._proximity import proximity
from skensemble.inspection._rules import export_rules
from skensemble.inspection._shap import shap_values

__all__ = [
    "OOBCurveDisplay",
    "export_rules",
    "oob_curve",
    "oob_permutation_importance",
    "proximity",
    "shap_values",
]
