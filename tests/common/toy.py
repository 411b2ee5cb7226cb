"""A minimal ensemble, to test the shared plumbing apart from any tree."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import RegressorMixin

from skensemble._common.base import Ensemble, MemberSequence, atomic_fit, member_seeds
from skensemble._common.params import Param, parameters
from skensemble._common.progress import Progress


@parameters(
    n_estimators="How many seeds to keep.",
    interrupt=Param([BaseException, None], "Raised after the first new member."),
)
@dataclass(eq=False, repr=False)
class Toy(RegressorMixin, MemberSequence, Ensemble):
    """Predict the number of members.

    Attributes
    ----------
    estimators_ : list of int
    """

    n_estimators: int = 3
    _: KW_ONLY
    warm_start: bool = False
    oob_score: bool = False
    random_state: int | None = 0
    verbose: int = 0
    interrupt: BaseException | None = None

    @atomic_fit
    def fit(self, X=None, y=None, sample_weight=None):
        members = self.estimators_ = getattr(self, "estimators_", [])
        seeds = member_seeds(self.random_state, len(members), self.n_estimators)
        with Progress(self, len(seeds), "seed") as progress:
            for seed in seeds:
                progress.begin()
                members.append(seed)
                if self.interrupt is not None:
                    raise self.interrupt
                if progress.advance(loss=1 / len(members), state=dict):
                    break
        if self.oob_score:
            self.oob_score_ = self._private_score = 1.0
        return self

    def predict(self, X):
        return np.full(len(X), float(len(self)))
