"""Level codes on both sides. scikit-learn numbers levels in sorted order, with an encoder."""

import warnings
from numbers import Real
from typing import Any

import numpy as np

from skensemble._engine import Tree
from skensemble._input.schema import Schema
from skensemble.interop._pairs import Refusal
from skensemble.tree._interop import column_title


def check_kinds(schema: Schema) -> None:
    """Refuse columns that scikit-learn cannot take in, whether or not they are split."""
    for column, kind in enumerate(schema.kinds):
        if kind in ("date", "duration"):
            raise Refusal(
                f"{column_title(schema, column)} holds {kind}s, which scikit-learn does not read"
            )
        if column in schema.ordered:
            title = column_title(schema, column)
            raise Refusal(
                f"{title} is split by the order of its levels, which scikit-learn ignores"
            )


def needs_encoder(schema: Schema, trees: list[Tree]) -> bool:
    """False if no split is by category and the levels can pass as ordinary numbers."""
    return "text" in schema.kinds or any(np.isnan(tree.threshold).any() for tree in trees)


def _stock_unseen_code(schema: Schema) -> int:
    """scikit-learn's encoder has one code for the unknown values of all columns."""
    return max(len(levels) for levels in schema.levels if levels is not None)


def _lists_unseen(schema: Schema, trees: list[Tree]) -> bool:
    """Whether any split tells unseen values from missing ones."""
    if schema.codes_unseen is None:
        return False
    n_known = np.array([0 if levels is None else len(levels) for levels in schema.levels])
    return any((tree.level >= n_known[tree.feature[tree.level_node]]).any() for tree in trees)


def stock_level_counts(schema: Schema, trees: list[Tree]) -> np.ndarray:
    """The number of codes of each column in the stock model; zero for a numeric column."""
    if not _lists_unseen(schema, trees):
        return schema.n_levels
    return (schema.n_levels > 0) * (_stock_unseen_code(schema) + 1)


def attach_encoder(stock: Any, schema: Schema, trees: list[Tree], most_levels: int) -> None:
    """Give a stock estimator the preprocessor that it would have fitted on these levels."""
    if stock_level_counts(schema, trees).max() > most_levels:
        title = column_title(schema, int(schema.n_levels.argmax()))
        raise Refusal(f"{title} has more than the {most_levels} levels that scikit-learn takes")
    mask = schema.n_levels > 0
    stock.categorical_features, stock.is_categorical_ = mask.tolist(), mask
    stock._preprocess_X(np.zeros((1, schema.n_features)), reset=True)
    preprocessor = stock._preprocessor
    (_, encoder, _), (_, numerical, _) = preprocessor.transformers_[:2]
    encoder.categories_ = [
        np.sort(levels) if len(levels) else np.array([np.nan], dtype=object)
        for levels in schema.levels
        if levels is not None
    ]
    if _lists_unseen(schema, trees):
        encoder.unknown_value = _stock_unseen_code(schema)
        # The encoder takes NaN for an unknown value, unless it is among the categories.
        for position, levels in enumerate(encoder.categories_):
            if len(levels) and levels[-1] == levels[-1]:
                encoder.categories_[position] = np.append(levels, np.nan)
        encoder._missing_indices = {at: len(c) - 1 for at, c in enumerate(encoder.categories_)}
    if schema.names is not None:
        stock.feature_names_in_ = preprocessor.feature_names_in_ = schema.names.copy()
        encoder.feature_names_in_ = schema.names[mask]
        numerical.feature_names_in_ = schema.names[~mask]


def warn_of_misreading() -> None:
    """The converted model is right, but it is out of our hands, and tools get no sign from it."""
    warnings.warn(
        "The model has category splits. scikit-learn predicts with them correctly, but shap and "
        "some other tools take them for numeric splits without saying so.",
        stacklevel=3,
    )


def with_sorted_levels(tree: Tree, schema: Schema) -> Tree:
    """Renumber the listed levels in sorted order, which a warm start may have left."""
    columns, level = tree.feature[tree.level_node], tree.level.copy()
    for column in np.unique(columns).tolist():
        ranks = np.argsort(np.argsort(np.asarray(schema.levels[column])))
        ranks = np.append(ranks, _stock_unseen_code(schema))
        level[columns == column] = ranks.take(level[columns == column], mode="clip")
    return tree.replace(level=level)


def stock_schema(stock: Any) -> Schema:
    """What a fitted stock estimator takes as input."""
    n_features, names = stock.n_features_in_, getattr(stock, "feature_names_in_", None)
    kinds = ["number"] * n_features
    levels: list[np.ndarray | None] = [None] * n_features
    if getattr(stock, "_preprocessor", None) is not None:
        encoder = stock._preprocessor.transformers_[0][1]
        if not np.isnan(encoder.unknown_value):
            raise Refusal("its encoder has a code for unknown values, as `to_sklearn` may give it")
        columns = np.flatnonzero(stock.is_categorical_).tolist()
        for column, categories in zip(columns, encoder.categories_, strict=True):
            kinds[column], levels[column] = _read_levels(categories, column)
    names = None if names is None else np.array(names, dtype=object)
    return Schema(names, tuple(kinds), tuple(levels), np.zeros(n_features, dtype=bool))


def _read_levels(categories: np.ndarray, column: int) -> tuple[str, np.ndarray]:
    levels = [level for level in categories if not (isinstance(level, Real) and level != level)]
    if not levels:
        return "empty", np.empty(0)
    if all(isinstance(level, str) for level in levels):
        return "text", np.array(list(map(str, levels)), dtype=object)
    if all(isinstance(level, Real | np.bool_) for level in levels):
        numbers = np.array(levels)
        return "number", numbers.astype(np.intp) if numbers.dtype == bool else numbers
    raise Refusal(
        f"column {column} has levels that are neither text nor numbers, such as None, which "
        "scikit-learn tells apart from a missing value"
    )
