"""How AdaBoost fits a member to reweighted rows: our trees on the engine, others by their `fit`.

Both trainers read the data once. `y` holds a class code or a float for each row. `fit` returns a
member with its predictions in the same terms, and `model` makes a model of the members so far.
"""

from typing import Any

import numpy as np

from skensemble._engine import ExactLearner, Tree
from skensemble._estimator.seeds import seeded_clone
from skensemble._estimator.unseen import following_rare_levels
from skensemble._input.frames import take
from skensemble._input.schema import Schema
from skensemble._input.subsets import rows_of
from skensemble._input.targets import multiply_weights
from skensemble.ensemble._adaboost.model import WeightedMembers, WeightedTrees
from skensemble.tree._rules import class_factors, make_rules, make_target


class TreeTrainer:
    """Grows our own trees on columns that are encoded and sorted once for all rounds."""

    def __init__(
        self, tree: Any, schema: Schema, matrix: Any, classes: Any, y: np.ndarray, weight: Any
    ) -> None:
        target = make_target(tree.criterion, y[:, None], classes, weight)
        self._y, self._n_classes, self._schema = y, target.n_classes, schema
        self._factors = class_factors(tree, classes, target.y, weight)
        rules = make_rules(tree, schema, target, weight)
        self._learner = ExactLearner(
            matrix, schema.n_levels, rules, target.criterion, target.n_classes, tree.splitter
        )

    def fit(self, weight: np.ndarray, seed: int) -> tuple[Tree, np.ndarray]:
        """Fit to weighted rows, or in regression to the counts of a resample."""
        (fit,) = self._learner.grow(self._y[None], multiply_weights(weight, self._factors), [seed])
        value = fit.tree.value
        by_node = value[:, 0] if self._n_classes is None else value.argmax(axis=1)
        return following_rare_levels(fit.tree, self._schema), by_node.take(fit.leaves, mode="wrap")

    def model(self, members: list[Tree], **fields: Any) -> WeightedTrees:
        return WeightedTrees(tuple(members), n_classes=self._n_classes, **fields)


class ForeignTrainer:
    """Fits a clone of any estimator, on the user's own table and labels."""

    def __init__(self, template: Any, table: Any, classes: Any, y: np.ndarray) -> None:
        self._template, self._table, self._y = template, table, y
        self._labels = None if classes is None else classes[0]

    def fit(self, weight: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        """Fit to weighted rows, or in regression to the rows of a resample."""
        member = seeded_clone(self._template, seed)
        if self._labels is None:
            rows = np.random.default_rng(seed).permutation(np.arange(len(weight)).repeat(weight))
            with rows_of(self._table):
                member.fit(take(self._table, rows), self._y[rows])
            return member, np.ravel(member.predict(self._table))
        member.fit(self._table, self._labels[self._y], sample_weight=weight.copy())
        return member, np.searchsorted(self._labels, np.ravel(member.predict(self._table)))

    def model(self, members: list[Any], **fields: Any) -> WeightedMembers:
        return WeightedMembers(tuple(members), labels=self._labels, **fields)
