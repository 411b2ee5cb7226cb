"""From a user's tables, targets and weights to the arrays that the engine takes."""
