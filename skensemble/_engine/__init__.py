"""The tree engine: arrays in, arrays out, on NumPy and SciPy alone.

The path of the data is encode -> search -> grow -> assemble -> TreeEnsemble -> predict.

Modules import `scipy` and not its subpackages, which then load on first use. A worker process that
grows trees on dense data needs none, and starts in half the time.
"""

from skensemble._engine.core.task import Fit, LinearLeaves, Matrix, Rules, Sample, Target
from skensemble._engine.core.tree import Tree
from skensemble._engine.depthwise.forest import ForestPlan
from skensemble._engine.depthwise.grow import batch_size, grow
from skensemble._engine.depthwise.multiway import grow_multiway, inner_nodes
from skensemble._engine.depthwise.prune import pruning_path
from skensemble._engine.encoding.coarse import Coarse
from skensemble._engine.encoding.columns import Columns, encode
from skensemble._engine.histogram import HistogramLearner
from skensemble._engine.learners import ExactLearner
from skensemble._engine.model import Model, TreeEnsemble
from skensemble._engine.prediction.dependence import partial_dependence
from skensemble._engine.prediction.predictor import Predictor

__all__ = [
    "Coarse",
    "Columns",
    "ExactLearner",
    "Fit",
    "ForestPlan",
    "HistogramLearner",
    "LinearLeaves",
    "Matrix",
    "Model",
    "Predictor",
    "Rules",
    "Sample",
    "Target",
    "Tree",
    "TreeEnsemble",
    "batch_size",
    "encode",
    "grow",
    "grow_multiway",
    "inner_nodes",
    "partial_dependence",
    "pruning_path",
]
