"""The tree engine: arrays in, arrays out, on NumPy and SciPy alone.

The path of the data is encode -> search -> grow -> assemble -> Tree -> predict.
"""

from skensemble._engine.encoding.coarse import Coarse
from skensemble._engine.encoding.columns import Columns, encode
from skensemble._engine.grow import batch_size, grow
from skensemble._engine.histogram import HistogramLearner
from skensemble._engine.learners import ExactLearner
from skensemble._engine.multiway import grow_multiway, inner_nodes
from skensemble._engine.prediction.dependence import partial_dependence
from skensemble._engine.prediction.predictor import Predictor
from skensemble._engine.prune import pruning_path
from skensemble._engine.task import Fit, LinearLeaves, Matrix, Rules, Sample, Target
from skensemble._engine.tree import Tree

__all__ = [
    "Coarse",
    "Columns",
    "ExactLearner",
    "Fit",
    "HistogramLearner",
    "LinearLeaves",
    "Matrix",
    "Predictor",
    "Rules",
    "Sample",
    "Target",
    "Tree",
    "batch_size",
    "encode",
    "grow",
    "grow_multiway",
    "inner_nodes",
    "partial_dependence",
    "pruning_path",
]
