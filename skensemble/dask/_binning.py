"""From raw partitions to the shards of histogram boosting, in two passes.

The first tallies each partition, from which the client makes the bins and the start value. The
second bins it. Neither keeps a raw partition for longer than its own task.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask import delayed

from skensemble._engine.encoding.binning import Binner, bin_by
from skensemble._engine.encoding.tallies import Tally, add_tallies, cells_of, tally_columns
from skensemble._engine.histogram.bins import DenseBins
from skensemble._engine.histogram.shard import Shard, Table
from skensemble._input.targets import multiply_weights
from skensemble.dask._booster import WatchedScores, sampled_rows
from skensemble.dask._heap import reserved_heap
from skensemble.dask._reader import Reader, Survey, weights_of_classes
from skensemble.ensemble._gradient.base import moderate_weights
from skensemble.ensemble._gradient.model import BoostedTrees
from skensemble.ensemble._gradient.stopping import ScoredRows, stratified_rows

_ADDED_AT_ONCE = 8  # tallies of partitions


class Piece(NamedTuple):
    """Binned rows, which are the last axis of each array."""

    bins: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    is_held: np.ndarray


class Outline(NamedTuple):
    """What the client needs of a partition's targets and weights."""

    extremes: np.ndarray  # the lowest and the highest target that has weight, if any has
    targets: np.ndarray  # the classes, or the mean, of the training rows,
    totals: np.ndarray  # and the weight of each
    weights: np.ndarray  # a sample of the training weights
    odd_weight: np.ndarray  # the largest other than 0 and 1, if there is one
    heaviest: float
    n_held: int


