"""The out-of-bag error as trees are added, and strength and correlation (Breiman, 2001)."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from skensemble._compat import validate_params
from skensemble._engine.core.segments import Array
from skensemble._estimator.outputs import PerOutput, as_list
from skensemble.ensemble._bagged.out_of_bag import OutOfBag, check_scorer_name
from skensemble.inspection._models import read_training_rows
from skensemble.tree._export.colors import require_matplotlib


@validate_params({"scoring": [str, callable, None]}, prefer_skip_nested_validation=True)
def oob_curve(forest: Any, X: Any, y: Any, *, scoring: Any = None) -> Bunch:
    """Compute the out-of-bag error of the first tree, the first two, and so on.

    Once the curve is flat, more trees bring nothing. `OOBCurveDisplay` draws it.

    Parameters
    ----------
    forest : estimator
        A forest or bagging ensemble, fitted with `bootstrap=True`. `oob_score` need not be set.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The training rows, in the order of the fit.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The training target.
    scoring : str, callable or None, default=None
        A scorer or its name, such as "roc_auc" or "neg_log_loss", to compute beside the error.

    Returns
    -------
    Bunch
        `n_estimators` counts 1, 2, ... For each count, `error` is the `metric`
        ("misclassification rate" or "mean squared error") over the `n_rows` rows that have been
        out of bag so far, and NaN while there is none. As in `oob_score_`, all rows of positive
        weight count equally.

        With a scorer, `scoring` is its name and `score` its value for each count. That is NaN
        while there are fewer than two rows, or they lack a class that later ones have.

        Classifiers add two figures for the whole forest, each an array if there are several
        outputs. `strength` is the mean lead of the true class over its best rival, as a share of
        the trees' votes. `correlation` is the mean correlation of two trees' leads, and NaN if
        those do not vary.

    Raises
    ------
    ValueError
        If X and y are not the training data, or if weights have kept so many rows in every bag
        that the estimate would be biased.

    See Also
    --------
    OOBCurveDisplay : Draws the curve.

    References
    ----------
    .. [1] L. Breiman, "Random Forests", Machine Learning 45, 5-32, 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import RandomForestClassifier
    >>> from skensemble.inspection import oob_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> curve = oob_curve(RandomForestClassifier(random_state=0).fit(X, y), X, y)
    >>> curve.error.shape, curve.strength > 0.8
    ((100,), True)
    """
    check_scorer_name(scoring, "scoring")
    out_of_bag, data, target = read_training_rows(forest, X, y)
    classes = forest.classes_ if is_classifier(forest) else None
    width = target.shape[1] if classes is None else sum(map(len, as_list(classes)))
    total, n_votes, loss = np.zeros((len(target), width)), *np.zeros((2, len(target)))
    error, n_rows = np.full(len(out_of_bag.model), np.nan), np.zeros(len(out_of_bag.model), np.intp)
    for member, (rows, values) in enumerate(_counted_votes(out_of_bag, data)):
        total[rows] += values
        n_votes[rows] += 1
        mean = total[rows] / n_votes[rows, None]
        if classes is None:
            loss[rows] = np.mean((mean - target[rows]) ** 2, axis=1)
        else:
            loss[rows] = is_misclassified(mean, target[rows], classes)
        n_rows[member] = np.count_nonzero(n_votes)
        if n_rows[member]:
            error[member] = loss.sum() / n_rows[member]

    curve = Bunch(n_estimators=np.arange(1, len(out_of_bag.model) + 1), error=error, n_rows=n_rows)
    curve.metric = "mean squared error" if classes is None else "misclassification rate"
    if scoring is not None:
        curve.score = _scores(out_of_bag, scoring, X, data, target, np.flatnonzero(n_votes))
        curve.scoring = scoring if isinstance(scoring, str) else "score"
    if classes is not None:
        figures = _strength_and_correlation(out_of_bag, data, target)
        curve.strength, curve.correlation = figures if target.shape[1] > 1 else map(_one, figures)
    return curve


def _scores(
    out_of_bag: OutOfBag, scoring: Any, X: Any, data: Any, target: Array, final_rows: Array
) -> Array:
    """The score after each member. `final_rows` have been out of bag by the end."""

    def is_ready(rows: Array) -> bool:
        # Scorers raise errors or warn without a second row, or when a class is absent.
        if not is_classifier(out_of_bag.ensemble):
            return len(rows) > 1
        return all(np.isin(codes[final_rows], codes[rows]).all() for codes in target.T)

    scores, n_votes = np.full(len(out_of_bag.model), np.nan), np.zeros((len(target), 1))
    total, score, n_scored = None, None, 0
    for member, (rows, values) in enumerate(_counted_votes(out_of_bag, data)):
        total = np.zeros((len(target), values.shape[1])) if total is None else total
        total[rows] += values
        n_votes[rows] += 1
        seen = np.flatnonzero(n_votes)
        if len(seen) > n_scored and is_ready(seen):
            score, n_scored = out_of_bag.scorer(scoring, X, target, seen), len(seen)
        if score is not None:
            scores[member] = score(total[seen] / n_votes[seen])
    return scores


def _one(figures: Array) -> float:
    return float(figures[0])


def is_misclassified(fractions: Array, codes: Array, classes: PerOutput) -> Array:
    """Return 1.0 where any output is wrong. `fractions` is (..., rows, all outputs' classes)."""
    return (_choices(fractions, classes) != codes).any(axis=-1).astype(np.float64)


def _choices(fractions: Array, classes: PerOutput) -> Array:
    """The code of the likeliest class of each output, along the last axis."""
    edges = np.cumsum([len(labels) for labels in as_list(classes)])[:-1]
    return np.stack([each.argmax(axis=-1) for each in np.split(fractions, edges, axis=-1)], axis=-1)


def _counted_votes(out_of_bag: OutOfBag, data: Any) -> Iterator[tuple[Array, Array]]:
    """Yield each member's out-of-bag rows of positive weight, and its predictions for them."""
    is_counted = out_of_bag.has_weight
    for rows, values in out_of_bag.outputs(data):
        yield rows[is_counted[rows]], values[is_counted[rows]]


def _strength_and_correlation(out_of_bag: OutOfBag, data: Any, codes: Array) -> tuple[Array, Array]:
    """The estimates of the paper's appendix II for each output, from one vote a tree."""
    classes = out_of_bag.ensemble.classes_
    every_row, outputs = np.arange(len(codes))[:, None], np.arange(codes.shape[1])
    votes = np.zeros((*codes.shape, max(map(len, as_list(classes))) + 1))
    for rows, values in _counted_votes(out_of_bag, data):
        votes[rows[:, None], outputs, _choices(values, classes)] += 1
    n_votes, correct = votes.sum(axis=2), votes[every_row, outputs, codes]
    votes[every_row, outputs, codes] = -1  # The spare last class is the rival of a lone one.
    rival, has_votes = votes.argmax(axis=2), n_votes[:, 0] > 0
    margin = (correct - votes.max(axis=2))[has_votes] / n_votes[has_votes]

    # The rivals are known only now. A second pass saves keeping a vote for each row and tree.
    deviations = []
    for rows, values in _counted_votes(out_of_bag, data):
        if len(rows):
            choices = _choices(values, classes)
            raw_margin = (choices == codes[rows]).astype(np.float64) - (choices == rival[rows])
            deviations.append(raw_margin.std(axis=0))
    deviation = np.mean(deviations, axis=0)
    return margin.mean(axis=0), margin.var(axis=0) / np.where(deviation > 0, deviation**2, np.nan)


class OOBCurveDisplay:
    """A plot of the out-of-bag error, or of a scorer's value, against the number of trees.

    Make one with `from_estimator`, or as `OOBCurveDisplay(oob_curve(forest, X, y)).plot()`.

    Parameters
    ----------
    curve : Bunch
        The result of `oob_curve`.
    name : str, default=None
        The curve's name in the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    ax_ : matplotlib Axes
        The axes that hold it.
    figure_ : matplotlib Figure
        The figure that holds those.

    See Also
    --------
    oob_curve : Computes the scores that are drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import RandomForestClassifier
    >>> from skensemble.inspection import OOBCurveDisplay
    >>> X, y = load_iris(return_X_y=True)
    >>> display = OOBCurveDisplay.from_estimator(RandomForestClassifier().fit(X, y), X, y)
    """

    def __init__(self, curve: Bunch, *, name: str | None = None) -> None:
        self.curve = curve
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        forest: Any,
        X: Any,
        y: Any,
        *,
        scoring: Any = None,
        ax: Any = None,
        name: str | None = None,
        **style: Any,
    ) -> Self:
        """Compute `oob_curve(forest, X, y)` and draw it.

        Parameters
        ----------
        forest : estimator
            A forest or bagging ensemble, fitted with `bootstrap=True`.
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, in the order of the fit.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The training target.
        scoring : str, callable or None, default=None
            A scorer or its name, whose score is drawn in place of the error.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        name : str, default=None
            The name of the curve in the legend.
        **style : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        display : OOBCurveDisplay
            The curve, with the figure that it is drawn in.
        """
        require_matplotlib(cls.__name__)
        return cls(oob_curve(forest, X, y, scoring=scoring), name=name).plot(ax, **style)

    def plot(self, ax: Any = None, *, name: str | None = None, **style: Any) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        name : str, default=None
            Replaces the display's name in the legend.
        **style : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        self : OOBCurveDisplay
            The display, with `ax_`, `figure_` and `line_` set.
        """
        require_matplotlib(type(self).__name__)
        import matplotlib.pyplot as plt
        from matplotlib.ticker import MaxNLocator

        self.ax_ = plt.subplots()[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        curve, label = self.curve, self._label(self.name if name is None else name)
        defaults: dict[str, Any] = {
            "label": label,
            "marker": "o" if len(curve.error) == 1 else None,
        }
        heights, metric = curve.get("score", curve.error), curve.get("scoring", curve.metric)
        self.line_: Any = self.ax_.plot(curve.n_estimators, heights, **defaults | style)[0]
        self.ax_.set(xlabel="Number of trees", ylabel=f"Out-of-bag {metric}")
        self.ax_.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        if label or "label" in style:
            self.ax_.legend(loc="lower right" if "score" in curve else "upper right")
        return self

    def _label(self, name: str | None) -> str:
        # matplotlib reads mathematics between dollar signs, and hides what starts with "_".
        label = "" if name is None else str(name).replace("$", r"\$")
        label = " " + label if label.startswith("_") else label
        if not isinstance(self.curve.get("strength"), float):
            return label
        figures = f"strength {self.curve.strength:.2f}, correlation {self.curve.correlation:.2f}"
        return f"{label} ({figures})" if label else figures
