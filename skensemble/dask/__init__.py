"""Fit models on Dask arrays and frames. Needs the optional package Dask."""

from skensemble.dask._forest import fit_forest

__all__ = ["fit_forest"]
