"""Path-dependent TreeSHAP, as matrix products over leaves and rows.

The tests on the way to a leaf merge into one *condition* for each of d columns. Let z[j] be the
share of the training weight that condition j lets through, and o[j] be 1 if a row meets it and 0
if not. The Shapley weights are Beta integrals, so the leaf gives column i its value times

    (o[i] - z[i]) * integral over t from 0 to 1 of prod(z[j] * (1 - t) + o[j] * t for j != i).

The integrand is a polynomial of degree d - 1, which Gauss-Legendre quadrature on d / 2 points
integrates exactly. Its terms are all positive, so that no depth makes it unstable. The logarithm
of the product is linear in o, which makes it a matrix product. Where there are more rows than
patterns of o, the patterns are computed once and looked up.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import roots_legendre

from skensemble._engine import Matrix
from skensemble._engine.core.segments import (
    Array,
    chunks,
    first_of_each,
    flatnonzero,
    gather,
    owners,
    ranges,
    sizes_of,
    starts_of,
)
from skensemble._engine.core.task import dense
from skensemble.inspection._lanes import Tracer

# These three bound the memory, whatever the size of the model and of the data.
_TESTS = 1 << 14  # on the paths of the leaves that are taken together
_ROWS = 512
_CELLS = 1 << 17  # conditions x rows in one product
_MAX_TABLE_BITS = 8  # a pattern is one byte


def tree_shap(
    trees: Tracer, values: Array, first_output: Array, n_outputs: int, X: Matrix
) -> tuple[Array, Array]:
    """Return the contributions (rows, features, outputs), and the expected value of each output.

    `values` is (all nodes, values). Each tree adds them to the outputs from its `first_output` on.
    """
    n_rows, n_features = X.shape
    X = X if isinstance(X, np.ndarray) else X.tocsr()
    parent, share, reach, depth = _ancestry(trees)
    leaves = flatnonzero(trees.step == 0)
    outputs = first_output.repeat(trees.sizes)[leaves, None] + np.arange(values.shape[1])
    values = values[leaves]
    expected = np.bincount(outputs.ravel(), (values * reach[leaves, None]).ravel(), n_outputs)

    total = np.zeros((n_features * n_outputs, n_rows))
    matters = flatnonzero((depth[leaves] > 0) & values.any(axis=1))
    for part in chunks(depth[leaves[matters]], _TESTS) if len(matters) else []:
        own = matters[part]
        paths = _Paths(trees, parent, share, leaves[own])
        batches = [
            _Batch(paths, factors, values[own[batch]], outputs[own[batch]], n_outputs, n_rows)
            for batch, factors in paths.batches(_CELLS // min(n_rows, _ROWS))
        ]
        for first in range(0, n_rows, _ROWS):
            rows = slice(first, first + _ROWS)
            is_met = paths.conditions_met(X[rows])
            for each in batches:
                total[each.targets, rows] += each.contributions(is_met)
    return total.T.reshape(n_rows, n_features, n_outputs), expected


def _ancestry(trees: Tracer) -> tuple[Array, Array, Array, Array]:
    """Return each node's parent, its share of the parent's weight and of the root's, and depth."""
    weight = np.concatenate([tree.weight for tree in trees.trees], dtype=np.float64)
    parent, depth = np.full(len(weight), -1), np.zeros(len(weight), np.intp)
    share, reach = np.ones((2, len(weight)))
    for nodes in trees.layers:
        nodes = nodes[trees.step[nodes] > 0]
        children = nodes + trees.step[nodes] + np.arange(2)[:, None]
        both = weight[children].sum(axis=0)
        even = np.full(children.shape, 0.5)
        share[children] = np.divide(weight[children], both, out=even, where=both > 0)
        parent[children], depth[children] = nodes, depth[nodes] + 1
        reach[children] = reach[nodes] * share[children]
    return parent, share, reach, depth


