"""The parameters and the fit of both histogram boosters."""

import os
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import Tags

from skensemble._compat import SKLEARN_VERSION, openmp_threads
from skensemble._engine import HistogramLearner
from skensemble._engine.core.bags import count_rows
from skensemble._estimator.base import atomic_fit, read_rows, with_known_output
from skensemble._estimator.parallel import n_workers
from skensemble._estimator.parameters import (
    NON_NEGATIVE,
    integer,
    one_of,
    parameters,
    positional,
    share,
)
from skensemble._estimator.progress import Progress
from skensemble._input.columns import object_array
from skensemble._input.frames import take
from skensemble._input.targets import (
    multiply_weights,
    read_groups,
    read_weights,
)
from skensemble._losses import Loss, PerOutput, Quantiles, weighted_mean
from skensemble.ensemble._conformal import Calibration
from skensemble.ensemble._gradient.base import (
    BaseBoosting,
    moderate_weights,
    without_dropped_targets,
)
from skensemble.ensemble._gradient.histogram_record import HistogramRecord, rows_to_score
from skensemble.ensemble._gradient.histogram_rules import check_derivatives, histogram_rules
from skensemble.ensemble._gradient.loop import boost
from skensemble.ensemble._gradient.model import BoostedTrees, as_seen_by_loss
from skensemble.ensemble._gradient.offsets import best_start, read_offset
from skensemble.ensemble._gradient.outputs import PerOutputBooster
from skensemble.ensemble._gradient.rounds import Booster
from skensemble.ensemble._gradient.stopping import Patience, ScoredRows, hold_out
from skensemble.ensemble._members import show_as_members, tree_members
from skensemble.tree._classes import DecisionTreeRegressor

_AUTO_STOPPING_ROWS = 10_000
_SCORING_ADVICE = "Use scoring='loss', or validation rows that suit the metric, as with X_val."


def n_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for."""
    if n_jobs is not None:
        return n_workers(n_jobs)
    # joblib gives worker processes their share of the cores in this variable. Its other workers
    # get no such limit, and their siblings are using the other cores.
    if get_active_backend()[0].nesting_level and "OMP_NUM_THREADS" not in os.environ:
        return 1
    return openmp_threads()


def stops_early(booster: Any, n_rows: int, has_validation_rows: bool = False) -> bool:
    """Tell whether a booster's parameters ask for early stopping on this many rows."""
    if booster.keep_best and not booster.early_stopping:
        raise ValueError("keep_best=True needs early_stopping, which finds the best round.")
    is_wanted = n_rows > _AUTO_STOPPING_ROWS or has_validation_rows or booster.keep_best
    return bool(is_wanted if booster.early_stopping == "auto" else booster.early_stopping)


