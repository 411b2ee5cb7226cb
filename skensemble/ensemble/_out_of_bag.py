"""Out-of-bag estimates: each training row is predicted by the members that did not draw it."""

import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from skensemble._common.targets import read_labels, read_values
from skensemble._engine import Predictor
from skensemble._engine.bags import Bags
from skensemble.ensemble._bagged import BaggedEnsemble, summable_scale
from skensemble.ensemble._class_votes import recode
from skensemble.tree._outputs import as_list, split_outputs, squeeze_outputs

# The estimate counts as biased once the rows that it lacks hold this much more of the weight than
# of the rows. With equal weights they go missing at random, and the excess is zero.
_MAX_EXCESS_WEIGHT = 0.05
# Rows times trees in one walk, which bounds the memory.
_VISITS_PER_WALK = 2**21

_ATTRIBUTES = ("oob_score_", "oob_decision_function_", "oob_prediction_")


def record_bags(
    seeds: list[int],
    target: np.ndarray,
    size: int | None,
    replace: bool,
    weight: np.ndarray | None,
    like_sklearn: bool = False,
) -> Bags:
    """The bags of a fit on `target`, with a copy of the weights, which may be the caller's."""
    weight = None if weight is None else weight.copy()
    return Bags(
        np.array(seeds, np.int64),
        len(target),
        size,
        replace,
        weight,
        _checksum(target),
        like_sklearn,
    )


def _checksum(target: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(target, dtype=np.float64).data)


