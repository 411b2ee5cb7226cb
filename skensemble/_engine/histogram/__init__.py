"""Trees for histogram boosting: binned features, summed gradients, leaf-wise growth."""

from skensemble._engine.histogram.learner import HistogramLearner

__all__ = ["HistogramLearner"]