class _Paths:
    """The conditions of some leaves. A *factor* is a leaf and a column; factors go leaf by leaf."""

    def __init__(self, trees: Tracer, parent: Array, share: Array, leaves: Array) -> None:
        # A branch is named by the node that it leads into.
        steps, owner, branches = [], np.arange(len(leaves)), leaves
        while len(branches):
            steps.append((owner, branches))
            above = parent[branches]
            owner, branches = owner[parent[above] >= 0], above[parent[above] >= 0]
        owner, branches = map(np.concatenate, zip(*steps, strict=True))
        keys = (owner << 32) + trees.column[parent[branches]]
        order = keys.argsort(kind="stable")
        keys, branches = keys[order], branches[order]
        starts = first_of_each(keys)
        self.column = keys[starts] & 0xFFFFFFFF
        self.share = np.multiply.reduceat(share[branches], starts)
        self._n_factors = np.bincount(keys[starts] >> 32)

        # Slots with the same lowest branch have the same condition, which is tested once.
        _, model, self.condition = np.unique(
            branches[starts], return_index=True, return_inverse=True
        )
        sizes = sizes_of(starts, len(branches))[model]
        branches = branches[ranges(starts[model], sizes)]
        self._trees = trees
        self._splits, split = np.unique(parent[branches], return_inverse=True)
        self._columns, self._split_column = np.unique(
            trees.column[self._splits], return_inverse=True
        )
        is_right = branches - parent[branches] - trees.step[parent[branches]]
        # Marks, for each condition, the outcomes that break it: all "right"s, then all "left"s.
        self._breakers = sparse.csr_array(
            (np.ones(len(split), bool), (owners(sizes), is_right * len(self._splits) + split)),
            shape=(len(sizes), 2 * len(self._splits)),
        )

    def batches(self, most_factors: int) -> Iterator[tuple[Array, Array]]:
        """Yield leaves with equally many conditions, and their factors as (leaves, d)."""
        starts = starts_of(self._n_factors)
        for size in np.unique(self._n_factors).tolist():
            leaves, height = flatnonzero(self._n_factors == size), max(1, most_factors // size)
            for first in range(0, len(leaves), height):
                batch = leaves[first : first + height]
                yield batch, starts[batch, None] + np.arange(size)

    def conditions_met(self, X: Matrix) -> Array:
        """Return (conditions, rows)."""
        columns = np.ascontiguousarray(dense(X[:, self._columns]).T)
        x, nodes = gather(columns, self._split_column, axis=0), self._splits
        trees, threshold = self._trees, self._trees.threshold[nodes]
        is_right = x > threshold[:, None]
        if np.isnan(columns).any():
            is_right |= np.isnan(x) & trees.missing_right[nodes, None]
        if trees.sets is not None:
            by_level = flatnonzero(np.isnan(threshold))
            listed = trees.sets.contain(nodes[by_level].repeat(x.shape[1]), x[by_level].ravel())
            is_right[by_level] = ~listed.reshape(-1, x.shape[1])
        return np.logical_not(self._breakers @ np.vstack([is_right, ~is_right]))


@cache
def _quadrature(n_points: int) -> tuple[Array, Array]:
    """The Gauss-Legendre points and weights on the unit interval."""
    points, weights = roots_legendre(n_points)
    return (points + 1) / 2, weights / 2


class _Batch:
    """Leaves with d conditions each, and the `targets`, column by output, that they add to."""

    def __init__(
        self,
        paths: _Paths,
        factors: Array,
        values: Array,
        outputs: Array,
        n_outputs: int,
        n_rows: int,
    ) -> None:
        n_leaves, d = factors.shape
        self._conditions = paths.condition[factors]
        t, weights = _quadrature((d + 1) // 2)
        z = np.maximum(paths.share[factors], 1e-100)[:, :, None]  # so that it has a logarithm
        unmet, met = z * (1 - t), z * (1 - t) + t  # a condition's factor: (leaves, d, points)
        self._log_unmet = np.log(unmet).sum(axis=1)[:, :, None]
        self._log_gain = np.ascontiguousarray(np.log(met / unmet).transpose(0, 2, 1))
        # (o - z) over the condition's own factor. If it is not met, z cancels.
        self._if_unmet = -weights / (1 - t)
        self._gain_if_met = weights * (1 - z) / met - self._if_unmet

        leaf, value = np.nonzero(values)
        targets = paths.column[factors[leaf]] * n_outputs + outputs[leaf, value, None]
        self.targets, target = np.unique(targets.ravel(), return_inverse=True)
        sources = (leaf[:, None] * d + np.arange(d)).ravel()
        self._scatter = sparse.csr_array(
            (values[leaf, value].repeat(d), (target, sources)),
            shape=(len(self.targets), factors.size),
        )

        self._table = None
        if d <= _MAX_TABLE_BITS and 2 << d <= n_rows:
            patterns = (np.arange(1 << d) >> np.arange(d)[:, None]) & 1
            self._table = self._integrals(patterns).transpose(0, 2, 1).reshape(-1, d)
            self._table_starts = np.arange(n_leaves) << d

    def _integrals(self, is_met: Array) -> Array:
        """Return (leaves, d, rows): what each condition gets for a leaf value of one."""
        is_met = is_met.astype(np.float64)
        product = self._log_gain @ is_met
        product += self._log_unmet
        np.exp(product, out=product)
        integrals = self._gain_if_met @ product
        integrals *= is_met
        integrals += (self._if_unmet @ product)[:, None]
        return integrals

    def contributions(self, conditions_met: Array) -> Array:
        """Return (targets, rows)."""
        is_met, n_rows = gather(conditions_met, self._conditions, axis=0), conditions_met.shape[1]
        if self._table is None:
            return self._scatter @ self._integrals(is_met).reshape(-1, n_rows)
        pattern = np.zeros((len(is_met), n_rows), np.uint8)
        for bits in is_met.view(np.uint8).transpose(1, 0, 2)[::-1]:
            pattern += pattern
            pattern += bits
        found = gather(self._table, pattern + self._table_starts[:, None], axis=0)
        return self._scatter @ found.transpose(0, 2, 1).reshape(-1, n_rows)
