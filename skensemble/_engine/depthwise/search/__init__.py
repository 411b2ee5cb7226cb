"""Find the best split of each node.

A *pair* is a node with one of its features. A *route* lists the candidate *cuts* of many pairs
with the summed words on their left: by sorting, by counting, through the non-zeros of sparse
columns, or by drawing thresholds. All routes hand their cuts to the same scoring and choice.

Start at `plan.py`. `sorting.py` is the textbook's search.
"""

from skensemble._engine.depthwise.search.choice import Splits
from skensemble._engine.depthwise.search.plan import Search

__all__ = ["Search", "Splits"]
