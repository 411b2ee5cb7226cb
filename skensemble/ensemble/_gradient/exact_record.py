"""What exact gradient boosting keeps of each round: losses, and whether to stop."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from skensemble._losses import Binomial, Loss, SquaredError, weighted_mean
from skensemble.ensemble._gradient.rounds import Booster
from skensemble.ensemble._gradient.stopping import Patience, ScoredRows, Stopper, StoppingRule


def score_factor(loss: Loss) -> int:
    """Return the factor on reported losses: scikit-learn gives these two as full deviances."""
    return 2 if type(loss) in (SquaredError, Binomial) else 1


def _gain_on_the_worst(scores: Sequence[float]) -> float:
    return scores[-1] - min(scores[:-1])


def _table_row(first: str, *others: str) -> str:
    return " ".join([first.rjust(10), *(cell.rjust(16) for cell in others)])


class ExactRecord:
    """The losses of all rounds so far. `settings` holds the estimator's attributes."""

    def __init__(
        self,
        booster: Booster,
        settings: Mapping[str, Any],
        validation: ScoredRows | None,
        patience: Patience,
    ) -> None:
        self._booster, self._factor = booster, score_factor(booster.loss)
        self._n_rounds, self._is_chatty = settings["n_estimators"], settings["verbose"] > 1
        self._first_round = n_fitted = booster.earlier.n_rounds
        self._started = time.monotonic()
        self._train = list(settings.get("train_score_", ()))[:n_fitted]
        self._validation, self._stopper = list(settings.get("validation_score_", ())), None
        if validation is not None:
            rule = StoppingRule(_gain_on_the_worst, auto_tol=1e-4, loss_factor=self._factor)
            self._stopper = Stopper(booster.loss, patience, rule, validation, self._validation)
        follows_oob = "oob_scores_" in settings
        self._has_oob = booster.subsample < 1 or follows_oob
        # Rounds that drew every row have zeros.
        self._oob = list(settings.get("oob_scores_", np.zeros(n_fitted)))[:n_fitted]
        self._oob_gain = list(settings.get("oob_improvement_", np.zeros(n_fitted)))[:n_fitted]
        self._losses_before = (
            booster.row_losses() if booster.subsample < 1 and not follows_oob else None
        )

    def add(self) -> bool:
        losses = self._booster.row_losses()
        self._train.append(self._factor * weighted_mean(losses, self._booster.bag))
        if self._has_oob:
            self._add_out_of_bag(losses)
        return self._stopper is not None and self._stopper.add()

    def _add_out_of_bag(self, losses: np.ndarray) -> None:
        booster = self._booster
        score = previous = 0.0
        if booster.subsample < 1 and booster.bag is not None:
            left_out = (1.0 if booster.weight is None else booster.weight) - booster.bag
            if not left_out.any():
                score = np.nan
            else:
                score = self._factor * weighted_mean(losses, left_out)
                if self._losses_before is None:
                    previous = self._oob[-1]
                else:
                    previous = self._factor * weighted_mean(self._losses_before, left_out)
            self._losses_before = None
        self._oob.append(score)
        self._oob_gain.append(previous - score)

    def shown_loss(self) -> float:
        return float(self._train[-1])

    def log(self) -> Iterator[str]:
        """Yield what the latest round adds to scikit-learn's table of a verbose fit."""
        figures = {"Train Loss": self._train[-1]}
        if self._booster.subsample < 1:
            figures["OOB Improve"] = self._oob_gain[-1]
        done = len(self._train) - self._first_round
        if done == 1:
            yield _table_row("Iter", *figures, "Remaining Time")
        # `verbose=1` lists rounds 1 to 10, then 20 to 100 by tens, and so on.
        if self._is_chatty or done % 10 ** (len(str(done)) - 1) == 0:
            pace = (time.monotonic() - self._started) / done
            left = pace * (self._n_rounds - len(self._train))
            remaining = f"{left / 60:.2f}m" if left > 60 else f"{left:.2f}s"
            yield _table_row(
                str(len(self._train)), *(f"{x:.4f}" for x in figures.values()), remaining
            )

    def attributes(self, keep_best: bool = False) -> dict[str, Any]:
        """Return the fitted attributes of a model that ends with the latest or the best round."""
        n_rounds = self._booster.model().n_rounds
        best = self._stopper and self._stopper.best_round(n_rounds)
        kept = slice((best - n_rounds if best and keep_best else 0) or None)
        attributes = {
            "n_estimators_": len(self._train[kept]),
            "best_iteration_": best,
            "train_score_": np.array(self._train[kept]),
            "validation_score_": np.array(self._validation[kept]),
        }
        if self._has_oob:
            attributes["oob_scores_"] = np.array(self._oob[kept])
            attributes["oob_improvement_"] = np.array(self._oob_gain[kept])
            attributes["oob_score_"] = self._oob[kept][-1]
        return attributes