class Binning:
    """Reads the partitions, none of them empty, and sets about `n_held` rows aside."""

    table: Table
    exponent: int  # The weights are multiplied by this power of two.

    def __init__(self, reader: Reader, surveys: list[Survey], n_held: int) -> None:
        self._reader, self._is_categorical = reader, reader.schema.n_levels > 0
        self._firsts = np.cumsum([0] + [survey.n_rows for survey in surveys]).tolist()
        kept = np.cumsum([0] + [survey.n_kept for survey in surveys]).tolist()
        self._n_held = np.diff([n_held * before // kept[-1] for before in kept]).tolist()
        self._by_class = None
        if reader.classes is not None and (choice := reader.template.class_weight) is not None:
            counts = reader.class_tables(surveys)[0].sum(axis=0)
            self._by_class = weights_of_classes(choice, reader.classes[0], counts)

    def fit(self, partitions: list[Any], model: BoostedTrees) -> BoostedTrees:
        """Make the `table`, and return the model with its start value."""
        shared, template = delayed(self, traverse=False), self._reader.template
        pairs = [delayed(Binning.tally, nout=2)(shared, *each) for each in enumerate(partitions)]
        tallies = [pair[0] for pair in pairs]
        while len(tallies) > 1:
            tallies = [
                delayed(add_tallies)(tallies[first : first + _ADDED_AT_ONCE], self._is_categorical)
                for first in range(0, len(tallies), _ADDED_AT_ONCE)
            ]
        tally, outlines = delayed((tallies[0], [pair[1] for pair in pairs])).compute()
        whole = Outline._make(map(np.hstack, zip(*outlines, strict=True)))
        if any(self._n_held) and not np.any(whole.n_held):
            raise ValueError(
                "Early stopping needs a validation row, but each class has only one row in each "
                "partition."
            )
        model.loss.check_target(whole.extremes)
        self._spare_target = whole.extremes.max()
        self.exponent = moderate_weights(np.asarray(whole.heaviest))[1]
        weights = whole.weights
        if np.isin(weights, (0, 1)).all():
            weights = np.append(weights, whole.odd_weight)
        binner = Binner(self._is_categorical, template.max_bins, template.min_samples_leaf)
        shape = self._firsts[-1], len(tally)
        self.table = Table.of(cells_of(tally, binner), *shape, np.ldexp(weights, self.exponent))
        start = model.loss.start(whole.targets, np.ldexp(whole.totals, self.exponent))
        return replace(model, start=np.full(model.n_columns, start))

    def pieces(self, client: Any, partitions: list[Any], spans: list[slice]) -> list[Any]:
        """Return for each span of the rows the futures of its pieces."""
        shared, firsts = delayed(self, traverse=False), self._firsts
        binned = [shared.bin(*each) for each in enumerate(partitions)]
        pieces = [
            [
                delayed(_cut)(piece, max(span.start - first, 0), span.stop - first)
                for piece, first, end in zip(binned, firsts, firsts[1:], strict=False)
                if first < span.stop and span.start < end
            ]
            for span in spans
        ]
        futures = iter(client.compute([piece for own in pieces for piece in own]))
        return [[next(futures) for _ in own] for own in pieces]

    @reserved_heap()
    def tally(self, number: int, partition: dict[str, Any]) -> tuple[list[Tally], Outline]:
        matrix, y, weight, is_held = self._read(number, partition)
        weight = np.ones(len(y)) if weight is None else weight
        kept, training = y[weight > 0], weight * ~is_held
        if self._reader.classes is None:
            totals = training.sum(keepdims=True)
            targets = (y * (training / (totals[0] or 1))).sum(keepdims=True)
        else:
            totals = np.bincount(y.astype(np.intp), training)
            targets = np.arange(len(totals), dtype=y.dtype)
        return tally_columns(matrix, training, self._is_categorical), Outline(
            np.array([kept.min(), kept.max()]) if len(kept) else kept,
            targets,
            totals,
            training[sampled_rows(self._firsts[number], self._firsts[-1])].copy(),
            np.sort(training[(training != 0) & (training != 1)])[-1:].copy(),
            weight.max(),
            int(is_held.sum()),
        )

    @reserved_heap()
    def bin(self, number: int, partition: dict[str, Any]) -> Piece:
        matrix, y, weight, is_held = self._read(number, partition)
        if weight is not None:
            weight = np.ldexp(weight, self.exponent)
            y = np.where(weight > 0, y, self._spare_target)  # A dropped row's must do no harm.
        return Piece(bin_by(self.table.cells, matrix), y, weight, is_held)

    def _read(self, number: int, partition: dict[str, Any]) -> tuple[Any, Any, Any, np.ndarray]:
        """Return the matrix, the target as the loss takes it, the weights and the rows held out."""
        matrix, target, weight = self._reader.read(partition)
        y, classes = target[:, 0], self._reader.classes
        if len(y) != self._firsts[number + 1] - self._firsts[number]:
            raise ValueError("X has other rows each time that it is computed. Persist it first.")
        if self._by_class is not None:
            weight = multiply_weights(weight, self._by_class[y])
        rows = np.arange(len(y)) if weight is None else np.flatnonzero(weight)
        labels, is_held = None if classes is None else y, np.zeros(len(y), bool)
        if (size := min(self._n_held[number], len(rows) - (labels is not None))) > 0:
            rng = np.random.default_rng([self._reader.seed, number])
            is_held[stratified_rows(rows, labels, size, rng)] = True
        has_codes = classes is not None and len(classes[0]) > 2
        return matrix, y.astype(np.intp if has_codes else np.float64), weight, is_held


@reserved_heap()
def make_shard(model: BoostedTrees, table: Table, first_row: int, pieces: list[Piece]) -> Shard:
    """Return the shard of some consecutive pieces, at the model's start value."""
    bins, y, weight, is_held = (
        None if each[0] is None else np.concatenate(each, axis=-1)
        for each in zip(*pieces, strict=True)
    )
    assert bins is not None and y is not None and is_held is not None
    shard = Shard(table, DenseBins(table.cells, bins), first_row)
    raw, held = model.start_scores(len(y)), np.flatnonzero(is_held)
    own_weight = None if weight is None else weight[held]
    validation = ScoredRows(y[held], own_weight, lambda: raw.take(held, axis=1))
    if len(held):
        weight = multiply_weights(weight, 1.0 - is_held)
    shard.scores = WatchedScores(y, weight, raw, validation=validation, held=held)
    return shard


def _cut(piece: Piece, start: int, stop: int) -> Piece:
    return Piece(*(None if each is None else each[..., start:stop] for each in piece))  # type: ignore[arg-type]
