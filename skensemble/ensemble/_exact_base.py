"""The parameters and the fit of both exact gradient boosters."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from skensemble._common.attributes import Attribute, attributes
from skensemble._common.base import MemberSequence, atomic_fit
from skensemble._common.columns import object_array
from skensemble._common.compat import Hidden
from skensemble._common.frames import take
from skensemble._common.params import NON_NEGATIVE, Param, fraction, integer, one_of, parameters
from skensemble._common.schema import Schema
from skensemble._common.subsets import rows_of
from skensemble._common.targets import read_weights
from skensemble._engine import ExactLearner, Tree
from skensemble._engine.bags import count_rows
from skensemble._losses import weighted_mean
from skensemble.ensemble._boosting import (
    BaseBoosting,
    moderate_weights,
    without_dropped_targets,
)
from skensemble.ensemble._early_stopping import hold_out
from skensemble.ensemble._exact_record import ExactRecord, score_factor
from skensemble.ensemble._rounds import Booster, as_seen_by_loss
from skensemble.tree._members import count_features, kept_members, make_rules

Monitor = Callable[[int, Any, dict[str, Any]], bool]


@parameters(
    loss=Param([str], "The loss."),
    learning_rate=Param([NON_NEGATIVE], "The factor on each tree. Less needs more rounds."),
    n_estimators="The most rounds to run.",
    subsample=Param(
        [fraction("right")],
        """The share of the rows that each round draws, without replacement. Below 1, the other
        rows give the out-of-bag attributes.""",
    ),
    criterion=Param(
        [one_of("squared_error"), Hidden(one_of("deprecated", "friedman_mse"))],
        "Deprecated, as in scikit-learn. It has no effect.",
    ),
    init=Param([None], "The model that boosting starts from."),
    validation_fraction=Param(
        [fraction("neither")], "The share of the rows that early stopping sets aside."
    ),
    n_iter_no_change=Param(
        [integer(1), None],
        """Stop when the validation loss is no better than in any of this many rounds before.
        None turns early stopping off.""",
    ),
    tol=Param(
        [one_of("auto"), NON_NEGATIVE],
        """The least fall of the validation loss that counts as better. "auto" is 1e-4, and in
        regression that share of a typical row's loss, so that neither the unit of the target nor
        its outliers matter.""",
    ),
)
@attributes(
    "max_features_",
    estimators_=Attribute(
        "ndarray of DecisionTreeRegressor of shape (n_estimators_, n_trees_per_iteration_)",
        "The trees. Their values do not include the learning rate.",
    ),
    n_estimators_=Attribute("int", "The number of rounds that ran."),
    init_=Attribute('estimator or "zero"', "The fitted model that boosting started from."),
    train_score_=Attribute(
        "ndarray of shape (n_estimators_,)",
        "The loss after each round, on the rows that the round drew.",
    ),
    oob_scores_=Attribute(
        "ndarray of shape (n_estimators_,)",
        """The loss after each round, on the rows that the round did not draw. This and the next two
        exist if `subsample` is below 1.""",
    ),
    oob_improvement_=Attribute(
        "ndarray of shape (n_estimators_,)",
        "How far each of `oob_scores_` lies below the one before.",
    ),
    oob_score_="The last of `oob_scores_`.",
)
@dataclass(eq=False, repr=False, kw_only=True)
class BaseGradientBoosting(MemberSequence, BaseBoosting):
    """The parameters and the fit of both exact boosters."""

    loss: str
    learning_rate: float = 0.1
    n_estimators: int = 100
    subsample: float = 1.0
    criterion: str = "deprecated"
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_depth: int | None = 3
    min_impurity_decrease: float = 0.0
    init: Any = None
    random_state: Any = None
    max_features: float | str | None = None
    verbose: int = 0
    max_leaf_nodes: int | None = None
    warm_start: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    tol: float | str = "auto"
    ccp_alpha: float = 0.0
    categorical_features: Any = "from_dtype"

    @atomic_fit
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, monitor: Monitor | None = None
    ) -> Self:
        """Fit the trees, one round after another.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.

        y : array-like of shape (n_samples,)
            The labels or the values to predict.

        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Zero drops the row.

        monitor : callable, default=None
            Called after each round as `monitor(i, estimator, state)`; a true result ends the fit.
            The estimator holds the rounds up to `i`. `state` is a dict of `X`, `y`,
            `sample_weight`, `sample_mask` (the rows that the round drew) and `raw_predictions`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if self.criterion != "deprecated":
            warnings.warn(
                "The parameter `criterion` has no effect and is deprecated. Leave it out.",
                FutureWarning,
                stacklevel=4,
            )
        n_fitted = len(getattr(self, "estimators_", ()))
        if self.n_estimators < n_fitted:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {n_fitted} rounds "
                "already fitted when warm_start=True."
            )
        matrix, target = self._read_training(X, y)
        n_rows = len(target)
        given_weight = read_weights(sample_weight, n_rows)
        all_weight = weight = moderate_weights(given_weight)[0]
        target = without_dropped_targets(target, weight)
        self._check_target(target)

        held = None
        if self.n_iter_no_change is not None:
            labels = target if is_classifier(self) else None
            held, weight = hold_out(
                n_rows, weight, labels, self.validation_fraction, self._random_seed
            )
        if not n_fitted:
            self._fit_start(X, target, weight, given_weight, held)
            self.estimators_ = np.empty((0, self.n_trees_per_iteration_), dtype=object)
        raw = self._start_raw(X, n_rows)
        self._loss = self._loss.adapt(target, as_seen_by_loss(raw), weight)

        n_used = count_rows(n_rows, weight)
        rules = make_rules(self, self._schema, n_used)
        self.max_features_ = count_features(self.max_features, self._schema.n_features)
        booster = Booster(
            ExactLearner(matrix, self._schema.n_levels, rules),
            self._loss,
            target,
            weight,
            self._resume(raw, matrix),
            self.learning_rate,
            self.subsample,
            self._random_seed,
        )
        record = ExactRecord(self, booster, held, all_weight)

        def after_round(index: int, trees: list[Tree]) -> bool:
            stop = record.add(trees)
            if monitor is not None:
                self.__dict__.update(record.attributes())
                stop |= bool(monitor(index, self, {"i": index, "X": X, **_monitored(booster)}))
            return stop

        rounds = range(n_fitted, self.n_estimators)
        self._boost(booster, rounds, after_round, record.attributes, record.log)
        self.__dict__.update(record.attributes())
        return self

    def _extend_levels(self, earlier: Schema, schema: Schema) -> None:
        members = object_array(kept_members(self.estimators_.ravel(), earlier, schema))
        self.estimators_ = members.reshape(self.estimators_.shape)

    def _check_target(self, y: np.ndarray) -> None:
        self._loss.check_target(y)

    def _fit_start(
        self,
        X: Any,
        y: np.ndarray,
        weight: np.ndarray | None,
        given_weight: np.ndarray | None,
        held: np.ndarray | None,
    ) -> None:
        """Set `init_`, and `_baseline` if it is a constant."""
        if self.init is None:
            self._baseline = np.atleast_1d(self._loss.start(y, weight))
            self.init_ = self._constant_model(y, weight)
        elif isinstance(self.init, str):
            self._baseline = np.zeros(self.n_trees_per_iteration_)
            self.init_ = self.init
        else:
            self._baseline = None
            self.init_ = clone(self.init, safe=False)
            rows = None if held is None else np.delete(np.arange(len(y)), held)
            with rows_of(X):
                _fit_init(self.init_, take(X, rows), take(y, rows), given_weight, rows)

    @abstractmethod
    def _constant_model(self, y: np.ndarray, weight: np.ndarray | None) -> Any:
        """Return a scikit-learn estimator that predicts the start value, as other tools expect."""

    @abstractmethod
    def _init_scores(self, X: Any) -> np.ndarray:
        """Return the scores that `init_` gives X, with shape (n_rows, n_columns)."""

    def _start_scores(self, X: Any) -> np.ndarray:
        return self._init_scores(X) if self._baseline is None else self._baseline

    def _tree_list(self) -> list[Tree]:
        return [member._tree for member in self.estimators_.ravel().tolist()]

    @property
    def _shrinkage(self) -> float:
        return self.learning_rate

    def _shown_loss(self, booster: Booster) -> float:
        return score_factor(self._loss) * weighted_mean(booster.row_losses(), booster.bag)

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        if self.init is not None:
            warnings.warn(
                "Using recursion method with a non-constant init predictor leaves that predictor "
                f"out of the partial dependence. Got init={self.init!r}; use method='brute'.",
                stacklevel=4,
            )
        return super()._compute_partial_dependence_recursion(grid, target_features)


def _monitored(booster: Booster) -> dict[str, Any]:
    ones = np.ones(len(booster.y))
    return {
        "y": booster.y.copy(),
        "sample_weight": ones if booster.weight is None else booster.weight.copy(),
        "sample_mask": (ones if booster.bag is None else booster.bag) > 0,
        "raw_predictions": booster.raw.T.copy(),
    }


def _fit_init(init: Any, X: Any, y: np.ndarray, weight: np.ndarray | None, rows: Any) -> None:
    if weight is None:
        init.fit(X, y)
        return
    try:
        init.fit(X, y, sample_weight=take(weight, rows))
    except (TypeError, ValueError) as error:
        # A `fit(**params)` may well take weights, so the signature alone cannot tell.
        if has_fit_parameter(init, "sample_weight") or "sample_weight" not in str(error):
            raise
        raise ValueError(
            f"The initial estimator {type(init).__name__} does not support sample weights."
        ) from error
