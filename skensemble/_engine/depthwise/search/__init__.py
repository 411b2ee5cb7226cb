"""Find the best split of each node.

A *pair* is a node with one of its features. A *block* holds many pairs as a table: a column for
each node, and a row, called a *slot*, for each feature that a node tries. A *route* lists a
block's candidate *cuts* with the summed words on their left: by sorting, by counting, through the
entries of sparse columns or the bits of flags, or by drawing thresholds. It has them scored, and
returns the best as *finalists*, among which `choice.py` picks each node's split.

Start at `plan.py`. `sorting.py` is the textbook's search.
"""

from skensemble._engine.depthwise.search.choice import Splits
from skensemble._engine.depthwise.search.plan import Search

__all__ = ["Search", "Splits"]
