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

    The methods must not write to their arguments.

    Attributes
    ----------
    max_step : float
        The most that one tree may add to `raw` or take from it. There is no limit by default.

    See Also
    --------
    skensemble.HistGradientBoostingRegressor : Takes an instance as `loss`.
    skensemble.HistGradientBoostingClassifier : Does the same for classes.

    References
    ----------
    .. [1] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals
       of Statistics 29, 1189-1232, 2001.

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
        """Return the loss of each row, unweighted.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            The target. For a classifier it holds indices into `classes_`.
        raw : ndarray of shape (n_rows,) or (n_classes, n_rows)
            The start value plus the trees so far. It is 2-D for three or more classes.

        Returns
        -------
        loss : ndarray of shape (n_rows,)
            The loss of each row.
        """

    @abstractmethod
    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the gradient and the hessian of `value` in `raw`, unweighted.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            The target. For a classifier it holds indices into `classes_`.
        raw : ndarray of shape (n_rows,) or (n_classes, n_rows)
            The start value plus the trees so far. It is 2-D for three or more classes.

        Returns
        -------
        gradient : ndarray of the shape of `raw`
            The first derivative.
        hessian : ndarray of the shape of `raw`, or None
            The second derivative, which is not negative. None stands for ones.
        """

    def start(self, y: np.ndarray, weight: np.ndarray | None) -> float | np.ndarray:
        """Return the constant `raw` that boosting starts from.

        By default a numerical search finds the single number with the least loss.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            The target. For a classifier it holds indices into `classes_`.
        weight : ndarray of shape (n_rows,) or None
            The weight of each row, which may be zero.

        Returns
        -------
        start : float or ndarray of shape (n_classes,)
            One number, or one for each row of `raw` if that is 2-D.
        """

        def mean_loss(constant: float) -> float:
            return weighted_mean(self.value(y, np.full(len(y), constant)), weight)

        return float(minimize_scalar(mean_loss).x)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        """Turn `raw` into predictions; by default they are `raw` itself.

        Parameters
        ----------
        raw : ndarray of shape (n_rows,) or (n_classes, n_rows)
            The start value plus the trees so far. It is 2-D for three or more classes.

        Returns
        -------
        predictions : ndarray of the shape of `raw`
            The values. For two classes they are the probability of the second, and for more
            that of each.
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
        """Return the best step for each node of a new tree.

        This serves losses that have no useful hessian.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            The target. For a classifier it holds indices into `classes_`.
        raw : ndarray of shape (n_rows,) or (n_classes, n_rows)
            The start value plus the trees so far. It is 2-D for three or more classes.
        weight : ndarray of shape (n_rows,) or None
            The weight of each row, which may be zero.
        leaves : ndarray of shape (n_rows,)
            The node that each row ends in.
        n_nodes : int
            The number of nodes of the tree.

        Returns
        -------
        steps : ndarray of shape (n_nodes,) or None
            Only the entries for leaves are read. None, the default, keeps the Newton step.
        """
        return None

    def adapt(self, y: np.ndarray, raw: np.ndarray, weight: np.ndarray | None) -> "Loss":
        """Return the loss to use for the next round; by default this one.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            The target. For a classifier it holds indices into `classes_`.
        raw : ndarray of shape (n_rows,) or (n_classes, n_rows)
            The start value plus the trees so far. It is 2-D for three or more classes.
        weight : ndarray of shape (n_rows,) or None
            The weight of each row, which may be zero.

        Returns
        -------
        loss : Loss
            This loss, or one that suits the current errors.
        """
        return self

    def lowest(self, y: np.ndarray) -> np.ndarray:
        """Return the least `value` that each row can have; by default zero.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            The target. For a classifier it holds indices into `classes_`.

        Returns
        -------
        loss : ndarray of shape (n_rows,)
            The loss of a perfect prediction.
        """
        return np.zeros(len(y))

    def check_target(self, y: np.ndarray) -> None:  # noqa: B027
        """Raise a ValueError if the loss is not defined for `y`; by default any is accepted.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            The target. For a classifier it holds indices into `classes_`.
        """