class OutOfBagMixin(BaggedEnsemble):
    """Out-of-bag rows, predictions and scores, for the data of the latest fit.

    Members that a warm start kept from other data take no part: nothing tells which of the present
    rows they have seen.
    """

    bootstrap: bool
    oob_score: Any

    def _oob_masks(self) -> Iterator[np.ndarray]:
        """Yield, for each member, the mask of the rows that it has not seen."""
        runs, latest = self._draws(), self._bags[-1]
        for bags, seeds in runs:
            if bags is None or (bags.n_rows, bags.checksum) != (latest.n_rows, latest.checksum):
                yield from [np.zeros(latest.n_rows, dtype=bool)] * len(seeds)
            else:
                yield from (counts == 0 for counts in bags.counts(seeds))

    def _oob_rows(self) -> Iterator[np.ndarray]:
        """Yield each member's out-of-bag rows, in order, leaving out those of zero weight."""
        is_counted = self._is_counted()
        return (np.flatnonzero(mask & is_counted) for mask in self._oob_masks())

    def _is_counted(self) -> np.ndarray:
        bags = self._bags[-1]
        return np.ones(bags.n_rows, dtype=bool) if bags.weight is None else bags.weight > 0

    def _oob_predict(self, X: Any) -> Any:
        """Like `predict_proba` or `predict` on the training rows; NaN for those in every bag."""
        average = self._oob_average(self._read(X))
        if is_classifier(self):
            return split_outputs(average, self.classes_)
        return squeeze_outputs(average)

    def _oob_average(self, data: Any) -> np.ndarray:
        n_rows = self._bags[-1].n_rows
        if data.shape[0] != n_rows:
            raise ValueError(f"X has {data.shape[0]} rows, but the model was fitted on {n_rows}.")
        total, n_votes = None, np.zeros((n_rows, 1))
        scale = summable_scale(len(self))
        for rows, values in self._oob_votes(data):
            if total is None:
                total = np.zeros((n_rows, values.shape[1]))
            total[rows] += values * scale
            n_votes[rows] += scale
        assert total is not None
        return np.divide(total, n_votes, out=np.full_like(total, np.nan), where=n_votes > 0)

    def _oob_votes(self, data: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each member's out-of-bag rows and its (n_rows, n_values) predictions for them."""
        trees, features, masks = self._member_trees(), self._features(), self._oob_masks()
        data = data if isinstance(data, np.ndarray) else data.tocsr()
        step = max(1, _VISITS_PER_WALK // data.shape[0])
        for start in range(0, len(trees), step):
            group = slice(start, start + step)
            predictor = Predictor(trees[group], features and features[group])
            leaves = self._by_rows(predictor.leaves, data)
            for tree, reached in zip(trees[group], leaves.T, strict=True):
                rows = np.flatnonzero(next(masks))
                yield rows, self._node_values(tree).take(reached[rows], axis=0)

    def _oob_target(self, y: Any) -> np.ndarray:
        """The training target as the fit saw it: class codes or values, (n_rows, n_outputs)."""
        n_rows = self._bags[-1].n_rows
        if not is_classifier(self):
            return read_values(y, n_rows, multi_output=True)
        classes, codes = read_labels(y, n_rows, multi_output=True)
        return recode(classes, codes, as_list(self.classes_))

    def _oob_bias(self, y: Any) -> str | None:
        """Say why the estimate is biased by the rows that are in every bag; None if it is not."""
        is_lost = self._is_counted()
        for mask in self._oob_masks():
            is_lost &= ~mask
            if not is_lost.any():
                return None
        return self._describe_bias(is_lost, self._oob_target(y))

    def _describe_bias(self, is_lost: np.ndarray, target: np.ndarray) -> str | None:
        weight = self._bags[-1].weight
        if weight is None:
            return None
        is_counted = weight > 0
        is_lost, weight = is_lost[is_counted], weight[is_counted] / weight.max()
        weight_share = weight[is_lost].sum() / weight.sum()
        is_biased = weight_share - is_lost.mean() > _MAX_EXCESS_WEIGHT
        if is_classifier(self):
            is_biased |= any(
                _loses_heavy_class(codes[is_counted], is_lost, weight) for codes in target.T
            )
        if not is_biased:
            return None
        return (
            f"{is_lost.sum()} rows with {weight_share:.0%} of the weight are in every bag, because "
            "sample_weight and class_weight set the chance of being drawn. An out-of-bag estimate "
            "without them would be biased. To balance classes, use a forest with "
            'class_weight="balanced_subsample"; otherwise lower max_samples or cross-validate.'
        )

    def _check_oob(self, y: Any) -> None:
        """Raise a ValueError unless sound out-of-bag estimates can be made for the target `y`."""
        self._check_fitted()
        if "_bags" not in vars(self):
            raise ValueError("This model was not fitted here, so its out-of-bag rows are unknown.")
        if self._bags[-1].size is None or not self._bags[-1].replace:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        if _checksum(self._oob_target(y)) != self._bags[-1].checksum:
            raise ValueError("Out-of-bag estimates need the training rows, in the same order.")
        if bias := self._oob_bias(y):
            raise ValueError(bias)

    def _reset_oob(self) -> None:
        """Start a fit that adds members: check the request, and drop the earlier estimates."""
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        for name in _ATTRIBUTES:
            self.__dict__.pop(name, None)

    def _set_oob_score_and_attributes(self, data: Any, target: np.ndarray) -> None:
        average = self._oob_average(data)
        if is_classifier(self):
            proba = as_list(split_outputs(average, self.classes_))
            self.oob_decision_function_ = np.stack(proba, axis=2) if proba[1:] else proba[0]
            predicted = np.column_stack([each.argmax(axis=1) for each in proba])
            metric = accuracy_score
        else:
            self.oob_prediction_ = squeeze_outputs(average)
            predicted, metric = average, r2_score

        is_counted = self._is_counted()
        is_lost = is_counted & np.isnan(average[:, 0])
        bias = self._describe_bias(is_lost, target)
        if bias:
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
        scored = is_counted & ~is_lost
        self.oob_score_ = np.nan
        if scored.any() and not bias:
            metric = self.oob_score if callable(self.oob_score) else metric
            truth, predicted = squeeze_outputs(target[scored]), squeeze_outputs(predicted[scored])
            self.oob_score_ = metric(truth, predicted)


def _loses_heavy_class(codes: np.ndarray, is_lost: np.ndarray, weight: np.ndarray) -> bool:
    """Whether most of a class is lost whose rows are drawn at least twice as often as most."""
    sizes = np.bincount(codes)
    is_heavy = np.bincount(codes, weight) >= 2 * np.median(weight) * sizes
    return bool((is_heavy & (2 * np.bincount(codes, is_lost) > sizes)).any())
