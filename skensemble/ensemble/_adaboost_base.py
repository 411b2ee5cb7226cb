"""The loop that both forms of AdaBoost share, and the way to their members' predictions."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skensemble._common.attributes import CATEGORICAL_FOR_TREES, COLUMNS, Attribute, attributes
from skensemble._common.base import Ensemble, MemberSequence, atomic_fit, member_seeds
from skensemble._common.compat import RoutingNotSupportedMixin, raise_for_unsupported_routing
from skensemble._common.frames import check_table
from skensemble._common.params import parameters
from skensemble._common.progress import Progress
from skensemble._engine import Tree
from skensemble.ensemble._adaboost_members import ForeignTrainer, TreeTrainer, for_foreign_members
from skensemble.tree._classes import is_own_tree

Built = TypeVar("Built")

_EPS = float(np.finfo(np.float64).eps)


class Verdict(NamedTuple):
    """What a round makes of its member."""

    error: float
    say: float | None  # The member's weight in the ensemble; None discards it.
    factors: np.ndarray | None = None  # On the row weights; None ends the fit.


@parameters(
    n_estimators="""The most members to fit. A perfect member, or one no better than chance, ends
    the fit sooner.""",
    learning_rate="The factor on each member's weight. Smaller values need more members.",
)
@attributes(
    *COLUMNS,
    "estimator_",
    "estimators_",
    estimator_weights_=Attribute(
        "ndarray of shape (n_estimators,)",
        "The weight of each member; zero for rounds that did not run.",
    ),
    estimator_errors_=Attribute(
        "ndarray of shape (n_estimators,)",
        "The weighted training error of each member; one for rounds that did not run.",
    ),
    feature_importances_="The weighted mean of the members' importances, if they have any.",
    is_categorical_=CATEGORICAL_FOR_TREES,
)
@dataclass(eq=False, repr=False)
class BaseAdaBoost(RoutingNotSupportedMixin, MemberSequence, Ensemble, metaclass=ABCMeta):
    """Members fitted one after another, each to the rows that those before got wrong."""

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    random_state: Any = None
    verbose: int = 0

    @abstractmethod
    def _template(self) -> Any:
        """Return the estimator that members are copies of."""

    @abstractmethod
    def _member_weights(self, weight: np.ndarray, seed: int) -> np.ndarray:
        """Return the row weights that a member is fitted to."""

    @abstractmethod
    def _judge(
        self, predicted: np.ndarray, target: np.ndarray, weight: np.ndarray, is_first: bool
    ) -> Verdict:
        """Weigh a member by its predictions of the training rows, whose weights sum to one."""

    @abstractmethod
    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members, one after another.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, in any form that `estimator` takes.

        y : array-like of shape (n_samples,)
            The labels or the values to predict.

        sample_weight : array-like of shape (n_samples,), default=None
            The weight that each row starts with. Zero drops the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        raise_for_unsupported_routing(self, "fit", sample_weight=sample_weight)
        template = self.estimator_ = self._template()
        on_engine = is_own_tree(template) and is_classifier(template) == is_classifier(self)
        trainer = (TreeTrainer if on_engine else ForeignTrainer)(self, X, y, sample_weight)
        if trainer.classes is not None:
            self.classes_, self.n_classes_ = trainer.classes, len(trainer.classes)
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)

        given = np.ones(len(trainer.target)) if trainer.weight is None else trainer.weight
        weight = given / given.max()
        floor = _EPS if given.all() else _EPS * (given > 0)  # Keeps rows from underflowing away.
        seeds = member_seeds(self.random_state, 0, self.n_estimators)
        members: list[Any] = []

        def state() -> dict[str, Any]:
            return {
                "estimators_": trainer.estimators(members, seeds),
                "estimator_weights_": self.estimator_weights_.copy(),
                "estimator_errors_": self.estimator_errors_.copy(),
            }

        with Progress(self, self.n_estimators, "round") as progress:
            for index, seed in enumerate(seeds):
                progress.begin()
                weight /= weight.sum()
                np.maximum(weight, floor, out=weight)
                member, predicted = trainer.fit(self._member_weights(weight, seed), seed)
                verdict = self._judge(predicted, trainer.target, weight, is_first=not members)
                if verdict.say is None:
                    break
                members.append(member)
                self.estimator_weights_[index] = verdict.say
                self.estimator_errors_[index] = verdict.error
                stop = progress.advance(error=verdict.error, state=state)
                if stop or verdict.factors is None or len(members) == self.n_estimators:
                    break
                if not _reweigh(weight, verdict.factors, index):
                    break
        self.__dict__.update(state())
        return self

    def _read(self, X: Any) -> Any:
        """Return X as the engine's matrix for our trees, else as other members take it."""
        if "estimators_" not in vars(self):
            check_is_fitted(self, "estimators_")
        if "_schema" in vars(self):
            return self._schema.read(self, X)
        X = for_foreign_members(X)
        check_table(self, X, reset=False)
        return X

    def _trees_or_none(self) -> list[Tree] | None:
        if "_schema" not in vars(self):
            return None
        return [member._tree for member in self.estimators_]

    def _says(self) -> np.ndarray:
        """Return the weights of the members that `estimators_` holds."""
        return self.estimator_weights_[: len(self.estimators_)]

    def _cached_by_says(self, name: str, trees: list[Tree], build: Callable[[], Built]) -> Built:
        """As `_cached`, but also following edits of `estimator_weights_`."""
        says = self._says().tobytes()
        latest: dict[bytes, Built] = self._cached(name, trees, dict)
        if (built := latest.get(says)) is None:
            latest.clear()
            built = latest[says] = build()
        return built

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield what `score` would return after each round."""
        metric = accuracy_score if is_classifier(self) else r2_score
        for predicted in self.staged_predict(X):
            yield metric(y, predicted, sample_weight=sample_weight)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weighted mean of the members' `feature_importances_`, if they have any."""
        check_is_fitted(self, "estimators_")
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=self._says())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        member = self.estimator
        has_tags = hasattr(member, "__sklearn_tags__") and not isinstance(member, type)
        tags.input_tags.allow_nan = member is None or (
            has_tags and get_tags(member).input_tags.allow_nan
        )
        return tags


def _reweigh(weight: np.ndarray, factors: np.ndarray, index: int) -> bool:
    """Multiply the row weights in place, and return whether they can still be normalized."""
    with np.errstate(over="ignore", invalid="ignore"):
        weight *= factors
        total = weight.sum()
    if not np.isfinite(total):
        warnings.warn(
            f"Sample weights have reached infinite values in round {index}, which ends the fit. "
            "Lower learning_rate.",
            stacklevel=6,
        )
    return bool(0 < total < np.inf)
