"""Fit and apply models on Dask arrays and frames. Needs the optional package Dask."""

from skensemble.dask._boosting import fit_boosting
from skensemble.dask._forest import fit_forest
from skensemble.dask._predict import predict

__all__ = ["fit_boosting", "fit_forest", "predict"]
