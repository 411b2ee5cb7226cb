"""The parameters and the fit of both histogram boosters."""

import os
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.base import is_classifier

from skensemble._common.attributes import Attribute, attributes
from skensemble._common.base import atomic_fit
from skensemble._common.compat import SKLEARN_VERSION, openmp_threads
from skensemble._common.parallel import n_workers
from skensemble._common.params import (
    NON_NEGATIVE,
    Param,
    fraction,
    integer,
    one_of,
    parameters,
    share,
)
from skensemble._common.schema import Schema
from skensemble._common.targets import read_weights
from skensemble._engine import HistogramLearner, Rules, Tree
from skensemble._engine.bags import count_rows
from skensemble._losses import Loss, weighted_mean
from skensemble.ensemble._boosting import BaseBoosting, moderate_weights, without_dropped_targets
from skensemble.ensemble._early_stopping import ScoredRows, hold_out
from skensemble.ensemble._hist_rules import histogram_rules
from skensemble.ensemble._hist_scoring import (
    Scoreboard,
    rows_to_score,
    training_rows,
)
from skensemble.ensemble._rounds import Booster, as_seen_by_loss
from skensemble.ensemble._staged import add_rounds
from skensemble.tree._outputs import multiply_weights
from skensemble.tree._unseen import following_rare_levels, with_new_levels

_AUTO_STOPPING_ROWS = 10_000


