"""One round of gradient boosting (Friedman 2001), for exact and for histogram trees.

Scores are held as `raw`, of shape (n_columns, n_rows): one column, and one tree a round, for
regression and for two classes, and otherwise one for each class.
"""

from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass, field, replace
from itertools import zip_longest

import numpy as np

from skensemble._engine import ExactLearner, Fit, HistogramLearner, Matrix, Tree
from skensemble._engine.core.monotonic import child_bounds
from skensemble._engine.histogram.learner import ShardLearner
from skensemble._engine.histogram.levels import LevelSums, evidence_cap
from skensemble._engine.histogram.shards import Shards
from skensemble._engine.histogram.words import Magnitudes
from skensemble._estimator.unseen import following_rare_levels
from skensemble._input.schema import Schema
from skensemble._losses import Loss, Pinball
from skensemble._losses.heaps import Heaps
from skensemble._losses.outliers import Outliers
from skensemble._losses.statistics import leaf_ratios, weighted_mean
from skensemble.ensemble._gradient.model import BoostedTrees, as_seen_by_loss
from skensemble.ensemble._gradient.sharded import ShardRounds, bag_of, needs_all_rows, share_scores


def tree_seeds(seed: int, first: int, count: int) -> list[int]:
    """Return seeds that depend only on each tree's position, so that a warm start repeats them."""
    return [(seed + position * 0x9E3779B1) % 2**32 for position in range(first, first + count)]