@parameters(
    loss=[Loss],
    max_iter=[integer(1)],
    min_samples_leaf=[integer(1)],
    l1_regularization=[NON_NEGATIVE],
    l2_regularization=[NON_NEGATIVE],
    min_child_weight=[NON_NEGATIVE],
    min_split_gain=[NON_NEGATIVE],
    max_features=[share()],
    max_bins=[integer(2, 255)],
    monotonic_cst=["array-like", dict, None],
    interaction_cst=[list, tuple, one_of("pairwise", "no_interactions"), None],
    early_stopping=[one_of("auto"), "boolean"],
    scoring=[str, callable, None],
    validation_fraction=[share("neither"), integer(1), None],
    n_iter_no_change=[integer(1)],
    tol=[one_of("auto"), NON_NEGATIVE],
)
class BaseHistGradientBoosting(BaseBoosting):
    """Gradient boosting on binned features, with trees grown best split first."""

    _allows_infinity = True

    loss: Any = positional()
    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float = 1.0
    max_bins: int = 255
    categorical_features: Any = "from_dtype"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    warm_start: bool = False
    early_stopping: bool | str = "auto"
    scoring: Any = "loss"
    validation_fraction: float | None = 0.1
    n_iter_no_change: int = 10
    tol: float | str = "auto"
    verbose: int = 0
    random_state: Any = None
    subsample: float = 1.0
    n_jobs: int | None = None
    keep_best: bool = False
    l1_regularization: float = 0.0
    min_child_weight: float = 0.0
    min_split_gain: float = 0.0

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the trees, one round after another.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing or infinite.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or the values to predict. For a classifier, several columns tell by 0
            and 1 whether a row has each label.

        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Zero drops the row.

        X_val : array-like, sparse matrix or data frame, default=None
            The rows for early stopping, in place of a share of X.

        y_val : array-like of shape (n_validation_samples,), default=None
            The target of `X_val`.

        sample_weight_val : array-like of shape (n_validation_samples,), default=None
            The weights of `X_val`. A classifier multiplies them by the class weights of `y`.

        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function, such as the
            logarithm of an exposure. The model then needs one to predict.

        offset_val : float or array-like, default=None
            The offset of `X_val`.

        groups : array-like of shape (n_samples,), default=None
            A label for each row. Early stopping sets aside whole groups.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_validation_arguments(X_val, y_val, offset_val)
        kept = vars(self).get("model_")
        matrix, y, model = self._read_data(X, y, kept, offset is not None)
        if self.max_iter < model.n_rounds:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to "
                f"n_iter_={model.n_rounds} when warm_start==True."
            )
        offset, groups = read_offset(offset, model, len(y)), read_groups(groups, len(y))
        weight, exponent = moderate_weights(read_weights(sample_weight, len(y)))
        by_class = self._class_weights(y, weight)
        all_weight = weight = _with_class_weights(weight, y, by_class)
        y = without_dropped_targets(y, weight)
        model.loss.check_target(y)

        self.do_early_stopping_ = stops_early(self, count_rows(len(y), weight), X_val is not None)
        labels, held, validation = y if is_classifier(self) and y.ndim == 1 else None, None, None
        if self.do_early_stopping_ and X_val is None and self.validation_fraction is not None:
            held, weight = hold_out(
                len(y), weight, labels, groups, self.validation_fraction, model.seed
            )

        booster = self._make_booster(model, matrix, y, offset, weight, exponent)
        table = None if self.scoring == "loss" else X  # Only a scorer needs the features.
        if X_val is not None:
            given = X_val, y_val, sample_weight_val, offset_val
            validation = self._given_rows(booster, *given, by_class)
        elif held is not None:
            validation = rows_to_score(booster, table, all_weight, held)
        record = HistogramRecord(booster, vars(self))
        if self.do_early_stopping_:
            scorer = self._scorer(booster)
            record.watch(Patience.of(self), scorer, table, labels, all_weight, validation)

        with Progress(self, self.max_iter - model.n_rounds, "round") as progress:
            boost(booster, self.max_iter, record, progress, record.attributes)
        self.__dict__.update(record.attributes(self.keep_best))
        if self.keep_best and vars(self)["best_iteration_"] is None:
            raise ValueError(
                f"keep_best=True finds no best round, since scoring={self.scoring!r} is NaN in "
                f"each. {_SCORING_ADVICE}"
            )
        is_unseen = held is None or kept is None or _has_held_out(kept, len(held))
        if validation is not None and isinstance(model.loss, Quantiles) and is_unseen:
            if X_val is None:
                X_val, offset_val = take(X, held), None if offset is None else offset[held]
            self._calibrate(self._raw_predict(X_val, offset_val), validation)
        return self

    def _calibrate(self, scores: np.ndarray, validation: ScoredRows) -> None:
        """Note how well the outer quantiles of the finished model hold the validation targets."""
        low, high = scores.min(axis=1), scores.max(axis=1)
        calibration = Calibration.of(validation.y, low, high, validation.weight)
        self.model_ = replace(self.model_, calibration=calibration)

    def _check_validation_arguments(self, X_val: Any, y_val: Any, offset_val: Any) -> None:
        if X_val is None and offset_val is not None:
            raise ValueError("offset_val is provided, but X_val was not provided.")
        if (X_val is None) != (y_val is None):
            given, absent = ("X_val", "y_val") if y_val is None else ("y_val", "X_val")
            raise ValueError(f"{given} is provided, but {absent} was not provided.")
        if X_val is not None and not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is "
                "False, so they would go unused. Set it to 'auto' or True."
            )

    def _class_weights(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray | None:
        """Return the factor on the weights of each class, if there is one."""
        return None

    def _make_booster(
        self,
        model: BoostedTrees,
        matrix: Any,
        y: np.ndarray,
        offset: Any,
        weight: Any,
        exponent: int,
    ) -> Booster:
        """Bin the features, and pick up where an earlier fit ended or else at the start value."""
        rules = histogram_rules(self, model.loss, exponent)
        if not model.trees:
            start = np.full(model.n_columns, best_start(model.loss, y, weight, offset))
            model = replace(model, start=start)
        n_levels, threads = self.schema_.n_levels, n_threads(self.n_jobs)
        learner = HistogramLearner(matrix, n_levels, rules, self.max_bins, weight, threads)
        raw = model.start_scores(len(y), offset)
        if isinstance(self.loss, Loss):
            check_derivatives(model.loss, y, as_seen_by_loss(raw), weight)
        return (PerOutputBooster if isinstance(model.loss, PerOutput) else Booster)(
            model, learner, self.schema_, matrix, y, weight, raw, self.learning_rate, self.subsample
        )

    def _given_rows(
        self, booster: Booster, X: Any, y: Any, sample_weight: Any, offset: Any, by_class: Any
    ) -> ScoredRows:
        matrix = read_rows(self, X)
        weight = moderate_weights(read_weights(sample_weight, matrix.shape[0]))[0]
        y = self._read_validation_target(y, matrix.shape[0])
        if y.shape[1:] != booster.y.shape[1:]:
            raise ValueError(f"y_val must have the outputs of y, but its shape is {y.shape}.")
        if by_class is not None and not weighted_mean(by_class[y.astype(np.intp)], weight):
            raise ValueError("class_weight leaves every row of X_val with a weight of zero.")
        weight = _with_class_weights(weight, y, by_class)
        y = without_dropped_targets(y, weight)
        booster.loss.check_target(y)
        raw = booster.follow(matrix)
        if (offset := read_offset(offset, booster.earlier, len(y), "offset_val")) is not None:
            raw += offset.T
        return ScoredRows(y, weight, lambda: raw, X)

    @abstractmethod
    def _read_validation_target(self, y: Any, n_rows: int) -> np.ndarray:
        """Return `y_val` as the loss takes it."""

    def _as_given(self, y: np.ndarray) -> np.ndarray:
        """Return a target as a scorer takes it."""
        return y

    def _scorer(self, booster: Booster) -> Callable[[ScoredRows], float] | None:
        """Return what scores the model so far on some rows, unless that is the loss."""
        if self.scoring == "loss":
            return None
        scorer = check_scoring(self, self.scoring)

        def score(rows: ScoredRows) -> float:
            # The rows' scores are known. Walking all trees in each round would be quadratic.
            model = replace(booster.model(), has_offset=False)  # Those scores include it.
            so_far = with_known_output(self, rows.X, rows.raw().T, model_=model)
            weights = {} if rows.weight is None else {"sample_weight": rows.weight}
            try:
                return scorer(so_far, rows.X, self._as_given(rows.y), **weights)
            except ValueError as error:
                error.add_note(f"Early stopping by scoring={self.scoring!r}. {_SCORING_ADVICE}")
                raise

        return score

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        return self.model_.n_rounds

    @property
    def estimators_(self) -> np.ndarray:
        """The trees of each round, to look at. Editing them does not change the model."""
        model, made = self.model_, vars(self).get("_cache_members")
        if made is None or made[0] is not model:
            unseeded, template = replace(model, seeds=(-1,) * len(model)), DecisionTreeRegressor()
            trees = tree_members(template, unseeded, 0, self.schema_, None, "histogram boosting")
            show_as_members(self, trees)
            rounds = object_array(trees).reshape(-1, model.n_columns)
            rounds.flags.writeable = False
            made = self._cache_members = model, rounds
        return made[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = True
        return tags

    def get_metadata_routing(self) -> Any:
        """Return the metadata that `fit` and `score` ask a meta-estimator for.

        Returns
        -------
        routing : MetadataRequest
            The requests, for scikit-learn to follow.
        """
        requests = super().get_metadata_routing()
        if SKLEARN_VERSION >= (1, 10):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests


def _has_held_out(kept: BoostedTrees, n_held: int) -> bool:
    """Whether a warm start's earlier rounds set aside as many rows, and so the same ones."""
    return kept.calibration is not None and len(kept.calibration.excesses) == n_held


def _with_class_weights(
    weight: np.ndarray | None, y: np.ndarray, by_class: np.ndarray | None
) -> np.ndarray | None:
    return weight if by_class is None else multiply_weights(weight, by_class[y.astype(np.intp)])
