"""What the boosting loop asks of a loss."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize_scalar

from skensemble._losses.statistics import weighted_mean

# The most that one tree may add to a score on a logarithmic scale. The quadratic model behind
# a Newton step holds only nearby, and where the hessian vanishes the step has no limit.
MAX_LOG_STEP = 4.0

# Scores are clipped to this before `exp`, so that products of exponentials stay finite.
MAX_EXPONENT = 100.0


class Loss(ABC):
    """A loss for gradient boosting. Subclass it and define `value` and `derivatives`.

    The methods share these arguments, and must not write to them:

    - `y`, of shape (n_rows,): the target. For a classifier it holds indices into `classes_`.
    - `raw`, of shape (n_rows,): the start value plus the trees so far. For three or more
      classes its shape is (n_classes, n_rows).
    - `weight`, of shape (n_rows,), or None: row weights, of which some may be zero.

    Attributes
    ----------
    max_step : float
        The most that one tree may add to `raw` or take from it. There is no limit by default.

    Examples
    --------
    >>> import numpy as np
    >>> from skensemble.ensemble import HistGradientBoostingRegressor
    >>> from skensemble.losses import Loss
    >>> class CostlyShortfall(Loss):
    ...     def value(self, y, raw):
    ...         return np.where(raw < y, 9.0, 1.0) * (raw - y) ** 2 / 2
    ...     def derivatives(self, y, raw):
    ...         cost = np.where(raw < y, 9.0, 1.0)
    ...         return cost * (raw - y), cost
    >>> model = HistGradientBoostingRegressor(CostlyShortfall()).fit([[0], [0]], [0, 10])
    >>> model.predict([[0]]).round(3)
    array([9.])
    """

    max_step: ClassVar[float] = np.inf

    @abstractmethod
    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Return the loss of each row, unweighted, with shape (n_rows,)."""

    @abstractmethod
    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the gradient and the hessian of `value` in `raw`, unweighted.

        Both have the shape of `raw`. The hessian is not negative, and None stands for ones.
        """

    def start(self, y: np.ndarray, weight: np.ndarray | None) -> float | np.ndarray:
        """Return the constant `raw` that boosting starts from, one for each of its rows if 2-D.

        By default a numerical search finds the single number with the least loss.
        """

        def mean_loss(constant: float) -> float:
            return weighted_mean(self.value(y, np.full(len(y), constant)), weight)

        return float(minimize_scalar(mean_loss).x)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        """Turn `raw` into predictions of the same shape; by default they are `raw` itself.

        For two classes return the probability of the second, and for more that of each.
        """
        return raw

    def correct_leaves(
        self,
        y: np.ndarray,
        raw: np.ndarray,
        weight: np.ndarray | None,
        leaves: np.ndarray,
        n_nodes: int,
    ) -> np.ndarray | None:
        """Return the best step for each node of a new tree, or None for the Newton step.

        `leaves` gives the node that each row ends in. The result has shape (n_nodes,), and
        only its entries for leaves are read. This serves losses that have no useful hessian.
        """
        return None

    def adapt(self, y: np.ndarray, raw: np.ndarray, weight: np.ndarray | None) -> "Loss":
        """Return the loss to use for the next round; by default this one."""
        return self

    def lowest(self, y: np.ndarray) -> np.ndarray:
        """Return the least `value` that each row can have; by default zero."""
        return np.zeros(len(y))

    def check_target(self, y: np.ndarray) -> None:  # noqa: B027
        """Raise a ValueError if the loss is not defined for `y`; by default any is accepted."""
