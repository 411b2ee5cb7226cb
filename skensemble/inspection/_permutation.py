"""Permutation importance on out-of-bag rows (Breiman, 2001, section 10).

Shuffling a column moves a row to another leaf only if a test on its path changes its outcome. So
each path is traced once. A repeat makes the path's tests again on shuffled values, and for each
column walks on from the first test that came out differently.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch, check_random_state

from skensemble._compat import validate_params
from skensemble._engine.core.segments import Array, first_of_each, flatnonzero, gather
from skensemble._engine.core.task import dense
from skensemble._estimator.parameters import integer
from skensemble._input.targets import read_weights
from skensemble.ensemble._bagged.out_of_bag import check_scorer_name
from skensemble.inspection._curve import is_misclassified
from skensemble.inspection._lanes import Tracer
from skensemble.inspection._models import bagged_trees, read_training_rows

_LANES = 1 << 16  # rows x trees in a block, of which about a third are out of bag
_CELLS = 1 << 20  # rows x features x values in a block
_KEPT_CELLS = 1 << 24  # of the predictions that wait for a scorer, which needs all rows at once

# For the rows of a block, their predictions as they are, and then under each shuffle.
Blocks = Iterator[tuple[slice, Iterator[Array]]]


@validate_params(
    {"scoring": [str, callable, None], "n_repeats": [integer(1)], "random_state": ["random_state"]},
    prefer_skip_nested_validation=True,
)
def oob_permutation_importance(
    forest: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    random_state: Any = None,
    sample_weight: Any = None,
) -> Bunch:
    """Measure how far the out-of-bag score falls when each column is shuffled.

    Each row is predicted by the trees that did not draw it, so no data have to be held out.

    Parameters
    ----------
    forest : estimator
        A forest or bagged trees, fitted with `bootstrap=True`. `oob_score` need not be set.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The training rows, in the order of the fit.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The training target.
    scoring : str, callable or None, default=None
        A scorer or its name, such as "roc_auc" or "neg_log_loss". None is accuracy or R².
        Accuracy hides what a column does for a rare class. A scorer's X is not shuffled itself;
        the estimator that comes with it predicts as if it were.
    n_repeats : int, default=5
        How often each column is shuffled.
    random_state : int, RandomState or None, default=None
        Seeds the shuffles.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights in the score. By default, as in `oob_score_`, all rows that had a
        positive weight in the fit count equally.

    Returns
    -------
    Bunch
        `importances` of shape (n_features, n_repeats), and its `importances_mean` and
        `importances_std` over the repeats.

    Raises
    ------
    ValueError
        If X and y are not the training data, or if weights have kept so many rows in every bag
        that the estimate would be biased.

    See Also
    --------
    sklearn.inspection.permutation_importance : Permutes the columns of held-out rows.
    shap_values : What each feature adds to each prediction.

    References
    ----------
    .. [1] L. Breiman, "Random Forests", Machine Learning 45, 5-32, 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import RandomForestClassifier
    >>> from skensemble.inspection import oob_permutation_importance
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> result = oob_permutation_importance(forest, X, y, random_state=0)
    >>> (result.importances_mean > 0.05).tolist()
    [False, False, True, True]
    """
    check_scorer_name(scoring, "scoring")
    model = bagged_trees(forest, "forest")
    out_of_bag, matrix, target = read_training_rows(forest, X, y)
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    is_out = np.array([np.packbits(mask) for mask in out_of_bag.masks()])
    is_ever_out = np.unpackbits(np.bitwise_or.reduce(is_out), count=len(target)).view(bool)
    rows = flatnonzero(is_ever_out & out_of_bag.has_weight)
    weight = _shares(sample_weight, len(target), rows)
    random = check_random_state(random_state)
    donors = np.array([random.permutation(rows) for _ in range(n_repeats)])

    blocks = partial(_blocks, Tracer(model.trees, model.columns), matrix, is_out, rows)
    values = np.concatenate(list(map(model.node_values, model.trees)))
    if scoring is None:
        values, loss = _loss(forest, values, target[rows], weight)
        importances = np.zeros((matrix.shape[1], n_repeats))
        for part, means in blocks(values, donors):
            before = loss(next(means), part)
            for repeat, mean in enumerate(means):
                importances[:, repeat] += (loss(mean, part) - before) @ weight[part]
    else:
        params = {} if sample_weight is None else {"sample_weight": weight}
        score = out_of_bag.scorer(scoring, X, target, rows, **params)
        shape = matrix.shape[1], len(rows), values.shape[1]
        importances = _falls(score, partial(blocks, values), donors, shape, is_classifier(forest))
    return Bunch(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
    )


def _blocks(
    tracer: Tracer, matrix: Any, is_out: Array, rows: Array, values: Array, donors: Array
) -> Blocks:
    """Yield each block of `rows`, with what `_means` yields for it. `values` is (nodes, values)."""
    values = np.ascontiguousarray(values.T)
    height = max(1, min(_LANES // len(is_out), _CELLS // (matrix.shape[1] * len(values))))
    for first in range(0, len(rows), height):
        part = slice(first, first + height)
        own = rows[part]
        members, lane_rows = np.nonzero(is_out[:, own >> 3] & (128 >> (own & 7)).astype(np.uint8))
        shuffled = (dense(matrix[each]) for each in donors[:, part])
        yield part, _means(tracer, values, dense(matrix[own]), shuffled, members, lane_rows)


def _falls(
    score: Callable[[Array], float],
    blocks: Callable[[Array], Blocks],
    donors: Array,
    shape: tuple[int, int, int],
    are_shares: bool,
) -> Array:
    """Return (features, repeats): the falls of a score. `shape` is (features, rows, values)."""

    def tidy_score(mean: Array) -> float:
        # Rounding errors must neither break ties between probabilities, nor take one past 0 or 1.
        return score(mean.round(12) if are_shares else mean)

    falls, before = np.empty((shape[0], len(donors))), np.empty(shape[1:])
    width = max(1, _KEPT_CELLS // before.size)
    depth = max(1, width // shape[0])
    for column, repeat in product(range(0, shape[0], width), range(0, len(donors), depth)):
        columns, repeats = slice(column, column + width), slice(repeat, repeat + depth)
        own = falls[columns, repeats]
        after = np.empty((*own.shape, *before.shape))
        for part, means in blocks(donors[repeats]):
            before[part] = next(means)
            for position, mean in enumerate(means):
                after[:, position, part] = mean[columns]
        own[:] = tidy_score(before) - np.array([list(map(tidy_score, each)) for each in after])
    return falls


def _shares(sample_weight: Any, n_rows: int, rows: Array) -> Array:
    """The share of each of `rows` in the score."""
    weight = read_weights(sample_weight, n_rows)
    weight = np.ones(len(rows)) if weight is None else weight[rows]
    if not weight.any():
        raise ValueError("sample_weight is zero for all out-of-bag rows.")
    weight = weight / weight.max()
    return weight / weight.sum()


def _loss(
    forest: Any, values: Array, target: Array, weight: Array
) -> tuple[Array, Callable[[Array, slice], Array]]:
    """Return the node values to average, and the rows' losses, whose mean is one less the score."""
    if is_classifier(forest):
        return values, lambda mean, rows: is_misclassified(mean, target[rows], forest.classes_)
    # On this scale no square overflows or vanishes, whatever the unit of the target.
    origin = target[weight.argmax()]
    spread = np.abs(target - origin).max(axis=0)
    spread[spread == 0] = 1
    target = (target - origin) / spread
    variance = weight @ (target - weight @ target) ** 2
    factor = np.divide(1 / len(spread), variance, out=np.zeros_like(spread), where=variance > 0)
    return (values - origin) / spread, lambda mean, rows: (mean - target[rows]) ** 2 @ factor


