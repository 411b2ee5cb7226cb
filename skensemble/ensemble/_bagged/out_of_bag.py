"""Out-of-bag estimates: each training row is predicted by the members that did not draw it."""

import warnings
from collections.abc import Callable, Iterator
from itertools import tee
from typing import Any, NoReturn

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, get_scorer, get_scorer_names, r2_score

from skensemble._engine.core.bags import Bags, bags_by_member
from skensemble._engine.model import summable_scale
from skensemble._estimator.base import row_mapper, with_known_output
from skensemble._estimator.outputs import as_list, labels_at, split_outputs, squeeze_outputs
from skensemble._input.frames import take
from skensemble._input.targets import read_target, recode
from skensemble.ensemble._bagged.sampling import checksum

# The estimate counts as biased once the rows that it lacks hold this much more of the weight than
# of the rows. With equal weights they go missing at random, and the excess is zero.
_MAX_EXCESS_WEIGHT = 0.05
_NEEDS_BOOTSTRAP = "Out of bag estimation only available if bootstrap=True."


class LeakError(ValueError):
    """A refusal, which a search's `error_score` does not turn into a score."""


def without_members() -> dict[str, Any]:
    """Return the attributes that keep a scorer from asking members that have seen its rows."""

    def refuse() -> NoReturn:
        raise LeakError(
            "An out-of-bag score would leak: the scorer asks for more than the predictions of the "
            "rows that it is given. Cross-validate instead."
        )

    # With no member to have one, bagging offers no `decision_function`, which scorers prefer.
    return {"model_": refuse, "estimators_": None, "estimator": None}


