"""The criteria: how nodes are measured and cuts are scored."""

from skensemble._engine.criteria.base import Criterion, Measures, Scorer, Spread
from skensemble._engine.criteria.class_risks import CLASS_RISKS
from skensemble._engine.criteria.classes import ClassCriterion
from skensemble._engine.criteria.isolation import IsolationCriterion
from skensemble._engine.criteria.linear import LinearError
from skensemble._engine.criteria.means import PoissonCriterion, SquaredError
from skensemble._engine.criteria.medians import AbsoluteError

CRITERIA: dict[str, type[Criterion]] = {
    **dict.fromkeys(CLASS_RISKS, ClassCriterion),
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "poisson": PoissonCriterion,
    "linear": LinearError,
    "isolation": IsolationCriterion,
}

__all__ = ["CRITERIA", "Criterion", "Measures", "Scorer", "Spread"]