def _means(
    tracer: Tracer,
    values: Array,
    block: Array,
    shuffled: Iterator[Array],
    members: Array,
    rows: Array,
) -> Iterator[Array]:
    """Yield the block's predictions (rows, values), and then (features, rows, values) a repeat.

    `members` and `rows` list the out-of-bag lanes, and `values` is (values, nodes).
    """
    n_rows, n_features = block.shape
    blocks = np.empty((2, n_rows, n_features), block.dtype)
    blocks[0] = block
    leaves, lanes, nodes, was_right = tracer.trace(
        blocks[0], tracer.roots[members], rows * n_features
    )
    n_votes = np.bincount(rows)[:, None]
    total = np.column_stack([np.bincount(rows, gather(each, leaves)) for each in values])
    yield total / n_votes

    # Sorting puts together the tests that a row meets on one column of one tree, root first.
    pairs = lanes * n_features + tracer.column[nodes]
    order = pairs.argsort(kind="stable")
    pairs, lanes, nodes, was_right = (gather(a, order) for a in (pairs, lanes, nodes, was_right))
    columns, test_rows = pairs - lanes * n_features, gather(rows, lanes)
    places = test_rows * n_features + columns
    other_child, old_leaves = nodes + tracer.step[nodes] + ~was_right, gather(leaves, lanes)
    for blocks[1] in shuffled:
        x = gather(blocks[1], places)
        turned = flatnonzero(
            tracer.is_right(nodes, x, bool(np.isnan(blocks[1]).any())) != was_right
        )
        turned = gather(turned, first_of_each(gather(pairs, turned)))
        row, column, old = (gather(each, turned) for each in (test_rows, columns, old_leaves))
        new = tracer.finish(blocks, gather(other_child, turned), row * n_features, column)
        cells = column * n_rows + row
        change = [np.bincount(cells, gather(v, new) - gather(v, old), block.size) for v in values]
        yield (total + np.stack(change, axis=1).reshape(n_features, n_rows, -1)) / n_votes