class OutOfBag:
    """The out-of-bag rows and predictions of a fitted forest or bagging ensemble.

    They refer to the data of the latest fit. Members that a warm start kept from other data, or
    other groups, take no part, since nothing tells what they have seen of the present ones.
    """

    def __init__(self, ensemble: Any) -> None:
        self.ensemble, self.model = ensemble, ensemble.model_
        if not self.model.bags:
            raise ValueError("This model was not fitted here, so its out-of-bag rows are unknown.")
        self.bags = bags = self.model.bags[-1]
        if bags.size is None or not bags.replace:
            raise ValueError(_NEEDS_BOOTSTRAP)
        self.has_weight = np.ones(bags.n_rows, bool) if bags.weight is None else bags.weight > 0

    def masks(self) -> Iterator[np.ndarray]:
        """Yield, for each member, the mask of the rows that it has not seen."""
        for bags, seeds in bags_by_member(self.model.seeds, self.model.bags):
            if bags is not None and self._has_same_data(bags):
                yield from bags.unseen(seeds)
            else:
                yield from [np.zeros(self.bags.n_rows, dtype=bool)] * len(seeds)

    def _has_same_data(self, bags: Bags) -> bool:
        latest = self.bags
        if (bags.n_rows, bags.checksum) != (latest.n_rows, latest.checksum):
            return False
        if latest.groups is None or bags.groups is None:
            return latest.groups is None
        return np.array_equal(bags.groups, latest.groups)

    def outputs(self, data: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each member's out-of-bag rows and its (rows, values) output for them."""
        if data.shape[0] != self.bags.n_rows:
            raise ValueError(
                f"X has {data.shape[0]} rows, but the model was fitted on {self.bags.n_rows}."
            )
        rows, again = tee(map(np.flatnonzero, self.masks()))
        outputs = self.model.member_outputs(data, again, row_mapper(self.ensemble, self.model))
        return zip(rows, outputs, strict=True)

    def average(self, data: Any) -> np.ndarray:
        """Return the (rows, values) mean of those outputs: NaN for rows that are in every bag."""
        total, n_votes = None, np.zeros((self.bags.n_rows, 1))
        scale = summable_scale(len(self.model))
        for rows, values in self.outputs(data):
            if total is None:
                total = np.zeros((self.bags.n_rows, values.shape[1]))
            total[rows] += values * scale
            n_votes[rows] += scale
        assert total is not None
        return np.divide(total, n_votes, out=np.full_like(total, np.nan), where=n_votes > 0)

    def read_target(self, y: Any) -> np.ndarray:
        """Return the training target as the fit saw it: (rows, outputs) class codes or values."""
        classes, y = read_target(self.ensemble, y, self.bags.n_rows, multi_output=True)
        y = y if classes is None else recode(classes, y, as_list(self.ensemble.classes_))
        if checksum(y) != self.bags.checksum:
            raise ValueError("Out-of-bag estimates need the training rows, in the same order.")
        return y

    def scorer(
        self, scoring: Any, X: Any, y: np.ndarray, rows: np.ndarray, **params: Any
    ) -> Callable[[np.ndarray], float]:
        """Return the function from an averaged output for `rows` to its score by a scorer."""
        ensemble, scorer = self.ensemble, get_scorer(scoring)
        X = take(X, rows)
        is_coded = is_classifier(ensemble)
        y = labels_at(y[rows].T, ensemble.classes_) if is_coded else squeeze_outputs(y[rows])
        return lambda output: scorer(
            with_known_output(ensemble, X, output, **without_members()), X, y, **params
        )

    def always_drawn(self) -> np.ndarray:
        """Return the mask of the rows that are in every bag."""
        is_drawn = self.has_weight.copy()
        for mask in self.masks():
            is_drawn &= ~mask
            if not is_drawn.any():
                break
        return is_drawn

    def bias(self, y: np.ndarray, is_lost: np.ndarray | None = None) -> str | None:
        """Say why the rows that are in every bag bias the estimate, or None if they do not."""
        if (weight := self.bags.weight) is None or self.bags.groups is not None:
            return None
        used = self.has_weight
        is_lost = (self.always_drawn() if is_lost is None else is_lost)[used]
        weight = weight[used] / weight.max()
        weight_share = weight[is_lost].sum() / weight.sum()
        is_biased = weight_share - is_lost.mean() > _MAX_EXCESS_WEIGHT
        if is_classifier(self.ensemble):
            is_biased |= any(_loses_heavy_class(codes[used], is_lost, weight) for codes in y.T)
        if not is_biased:
            return None
        return (
            f"{is_lost.sum()} rows with {weight_share:.0%} of the weight are in every bag, because "
            "sample_weight and class_weight set the chance of being drawn. An out-of-bag estimate "
            "without them would be biased. To balance classes, use a forest with "
            'class_weight="balanced_subsample"; otherwise lower max_samples or cross-validate.'
        )


def _loses_heavy_class(codes: np.ndarray, is_lost: np.ndarray, weight: np.ndarray) -> bool:
    """Whether most of a class is lost whose rows are drawn at least twice as often as most."""
    sizes = np.bincount(codes)
    is_heavy = np.bincount(codes, weight) >= 2 * np.median(weight) * sizes
    return bool((is_heavy & (2 * np.bincount(codes, is_lost) > sizes)).any())


def check_scorer_name(scoring: Any, parameter: str) -> None:
    """Refuse a name that scikit-learn has no scorer for."""
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise ValueError(
            f"{parameter}={scoring!r} is not the name of a scorer. "
            "sklearn.metrics.get_scorer_names() lists those."
        )


def reset_out_of_bag(ensemble: Any) -> None:
    """Start a fit that adds members: check the request, and drop the earlier estimates."""
    check_scorer_name(ensemble.oob_score, "oob_score")
    if ensemble.oob_score and not ensemble.bootstrap:
        raise ValueError(_NEEDS_BOOTSTRAP)
    for name in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
        vars(ensemble).pop(name, None)


def out_of_bag_attributes(ensemble: Any, X: Any, data: Any, y: np.ndarray) -> dict[str, Any]:
    """Return `oob_score_` and the out-of-bag predictions. `data` is X as the model reads it."""
    out_of_bag, attributes = OutOfBag(ensemble), dict[str, Any]()
    average = out_of_bag.average(data)
    if is_classifier(ensemble):
        proba = as_list(split_outputs(average, ensemble.classes_))
        attributes["oob_decision_function_"] = np.stack(proba, axis=2) if proba[1:] else proba[0]
        predicted, metric = np.column_stack([each.argmax(axis=1) for each in proba]), accuracy_score
    else:
        attributes["oob_prediction_"] = squeeze_outputs(average)
        predicted, metric = average, r2_score

    is_lost = out_of_bag.has_weight & np.isnan(average[:, 0])
    if bias := out_of_bag.bias(y, is_lost):
        warnings.warn(
            f"Some inputs do not have OOB scores: {bias} oob_score_ is NaN.", stacklevel=2
        )
    elif is_lost.any():
        warnings.warn(
            "Some inputs do not have OOB scores. This probably means too few estimators were "
            f"used to compute any reliable oob estimates. The {is_lost.sum()} rows that are in "
            "every bag have NaN predictions and are left out of oob_score_.",
            stacklevel=2,
        )
    rows, scoring = np.flatnonzero(out_of_bag.has_weight & ~is_lost), ensemble.oob_score
    if bias or not len(rows):
        score = np.nan
    elif isinstance(scoring, str) or hasattr(scoring, "set_score_request"):  # from `make_scorer`
        score = out_of_bag.scorer(scoring, X, y, rows)(average[rows])
    else:
        metric = scoring if callable(scoring) else metric
        score = metric(squeeze_outputs(y[rows]), squeeze_outputs(predicted[rows]))
    return attributes | {"oob_score_": score}