def n_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for."""
    if n_jobs is not None:
        return n_workers(n_jobs)
    # joblib gives worker processes their share of the cores in this variable. Its other workers
    # get no such limit, and their siblings are using the other cores.
    if get_active_backend()[0].nesting_level and "OMP_NUM_THREADS" not in os.environ:
        return 1
    return openmp_threads()


@parameters(
    loss=Param([Loss], "The loss."),
    max_iter=Param([integer(1)], "The most rounds to run."),
    min_samples_leaf=Param([integer(1)], "A split must leave this many rows on each side."),
    l2_regularization=Param(
        [NON_NEGATIVE],
        """A penalty on leaf values. It is added to each leaf's weighted sum of hessians, so it
        is in the unit of the weights.""",
    ),
    max_features=Param([share()], "The share of the features drawn as candidates at each node."),
    max_bins=Param(
        [integer(2, 255)],
        """The most bins for a numeric feature. Missing values get one more, and categorical
        features may have any number of levels.""",
    ),
    monotonic_cst=Param(
        ["array-like", dict, None],
        """For each feature, 1 if the prediction may only rise with it, -1 if it may only fall,
        and 0 if it is free; or a dict of these by feature name. Not for three or more classes.""",
    ),
    interaction_cst=Param(
        [list, tuple, one_of("pairwise", "no_interactions"), None],
        """Groups of feature positions: the splits on a path to a leaf all come from one group.
        Unlisted features form a further group. "pairwise" allows any two features, and
        "no_interactions" one.""",
    ),
    early_stopping=Param(
        [one_of("auto"), "boolean"],
        """Whether to stop when the score stalls. "auto" does so above 10,000 rows, or if `fit` is
        given `X_val`.""",
    ),
    scoring=Param(
        [str, callable, None],
        """What early stopping watches: "loss", the name of a scorer, a scorer, or None for the
        estimator's `score`.""",
    ),
    validation_fraction=Param(
        [share("neither"), integer(1), None],
        """The share, or the number, of rows that early stopping sets aside unless `fit` is given
        `X_val`. None watches the training rows.""",
    ),
    n_iter_no_change=Param(
        [integer(1)], "Stop when none of this many rounds beats the score before them."
    ),
    tol=Param(
        [one_of("auto"), NON_NEGATIVE],
        """The least rise of the score that counts. "auto" is 1e-7, and in regression that share
        of a typical row's score, so that the target's unit and outliers do not matter.""",
    ),
    subsample=Param(
        [fraction("right")], "The share of the rows that each round draws, without replacement."
    ),
    n_jobs=Param(
        [Integral, None],
        """The number of threads; -1 means one for each core. None means the cores that
        threadpoolctl, OMP_NUM_THREADS and an enclosing parallel search leave free. Results do not
        depend on it.""",
    ),
)
@attributes(
    n_iter_=Attribute("int", "The number of rounds that ran."),
    do_early_stopping_=Attribute("bool", "Whether early stopping was on."),
    train_score_=Attribute(
        "ndarray of shape (n_iter_ + 1,)",
        """The score on the training rows at the start and after each round; for `scoring="loss"`
        that is minus the loss. Empty without early stopping.""",
    ),
    validation_score_=Attribute(
        "ndarray of shape (n_iter_ + 1,)",
        "The same on the validation rows. Empty if there are none.",
    ),
)
@dataclass(eq=False, repr=False)
class BaseHistGradientBoosting(BaseBoosting):
    """Gradient boosting on binned features, with trees grown best split first."""

    loss: Any
    _: KW_ONLY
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

    _allow_inf = True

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
    ) -> Self:
        """Fit the trees, one round after another.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing or infinite.

        y : array-like of shape (n_samples,)
            The labels or the values to predict.

        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Zero drops the row.

        X_val : array-like, sparse matrix or data frame, default=None
            The rows for early stopping, in place of a share of X.

        y_val : array-like of shape (n_validation_samples,), default=None
            The target of `X_val`.

        sample_weight_val : array-like of shape (n_validation_samples,), default=None
            The weights of `X_val`. A classifier multiplies them by the class weights of `y`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_validation_arguments(X_val, y_val)
        matrix, target = self._read_training(X, y)
        n_rows = len(target)
        weight, exponent = moderate_weights(read_weights(sample_weight, n_rows))
        by_class = self._class_weights(target, weight)
        all_weight = weight = _with_class_weights(weight, target, by_class)
        target = without_dropped_targets(target, weight)
        self._loss.check_target(target)
        rules = histogram_rules(self, exponent)

        n_used = count_rows(n_rows, weight)
        is_wanted = n_used > _AUTO_STOPPING_ROWS or X_val is not None
        is_auto = self.early_stopping == "auto"
        self.do_early_stopping_ = bool(is_wanted if is_auto else self.early_stopping)
        held = None
        if self.do_early_stopping_ and X_val is None and self.validation_fraction is not None:
            labels = target if is_classifier(self) else None
            held, weight = hold_out(
                n_rows, weight, labels, self.validation_fraction, self._random_seed
            )

        booster = self._make_booster(matrix, target, weight, rules)
        board = validation = validation_matrix = None
        if X_val is not None:
            validation_matrix = self._read(X_val)
            validation = self._given_rows(
                X_val, validation_matrix, y_val, sample_weight_val, by_class
            )
        elif held is not None:
            validation = rows_to_score(self, booster, X, all_weight, held)
        if self.do_early_stopping_:
            board = Scoreboard(self, training_rows(self, booster, X, all_weight), validation)

        def after_round(index: int, trees: list[Tree]) -> bool:
            trees = [tree.replace(value=self.learning_rate * tree.value) for tree in trees]
            trees = [following_rare_levels(tree, self._schema) for tree in trees]
            self._trees.append(trees)
            if validation is not None and validation_matrix is not None:
                next(add_rounds(validation.raw(), trees, validation_matrix))
            return board is not None and board.add()

        def state() -> dict[str, Any]:
            return {"_trees": list(self._trees), **(board.attributes() if board else {})}

        self._boost(booster, range(len(self._trees), self.max_iter), after_round, state)
        self.__dict__.update(state())
        return self

    def _check_validation_arguments(self, X_val: Any, y_val: Any) -> None:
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
        self, matrix: Any, y: np.ndarray, weight: np.ndarray | None, rules: Rules
    ) -> Booster:
        """Bin the features, and pick up where an earlier fit ended or else at the start value."""
        if not hasattr(self, "_trees"):
            self._trees: list[list[Tree]] = []
            self._baseline = np.full(
                self.n_trees_per_iteration_, self._loss.start(y, weight), float
            )
            self.train_score_, self.validation_score_ = np.zeros(0), np.zeros(0)
        elif self.max_iter < len(self._trees):
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to "
                f"n_iter_={len(self._trees)} when warm_start==True."
            )
        learner = HistogramLearner(
            matrix,
            self._schema.n_levels,
            rules,
            self.max_bins,
            weight,
            n_threads=n_threads(self.n_jobs),
        )
        raw = self._start_raw(None, len(y))
        self._loss = self._loss.adapt(y, as_seen_by_loss(raw), weight)
        if isinstance(self.loss, Loss):
            _check_derivatives(self._loss, y, as_seen_by_loss(raw))
        return Booster(
            learner,
            self._loss,
            y,
            weight,
            self._resume(raw, matrix),
            self.learning_rate,
            self.subsample,
            self._random_seed,
            rules.monotonic,
        )

    def _given_rows(
        self, X: Any, matrix: Any, y: Any, sample_weight: Any, by_class: np.ndarray | None
    ) -> ScoredRows:
        n_rows = matrix.shape[0]
        weight = moderate_weights(read_weights(sample_weight, n_rows))[0]
        target = self._read_validation_target(y, n_rows)
        if by_class is not None and not weighted_mean(by_class[target.astype(np.intp)], weight):
            raise ValueError("class_weight leaves every row of X_val with a weight of zero.")
        weight = _with_class_weights(weight, target, by_class)
        target = without_dropped_targets(target, weight)
        self._loss.check_target(target)
        raw = self._resume(self._start_raw(X, n_rows), matrix)
        return ScoredRows(target, weight, lambda: raw, X)

    def _read_validation_target(self, y: Any, n_rows: int) -> np.ndarray:
        return self._read_target(y, n_rows)

    def _extend_levels(self, earlier: Schema, schema: Schema) -> None:
        self._trees = [[with_new_levels(t, earlier, schema) for t in each] for each in self._trees]

    def _tree_list(self) -> list[Tree]:
        return [tree for trees in self._trees for tree in trees]

    @property
    def n_iter_(self) -> int:
        """The number of rounds that ran."""
        self._check_fitted()
        return len(self._trees)

    def get_metadata_routing(self) -> Any:
        """Return the metadata that `fit` and `score` ask a meta-estimator for."""
        requests = super().get_metadata_routing()
        if SKLEARN_VERSION >= (1, 10):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests


def _with_class_weights(
    weight: np.ndarray | None, y: np.ndarray, by_class: np.ndarray | None
) -> np.ndarray | None:
    return weight if by_class is None else multiply_weights(weight, by_class[y.astype(np.intp)])


def _check_derivatives(loss: Loss, y: np.ndarray, raw: np.ndarray) -> None:
    """Try a user's loss once, so that a mistake in it is named before it spoils the trees."""
    name = f"loss={type(loss).__name__}"
    if np.shape(loss.value(y, raw)) != y.shape:
        raise ValueError(f"{name}: value must return one number a row, with shape {y.shape}.")
    gradient, hessian = loss.derivatives(y, raw)
    for array in (gradient,) if hessian is None else (gradient, hessian):
        if np.shape(array) != raw.shape or not np.isfinite(array).all():
            raise ValueError(f"{name}: derivatives must be finite arrays of shape {raw.shape}.")
    if hessian is not None and (hessian.min() < 0 or not hessian.any()):
        raise ValueError(
            f"{name}: the hessian must not be negative, nor zero everywhere. Return None in its "
            "place for plain gradient steps."
        )
