"""The parameters and the fit of both exact gradient boosters."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from skensemble._compat import Hidden
from skensemble._engine import ExactLearner, Target
from skensemble._estimator.base import atomic_fit
from skensemble._estimator.parameters import NON_NEGATIVE, fraction, integer, one_of, parameters
from skensemble._estimator.progress import Progress
from skensemble._input.columns import object_array
from skensemble._input.frames import take
from skensemble._input.subsets import rows_of
from skensemble._input.targets import read_groups, read_weights
from skensemble._losses import Loss
from skensemble.ensemble._base import BaseEnsemble
from skensemble.ensemble._gradient.base import (
    BaseBoosting,
    moderate_weights,
    without_dropped_targets,
)
from skensemble.ensemble._gradient.exact_record import ExactRecord
from skensemble.ensemble._gradient.loop import boost
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._gradient.offsets import best_start, read_offset
from skensemble.ensemble._gradient.rounds import Booster, tree_seeds
from skensemble.ensemble._gradient.stopping import Patience, hold_out, own_rows
from skensemble.ensemble._members import tree_members, tree_parameters
from skensemble.ensemble._meta.foreign import to_all_classes
from skensemble.tree._classes import DecisionTreeRegressor
from skensemble.tree._rules import count_features, make_rules

Monitor = Callable[[int, Any, dict[str, Any]], bool]


@parameters(
    loss=[str],
    learning_rate=[NON_NEGATIVE],
    criterion=[one_of("squared_error"), Hidden(one_of("deprecated", "friedman_mse"))],
    init=[None],  # type: ignore[literal-required]
    validation_fraction=[fraction("neither")],
    n_iter_no_change=[integer(1), None],
    tol=[one_of("auto"), NON_NEGATIVE],
)
class BaseGradientBoosting(BaseEnsemble, BaseBoosting):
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
    keep_best: bool = False

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Monitor | None = None,
        *,
        offset: Any = None,
        groups: Any = None,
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

        offset : float or array-like of shape (n_samples,) or (n_samples, n_scores), default=None
            A known term that is added to each row's scores before the link function, such as the
            logarithm of an exposure. The model then needs one to predict.

        groups : array-like of shape (n_samples,), default=None
            A label for each row. Early stopping sets aside whole groups.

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
        if self.keep_best and self.n_iter_no_change is None:
            raise ValueError("keep_best=True needs n_iter_no_change, which finds the best round.")
        matrix, y, model = self._read_data(X, y, self._kept_model(), offset is not None)
        if self.n_estimators < model.n_rounds:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {model.n_rounds} rounds "
                "already fitted when warm_start=True."
            )
        offset, groups = read_offset(offset, model, len(y)), read_groups(groups, len(y))
        given_weight = read_weights(sample_weight, len(y))
        all_weight = weight = moderate_weights(given_weight)[0]
        y = without_dropped_targets(y, weight)
        self._check_target(model.loss, y)

        held = None
        if self.n_iter_no_change is not None:
            labels = y if is_classifier(self) else None
            held, weight = hold_out(
                len(y), weight, labels, groups, self.validation_fraction, model.seed
            )
        if not model.trees:
            start = self._fit_start(model, X, y, offset, weight, given_weight, held)
            model = replace(model, start=start)
        booster = self._make_booster(model, X, matrix, y, offset, weight)
        validation = None if held is None else own_rows(booster, all_weight, held)
        record = ExactRecord(booster, vars(self), validation, Patience.of(self))

        def attributes() -> dict[str, Any]:
            return self._attributes_of(booster.model()) | record.attributes()

        def monitored(index: int) -> bool:
            self.__dict__.update(attributes())
            return bool(monitor and monitor(index, self, {"i": index, "X": X, **_state(booster)}))

        with Progress(self, self.n_estimators - model.n_rounds, "round", logs=True) as progress:
            watch = None if monitor is None else monitored
            model = boost(booster, self.n_estimators, record, progress, attributes, watch)
        last = record.attributes(self.keep_best)
        model = model.first(last["best_iteration_"]) if self.keep_best else model
        self.__dict__.update(self._attributes_of(model) | last)
        return self

    def _check_target(self, loss: Loss, y: np.ndarray) -> None:
        loss.check_target(y)

    def _fit_start(
        self,
        model: BoostedTrees,
        X: Any,
        y: np.ndarray,
        offset: np.ndarray | None,
        weight: np.ndarray | None,
        given_weight: np.ndarray | None,
        held: np.ndarray | None,
    ) -> np.ndarray | None:
        """Set `init_`, and return the start value if it is a constant."""
        if self.init is None:
            start = best_start(model.loss, y, weight, offset)
            self.init_ = self._constant_model(start, y, weight)
            return start
        if isinstance(self.init, str):
            self.init_ = self.init
            return np.zeros(model.n_columns)
        if offset is not None:
            raise ValueError("init cannot be an estimator if offset is given: it would ignore it.")
        self.init_ = clone(self.init, safe=False)
        rows = None if held is None else np.delete(np.arange(len(y)), held)
        with rows_of(X):
            _fit_init(self.init_, take(X, rows), take(y, rows), given_weight, rows)
        return None

    def _make_booster(
        self, model: BoostedTrees, X: Any, matrix: Any, y: np.ndarray, offset: Any, weight: Any
    ) -> Booster:
        schema, raw = self.schema_, model.start_scores(len(y), offset)
        if model.start is None:
            raw.T[:] = init_scores(self, model.loss, X)
        self.max_features_ = count_features(self.max_features, schema.n_features)
        rules = make_rules(self, schema, Target("squared_error", y[:, None]), weight)
        own = tree_parameters(DecisionTreeRegressor, self) | {"criterion": "squared_error"}
        model = replace(model, scale=self.learning_rate, tree_parameters=own)
        learner = ExactLearner(matrix, schema.n_levels, rules)
        return Booster(
            model, learner, self.schema_, matrix, y, weight, raw, self.learning_rate, self.subsample
        )

    @abstractmethod
    def _constant_model(self, start: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> Any:
        """Return a scikit-learn estimator that predicts the start value, as other tools expect."""

    def _raw_predict(self, X: Any, offset: Any = None) -> np.ndarray:
        scores, model = super()._raw_predict(X, offset), self.model_
        return scores + init_scores(self, model.loss, X) if model.start is None else scores

    def _staged_raw_predict(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        stages, model = super()._staged_raw_predict(X, offset), self.model_
        return (
            map(init_scores(self, model.loss, X).__add__, stages) if model.start is None else stages
        )

    def _settings(self) -> dict[str, Any]:
        return {"scale": self.learning_rate}

    def _members(self, model: Any, start: int) -> list[Any]:
        if model.seed is not None:
            model = replace(model, seeds=tuple(tree_seeds(model.seed, 0, len(model))))
        template = DecisionTreeRegressor(**model.tree_parameters)
        return tree_members(template, model, start, self.schema_, None, "boosting")

    def _arranged(self, members: list[Any]) -> np.ndarray:
        return object_array(members).reshape(-1, self.n_trees_per_iteration_)

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        if self.init is not None:
            warnings.warn(
                "Using recursion method with a non-constant init predictor leaves that predictor "
                f"out of the partial dependence. Got init={self.init!r}; use method='brute'.",
                stacklevel=4,
            )
        return super()._compute_partial_dependence_recursion(grid, target_features)


def init_scores(booster: Any, loss: Any, X: Any) -> np.ndarray:
    """Return the (rows, n_trees_per_iteration_) scores that the booster's `init_` gives X."""
    if not is_classifier(booster):
        return np.asarray(booster.init_.predict(X), dtype=np.float64).reshape(-1, 1)
    predicted, n_classes = (
        np.asarray(booster.init_.predict_proba(X), np.float64),
        booster.n_classes_,
    )
    # A class whose rows all have zero weight may be unknown to it.
    present = np.asarray(getattr(booster.init_, "classes_", range(n_classes)), dtype=np.intp)
    widened = to_all_classes(booster.init_, "predict_proba", predicted, present, n_classes, 0.0)
    return loss.link(np.ascontiguousarray(widened.T[-booster.n_trees_per_iteration_ :])).T


def _state(booster: Booster) -> dict[str, Any]:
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
