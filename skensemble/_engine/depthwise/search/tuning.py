"""The measured costs by which the search is planned. None of them can change a tree."""

# Elements (slots x rows) in a block: enough to hide the cost of a NumPy call, few enough for cache.
BLOCK = 250_000
# The NumPy calls of one more block take as long as searching this many elements.
BLOCK_COST = 16_000
# Counting beats sorting while a pair has at most this many cells (codes x words) for each row.
CELLS_A_ROW = 0.5
# Where a smaller share of the rows is followed by a cut, listing the cuts beats scoring all rows.
# The key is `Scorer.is_expensive`.
GRID_SHARE = {False: 0.3, True: 0.75}
# Screening cuts by rough scores pays from this many in a block, plus this many a node.
SCREENED_FROM, SCREENED_A_NODE = 8000, 20
# Reducing a segment costs about 60 ns, which smaller nodes of extra trees do not repay.
PADDED_BELOW = 48
# Padding them instead has a cost by the row, which takes this many slots to repay.
PADDED_SLOTS = 8
