"""Ensembles of any estimators: voting, stacking, and the adapter for foreign members."""
