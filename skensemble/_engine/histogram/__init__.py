"""Trees for histogram boosting: binned features, summed gradients, best-first growth.

The rows are divided among shards (`shard.py`), which sum them. One grower (`grower.py`) adds the
shards' histograms and chooses the splits. All sums are exact, so the division changes no tree.
"""

from skensemble._engine.histogram.learner import HistogramLearner

__all__ = ["HistogramLearner"]
