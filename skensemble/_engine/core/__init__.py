"""The engine's data structures, and the rules that both growers share."""
