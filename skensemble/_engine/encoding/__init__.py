"""Prepare the features once a fit: as ranks for the exact search, or as bins."""
