"""What forests, bagging and isolation forests share: members that each see a bag of the rows."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import groupby
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted

from skensemble._common.base import Ensemble, MemberSequence, member_seeds
from skensemble._common.parallel import n_workers, run_parallel
from skensemble._common.progress import Progress
from skensemble._common.schema import Schema, read_training
from skensemble._engine import Predictor, Tree
from skensemble._engine.bags import Bags, count_rows, draw_features
from skensemble._engine.prediction.mapped import mapped_predictor
from skensemble.tree._members import copy_with, count_features, kept_members, make_members
from skensemble.tree._unseen import following_rare_levels

# Rows times trees. A smaller share of a prediction is done before a thread has started.
_MIN_VISITS_PER_THREAD = 500_000
# Past this, float64 no longer counts in ones.
_LARGEST_BAG = 2**53


class BaggedEnsemble(MetaEstimatorMixin, MemberSequence, Ensemble):
    """Keeps the record of the members' bags, and predicts with members that are our trees.

    A fit calls `_new_seeds`, grows a member for each, and hands them to `_add_members`.
    """

    _private_state = ("_schema", "_bags", "_seeds")

    n_estimators: int
    n_jobs: int | None
    random_state: Any
    estimators_: list[Any]
    _schema: Any  # A Schema, or None if the members read their input themselves.
    _bags: list[Bags]  # One for each call of `fit` that has members left.
    _seeds: Any  # An array, as forestci expects; a list in models saved by 0.2.

    def _new_seeds(self) -> list[int]:
        """The seeds of the members that this fit has to add."""
        n_kept = len(self._kept())
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_kept} when warm_start==True"
            )
        if self.n_estimators == n_kept:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=2,
            )
        # Chosen by value and not by position, in case the user has dropped early members.
        taken = set(self._member_seeds()) if n_kept else set()
        seeds = member_seeds(self.random_state, 0, self.n_estimators + n_kept)
        return [seed for seed in seeds if seed not in taken][: self.n_estimators - n_kept]

    def _kept(self) -> list[Any]:
        """The members that a warm start keeps."""
        return vars(self).get("estimators_", [])

    def _read_training(self, X: Any, categorical_features: Any, allow_inf: bool = False) -> Any:
        earlier = self._schema if self._kept() else None
        schema, matrix = read_training(
            self, X, categorical_features, allow_inf=allow_inf, extend=earlier
        )
        if earlier is not None and earlier.codes_unseen is not None:
            self.estimators_ = kept_members(self._kept(), earlier, schema, self._features())
        schema.publish(self)
        return matrix

    def _add_members(
        self,
        members: Iterable[Any],
        bags: Bags,
        features: list[np.ndarray] | None = None,
        derive: Callable[[Any], dict[str, Any]] | None = None,
    ) -> None:
        """Collect the members as they are fitted, until a callback asks to stop.

        `derive` returns any further attributes that a model with some members needs to predict.
        """
        kept, added = self._kept(), list[Any]()
        seeds = self._member_seeds() if kept else []
        live = set(seeds)
        earlier = [each for each in vars(self).get("_bags", []) if live.intersection(each.seeds)]

        def state() -> dict[str, Any]:
            attributes = {"estimators_": kept + added, "_bags": [*earlier, bags]}
            if features is not None:
                kept_features = vars(self).get("estimators_features_", [])[: len(kept)]
                attributes["estimators_features_"] = kept_features + features[: len(added)]
                attributes["_seeds"] = np.array(seeds + bags.seeds[: len(added)].tolist())
            if derive is not None:
                model = copy(self)
                model.__dict__.update(attributes)
                attributes |= derive(model)
            return attributes

        with Progress(self, len(bags.seeds), "member") as progress:
            for member in members:
                added.append(member)
                if progress.advance(state=state):
                    break
        self.__dict__.update(state())

    def _draw_features(
        self, seeds: list[int], max_features: Any, replace: bool
    ) -> list[np.ndarray]:
        n_features = self.n_features_in_
        size = count_features(max_features, n_features)
        if size > n_features:
            raise ValueError(f"max_features must be <= n_features, got {size} for {n_features}.")
        return draw_features(seeds, n_features, size, replace)

    def _member_seeds(self) -> list[int]:
        return list(map(int, vars(self).get("_seeds", [])[: len(self.estimators_)]))

    def _draws(self) -> list[tuple[Bags | None, list[int]]]:
        """The members' seeds in runs, each with its bags if those are known."""
        self._check_fitted()
        origin = {
            seed: bags for bags in vars(self).get("_bags", []) for seed in bags.seeds.tolist()
        }
        seeds = self._member_seeds()
        seeds += [-1] * (len(self.estimators_) - len(seeds))
        return [(bags, list(run)) for bags, run in groupby(seeds, origin.get)]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew. They are drawn again at each call, not stored."""
        samples: list[np.ndarray] = []
        for bags, seeds in self._draws():
            if bags is None:
                raise AttributeError(
                    "estimators_samples_ is unknown for members that were fitted elsewhere."
                )
            dtype = np.int32 if bags.n_rows < 2**31 else np.int64
            samples += [rows.astype(dtype) for rows in bags.rows(seeds)]
        return samples

    def _check_fitted(self) -> None:
        # `check_is_fitted` costs as much as predicting a row, so it only words the error.
        if "estimators_" not in vars(self):
            check_is_fitted(self, "estimators_")
        if not self.estimators_:
            raise ValueError(f"The estimators_ of this {type(self).__name__} is empty.")

    def _read(self, X: Any) -> Any:
        self._check_fitted()
        return self._schema.read(self, X)

    def _member_trees(self) -> list[Tree]:
        return [member._tree for member in self.estimators_]

    def _features(self) -> list[np.ndarray] | None:
        """The columns of each member, or None if each has all of them in their own order."""
        if "estimators_features_" not in vars(self):
            return None
        features = self._member_features()
        return None if have_all_columns(features, self.n_features_in_) else features

    def _member_features(self) -> list[np.ndarray]:
        if len(self.estimators_features_) < len(self.estimators_):
            raise ValueError("estimators_features_ must have an entry for each of estimators_.")
        return self.estimators_features_[: len(self.estimators_)]

    def _node_values(self, tree: Tree) -> np.ndarray:
        """What the ensemble averages, as (n_nodes, n_values)."""
        return tree.value

    def _averages_own_values(self) -> bool:
        """Whether `_node_values` is the trees' `value`, which need not be read to know."""
        return vars(self).get("voting") != "hard"

    def _predictor(self) -> Predictor:
        return self._predictor_and_divisor()[0]

    def _predictor_and_divisor(self) -> tuple[Predictor, float]:
        """The cached predictor, and the number that turns its totals into means."""
        trees = self._member_trees()

        def build() -> tuple[Predictor, float]:
            features = self._features()
            _check_levels(self._schema, self.estimators_, features)
            if self._averages_own_values() and (mapped := mapped_predictor(trees, features)):
                return mapped, len(trees)
            values, scale = list(map(self._node_values, trees)), 1.0
            if max(np.abs(each).max() for each in values) > np.finfo(float).max / (2 * len(trees)):
                scale = summable_scale(len(trees))
                values = [each * scale for each in values]
            return Predictor(trees, features, values=values), len(trees) * scale

        sources = [*trees, *vars(self).get("estimators_features_", ())]
        return self._cached(f"predictor {vars(self).get('voting')}", sources, build)

    def _by_rows(self, function: Callable[[Any], np.ndarray], matrix: Any) -> np.ndarray:
        """Apply `function` to the matrix, in blocks of rows on threads where that pays off."""
        n_rows = matrix.shape[0]
        most = min(n_rows, n_rows * len(self.estimators_) // _MIN_VISITS_PER_THREAD)
        n_blocks = min(most, n_workers(self.n_jobs)) if most > 1 else 1
        if n_blocks == 1:
            return function(matrix)
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        ends = [n_rows * i // n_blocks for i in range(n_blocks + 1)]
        blocks = (matrix[start:stop] for start, stop in zip(ends, ends[1:], strict=False))
        return np.concatenate(run_parallel(function, blocks, n_jobs=n_blocks, require="sharedmem"))

    def _average(self, matrix: Any) -> np.ndarray:
        """The mean over the trees of `_node_values` at each row's leaf."""
        predictor, divisor = self._predictor_and_divisor()
        return self._by_rows(predictor.total, matrix) / divisor


def summable_scale(n_terms: int) -> float:
    """A power of two, and so an exact factor, under which `n_terms` floats have a finite sum."""
    return 0.5 ** n_terms.bit_length()


def wrap_trees(
    template: Any,
    trees: Iterable[Tree],
    bags: Bags,
    schema: Schema,
    features: list[np.ndarray] | None,
    classes: list[np.ndarray] | None = None,
    n_outputs: int = 1,
) -> Iterator[Any]:
    """Yield a fitted copy of `template` for each tree, as it arrives, on the tree's own columns."""
    for position, (tree, seed) in enumerate(zip(trees, bags.seeds.tolist(), strict=True)):
        if position == 0 or features is not None:
            own = schema if features is None else schema.select(features[position])
            (first,) = make_members(
                template, [tree], [seed], own, classes=classes, n_outputs=n_outputs
            )
            if features is not None and template.monotonic_cst is not None:
                first.monotonic_cst = np.asarray(template.monotonic_cst)[features[position]]
        yield copy_with(first, _tree=following_rare_levels(tree, own), random_state=seed)


def have_all_columns(features: list[np.ndarray], n_features: int) -> bool:
    """Whether each of these members has every column, in order."""
    return all(len(each) == n_features for each in features) and bool(
        (np.array(features).reshape(-1, n_features) == np.arange(n_features)).all()
    )


def _check_levels(schema: Schema, members: list[Any], features: list[np.ndarray] | None) -> None:
    """Refuse trees taken from another ensemble, if they would misread this one's level codes."""
    checked = set()
    for position, member in enumerate(members):
        own = member._schema
        if id(own) in checked or (own.is_categorical is None and schema.is_categorical is None):
            continue
        checked.add(id(own))
        shared = schema if features is None else schema.select(features[position])
        for kind, levels, known in zip(own.kinds, own.levels, shared.levels, strict=True):
            if kind == "empty" or levels is known:
                continue
            if levels is None or known is None or not np.array_equal(levels, known[: len(levels)]):
                raise ValueError(
                    f"estimators_[{position}] was fitted on other category levels than the "
                    "ensemble. Use warm_start to add trees that are fitted on new data."
                )


def bag_size(max_samples: Any, n_rows: int, weight: np.ndarray | None) -> int:
    """The number of draws that a value of `max_samples` stands for."""
    n_kept = count_rows(n_rows, weight)
    if max_samples is None:
        return n_kept
    if isinstance(max_samples, Integral):
        return int(max_samples)
    with np.errstate(over="ignore"):
        total = n_kept if weight is None else max(n_kept, float(weight.sum()))
    size = max(1, int(min(max_samples * total, _LARGEST_BAG)))
    if size < min(n_kept, max(10, n_kept ** (1 / 3))):
        warnings.warn(
            f"Using the fractional value max_samples={max_samples} on {total:g} rows results in a "
            f"low number ({size}) of bootstrap samples. Pass an integer if that is intended.",
            stacklevel=2,
        )
    return size
