"""Histogram boosting on Dask collections: the usual loop on the client, its shards on workers."""

from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import clone

from skensemble._engine.histogram.learner import ShardLearner
from skensemble._estimator.base import copy_with
from skensemble._estimator.progress import Progress
from skensemble._estimator.seeds import root_seed
from skensemble._input.targets import has_several_outputs
from skensemble.dask._binning import Binning, make_shard
from skensemble.dask._booster import ClusterBooster, ClusterRecord
from skensemble.dask._partitions import align_partitions, current_client
from skensemble.dask._reader import Reader
from skensemble.dask._shards import ClusterShards
from skensemble.ensemble._gradient.base import loss_of
from skensemble.ensemble._gradient.histogram_base import BaseHistGradientBoosting, stops_early
from skensemble.ensemble._gradient.histogram_rules import histogram_rules
from skensemble.ensemble._gradient.loop import boost
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._gradient.sharded import needs_all_rows
from skensemble.ensemble._gradient.stopping import Patience, count_held

Estimator = TypeVar("Estimator")


def fit_boosting(model: Estimator, X: Any, y: Any, sample_weight: Any = None) -> Estimator:
    """Fit histogram boosting on Dask collections, with every tree on all rows.

    The workers of the current `distributed.Client` keep the rows as bins, and send only sums.

    Parameters
    ----------
    model : HistGradientBoostingClassifier or HistGradientBoostingRegressor
        The parameters of the booster. It is left as it is. With `verbose`, progress is shown.
    X : Dask array or data frame of shape (n_samples, n_features)
        The training rows. It is computed three times, unless it has been persisted.
    y : Dask array or series of shape (n_samples,)
        The labels or values, in the same order.
    sample_weight : Dask array or series of shape (n_samples,), default=None
        The weight of each row. Zero drops the row.

    Returns
    -------
    booster : estimator
        A fitted copy of `model`, which needs Dask no more.

    Raises
    ------
    RuntimeError
        If a worker dies while it holds rows.

    See Also
    --------
    predict : Predict the partitions of a Dask collection.
    skensemble.HistGradientBoostingClassifier : Its own `fit` serves data that fit in memory.
    """
    estimator = _checked_copy(model, y)
    partitions = align_partitions(X, y=y, sample_weight=sample_weight)
    if (client := current_client()) is None:
        raise ValueError("fit_boosting needs workers. Start a dask.distributed.Client first.")
    reader = Reader(clone(estimator), root_seed(estimator.random_state), len(partitions), True)
    surveys = reader.survey_all(partitions, estimator.categorical_features)
    partitions = [each for each, survey in zip(partitions, surveys, strict=True) if survey]
    surveys = list(filter(None, surveys))
    if sparse.issparse(surveys[0].sample):
        raise TypeError("fit_boosting keeps a bin for every cell, so X must not be sparse.")

    trees = _describe(estimator, reader)
    n_held = _plan_stopping(estimator, sum(survey.n_kept for survey in surveys))
    histogram_rules(estimator, trees.loss, 0)  # A wrong constraint is refused before any binning.
    binning = Binning(reader, surveys, n_held)
    trees = binning.fit(partitions, trees)
    rules = histogram_rules(estimator, trees.loss, binning.exponent)
    patience = Patience.of(estimator) if estimator.do_early_stopping_ else None

    pieces_of = partial(binning.pieces, client, partitions)
    with (
        Progress(estimator, estimator.max_iter, "round") as progress,
        ClusterShards(client, binning.table, partial(make_shard, trees), pieces_of) as shards,
    ):
        booster = ClusterBooster(trees, ShardLearner(shards, rules), estimator)
        record = ClusterRecord(booster, patience, is_validated=n_held > 0)
        boost(booster, estimator.max_iter, record, progress, record.attributes)
    vars(estimator).update(record.attributes(estimator.keep_best))
    fitted: Estimator = estimator
    return fitted


def _describe(estimator: Any, reader: Reader) -> BoostedTrees:
    """Set the attributes that describe the data, and return a model without trees or start."""
    reader.schema.publish(estimator)
    n_columns = 1
    if reader.classes is not None:
        (estimator.classes_,) = reader.classes
        n_columns = len(estimator.classes_) if len(estimator.classes_) > 2 else 1
    estimator.n_trees_per_iteration_ = n_columns
    shape: Any = {"n_features": reader.schema.n_features, "n_columns": n_columns}
    return BoostedTrees((), **shape, loss=loss_of(estimator), start=None, seed=reader.seed)


def _plan_stopping(estimator: Any, n_rows: int) -> int:
    """Decide whether to stop early, and return the number of rows to set aside for it."""
    estimator.do_early_stopping_ = stops_early(estimator, n_rows)
    if not estimator.do_early_stopping_:
        return 0
    if estimator.scoring != "loss":
        raise ValueError(
            f"fit_boosting cannot stop by scoring={estimator.scoring!r}, because a scorer needs "
            "the validation rows in one place. Use scoring='loss'."
        )
    share = estimator.validation_fraction
    return 0 if share is None else count_held(share, n_rows)


def _checked_copy(model: Any, y: Any) -> Any:
    if not isinstance(model, BaseHistGradientBoosting):
        raise TypeError(
            "model must be skensemble's HistGradientBoostingClassifier or "
            f"HistGradientBoostingRegressor, got {model!r}."
        )
    estimator = clone(model)
    estimator._validate_params()
    if y is None:
        raise TypeError("y must be a Dask array or series, got None.")
    if has_several_outputs(y):
        raise ValueError("fit_boosting takes a y of one column. Fit a model for each output.")
    if model.warm_start and hasattr(model, "n_iter_"):
        raise ValueError("fit_boosting cannot add to a fitted model. Set warm_start=False.")
    # The kind of loss depends neither on the quantile nor on the classes.
    if needs_all_rows(loss_of(copy_with(estimator, quantile=0.5, classes_=np.arange(2)))):
        raise ValueError(
            f"fit_boosting cannot use loss={model.loss!r}, which may need all rows of a leaf in "
            "one place. It takes log_loss, squared_error, poisson, gamma and tweedie."
        )
    return estimator
