"""A minimal ensemble, to test the shared plumbing apart from any tree."""

import numpy as np
from sklearn.base import RegressorMixin

from skensemble._compat import CallbackSupportMixin
from skensemble._estimator.base import Estimator, atomic_fit
from skensemble._estimator.parameters import parameters, positional
from skensemble._estimator.progress import Progress
from skensemble._estimator.seeds import member_seeds


@parameters(interrupt=[BaseException, None])
class Toy(RegressorMixin, Estimator, CallbackSupportMixin):
    """Keeps some seeds, and predicts their number. `interrupt` is raised after the first."""

    n_estimators: int = positional(3)
    warm_start: bool = False
    oob_score: bool = False
    random_state: int | None = 0
    verbose: int = 0
    interrupt: BaseException | None = None

    @atomic_fit
    def fit(self, X=None, y=None, sample_weight=None):
        members = self.estimators_ = list(getattr(self, "estimators_", []))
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
            self.oob_score_ = 1.0
        return self

    def predict(self, X):
        return np.full(len(X), float(len(self.estimators_)))
