"""A fitted model as a value: some trees, and the way in which they are combined.

Growing returns a `TreeEnsemble`, and an estimator keeps it as `model_`. It never changes, so
threads may share it and whatever is derived from it can be cached. It takes matrices in which
levels are codes, and knows nothing of tables, labels or parameters.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from itertools import repeat
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import scipy

from skensemble._engine.core.bags import Bags
from skensemble._engine.core.segments import Array
from skensemble._engine.core.task import Matrix, Rules
from skensemble._engine.core.tree import Tree
from skensemble._engine.prediction.dependence import partial_dependence
from skensemble._engine.prediction.mapped import mapped_predictor
from skensemble._engine.prediction.predictor import Predictor
from skensemble._engine.subtrees import Subtrees

Kind = TypeVar("Kind", bound="TreeEnsemble")
# Applies a function to the rows of a matrix, perhaps in blocks on several threads.
RowMap = Callable[[Callable[[Matrix], Array], Matrix], Array]

# The leaves of this many (row, tree) pairs are held at once when trees are read one by one.
LEAVES_AT_ONCE = 1 << 21


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Members of any kind, and the rows and columns that each of them drew."""

    _: KW_ONLY
    n_features: int
    voting: str = "soft"  # "hard" gives each classifier one vote in place of its probabilities.
    features: tuple[Array, ...] | None = None  # The column behind each feature of each member.
    seeds: tuple[int, ...] = ()  # One for each member; -1 if it is unknown.
    bags: tuple[Bags, ...] = ()  # One for each call of `fit` that drew the rows of some members.

    _per_member: ClassVar[tuple[str, ...]] = ("features", "seeds")

    def __len__(self) -> int:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)}>"

    def __getstate__(self) -> dict[str, Any]:
        return self.shared_fields(type(self))

    def shared_fields(self, base: type[Model]) -> dict[str, Any]:
        """Return the fields that this model has from one of its base classes."""
        return {field.name: getattr(self, field.name) for field in fields(base)}

    @cached_property
    def columns(self) -> tuple[Array, ...] | None:
        """The same as `features`, but None if each member has all columns in their own order."""
        is_whole = self.features is None or have_all_columns(self.features, self.n_features)
        return None if is_whole else self.features

    def first(self, count: int) -> Self:
        """Return the model of the first `count` members, which a shorter fit would have grown."""
        per_member = {name: getattr(self, name) for name in self._per_member}
        return replace(self, **{name: own and own[:count] for name, own in per_member.items()})

    def followed_by(self, later: Model) -> Self:
        """Return the model with the members that a warm start has added."""
        joined = {
            name: getattr(self, name) and getattr(self, name) + getattr(later, name)
            for name in self._per_member
        }
        seeds = set(self.seeds)
        bags = tuple(each for each in self.bags if seeds.intersection(each.seeds))
        return replace(self, **joined, bags=bags + later.bags)

    def predict(self, matrix: Matrix) -> Array:
        """Return the combined output of the members, as (rows, values)."""
        raise NotImplementedError

    def member_outputs(
        self, matrix: Matrix, rows: Iterable[Array] | None = None, map_rows: RowMap = operator.call
    ) -> Iterator[Array]:
        """Yield the (rows, values) output of each member, for all rows or for its own `rows`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class TreeEnsemble(Model):
    """The mean of one or more trees. Subclasses combine them in other ways."""

    trees: tuple[Tree, ...]
    _: KW_ONLY
    n_classes: tuple[int, ...] | None = None  # Of each output; their values lie side by side.
    # For a tree that is shown as the member of an ensemble: "boosting" or "hard voting".
    member_of: str | None = None

    _per_member = (*Model._per_member, "trees")

    def __len__(self) -> int:
        return len(self.trees)

    def recast(self, kind: type[Kind], **more: Any) -> Kind:
        """Return these trees as a model of another kind, which has the fields `more`."""
        return kind(**self.shared_fields(TreeEnsemble) | more)

    def with_trees(self, change: Callable[[Tree, Array | None], Tree], **more: Any) -> Self:
        """Return the model with `change(tree, its columns)` in the place of each tree."""
        trees = map(change, self.trees, self.columns or repeat(None))
        return replace(self, trees=tuple(trees), **more)

    def cut(self, rules: Rules) -> Self:
        """Return the model that these stricter limits on the trees' size would have grown.

        The trees must be independent of each other. `max_leaf_nodes` and `ccp_alpha` choose among
        the splits that the other limits leave, so a fit under them can only be cut further by them.
        """
        return replace(self, trees=tuple(Subtrees(self.trees).cut(rules)))

    def node_values(self, tree: Tree) -> Array:
        """Return what each node of a tree adds to the output, as (nodes, values)."""
        if self.voting == "soft" or self.n_classes is None:
            return tree.value
        by_output = np.split(tree.value, np.cumsum(self.n_classes[:-1], dtype=np.intp), axis=1)
        votes = [own.argmax(axis=1)[:, None] == np.arange(own.shape[1]) for own in by_output]
        return np.hstack(votes, dtype=np.float64)

    def plain_trees(self) -> list[Tree]:
        """Return trees that split on the columns of the matrix and hold their `node_values`."""
        trees = [tree.replace(value=self.node_values(tree)) for tree in self.trees]
        if self.columns is None:
            return trees
        pairs = zip(trees, self.columns, strict=True)
        return [tree.replace(feature=np.asarray(own)[tree.feature]) for tree, own in pairs]

    def predict(self, matrix: Matrix) -> Array:
        predictor, divisor = self._averager
        total = predictor.total(matrix)
        return total if divisor == 1 else total / divisor

    def member_outputs(
        self, matrix: Matrix, rows: Iterable[Array] | None = None, map_rows: RowMap = operator.call
    ) -> Iterator[Array]:
        matrix = matrix.tocsr() if scipy.sparse.issparse(matrix) else matrix
        own_rows: Iterator[Any] = repeat(slice(None)) if rows is None else iter(rows)
        step = max(1, LEAVES_AT_ONCE // matrix.shape[0])
        for start in range(0, len(self), step):
            group = slice(start, start + step)
            predictor = Predictor(self.trees[group], self.columns and self.columns[group])
            for tree, leaves in zip(
                predictor.trees, map_rows(predictor.leaves, matrix).T, strict=True
            ):
                yield self.node_values(tree).take(leaves[next(own_rows)], axis=0)

    @cached_property
    def roots(self) -> Array:
        """Where each tree begins if all nodes are numbered through, and then their number."""
        return np.cumsum([0] + [tree.n_nodes for tree in self.trees])

    def leaves(self, matrix: Matrix) -> Array:
        """Return (rows, trees): the storage index of the leaf that each row reaches."""
        return self._predictor.leaves(matrix)

    def apply(self, matrix: Matrix) -> Array:
        """Return (rows, trees): the numbers under which users know those leaves."""
        return self._public_ids.take(self.leaves(matrix) + self.roots[:-1])

    def decision_path(self, matrix: Matrix) -> scipy.sparse.csr_matrix:
        """Return (rows, nodes of all trees), with ones at the nodes that a row passes."""
        return self._predictor.decision_path(matrix)

    def leaf_indicator(
        self, matrix: Matrix, map_rows: RowMap = operator.call
    ) -> scipy.sparse.csr_array:
        """Return (rows, leaves of all trees in users' order), with ones where a row ends."""
        columns = self._leaf_columns.take(map_rows(self.leaves, matrix) + self.roots[:-1])
        shape = len(columns), (self.roots[-1] + len(self)) // 2
        # Several of scikit-learn's estimators refuse 64-bit indices.
        index = np.int32 if max(columns.size, shape[1]) < 2**31 else np.int64
        row_starts = np.arange(0, columns.size + 1, len(self), dtype=index)
        parts = np.ones(columns.size), columns.ravel().astype(index, copy=False), row_starts
        return scipy.sparse.csr_array(parts, shape=shape)

    def feature_importances(self) -> Array:
        """Return each feature's share of the impurity that a tree removes, averaged over trees."""
        if len(self) == 1:
            return self.trees[0].importances(self.n_features)
        total: Any = sum(tree.importances(self.n_features) for tree in self.trees)
        return total / (total.sum() or 1)

    def partial_dependence(self, grid: Array, features: Array) -> Array:
        """Return (points, values): the mean output with `features` set to each row of `grid`."""
        return partial_dependence(self.plain_trees(), grid, features) / len(self)

    @cached_property
    def _public_ids(self) -> Array:
        return np.concatenate([tree.public_ids() for tree in self.trees], dtype=np.intp)

    @cached_property
    def _leaf_columns(self) -> Array:
        public_ids = self._public_ids + self.roots[:-1].repeat(np.diff(self.roots))
        is_leaf = np.zeros(len(public_ids), np.int32)
        is_leaf[public_ids] = np.concatenate([tree.is_leaf for tree in self.trees])
        return (is_leaf.cumsum(dtype=np.int32) - 1).take(public_ids)

    @property
    def _predictor(self) -> Predictor:
        return self._averager[0]

    @cached_property
    def _averager(self) -> tuple[Predictor, float]:
        """The predictor, and the number that turns its totals into means."""
        has_own_values = (
            self.voting == "soft" and type(self).node_values is TreeEnsemble.node_values
        )
        if has_own_values and (mapped := mapped_predictor(self.trees, self.columns)):
            return mapped, len(self)
        values, scale = list(map(self.node_values, self.trees)), 1.0
        largest = np.finfo(float).max / (2 * len(self))
        if len(self) > 1 and max(np.abs(each).max() for each in values) > largest:
            scale = summable_scale(len(self))
            values = [each * scale for each in values]
        return Predictor(self.trees, self.columns, values=values), len(self) * scale


def summable_scale(n_terms: int) -> float:
    """Return a power of two, an exact factor, under which `n_terms` floats have a finite sum."""
    return 0.5 ** n_terms.bit_length()


def have_all_columns(features: Sequence[Array], n_features: int) -> bool:
    """Tell whether each of these members has every column, in order."""
    return all(len(each) == n_features for each in features) and bool(
        (np.array(features).reshape(-1, n_features) == np.arange(n_features)).all()
    )
