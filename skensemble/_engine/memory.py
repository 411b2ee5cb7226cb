"""The limit on arrays that have a number for each class or output. It cannot change a tree."""

# Such arrays are made a piece at a time, each of at most about this many elements,
PIECE = 1 << 19
# unless a row has at most this many numbers, since those are small beside the data itself.
FEW_NUMBERS = 5


def is_bulky(width: int, n_items: int) -> bool:
    """Tell whether `width` numbers for each item are too many to hold at once."""
    return width > FEW_NUMBERS and width * n_items > 2 * PIECE


def pieces(n_items: int, width: int) -> list[slice]:
    """Cut items of `width` numbers each into even slices that are small enough."""
    # NumPy would sum over a lone item in another order, so no piece is left with one.
    n_pieces = min(n_items // 2 or n_items, -(-n_items * width // PIECE))
    return [slice(n_items * i // n_pieces, n_items * (i + 1) // n_pieces) for i in range(n_pieces)]