@dataclass
class Booster:
    """The state of a fit between rounds. `raw` comes with the rows' start scores.

    Rows of zero `weight` take no part in the trees, but `raw` follows them too. That is how
    validation rows are scored without a second copy of the data.
    """

    earlier: BoostedTrees  # The model before this fit's first round.
    learner: ExactLearner | ShardLearner
    schema: Schema
    matrix: InitVar[Matrix]
    y: np.ndarray
    weight: np.ndarray | None
    raw: np.ndarray
    learning_rate: float
    subsample: float
    shares_learner: bool = False  # With other boosters, whose scores its shards cannot all hold.
    _sharded: ShardRounds | None = field(default=None, init=False)

    def __post_init__(self, matrix: Matrix) -> None:
        self.bag = self.weight  # The weights of the latest round.
        self.scores, self.seed = as_seen_by_loss(self.raw), self.earlier.seed or 0
        self.loss = self.earlier.loss.adapt(self.y, self.scores, self.weight)
        self.earlier = replace(self.earlier, loss=self.loss)
        self._proven: np.ndarray | None = None
        for index in range(self.earlier.n_rounds):
            self._prove_levels(
                index, lambda n: self.earlier.first(n).add_to(self.raw.copy(), matrix)
            )
        self.earlier.add_to(self.raw, matrix)
        self._trees, self._followed = list(self.earlier.trees), list[tuple[Matrix, np.ndarray]]()
        self._max_step = max_leaf_value(self.loss, self.learning_rate)
        self._heaps: Heaps | None = None
        self._outliers: Outliers | None = None
        if isinstance(self.loss, Pinball):
            self._heaps = Heaps(self.loss, self.y, self.weight)
            self._outliers = Outliers(self.loss.level, self.y, self.weight)
        learner = self.learner
        if isinstance(learner, HistogramLearner) and not (
            self.shares_learner or needs_all_rows(self.loss)
        ):
            share_scores(learner.shards, self.y, self.weight, self.raw)
            self._sharded = ShardRounds(learner, self.loss, self.learning_rate, self.subsample)

    def model(self) -> BoostedTrees:
        """Return the model that ends with the latest round."""
        return replace(self.earlier, trees=tuple(self._trees))

    def follow(self, matrix: Matrix) -> np.ndarray:
        """Return the (n_columns, n_rows) scores of other rows, which each round will update."""
        raw = self.earlier.add_to(self.earlier.start_scores(matrix.shape[0]), matrix)
        self._followed.append((matrix, raw))
        return raw

    def row_losses(self) -> np.ndarray:
        """Return each row's present loss, under the loss of the latest round."""
        return self.loss.value(self.y, self.scores)

    def mean_loss(self) -> float:
        """Return the present loss on the training rows. It does not follow a loss that adapts."""
        if self._sharded is not None:
            return self._sharded.mean_loss()
        return weighted_mean(self.earlier.loss.value(self.y, self.scores), self.weight)

    def is_finite(self) -> bool:
        """Tell whether all scores are."""
        return bool(np.isfinite(self.raw).all())

    def add_round(self, index: int) -> None:
        """Grow a round's trees, and add them to the model and to the scores."""
        self._prove_levels(index)
        seeds = tree_seeds(self.seed, index * self.earlier.n_columns, self.earlier.n_columns)
        grow = self._grow if self._sharded is None else self._sharded.grow
        self._keep(grow(seeds, [self.seed, index]))

    def _keep(self, grown: list[Tree]) -> None:
        trees = [following_rare_levels(tree, self.schema) for tree in grown]
        self._trees += trees
        for matrix, raw in self._followed:
            replace(self.earlier, trees=tuple(trees)).add_to(raw, matrix)

    def _grow(self, seeds: list[int], bag_seed: list[int]) -> list[Tree]:
        """As `ShardRounds.grow`, for the trees and losses that need all rows at once."""
        gradient, hessian = self.begin_round(bag_seed)
        if isinstance(self.learner, HistogramLearner):
            return self.end_round(self.learner.grow(gradient, hessian, self.bag, seeds))
        assert isinstance(self.learner, ExactLearner)
        descent = -gradient
        fits = self.learner.grow(descent, self.bag, seeds)
        if hessian is None:
            return self.end_round(fits)
        return self.end_round(fits, list(map(self._newton_steps, fits, descent, hessian)))

    def begin_round(self, bag_seed: list[int]) -> tuple[np.ndarray, np.ndarray | None]:
        """Draw the bag, and return the (n_columns, n_rows) gradients and hessians."""
        if self.subsample < 1:
            self.bag = self._draw_bag(np.random.default_rng(bag_seed))
        self.loss = self.loss.adapt(self.y, self.scores, self.weight)
        gradient, hessian = self.loss.derivatives(self.y, self.scores)
        if self._heaps is not None:
            self._heaps.settle(gradient, self.scores, self.bag)
        shape = self.raw.shape
        return gradient.reshape(shape), None if hessian is None else hessian.reshape(shape)

    def end_round(self, fits: list[Fit], newton: Sequence[np.ndarray] = ()) -> list[Tree]:
        """Give the trees their best leaves, and add them to the scores."""
        trees = [self._with_best_leaves(*pair) for pair in zip_longest(fits, newton)]
        for column, tree, fit in zip(self.raw, trees, fits, strict=True):
            column += (self.learning_rate * tree.value[:, 0]).take(fit.leaves, mode="wrap")
        if isinstance(self.learner, HistogramLearner):  # As in scikit-learn, these hold the rate.
            trees = [tree.replace(value=self.learning_rate * tree.value) for tree in trees]
        return trees

    def _prove_levels(self, index: int, raw: Callable[[int], np.ndarray] | None = None) -> None:
        """Keep the trust that levels earn before round 0, 1, 2, 4, 8 and so on.

        These rounds are so few that a warm start can go over them again, with their `raw` scores.
        """
        learner = self.learner
        if not (isinstance(learner, ShardLearner) and learner.table.wide.n_cells):
            return
        wide, min_rows = learner.table.wide, learner.rules.min_samples_leaf / self.subsample
        if index.bit_count() <= 1:
            for sums in self._level_sums(learner.shards, lambda: raw(index) if raw else self.raw):
                if (proof := wide.proof(*sums, min_rows)).any():
                    self._proven = np.maximum(proof, 0 if self._proven is None else self._proven)
        wide.proven = self._proven

    def _level_sums(self, shards: Shards, raw: Callable[[], np.ndarray]) -> list[LevelSums]:
        """Return the evidence on the levels in each column of the gradient at these scores."""
        wide, scores, weight = shards.table.wide, as_seen_by_loss(raw()), self.weight
        gradient = self.loss.adapt(self.y, scores, weight).derivatives(self.y, scores)[0]
        parts = shards.ask(lambda own: list(map(own.bins.column, wide.columns)))
        bins = [np.concatenate(column) for column in zip(*parts, strict=True)]
        pulls = gradient.reshape(self.raw.shape)
        if weight is not None:
            pulls = pulls * np.minimum(weight, evidence_cap(weight))
        return [
            wide.level_sums(bins, pull, weight, Magnitudes(np.abs(pull).sum(), np.abs(pull).max()))
            for pull in pulls
        ]

    def _draw_bag(self, rng: np.random.Generator) -> np.ndarray:
        keys = rng.random(len(self.y) if self.weight is None else np.count_nonzero(self.weight))
        last = max(1, int(self.subsample * len(keys))) - 1
        return bag_of(self.weight, keys <= np.partition(keys, last)[last])

    def _newton_steps(self, fit: Fit, descent: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        steps = leaf_ratios(descent, hessian, self.bag, fit.leaves, fit.tree.n_nodes)
        n_columns = len(self.raw)
        if n_columns > 1:
            steps *= (n_columns - 1) / n_columns  # Friedman's equation 32.
        return steps

    def _with_best_leaves(self, fit: Fit, newton: np.ndarray | None) -> Tree:
        tree = fit.tree
        steps = self.loss.correct_leaves(self.y, self.scores, self.bag, fit.leaves, tree.n_nodes)
        if steps is None:
            steps = newton
        if steps is None:
            return tree
        if self._outliers is not None:
            steps = self._outliers.limit(steps, self.scores, self.bag, fit.leaves)
        steps = steps.clip(-self._max_step, self._max_step)
        if (monotonic := self.learner.rules.monotonic) is not None:
            steps = _make_monotonic(tree, steps, monotonic)
        return tree.replace(value=np.where(tree.is_leaf, steps, tree.value[:, 0])[:, None])


def max_leaf_value(loss: Loss, learning_rate: float) -> float:
    """Return the bound on a leaf before the learning rate shrinks it."""
    return loss.max_step / learning_rate if learning_rate else loss.max_step


def _make_monotonic(tree: Tree, steps: np.ndarray, monotonic: np.ndarray) -> np.ndarray:
    """Clip corrected leaves so that they obey the constraints again.

    The bounds from the tree's growth are of no use here: they are in the unit of the gradient,
    and the corrected leaves are in that of the target.
    """
    is_leaf = tree.is_leaf
    layers = [layer[~is_leaf[layer]] for layer in tree.layers()[:-1]]
    means = steps.copy()
    for nodes in reversed(layers):
        left = nodes + tree.step[nodes]
        share = tree.weight[left] / tree.weight[nodes]
        means[nodes] = share * means[left] + (1 - share) * means[left + 1]

    # Missing against present, whose threshold is infinite, has no order to keep.
    signs = monotonic[tree.feature] * (tree.threshold < np.inf)
    bounds = np.repeat([[-np.inf], [np.inf]], tree.n_nodes, axis=1)
    for nodes in layers:
        left = nodes + tree.step[nodes]
        sides = means[[left, left + 1]]
        # Children in the wrong order meet at their weighted mean, which moves the fewest rows.
        sides = np.where(signs[nodes] * (sides[1] - sides[0]) < 0, means[nodes], sides)
        bounds[:, left], bounds[:, left + 1] = child_bounds(bounds[:, nodes], signs[nodes], *sides)
    return steps.clip(*bounds)
